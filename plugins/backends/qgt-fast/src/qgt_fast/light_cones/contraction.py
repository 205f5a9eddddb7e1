"""The products that sum a network, and the reverse sweep over them.

All tensors lie in one array, the *space*. An entry is a complex vector, whose lanes hold
independent sums over networks of one shape. Bit k of an entry's index is the tensor's k-th
variable in the order of summation. ``ranks[v]`` is variable v's place in that order, or -1 - s if
it is fixed to bit s of the slice's number.
"""

from typing import NamedTuple

import numpy as np

from qgt_core import Array
from qgt_fast.native.simd import LANES, helper, load, lowest, ones, splat, store, subroutine, times

MAX_WIDTH = 40
MAX_VARIABLES = 2**15
MAX_FACTORS = 2**17
ENTRY = 2 * LANES
"""The floats in an entry: a real and an imaginary vector."""

# A factor's first four columns are its variables, or -1. What the others mean is up to its maker.
ARITY, TABLE, SOURCE, NEGATED, CONJUGATE = range(4, 9)
# A tensor: where it starts, the next in its bucket, how many variables it has, and their ranks,
# ascending, then an end mark. Tensor 0 is the number 1, and tensor 1 + k is factor k.
OFFSET, _NEXT, SIZE, RANKS = range(4)
# A product: how many variables take part. Then, for each tensor, its offset and a mask of those
# variables that it has.
_BITS, _RESULT, _LEFT, _RIGHT = 0, 1, 3, 5


class Tables(NamedTuple):
    """Room for one network at a time, since kernels allocate nothing."""

    factors: Array
    weights: Array
    """A number for each factor."""
    tensors: Array
    buckets: Array
    """For each rank, the first and last tensor that waits for that variable to be summed."""
    products: Array
    links: Array
    scores: Array


