"""The compiled steps of the recursion, on matrices stored as panels.

A matrix M is an array (columns / LANES, rows, LANES) that holds M[i, j] at
[j // LANES, i, j % LANES]. Both sides are padded to a multiple of LANES.
"""

import threading
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial

from qgt_core import Array
from qgt_graphqntk.lanes import (
    LANES,
    SQUARE,
    copysign,
    filled,
    load,
    minimum,
    polynomial,
    root_of_product,
    store,
    transpose_square,
    unmanaged,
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

_compiled = unmanaged()


class Rows(NamedTuple):
    """A sparse matrix in compressed rows, padded with empty rows to a multiple of LANES."""

    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        """From a scipy CSR array."""
        starts = padded(matrix.indptr[1:].astype(np.uint32), matrix.indptr[-1])
        return cls(np.append(np.uint32(0), starts), matrix.indices.astype(np.uint32), matrix.data)


def padded(values: Array, fill: Any = 0) -> Array:
    """``values`` with its last axis filled up to a multiple of LANES."""
    count = values.shape[-1]
    result = np.full((*values.shape[:-1], count + -count % LANES), fill, values.dtype)
    result[..., :count] = values
    return result


def to_dense(panels: Array) -> Array:
    """The matrix in the usual layout, padding included."""
    return panels.transpose(1, 0, 2).reshape(panels.shape[1], -1)


def fill_panels(panels: Array, matrix: Array) -> None:
    """Write a matrix into panels, with zeros as padding."""
    panels[:, len(matrix) :] = 0
    panels[:, : len(matrix)] = padded(matrix).reshape(len(matrix), -1, LANES).transpose(1, 0, 2)


def entries(panels: Array, rows: Array, columns: Array) -> Array:
    """M[rows, columns]."""
    return panels[columns // LANES, rows, columns % LANES]


_kept = threading.local()


class Workspace:
    """Reusable buffers that start on a cache line. Fresh pages would cost more than the work.

    A thread keeps its buffers of up to 4 MB for its next workspace, so it runs one pair at a time.
    """

    def __init__(self) -> None:
        self._buffers: dict[Any, Array] = dict(vars(_kept))

    def panels(self, name: Any, rows: int, columns: int) -> Array:
        """An uninitialised matrix that lasts until ``name`` is asked for again."""
        count, height = -(-columns // LANES), rows + -rows % LANES
        size, buffer = count * height * LANES, self._buffers.get(name)
        if buffer is None or len(buffer) < size:
            memory = np.empty(size + size // 8 + 8)
            self._buffers[name] = buffer = memory[-memory.ctypes.data % 64 // 8 :]
            if buffer.nbytes <= 2**22:
                vars(_kept)[name] = buffer
        return np.ndarray((count, height, LANES), float, buffer)


@njit(inline="always")
def _combination(starts: Array, columns: Array, values: Array, row: int, x: Array, at: int) -> Any:
    total = filled(0.0)
    for k in range(starts[row], starts[row + 1]):
        total = total + values[k] * load(x, at + np.intp(columns[k]) * LANES)
    return total


@_compiled
def _sandwich(
    left_starts: Array,
    left_columns: Array,
    left_values: Array,
    matrix: Array,
    right_starts: Array,
    right_columns: Array,
    right_values: Array,
    strip: Array,
    out: Array,
) -> None:
    count, height, _ = matrix.shape
    spare = count * LANES * LANES
    for s in range(len(out)):
        for panel in range(count):
            for first in range(0, LANES, SQUARE):
                for k in range(SQUARE):
                    row, at = s * LANES + first + k, panel * height * LANES
                    total = _combination(left_starts, left_columns, left_values, row, matrix, at)
                    store(strip, spare + k * LANES, total)
                for k in range(0, LANES, SQUARE):
                    transpose_square(strip, spare + k, strip, (panel * LANES + k) * LANES + first)
        for row in range(out.shape[1]):
            total = _combination(right_starts, right_columns, right_values, row, strip, 0)
            store(out, (s * out.shape[1] + row) * LANES, total)


def sandwich(left: Rows, matrix: Array, right: Rows, space: Workspace, name: Any) -> Array:
    """The transpose of ``left @ matrix @ right.T``, in the buffer ``name``.

    It is made one strip of LANES rows at a time, so that the half-way product stays in cache.
    """
    out = space.panels(name, len(right.starts) - 1, len(left.starts) - 1)
    strip = space.panels("strip", len(matrix) * LANES + SQUARE, LANES)
    _sandwich(*left, matrix, *right, strip, out)
    return out


@njit(inline="always")
def _relu(correlation: Any) -> tuple[Any, Any]:
    """The correlation after a wide ReLU layer, and that of the layer's derivative."""
    size = minimum(copysign(correlation, 1.0), 1.0)
    gap = 1.0 - size
    sine = root_of_product(gap, 1.0 + size)
    derivative = 0.5 + copysign(0.5 - sine * _arc(gap), correlation)
    return copysign(size, correlation) * derivative + sine * (1 / np.pi), derivative


@_compiled
def relu_layers(
    covariance: Array, source: Array, tangent: Array, rows: Array, columns: Array, layers: int
) -> None:
    """Apply the layers to ``covariance`` in place, and to ``source`` into ``tangent``.

    ``rows`` and ``columns`` hold three factors for each node: one turns the covariance into a
    correlation, one rescales ``source``, and one takes a correlation to the tangent's scale.
    """
    count, height, _ = covariance.shape
    width = count * LANES
    for panel in range(count):
        lanes = panel * LANES
        for first in range(0, height, LANES):
            for layer in range(layers):
                for row in range(first, first + LANES):
                    at = (panel * height + row) * LANES
                    if layer:
                        s, t = load(covariance, at) * _SNAP, load(tangent, at)
                    else:
                        s = load(covariance, at) * (rows[0, row] * _SNAP) * load(columns, lanes)
                        t = load(source, at) * rows[1, row] * load(columns, width + lanes)
                    s, derivative = _relu(s)
                    gain = rows[2, row] * load(columns, 2 * width + lanes)
                    store(covariance, at, s)
                    store(tangent, at, t * derivative + s * gain)


@_compiled
def doubled_layers(source: Array, out: Array, rows: Array, columns: Array, layers: int) -> None:
    """The layers of the released program's third matrix, which double each correlation first."""
    count, height, _ = source.shape
    for panel in range(count):
        for first in range(0, height, LANES):
            for layer in range(layers):
                for row in range(first, first + LANES):
                    at = (panel * height + row) * LANES
                    if layer:
                        y = load(out, at)
                    else:
                        y = load(source, at) * rows[row] * load(columns, panel * LANES)
                    store(out, at, _relu(y * (2 * _SNAP))[0])


@_compiled
def blend(target: Array, source: Array, rows: Array, columns: Array) -> None:
    """A weighted sum into ``target``. Each node has one factor for it and one for ``source``."""
    count, height, _ = target.shape
    for panel in range(count):
        keep, take = load(columns, panel * LANES), load(columns, (count + panel) * LANES)
        for row in range(height):
            at = (panel * height + row) * LANES
            kept = load(target, at) * rows[0, row] * keep
            store(target, at, kept + load(source, at) * rows[1, row] * take)
