"""The quantum algorithm's sums with their measurement error, emulated.

For each pair of graphs, entries are divided by the largest one, m, and loaded as probabilities
p = Z / m; or as (1 + Z / m) / 2 in the first block, and under exact aggregation where some are
negative. Every mean of those is then estimated on its own.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qgt_core import Array
from qgt_core.runs.compiling import compiled
from qgt_graphqntk.kernel.categories import scramble
from qgt_graphqntk.kernel.native.strips import PaddedCsr, padded
from qgt_graphqntk.kernel.native.vectors import WIDTH
from qgt_graphqntk.kernel.sums import PlainSum, SumSide, finite, with_values
from qgt_graphqntk.quantum.amplitude import measure, sampler, uniform
from qgt_graphqntk.quantum.roots import RootSum, as_means
from qgt_graphqntk.settings import Quantum

_STAGE_STEP = 0x9E3779B97F4A7C15


class MeasuredPlan(NamedTuple):
    """One tile's side of a measured sum.

    Attributes:
        means: The weights, with rows that sum to 1.
        noiseless: The plan of the same sum without measurement.
        shares: Each node's scale, as a share of the largest in its graph.
        starts: Where each graph's nodes start.
        owners, keys: For each row of the result, its graph and the seed of its measurements.
        inputs: Each node's label or vector in the first block, and otherwise None.
    """

    means: csr_array
    noiseless: Any
    shares: Array
    starts: Array
    owners: Array
    keys: Array
    inputs: Array | None


@compiled(nogil=True, fastmath={"nnan", "nsz"})
def _extremes(
    values: Array, shares: Array, starts: Array, other_shares: Array, other_starts: Array
) -> tuple[Array, Array]:
    """The largest and smallest entry of each pair of graphs, with 0 counted as one of them."""
    shape = (len(starts) - 1, len(other_starts) - 1)
    largest, smallest = np.zeros(shape), np.zeros(shape)
    high, low = np.empty(len(values) * WIDTH), np.empty(len(values) * WIDTH)
    for g in range(shape[0]):
        high[:] = 0.0
        low[:] = 0.0
        for strip in range(len(values)):
            top, bottom = high[strip * WIDTH :], low[strip * WIDTH :]
            for row in range(starts[g], starts[g + 1]):
                line, share = values[strip, row], shares[row]
                for k in range(len(line)):
                    top[k] = max(top[k], line[k] * share)
                    bottom[k] = min(bottom[k], line[k] * share)
        for h in range(shape[1]):
            for v in range(other_starts[h], other_starts[h + 1]):
                largest[g, h] = max(largest[g, h], high[v] * other_shares[v])
                smallest[g, h] = min(smallest[g, h], low[v] * other_shares[v])
    return largest, smallest


@compiled(nogil=True, error_model="numpy")
def _measure_means(
    means: Array,
    encoding: tuple[Array, Array],
    rows: tuple[Array, Array],
    columns: tuple[Array, Array],
    table: tuple[Array, Array, int],
) -> None:
    """Replace each mean, which is offset + span * probability, by a measured one."""
    (offsets, spans), (owners, keys), (column_owners, column_keys) = encoding, rows, columns
    offset, span, gain = np.empty(WIDTH), np.empty(WIDTH), np.empty(WIDTH)
    draws = np.empty(len(owners) * WIDTH)
    for strip in range(len(means)):
        flat, strip_keys = means[strip].reshape(-1), column_keys[strip * WIDTH :]
        for decoding in (False, True):
            if decoding:
                measure(flat[: len(draws)], draws, *table)
            for row in range(len(owners)):
                if row == 0 or owners[row] != owners[row - 1]:
                    for k in range(WIDTH):
                        pair = owners[row], column_owners[strip * WIDTH + k]
                        offset[k], span[k] = offsets[pair], spans[pair]
                        gain[k] = 1 / span[k] if span[k] > 1e-300 else 0.0
                line, drawn, key = means[strip, row], draws[row * WIDTH :], keys[row]
                if decoding:
                    for k in range(len(line)):
                        line[k] = offset[k] + span[k] * line[k]
                    continue
                for k in range(len(line)):
                    p = (line[k] - offset[k]) * gain[k]
                    line[k] = np.sqrt(min(p, 1.0) if p > 0 else 0.0)
                    drawn[k] = uniform(key + strip_keys[k])


class EmulatedSum(PlainSum):
    """Noiseless means, each replaced by a draw from the distribution of its estimate.

    A draw depends on the seed, the stage and the two nodes, in either order. So a kernel is
    symmetric, and does not depend on tiles, threads or which other graphs are present.
    """

    def __init__(self, quantum: Quantum) -> None:
        super().__init__()
        self.quantum, self.roots = quantum, quantum.aggregation == "roots"
        self.noiseless = RootSum() if self.roots else PlainSum()
        self.space = self.noiseless.space

    def plan(self, side: SumSide) -> tuple[MeasuredPlan, Array]:
        union, (means, log_sums) = side.union, as_means(side.matrix)
        tops = np.maximum.reduceat(side.logs, union.starts[:-1])
        shares = np.exp(side.logs - finite(tops)[union.owners])
        factors = np.sqrt(shares) if self.roots else shares
        rows = PaddedCsr.of(with_values(means, means.data * factors[means.indices]))
        owners = union.owners if side.block else np.arange(len(union))
        own_keys = union.node_keys if side.block else np.uint64(0)
        plan = MeasuredPlan(
            means,
            (rows, side.block == 1) if self.roots else rows,
            shares,
            union.starts,
            owners,
            scramble(union.keys[owners] + own_keys),
            union.inputs if side.block == 1 else None,
        )
        return plan, tops[owners] + log_sums

    def encoding(
        self, left: MeasuredPlan, values: Array, right: MeasuredPlan
    ) -> tuple[Array, Array]:
        """For each pair of graphs, the offset and span that turn a probability into an entry."""
        if left.inputs is not None:
            ones = np.ones((len(left.starts) - 1, len(right.starts) - 1))
            return -ones, 2 * ones
        largest, smallest = _extremes(values, left.shares, left.starts, right.shares, right.starts)
        signed = smallest < -1e-9 * largest
        if self.roots:
            self.clamped |= bool(signed.any())
            return np.zeros_like(largest), largest
        offsets = np.where(signed, np.minimum(smallest, -largest), 0.0)
        return offsets, np.where(signed, -2 * offsets, largest)

    @staticmethod
    def stage_keys(side: MeasuredPlan, name: tuple[str, int]) -> Array:
        """The keys of a side's rows at one stage. The two keys of a pair are added."""
        return side.keys + np.uint64((3 * name[1] + "STK".index(name[0])) * _STAGE_STEP % 2**64)

    def apply(
        self, left: MeasuredPlan, values: Array, right: MeasuredPlan, name: tuple[str, int]
    ) -> Array:
        offsets, spans = self.encoding(left, values, right)
        means = self.noiseless.apply(left.noiseless, values, right.noiseless, name)
        _measure_means(
            means,
            (offsets.T.copy(), spans.T.copy()),
            (right.owners, self.stage_keys(right, name)),
            (padded(left.owners), padded(self.stage_keys(left, name))),
            sampler(self.quantum.bits, self.quantum.runs)[:3],
        )
        return means
