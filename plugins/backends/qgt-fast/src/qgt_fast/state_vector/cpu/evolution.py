"""Kernels that evolve a batch of states."""

import math

import numpy as np

from qgt_core import Array
from qgt_fast.native.simd import (
    cos_sin,
    flip,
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
)

BLOCK = 4096
"""The amplitudes in one task."""
_HOP_BLOCK = 2048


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
    plane: Array,
    other: Array,
    result: Array,
    hops: Array,
    energies: Array,
    numbers: Array,
    worker: int,
    workers: int,
) -> None:
    """One term of a Chebyshev series on real (items, 2**n) planes, for rows (a, b, c, d, e):

        other <- a (H - b) plane + c other;  result += (d + i e) other

    H has ``energies``, unless empty, on its diagonal, and swaps unequal qubits i, j with amplitude
    hops[i, j]. Edges are the outer loop, so that memory is read in long runs.
    """
    size, step, sums = plane.shape[1], lanes(plane), local(plane, _HOP_BLOCK)
    n, bits = lowest(size), lowest(size | _HOP_BLOCK)
    block = (1 << bits) - step
    for task in share(plane.size >> bits, worker, workers):
        item, base = task >> n - bits, task << bits
        for x in range(0, 1 << bits, step):
            diagonal = load(energies, base + x) if energies.size else splat(plane, 0)
            store(sums, x, (diagonal - numbers[item, 1]) * load(plane, base + x))
        for j in range(n):
            for i in range(j):
                mask = (1 << i | 1 << j) & -step
                for side in range(2 if hops[item, j, i] else 0):
                    fixed = (1 << j if side else 1 << i) & mask
                    if (base ^ fixed) & mask & ~block:
                        continue
                    weight = splat(plane, hops[item, j, i])
                    free, offset = block & ~mask, 0
                    if 1 << i >= step:
                        for _ in range(1 << ones(free)):
                            x, offset = fixed & block | offset, offset - free & free
                            store(sums, x, load(sums, x) + weight * load(plane, base + x ^ mask))
                    elif mask or side:
                        weight *= 0.5 - 0.5 * spin(plane, fixed, i) * spin(plane, fixed, j)
                        for _ in range(1 << ones(free)):
                            x, offset = fixed & block | offset, offset - free & free
                            partner = flip(load(plane, base + x ^ mask), i)
                            partner = partner if mask else flip(partner, j)
                            store(sums, x, load(sums, x) + weight * partner)
        scale, kept = splat(plane, numbers[item, 0]), splat(plane, numbers[item, 2])
        for x in range(0, 1 << bits, step):
            store(other, base + x, scale * load(sums, x) + kept * load(other, base + x))
        for part in range(2):
            factor, shift = splat(plane, numbers[item, 3 + part]), size * (item + part)
            for x in range(base, base + (1 << bits if numbers[item, 3 + part] else 0), step):
                store(result, x + shift, load(result, x + shift) + factor * load(other, x))
