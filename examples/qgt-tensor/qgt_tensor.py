"""A qgt backend that keeps the state as a tensor with one axis for each qubit."""

import numpy as np

from qgt_core import Array
from qgt_core.gate_evolver import GateEvolver
from qgt_core.operations import Circuit


class TensorEvolver(GateEvolver):
    """Gates in, state out. Core supplies everything else."""

    def state(self, circuit: Circuit) -> Array:
        n = circuit.n_qubits
        state = np.zeros((2,) * n, dtype=complex)
        state[(0,) * n] = 1
        for gate in circuit.gates:
            # A view with the controls and then the targets as its first axes.
            axes = [*gate.controls, *gate.qubits]
            view = np.moveaxis(state, axes, range(len(axes)))
            # The gate acts only where each control has its value.
            block = view[tuple(gate.controls.values())]
            columns = block.reshape(2 ** len(gate.qubits), -1)
            block[...] = (gate.matrix @ columns).reshape(block.shape)
        # Axis 0 becomes the most significant bit, as qgt expects of qubit 0.
        return state.ravel()
