"""Reuses the memory of mid-sized states, since mapping fresh pages does not scale with threads."""

import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from qgt_core import Array
from qgt_fast.native.simd import aligned_empty

_SMALLEST, _LARGEST = 2**20, 2**26

SPARE: deque[Array] = deque(maxlen=4)
"""The last buffers to be released: 268 MB at most."""


def recycled_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """An aligned, uninitialised array, whose memory is kept once it and all its views are gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _SMALLEST <= size <= _LARGEST:
        return aligned_empty(shape, dtype)
    raw = _take(size)
    flat = np.frombuffer(raw.data, dtype)  # Over a memoryview, so that views refer to this array.
    weakref.finalize(flat, SPARE.append, raw)
    return flat.reshape(shape)


def _take(size: int) -> Array:
    with suppress(IndexError):  # Another thread took the last.
        for _ in range(len(SPARE)):
            if len(raw := SPARE.popleft()) == size:
                return raw
            SPARE.append(raw)
    return aligned_empty((size,), np.uint8)
