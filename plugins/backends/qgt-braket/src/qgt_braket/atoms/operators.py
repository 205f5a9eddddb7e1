"""The two kinds of term in the Hamiltonian of driven atoms. Qubit state 1 is the excited one."""

import cmath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qgt_core import Array, Hamiltonian, PauliTerm


class AtomEnergy(Hamiltonian):
    """The sum of M[i, j] n_i n_j over i <= j, with n = (1 - Z) / 2 and so n_i n_i = n_i."""

    diagonal = True

    def __init__(self, matrix: Array) -> None:
        self.matrix = np.triu(matrix)

    @property
    def n_qubits(self) -> int:
        return len(self.matrix)

    @property
    def norm_bound(self) -> float:
        return float(np.abs(self.matrix).sum())

    def terms(self) -> Iterator[PauliTerm]:
        pairs, single = np.triu(self.matrix, 1) / 4, np.diag(self.matrix) / 2
        yield PauliTerm(float(pairs.sum() + single.sum()), "", ())
        for i, field in enumerate((pairs + pairs.T).sum(axis=1) + single):
            yield PauliTerm(-float(field), "Z", (i,))
        for i, j in np.argwhere(pairs).tolist():
            yield PauliTerm(float(pairs[i, j]), "ZZ", (i, j))

    @cached_property
    def _energies(self) -> Array:
        return super().apply(np.ones(2**self.n_qubits)).real

    def apply(self, state: Array) -> Array:
        return (self._energies * state.T).T


@dataclass(frozen=True)
class Drive(Hamiltonian):
    """The sum over atoms of (cos(phase) X + sin(phase) Y) / 2: a Rabi frequency of 1."""

    n: int
    phase: float = 0.0

    @property
    def n_qubits(self) -> int:
        return self.n

    @property
    def norm_bound(self) -> float:
        return self.n / 2

    def terms(self) -> Iterator[PauliTerm]:
        half = cmath.rect(0.5, self.phase)
        for atom in range(self.n):
            yield from (PauliTerm(half.real, "X", (atom,)), PauliTerm(half.imag, "Y", (atom,)))

    def apply(self, state: Array) -> Array:
        half = cmath.rect(0.5, self.phase)
        factors, result = np.array([[half.conjugate()], [half]]), np.zeros(state.shape, complex)
        for atom in range(self.n):
            part = result.reshape(2**atom, 2, -1)
            part += factors * state.reshape(part.shape)[:, ::-1]
        return result
