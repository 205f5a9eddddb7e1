"""The correlators of chosen pairs, and spins, in time and memory linear in the graph.

The lanes of a vector hold the heads. In each pair, call the node of higher degree i. A node k that
neighbours only one of the two gives the same factor f to every product that it enters, so only
common neighbours need the whole formula. Those cut i's list of neighbours into runs, and a segment
tree, built once for each i, gives a run's product. So a pair costs about the *smaller* degree.

A spin is a correlator with an extra node that has no edges, whose own spin is known.
"""

from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_core.executors import thread_map
from qgt_core.runs.resources import thread_count
from qgt_fast.closed_form.formula import correlators, phase, weighted_sums, with_node
from qgt_fast.native.simd import (
    LANES,
    cos_sin,
    dual,
    helper,
    kernel,
    load,
    load_like,
    local,
    splat,
    store,
    store_whole,
    times,
)
from qgt_fast.neighbours import Neighbours, neighbours

_PAIRS_PER_THREAD = 20_000
_TREE_NODE = 6 * LANES  # The floats of a complex dual vector.
_BUFFER = 9 * LANES
# The rows of the table of angles, which has a lane for each head.
_TURNS, _COS_FIRST, _SIN_FIRST, _COS_LAST, _SIN_LAST = range(0, 5 * LANES, LANES)


@helper
def _edge(slopes: Any, table: Array, weight: float) -> Any:
    cos, sin = cos_sin(load(table, _TURNS) * weight)
    return phase(slopes, cos, sin, splat(table, weight))


