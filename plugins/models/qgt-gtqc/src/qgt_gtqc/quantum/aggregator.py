"""Quantum attention as a core Aggregator, for kernels and other code that has no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qgt_core import (
    Aggregator,
    Array,
    Backend,
    Correlators,
    Graph,
    InputError,
    correlations,
    graph_programs,
    measure,
)

_DENSE_NODES = 1000


@dataclass(frozen=True)
class QuantumAggregator(Aggregator):
    """A_ij = gamma . C_ij (eq. 8), or its softmax over each row (eq. 9).

    ``gamma`` weighs XX, XY, XZ, YX, ..., ZZ. The default takes the mean of XX, YY and ZZ.
    """

    quantum = True

    angles: Sequence[float] = (0.4, 0.5, 0.0)
    gamma: Sequence[float] = (1 / 3, 0, 0, 0, 1 / 3, 0, 0, 0, 1 / 3)
    softmax: bool = False
    hamiltonian: str = "ising"
    anisotropy: float = 0.5
    backend: Backend = None

    def _gamma(self) -> Array:
        if np.size(self.gamma) != 9 or np.ndim(self.angles) != 1:
            raise InputError("QuantumAggregator takes nine values of gamma and one row of angles.")
        return np.reshape(self.gamma, (3, 3))

    def entries(self, graph: Graph, pairs: Array) -> Array:
        if self.softmax:  # Each entry depends on its whole row.
            return super().entries(graph, pairs)
        gamma = self._gamma()
        programs = graph_programs([graph], self.angles, self.hamiltonian, self.anisotropy)
        (result,) = measure(programs, Correlators(pairs), backend=self.backend)
        return np.tensordot(result.values, gamma)

    def apply(self, graph: Graph, features: Array) -> Array:
        if graph.n > _DENSE_NODES:
            from qgt_gtqc.nodes.attention import sparse_product  # Only this needs torch.

            names = "hamiltonian", "anisotropy", "backend", "softmax"
            options = {name: getattr(self, name) for name in names}
            product = sparse_product(graph, self.angles, self._gamma(), features, **options)
            if product is not None:
                return product
        return super().apply(graph, features)

    def matrix(self, graph: Graph) -> Array:
        return self.matrices([graph])[0]

    def matrices(self, graphs: Sequence[Graph]) -> list[Array]:
        gamma = self._gamma()
        tensors = correlations(graphs, self.angles, self.hamiltonian, self.anisotropy, self.backend)
        scores = [np.tensordot(tensor, gamma) for tensor in tensors]
        if not self.softmax:
            return scores
        return [np.exp(s - np.logaddexp.reduce(s, axis=1, keepdims=True)) for s in scores]
