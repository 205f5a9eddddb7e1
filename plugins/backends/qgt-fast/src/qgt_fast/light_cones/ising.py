"""The network of a cone of Ising layers, from its record, with all nine correlators at once.

A variable is one node's bit during one layer, in the ket or in the bra. On a node's last layer
inside the cone the two agree. Every factor joins at most two variables, and depends only on
whether they are the same; a variable that is missing is 0.

With S = X + iY, five lanes hold the operators SS, SS*, SZ, ZS and ZZ on the roots. S fixes its
root's ket and bra, so in the last layer the root's edges become fields on its neighbours.
"""

import numpy as np

from qgt_core import Array
from qgt_fast.light_cones.contraction import (
    ARITY,
    ENTRY,
    OFFSET,
    SIZE,
    SOURCE,
    TABLE,
    Tables,
    clear,
    empty_tables,
    multiply,
    schedule,
    slice_count,
)
from qgt_fast.light_cones.neighbourhoods import DISTANCES, EDGES, NODES
from qgt_fast.light_cones.ordering import ENTRY_BYTES, choose_order, pass_seconds
from qgt_fast.native.simd import (
    LANES,
    cos_sin,
    helper,
    kernel,
    load,
    ones,
    splat,
    store,
    subroutine,
    times,
)

# Kinds of factor. Those after the first two come in twos, one for each root.
_MIXER, _EDGE, _ROOT_MIXER, _FIELD, _ROOT_FIELD, _OPERATOR = 0, 1, 2, 4, 6, 8
# Where a kind's five vectors lie: two for the same bits, two for different ones, and a rate.
_SAME, _DIFFERENT, _RATE, _KIND = 0, 2 * LANES, 4 * LANES, 5 * LANES


def _kinds() -> Array:
    """Two vectors (P, Q) give the value P cos + i Q sin of rate x weight x angle."""
    raised = np.array([[1, 1, 1, 0, 0, 0, 0, 0], [1, -1, 0, 1, 0, 0, 0, 0]])  # 1: S, -1: S*, 0: Z.
    one, flips = np.ones(LANES), raised**2
    kinds = [(one, 0 * one, 0 * one, -one, one), (one, -one, one, one, one)]
    kinds += [(1 - f, -f, f, f - 1, one) for f in flips]
    kinds += [(one, one, one, -one, 2 * d) for d in raised]
    kinds += [(one, one, one, -one, 2 * raised[k] * (1 - flips[1 - k])) for k in (0, 1)]
    kinds += [(1 - d, 0 * d, 2 * d * d + d - 1, 0 * d, 0 * d) for d in raised]
    return np.array(kinds, dtype=float)


def _to_block() -> Array:
    s, z = np.array([1, 1j, 0]), np.array([0, 0, 1])
    operators = np.zeros((LANES, 9), complex)
    operators[:5] = [np.kron(a, b) for a, b in ((s, s), (s, s.conj()), (s, z), (z, s), (z, z))]
    rows = np.concatenate([operators.real, operators.imag])
    return rows / np.maximum((rows**2).sum(axis=1, keepdims=True), 1)


KINDS = _kinds()
TO_BLOCK = _to_block()
"""The (ENTRY, 9) map from the lanes to the flat 3 x 3 block."""


