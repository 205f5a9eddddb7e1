"""Colours, the sets of nodes that the recursion cannot yet tell apart, and tiles of graphs.

Refinement here is by the rows of any real mixing matrix, compared exactly, and it also gives the
matrix from the old colours to the new. A hash of neighbours, as in 1-WL, would give neither.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from qgt_core import Array
from qgt_graphqntk.kernel.native.loops import loop
from qgt_graphqntk.kernel.union import GraphUnion
from qgt_graphqntk.settings import Settings

# Tiles grow while that merges more nodes; without merging, small ones stay in cache.
MERGED_TILE = 640
PLAIN_TILE = 384
TILE_GRAPHS = 512

_SORTING_COLOURS = 48


@loop
def _distinct_rows(
    starts: Array, columns: Array, bits: Array, earlier: Array, table: Array, firsts: Array
) -> None:
    """Set ``firsts`` to the first sparse row that equals each one and has its earlier colour.

    ``table`` is an empty hash table: a power of two of slots that hold -1.
    """
    size = len(table)
    for row in range(len(earlier)):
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


@dataclass(frozen=True)
class Colours:
    """The colour of each node, numbered by first appearance, and each colour's first node."""

    of_node: Array
    firsts: Array

    @classmethod
    def of_rows(cls, rows: csr_array, earlier: Array) -> "Colours":
        """Nodes share a colour if they did before and their rows are equal."""
        starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
        table, first = np.full(2 << len(earlier).bit_length(), -1), np.empty(len(earlier), np.int64)
        _distinct_rows(starts, columns, rows.data.view(np.int64), earlier, table, first)
        is_first = first == np.arange(len(first))
        return cls((np.cumsum(is_first) - 1)[first], np.flatnonzero(is_first))

    def __len__(self) -> int:
        return len(self.firsts)

    def gather(self, matrix: csr_array) -> csr_array:
        """``matrix`` with the columns of each colour added up."""
        parts = (matrix.data.copy(), self.of_node[matrix.indices], matrix.indptr.copy())
        gathered = csr_array(parts, shape=(matrix.shape[0], len(self)))
        gathered.sum_duplicates()
        return gathered

    def refine(self, aggregation: csr_array) -> tuple["Colours", csr_array]:
        """The colours after one more block, and each node's row over the present colours."""
        rows = self.gather(aggregation)
        return Colours.of_rows(rows, self.of_node), rows


def input_colours(union: GraphUnion, settings: Settings) -> Colours:
    """The colours before the first block."""
    inputs, apart = union.inputs, union.owners
    if settings.measures:
        return Colours(np.arange(len(inputs)), np.arange(len(inputs)))
    if not settings.mixes_nodes:
        apart = np.unique(union.log_lengths, return_inverse=True)[1][apart]
    if union.has_vectors:
        return Colours.of_rows(csr_array(inputs), apart)
    labels = inputs if inputs.ndim == 1 else inputs[:, -1]  # The last column decides the others.
    codes = np.searchsorted(np.unique(labels), labels)
    one_hot = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
    return Colours.of_rows(csr_array(one_hot), apart)


@loop
def _fill_tiles(
    order: Array, starts: Array, colours: Array, limit: int, seen_in: Array, tiles: Array
) -> None:
    """Give each graph in ``order`` the latest tile, while that tile's colours fit the limit.

    ``seen_in`` holds the last tile that each colour was counted in, and starts at -1.
    """
    tile = filled = members = position = 0
    while position < len(order):
        for node in range(starts[order[position]], starts[order[position] + 1]):
            filled += seen_in[colours[node]] != tile
            seen_in[colours[node]] = tile
        if members and (filled > limit or members == TILE_GRAPHS):
            tile, filled, members = tile + 1, 0, 0
        else:
            tiles[position] = tile
            position, members = position + 1, members + 1


def _similar_together(counts: csr_array) -> Array:
    """The graphs, sorted by which of the commonest colours they hold."""
    holders = np.bincount(counts.indices)
    commonest = np.argsort(-holders, kind="stable")[:_SORTING_COLOURS]
    return np.lexsort((counts[:, commonest].toarray() > 0).T[::-1])


def cut_into_tiles(union: GraphUnion, settings: Settings) -> list[Array]:
    """The graphs of each tile. A graph above the limit has a tile to itself."""
    history = [input_colours(union, settings)]
    for _ in range(settings.depth):
        colours = history[-1].refine(union.aggregation)[0]
        if len(colours) == len(history[-1]):
            break
        history = [*history[:2], colours]
    colours, order, limit = history[-1], np.arange(len(union)), PLAIN_TILE
    if not settings.mixes_nodes and len(colours) < 0.7 * len(union.inputs):
        limit = MERGED_TILE
        if len(colours) > limit:
            order = _similar_together(history[:2][-1].gather(union.pooling))
    tiles = np.zeros(len(order), np.int64)
    if len(colours) > limit or len(order) > TILE_GRAPHS:
        _fill_tiles(order, union.starts, colours.of_node, limit, np.full(len(colours), -1), tiles)
    return np.split(order, np.flatnonzero(np.diff(tiles)) + 1)
