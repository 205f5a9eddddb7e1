"""Gradients of any observable from one pass of a PennyLane device's adjoint method."""

from typing import Any

import numpy as np
import pennylane as qml
from scipy.sparse import csr_matrix

from qgt_core import Array
from qgt_core.operations import Circuit
from qgt_pennylane.operators import angle_scale


def stand_in(state: Array, acted: Array) -> csr_matrix:
    """A Hermitian M with M state = acted, whose entries fill just one row and one column.

    The gradient of <O> depends on O only through acted = O state, so M can stand in for a sum of
    thousands of Pauli words, and the device applies it in one pass over the state.
    """
    size, pivot = len(state), np.abs(state).argmax()
    column = acted / state[pivot]
    column[pivot] = 0
    column[pivot] = ((acted[pivot] - np.vdot(column, state)) / state[pivot]).real / 2
    indices, pivots = np.arange(size), np.full(size, pivot)
    places = np.concatenate([indices, pivots]), np.concatenate([pivots, indices])
    return csr_matrix((np.concatenate([column, column.conj()]), places), shape=(size, size))


def adjoint_gradient(
    device: Any, operators: list[Any], circuit: Circuit, matrix: csr_matrix, parameters: int
) -> Array:
    """The gradient of <matrix>. ``operators`` ends with one operator for each gate."""
    # A tape numbers every angle in order, after the amplitudes of a StatePrep.
    places = np.cumsum([0] + [operator.num_params for operator in operators])
    own = places[len(operators) - len(circuit.gates) : -1].tolist()
    trained = {k: g for k, g in zip(own, circuit.gates, strict=True) if g.parameter is not None}
    measured = qml.expval(qml.SparseHamiltonian(matrix, wires=range(circuit.n_qubits)))
    tape = qml.tape.QuantumScript(operators, [measured], trainable_params=list(trained))
    slopes = np.ravel(device.compute_derivatives(tape)) if trained else np.empty(0)
    slopes = slopes * [angle_scale(gate) * gate.slope for gate in trained.values()]
    indices = np.array([gate.parameter for gate in trained.values()], dtype=int)
    return np.bincount(indices, slopes, parameters)
