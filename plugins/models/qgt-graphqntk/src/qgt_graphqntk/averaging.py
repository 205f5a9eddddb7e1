"""The step that sums over two neighbourhoods, or two graphs: classically, or through roots.

Values overflow with depth, so the recursion holds Z[u, v] / exp(logs[u] + logs'[v]).
A node whose values are all zero has the logarithm minus infinity.
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qgt_core import Array
from qgt_core.runs.compiling import compiled
from qgt_graphqntk.batch import Batch
from qgt_graphqntk.panels import Rows, Workspace, sandwich


def finite(logs: Array) -> Array:
    """``logs`` with zero for minus infinity, safe to subtract."""
    return np.where(np.isfinite(logs), logs, 0.0)


def with_values(matrix: csr_array, values: Array) -> csr_array:
    """A matrix of the same pattern."""
    result = copy.copy(matrix)
    result.data = values
    return result


@compiled(nogil=True)
def _fold(starts: Array, values: Array, terms: Array, tops: Array) -> None:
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


def fold(matrix: csr_array, logs: Array) -> tuple[csr_array, Array]:
    """``matrix * exp(logs)`` as rows with a largest entry of 1, and each row's logarithm."""
    values, tops = matrix.data.copy(), np.empty(matrix.shape[0])
    _fold(matrix.indptr.astype(np.int64), values, logs[matrix.indices], tops)
    return with_values(matrix, values), tops


def as_means(matrix: csr_array) -> tuple[csr_array, Array]:
    """Non-negative rows divided by their sums, and the logarithms of the sums."""
    sums = matrix.sum(axis=1)
    means = matrix.data / np.repeat(np.where(sums > 0, sums, 1), np.diff(matrix.indptr))
    return with_values(matrix, means), np.log(sums, out=np.full(len(sums), -np.inf), where=sums > 0)


@dataclass(frozen=True)
class Step:
    """One tile's side of a sum.

    Attributes:
        matrix: The weights, from the present classes to the next ones or to the graphs.
        logs: The scale of each present class.
        block: The number of the block, from 1; or 0 for a readout.
        batch: The tile's graphs.
    """

    matrix: csr_array
    logs: Array
    block: int
    batch: Batch


class Averaging:
    """The classical sum P Z P'^T, and the interface of its quantum replacements.

    An instance serves one thread. ``clamped`` tells whether it has dropped a negative entry.
    """

    def __init__(self) -> None:
        self.space = Workspace()
        self.clamped = False

    def plan(self, step: Step) -> tuple[Any, Array]:
        """What :meth:`apply` needs from one tile, and the scale of each row of the result."""
        matrix, logs = fold(step.matrix, step.logs)
        return Rows.of(matrix), logs

    def apply(self, left: Any, values: Array, right: Any, name: tuple[str, int]) -> Array:
        """The sums, transposed. ``name`` is the matrix's letter and its level."""
        return sandwich(left, values, right, self.space, (name[0], name[1] % 2))


class Roots(Averaging):
    """Eq. 19 without noise: the square of the mean of square roots."""

    def plan(self, step: Step) -> tuple[Any, Array]:
        means, log_sums = as_means(step.matrix)
        if step.block == 1:  # All inputs of a graph have one scale, and the weights must sum to 1.
            return (Rows.of(means), True), fold(means.sign(), step.logs)[1] + log_sums
        matrix, logs = fold(means, step.logs / 2)
        return (Rows.of(matrix), False), 2 * logs + log_sums

    def apply(self, left: Any, values: Array, right: Any, name: tuple[str, int]) -> Array:
        (left, shifted), (right, _) = left, right
        roots = self.space.panels("roots", values.shape[1], len(values) * values.shape[2])
        if shifted:
            values = np.add(values, 1, out=roots)
        else:
            self.clamped |= bool(values.min() < -1e-9)
        np.sqrt(np.maximum(values, 0, out=roots), out=roots)
        result = super().apply(left, roots, right, name)
        np.square(result, out=result)
        return np.subtract(result, 1, out=result) if shifted else result
