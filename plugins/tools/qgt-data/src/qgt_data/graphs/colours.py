"""Colour refinement, also called the 1-WL test, and the copies of a graph that it finds.

    colour'(i) = hash(colour(i), multiset of (colour(j), edge ij) over the neighbours j)

Colours are 64-bit hashes and a multiset is a sum of hashes, so a node's colour does not depend on
the other graphs, and two different ones are confused about once in 2**64.
"""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from qgt_core import Array, Graph

_LABELS = ("node_labels", "node_categories"), ("edge_labels", "edge_categories")
_EVERYTHING = (*_LABELS[0], "features"), (*_LABELS[1], "edge_features", "couplings")
_ROUNDS_FOR_COPIES = 12
_GRAPHS_AT_ONCE = 1000
_MOST_NODES_FOR_WALK_COUNTS = 150


def _mix(values: Array) -> Array:
    """A 64-bit hash of each value: two rounds of shift, xor and multiply."""
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        values = (values ^ values >> np.uint64(31)) * np.uint64(multiplier) + np.uint64(1)
    return values ^ values >> np.uint64(29)


def _row_hashes(table: Array) -> Array:
    if table.dtype.kind == "U":
        words, which = np.unique(table, return_inverse=True)
        digests = (hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words)
        return np.frombuffer(b"".join(digests), dtype="<u8")[which]
    bits = (table + 0).astype(f"{table.dtype.kind}8").view(np.uint64).reshape(len(table), -1)
    return _mix(bits + _mix(np.arange(bits.shape[1], dtype=np.uint64))).sum(axis=1)


def _hashes(graphs: Sequence[Graph], attributes: Sequence[str], counts: Sequence[int]) -> Array:
    """One hash of the named attributes for each node, or each edge, of all the graphs."""
    hashes = np.zeros(sum(counts), np.uint64)
    for attribute in attributes:
        tables = [getattr(graph, attribute) for graph in graphs]
        alike = defaultdict(list)
        for k, table in enumerate(tables):
            if table is not None and len(table):
                alike[table.dtype.kind, table.shape[1:]].append(k)
        for members in alike.values():
            rows = np.repeat(np.isin(np.arange(len(graphs)), members), counts)
            stacked = np.concatenate([tables[k] for k in members])
            hashes[rows] = _mix(hashes[rows]) + _row_hashes(stacked)
    return _mix(hashes)


def _rounds(
    graphs: Sequence[Graph], of_nodes: Sequence[str], of_edges: Sequence[str], start: Array | int
) -> Iterator[Array]:
    sizes = [graph.n for graph in graphs]
    counts = [len(graph.edges) for graph in graphs]
    offsets = np.repeat(np.cumsum(sizes) - sizes, counts)
    i, j = np.concatenate([graph.edges for graph in graphs]).T + offsets
    # Mixed once more, or node label 0 over edge label 1 would equal node label 1 over edge label 0.
    edges = _mix(_hashes(graphs, of_edges, counts))
    colours = _hashes(graphs, of_nodes, sizes) + start
    while True:
        yield colours
        around = _mix(colours) * np.uint64(3)
        np.add.at(around, i, _mix(colours[j] + edges))
        np.add.at(around, j, _mix(colours[i] + edges))
        colours = _mix(around)


def colour_rounds(
    graphs: Sequence[Graph], *, labels: bool = True, weights: bool = False
) -> Iterator[Array]:
    """The uint64 colours of all the graphs' nodes, end to end, after round 0, 1, 2 and so on.

    ``labels`` counts the labels and categories of nodes and edges, and ``weights`` the couplings.
    """
    of_nodes, of_edges = _LABELS if labels else ((), ())
    return _rounds(graphs, of_nodes, (*of_edges, *["couplings"] * weights), 0)


def refine_colours(
    graphs: Sequence[Graph],
    rounds: int | None = None,
    *,
    labels: bool = True,
    weights: bool = False,
) -> Array:
    """The colours 0, 1, 2... of all the graphs' nodes after some rounds, or once they are stable.

    The options are those of :func:`colour_rounds`.
    """
    count = 0
    for done, hashes in enumerate(colour_rounds(graphs, labels=labels, weights=weights)):
        distinct, colours = np.unique(hashes, return_inverse=True)
        if done == rounds or len(distinct) == count:
            break
        count = len(distinct)
    return colours


def closed_walks(graph: Graph) -> Array:
    """For each node, the closed walks of each length up to 24, modulo a prime."""
    adjacency = power = graph.adjacency(weighted=False)
    counts = []
    for _ in range(min(graph.n, 24)):
        power = power @ adjacency
        if power.max() > 2**40:
            power %= 1_000_003
        counts.append(power.diagonal())
    return np.stack(counts, axis=1).astype(np.int64)


def _fingerprints(graphs: Sequence[Graph], rounds: int, with_walks: bool) -> Array:
    """The sum of each graph's colours."""
    parts = []
    for first in range(0, len(graphs), _GRAPHS_AT_ONCE):
        some = graphs[first : first + _GRAPHS_AT_ONCE]
        walks = np.concatenate([_row_hashes(closed_walks(g)) for g in some]) if with_walks else 0
        colours = next(itertools.islice(_rounds(some, *_EVERYTHING, walks), rounds, None))
        sizes = [graph.n for graph in some]
        parts.append(np.add.reduceat(colours, np.cumsum(sizes) - sizes))
    return np.concatenate(parts)


def copies(graphs: Sequence[Graph]) -> Array:
    """A number for each graph that its copies share, however their nodes are numbered.

    Copies are graphs that neither colour refinement on their labels, features and weights, nor the
    counts of closed walks at each node, can tell apart.
    """
    graphs = list(graphs)
    prints = _fingerprints(graphs, 1, False)
    small = np.array([graph.n <= _MOST_NODES_FOR_WALK_COUNTS for graph in graphs])
    for with_walks in (False, True):  # Each closer look takes only the graphs still alike.
        _, which, counts = np.unique(prints, return_inverse=True, return_counts=True)
        if len(alike := np.flatnonzero((counts[which] > 1) & (small | (not with_walks)))):
            prints[alike] = _fingerprints(
                [graphs[k] for k in alike], _ROUNDS_FOR_COPIES, with_walks
            )
    _, first, which = np.unique(prints, return_index=True, return_inverse=True)
    return np.unique(first[which], return_inverse=True)[1]
