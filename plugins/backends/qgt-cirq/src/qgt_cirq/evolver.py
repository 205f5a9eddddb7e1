"""The ``cirq`` backend."""

import cirq
import numpy as np

from qgt_cirq.circuits import Noise, to_cirq, to_operations
from qgt_core import Array, Capabilities
from qgt_core.gate_evolver import GateEvolver, checked_noise
from qgt_core.operations import Circuit

# cirq.Simulator keeps unentangled qubits apart, which repays its bookkeeping only on large states.
_MOST_QUBITS_WITHOUT_SIMULATOR = 13


class CirqEvolver(GateEvolver):
    """Cirq's simulators in double precision: a state vector, or with noise a density matrix.

    Args:
        noise: The chance of an X, Y or Z error on each qubit that a gate touches, or a
            ``cirq.NoiseModel``.
        tolerance, light_cones: See :class:`qgt_core.gate_evolver.GateEvolver`.
    """

    cacheable = True
    state_copies = 6

    def __init__(
        self, noise: Noise = 0.0, tolerance: float | None = None, light_cones: str = "auto"
    ) -> None:
        super().__init__(tolerance, light_cones)
        self.noise = noise if isinstance(noise, cirq.NoiseModel) else checked_noise(noise)
        self.capabilities = Capabilities(noisy=bool(self.noise))

    def native(self, circuit: Circuit) -> cirq.Circuit:
        return to_cirq(circuit, self.noise)

    def state(self, circuit: Circuit) -> Array:
        if self.noise:
            mixed = cirq.DensityMatrixSimulator(dtype=np.complex128)
            return mixed.simulate(self.native(circuit)).final_density_matrix
        start, rest = circuit.after_preparation()
        n = circuit.n_qubits
        if n > _MOST_QUBITS_WITHOUT_SIMULATOR:
            simulator = cirq.Simulator(dtype=np.complex128)
            return simulator.simulate(self.native(rest), initial_state=start).final_state_vector
        state = (np.eye(1, 1 << n, dtype=complex) if start is None else start).reshape((2,) * n)
        arguments = cirq.ApplyUnitaryArgs(state, np.empty_like(state), range(n))
        final = cirq.apply_unitaries(to_operations(rest), cirq.LineQubit.range(n), arguments)
        assert final is not None  # Without a default, Cirq raises instead.
        return final.ravel()
