"""Values that are sums of Pauli words, with each distinct word measured once."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from qgt_core import Array, PauliObservable, PauliTerm

Word = tuple[str, tuple[int, ...]]
"""Letters, and their qubits in ascending order."""


@dataclass(frozen=True)
class Outcomes(PauliObservable):
    """The probabilities of some qubits' outcomes, each as the product of their (1 +- Z) / 2."""

    qubits: tuple[int, ...]

    def shape(self, n: int) -> tuple[int, ...]:
        return (2 ** len(self.qubits),)

    def terms(self, n: int) -> list[list[PauliTerm]]:
        rows = np.array(list(itertools.product((0, 1), repeat=len(self.qubits))))
        subsets = [tuple(itertools.compress(self.qubits, row)) for row in rows]
        return [
            [PauliTerm(c, "Z" * len(on), on) for c, on in zip(signs, subsets, strict=True)]
            for signs in ((-1.0) ** (rows @ rows.T) / len(rows)).tolist()
        ]


class PauliSums:
    """The distinct ``words`` in some sums, and the linear map from their values to the sums'."""

    def __init__(self, sums: Sequence[Iterable[PauliTerm]]) -> None:
        places: dict[Word, int] = {}
        self.constants, entries = np.zeros(len(sums)), []
        for k, terms in enumerate(sums):
            for coefficient, letters, qubits in terms:
                if not letters:
                    self.constants[k] += coefficient
                    continue
                if list(qubits) != sorted(qubits):
                    qubits, ordered = zip(*sorted(zip(qubits, letters, strict=True)), strict=True)
                    letters = "".join(ordered)
                word = places.setdefault((letters, tuple(qubits)), len(places))
                entries.append((k, word, coefficient))
        self.words, table = list(places), np.array(entries).reshape(-1, 3)
        self._sums, self._words = table[:, :2].T.astype(int)
        self._coefficients = table[:, 2]

    def values(self, of_words: Array) -> Array:
        """(rows, sums), from (rows, words)."""
        terms, count = of_words[:, self._words] * self._coefficients, len(self.constants)
        return np.array([np.bincount(self._sums, row, count) for row in terms]) + self.constants

    def errors(self, of_words: Array) -> Array:
        """Standard errors of :meth:`values`, from independent ones of the words."""
        cells, which = np.unique(self._sums * len(self.words) + self._words, return_inverse=True)
        sums, words = np.divmod(cells, max(len(self.words), 1))
        variances = (of_words[:, words] * np.bincount(which, self._coefficients)) ** 2
        return np.sqrt([np.bincount(sums, row, len(self.constants)) for row in variances])

    def pull_back(self, cotangent: Array) -> Array:
        """The (rows, words) cotangent, from that of the sums."""
        terms = cotangent.reshape(len(cotangent), -1)[:, self._sums] * self._coefficients
        found = [np.bincount(self._words, row, len(self.words)) for row in terms]
        return np.array(found, float)
