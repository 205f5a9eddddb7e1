"""The step that sums over two neighbourhoods, or two graphs.

Values overflow with depth, so the recursion holds Z[u, v] / exp(logs[u] + logs'[v]).
A node whose values are all zero has the logarithm minus infinity.
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qgt_core import Array
from qgt_graphqntk.kernel.native.loops import loop, sandwich
from qgt_graphqntk.kernel.native.strips import PaddedCsr, Workspace
from qgt_graphqntk.kernel.union import GraphUnion


def finite(logs: Array) -> Array:
    """``logs`` with zero for minus infinity, safe to subtract."""
    return np.where(np.isfinite(logs), logs, 0.0)


def with_values(matrix: csr_array, values: Array) -> csr_array:
    """A matrix of the same pattern."""
    result = copy.copy(matrix)
    result.data = values
    return result


@loop
def _absorb(starts: Array, values: Array, terms: Array, tops: Array) -> None:
    for row in range(len(tops)):
        span, top, size = range(starts[row], starts[row + 1]), -np.inf, 0.0
        for k in span:
            top = max(top, terms[k]) if values[k] else top
        for k in span:
            values[k] *= np.exp(terms[k] - top) if values[k] and top > -np.inf else 0.0
            size = max(size, abs(values[k]))
        for k in span:
            values[k] /= size or 1.0
        tops[row] = top + np.log(size or 1.0)


def absorb_scales(matrix: csr_array, logs: Array) -> tuple[csr_array, Array]:
    """``matrix * exp(logs)`` as rows with a largest entry of 1, and each row's logarithm."""
    values, tops = matrix.data.copy(), np.empty(matrix.shape[0])
    _absorb(matrix.indptr.astype(np.int64), values, logs[matrix.indices], tops)
    return with_values(matrix, values), tops


@dataclass(frozen=True)
class SumSide:
    """One tile's side of a sum.

    Attributes:
        matrix: The weights, from the present colours to the next ones or to the graphs.
        logs: The scale of each present colour.
        block: The number of the block, from 1; or 0 for a readout.
        union: The tile's graphs.
    """

    matrix: csr_array
    logs: Array
    block: int
    union: GraphUnion


class PlainSum:
    """The classical sum P Z P'^T, and the interface of its quantum replacements.

    An instance serves one thread. ``clamped`` tells whether it has dropped a negative entry.
    """

    def __init__(self) -> None:
        self.space = Workspace()
        self.clamped = False

    def plan(self, side: SumSide) -> tuple[Any, Array]:
        """What :meth:`apply` needs from one tile, and the scale of each row of the result."""
        matrix, logs = absorb_scales(side.matrix, side.logs)
        return PaddedCsr.of(matrix), logs

    def apply(self, left: Any, values: Array, right: Any, name: tuple[str, int]) -> Array:
        """The sums, transposed. ``name`` is the matrix's letter and its level."""
        return sandwich(left, values, right, self.space, (name[0], name[1] % 2))
