"""The order in which to sum a network's variables, which ones to slice, and what that costs."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qgt_core import Array
from qgt_core.runs.resources import available_memory, thread_count
from qgt_fast.light_cones.contraction import (
    ARITY,
    ENTRY,
    MAX_VARIABLES,
    MAX_WIDTH,
    RANKS,
    SIZE,
    Tables,
    schedule,
)
from qgt_fast.native.simd import LANES, helper, kernel, lowest, ones, subroutine

ENTRY_BYTES = 8 * ENTRY
MOST_BYTES = 2**28
"""A network that needs more than this is always sliced."""
WORTH_IMPROVING = 0.02
"""The seconds from which a search for a better order pays."""

_TOO_WIDE, _DONE = 2**40, 2**41  # Scores.
_SECOND_CACHE, _THIRD_CACHE = 2**20, 2**24  # Bytes.
_TASK_SECONDS = 0.005
_MOST_SLOWDOWN = 1e4  # That slicing may cost.


@helper
def _score(links: Array, words: int, v: int) -> int:
    """How many new links summing v would make, then how many it has."""
    degree = fill = 0
    for word in range(words):
        degree += ones(links[v * words + word])
    if degree > MAX_WIDTH:
        return _TOO_WIDE
    for word in range(words):
        rest = links[v * words + word]
        while rest:
            u, rest = 64 * word + lowest(rest), rest & rest - 1
            for other in range(words):
                fill += ones(links[v * words + other] & ~links[u * words + other])
    return 32 * (fill - degree) + degree


@subroutine
def choose_order(tables: Tables, count: int, ranks: Array) -> bool:
    """Rank the variables greedily by least fill. False if a tensor would pass MAX_WIDTH.

    Two variables are linked, in a row of bits, if they share a tensor. What ``ranks`` holds at
    the start is added to the scores, which lets a search try other orders.
    """
    variables, factors, links, scores = len(ranks), tables.factors, tables.links, tables.scores
    if variables > MAX_VARIABLES:
        return False
    words = variables // 64 + 1
    for k in range(variables * words):
        links[k] = 0
    for k in range(count):
        for first in range(factors[k, ARITY]):
            for second in range(factors[k, ARITY]):
                u, v = factors[k, first], factors[k, second]
                if u != v and min(u, v) >= 0:
                    links[u * words + (v >> 6)] |= 1 << (v & 63)
    for v in range(variables):
        scores[v] = _score(links, words, v) + ranks[v]
    for rank in range(variables):
        best = _DONE << 16  # A score, then the variable that has it, so that one minimum is enough.
        for u in range(variables):
            best = min(best, scores[u] << 16 | u)
        if best >> 16 >= _TOO_WIDE:
            return False
        v = best & 0xFFFF
        ranks[v], scores[v] = rank, _DONE
        for rescore in range(2):
            for word in range(words):
                rest = links[v * words + word]
                while rest:
                    u, rest = 64 * word + lowest(rest), rest & rest - 1
                    if rescore:
                        scores[u] = _score(links, words, u) + ranks[u]
                        continue
                    for other in range(words):
                        links[u * words + other] |= links[v * words + other]
                    links[u * words + (u >> 6)] &= ~(1 << (u & 63))
                    links[u * words + (v >> 6)] &= ~(1 << (v & 63))
    return True


@subroutine
def pass_seconds(factors: int, kept: int, read: int) -> float:
    """Roughly how long one vector of sums takes."""
    size = kept * ENTRY_BYTES
    return 1e-9 * (
        40 * factors + read * (2 if size < _SECOND_CACHE else 4 if size < _THIRD_CACHE else 10)
    )


_choose_order, _schedule = kernel(choose_order), kernel(schedule)  # For Python to call.


class Order(NamedTuple):
    """How to contract a network, the time for all its sums, and the bytes that values take."""

    seconds: float
    memory: int
    ranks: Array


def _assessed(tables: Tables, count: int, ranks: Array, sums: int) -> tuple[Order, Array]:
    """The order, and the rows of the tensors that it makes."""
    steps, kept, read = _schedule(tables, count, ranks)
    passes = -(-(sums << int(np.count_nonzero(ranks < 0))) // LANES)
    order = Order(passes * pass_seconds(count, kept, read), kept * ENTRY_BYTES, ranks)
    return order, tables.tensors[: 1 + count + steps]


def _with_one_more_fixed(tables: Tables, count: int, ranks: Array, sums: int) -> Iterator[Order]:
    """The same order without each of the few variables that the largest tensors share."""
    tensors = _assessed(tables, count, ranks, sums)[1]
    held = np.arange(tensors.shape[1] - RANKS) < tensors[:, SIZE, None]
    entries = np.repeat(2.0 ** tensors[:, SIZE], tensors[:, SIZE])
    for rank in np.argsort(-np.bincount(tensors[:, RANKS:][held], entries))[:4]:
        fixed = np.where(ranks == rank, min(ranks.min(), 0) - 1, ranks - (ranks > rank))
        yield _assessed(tables, count, fixed.astype(ranks.dtype), sums)[0]


def improved(tables: Tables, count: int, ranks: Array, sums: int, most_bytes: float) -> Order:
    """A quicker order than ``ranks`` for the tables' factors, within ``most_bytes`` if it can.

    ``sums`` counts the sums wanted of this network. Slices fill the lanes that they leave empty.
    """
    rng, (best, _) = np.random.default_rng(0), _assessed(tables, count, np.array(ranks), sums)
    tries = 0
    while (ranks >= 0).all() and tries < min(400, 2e4 * best.seconds / len(ranks)):
        jitter = rng.integers(32 << tries % 6, size=len(ranks), dtype=ranks.dtype)
        if _choose_order(tables, count, jitter):
            best = min(best, _assessed(tables, count, jitter, sums)[0], key=lambda o: o.seconds)
        tries += 1
    latest, most_seconds = best, _MOST_SLOWDOWN * best.seconds
    while latest.ranks.min() > -MAX_WIDTH:
        if latest.seconds > (4 * best.seconds if best.memory <= most_bytes else most_seconds):
            break
        options = _with_one_more_fixed(tables, count, latest.ranks, sums)
        if (option := min(options, key=lambda o: o.seconds * o.memory**0.25, default=None)) is None:
            break
        latest = option
        if latest.memory <= most_bytes and (
            latest.seconds < best.seconds or best.memory > most_bytes
        ):
            best = latest
    return best


def room(largest: float, copies: int) -> float:
    """The bytes that each thread's values may take now. A gradient needs two ``copies``."""
    if largest * copies <= _SECOND_CACHE:
        return math.inf
    return available_memory() / (copies * thread_count())


def tasks(seconds: Array) -> list[tuple[int, int, int, int]]:
    """Work for threads, as (first network, end, share, shares): quick ones together, slow shared.

    Of a network's passes, a task takes those whose number is ``share`` modulo ``shares``.
    """
    slow, spent = seconds > 1, np.cumsum(seconds) // _TASK_SECONDS
    cuts = [0, *(np.flatnonzero(slow[1:] | slow[:-1] | (np.diff(spent) > 0)) + 1), len(seconds)]
    found = []
    for first, end in zip(cuts, cuts[1:] if len(seconds) else (), strict=False):
        shares = math.ceil(2 * seconds[first]) if slow[first] else 1
        found += [(int(first), int(end), share, shares) for share in range(shares)]
    return found
