"""An observable as distinct Pauli words, and the way back from their values."""

import numpy as np
from scipy.sparse import coo_array

from qgt_core import Array, Observable
from qgt_tensor_network.network import Word


class Words:
    """values = weights @ (the value of each word) + constants."""

    def __init__(self, observable: Observable, n: int) -> None:
        sums = observable.terms(n)
        assert sums is not None
        self.observable = observable
        self.shape, self.constants = observable.shape(n), np.zeros(len(sums))
        index: dict[Word, int] = {}
        rows, columns, weights = [], [], []
        for row, terms in enumerate(sums):
            for weight, letters, qubits in terms:
                if not letters:
                    self.constants[row] += weight
                    continue
                qubits, ordered = zip(*sorted(zip(qubits, letters, strict=True)), strict=True)
                rows.append(row)
                columns.append(index.setdefault(("".join(ordered), qubits), len(index)))
                weights.append(weight)
        self.words = list(index)
        self.weights = coo_array((weights, (rows, columns)), (len(sums), len(index)), float).tocsr()

    @property
    def scales(self) -> Array:
        """How far each value can move when every word's moves by 1."""
        return abs(self.weights).sum(axis=1).reshape(self.shape)

    def combined(self, values: Array) -> Array:
        return (self.weights @ values + self.constants).reshape(self.shape)