def empty_tables(factors: int) -> Tables:
    """Room for any network of so many factors. It has no more variables than that."""
    factors = min(factors, MAX_FACTORS)
    variables = min(factors, MAX_VARIABLES)
    return Tables(
        np.empty((factors, CONJUGATE + 1), np.int64),
        np.empty(factors),
        np.empty((3 * factors + 2, RANKS + MAX_WIDTH + 2), np.int64),
        np.empty((factors + 1, 2), np.int64),
        np.empty((2 * factors + 1, _RIGHT + 2), np.int64),
        np.empty(variables * (variables // 64 + 1), np.int64),
        np.empty(variables, np.int64),
    )


@helper
def _describe_factor(tensors: Array, new: int, factors: Array, ranks: Array, end: int) -> int:
    """List the distinct ranks of a factor's free variables. Returns how many there are."""
    size, previous = 0, -1
    while previous < end:
        least = end
        for slot in range(factors[new - 1, ARITY]):
            variable = factors[new - 1, slot]
            if variable >= 0 and previous < ranks[variable] < least:
                least = ranks[variable]
        tensors[new, RANKS + size], previous, size = least, least, size + 1
    return size - 1


@helper
def _describe_product(tensors: Array, new: int, a: int, b: int, drop: bool, end: int) -> tuple:
    """Merge two tensors' ranks, less the first if ``drop``. Returns the bits and both masks."""
    left = right = bits = size = mask_a = mask_b = 0
    while True:
        rank = min(tensors[a, RANKS + left], tensors[b, RANKS + right])
        tensors[new, RANKS + size] = rank
        if rank == end:
            return size, bits, mask_a, mask_b
        in_a, in_b = int(tensors[a, RANKS + left] == rank), int(tensors[b, RANKS + right] == rank)
        mask_a, mask_b = mask_a | in_a << bits, mask_b | in_b << bits
        size += bits > 0 or not drop
        left, right, bits = left + in_a, right + in_b, bits + 1


@helper
def _enqueue(tensors: Array, buckets: Array, new: int) -> None:
    home = tensors[new, RANKS]
    if buckets[home, 0]:
        tensors[buckets[home, 1], _NEXT] = new
    else:
        buckets[home, 0] = new
    buckets[home, 1] = new


@subroutine
def schedule(tables: Tables, count: int, ranks: Array) -> tuple[int, int, int]:
    """List the products for ``count`` factors. Returns their number, and the entries kept and read.

    Each tensor waits in the bucket of its first variable. A bucket's tensors are multiplied in
    turn, and the last product also sums that variable. A final bucket holds plain numbers.
    """
    tensors, buckets, products, end = tables.tensors, tables.buckets, tables.products, 0
    for v in range(len(ranks)):
        end += ranks[v] >= 0
    for rank in range(end + 1):
        buckets[rank, 0] = buckets[rank, 1] = 0
    tensors[0, OFFSET], tensors[0, _NEXT], tensors[0, SIZE], tensors[0, RANKS] = 0, 0, 0, end
    kept, steps, read = 1, 0, 0
    for new in range(1, count + 1):
        size = _describe_factor(tensors, new, tables.factors, ranks, end)
        tensors[new, OFFSET], tensors[new, _NEXT], tensors[new, SIZE] = kept, 0, size
        kept += 1 << size
        _enqueue(tensors, buckets, new)
    for rank in range(end + 1):
        a = buckets[rank, 0]
        b, last = tensors[a, _NEXT], False
        while not last:
            new, last = count + 1 + steps, tensors[b, _NEXT] == 0
            size, bits, mask_a, mask_b = _describe_product(tensors, new, a, b, last, end)
            tensors[new, OFFSET], tensors[new, _NEXT], tensors[new, SIZE] = kept, 0, size
            products[steps, _BITS], products[steps, _RESULT] = bits, kept
            products[steps, _RESULT + 1] = (1 << bits) - (1 << bits - size)
            products[steps, _LEFT], products[steps, _LEFT + 1] = tensors[a, OFFSET], mask_a
            products[steps, _RIGHT], products[steps, _RIGHT + 1] = tensors[b, OFFSET], mask_b
            kept, steps, read = kept + (1 << size), steps + 1, read + (1 << bits)
            a, b = new, tensors[b, _NEXT]
        if rank < end:
            _enqueue(tensors, buckets, a)
    return steps, kept, read


@helper
def _advance(offset: int, mask: int, bit: int) -> int:
    """The next entry of a tensor, as a count over all variables carries into ``bit``."""
    return offset + ENTRY - ((~mask >> bit & 1) * ENTRY << ones(mask & (1 << bit) - 1))


@subroutine
def multiply(space: Array, products: Array, kept: int, reverse: bool) -> None:
    """Take the products, once the factors are in a space that is otherwise zero.

    The sum is then entry ``kept - 1``. In ``reverse``, entry ``kept + k`` becomes the derivative of
    the sum by entry k, times what the caller has put in entry ``2 kept - 1``.
    """
    store(space, 0, splat(space, 1))
    shift = kept * reverse
    for turn in range(len(products) << reverse):
        step, into, left, right = turn, _RESULT, _LEFT, _RIGHT
        if reverse:  # An operand's derivative is the result's times the other operand.
            step, left = len(products) - 1 - (turn >> 1), _RESULT
            into, right = (_LEFT, _RIGHT) if turn & 1 else (_RIGHT, _LEFT)
        out, a = ENTRY * (products[step, into] + shift), ENTRY * (products[step, left] + shift)
        b, out_mask = ENTRY * products[step, right], products[step, into + 1]
        a_mask, b_mask = products[step, left + 1], products[step, right + 1]
        for count in range(1, (1 << products[step, _BITS]) + 1):
            real, imaginary = times(
                (load(space, a), load(space, a + LANES)), (load(space, b), load(space, b + LANES))
            )
            store(space, out, load(space, out) + real)
            store(space, out + LANES, load(space, out + LANES) + imaginary)
            bit = lowest(count)
            out, a = _advance(out, out_mask, bit), _advance(a, a_mask, bit)
            b = _advance(b, b_mask, bit)


@helper
def clear(space: Array, entries: int) -> None:
    """Set the first entries to zero."""
    for at in range(0, ENTRY * entries, LANES):
        store(space, at, splat(space, 0))


@helper
def slice_count(ranks: Array) -> int:
    """2 to the number of fixed variables."""
    count = 1
    for v in range(len(ranks)):
        count <<= ranks[v] < 0
    return count
