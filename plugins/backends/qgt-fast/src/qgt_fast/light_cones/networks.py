"""One light cone as a sum over paths, contracted one binary variable at a time.

A variable is the value of Z on one node during one Ising layer, in the ket or in the bra. On a
node's last layer inside the cone the two agree. Every factor joins at most two variables and
depends only on whether they are the same. The cost is exponential in the width of the order of
elimination, not in the size of the cone.

The lanes of a vector hold the operators on the two roots, with S = X + iY: SS, SS*, SZ, ZS, ZZ.
"""

import numpy as np

from qgt_core import Array
from qgt_fast.native.simd import cos_sin, helper, kernel, load, lowest, ones, splat, store, times

MAX_WIDTH = 26
ENTRY = 16
"""The floats in a tensor's entry: a real and an imaginary vector."""

# Kinds of factor. Those after the first two come in twos, one for each root.
_MIXER, _EDGE, _ROOT_MIXER, _FIELD, _ROOT_FIELD, _OPERATOR = 0, 1, 2, 4, 6, 8


def _kinds() -> Array:
    """(P, Q, R, S, rate): same is P cos + i Q sin, and different R cos + i S sin, of rate w angle.

    In the last layer S fixes its root's ket and bra, so its edges become fields on the neighbours.
    """
    raised = np.array([[1, 1, 1, 0, 0, 0, 0, 0], [1, -1, 0, 1, 0, 0, 0, 0]])
    one, flips = np.ones(8), raised**2
    kinds = [(one, 0 * one, 0 * one, -one, one), (one, -one, one, one, one)]
    kinds += [(1 - f, -f, f, f - 1, one) for f in flips]
    kinds += [(one, one, one, -one, 2 * d) for d in raised]
    kinds += [(one, one, one, -one, 2 * raised[k] * (1 - flips[1 - k])) for k in (0, 1)]
    kinds += [(1 - d, 0 * d, 2 * d * d + d - 1, 0 * d, 0 * d) for d in raised]
    return np.array(kinds, dtype=float)


KINDS = _kinds()


@helper
def _put(factors: Array, at: int, row: tuple[int, int, int, int], weight: float) -> int:
    for k in range(4):
        factors[at, k] = row[k]
    factors[at, 4] = weight
    return at + 1


@kernel
def list_factors(record: Array, depth: int, firsts: Array, factors: Array) -> tuple[int, int]:
    """Write (variable, variable or -1, kind, angle, weight) rows. Returns both counts."""
    nodes, count = int(record[0]), 0
    firsts[0] = 0
    for a in range(nodes):
        layers, root = min(depth, depth + 1 - int(record[2 + a])), record[2 + a] == 0
        firsts[a + 1] = firsts[a] + 2 * layers - 1
        for slot in range(2 * layers):
            own, side = min(firsts[a] + slot, firsts[a + 1] - 1), slot & 1
            kind = _ROOT_MIXER + a if root and slot == 2 * layers - 1 else _MIXER
            before = firsts[a] + slot - 2 if slot > 1 else -1
            count = _put(factors, count, (own, before, kind, slot - side), 1.0 - 2 * side)
        if root:
            count = _put(factors, count, (firsts[a + 1] - 1, -1, _OPERATOR + a, 0), 0.0)
    for at in range(2 + nodes, 2 + nodes + 3 * int(record[1]), 3):
        a, b, weight = int(record[at]), int(record[at + 1]), record[at + 2]
        for slot in range(2 * min(depth - 1, depth - int(record[2 + a]))):
            u, v = firsts[a] + slot, min(firsts[b] + slot, firsts[b + 1] - 1)
            count = _put(factors, count, (u, v, _EDGE, slot | 1), -weight if slot & 1 else weight)
        for end in range(int(record[2 + a] == 0) + int(record[2 + b] == 0)):
            kind = (_FIELD if record[2 + b] else _ROOT_FIELD) + (b if end else a)
            target = firsts[(a if end else b) + 1] - 1
            count = _put(factors, count, (target, -1, kind, 2 * depth - 1), weight)
    return firsts[nodes], count


