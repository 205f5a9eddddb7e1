"""Quantum attention as a core Aggregator, for kernels and other code that has no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qgt_core import Aggregator, Array, Backend, Graph, InputError, correlations


@dataclass(frozen=True)
class QuantumAggregator(Aggregator):
    """A_ij = gamma . C_ij (eq. 8), or its softmax over each row (eq. 9).

    ``gamma`` weighs XX, XY, XZ, YX, ..., ZZ. The default takes the mean of XX, YY and ZZ.
    """

    angles: Sequence[float] = (0.4, 0.5, 0.0)
    gamma: Sequence[float] = (1 / 3, 0, 0, 0, 1 / 3, 0, 0, 0, 1 / 3)
    softmax: bool = False
    hamiltonian: str = "ising"
    anisotropy: float = 0.5
    backend: Backend = None

    def matrix(self, graph: Graph) -> Array:
        return self.matrices([graph])[0]

    def matrices(self, graphs: Sequence[Graph]) -> list[Array]:
        if np.size(self.gamma) != 9 or np.ndim(self.angles) != 1:
            raise InputError("QuantumAggregator takes nine values of gamma and one row of angles.")
        tensors = correlations(graphs, self.angles, self.hamiltonian, self.anisotropy, self.backend)
        scores = [np.tensordot(tensor, np.reshape(self.gamma, (3, 3))) for tensor in tensors]
        if not self.softmax:
            return scores
        return [np.exp(s - np.logaddexp.reduce(s, axis=1, keepdims=True)) for s in scores]
