"""Matrices stored as strips of WIDTH columns.

A matrix M is an array (columns / WIDTH, rows, WIDTH) that holds M[i, j] at
[j // WIDTH, i, j % WIDTH]. Both sides are padded to a multiple of WIDTH.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array
from qgt_graphqntk.kernel.native.vectors import WIDTH


class PaddedCsr(NamedTuple):
    """A sparse matrix in compressed rows, padded with empty rows to a multiple of WIDTH."""

    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: Any) -> "PaddedCsr":
        """From a scipy CSR array."""
        starts = padded(matrix.indptr[1:].astype(np.uint32), matrix.indptr[-1])
        return cls(np.append(np.uint32(0), starts), matrix.indices.astype(np.uint32), matrix.data)


def padded(values: Array, fill: Any = 0) -> Array:
    """``values`` with its last axis filled up to a multiple of WIDTH."""
    count = values.shape[-1]
    result = np.full((*values.shape[:-1], count + -count % WIDTH), fill, values.dtype)
    result[..., :count] = values
    return result


def to_dense(strips: Array) -> Array:
    """The matrix in the usual layout, padding included."""
    return strips.transpose(1, 0, 2).reshape(strips.shape[1], -1)


def fill_strips(strips: Array, matrix: Array) -> None:
    """Write a matrix into strips, with zeros as padding."""
    height, (whole, rest) = len(matrix), divmod(matrix.shape[1], WIDTH)
    strips[:, height:] = strips[whole:] = 0
    strips[:whole, :height] = matrix[:, : whole * WIDTH].reshape(height, -1, WIDTH).swapaxes(0, 1)
    strips[whole:, :height, :rest] = matrix[:, whole * WIDTH :]


def entries(strips: Array, rows: Array, columns: Array) -> Array:
    """M[rows, columns]."""
    return strips[columns // WIDTH, rows, columns % WIDTH]


_kept = threading.local()


class Workspace:
    """Reusable buffers that start on a cache line. Fresh pages would cost more than the work.

    A thread keeps its buffers of up to 4 MB for its next workspace, so it runs one pair at a time.
    """

    def __init__(self) -> None:
        self._buffers: dict[Any, Array] = dict(vars(_kept))

    def strips(self, name: Any, rows: int, columns: int) -> Array:
        """An uninitialised matrix that lasts until ``name`` is asked for again."""
        count, height = -(-columns // WIDTH), rows + -rows % WIDTH
        size, buffer = count * height * WIDTH, self._buffers.get(name)
        if buffer is None or len(buffer) < size:
            memory = np.empty(size + size // 8 + 8)
            self._buffers[name] = buffer = memory[-memory.ctypes.data % 64 // 8 :]
            if buffer.nbytes <= 2**22:
                vars(_kept)[name] = buffer
        return np.ndarray((count, height, WIDTH), float, buffer)
