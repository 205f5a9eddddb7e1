"""Kernel matrices of any size, assembled from tiles."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, Progress, QgtWarning
from qgt_core.cache import Arrays, content_key, current_cache
from qgt_core.executors import (
    Executor,
    InProcess,
    current_executor,
    resumable_map,
    thread_map,
)
from qgt_core.runs.resources import require_memory, thread_count
from qgt_graphqntk.kernel.colours import cut_into_tiles
from qgt_graphqntk.kernel.features import Encoder
from qgt_graphqntk.kernel.native.loops import loop
from qgt_graphqntk.kernel.recursion import Tile, compare, prepare
from qgt_graphqntk.kernel.sums import PlainSum
from qgt_graphqntk.kernel.union import GraphUnion
from qgt_graphqntk.settings import Settings

# A piece of work compares two bands, which are runs of tiles. It is
# long enough to be worth sending or storing, and no longer.
_BAND_TILES = 8
_BAND_GRAPHS = 1024
_LARGEST_LOG = 700.0


class _Threads(Executor):
    """The compiled loops release the GIL, so threads are enough."""

    @property
    def workers(self) -> int:
        return thread_count()

    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> Iterator[Value]:
        return thread_map(function, items)


def executor() -> Executor:
    """Where tiles and folds run: on the active cluster, or else on this process's threads."""
    active = current_executor()
    return _Threads() if isinstance(active, InProcess) else active


def _sum_for(settings: Settings) -> PlainSum:
    """A fresh instance of the sum that ``settings`` asks for."""
    if (quantum := settings.quantum) is None:
        return PlainSum()
    from qgt_graphqntk.quantum import emulation, on_backend, roots

    if quantum.backend is not None:
        return on_backend.BackendSum(quantum)
    if quantum.bits is not None:
        return emulation.EmulatedSum(quantum)
    return roots.RootSum() if quantum.aggregation == "roots" else PlainSum()


def _prepare_band(settings: Settings, unions: list[GraphUnion]) -> list[Tile]:
    rule = _sum_for(settings)
    return [prepare(union, settings, rule) for union in unions]


def _compare_bands(settings: Settings, bands: tuple[list[Tile], list[Tile] | None]) -> Arrays:
    """The kernel between two bands, or of the first with itself."""
    rule, (first, second) = _sum_for(settings), bands
    blocks: list[list[Array]] = []
    for i, tile in enumerate(first):
        row = [] if second else [*(blocks[j][i].swapaxes(1, 2) for j in range(i)), tile.gram]
        row += [compare(tile, other, settings, rule) for other in second or first[i + 1 :]]
        blocks.append(row)
    clamped = rule.clamped or any(tile.clamped for tile in first)
    return {"values": np.ascontiguousarray(np.block(blocks)), "clamped": np.array(clamped)}


@loop
def _place(
    values: Array, block: Array, rows: Array, columns: Array, roots: Array, other_roots: Array
) -> None:
    for depth in range(len(values)):
        for i in range(len(rows)):
            for j in range(len(columns)):
                factor = roots[depth, rows[i]] * other_roots[depth, columns[j]]
                values[depth, rows[i], columns[j]] = block[depth, i, j] * factor


def _bands(tiles: list[Array]) -> list[list[Array]]:
    most = min(_BAND_TILES, 1 + len(tiles) // 12)
    bands: list[list[Array]] = [[]]
    for tile in tiles:
        if len(bands[-1]) == most or sum(map(len, [*bands[-1], tile])) > _BAND_GRAPHS:
            bands.append([])
        bands[-1].append(tile)
    return bands


def require_result(rows: int, columns: int, depths: int = 1) -> None:
    """Refuse kernel matrices that do not fit in memory."""
    what = f"{depths} kernel matrices" if depths > 1 else "A kernel matrix"
    need = 8 * depths * rows * columns
    require_memory(need, f"{what} of {rows:,} x {columns:,}", "Use fewer graphs or depths.")


@dataclass(frozen=True)
class Prepared:
    """Graphs that are ready to be compared, in bands of tiles.

    Attributes:
        members: The graphs of each band.
        log_diagonal: (depths, graphs) logarithms of each graph's raw kernel with itself.
    """

    settings: Settings
    union: GraphUnion
    members: list[Array]
    bands: list[list[Tile]]
    log_diagonal: Array

    @classmethod
    def of(cls, union: GraphUnion, settings: Settings) -> "Prepared":
        settings = settings.resolved(vectors=union.has_vectors)
        groups = _bands(cut_into_tiles(union, settings))
        items = [[union.take(tile) for tile in group] for group in groups]
        bands = list(executor().map(partial(_prepare_band, settings), items))
        members = [np.concatenate(group) for group in groups]
        logs = np.empty((len(settings.blocks), len(union)))
        logs[:, np.concatenate(members)] = np.hstack([t.log_diagonal for b in bands for t in b])
        return cls(settings, union, members, bands, logs)

    @classmethod
    def from_graphs(
        cls, graphs: Sequence[Graph], encoder: Encoder, settings: Settings
    ) -> "Prepared":
        return cls.of(GraphUnion.of(graphs, encoder(graphs), settings), settings)

    def _identity(self) -> list[Any]:
        return [self.settings.identity(), self.union.identity(), self.members]

    def kernel(self, other: "Prepared | None" = None, *, normalize: bool = True) -> Array:
        """Values (depths, these graphs, those of ``other``), or the Gram matrices."""
        columns = other or self
        logs = self.log_diagonal, columns.log_diagonal
        roots = [np.ones(side.shape) if normalize else _roots(side) for side in logs]
        shape = (*self.log_diagonal.shape, columns.log_diagonal.shape[1])
        require_result(shape[1], shape[2], shape[0])
        pairs = [
            (i, j)
            for i in range(len(self.bands))
            for j in range(0 if other else i, len(columns.bands))
        ]
        items = [(self.bands[i], columns.bands[j] if other or i != j else None) for i, j in pairs]
        keys: list[str | None] = [None] * len(pairs)
        if current_cache().folder is not None and self.settings.identity() is not None:
            key = content_key(self._identity(), other and other._identity())
            keys = [f"{key}-{i}-{j}" for i, j in pairs]
        work = partial(_compare_bands, self.settings)
        results = resumable_map(work, items, "qntk-tiles", keys, executor())
        values, clamped = np.empty(shape), False
        with Progress("kernel tiles", len(pairs)) as progress:
            for (i, j), result in zip(pairs, results, strict=True):
                above, beside = self.members[i], columns.members[j]
                _place(values, result["values"], above, beside, *roots)
                if not other and i != j:
                    _place(values, result["values"].swapaxes(1, 2).copy(), beside, above, *roots)
                clamped |= bool(result["clamped"])
                progress.advance()
        if clamped:
            message = (
                "Some entries are negative and have no square root, so they counted as 0. "
                "Exact aggregation keeps them."
            )
            warnings.warn(message, QgtWarning, stacklevel=2)
        return values


def _roots(log_diagonal: Array) -> Array:
    """The factors that undo the normalisation."""
    logs = log_diagonal[np.isfinite(log_diagonal)]
    if np.any(np.abs(logs) > _LARGEST_LOG):
        extreme = logs[np.abs(logs).argmax()] / np.log(10)
        raise InputError(
            f"Raw kernel values reach 10^{extreme:.4g}, beyond double precision. "
            "Keep the kernel normalised, or use fewer blocks."
        )
    return np.exp(log_diagonal / 2)
