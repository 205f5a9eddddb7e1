"""Runs a list of gates, in the form that the register's ``Gates`` describes."""

from qgt_core import Array
from qgt_fast.native.simd import (
    Vec,
    flip,
    helper,
    kernel,
    lanes,
    load,
    local,
    lowest,
    ones,
    share,
    spin,
    splat,
    store,
    times,
    total,
)
from qgt_fast.state_vector.register import (
    ACTION,
    ADD,
    APPLY_TO_SECOND,
    CONTROLS,
    FLIP,
    OVERLAP,
    SIGN,
    VALUES,
)


@helper
def _write_coefficients(masks: Array, numbers: Array, table: Array) -> None:
    """Vectors for d and o, each real then imaginary, for even and for odd bits above the lanes."""
    step, signs, active = lanes(table), splat(table, 1), splat(table, 1)
    for bit in range(lowest(step)):
        if masks[SIGN] >> bit & 1:
            signs *= spin(table, 0, bit)
        if masks[CONTROLS] >> bit & 1:
            active *= 0.5 + (0.5 - (masks[VALUES] >> bit & 1)) * spin(table, 0, bit)
    for k in range(4):
        odd, first = k >> 1, 2 * (k & 1)
        own = active * (0.5 + (0.5 - odd) * signs)
        a, b = numbers[first], numbers[first + 1]
        idle = (1 - active) * int(first == 0 and masks[ACTION] <= APPLY_TO_SECOND)
        store(table, 2 * k * step, own * a.real + (active - own) * b.real + idle)
        store(table, (2 * k + 1) * step, own * a.imag + (active - own) * b.imag)


@helper
def _combined(table: Array, odd: int, own: tuple, other: tuple, low_flips: int) -> tuple[Vec, Vec]:
    """d times a vector of amplitudes, plus o times their partners."""
    (real, imaginary), step = other, lanes(table)
    while low_flips:
        real, imaginary = flip(real, lowest(low_flips)), flip(imaginary, lowest(low_flips))
        low_flips &= low_flips - 1
    at = 4 * step * (odd & 1)
    kept = times((load(table, at), load(table, at + step)), own)
    moved = times((load(table, at + 2 * step), load(table, at + 3 * step)), (real, imaginary))
    return kept[0] + moved[0], kept[1] + moved[1]


@helper
def _subset(bits: int, number: int) -> int:
    """The subset of these bits that comes ``number``-th, ascending."""
    found = 0
    while number:
        found, bits, number = found | (bits & -bits) * (number & 1), bits & bits - 1, number >> 1
    return found


@kernel
def run(
    masks: Array,
    numbers: Array,
    first: Array,
    second: Array,
    sums: Array,
    worker: int,
    workers: int,
) -> None:
    """Workers must wait for each other after a gate that changes what the next one reads."""
    size, step, table = first.shape[2], lanes(first), local(first, 128)
    for item in range(len(first)):
        for gate in range(len(masks)):
            action, sign = masks[gate, ACTION], masks[gate, SIGN] & -step
            _write_coefficients(masks[gate], numbers[item % len(numbers), gate], table)
            source = second if action == APPLY_TO_SECOND else first
            target = second if action >= APPLY_TO_SECOND else first
            high_flips, low_flips = masks[gate, FLIP] & -step, masks[gate, FLIP] & step - 1
            # x runs over one of each pair of vectors where the controls have their values.
            free = size - step & ~(masks[gate, CONTROLS] | high_flips & -high_flips)
            own = share(1 << ones(free), worker, workers)
            offset, dot, origin = _subset(free, own.start), splat(first, 0), 2 * size * item
            fixed = masks[gate, VALUES] & -step
            for count in own:
                x, offset = fixed | offset, offset - free & free
                a = load(source, origin + x), load(source, origin + x + size)
                at = origin + (x ^ high_flips)
                b = load(source, at), load(source, at + size)
                for _ in range(1 + (high_flips != 0)):
                    real, imaginary = _combined(table, ones(x & sign), a, b, low_flips)
                    at = origin + x
                    if action == OVERLAP:
                        dot += real * load(target, at) + imaginary * load(target, at + size)
                    else:
                        if action == ADD:
                            real, imaginary = (
                                real + load(target, at),
                                imaginary + load(target, at + size),
                            )
                        store(target, at, real)
                        store(target, at + size, imaginary)
                    x, a, b = x ^ high_flips, b, a
                if action == OVERLAP and (count & 63 == 63 or count + 1 == own.stop):
                    sums[worker, item, gate] += total(dot)  # Often, since this is in double.
                    dot = splat(first, 0)