@helper
def _score(links: Array, v: int) -> int:
    """How many new links eliminating v would make, then how many it has."""
    degree = fill = 0
    for word in range(links.shape[1]):
        degree += ones(links[v, word])
    if degree > MAX_WIDTH:
        return 2**40
    for word in range(links.shape[1]):
        rest = links[v, word]
        while rest:
            u, rest = 64 * word + lowest(rest), rest & rest - 1
            for other in range(links.shape[1]):
                fill += ones(links[v, other] & ~links[u, other])
    return 32 * (fill - degree) + degree


@kernel
def choose_order(factors: Array, links: Array, scores: Array, ranks: Array) -> bool:
    """Rank the variables greedily by least fill. False if a tensor would pass MAX_WIDTH."""
    for k in range(len(factors)):
        u, v = int(factors[k, 0]), int(factors[k, 1])
        if v >= 0:
            links[u, v >> 6] |= 1 << (v & 63)
            links[v, u >> 6] |= 1 << (u & 63)
    for v in range(len(ranks)):
        scores[v] = _score(links, v)
    for rank in range(len(ranks)):
        v, best = 0, 2**40
        for u in range(len(ranks)):
            if scores[u] < best:
                v, best = u, scores[u]
        if best == 2**40:
            return False
        ranks[v], scores[v] = rank, 2**41
        for rescore in range(2):
            for word in range(links.shape[1]):
                rest = links[v, word]
                while rest:
                    u, rest = 64 * word + lowest(rest), rest & rest - 1
                    if rescore:
                        scores[u] = _score(links, u)
                        continue
                    for other in range(links.shape[1]):
                        links[u, other] |= links[v, other]
                    links[u, u >> 6] &= ~(1 << (u & 63))
                    links[u, v >> 6] &= ~(1 << (v & 63))
    return True


@kernel
def schedule(
    factors: Array, ranks: Array, tensors: Array, buckets: Array, tape: Array
) -> tuple[int, int, int]:
    """Write the products to take. Returns their count, the entries stored, and the entries read.

    A tensor is (offset, next in its bucket, number of variables, their ranks ascending, an end
    mark). Tensor 0 is the number 1 and ends each bucket. A product is its number of variables,
    then (offset, mask of the variables that it has) for the result and the two operands.
    """
    last = len(ranks)
    for v in range(last + 1):
        buckets[v, 0] = buckets[v, 1] = 0
    tensors[0, 0], tensors[0, 1], tensors[0, 2], tensors[0, 3] = 0, 0, 0, last
    space, steps, work, a, b, v = 1, 0, 0, 0, 0, -1
    for new in range(1, len(tensors)):
        size, finished = 0, True
        if new <= len(factors):
            first, other = ranks[int(factors[new - 1, 0])], int(factors[new - 1, 1])
            second = last if other < 0 else ranks[other]
            tensors[new, 3], tensors[new, 4] = min(first, second), max(first, second)
            size, entries = 1 + (other >= 0), 4
        else:
            if b == 0:
                v += 1
                a = buckets[v, 0]
                b = tensors[a, 1]
            finished = tensors[b, 1] == 0
            left = right = bits = mask_a = mask_b = 0
            while True:
                rank = min(tensors[a, 3 + left], tensors[b, 3 + right])
                if rank == last:
                    break
                in_a, in_b = int(tensors[a, 3 + left] == rank), int(tensors[b, 3 + right] == rank)
                mask_a, mask_b = mask_a | in_a << bits, mask_b | in_b << bits
                tensors[new, 3 + size] = rank
                size += bits > 0 or not finished
                left, right, bits = left + in_a, right + in_b, bits + 1
            tape[steps, 0], tape[steps, 1] = bits, space
            tape[steps, 2] = (1 << bits) - (1 << bits - size)
            tape[steps, 3], tape[steps, 4] = tensors[a, 0], mask_a
            tape[steps, 5], tape[steps, 6] = tensors[b, 0], mask_b
            steps, work, entries, a, b = (
                steps + 1,
                work + (1 << bits),
                1 << size,
                new,
                tensors[b, 1],
            )
        tensors[new, 0], tensors[new, 1], tensors[new, 2] = space, 0, size
        tensors[new, 3 + size], space = last, space + entries
        if finished:
            if v == last:
                break
            home = tensors[new, 3]
            if buckets[home, 0]:
                tensors[buckets[home, 1], 1] = new
            else:
                buckets[home, 0] = new
            buckets[home, 1] = new
    return steps, space, work


