"""Many graphs as one, the classes of nodes that the kernel cannot tell apart, and tiles.

After l blocks an entry depends only on the two nodes' Weisfeiler-Lehman colours at depth l, so
the recursion keeps one row for each class of equal nodes in a tile.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import block_diag, csr_array

from qgt_core import (
    Aggregator,
    Array,
    Graph,
    InputError,
    NeighbourMean,
    NeighbourSum,
    TooLargeError,
    registry,
)
from qgt_core.runs.compiling import compiled
from qgt_core.runs.resources import require_memory
from qgt_graphqntk.settings import MAX_CIRCUIT_NODES, Settings

# Tiles grow while that merges more nodes; without merging, small ones stay in cache.
MERGED_TILE = 640
PLAIN_TILE = 384
TILE_GRAPHS = 512

_DENSE_BATCH = 256
_SORTING_CLASSES = 48


def _neighbour_matrix(graphs: Sequence[Graph], starts: Array, scale: str) -> csr_array:
    shifts = np.repeat(starts[:-1], [len(graph.edges) for graph in graphs])
    i, j = np.concatenate([graph.edges for graph in graphs]).T + shifts
    nodes = np.arange(starts[-1])
    rows, columns = np.concatenate([i, j, nodes]), np.concatenate([j, i, nodes])
    values = np.ones(len(rows))
    if scale == "degree":
        values /= np.bincount(rows)[rows]
    elif scale == "weighted":
        values[: 2 * len(i)] = np.tile(np.concatenate([graph.couplings for graph in graphs]), 2)
    return csr_array((values, (rows, columns)), shape=(len(nodes), len(nodes)))


def _plugin_matrix(graphs: Sequence[Graph], aggregator: Aggregator) -> csr_array:
    need = 48 * sum(graph.n**2 for graph in graphs)
    require_memory(need, "An aggregator's dense matrices", "Use fewer or smaller graphs.")
    blocks = []
    for first in range(0, len(graphs), _DENSE_BATCH):
        part = graphs[first : first + _DENSE_BATCH]
        for graph, given in zip(part, aggregator.matrices(part), strict=True):
            matrix = np.asarray(given)
            if matrix.shape != (graph.n,) * 2 or not np.all(
                np.isfinite(matrix) & np.isreal(matrix)
            ):
                raise InputError(
                    f"{type(aggregator).__name__} must give a finite, real {graph.n} x {graph.n} "
                    f"matrix for {graph}; it gave {matrix.dtype} of shape {matrix.shape}."
                )
            blocks.append(csr_array(matrix.real.astype(float)))
    return csr_array(block_diag(blocks, format="csr"))


def _aggregation(graphs: Sequence[Graph], starts: Array, settings: Settings) -> csr_array:
    aggregator = settings.aggregator
    if isinstance(aggregator, str):
        aggregator = registry.create("aggregator", aggregator)
    built_in: dict[type, str] = {NeighbourSum: "uniform", NeighbourMean: "degree"}
    if isinstance(aggregator, Aggregator) and type(aggregator) not in built_in:
        return _plugin_matrix(graphs, aggregator)
    return _neighbour_matrix(graphs, starts, built_in.get(type(aggregator), settings.scale))


@compiled(nogil=True)
def _distinct_rows(starts: Array, columns: Array, bits: Array, earlier: Array) -> Array:
    """For each sparse row, the first one that is equal to it and has the same earlier class."""
    count, size = len(earlier), 2
    while size < 2 * count:
        size *= 2
    table = np.full(size, -1, np.int64)
    firsts = np.empty(count, np.int64)
    for row in range(count):
        start, length = starts[row], starts[row + 1] - starts[row]
        code = earlier[row] * 0x2545F4914F6CDD1D
        for k in range(start, start + length):
            code = ((code ^ (code >> 29)) + columns[k]) * 0x5851F42D4C957F2D
            code = ((code ^ (code >> 31)) + (bits[k] ^ (bits[k] >> 40))) * 0x2545F4914F6CDD1D
        slot = (code >> 30) & (size - 1)
        while table[slot] >= 0:
            other = table[slot]
            at = starts[other]
            equal = earlier[other] == earlier[row] and starts[other + 1] - at == length
            for k in range(length if equal else 0):
                equal &= columns[at + k] == columns[start + k] and bits[at + k] == bits[start + k]
            if equal:
                break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot] = row
        firsts[row] = table[slot]
    return firsts


@dataclass(frozen=True)
class Classes:
    """The class of each node, numbered by first appearance, and each class's first node."""

    of_node: Array
    firsts: Array

    @classmethod
    def of_rows(cls, rows: csr_array, earlier: Array) -> "Classes":
        """Nodes share a class if they did before and their rows are equal."""
        starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
        first = _distinct_rows(starts, columns, rows.data.view(np.int64), earlier)
        is_first = first == np.arange(len(first))
        return cls((np.cumsum(is_first) - 1)[first], np.flatnonzero(is_first))

    def __len__(self) -> int:
        return len(self.firsts)

    def gather(self, matrix: csr_array) -> csr_array:
        """``matrix`` with the columns of each class added up."""
        parts = (matrix.data.copy(), self.of_node[matrix.indices], matrix.indptr.copy())
        gathered = csr_array(parts, shape=(matrix.shape[0], len(self)))
        gathered.sum_duplicates()
        return gathered

    def refine(self, aggregation: csr_array) -> tuple["Classes", csr_array]:
        """The classes after one more block, and each node's row over the present classes."""
        rows = self.gather(aggregation)
        return Classes.of_rows(rows, self.of_node), rows


