"""The tangent kernel between two tiles of graphs.

S is the covariance, T the tangent kernel and Y the released program's third matrix. A tile is
first run against itself, which fixes its variances, attention weights and scales. What is left
for a pair of tiles is sums and ReLU layers. Each sum transposes, so the tiles swap sides.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qgt_core import Array
from qgt_core.runs.resources import require_memory
from qgt_graphqntk.kernel.colours import Colours, input_colours
from qgt_graphqntk.kernel.features import agreement
from qgt_graphqntk.kernel.native.loops import blend, doubled_layers, relu_layers
from qgt_graphqntk.kernel.native.strips import entries, fill_strips, padded, to_dense
from qgt_graphqntk.kernel.native.vectors import WIDTH
from qgt_graphqntk.kernel.sums import PlainSum, SumSide, absorb_scales, finite, with_values
from qgt_graphqntk.kernel.union import GraphUnion
from qgt_graphqntk.settings import Settings

_HALF_LOG_2 = np.log(2) / 2
_LARGEST_LOG = 1e300
_BYTES_PER_PAIR = 8 * 12


@dataclass
class BlockPlan:
    """One tile's side of a block. Fields are filled in the order of their use.

    Attributes:
        sums: For each matrix that is summed, the plan of :colour:`PlainSum`.
        factors: TO_CORRELATION, TO_TANGENT and GAIN of each colour; ``y_factors`` serve Y.
        readout: The plan of the sum over each graph, if some depth needs it.
        shares: KEEP and TAKE of each colour, with which attention adds S or Y to T.
    """

    sums: dict[str, Any] = field(default_factory=dict)
    factors: Any = None
    y_factors: Any = None
    readout: Any = None
    shares: Any = None


@dataclass
class Tile:
    """Graphs that are ready to be compared.

    Attributes:
        inputs: The label or vector of each colour before the first block.
        weights: For each level read, the (depths, graphs) factors that normalise its readout.
        log_diagonal: (depths, graphs) logarithms of each graph's raw kernel with itself.
        gram: The normalised kernel of these graphs; ``clamped`` is as in :colour:`PlainSum`.
    """

    inputs: Array
    levels: list[BlockPlan]
    weights: dict[int, Array]
    log_diagonal: Array
    gram: Array
    clamped: bool


class _Pair:
    """The matrices of two tiles, and the steps that advance them."""

    def __init__(self, rows: Array, columns: Array, settings: Settings, rule: PlainSum) -> None:
        self.settings, self.rule, self.level = settings, rule, 0
        start = rule.space.strips(("S", 0), len(rows), len(columns))
        if rows.dtype.kind == "f":  # Vectors are many, so their products go straight into place.
            by_strip = padded(columns.T).reshape(columns.shape[1], -1, WIDTH).swapaxes(0, 1)
            np.matmul(rows, by_strip, out=start[:, : len(rows)])
            start[:, len(rows) :] = 0
        else:
            fill_strips(start, agreement(rows, columns))
        self.matrices = dict.fromkeys("STY", start)

    def aggregate(self, rows: BlockPlan, columns: BlockPlan) -> None:
        self.level += 1
        summed = {
            name: self.rule.apply(plan, self.matrices[name], columns.sums[name], (name, self.level))
            for name, plan in rows.sums.items()
        }
        self.matrices = dict.fromkeys("STY", summed["S"]) | summed

    def _own(self, name: str) -> tuple[Array, Array]:
        """A matrix and where its next value goes: in the first block all start as S."""
        source = self.matrices[name]
        if source is self.matrices["S"]:
            shape = source.shape[1], len(source) * WIDTH
            self.matrices[name] = self.rule.space.strips((name, self.level % 2), *shape)
        return source, self.matrices[name]

    def activate(self, rows: BlockPlan, columns: BlockPlan) -> None:
        layers = int(self.settings.mlp_layers)
        if rows.y_factors is not None:
            doubled_layers(*self._own("Y"), rows.y_factors, columns.y_factors, layers)
        relu_layers(self.matrices["S"], *self._own("T"), rows.factors, columns.factors, layers)

    def read(self, rows: BlockPlan, columns: BlockPlan) -> Array:
        sums = self.rule.apply(rows.readout, self.matrices["T"], columns.readout, ("K", self.level))
        return to_dense(sums).T

    def attend(self, rows: BlockPlan, columns: BlockPlan) -> None:
        source = self.matrices["Y" if self.settings.attention == "released" else "S"]
        blend(self.matrices["T"], source, rows.shares, columns.shares)


def _outer(rows: Array, columns: Array) -> Array:
    return rows[:, :, None] * columns[:, None]


def compare(first: Tile, second: Tile, settings: Settings, rule: PlainSum) -> Array:
    """The normalised kernel, of shape (depths, graphs of first, graphs of second)."""
    pair = _Pair(first.inputs, second.inputs, settings, rule)
    height, width = first.log_diagonal.shape[1], second.log_diagonal.shape[1]
    total = np.zeros((len(settings.blocks), height, width))
    for level, (a, b) in enumerate(zip(first.levels, second.levels, strict=True)):
        rows, columns = (b, a) if level % 2 else (a, b)
        if level:
            pair.aggregate(columns, rows)
            pair.activate(rows, columns)
        if rows.readout is not None:
            sums = pair.read(rows, columns)
            sums = (sums.T if level % 2 else sums)[:height, :width]
            total += _outer(first.weights[level], second.weights[level]) * sums
        if rows.shares is not None:
            pair.attend(rows, columns)
    return total


class _Preparation:
    """Runs a tile against itself, and records its side of every step."""

    def __init__(self, union: GraphUnion, settings: Settings, rule: PlainSum) -> None:
        self.union, self.settings, self.rule = union, settings, rule
        self.colours = self._checked(input_colours(union, settings))
        self.inputs = union.inputs[self.colours.firsts]
        self.pair = _Pair(self.inputs, self.inputs, settings, rule)
        self.logs = dict.fromkeys("STY", union.log_lengths[union.owners[self.colours.firsts]])
        # Elsewhere T stays within a small multiple of S, and shares its scale.
        self.t_has_scale = settings.attention in ("diagonal-eq14", "released")

    @staticmethod
    def _checked(colours: Colours) -> Colours:
        if len(colours) > 2048:
            require_memory(
                _BYTES_PER_PAIR * len(colours) ** 2,
                f"The kernel of a graph with {len(colours):,} distinguishable nodes",
                "Leave out the largest graphs, or use fewer blocks.",
            )
        return colours

    def _plan(self, matrix: csr_array, logs: Array, block: int) -> tuple[Any, Array]:
        return self.rule.plan(SumSide(matrix, logs, block, self.union))

    def _attention_matrix(self, name: str) -> csr_array:
        """Each graph's own block of a matrix, with every colour counted once for each node."""
        counts = self.colours.gather(self.union.pooling)
        pattern = counts[self.union.owners[self.colours.firsts]]
        rows = np.repeat(np.arange(len(self.colours)), np.diff(pattern.indptr))
        own = entries(self.pair.matrices[name], rows, pattern.indices)
        return with_values(pattern, pattern.data * own)

    def aggregate(self, level: BlockPlan, block: int) -> None:
        settings, old = self.settings, self.logs
        colours, rows = self.colours.refine(self.union.aggregation)
        weights = rows[self._checked(colours).firsts]
        names = "S" if block == 1 else "ST"
        if block not in (1, settings.depth) and settings.attention == "released":
            names = "STY"
        source = "Y" if settings.attention == "released" else "S"
        attention = self._attention_matrix(source) if settings.mixes_nodes and block > 1 else None
        logs: dict[str, Array] = {}
        for name in names:
            if name == "T" and not self.t_has_scale:
                level.sums["T"] = level.sums["S"]
            elif attention is not None and name in ("T", source):
                inner, inner_logs = absorb_scales(attention, old[source] + old[name])
                outer, outer_logs = absorb_scales(weights, old[source] + inner_logs)
                level.sums[name], rest = self._plan(outer @ inner, np.zeros(inner.shape[1]), block)
                logs[name] = outer_logs + rest
            else:
                level.sums[name], logs[name] = self._plan(weights, old[name], block)
        self.colours, self.logs = colours, dict.fromkeys("STY", logs["S"]) | logs
        self.pair.aggregate(level, level)

    def _deviations(self, name: str) -> tuple[Array, Array]:
        """The factors that give a matrix a unit diagonal, and the scales that result."""
        nodes = np.arange(len(self.colours))
        variances = entries(self.pair.matrices[name], nodes, nodes)
        alive = (variances > 1e-300) & np.isfinite(self.logs[name])
        deviations = np.sqrt(np.where(alive, variances, 1))
        logs = np.clip(self.logs[name] + np.log(deviations), -_LARGEST_LOG, _LARGEST_LOG)
        return alive / deviations, np.where(alive, logs, -np.inf)

    def activate(self, level: BlockPlan, block: int) -> None:
        s_factors, s_logs = self._deviations("S")
        alive = np.isfinite(s_logs)
        t_factors, t_logs, gains = s_factors, s_logs, alive
        if self.t_has_scale:
            t_factors, t_logs = self._deviations("T")
            (keep, gains), t_logs = _common_scale(np.where(alive, t_logs, -np.inf), s_logs)
            t_factors = t_factors * keep
        if self.settings.attention == "released" and block < self.settings.depth:
            y_factors, self.logs["Y"] = self._deviations("Y")
            level.y_factors = padded(y_factors)
        level.factors = padded(np.stack([s_factors, t_factors, gains]))
        self.logs.update(S=s_logs, T=t_logs)
        self.pair.activate(level, level)

    def read(self, level: BlockPlan) -> tuple[Array, Array]:
        """The sum of T for each pair of graphs, and each graph's scale."""
        counts = self.colours.gather(self.union.pooling)
        level.readout, logs = self._plan(counts, self.logs["T"], 0)
        return self.pair.read(level, level)[: len(logs), : len(logs)], logs

    def attend(self, level: BlockPlan) -> None:
        """Add 2 S or 2 Y to T. The attention weights themselves join the next sum."""
        attention, logs = self.settings.attention, self.logs
        if attention == "released":
            shares, logs["T"] = _common_scale(logs["T"] + _HALF_LOG_2, logs["Y"] + _HALF_LOG_2)
        elif attention == "diagonal-eq14":
            shares, logs["T"] = _common_scale(logs["T"] + 2 * logs["S"], logs["S"] + _HALF_LOG_2)
        else:
            shares = np.sqrt([[1.0], [2.0]]).repeat(len(self.colours), axis=1)
        if not self.settings.mixes_nodes:
            logs["S"] = 3 * logs["S"]
        level.shares = padded(shares)
        self.pair.attend(level, level)


