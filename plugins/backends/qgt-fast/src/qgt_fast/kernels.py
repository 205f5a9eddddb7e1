"""Kernels that evolve a batch of states.

A batch has shape (items, 2, 2**n): a real and an imaginary plane. Bit k of an index is qubit k,
and z_k is +1 where it is clear. Each kernel does the share of ``worker`` among ``workers``.
"""

import math

import numpy as np

from qgt_core import Array
from qgt_fast.simd import (
    cos_sin,
    flip,
    kernel,
    lanes,
    load,
    load_wide,
    local,
    lowest,
    ones,
    share,
    spin,
    splat,
    store,
    times,
)

BLOCK = 4096
"""The amplitudes in one task."""


@kernel
def quadratic(forms: Array, table: Array, worker: int, workers: int) -> None:
    """table[x] = the sum of F_ij z_i z_j over i > j, plus that of F_ii z_i, for symmetric F."""
    n, step = forms.shape[1], lanes(table)
    bits = lowest(table.shape[1] | BLOCK)
    for task in share(table.size >> bits, worker, workers):
        base = task << bits
        item, first = base >> n, splat(table, 0)
        for i in range(n):
            field = splat(table, forms[item, i, i])
            for j in range(i):
                field += forms[item, i, j] * spin(table, base, j)
            first += field * spin(table, base, i)
        store(table, base, first)
        # Each further bit doubles the block: setting it adds -2 times the field on that qubit.
        for i in range(lowest(step), bits):
            field, upper = splat(table, 0), base + (1 << i)
            for j in range(n):
                field += forms[item, i, j] * spin(table, base, j)
            store(table, upper, -2 * field)
            for j in range(lowest(step), i):
                change = splat(table, 4 * forms[item, i, j])
                for x in range(upper, upper + (1 << j), step):
                    store(table, x + (1 << j), load(table, x) + change)
            for x in range(0, 1 << i, step):
                store(table, upper + x, load(table, upper + x) + load(table, base + x))


@kernel
def weigh(state: Array, factors: Array, fresh: bool, worker: int, workers: int) -> None:
    """Multiply amplitude x, or 1 if ``fresh``, by factors[item, number of ones in x].

    One row of factors serves all items.
    """
    size, step, table = state.shape[2], lanes(state), local(state, 2048)
    n, bits, known = lowest(size), lowest(size | BLOCK), -1
    for task in share(len(state) << n - bits, worker, workers):
        item, base = task >> n - bits, task << bits & size - 1
        if known != item % len(factors):
            known = item % len(factors)
            for count in range(n + 1 - lowest(step)):
                for lane in range(step):
                    factor = factors[known, count + ones(lane)]
                    table[2 * step * count + lane] = factor.real
                    table[2 * step * count + step + lane] = factor.imag
        for x in range(base, base + (1 << bits), step):
            at, row = 2 * size * item + x, 2 * step * ones(x)
            value = load(table, row), load(table, row + step)
            if not fresh:
                value = times(value, (load(state, at), load(state, at + size)))
            store(state, at, value[0])
            store(state, at + size, value[1])


@kernel
def phase(state: Array, energies: Array, time: Array, worker: int, workers: int) -> None:
    """Multiply by exp(-i time energies)."""
    size = state.shape[2]
    n, bits = lowest(size), lowest(size | BLOCK)
    for task in share(energies.size >> bits, worker, workers):
        item = task >> n - bits
        rate = splat(state, -time[item] / (2 * np.pi))
        for x in range(task << bits, task + 1 << bits, lanes(state)):
            at = x + size * item
            turn = cos_sin(rate * load(energies, x))
            real, imaginary = times(turn, (load(state, at), load(state, at + size)))
            store(state, at, real)
            store(state, at + size, imaginary)


