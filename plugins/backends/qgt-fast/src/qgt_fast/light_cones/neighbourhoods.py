"""Cuts the light cone of each near pair of nodes out of a graph.

A cone's *record* is a row of floats: the counts of its nodes and edges, each node's distance from
the roots, then (a, b, weight) for each edge with a < b. The one or two roots come first. Nodes
are numbered breadth first, in an order set by colour refinement, so that most isomorphic cones
have the same record. Equal records are always the same cone.
"""

from collections.abc import Iterator

import numpy as np

from qgt_core import Array, Graph
from qgt_fast.native.simd import helper, kernel

_RECORDS_PER_CALL = 256
_MIX = 0x2545F4914F6CDD1D


@helper
def _ball(starts: Array, ends: Array, i: int, j: int, radius: int, far: Array, found: Array) -> int:
    """List the nodes within ``radius`` of i or j, and set their distance in ``far``, else -1."""
    found[0], found[1], far[i], far[j] = i, j, 0, 0
    count, done = 1 + (i != j), 0
    while done < count and far[found[done]] < radius:
        for arc in range(starts[found[done]], starts[found[done] + 1]):
            if far[ends[arc]] < 0:
                far[ends[arc]], found[count] = far[found[done]] + 1, ends[arc]
                count += 1
        done += 1
    return count


@kernel
def _mark_near(starts: Array, ends: Array, radius: int, work: Array, near: Array) -> None:
    far, found = work[0], work[1]
    for i in range(len(near)):
        for k in range(_ball(starts, ends, i, i, radius, far, found)):
            near[i, found[k]], far[found[k]] = found[k] >= i, -1


@kernel
def _write_records(
    graph: tuple[Array, Array, Array],
    depth: int,
    pairs: Array,
    work: Array,
    out: Array,
    cuts: Array,
) -> int:
    """Write records while they fit, and turn each pair to match its own. Returns how many."""
    starts, ends, weights = graph
    far, found, colours, sums, labels, arcs = work[0], work[1], work[2], work[3], work[4], work[5]
    for pair in range(len(pairs)):
        at = cuts[pair]
        if at + 2 + len(starts) + 2 * len(ends) > len(out):
            return pair
        i, j = pairs[pair, 0], pairs[pair, 1]
        nodes = _ball(starts, ends, i, j, depth, far, found)
        for k in range(nodes):
            colours[found[k]], sums[found[k]], labels[found[k]] = far[found[k]] + 1, 0, -1
        for _ in range(depth + 1):
            for k in range(nodes):
                a = found[k]
                for arc in range(starts[a], starts[a + 1] if far[a] < depth else 0):
                    tint = 1 + 2 * int(min(abs(weights[arc]), 1e9) * 1e6)
                    sums[a] += colours[ends[arc]] * tint
                    sums[ends[arc]] += colours[a] * tint
            for k in range(nodes):
                mixed = (colours[found[k]] + 31 * sums[found[k]]) * _MIX
                colours[found[k]] = (mixed ^ mixed >> 29) & 2**40 - 1
        if colours[j] < colours[i]:
            i, j = j, i
        pairs[pair, 0], pairs[pair, 1], found[0], found[1], labels[j], labels[i] = i, j, i, j, 1, 0
        count, edge = 1 + (i != j), at + 2 + nodes
        for k in range(nodes):
            a, later = found[k], 0
            out[at + 2 + k] = far[a]
            for arc in range(starts[a], starts[a + 1] if far[a] < depth else 0):
                b, place = ends[arc], later
                if not 0 <= labels[b] < k:
                    sums[b] = labels[b] if labels[b] >= 0 else nodes + colours[b]
                    while place and sums[ends[arcs[place - 1]]] > sums[b]:
                        arcs[place], place = arcs[place - 1], place - 1
                    arcs[place], later = arc, later + 1
            for place in range(later):
                b = ends[arcs[place]]
                if labels[b] < 0:
                    labels[b], found[count], count = count, b, count + 1
                out[edge], out[edge + 1], out[edge + 2] = k, labels[b], weights[arcs[place]]
                edge += 3
        for k in range(nodes):
            far[found[k]] = -1
        out[at], out[at + 1], cuts[pair + 1] = nodes, (edge - at - 2 - nodes) // 3, edge
    return len(pairs)


def cut_cones(graph: Graph, depth: int) -> tuple[Array, Iterator[bytes]]:
    """The pairs whose cones meet, each node with itself too, and their records, made on demand.

    A pair is turned, as its record is made, so that its first node is the record's first root.
    """
    tails = graph.edges.T.ravel()
    order = np.argsort(tails, kind="stable")
    starts = np.searchsorted(tails[order], np.arange(graph.n + 1))
    ends, weights = graph.edges.T[::-1].ravel()[order], graph.couplings[order % len(graph.edges)]
    work, near = np.full((6, graph.n + 1), -1), np.zeros((graph.n, graph.n), bool)
    _mark_near(starts, ends, 2 * depth, work, near)
    pairs = np.stack(np.nonzero(near), axis=1)

    def records() -> Iterator[bytes]:
        out, done = np.empty(2**14 + graph.n + 2 * len(ends)), 0
        cuts = np.zeros(_RECORDS_PER_CALL + 1, np.int64)
        while done < len(pairs):
            some = pairs[done : done + _RECORDS_PER_CALL]
            count = _write_records((starts, ends, weights), depth, some, work, out, cuts)
            text, limits = out[: cuts[count]].tobytes(), (8 * cuts[: count + 1]).tolist()
            yield from map(text.__getitem__, map(slice, limits, limits[1:]))
            done += count

    return pairs, records()
