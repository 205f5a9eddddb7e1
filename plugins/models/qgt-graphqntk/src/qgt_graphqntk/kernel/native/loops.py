"""The sum and the ReLU layers, on matrices stored as strips. No index is checked."""

from typing import Any

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial

from qgt_core import Array
from qgt_core.runs.compiling import compiled
from qgt_graphqntk.kernel.native.strips import PaddedCsr, Workspace
from qgt_graphqntk.kernel.native.vectors import (
    SQUARE,
    WIDTH,
    copysign,
    filled,
    load,
    minimum,
    polynomial,
    root_of_product,
    store,
    transpose_square,
)

# arccos(x) / (pi sqrt(1 - x^2)) on [0, 1] as a polynomial in 1 - x, within 2e-11.
_arc = polynomial(
    Chebyshev.interpolate(lambda gap: 1 / np.sinc(np.arccos(1 - gap) / np.pi), 13, domain=[0, 1])
    .convert(kind=Polynomial)
    .coef.astype(float)
    / np.pi
)

# arccos turns a rounding error of 1e-16 below 1 into 1e-8, so such correlations count as 1.
_SNAP = 1 + 1e-14

TO_CORRELATION, TO_TANGENT, GAIN = range(3)
"""A node's factors in a ReLU layer. They take S to a correlation, the incoming T to the scale of
the outgoing one, and a correlation to that scale. An entry uses its row's times its column's."""

KEEP, TAKE = range(2)
"""A node's factors in a blend: for the target, and for the source."""

loop = compiled(nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
"""Compiles a function that makes no arrays. Without reference counts that takes half as long."""


@njit(inline="always")
def _combination(starts: Array, columns: Array, values: Array, row: int, x: Array, at: int) -> Any:
    """One row of a sparse matrix times the strip of ``x`` that starts at the offset ``at``."""
    total = filled(0.0)
    for k in range(starts[row], starts[row + 1]):
        total = total + values[k] * load(x, at + np.intp(columns[k]) * WIDTH)
    return total


@loop
def _sandwich(
    left_starts: Array,
    left_columns: Array,
    left_values: Array,
    matrix: Array,
    right_starts: Array,
    right_columns: Array,
    right_values: Array,
    halfway: Array,
    out: Array,
) -> None:
    count, height, _ = matrix.shape
    spare = count * WIDTH * WIDTH  # Where rows wait, at the end of halfway, to be transposed.
    for s in range(len(out)):
        # halfway <- (WIDTH rows of left @ matrix).T
        for strip in range(count):
            for first in range(0, WIDTH, SQUARE):
                for k in range(SQUARE):
                    row, at = s * WIDTH + first + k, strip * height * WIDTH
                    total = _combination(left_starts, left_columns, left_values, row, matrix, at)
                    store(halfway, spare + k * WIDTH, total)
                for k in range(0, WIDTH, SQUARE):
                    transpose_square(
                        halfway, spare + k, halfway, (strip * WIDTH + k) * WIDTH + first
                    )
        # out's strip <- right @ halfway
        for row in range(out.shape[1]):
            total = _combination(right_starts, right_columns, right_values, row, halfway, 0)
            store(out, (s * out.shape[1] + row) * WIDTH, total)


def sandwich(
    left: PaddedCsr, matrix: Array, right: PaddedCsr, space: Workspace, name: Any
) -> Array:
    """The transpose of ``left @ matrix @ right.T``, in the buffer ``name``.

    It is made one strip at a time, so that the half-way product stays in cache.
    """
    out = space.strips(name, len(right.starts) - 1, len(left.starts) - 1)
    halfway = space.strips("halfway", len(matrix) * WIDTH + SQUARE, WIDTH)
    _sandwich(*left, matrix, *right, halfway, out)
    return out


@njit(inline="always")
def _relu(correlation: Any) -> tuple[Any, Any]:
    """The correlation after a wide ReLU layer, and that of the layer's derivative."""
    size = minimum(copysign(correlation, 1.0), 1.0)
    gap = 1.0 - size
    sine = root_of_product(gap, 1.0 + size)
    derivative = 0.5 + copysign(0.5 - sine * _arc(gap), correlation)
    return copysign(size, correlation) * derivative + sine * (1 / np.pi), derivative


@loop
def relu_layers(
    covariance: Array, source: Array, tangent: Array, rows: Array, columns: Array, layers: int
) -> None:
    """Apply the layers to ``covariance`` in place, and to ``source`` into ``tangent``.

    ``rows`` and ``columns`` hold each node's TO_CORRELATION, TO_TANGENT and GAIN.
    """
    count, height, _ = covariance.shape
    width = count * WIDTH
    for strip in range(count):
        to_correlation = TO_CORRELATION * width + strip * WIDTH
        to_tangent, to_gain = TO_TANGENT * width + strip * WIDTH, GAIN * width + strip * WIDTH
        for first in range(0, height, WIDTH):
            for layer in range(layers):
                for row in range(first, first + WIDTH):
                    at = (strip * height + row) * WIDTH
                    if layer:
                        s, t = load(covariance, at) * _SNAP, load(tangent, at)
                    else:
                        s = load(covariance, at) * (rows[TO_CORRELATION, row] * _SNAP)
                        s = s * load(columns, to_correlation)
                        t = load(source, at) * rows[TO_TANGENT, row] * load(columns, to_tangent)
                    s, derivative = _relu(s)
                    gain = rows[GAIN, row] * load(columns, to_gain)
                    store(covariance, at, s)
                    store(tangent, at, t * derivative + s * gain)


@loop
def doubled_layers(source: Array, out: Array, rows: Array, columns: Array, layers: int) -> None:
    """The layers of the released program's third matrix, which double each correlation first."""
    count, height, _ = source.shape
    for strip in range(count):
        for first in range(0, height, WIDTH):
            for layer in range(layers):
                for row in range(first, first + WIDTH):
                    at = (strip * height + row) * WIDTH
                    if layer:
                        y = load(out, at)
                    else:
                        y = load(source, at) * rows[row] * load(columns, strip * WIDTH)
                    store(out, at, _relu(y * (2 * _SNAP))[0])


@loop
def blend(target: Array, source: Array, rows: Array, columns: Array) -> None:
    """A weighted sum into ``target``. ``rows`` and ``columns`` hold KEEP and TAKE."""
    count, height, _ = target.shape
    for strip in range(count):
        keep = load(columns, (KEEP * count + strip) * WIDTH)
        take = load(columns, (TAKE * count + strip) * WIDTH)
        for row in range(height):
            at = (strip * height + row) * WIDTH
            kept = load(target, at) * rows[KEEP, row] * keep
            store(target, at, kept + load(source, at) * rows[TAKE, row] * take)