@helper
def _get(tree: Array, node: int, like: Any) -> Any:
    at = _TREE_NODE * node
    return load_like(like, tree, at), load_like(like, tree, at + _TREE_NODE // 2)


@helper
def _put(tree: Array, node: int, value: Any) -> None:
    store_whole(tree, _TREE_NODE * node, value[0])
    store_whole(tree, _TREE_NODE * node + _TREE_NODE // 2, value[1])


@helper
def _times_run(product: Any, tree: Array, low: int, high: int) -> Any:
    """The product times the leaves low..high-1. Node k of the tree is node 2k times node 2k + 1."""
    while low < high:
        if low & 1:
            product = times(product, _get(tree, low, product[0]))
        if high & 1:
            product = times(product, _get(tree, high - 1, product[0]))
        low, high = (low + 1) >> 1, high >> 1
    return product


@kernel
def _layer(
    graph: Neighbours, pairs: Array, order: Array, table: Array, data: Array, slopes: Any, work: Any
) -> None:
    """Write (heads, pairs, 9) values to ``data``, or, given ``slopes``, read cotangents from it.

    ``order`` lists the pairs to do, those with the same i together.
    """
    starts, ends, weights = graph
    tree, leaves = work  # leaves[k] is the leaf of i's edge to k, or 0 if there is none.
    buffer, one = local(table, _BUFFER), dual(slopes, splat(table, 1), 0, 0)
    z = dual(slopes, load(table, _COS_FIRST), -load(table, _SIN_FIRST), 0)
    sine = dual(slopes, load(table, _SIN_FIRST), load(table, _COS_FIRST), 0)
    mixers, unit = (z, sine, load(table, _COS_LAST), load(table, _SIN_LAST)), (one, one * 0)
    for k in range(_BUFFER):
        buffer[k] = 0
    built, first, degree = -1, 0, 0
    weight, to_j = 0.0, unit  # The last phase computed: most graphs have few distinct weights.
    for pair in order:
        i, j = pairs[pair, 0], pairs[pair, 1]
        turned = _comes_second(starts, i, j)
        if turned:
            i, j = j, i
        if i != built:
            for arc in range(first, first + degree):
                leaves[ends[arc]] = 0
            built, first, degree = i, starts[i], starts[i + 1] - starts[i]
            for arc in range(first, first + degree):
                if weights[arc] != weight:
                    weight, to_j = weights[arc], _edge(slopes, table, weights[arc])
                leaves[ends[arc]] = degree + arc - first
                _put(tree, degree + arc - first, (to_j[0], z * to_j[1]))
            for node in range(degree - 1, 0, -1):
                _put(tree, node, times(_get(tree, 2 * node, z), _get(tree, 2 * node + 1, z)))
        common, only_i, only_j, between, done = (unit, unit, unit, unit), unit, unit, unit, degree
        # j's neighbours ascend, as i's leaves do. j's own leaf is left out where it falls.
        arc, own_leaf = starts[j], leaves[j]
        while True:
            ended = arc == starts[j + 1]
            leaf = 2 * degree if ended else leaves[ends[arc]]
            passes_j = 0 < own_leaf < leaf
            if leaf or ended:
                stop = own_leaf if passes_j else leaf
                only_i, done = _times_run(only_i, tree, done, stop), stop + 1
            if passes_j:
                own_leaf = 0
                continue
            if ended:
                break
            if weights[arc] != weight:
                weight, to_j = weights[arc], _edge(slopes, table, weights[arc])
            if leaf:
                other = weights[first + leaf - degree]
                to_i = to_j if other == weight else _edge(slopes, table, other)
                common = with_node(common, z, to_i, to_j)
            elif ends[arc] == i:
                between = to_j
            else:
                only_j = times(only_j, (to_j[0], z * to_j[1]))
            arc += 1
        products = (
            times(times(common[0], only_i), only_j),
            times(times(common[1], only_i), (only_j[0], -only_j[1])),
            times(common[2], only_i),
            times(common[3], only_j),
        )
        block = correlators(products, between, mixers)
        if slopes is None:
            for k in range(9):
                store(buffer, k * LANES, block[k])
        for head in range(len(data)):
            for k in range(9):
                entry = k % 3 * 3 + k // 3 if turned else k
                if slopes is None:
                    data[head, pair, entry] = buffer[k * LANES + head] if i != j else k % 4 == 0
                else:
                    buffer[k * LANES + head] = data[head, pair, entry] if i != j else 0
        if slopes is not None:
            weighted, by_last = weighted_sums(block, buffer)
            store_whole(slopes, 0, load_like(z, slopes, 0) + weighted)
            store(slopes, 3 * LANES, load(slopes, 3 * LANES) + by_last)


@helper
def _comes_second(starts: Array, i: int, j: int) -> bool:
    return starts[i + 1] - starts[i] < starts[j + 1] - starts[j]


def _run(graph: Graph, pairs: Array, angles: Array, data: Array, gradient: bool) -> Array:
    """The (heads, 3) gradient, if ``data`` holds cotangents. Node n is the extra one."""
    linked, pairs = neighbours(graph, extra_nodes=1), np.array(pairs, order="C")
    degrees = np.diff(linked.starts)
    i, j = pairs.T
    order = np.argsort(np.where(degrees[i] < degrees[j], j, i), kind="stable")
    shares = np.array_split(order, min(thread_count(), 1 + len(order) // _PAIRS_PER_THREAD))
    result = np.zeros((len(angles), 3))
    for first in range(0, len(angles), LANES):
        heads = slice(first, first + LANES)
        theta, t, last = np.resize(angles[heads], (LANES, 3)).T
        mixers = [f(2 * angle) for angle in (theta, last) for f in (np.cos, np.sin)]

        def share(own: Array, table: Any = (t / np.pi, *mixers), heads: slice = heads) -> Array:
            work = np.empty((2 * degrees.max(), _TREE_NODE)), np.zeros(graph.n + 1, np.int32)
            slopes = np.zeros((4, LANES))  # The weighted sum, then its derivatives by 2 x angles.
            wanted = slopes if gradient else None
            _layer(linked, pairs, own, np.array(table), data[heads], wanted, work)
            return 2 * slopes[1:].T

        result[heads] = np.sum(list(thread_map(share, shares)), axis=0)[: len(data[heads])]
    return result


def values(graph: Graph, pairs: Array, angles: Array, dtype: Any) -> Array:
    """(heads, pairs, 3, 3) correlators, for (heads, 3) angles."""
    data = np.empty((len(angles), len(pairs), 9), dtype)
    _run(graph, pairs, angles, data, gradient=False)
    return data.reshape(len(angles), -1, 3, 3)


def gradient(graph: Graph, pairs: Array, angles: Array, cotangent: Array, dtype: Any) -> Array:
    """The (heads, 3) gradient of sum(cotangent * values)."""
    data = np.require(cotangent, dtype, ["C", "W"]).reshape(len(angles), -1, 9)
    return _run(graph, pairs, angles, data, gradient=True)


def _with_extra_node(graph: Graph, angles: Array) -> tuple[Array, Array]:
    """Each node paired with the extra one, and the (heads, 3) spin of that, a unit vector."""
    turn = 2 * (angles[:, 0] + angles[:, 2])
    pairs = np.stack([np.arange(graph.n), np.full(graph.n, graph.n)], axis=1)
    return pairs, np.stack([0 * turn, -np.sin(turn), np.cos(turn)], axis=1)


def spins(graph: Graph, angles: Array, dtype: Any) -> Array:
    """(heads, n, 3) spins."""
    pairs, free = _with_extra_node(graph, angles)
    return np.einsum("hiab,hb->hia", values(graph, pairs, angles, dtype), free.astype(dtype))


def spin_gradient(graph: Graph, angles: Array, cotangent: Array, dtype: Any) -> Array:
    """The gradient of sum(cotangent * spins). A unit vector is orthogonal to its derivative."""
    pairs, free = _with_extra_node(graph, angles)
    return gradient(graph, pairs, angles, cotangent[..., None] * free[:, None, None], dtype)
