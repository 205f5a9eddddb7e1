"""Ising graph states by light cones. Each distinct cone of a batch is contracted once.

Cones always run in double precision. Pairs more than 2p steps apart are products of spins, and
the last mixer only rotates the 3 x 3 blocks.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_core.executors import thread_map
from qgt_core.runs.resources import require_memory
from qgt_fast import blocks
from qgt_fast.light_cones import ising, ordering
from qgt_fast.light_cones.contraction import ENTRY
from qgt_fast.light_cones.neighbourhoods import near_pairs, records
from qgt_fast.native.simd import LANES, aligned_empty
from qgt_fast.neighbours import neighbours

_PAIR_SECONDS = 1e-6
_MOST_REMEMBERED = 2**27  # Bytes of records.


@dataclass(eq=False, slots=True)
class Cone:
    """A record, the ranks of its variables, and the time and bytes that one head's values take."""

    record: bytes
    ranks: bytes
    seconds: float
    memory: float


class _Known:
    """The cones ordered so far, by depth and record, since molecules share most of theirs."""

    def __init__(self) -> None:
        self.by_depth: dict[int, dict[bytes, Cone]] = defaultdict(dict)
        self.size = 0

    def at(self, depth: int) -> dict[bytes, Cone]:
        if self.size > _MOST_REMEMBERED:
            self.by_depth, self.size = defaultdict(dict), 0
        return self.by_depth[depth]


_KNOWN = _Known()


def _improved(cone: Cone, depth: int, most_bytes: float) -> Cone:
    tables = ising.tables_for(len(cone.record), depth)
    _, count = ising.factors_of(np.frombuffer(cone.record), depth, tables)
    order = ordering.improved(tables, count, np.frombuffer(cone.ranks, np.int32), LANES, most_bytes)
    return Cone(cone.record, order.ranks.tobytes(), order.seconds, order.memory)


