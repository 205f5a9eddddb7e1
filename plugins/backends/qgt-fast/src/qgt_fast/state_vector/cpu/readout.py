"""Kernels that measure a batch of states. Their sums are in double precision."""

import numpy as np

from qgt_core import Array
from qgt_fast.native.simd import (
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
from qgt_fast.state_vector.cpu.evolution import BLOCK

_HALF = BLOCK // 2
_ACT_BLOCK = 1024
_ACT_FLOATS = 2 * _ACT_BLOCK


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


@helper
def _field(fields: Array, item: int, i: int, x: int, low: int, high: int) -> float:
    """The sum of F_ji z_j(x) over j in low..high-1."""
    field = 0.0
    for j in range(low, high):
        field += fields[item, j, i] * (1 - 2 * (x >> j & 1))
    return field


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
    n, bits, step = lowest(size), lowest(size | _ACT_BLOCK), lanes(zero)
    inner, known, count = lowest(step), -1, 1 << bits
    # h_i is a vector for the qubits in the lanes, plus a number for the block's, plus one more.
    within, middle, upper = local(state, 4096), local(state, 2048), local(state, 64)
    acted = local(state, _ACT_FLOATS)
    for task in share(len(state) << n - bits, worker, workers):
        item, base = task >> n - bits, task << bits
        own, origin = item % len(fields), base + size * item
        for i in range(n):
            if own != known:
                field = zero
                for j in range(inner):
                    field += fields[own, j, i] * spin(zero, 0, j)
                store(within, i * step, field)
                for k in range(count >> inner):
                    middle[64 * k + i] = _field(fields, own, i, k << inner, inner, bits)
            upper[i] = _field(fields, own, i, base, bits, n)
        known = own
        # A few qubits at a time: more streams from memory than that defeat the prefetcher.
        for first in range(inner, n, 4):
            for x in range(0, count, step):
                at, row = origin + x, np.uintp(64 * (x >> inner))
                if first == inner:
                    a, b = load_wide(state, at), load_wide(state, at + size)
                    field = zero if sums.size else load_wide(diagonal, base + x)
                    real, imaginary = field * a, field * b
                    for i in range(inner):
                        field = load_wide(within, i * step) + (middle[row + np.uintp(i)] + upper[i])
                        real, imaginary = real + field * flip(a, i), imaginary + field * flip(b, i)
                else:
                    real, imaginary = load_wide(acted, 2 * x), load_wide(acted, 2 * x + step)
                for i in range(first, min(first + 4, n)):
                    field = load_wide(within, i * step) + (middle[row + np.uintp(i)] + upper[i])
                    real += field * load_wide(state, at ^ 1 << i)
                    imaginary += field * load_wide(state, (at ^ 1 << i) + size)
                store(acted, 2 * x, real)
                store(acted, 2 * x + step, imaginary)
        dot = zero
        for part in range(2):
            for x in range(0, count, step):
                at, value = origin + x + part * size, load_wide(acted, 2 * x + part * step)
                if sums.size:
                    dot += value * load_wide(other, at)
                else:
                    store(other, at, load_wide(other, at) + value)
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
