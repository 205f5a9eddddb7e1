"""Operations on state vectors. Qubit 0 is the most significant bit of a basis index.

A state has shape (2**n,) or (2**n, r). The second axis holds qubits that are not measured, or
the components of a mixed state, whose density matrix is then ``state @ state.conj().T``.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from qgt_core.graph import Array

__all__ = ["PAULI", "apply_matrix", "basis_bits", "parity_signs", "pauli_action", "qubit_count"]

PAULI = {
    "X": np.array([[0, 1], [1, 0]], dtype=complex),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.array([[1, 0], [0, -1]], dtype=complex),
}


def qubit_count(state: Array) -> int:
    """The n of a state."""
    return len(state).bit_length() - 1


def pauli_action(n: int, qubits: Sequence[int], word: str) -> tuple[int, int, complex]:
    """(flip, sign, phase) with (P psi)[x] = phase * (-1)**popcount(x & sign) * psi[x ^ flip]."""
    flip = sum(1 << (n - 1 - q) for q, p in zip(qubits, word, strict=True) if p != "Z")
    sign = sum(1 << (n - 1 - q) for q, p in zip(qubits, word, strict=True) if p != "X")
    return flip, sign, (1, -1j, -1, 1j)[word.count("Y") % 4]


def parity_signs(indices: Array, mask: int | Array) -> Array:
    """(-1)**popcount(index & mask), as int8."""
    return 1 - 2 * (np.bitwise_count(indices & mask) & 1).astype(np.int8)


def apply_matrix(
    state: Array, matrix: Array, qubits: Sequence[int], controls: Mapping[int, int] | None = None
) -> Array:
    """A new state: ``matrix`` applied to ``qubits`` where each control qubit has its value."""
    n, controls = qubit_count(state), controls or {}
    result = state.astype(np.result_type(state, np.complex64), order="C")
    where = tuple(
        slice(controls[q], controls[q] + 1) if q in controls else slice(None) for q in range(n)
    )
    block = np.moveaxis(result.reshape((2,) * n + (-1,))[where], qubits, range(len(qubits)))
    block[...] = (matrix @ block.reshape(len(matrix), -1)).reshape(block.shape)
    return result


def basis_bits(indices: Array, n: int) -> Array:
    """The uint8 (len(indices), n) bits of basis states."""
    return ((indices[:, None] >> np.arange(n - 1, -1, -1)) & 1).astype(np.uint8)
