"""The paper's sum without measurement noise."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qgt_core import Array
from qgt_graphqntk.kernel.native.strips import PaddedCsr
from qgt_graphqntk.kernel.sums import PlainSum, SumSide, absorb_scales, with_values


def as_means(matrix: csr_array) -> tuple[csr_array, Array]:
    """Non-negative rows divided by their sums, and the logarithms of the sums."""
    sums = matrix.sum(axis=1)
    means = matrix.data / np.repeat(np.where(sums > 0, sums, 1), np.diff(matrix.indptr))
    return with_values(matrix, means), np.log(sums, out=np.full(len(sums), -np.inf), where=sums > 0)


class RootSum(PlainSum):
    """Eq. 19 without noise: the square of the mean of square roots."""

    def plan(self, side: SumSide) -> tuple[Any, Array]:
        means, log_sums = as_means(side.matrix)
        if side.block == 1:  # All inputs of a graph have one scale, and the weights must sum to 1.
            return (PaddedCsr.of(means), True), absorb_scales(means.sign(), side.logs)[1] + log_sums
        matrix, logs = absorb_scales(means, side.logs / 2)
        return (PaddedCsr.of(matrix), False), 2 * logs + log_sums

    def apply(self, left: Any, values: Array, right: Any, name: tuple[str, int]) -> Array:
        (left, shifted), (right, _) = left, right
        roots = self.space.strips("roots", values.shape[1], len(values) * values.shape[2])
        if shifted:
            values = np.add(values, 1, out=roots)
        else:
            self.clamped |= bool(values.min() < -1e-9)
        np.sqrt(np.maximum(values, 0, out=roots), out=roots)
        result = super().apply(left, roots, right, name)
        np.square(result, out=result)
        return np.subtract(result, 1, out=result) if shifted else result
