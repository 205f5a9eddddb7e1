"""Ising layers by light cones: C_ij needs only the nodes within p steps of i or j.

Each distinct cone of a batch is contracted once, always in double precision. Pairs more than 2p
steps apart are products of spins.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_core.runs.resources import available_memory, thread_count
from qgt_fast import blocks
from qgt_fast.light_cones import networks
from qgt_fast.light_cones.neighbourhoods import cut_cones
from qgt_fast.light_cones.networks import ENTRY, KINDS, MAX_WIDTH
from qgt_fast.native.simd import aligned_empty
from qgt_fast.native.threads import drain

# Rough times in nanoseconds.
_PER_PAIR, _PER_FACTOR, _PER_ENTRY, _PER_UNCACHED_ENTRY = 1000, 60, 3, 15
_PER_TASK = 2_000_000

_CACHE_BYTES = 2**24


def _to_block() -> Array:
    """The (ENTRY, 9) map from the lanes SS, SS*, SZ, ZS, ZZ to the flat 3 x 3 block."""
    s, z = np.array([1, 1j, 0]), np.array([0, 0, 1])
    lanes = np.zeros((8, 9), complex)
    lanes[:5] = [np.kron(a, b) for a, b in ((s, s), (s, s.conj()), (s, z), (z, s), (z, z))]
    rows = np.concatenate([lanes.real, lanes.imag])
    return rows / np.maximum((rows**2).sum(axis=1, keepdims=True), 1)


_TO_BLOCK = _to_block()


class _Scratch:
    """Room to schedule any cone whose record has at most ``length`` floats."""

    def __init__(self, length: int, depth: int) -> None:
        most = 2 * depth * length
        self.depth, self.firsts = depth, np.empty(length, np.int64)
        self.factors, self.buckets = np.empty((most, 5)), np.empty((most, 2), np.int64)
        self.tensors = np.empty((3 * most, MAX_WIDTH + 6), np.int64)
        self.tape = np.empty((2 * most, 7), np.int64)

    def list_factors(self, record: Array) -> tuple[int, Array]:
        variables, count = networks.list_factors(record, self.depth, self.firsts, self.factors)
        return variables, self.factors[:count]

    def schedule(self, factors: Array, ranks: Array) -> tuple[Array, int, int]:
        steps, size, work = networks.schedule(factors, ranks, self.tensors, self.buckets, self.tape)
        return self.tape[:steps], size, work


@dataclass(frozen=True, eq=False, slots=True)
class Cone:
    """A record, the order in which to sum its variables, and the bytes and time that takes."""

    record: Array
    ranks: Array
    memory: float = math.inf
    cost: float = math.inf


@lru_cache(maxsize=2**16)
def _cone(text: bytes, depth: int) -> Cone:
    record = np.frombuffer(text)
    scratch = _Scratch(len(record), depth)
    variables, factors = scratch.list_factors(record)
    links, ranks = (
        np.zeros((variables, variables // 64 + 1), np.int64),
        np.empty(variables, np.int32),
    )
    if not networks.choose_order(factors, links, scratch.tape.reshape(-1), ranks):
        return Cone(record, ranks)
    _, size, work = scratch.schedule(factors, ranks)
    memory = 8 * ENTRY * size
    each = _PER_ENTRY if memory < _CACHE_BYTES else _PER_UNCACHED_ENTRY
    return Cone(record, ranks, memory, _PER_FACTOR * len(factors) + each * work)


@dataclass(frozen=True)
class Cones:
    """A graph's near pairs, each node with itself among them, and which cone each has."""

    pairs: Array
    which: Array
    distinct: list[Cone]
    memory: float
    """The bytes of the largest contraction. A gradient takes twice that."""


def find(graph: Graph, depth: int, most_cost: float, most_memory: float) -> Cones | None:
    """The graph's cones, or None as soon as they pass either limit."""
    pairs, records = cut_cones(graph, depth)
    places: dict[bytes, int] = {}
    distinct: list[Cone] = []
    which, cost = [], _PER_PAIR * float(len(pairs))
    for text in records:
        which.append(places.setdefault(text, len(places)))
        if len(places) > len(distinct):
            distinct.append(cone := _cone(text, depth))
            cost += cone.cost
            if cost >= most_cost or cone.memory > most_memory:
                return None
    return Cones(pairs, np.array(which), distinct, max(cone.memory for cone in distinct))


def _contract(cones: Sequence[Cone], angles: Array, rows: int) -> Array:
    """(cones, heads, rows, 9) blocks before the last mixer, then their derivatives."""
    found = np.zeros((len(cones), len(angles), rows, ENTRY))
    copies, angles = min(rows, 2), np.array(angles)

    def run(task: range) -> None:
        scratch = _Scratch(max(len(cones[k].record) for k in task), angles.shape[1] // 2)
        space = aligned_empty((int(max(cones[k].memory for k in task)) * copies // 8,), float)
        for k in task:
            _, factors = scratch.list_factors(cones[k].record)
            tape, size, _ = scratch.schedule(factors, cones[k].ranks)
            networks.contract(factors, tape, size, angles, KINDS, space, found[k])

    spent = np.cumsum([cone.cost for cone in cones]) * (len(angles) * copies) // _PER_TASK
    cuts = [0, *(np.flatnonzero(np.diff(spent)) + 1).tolist(), len(cones)]
    workers, largest = thread_count(), copies * max(cone.memory for cone in cones)
    if largest > _CACHE_BYTES:
        workers = min(workers, int(available_memory() // largest))
    drain(run, [*map(range, cuts, cuts[1:])], workers)
    return (found.reshape(-1, ENTRY) @ _TO_BLOCK).reshape(*found.shape[:3], 9)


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


def values(graphs: Sequence[Cones], angles: Array, dtype: Any) -> list[tuple[Array, Array]]:
    """Each graph's (heads, n, n, 3, 3) correlators and (heads, n, 3) spins."""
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
    heads, width = angles.shape
    pairs, spins, places = _solve(graphs, angles, width)
    pair_slopes = np.concatenate([pairs[:, :, 1:], pairs[:, :, :1] @ blocks.PAIR_RATE.T], axis=2)
    spin_slopes = np.concatenate([spins[:, :, 1:], spins[:, :, :1] @ blocks.SPIN_RATE.T], axis=2)
    pair_slopes, spin_slopes = (s.swapaxes(2, 3).copy() for s in (pair_slopes, spin_slopes))
    slopes = np.empty((len(graphs), heads, 1, width))
    for k, (own, which, (on_values, on_spins)) in enumerate(
        zip(graphs, places, cotangents, strict=True)
    ):
        (i, j), far = own.pairs.T, blocks.symmetric(on_values)
        near, singles = far[:, i, j], which[i == j]
        near[:, i == j] = far[:, i, j] = far[:, j, i] = 0
        on_spins = on_spins + blocks.through_products(far, spins[:, singles, 0])
        slopes[k] = near.reshape(heads, 1, -1) @ pair_slopes[:, which].reshape(heads, -1, width)
        slopes[k] += on_spins.reshape(heads, 1, -1) @ spin_slopes[:, singles].reshape(
            heads, -1, width
        )
    return slopes[:, :, 0]