@dataclass(frozen=True)
class Batch:
    """Graphs side by side. Graph g has the nodes ``starts[g]`` to ``starts[g + 1]``.

    Attributes:
        inputs: Each node's label, or its vector divided by the longest one of its graph.
        log_lengths: For each graph, the logarithm of that length.
        aggregation: The block-diagonal matrix that mixes nodes.
        keys: For each graph, the number that seeds its measurements.
    """

    starts: Array
    inputs: Array
    log_lengths: Array
    aggregation: csr_array
    keys: Array

    @classmethod
    def of(cls, graphs: Sequence[Graph], inputs: Array, settings: Settings) -> "Batch":
        sizes = [graph.n for graph in graphs]
        starts, log_lengths = np.cumsum([0, *sizes]), np.zeros(len(graphs))
        if inputs.ndim == 2:
            for order in (np.inf, 2):  # The largest entry goes first, or squares could overflow.
                longest = np.maximum.reduceat(np.linalg.norm(inputs, order, axis=1), starts[:-1])
                longest[longest == 0] = 1
                inputs = inputs / np.repeat(longest, sizes)[:, None]
                log_lengths += np.log(longest)
        aggregation = _aggregation(graphs, starts, settings)
        keys = np.zeros(len(graphs), np.uint64)
        if settings.quantum is not None:
            if np.any(aggregation.data < 0):
                raise InputError(
                    "The quantum algorithm loads aggregation weights as probabilities, but some "
                    "are negative. Use the classical kernel, which takes any matrix."
                )
            if settings.quantum.backend is not None and starts[-1] > MAX_CIRCUIT_NODES:
                raise TooLargeError(
                    f"A backend runs circuits for every pair of nodes, so it takes "
                    f"{MAX_CIRCUIT_NODES} nodes in all, not {starts[-1]:,}. Leave it out to "
                    "emulate the same kernel."
                )
            seeded = (f"{settings.quantum.seed} {graph.content_hash}" for graph in graphs)
            digests = b"".join(hashlib.sha256(text.encode()).digest()[:8] for text in seeded)
            keys = np.frombuffer(digests, "<u8")
        return cls(starts, inputs, log_lengths, aggregation, keys)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def identity(self) -> list[Array]:
        """All that a kernel depends on. An aggregator counts through the matrix that it gave."""
        matrix = self.aggregation
        arrays = [self.starts, self.inputs, self.log_lengths, self.keys]
        return [*arrays, matrix.data, matrix.indices, matrix.indptr]

    @cached_property
    def owners(self) -> Array:
        """The graph of each node."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def pooling(self) -> csr_array:
        """The (graphs, nodes) matrix that sums each graph's nodes."""
        nodes = len(self.inputs)
        return csr_array((np.ones(nodes), np.arange(nodes), self.starts), shape=(len(self), nodes))

    def take(self, graphs: Array) -> "Batch":
        """Some of the graphs, in the order given."""
        if np.array_equal(graphs, np.arange(len(self))):
            return self
        sizes = np.diff(self.starts)[graphs]
        starts = np.append(0, np.cumsum(sizes))
        shifts = np.repeat(self.starts[graphs] - starts[:-1], sizes)
        nodes = np.arange(starts[-1]) + shifts
        rows = self.aggregation[nodes]
        columns = rows.indices - np.repeat(shifts, np.diff(rows.indptr))
        block = csr_array((rows.data, columns, rows.indptr), shape=(len(nodes), len(nodes)))
        return Batch(starts, self.inputs[nodes], self.log_lengths[graphs], block, self.keys[graphs])

    def classes(self, settings: Settings) -> Classes:
        """The classes before the first block."""
        if settings.measures:
            return Classes(np.arange(len(self.inputs)), np.arange(len(self.inputs)))
        apart = self.owners
        if not settings.mixes_nodes:
            apart = np.unique(self.log_lengths, return_inverse=True)[1][apart]
        if self.inputs.ndim == 2:
            return Classes.of_rows(csr_array(self.inputs), apart)
        codes = np.searchsorted(np.unique(self.inputs), self.inputs)
        one_hot = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
        return Classes.of_rows(csr_array(one_hot), apart)


