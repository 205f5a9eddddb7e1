"""Noise where light cones do not serve: the density matrix, as a state of 2n qubits.

A gate acts on the first n, and its conjugate on the last n. Core's lowering supplies the gates, so
the noise falls exactly where it does on the gate backends.
"""

import numpy as np

from qgt_core import FIXED_GATES, Array, Capabilities
from qgt_core.gate_evolver import GateEvolver
from qgt_core.operations import Circuit
from qgt_fast.rotations import FIXED_ANGLE, GENERATORS, word_of
from qgt_fast.state_vector.devices import FEWEST_QUBITS, Device
from qgt_fast.state_vector.programs.stages import Rotation, Rotations
from qgt_fast.state_vector.register import ACTION, APPLY, Gates


class DensityMatrix(GateEvolver):
    """Depolarising noise on each qubit that a gate touches."""

    capabilities = Capabilities(noisy=True)
    state_copies = 6

    def __init__(self, noise: float, tolerance: float | None) -> None:
        super().__init__(tolerance)
        self.noise, self.name = noise, "fast"

    def _gates(self, circuit: Circuit) -> Gates:
        n, rotations, noisy = circuit.n_qubits, [], []
        for k, gate in enumerate(circuit.gates):
            for name in ("rxx", "ryy") if gate.name == "rxy" else (gate.name,):
                own = word_of(name), tuple(gate.qubits), gate.controls, k
                rotations.append(Rotation(*own, *GENERATORS[name]))
            noisy += [(2 * len(rotations), n - 1 - q) for q in (*gate.qubits, *gate.controls)]
        angles = np.array(
            [[FIXED_ANGLE if g.name in FIXED_GATES else g.angle for g in circuit.gates]]
        )
        listed = Rotations(n, rotations, np.zeros(angles.size, bool))
        masks, numbers = listed.masks.repeat(2, axis=0), listed.numbers(angles)[0].repeat(2, axis=0)
        masks[::2, :ACTION] <<= n
        numbers[1::2] = numbers[1::2].conj()
        # Entries whose ket and bra agree on the qubit mix with each other, and the others shrink.
        places, bits = np.array(noisy).T
        both, mixed = (1 + (1 << n)) << bits, 4 * self.noise / 3
        channels = np.stack([both, both, 0 * both, 0 * both, 0 * both + APPLY], axis=1)
        numbers = np.insert(numbers, places, [1 - mixed / 2, 1 - mixed, mixed / 2, 0], axis=0)
        return Gates(np.insert(masks, places, channels, axis=0), numbers[None])

    def state(self, circuit: Circuit) -> Array:
        size, bits = 1 << circuit.n_qubits, max(2 * circuit.n_qubits, FEWEST_QUBITS)
        register = Device("cpu", np.float64).register(np.zeros((1, bits, bits)), 0, 0, 1)
        state = register.weigh(None, np.eye(1, bits + 1, dtype=complex))
        if circuit.gates:
            register.gates(self._gates(circuit), state, state)
        return register.to_numpy(state)[0, : size**2].reshape(size, size)
