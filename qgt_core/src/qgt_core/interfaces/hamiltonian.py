"""Hamiltonian: a sum of Pauli terms.

A plugin of kind "hamiltonian" is a function or class, called as ``plugin(graph, **options)``. It
sees the graph's labels and features. A second argument named ``anisotropy``, or one without a
default, gets the value of ``--anisotropy``.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, final

import numpy as np

from qgt_core.errors import InputError
from qgt_core.graph import Array
from qgt_core.program.programs import LayeredProgram, Program
from qgt_core.states import parity_signs, pauli_action


class PauliTerm(NamedTuple):
    """``PauliTerm(0.5, "XZ", (0, 3))`` is 0.5 X_0 Z_3. The empty word is the identity."""

    coefficient: float
    word: str
    qubits: tuple[int, ...]


class Hamiltonian(ABC):
    """A Hermitian operator on ``n_qubits`` qubits. Subclasses need only :meth:`terms`."""

    @property
    @abstractmethod
    def n_qubits(self) -> int:
        """The size of the register, idle qubits included."""

    @abstractmethod
    def terms(self) -> Iterable[PauliTerm]:
        """The terms whose sum is the operator."""

    @property
    def diagonal(self) -> bool:
        """Whether it is built from Z alone."""
        return all(set(term.word) <= {"Z"} for term in self.terms())

    @property
    def conserves_number(self) -> bool:
        """Whether it is known to keep the number of qubits in state 1."""
        return self.diagonal

    @property
    def norm_bound(self) -> float:
        """An upper bound on the spectral norm."""
        return float(sum(abs(term.coefficient) for term in self.terms()))

    def apply(self, state: Array) -> Array:
        """H times a state, without building the matrix."""
        by_flip = defaultdict(list)
        for coefficient, word, qubits in self.terms():
            flip, sign, phase = pauli_action(self.n_qubits, qubits, word)
            by_flip[flip].append((coefficient * phase, sign))
        indices = np.arange(len(state))
        result = np.zeros(state.shape, dtype=complex)
        for flip, parts in by_flip.items():
            factor = sum(weight * parity_signs(indices, sign) for weight, sign in parts)
            result += (factor * state[indices ^ flip].T).T
        return result

    def layered(self, angles: Array) -> Program:
        """The program that prepares this Hamiltonian's graph state; see LayeredProgram.

        A Hamiltonian that a device drives in its own way, with pulses say, overrides this.
        """
        return LayeredProgram(self, angles)

    def canonical(self) -> "Hamiltonian":
        """The same operator, in a form whose type a backend may trust. Programs hold this form.

        A subclass of a built-in Hamiltonian may have other terms, so it is rebuilt from them.
        """
        return self

    @final
    def mixer(self) -> "Mixer":
        """The sum of X over this Hamiltonian's qubits."""
        return Mixer(self.n_qubits)

    def __str__(self) -> str:
        return f"a Hamiltonian on {self.n_qubits} qubits"


class PauliSum(Hamiltonian):
    """Any real combination of Pauli words: ``PauliSum(2, [(0.5, "ZZ", (0, 1)), (3, "", ())])``."""

    def __init__(self, n_qubits: int, terms: Iterable[tuple[float, str, Iterable[int]]]) -> None:
        self._n = n_qubits
        self._terms = tuple(PauliTerm(float(c), w, tuple(map(int, q))) for c, w, q in terms)
        for term in self._terms:
            if not (
                math.isfinite(term.coefficient)
                and set(term.word) <= set("XYZ")
                and len(term.word) == len(term.qubits) == len(set(term.qubits))
                and all(0 <= q < n_qubits for q in term.qubits)
            ):
                raise InputError(
                    f"{term} needs a finite coefficient, and one of X, Y, Z for each of its "
                    f"distinct qubits in 0..{n_qubits - 1}."
                )

    @property
    def n_qubits(self) -> int:
        return self._n

    def terms(self) -> tuple[PauliTerm, ...]:
        return self._terms


@dataclass(frozen=True)
class Mixer(Hamiltonian):
    """The sum of X over all qubits."""

    n: int

    @property
    def n_qubits(self) -> int:
        return self.n

    def terms(self) -> Iterator[PauliTerm]:
        return (PauliTerm(1.0, "X", (q,)) for q in range(self.n))

    def canonical(self) -> Hamiltonian:
        return self if type(self) is Mixer else PauliSum(self.n_qubits, self.terms())