@kernel
def rotate(
    state: Array, angles: Array, run: int, low: int, high: int, worker: int, workers: int
) -> None:
    """Apply exp(-i angle Y) to qubits low..high-1, a cached tile at a time.

    A tile spans those qubits and the first ``run``. The matrix is real, so planes are independent.
    """
    n, step, rounded = lowest(state.shape[2]), lanes(state), local(state, 2)
    inner, gap = lowest(step), low - run
    tile = ((1 << high) - (1 << low) | (1 << run) - 1) & -step
    for task in share(state.size >> high - gap, worker, workers):
        base = (task & (1 << gap) - 1) << run | task >> gap << high
        rounded[0], rounded[1] = math.cos(angles[base >> n + 1]), math.sin(angles[base >> n + 1])
        c, s = splat(state, rounded[0]), splat(state, rounded[1])
        if low == 0:
            # Rounding the cosine and sine scales the state alike at every qubit: undo that here.
            scale = 1 - n / 2 * ((rounded[0] * 1.0) ** 2 + (rounded[1] * 1.0) ** 2 - 1)
            for x in range(base, base + (1 << high), step):
                value = scale * load(state, x)
                for q in range(inner):
                    value = c * value - s * spin(state, 0, q) * flip(value, q)
                store(state, x, value)
        for q in range(max(low, inner), high, 2):
            first, second, c2, s2 = 1 << q, 2 << q, c, s
            if q + 1 == high:
                second, c2, s2 = step, splat(state, 1), splat(state, 0)
            free, offset = tile & ~(first | second), 0
            for _ in range(1 << ones(free)):
                x, offset = base + offset, offset - free & free
                u0, u1 = load(state, x), load(state, x + first)
                u2, u3 = load(state, x + second), load(state, x + first + second)
                v0, v1, v2, v3 = c * u0 - s * u1, s * u0 + c * u1, c * u2 - s * u3, s * u2 + c * u3
                store(state, x, c2 * v0 - s2 * v2)
                store(state, x + first, c2 * v1 - s2 * v3)
                store(state, x + second, s2 * v0 + c2 * v2)
                store(state, x + first + second, s2 * v1 + c2 * v3)


@kernel
def hop(
    state: Array,
    other: Array,
    result: Array,
    hops: Array,
    energies: Array,
    numbers: Array,
    worker: int,
    workers: int,
) -> None:
    """One term of a Chebyshev series, for numbers[item] = (a, b, c, d + i e):

        other <- a (H - b) state + c other;  result += (d + i e) other

    H has ``energies`` on its diagonal, and exchanges unequal qubits i, j with amplitude hops[i, j].
    """
    size, zero = state.shape[2], splat(load_wide(state, 0), 0)
    n, bits, step = lowest(size), lowest(size | BLOCK), lanes(zero)
    inner, known, count = lowest(step), -1, 0
    masks, weights, active = local(0, 1024), local(state, 1024), local(0, 1024)
    ends, spins = local(0, 8), local(state, 1024)
    for i in range(inner):
        store(spins, 2 * i * step, 0.5 - 0.5 * spin(zero, 0, i))
        store(spins, (2 * i + 1) * step, 0.5 + 0.5 * spin(zero, 0, i))
    for task in share(energies.size >> bits, worker, workers):
        item = task >> n - bits
        if item != known:
            # The edges from each qubit within a vector, then all those between vectors.
            known, count, ends[0] = item, 0, 0
            for i in range(n):
                for j in range(i + 1, n):
                    masks[count] = 1 << j if i < inner else 1 << i | 1 << j
                    weights[count] = hops[item, i, j]
                    count += hops[item, i, j] != 0
                if i < inner:
                    ends[i + 1] = count
        for x in range(task << bits, task + 1 << bits, step):
            at, found = x + size * item, 0
            for e in range(ends[inner], count):
                active[found] = e
                found += ones(x & masks[e]) & 1
            own_real, own_imaginary = load_wide(state, at), load_wide(state, at + size)
            diagonal = load_wide(energies, x) - numbers[item, 1]
            real, imaginary = diagonal * own_real, diagonal * own_imaginary
            for k in range(found):
                weight, partner = weights[np.uintp(active[k])], at ^ masks[np.uintp(active[k])]
                real += weight * load_wide(state, partner)
                imaginary += weight * load_wide(state, partner + size)
            for i in range(inner):
                left = right = zero
                for e in range(ends[i], ends[i + 1]):
                    mask, j = masks[np.uintp(e)], lowest(masks[np.uintp(e)])
                    # Lanes are read before their flip in i: there z_i must equal the target's z_j.
                    if j < inner:
                        gate = (0.5 + 0.5 * spin(zero, 0, i) * spin(zero, 0, j)) * weights[e]
                        left += gate * flip(load_wide(state, at), j)
                        right += gate * flip(load_wide(state, at + size), j)
                    else:
                        gate = load_wide(spins, (2 * i + 1 - (x >> j & 1)) * step) * weights[e]
                        left += gate * load_wide(state, at ^ mask)
                        right += gate * load_wide(state, (at ^ mask) + size)
                real += flip(left, i)
                imaginary += flip(right, i)
            real, imaginary = numbers[item, 0] * real, numbers[item, 0] * imaginary
            if numbers[item, 2]:
                real += numbers[item, 2] * load_wide(other, at)
                imaginary += numbers[item, 2] * load_wide(other, at + size)
            store(other, at, real)
            store(other, at + size, imaginary)
            d, e2 = numbers[item, 3], numbers[item, 4]
            if d or e2:
                store(result, at, load_wide(result, at) + d * real - e2 * imaginary)
                store(result, at + size, load_wide(result, at + size) + d * imaginary + e2 * real)
