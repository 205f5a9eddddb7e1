"""What chemists' controls see of a molecule, and the Tanimoto kernel."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from qgt_core import Array, Graph, Kernel
from qgt_data.chemistry import descriptors, fingerprints


@functools.lru_cache(maxsize=2**16)
def _described(graph: Graph) -> Array:
    return descriptors([graph], full=True)[0].astype(np.float32)


def descriptor_table(graphs: Sequence[Graph]) -> Array:
    """All of RDKit's descriptors. They take milliseconds each, so folds and targets share them."""
    return np.array([_described(graph) for graph in graphs])


def _unary(counts: Array, most: int) -> Any:
    """Each count c as c ones, so that the dot product of two rows is the sum of their minima."""
    return scipy.sparse.hstack(
        [scipy.sparse.csr_array(counts > k) for k in range(most)], dtype=float
    )


class Tanimoto(Kernel):
    """The Tanimoto similarity of Morgan count fingerprints, under an SVM or ridge regression.

    K(a, b) = sum_k min(a_k, b_k) / sum_k max(a_k, b_k)
    """

    needs = "molecules"
    cacheable = True

    def __init__(self, radius: int = 2, size: int = 2048) -> None:
        self.radius, self.size = radius, size

    def fit(self, graphs: Sequence[Graph], y: ArrayLike | None = None) -> Self:
        counts = fingerprints(graphs, radius=self.radius, size=self.size)
        self._most, self._totals = int(counts.max()), counts.sum(axis=1)
        self._known = _unary(counts, self._most)
        return self

    def transform(self, graphs: Sequence[Graph]) -> Array:
        counts = fingerprints(graphs, radius=self.radius, size=self.size)
        minima = (_unary(counts, self._most) @ self._known.T).toarray()
        return minima / (counts.sum(axis=1)[:, None] + self._totals - minima)
