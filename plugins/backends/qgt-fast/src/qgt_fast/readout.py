"""Kernels that measure a batch of states, laid out as in :mod:`qgt_fast.kernels`.

Sums go to ``sums[worker]`` in double precision.
"""

from qgt_core import Array
from qgt_fast.kernels import BLOCK
from qgt_fast.simd import (
    Vec,
    flip,
    helper,
    kernel,
    lanes,
    load,
    load_wide,
    local,
    lowest,
    share,
    spin,
    splat,
    store,
    total,
    unzip,
)

_HALF = BLOCK // 2


@helper
def _densities(state: Array, origin: int, half: int, qubit: int, split: int) -> tuple[Vec, Vec]:
    """The terms of <X>/2 and <Z> of one qubit, for a vector of values of the other qubits."""
    at = origin + half + (half & -split)
    imaginary = at + state.shape[2]
    a, b = unzip(load(state, at), load(state, at + split), qubit)
    c, d = unzip(load(state, imaginary), load(state, imaginary + split), qubit)
    return a * b + c * d, a * a + c * c - b * b - d * d


@kernel
def moments(state: Array, sums: Array, worker: int, workers: int) -> None:
    """sums[worker, item, :, i, j] += <X_i Z_j>, <Z_i Z_j>; where i = j, <X_i> and <Z_i>.

    Summing a block by halves gives its signed sum for every j in about two additions a number.
    """
    size, step = state.shape[2], lanes(state)
    n, bits, inner = lowest(size), lowest(size >> 1 | _HALF), lowest(step)
    rows, found = local(state, _HALF), local(0.0, 128)
    for task in share(len(state) << n - 1 - bits, worker, workers):
        item, base = task >> n - 1 - bits, task << bits & (size >> 1) - 1
        origin = 2 * size * item
        for i in range(n):
            removed = max(i, inner)
            split = 1 << removed
            odd_x = odd_z = upper_x = upper_z = splat(state, 0)
            for k in range(0, 1 << bits - 2, step):
                x0, z0 = _densities(state, origin, base + 4 * k, i, split)
                x1, z1 = _densities(state, origin, base + 4 * k + step, i, split)
                x2, z2 = _densities(state, origin, base + 4 * k + 2 * step, i, split)
                x3, z3 = _densities(state, origin, base + 4 * k + 3 * step, i, split)
                odd_x, upper_x = odd_x + (x1 + x3), upper_x + (x2 + x3)
                odd_z, upper_z = odd_z + (z1 + z3), upper_z + (z2 + z3)
                store(rows, 2 * k, x0 + x1 + (x2 + x3))
                store(rows, 2 * k + step, z0 + z1 + (z2 + z3))
            # found[64 * row + b] is the row's sum over the half where bit b is set.
            found[inner], found[inner + 1] = total(odd_x), total(upper_x)
            found[64 + inner], found[65 + inner] = total(odd_z), total(upper_z)
            for row in range(2):
                for bit in range(bits - 1, inner + 1, -1):
                    upper, offset = splat(state, 0), 1 << bit - 1
                    for k in range(row * step, offset, 2 * step):
                        part = load(rows, k + offset)
                        upper += part
                        store(rows, k, load(rows, k) + part)
                    found[64 * row + bit] = total(upper)
                last, factor = load(rows, row * step), 2 - row
                whole = total(last)
                sums[worker, item, row, i, i] += factor * whole
                for bit in range(n - 1):
                    if bit < inner:
                        signed = total(last * spin(state, 0, bit))
                    elif bit < bits:
                        signed = whole - 2 * found[64 * row + bit]
                    else:
                        signed = whole * (1 - 2 * (base >> bit & 1))
                    j = bit + 1 if bit >= removed else inner if bit == i else bit
                    sums[worker, item, row, i, j] += factor * signed


@kernel
def act(
    state: Array,
    other: Array,
    fields: Array,
    diagonal: Array,
    sums: Array,
    worker: int,
    workers: int,
) -> None:
    """Form v(x) = the sum over i of h_i(x) state(x with i flipped), where h_i = sum F_ji z_j.

    With no ``sums``, other += v + diagonal state. Otherwise sums[worker, item] += Re <other|v>.
    """
    size, zero = state.shape[2], splat(load_wide(state, 0), 0)
    n, bits, step = lowest(size), lowest(size | BLOCK), lanes(zero)
    inner, within, between = lowest(step), local(state, 4096), local(0.0, 64)
    for task in share(len(state) << n - bits, worker, workers):
        item, dot = task >> n - bits, zero
        own = item % len(fields)
        for i in range(n):
            field = zero
            for j in range(n):
                field += fields[own, j, i] * spin(zero, task << bits, j)
            store(within, i * step, field)
            between[i] = 0
        for x in range(task << bits, task + 1 << bits, step):
            at, real, imaginary = x + size * item, zero, zero
            for i in range(n):
                field, partner = load_wide(within, i * step) + between[i], at ^ (1 << i & -step)
                real += field * flip(load_wide(state, partner), i)
                imaginary += field * flip(load_wide(state, partner + size), i)
            if sums.size:
                dot += real * load_wide(other, at) + imaginary * load_wide(other, at + size)
            else:
                real += load_wide(diagonal, x) * load_wide(state, at)
                imaginary += load_wide(diagonal, x) * load_wide(state, at + size)
                store(other, at, load_wide(other, at) + real)
                store(other, at + size, load_wide(other, at + size) + imaginary)
            for j in range(inner, min(lowest(x + step) + 1, bits)):
                change = 4 * (x >> j & 1) - 2
                for i in range(n):
                    between[i] += change * fields[own, j, i]
        if sums.size:
            sums[worker, item] += total(dot)


@kernel
def overlap(
    left: Array, right: Array, diagonal: Array, sums: Array, worker: int, workers: int
) -> None:
    """sums[worker, item] += Im <left| diagonal |right>. An empty diagonal is the identity."""
    size = left.shape[2]
    n, bits = lowest(size), lowest(size | BLOCK)
    for task in share(len(left) << n - bits, worker, workers):
        item, dot = task >> n - bits, splat(left, 0)
        for x in range(task << bits, task + 1 << bits, lanes(left)):
            at = x + size * item
            term = load(left, at) * load(right, at + size) - load(left, at + size) * load(right, at)
            dot += load(diagonal, x) * term if diagonal.size else term
        sums[worker, item] += total(dot)
