"""Cuts the light cone of a pair of nodes, its *roots*, out of a graph.

After p Ising layers the cone holds the nodes within p steps of a root, and the edges of those
within p - 1. Its *record* is a row of floats: the counts of its nodes and edges, each node's
distance from the roots, then (a, b, weight) for each edge with a < b. The one or two roots come
first. Nodes are numbered breadth first, in an order set by colour refinement, so that most
isomorphic cones have the same record. Equal records are always the same cone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qgt_core import Array
from qgt_fast.native.simd import helper, kernel
from qgt_fast.neighbours import Neighbours

NODES, EDGES, DISTANCES = range(3)
"""The start of a record."""

_FIRST_CALL, _LATER_CALLS = 128, 4096  # Records. The first few may show that cones do not pay.
_MIX = 0x2545F4914F6CDD1D


class _Work(NamedTuple):
    """Arrays with a place for each node."""

    distance: Array
    """From the roots, and -1 outside the cone."""
    found: Array
    """The cone's nodes, breadth first."""
    colours: Array
    keys: Array
    numbers: Array
    """A node's number in the record, or -1 until it has one."""
    arcs: Array


@helper
def _ball(graph: Neighbours, i: int, j: int, radius: int, work: _Work) -> int:
    """Find the nodes within ``radius`` of i or j, and their distances. Returns how many."""
    distance, found = work.distance, work.found
    found[0], found[1], distance[i], distance[j] = i, j, 0, 0
    count, done = 1 + (i != j), 0
    while done < count and distance[found[done]] < radius:
        for arc in range(graph.starts[found[done]], graph.starts[found[done] + 1]):
            end = graph.ends[arc]
            if distance[end] < 0:
                distance[end], found[count] = distance[found[done]] + 1, end
                count += 1
        done += 1
    return count


@kernel
def _mark_near(graph: Neighbours, radius: int, work: _Work, near: Array) -> None:
    for i in range(len(near)):
        for k in range(_ball(graph, i, i, radius, work)):
            near[i, work.found[k]], work.distance[work.found[k]] = work.found[k] >= i, -1


@helper
def _colour(graph: Neighbours, nodes: int, depth: int, work: _Work) -> None:
    """Hash each node's distance with its neighbours' hashes, often enough to reach the roots."""
    distance, found, colours, sums, numbers, _ = work
    for k in range(nodes):
        colours[found[k]], sums[found[k]], numbers[found[k]] = distance[found[k]] + 1, 0, -1
    for _ in range(depth + 1):
        for k in range(nodes):
            a = found[k]
            for arc in range(graph.starts[a], graph.starts[a + 1] if distance[a] < depth else 0):
                tint = 1 + 2 * int(min(abs(graph.weights[arc]), 1e9) * 1e6)
                sums[a] += colours[graph.ends[arc]] * tint
                sums[graph.ends[arc]] += colours[a] * tint
        for k in range(nodes):
            mixed = (colours[found[k]] + 31 * sums[found[k]]) * _MIX
            colours[found[k]] = (mixed ^ mixed >> 29) & 2**40 - 1


@kernel
def _write_records(
    graph: Neighbours, depth: int, pairs: Array, work: _Work, out: Array, cuts: Array
) -> int:
    """Write records while they fit, and turn each pair to match its own. Returns how many."""
    starts, ends, weights = graph
    distance, found, colours, keys, numbers, arcs = work
    for pair in range(len(pairs)):
        at = cuts[pair]
        if at + DISTANCES + len(starts) + 2 * len(ends) > len(out):
            return pair
        i, j = pairs[pair, 0], pairs[pair, 1]
        nodes = _ball(graph, i, j, depth, work)
        _colour(graph, nodes, depth, work)
        if colours[j] < colours[i]:
            i, j = j, i
        pairs[pair, 0], pairs[pair, 1], found[0], found[1] = i, j, i, j
        numbers[j], numbers[i] = 1, 0
        numbered, edge = 1 + (i != j), at + DISTANCES + nodes
        for k in range(nodes):
            # Sort node k's arcs to later nodes: those with a number first, then by colour.
            a, later = found[k], 0
            out[at + DISTANCES + k] = distance[a]
            for arc in range(starts[a], starts[a + 1] if distance[a] < depth else 0):
                b, place = ends[arc], later
                if not 0 <= numbers[b] < k:
                    keys[b] = numbers[b] if numbers[b] >= 0 else nodes + colours[b]
                    while place and keys[ends[arcs[place - 1]]] > keys[b]:
                        arcs[place], place = arcs[place - 1], place - 1
                    arcs[place], later = arc, later + 1
            for place in range(later):
                b = ends[arcs[place]]
                if numbers[b] < 0:
                    numbers[b], found[numbered], numbered = numbered, b, numbered + 1
                out[edge], out[edge + 1], out[edge + 2] = k, numbers[b], weights[arcs[place]]
                edge += 3
        for k in range(nodes):
            distance[found[k]] = -1
        out[at + NODES], out[at + EDGES] = nodes, (edge - at - DISTANCES - nodes) // 3
        cuts[pair + 1] = edge
    return len(pairs)


def _work(graph: Neighbours) -> _Work:
    return _Work(*np.full((len(_Work._fields), len(graph.starts)), -1))


def near_pairs(graph: Neighbours, depth: int) -> Array:
    """The pairs i <= j whose nodes have cones that meet."""
    near = np.zeros((len(graph.starts) - 1,) * 2, bool)
    _mark_near(graph, 2 * depth, _work(graph), near)
    return np.stack(np.nonzero(near), axis=1)


def records(graph: Neighbours, depth: int, pairs: Array) -> Iterator[list[bytes]]:
    """Each pair's record, some at a time. It reorders each pair as its record's roots."""
    work, done = _work(graph), 0
    out = np.empty(2**16 + len(graph.starts) + 2 * len(graph.ends))
    cuts = np.zeros(_LATER_CALLS + 1, np.int64)
    while done < len(pairs):
        some = pairs[done : done + (_LATER_CALLS if done else _FIRST_CALL)]
        count = _write_records(graph, depth, some, work, out, cuts)
        text, limits = out[: cuts[count]].tobytes(), (8 * cuts[: count + 1]).tolist()
        yield list(map(text.__getitem__, map(slice, limits, limits[1:])))
        done += count