@compiled()
def _fill_tiles(order: Array, starts: Array, classes: Array, limit: int, most: int) -> Array:
    """The tile of each graph in ``order``: the latest one, while its classes fit the limit."""
    seen_in, tiles = np.full(len(classes), -1), np.empty(len(order), np.int64)
    tile = filled = members = position = 0
    while position < len(order):
        for node in range(starts[order[position]], starts[order[position] + 1]):
            filled += seen_in[classes[node]] != tile
            seen_in[classes[node]] = tile
        if members and (filled > limit or members == most):
            tile, filled, members = tile + 1, 0, 0
        else:
            tiles[position] = tile
            position, members = position + 1, members + 1
    return tiles


def _similar_together(counts: csr_array) -> Array:
    """The graphs, sorted by which of the commonest classes they hold."""
    holders = np.bincount(counts.indices)
    commonest = np.argsort(-holders, kind="stable")[:_SORTING_CLASSES]
    return np.lexsort((counts[:, commonest].toarray() > 0).T[::-1])


def cut_into_tiles(batch: Batch, settings: Settings) -> list[Array]:
    """The graphs of each tile. A graph above the limit has a tile to itself."""
    history = [batch.classes(settings)]
    for _ in range(settings.depth):
        classes = history[-1].refine(batch.aggregation)[0]
        if len(classes) == len(history[-1]):
            break
        history = [*history[:2], classes]
    classes, order, limit = history[-1], np.arange(len(batch)), PLAIN_TILE
    if not settings.mixes_nodes and len(classes) < 0.7 * len(batch.inputs):
        limit = MERGED_TILE
        if len(classes) > limit:
            order = _similar_together(history[:2][-1].gather(batch.pooling))
    tiles = _fill_tiles(order, batch.starts, classes.of_node, limit, TILE_GRAPHS)
    return np.split(order, np.flatnonzero(np.diff(tiles)) + 1)
