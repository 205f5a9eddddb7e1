"""All correlators of a batch of graphs, for all heads, in one kernel call.

A *strip* is a run of consecutive nodes j, one in each lane of a vector. For node i and a strip,
k runs only over the neighbours of i and of the strip.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_core.runs.resources import require_memory, thread_count
from qgt_fast.closed_form.formula import correlators, phase, weighted_sums, with_node
from qgt_fast.native.simd import (
    VECTOR_BYTES,
    cos_sin,
    dual,
    helper,
    kernel,
    lanes,
    load,
    replace_lane,
    splat,
    store,
    total,
)
from qgt_fast.native.threads import spread

_SHARED_ABOVE = 64  # Threads share the strips of a graph with more nodes than this.
_ENTRIES_PER_THREAD = 100_000
_SPARE = VECTOR_BYTES // 8  # Weights are read a whole vector at a time.

# The columns of a task: one graph, or every STRIP_STEP-th strip of it. OFFSET is into the values.
_NODES, _FIRST_EDGE, _END_EDGE, _OFFSET, _FIRST_STRIP, _STRIP_STEP = range(6)
# Three (n, n) tables of a graph, each with a vector of padding on the left: cos 2tw, sin 2tw, w.
_COS, _SIN, _WEIGHT = range(3)


@helper
def _to_strip(slopes: Any, tables: Array, k: int, end: int) -> Any:
    """The phases of the edges from node k to the strip that ends before node ``end``."""
    at, size = k * tables.shape[2] + end, tables[0].size
    return phase(slopes, load(tables, at), load(tables, at + size), load(tables, at + 2 * size))


@helper
def _strip(slopes: Any, tables: Array, i: int, end: int, others: Array, mixers: Any) -> Any:
    """The nine correlators of node i with a strip. ``others`` lists the k that matter."""
    pad, one = lanes(tables), dual(slopes, splat(tables, 1), 0, 0)
    unit = (one, one * 0)
    products = (unit, unit, unit, unit)
    for index in range(len(others)):
        k = others[index]
        if k == i:
            continue
        own_lane = k + pad - end  # Where j = k, there is no factor.
        to_i = phase(
            slopes,
            replace_lane(splat(tables, tables[_COS, k, i + pad]), own_lane, 1),
            replace_lane(splat(tables, tables[_SIN, k, i + pad]), own_lane, 0),
            replace_lane(splat(tables, tables[_WEIGHT, k, i + pad]), own_lane, 0),
        )
        products = with_node(products, mixers[0], to_i, _to_strip(slopes, tables, k, end))
    return correlators(products, _to_strip(slopes, tables, i, end), mixers)


@helper
def _near_strip(linked: Array, n: int, low: int, high: int, marked: Array, others: Array) -> int:
    """Mark and list the neighbours of nodes low..high-1. Returns how many there are."""
    count = 0
    for k in range(n):
        found = False
        for j in range(low, high):
            found |= linked[k, j] != 0
        marked[k], others[count] = found, k
        count += found
    return count


@kernel
def _layer(
    tasks: Array, edges: Array, weights: Array, angles: Array, data: Array, slopes: Any, work: Any
) -> None:
    """Write values to ``data``, or, given ``slopes``, read cotangents from it."""
    space, buffer, phases, neighbours, marked, others, degrees = work
    pad = lanes(data)
    for task in range(len(tasks)):
        n, start, stop = tasks[task, _NODES], tasks[task, _FIRST_EDGE], tasks[task, _END_EDGE]
        tables = space[: 3 * n * (n + pad)].reshape(3, n, n + pad)
        for k in range(3 * n * (n + pad)):
            space[k] = k < n * (n + pad)
        for i in range(n):
            degrees[i] = 0
        for e in range(start, stop):
            i, j = edges[e, 0], edges[e, 1]
            tables[_WEIGHT, i, j + pad] = tables[_WEIGHT, j, i + pad] = weights[e]
            neighbours[i * n + degrees[i]], neighbours[j * n + degrees[j]] = j, i
            degrees[i] += 1
            degrees[j] += 1
        for head in range(len(angles)):
            for e in range(0, stop - start, lanes(weights)):
                cosines, sines = cos_sin(load(weights, start + e) * (angles[head, 1] / np.pi))
                store(phases, e, cosines)
                store(phases, phases.shape[1] + e, sines)
            for e in range(stop - start):
                i, j = edges[start + e, 0], edges[start + e, 1]
                tables[_COS, i, j + pad] = tables[_COS, j, i + pad] = phases[_COS, e]
                tables[_SIN, i, j + pad] = tables[_SIN, j, i + pad] = phases[_SIN, e]
            z, sine = math.cos(2 * angles[head, 0]), math.sin(2 * angles[head, 0])
            mixers = (
                dual(slopes, splat(data, z), -sine, 0),
                dual(slopes, splat(data, sine), z, 0),
                splat(data, math.cos(2 * angles[head, 2])),
                splat(data, math.sin(2 * angles[head, 2])),
            )
            origin = tasks[task, _OFFSET] + 9 * n * n * head
            blocks = data[origin : origin + 9 * n * n].reshape(n, n, 9)
            # Strips are cut from the right, since only j > i is computed.
            step = pad * tasks[task, _STRIP_STEP]
            for high in range(n - pad * tasks[task, _FIRST_STRIP], 0, -step):
                low = high - pad
                near = _near_strip(
                    tables[_WEIGHT], n, max(low, 0) + pad, high + pad, marked, others
                )
                for i in range(high - 1):
                    count = near
                    for index in range(degrees[i] if near < n else 0):
                        others[count] = neighbours[i * n + index]
                        count += not marked[others[count]]
                    block = _strip(slopes, tables, i, high, others[:count], mixers)
                    if slopes is None:
                        for k in range(9):
                            store(buffer, k * pad, block[k])
                    else:
                        for k in range(9):
                            store(buffer, k * pad, splat(data, 0))
                    for j in range(max(low, i + 1), high):
                        row, column, lane = np.uintp(i), np.uintp(j), np.uintp(j - low)
                        for k in range(9):
                            mirror = k % 3 * 3 + k // 3
                            if slopes is None:
                                blocks[row, column, k] = buffer[k, lane]
                                blocks[column, row, mirror] = buffer[k, lane]
                            else:
                                buffer[k, lane] = (
                                    blocks[row, column, k] + blocks[column, row, mirror]
                                )
                    if slopes is not None:
                        weighted, turned = weighted_sums(block, buffer)
                        _, by_theta, by_t = total(weighted)
                        slopes[task, head, 0] += 2 * by_theta
                        slopes[task, head, 1] += 2 * by_t
                        slopes[task, head, 2] += 2 * total(turned)[0]
                if slopes is None:
                    for j in range(max(low, 0), high):
                        for k in range(9):
                            blocks[j, j, k] = k % 4 == 0


class _Batch:
    """Graphs and angles laid out for the kernel."""

    def __init__(self, graphs: Sequence[Graph], angles: Array, dtype: Any) -> None:
        self.graphs, self.angles, self.dtype = graphs, np.array(angles), np.dtype(dtype)
        self.edges = np.concatenate([graph.edges for graph in graphs])
        unweighted = all(graph.weights is None for graph in graphs)
        self.weights = (
            np.ones(len(self.edges) + _SPARE)
            if unweighted
            else np.concatenate([*(graph.couplings for graph in graphs), np.ones(_SPARE)])
        )
        tasks, owners, edge, offset, threads = [], [], 0, 0, thread_count()
        self.offsets = [0]
        for index, graph in enumerate(graphs):
            n, last = graph.n, edge + len(graph.edges)
            shares = threads if n > _SHARED_ABOVE else 1
            for share in range(shares):
                tasks.append((n, edge, last, offset, share, shares))
                owners.append(index)
            edge, offset = last, offset + 9 * n * n * len(angles)
            self.offsets.append(offset)
        self.tasks, self.owners = np.array(tasks), owners
        self.workers = min(threads, len(tasks), 1 + offset // _ENTRIES_PER_THREAD)

    def run(self, data: Array, gradient: bool) -> list[Any]:
        """Each worker's slopes, for the tasks ``worker::workers``."""
        largest = max(self.graphs, key=lambda graph: graph.n)
        n, pad = largest.n, VECTOR_BYTES // self.dtype.itemsize
        most_edges = min(len(self.edges), n * n // 2)
        scratch = self.workers * (n * n * (3 * self.dtype.itemsize + 4) + 16 * most_edges)
        if n > 500:
            require_memory(
                scratch + (0 if gradient else data.nbytes),
                f"The closed form for {largest}",
                "Use single precision, fewer heads or fewer threads (QGT_THREADS).",
            )

        def share(worker: int) -> Array | None:
            tasks = np.ascontiguousarray(self.tasks[worker :: self.workers])
            slopes = np.zeros((len(tasks), len(self.angles), 3)) if gradient else None
            work = (
                np.empty(3 * n * (n + pad), self.dtype),
                np.empty((9, pad), self.dtype),
                np.empty((2, most_edges + _SPARE)),
                np.empty(n * n, np.uint32),
                np.empty(n, np.bool_),
                np.empty(n + 1, np.uint32),
                np.empty(n, np.int64),
            )
            _layer(tasks, self.edges, self.weights, self.angles, data, slopes, work)
            return slopes

        return spread(share, self.workers)


def values(graphs: Sequence[Graph], angles: Array, dtype: Any) -> list[Array]:
    """(heads, n, n, 3, 3) correlators of each graph, for (heads, 3) angles."""
    batch = _Batch(graphs, angles, dtype)
    data = np.empty(batch.offsets[-1], dtype)
    batch.run(data, gradient=False)
    return [
        data[start:stop].reshape(-1, graph.n, graph.n, 3, 3)
        for graph, start, stop in zip(graphs, batch.offsets, batch.offsets[1:], strict=False)
    ]


def gradients(
    graphs: Sequence[Graph], angles: Array, cotangents: Sequence[Array], dtype: Any
) -> Array:
    """The (graphs, heads, 3) gradients of sum(cotangent * correlators)."""
    batch = _Batch(graphs, angles, dtype)
    data = np.concatenate(cotangents, axis=None, dtype=dtype)
    result = np.zeros((len(graphs), len(angles), 3))
    for worker, slopes in enumerate(batch.run(data, gradient=True)):
        np.add.at(result, batch.owners[worker :: batch.workers], slopes)
    return result
