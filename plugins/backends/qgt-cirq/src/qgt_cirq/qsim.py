"""The ``qsim`` backend."""

from typing import Any

import cirq
import numpy as np
import qsimcirq

from qgt_cirq.circuits import Noise
from qgt_cirq.evolver import CirqEvolver
from qgt_core import Array, Capabilities, CapabilityError
from qgt_core.operations import Circuit
from qgt_core.resources import thread_count

_THREADED_QUBITS = 16
_ROUNDING_PER_GATE = 1e-8  # In a correlator, per gate on each qubit; 1e-9 to 8e-9 is typical.


def _simulator(circuit: Circuit, seed: int = 0) -> Any:
    large = circuit.n_qubits >= _THREADED_QUBITS
    options = qsimcirq.QSimOptions(
        cpu_threads=thread_count() if large else 1, max_fused_gate_size=4 if large else 2
    )
    return qsimcirq.QSimSimulator(options, seed=seed)


class QsimEvolver(CirqEvolver):
    """Google's qsim, which has only single precision. It takes the options of ``cirq``.

    With noise it only samples: each shot follows one random trajectory of a state vector.
    """

    def __init__(self, noise: Noise = 0.0, tolerance: float | None = None) -> None:
        super().__init__(noise, tolerance)
        noisy = bool(self.noise)
        self.capabilities = Capabilities(exact=not noisy, noisy=noisy, precisions=("single",))

    @property
    def uses_sampler(self) -> bool:
        return bool(self.noise)

    def memory(self, n_qubits: int, shots: int | None) -> int:
        return (24 if self.noise else 64) << n_qubits

    def state(self, circuit: Circuit) -> Array:
        rounding = _ROUNDING_PER_GATE * len(circuit.gates) / circuit.n_qubits
        if rounding > circuit.details.get("tolerance", np.inf):
            raise CapabilityError(
                f"qsim has only single precision. Over the {len(circuit.gates):,} gates of this "
                f"product formula its rounding may reach {rounding:.1e}, above the tolerance of "
                f"{circuit.details['tolerance']:g}. Raise the tolerance option, or use cirq."
            )
        start, rest = circuit.after_preparation()
        initial = None if start is None else start.astype(np.complex64)
        return _simulator(rest).simulate_into_1d_array(self.native(rest), initial_state=initial)[1]

    def sample(self, circuit: Circuit, shots: int, seed: int) -> Array:
        measured = self.native(circuit)
        measured += cirq.Moment(cirq.measure(cirq.LineQubit.range(circuit.n_qubits), key="bits"))
        return _simulator(circuit, seed).run(measured, repetitions=shots).measurements["bits"]
