"""The Weisfeiler-Lehman subtree kernel (Shervashidze et al. 2011).

    K(G, H) = sum over rounds 0..h and colours c of count_G(c) count_H(c)

Colours start from node labels and categories, and refinement sees edge labels and categories, such
as bonds. A colour is a hash, so it does not depend on which other graphs are present.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from qgt_core import Array, Graph, InputError, Kernel
from qgt_data import colour_rounds

_MOST_ROUNDS = 100
_ROWS_AT_ONCE = 256  # A sparse product of nearly dense result takes several times its memory.


class WeisfeilerLehman(Kernel):
    """Counts of labelled subtrees, under an SVM or ridge regression.

    Args:
        rounds: Of colour refinement.
        normalize: Scale to a unit diagonal. Totals such as energies are learned better without.
    """

    strong = True
    cacheable = True
    variants = tuple({"rounds": h, "normalize": n} for h in (0, 1, 2, 3, 5) for n in (True, False))

    def __init__(self, rounds: int = 3, normalize: bool = True) -> None:
        if not isinstance(rounds, int | np.integer) or not 0 <= rounds <= _MOST_ROUNDS:
            raise InputError(f"rounds must be a whole number from 0 to {_MOST_ROUNDS}.")
        self.rounds, self.normalize = rounds, normalize

    def _counts(self, graphs: Sequence[Graph]) -> tuple[Array, Any]:
        """The colours that occur, and a sparse (graphs, colours) matrix of their counts."""
        owners = np.repeat(np.arange(len(graphs)), [graph.n for graph in graphs])
        found = np.concatenate(list(itertools.islice(colour_rounds(graphs), self.rounds + 1)))
        colours, columns = np.unique(found, return_inverse=True)
        rows = np.tile(owners, self.rounds + 1)
        counts = scipy.sparse.csc_array((np.ones(len(found)), (rows, columns)))
        if self.normalize:
            counts = scipy.sparse.diags_array(counts.multiply(counts).sum(axis=1) ** -0.5) @ counts
        return colours, counts.tocsc()

    def fit(self, graphs: Sequence[Graph], y: ArrayLike | None = None) -> Self:
        self._colours, self._known = self._counts(list(graphs))
        return self

    def transform(self, graphs: Sequence[Graph]) -> Array:
        colours, counts = self._counts(list(graphs))
        _, new, known = np.intersect1d(colours, self._colours, True, return_indices=True)
        left, right = counts[:, new].tocsr(), self._known[:, known].T
        values = np.empty((left.shape[0], right.shape[1]))
        for first in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            values[rows] = (left[rows] @ right).toarray()
        return values
