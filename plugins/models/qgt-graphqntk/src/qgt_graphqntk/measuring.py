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
from qgt_graphqntk.amplitude import measure, sampler, scramble, uniform
from qgt_graphqntk.averaging import Averaging, Roots, Step, as_means, finite, with_values
from qgt_graphqntk.lanes import LANES
from qgt_graphqntk.panels import Rows, padded
from qgt_graphqntk.settings import Quantum

_STAGE_STEP = 0x9E3779B97F4A7C15


class Side(NamedTuple):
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


@compiled()
def _row_keys(graph_keys: Array, positions: Array) -> Array:
    keys = np.empty(len(positions), np.uint64)
    for row in range(len(keys)):
        keys[row] = scramble(graph_keys[row] + np.uint64(positions[row]))
    return keys


@compiled(nogil=True, fastmath={"nnan", "nsz"})
def _extremes(
    values: Array, shares: Array, starts: Array, other_shares: Array, other_starts: Array
) -> tuple[Array, Array]:
    """The largest and smallest entry of each pair of graphs, with 0 counted as one of them."""
    shape = (len(starts) - 1, len(other_starts) - 1)
    largest, smallest = np.zeros(shape), np.zeros(shape)
    high, low = np.empty(len(values) * LANES), np.empty(len(values) * LANES)
    for g in range(shape[0]):
        high[:] = 0.0
        low[:] = 0.0
        for panel in range(len(values)):
            top, bottom = high[panel * LANES :], low[panel * LANES :]
            for row in range(starts[g], starts[g + 1]):
                line, share = values[panel, row], shares[row]
                for lane in range(len(line)):
                    top[lane] = max(top[lane], line[lane] * share)
                    bottom[lane] = min(bottom[lane], line[lane] * share)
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
    offset, span, gain = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    draws = np.empty(len(owners) * LANES)
    for panel in range(len(means)):
        flat, lane_keys = means[panel].reshape(-1), column_keys[panel * LANES :]
        for decoding in (False, True):
            if decoding:
                measure(flat[: len(draws)], draws, *table)
            for row in range(len(owners)):
                if row == 0 or owners[row] != owners[row - 1]:
                    for lane in range(LANES):
                        pair = owners[row], column_owners[panel * LANES + lane]
                        offset[lane], span[lane] = offsets[pair], spans[pair]
                        gain[lane] = 1 / span[lane] if span[lane] > 1e-300 else 0.0
                line, drawn, key = means[panel, row], draws[row * LANES :], keys[row]
                if decoding:
                    for lane in range(len(line)):
                        line[lane] = offset[lane] + span[lane] * line[lane]
                    continue
                for lane in range(len(line)):
                    p = (line[lane] - offset[lane]) * gain[lane]
                    line[lane] = np.sqrt(min(p, 1.0) if p > 0 else 0.0)
                    drawn[lane] = uniform(key + lane_keys[lane])


class Emulated(Averaging):
    """Noiseless means, each replaced by a draw from the distribution of its estimate.

    A draw depends on the seed, the stage and the two nodes, in either order. So a kernel is
    symmetric, and does not depend on tiles, threads or which other graphs are present.
    """

    def __init__(self, quantum: Quantum) -> None:
        super().__init__()
        self.quantum, self.roots = quantum, quantum.aggregation == "roots"
        self.noiseless = Roots() if self.roots else Averaging()
        self.space = self.noiseless.space

    def plan(self, step: Step) -> tuple[Side, Array]:
        batch, (means, log_sums) = step.batch, as_means(step.matrix)
        tops = np.maximum.reduceat(step.logs, batch.starts[:-1])
        shares = np.exp(step.logs - finite(tops)[batch.owners])
        factors = np.sqrt(shares) if self.roots else shares
        rows = Rows.of(with_values(means, means.data * factors[means.indices]))
        owners = batch.owners if step.block else np.arange(len(batch))
        positions = np.arange(len(owners)) - (batch.starts[owners] if step.block else owners)
        side = Side(
            means,
            (rows, step.block == 1) if self.roots else rows,
            shares,
            batch.starts,
            owners,
            _row_keys(batch.keys[owners], positions),
            batch.inputs if step.block == 1 else None,
        )
        return side, tops[owners] + log_sums

    def encoding(self, left: Side, values: Array, right: Side) -> tuple[Array, Array]:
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
    def stage_keys(side: Side, name: tuple[str, int]) -> Array:
        """The keys of a side's rows at one stage. The two keys of a pair are added."""
        return side.keys + np.uint64((3 * name[1] + "STK".index(name[0])) * _STAGE_STEP % 2**64)

    def apply(self, left: Side, values: Array, right: Side, name: tuple[str, int]) -> Array:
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