def tables_for(record_bytes: int, depth: int) -> Tables:
    """Room for any cone whose record is no longer than this."""
    return empty_tables(depth * record_bytes // 4)


@helper
def _put(tables: Tables, at: int, u: int, v: int, kind: int, angle: int, weight: float) -> int:
    factors = tables.factors
    factors[at, 0], factors[at, 1], factors[at, ARITY] = u, v, 2
    factors[at, TABLE], factors[at, SOURCE], tables.weights[at] = kind, angle, weight
    return at + 1


@subroutine
def list_factors(record: Array, depth: int, tables: Tables) -> tuple[int, int]:
    """Write the factors. Returns the counts of variables and factors, or zeros if too many."""
    nodes, edges, count = int(record[NODES]), int(record[EDGES]), 0
    if 2 * depth * (nodes + edges) + 2 > len(tables.factors):
        return 0, 0
    # Node a's variables start at firsts[a]: ket and bra in turn for each layer, then the last.
    firsts = tables.links
    firsts[0] = 0
    for a in range(nodes):
        distance = int(record[DISTANCES + a])
        layers = min(depth, depth + 1 - distance)
        firsts[a + 1] = firsts[a] + 2 * layers - 1
        for slot in range(2 * layers):
            own, bra = min(firsts[a] + slot, firsts[a + 1] - 1), slot & 1
            kind = _ROOT_MIXER + a if distance == 0 and slot == 2 * layers - 1 else _MIXER
            before = firsts[a] + slot - 2 if slot > 1 else -1
            count = _put(tables, count, own, before, kind, slot - bra, 1.0 - 2 * bra)
        if distance == 0:
            count = _put(tables, count, firsts[a + 1] - 1, -1, _OPERATOR + a, 0, 0.0)
    for at in range(DISTANCES + nodes, DISTANCES + nodes + 3 * edges, 3):
        a, b, weight = int(record[at]), int(record[at + 1]), record[at + 2]
        for slot in range(2 * min(depth - 1, depth - int(record[DISTANCES + a]))):
            u, v = firsts[a] + slot, min(firsts[b] + slot, firsts[b + 1] - 1)
            count = _put(tables, count, u, v, _EDGE, slot | 1, -weight if slot & 1 else weight)
        for end in range(int(record[DISTANCES + a] == 0) + int(record[DISTANCES + b] == 0)):
            kind = (_FIELD if record[DISTANCES + b] else _ROOT_FIELD) + (b if end else a)
            target = firsts[(a if end else b) + 1] - 1
            count = _put(tables, count, target, -1, kind, 2 * depth - 1, weight)
    return firsts[nodes], count


factors_of = kernel(list_factors)
"""The same, for Python to call."""


@kernel
def plan(records: Array, depth: int, tables: Tables, ranks: Array, costs: Array) -> bool:
    """Order the cones whose records are joined here, or return False at one that is too large.

    Their ranks are joined in ``ranks``, which starts as zeros. A row of ``costs`` gets the
    seconds, the bytes and where the ranks end.
    """
    at = first = 0
    for cone in range(len(costs)):
        variables, count = list_factors(records[at:], depth, tables)
        own = ranks[first : first + variables]
        if not (count and choose_order(tables, count, own)):
            return False
        _, kept, read = schedule(tables, count, own)
        at += DISTANCES + int(records[at + NODES] + 3 * records[at + EDGES])
        first += variables
        costs[cone, 0], costs[cone, 1] = pass_seconds(count, kept, read), kept * ENTRY_BYTES
        costs[cone, 2] = first
    return True


@helper
def _add(out: Array, at: int, value: tuple) -> None:
    store(out, at, load(out, at) + value[0])
    store(out, at + LANES, load(out, at + LANES) + value[1])


@kernel
def contract(
    joined: tuple[Array, Array],
    angles: Array,
    kinds: Array,
    share: tuple[int, int],
    tables: Tables,
    space: Array,
    out: Array,
) -> None:
    """Add each cone's sum to out[cone, head, 0] and, if there is room, its derivative by angle k
    to out[cone, head, 1 + k]. ``joined`` holds the records and ranks. Of the passes, one for each
    head and slice, it takes those whose number is share[0] modulo share[1].
    """
    (records, all_ranks), factors, tensors = joined, tables.factors, tables.tensors
    heads, rows, at, first = len(angles), out.shape[2], 0, 0
    for cone in range(len(out)):
        variables, count = list_factors(records[at:], angles.shape[1] // 2, tables)
        ranks = all_ranks[first : first + variables]
        at += DISTANCES + int(records[at + NODES] + 3 * records[at + EDGES])
        first += variables
        steps, kept, _ = schedule(tables, count, ranks)
        for number in range(share[0], heads * slice_count(ranks), share[1]):
            head, fixed = number % heads, number // heads
            target = ENTRY * rows * (heads * cone + head)
            clear(space, kept * min(rows, 2))
            for reverse in range(min(rows, 2)):
                if reverse:
                    store(space, ENTRY * (2 * kept - 1), splat(space, 1))
                    multiply(space, tables.products[:steps], kept, reverse > 0)
                for k in range(count):
                    kind, angle, odd = _KIND * factors[k, TABLE], factors[k, SOURCE], 0
                    for slot in range(2 if fixed else 0):
                        if factors[k, slot] >= 0 and ranks[factors[k, slot]] < 0:
                            odd ^= fixed >> -1 - ranks[factors[k, slot]]
                    rate = load(kinds, kind + _RATE) * tables.weights[k]
                    cos, sin = cos_sin(rate * (angles[head, angle] / (2 * np.pi)))
                    if reverse:
                        cos, sin = -(rate * sin), rate * cos
                    for entry in range(1 << tensors[1 + k, SIZE]):
                        own = kind + (_DIFFERENT if (ones(entry) ^ odd) & 1 else _SAME)
                        value = cos * load(kinds, own), sin * load(kinds, own + LANES)
                        place = ENTRY * (tensors[1 + k, OFFSET] + entry + kept * reverse)
                        if reverse:
                            value = times(value, (load(space, place), load(space, place + LANES)))
                            _add(out, target + ENTRY * (1 + angle), value)
                        else:
                            store(space, place, value[0])
                            store(space, place + LANES, value[1])
                if not reverse:
                    multiply(space, tables.products[:steps], kept, reverse > 0)
                    place = ENTRY * (kept - 1)
                    _add(out, target, (load(space, place), load(space, place + LANES)))