def _common_scale(*logs: Array) -> tuple[Array, Array]:
    """The largest of several scales, and the factors that take each of them to it."""
    largest = np.max(logs, axis=0)
    return np.exp(np.array(logs) - finite(largest)), largest


def prepare(union: GraphUnion, settings: Settings, rule: PlainSum) -> Tile:
    """Run the graphs against themselves."""
    run, levels, scales = _Preparation(union, settings, rule), [], {}
    gram = np.zeros((len(settings.blocks), len(union), len(union)))
    largest = np.full(gram.shape[:2], -np.inf)
    for block in range(settings.depth + 1):
        levels.append(level := BlockPlan())
        if block:
            run.aggregate(level, block)
            run.activate(level, block)
        if any(wanted := settings.reads(block)):
            sums, logs = run.read(level)
            counted = np.array(wanted)[:, None] & (sums.diagonal() > 0)
            scales[block] = np.where(counted, logs, -np.inf)
            (keep, take), largest = _common_scale(largest, scales[block])
            gram *= _outer(keep, keep)
            gram += _outer(take, take) * sums
        if settings.attention is not None and 0 < block < settings.depth:
            run.attend(level)
    totals = gram.diagonal(axis1=1, axis2=2)
    units = np.where(totals > 0, totals, 1) ** -0.5
    weights = {block: np.exp(logs - finite(largest)) * units for block, logs in scales.items()}
    gram = (gram + gram.swapaxes(1, 2)) / 2 * _outer(units, units)
    return Tile(run.inputs, levels, weights, 2 * (largest - np.log(units)), gram, rule.clamped)