@helper
def _advance(offset: int, mask: int, bit: int) -> int:
    """The next entry of a tensor, as a count over all variables carries into ``bit``."""
    return offset + ENTRY - ((~mask >> bit & 1) * ENTRY << ones(mask & (1 << bit) - 1))


@helper
def _add_product(space: Array, tape: Array, step: int, into: int, shift: int) -> None:
    """Add to one tensor of a product the other two multiplied; cotangents lie ``shift`` on."""
    left, right = 1 if into > 1 else 3, 3 if into == 5 else 5
    out, a = ENTRY * (tape[step, into] + shift), ENTRY * (tape[step, left] + shift)
    b = ENTRY * tape[step, right]
    out_mask, a_mask, b_mask = tape[step, into + 1], tape[step, left + 1], tape[step, right + 1]
    for count in range(1, (1 << tape[step, 0]) + 1):
        product = times((load(space, a), load(space, a + 8)), (load(space, b), load(space, b + 8)))
        store(space, out, load(space, out) + product[0])
        store(space, out + 8, load(space, out + 8) + product[1])
        bit = lowest(count)
        out, a, b = _advance(out, out_mask, bit), _advance(a, a_mask, bit), _advance(b, b_mask, bit)


@kernel
def contract(
    factors: Array, tape: Array, size: int, angles: Array, kinds: Array, space: Array, out: Array
) -> None:
    """out[head, 0] is the sum. If there is room, out[head, 1 + k] is its derivative by angle k.

    Derivatives come from one reverse sweep over the products.
    """
    zero, rows = splat(space, 0), out.shape[1]
    for head in range(len(angles)):
        for at in range(0, ENTRY * size * min(rows, 2), 8):
            store(space, at, zero)
        store(space, 0, zero + 1)
        for reverse in range(min(rows, 2)):
            if reverse:
                store(space, ENTRY * (2 * size - 1), zero + 1)
                for step in range(2 * len(tape) - 1, -1, -1):
                    _add_product(space, tape, step >> 1, 3 + 2 * (step & 1), size)
            for k in range(len(factors)):
                kind, angle, at = 40 * int(factors[k, 2]), int(factors[k, 3]), ENTRY * (1 + 4 * k)
                rate = load(kinds, kind + 32) * factors[k, 4]
                cos, sin = cos_sin(rate * (angles[head, angle] / (2 * np.pi)))
                if reverse:
                    cos, sin = -(rate * sin), rate * cos
                for entry in range(4):
                    own, place = (
                        kind + 16 * (ones(entry) & 1),
                        at + ENTRY * (entry + size * reverse),
                    )
                    value = cos * load(kinds, own), sin * load(kinds, own + 8)
                    if reverse:
                        value = times(value, (load(space, place), load(space, place + 8)))
                        place = ENTRY * (rows * head + 1 + angle)
                        store(out, place, load(out, place) + value[0])
                        store(out, place + 8, load(out, place + 8) + value[1])
                    else:
                        store(space, place, value[0])
                        store(space, place + 8, value[1])
            if not reverse:
                for step in range(len(tape)):
                    _add_product(space, tape, step, reverse + 1, reverse)
                store(out, ENTRY * rows * head, load(space, ENTRY * (size - 1)))
                store(out, ENTRY * rows * head + 8, load(space, ENTRY * (size - 1) + 8))
