"""One Ising layer without a state, for a whole batch of graphs and heads in one kernel call.

With z = cos 2 theta_0, m = -i sin 2 theta_0, f(x) = cos 2tx + i z sin 2tx and S = X + iY, before
the last mixer, and with products over the nodes k other than i and j:

    <S_i S_j>  = m^2 prod f(w_ik + w_jk)      <S_i Z_j> = m (z cos + i sin)(2t w_ij) prod f(w_ik)
    <S_i S_j*> = |m|^2 prod f(w_ik - w_jk)    <Z_i Z_j> = z^2

A vector holds a strip of consecutive j, and k runs only over the neighbours of i and the strip.
Derivatives by theta_0 and t ride along as dual numbers, so nothing is divided by f.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_core.runs.resources import require_memory, thread_count
from qgt_fast.simd import (
    VECTOR_BYTES,
    Vec,
    cos_sin,
    dual,
    helper,
    kernel,
    lanes,
    load,
    replace_lane,
    splat,
    store,
    times,
    total,
)
from qgt_fast.threads import spread

_SHARED_ABOVE = 64  # Threads share the strips of a graph with more nodes than this.
_ENTRIES_PER_THREAD = 100_000
_SPARE = VECTOR_BYTES // 8  # Weights are read a whole vector at a time.


@helper
def _phase(wanted: Any, c: Vec, s: Vec, w: Vec) -> tuple[Vec, Vec]:
    """cos and sin of 2 t w, with their derivatives by 2t if wanted."""
    return dual(wanted, c, 0, -(w * s)), dual(wanted, s, 0, w * c)


@helper
def _turn(block: Any, c: Vec, s: Vec) -> Any:
    """(R block)^T, for the mixer's rotation R about x. Twice gives R block R^T."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = block
    return (
        *(xx, c * yx - s * zx, s * yx + c * zx),
        *(xy, c * yy - s * zy, s * yy + c * zy),
        *(xz, c * yz - s * zz, s * yz + c * zz),
    )


@helper
def _strip(
    wanted: Any, tables: Array, i: int, first: int, others: Array, count: int, trig: Any
) -> Any:
    """The nine correlators of node i with the strip that starts at column ``first``."""
    z, sine, cos_last, sin_last = trig
    plane, width, pad = tables[0].size, tables.shape[2], lanes(tables)
    one = dual(wanted, splat(tables, 1), 0, 0)
    plus = minus = left = right = (one, one * 0)
    for index in range(count):
        k = others[index]
        if k == i:
            continue
        at, own = k * width + first, k + pad - first
        cj, sj = _phase(
            wanted, load(tables, at), load(tables, at + plane), load(tables, at + 2 * plane)
        )
        ci, si = _phase(
            wanted,
            replace_lane(splat(tables, tables[0, k, i + pad]), own, 1),
            replace_lane(splat(tables, tables[1, k, i + pad]), own, 0),
            replace_lane(splat(tables, tables[2, k, i + pad]), own, 0),
        )
        zi, zj = z * si, z * sj
        cc, ss, sc, cs = ci * cj, si * sj, zi * cj, ci * zj
        plus, minus = times(plus, (cc - ss, sc + cs)), times(minus, (cc + ss, sc - cs))
        left, right = times(left, (ci, zi)), times(right, (cj, zj))
    at = i * width + first
    c, s = _phase(wanted, load(tables, at), load(tables, at + plane), load(tables, at + 2 * plane))
    direct, half = (sine * z * c, sine * s), sine * sine * 0.5
    left, right = times(left, direct), times(right, direct)
    block = (
        *(half * (minus[0] - plus[0]), -half * (minus[1] + plus[1]), left[1]),
        *(half * (minus[1] - plus[1]), half * (minus[0] + plus[0]), -left[0]),
        *(right[1], -right[0], z * z),
    )
    return _turn(_turn(block, cos_last, sin_last), cos_last, sin_last)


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


@helper
def _slopes(block: Any, weights: Array, sums: Array) -> None:
    """Add the derivatives of sum(weights * block) by the three angles to ``sums``."""
    pad = lanes(weights)
    weighted = block[0] * load(weights, 0)
    for k in range(1, 9):
        weighted += block[k] * load(weights, k * pad)
    turned = block[0] * 0
    for k in range(3):
        turned += block[3 + k] * load(weights, (6 + k) * pad)
        turned -= block[6 + k] * load(weights, (3 + k) * pad)
        turned += block[3 * k + 1] * load(weights, (3 * k + 2) * pad)
        turned -= block[3 * k + 2] * load(weights, (3 * k + 1) * pad)
    _, by_theta, by_t = total(weighted)
    sums[0] += 2 * by_theta
    sums[1] += 2 * by_t
    sums[2] += 2 * total(turned)[0]


@kernel
def _layer(
    tasks: Array, edges: Array, weights: Array, angles: Array, data: Array, slopes: Any, work: Any
) -> None:
    """Write values to ``data``, or, given ``slopes``, read cotangents from it.

    A task is (n, first edge, last edge, offset in data, first strip, step between strips).
    """
    space, buffer, phases, neighbours, marked, others, degrees = work
    pad = lanes(data)
    for task in range(len(tasks)):
        n, start, stop = tasks[task, 0], tasks[task, 1], tasks[task, 2]
        # cos, sin and w, with a vector of padding on the left: strips are cut from the right.
        tables = space[: 3 * n * (n + pad)].reshape(3, n, n + pad)
        for k in range(3 * n * (n + pad)):
            space[k] = k < n * (n + pad)
        for i in range(n):
            degrees[i] = 0
        for e in range(start, stop):
            i, j = edges[e, 0], edges[e, 1]
            tables[2, i, j + pad] = tables[2, j, i + pad] = weights[e]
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
                tables[0, i, j + pad] = tables[0, j, i + pad] = phases[0, e]
                tables[1, i, j + pad] = tables[1, j, i + pad] = phases[1, e]
            z, sine = math.cos(2 * angles[head, 0]), math.sin(2 * angles[head, 0])
            trig = (
                dual(slopes, splat(data, z), -sine, 0),
                dual(slopes, splat(data, sine), z, 0),
                splat(data, math.cos(2 * angles[head, 2])),
                splat(data, math.sin(2 * angles[head, 2])),
            )
            origin = tasks[task, 3] + 9 * n * n * head
            blocks = data[origin : origin + 9 * n * n].reshape(n, n, 9)
            for high in range(n - pad * tasks[task, 4], 0, -pad * tasks[task, 5]):
                low = high - pad
                near = _near_strip(tables[2], n, max(low, 0) + pad, high + pad, marked, others)
                for i in range(high - 1):
                    count = near
                    for index in range(degrees[i] if near < n else 0):
                        others[count] = neighbours[i * n + index]
                        count += not marked[others[count]]
                    block = _strip(slopes, tables, i, high, others, count, trig)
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
                        _slopes(block, buffer, slopes[task, head])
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