def _ordered(texts: list[bytes], depth: int, most_seconds: float) -> list[Cone] | None:
    """The cones with these records, or None if they are too large or too slow."""
    joined, costs = np.frombuffer(b"".join(texts)), np.empty((len(texts), 3))
    ranks = np.zeros(2 * depth * len(joined), np.int32)
    if not ising.plan(joined, depth, ising.tables_for(max(map(len, texts)), depth), ranks, costs):
        return None
    ends = (4 * costs[:, 2]).astype(int).tolist()
    parts = map(ranks[: ends[-1] // 4].tobytes().__getitem__, map(slice, [0, *ends], ends))
    cones = list(map(Cone, texts, parts, *costs.T[:2].tolist()))
    slow = np.flatnonzero(costs[:, 0] > ordering.WORTH_IMPROVING)
    for k in slow[np.argsort(-costs[slow, 0])]:
        cones[k] = _improved(cones[k], depth, ordering.MOST_BYTES)
        if (most_seconds := most_seconds - cones[k].seconds) < 0:
            return None
    return cones


@dataclass(frozen=True)
class Cones:
    """Pairs of a graph, each with its first root first, and ``which`` distinct cone each has.

    A node paired with itself stands for its spin.
    """

    pairs: Array
    which: Array
    distinct: list[Cone]
    seconds: float


def find(graph: Graph, depth: int, most_seconds: float, pairs: Array | None = None) -> Cones | None:
    """The cones of these pairs, or of all near ones; or None as soon as they take too long."""
    linked, known = neighbours(graph), _KNOWN.at(depth)
    pairs = near_pairs(linked, depth) if pairs is None else np.array(pairs, order="C")
    places: dict[bytes, int] = {}
    distinct: list[Cone] = []
    which: list[int] = []
    seconds, held = _PAIR_SECONDS * len(pairs), 0
    for texts in records(linked, depth, pairs):
        fresh = [text for text in dict.fromkeys(texts) if text not in places]
        if unknown := [text for text in fresh if text not in known]:
            if (cones := _ordered(unknown, depth, most_seconds - seconds)) is None:
                return None
            known.update(zip(unknown, cones, strict=True))
            size = sum(map(len, unknown))
            _KNOWN.size, held = _KNOWN.size + size, held + size
            if held > _MOST_REMEMBERED:
                ahead = held * (len(pairs) / (len(which) + len(texts)) - 1)
                require_memory(ahead, f"Listing the light cones of {graph}", "Use fewer pairs.")
        places.update(zip(fresh, range(len(places), len(places) + len(fresh)), strict=True))
        distinct += (own := [known[text] for text in fresh])
        which += map(places.__getitem__, texts)
        if (seconds := seconds + sum([cone.seconds for cone in own])) >= most_seconds:
            return None
    return Cones(pairs, np.array(which, int), distinct, seconds)


def _contract(cones: list[Cone], angles: Array, rows: int) -> Array:
    """(cones, heads, rows, 9) blocks before the last mixer, then their derivatives."""
    copies, angles, depth = min(rows, 2), np.array(angles), angles.shape[1] // 2
    room = ordering.room(max(cone.memory for cone in cones), copies)
    cones = [cone if cone.memory <= room else _improved(cone, depth, room) for cone in cones]
    largest = copies * max(cone.memory for cone in cones)
    require_memory(largest, "One slice of a light cone", "Free some memory.")

    def run(task: tuple[int, int, int, int]) -> Array:
        own = cones[task[0] : task[1]]
        texts, ranks = [cone.record for cone in own], b"".join([cone.ranks for cone in own])
        joined = np.frombuffer(b"".join(texts)), np.frombuffer(bytearray(ranks), np.int32)
        tables = ising.tables_for(max(map(len, texts)), depth)
        space = aligned_empty((int(max([cone.memory for cone in own])) * copies // 8,), float)
        out = np.zeros((len(own), len(angles), rows, ENTRY))
        ising.contract(joined, angles, ising.KINDS, task[2:], tables, space, out)
        return (out.reshape(-1, ENTRY) @ ising.TO_BLOCK).reshape(*out.shape[:3], 9)

    found = np.zeros((len(cones), len(angles), rows, 9))
    tasks = ordering.tasks(np.array([cone.seconds for cone in cones]) * (len(angles) * copies))
    for (first, end, _, _), part in zip(tasks, thread_map(run, tasks), strict=True):
        found[first:end] += part
    return found


def _solve(graphs: Sequence[Cones], angles: Array, rows: int) -> tuple[Array, Array, list[Array]]:
    """(heads, cones, rows, 9) blocks, (heads, cones, rows, 3) spins, and each pair's cone."""
    places: dict[Cone, int] = {}
    which = [
        np.array([places.setdefault(cone, len(places)) for cone in own.distinct])[own.which]
        for own in graphs
    ]
    found = _contract(list(places), angles, rows).swapaxes(0, 1)
    frames, flat = blocks.last_mixer(angles[:, -1]), found.reshape(len(angles), -1, 9)
    pairs = flat @ blocks.on_pairs(frames).swapaxes(1, 2)
    spins = flat[..., 2::3] @ frames.swapaxes(1, 2)  # With one root, the other's Z is absent.
    return pairs.reshape(found.shape), spins.reshape(*found.shape[:3], 3), which


def _jacobians(graphs: Sequence[Cones], angles: Array) -> tuple[Array, Array, Array, list[Array]]:
    """(heads, cones, 9 or 3, angles) derivatives of blocks and spins, spins, each pair's cone."""
    pairs, spins, which = _solve(graphs, angles, angles.shape[1])
    of_pairs, of_spins = (
        np.concatenate([part[:, :, 1:], part[:, :, :1] @ rate.T], axis=2).swapaxes(2, 3).copy()
        for part, rate in ((pairs, blocks.PAIR_RATE), (spins, blocks.SPIN_RATE))
    )
    return of_pairs, of_spins, spins[:, :, 0], which


def _through(cotangent: Array, jacobian: Array) -> Array:
    heads, width = len(jacobian), jacobian.shape[-1]
    return (cotangent.reshape(heads, 1, -1) @ jacobian.reshape(heads, -1, width))[:, 0]


def values(graphs: Sequence[Cones], angles: Array, dtype: Any) -> list[tuple[Array, Array]]:
    """Each graph's (heads, n, n, 3, 3) correlators and (heads, n, 3) spins, from its near pairs."""
    pairs, spins, places = _solve(graphs, angles, 1)
    pairs, results = pairs.reshape(len(angles), -1, 3, 3).astype(dtype), []
    for own, which in zip(graphs, places, strict=True):
        i, j = own.pairs.T
        own_spins, near = spins[:, which[i == j], 0], pairs.take(which, axis=1)
        near[:, i == j] = np.eye(3)
        found = blocks.products(own_spins.astype(dtype))
        found[:, i, j], found[:, j, i] = near, near.swapaxes(2, 3)
        results.append((found, own_spins))
    return results


def gradients(
    graphs: Sequence[Cones], angles: Array, cotangents: Sequence[tuple[Array, Array]]
) -> Array:
    """The (graphs, heads, 2p + 1) gradients, for cotangents shaped like :func:`values`."""
    of_pairs, of_spins, spins, places = _jacobians(graphs, angles)
    slopes = []
    for own, which, (on_values, on_spins) in zip(graphs, places, cotangents, strict=True):
        (i, j), far = own.pairs.T, blocks.symmetric(on_values)
        near, singles = far[:, i, j], which[i == j]
        near[:, i == j] = far[:, i, j] = far[:, j, i] = 0
        on_spins = on_spins + blocks.through_products(far, spins[:, singles])
        slopes.append(_through(near, of_pairs[:, which]) + _through(on_spins, of_spins[:, singles]))
    return np.array(slopes)


def chosen_values(own: Cones, pairs: Array, angles: Array, dtype: Any) -> tuple[Array, Array]:
    """The correlators of ``pairs``, which come first in ``own``, and the spins of the rest."""
    found, spins, (which,) = _solve([own], angles, 1)
    found = found.reshape(len(angles), -1, 3, 3).astype(dtype)
    both = np.concatenate([found, found.swapaxes(2, 3)], axis=1)
    return both.take(_turned(own, pairs, which), axis=1), spins[:, which[len(pairs) :], 0]


def chosen_gradient(
    own: Cones, pairs: Array, angles: Array, on_pairs: Array, on_spins: Array
) -> Array:
    """The (heads, 2p + 1) gradient, for cotangents shaped like :func:`chosen_values`."""
    of_pairs, of_spins, _, (which,) = _jacobians([own], angles)
    count = len(own.distinct)
    both = blocks.summed(on_pairs, _turned(own, pairs, which), 2 * count)
    by_pairs = _through(both[:, :count] + both[:, count:].swapaxes(2, 3), of_pairs)
    return by_pairs + _through(blocks.summed(on_spins, which[len(pairs) :], count), of_spins)


def _turned(own: Cones, pairs: Array, which: Array) -> Array:
    """Each pair's place among the cones' blocks followed by their transposes."""
    return which[: len(pairs)] + len(own.distinct) * (own.pairs[: len(pairs), 0] != pairs[:, 0])
