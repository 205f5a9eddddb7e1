"""Reusing the memory of large tensors from one epoch to the next.

glibc maps each block above 32 MB afresh and unmaps it when freed, so the kernel must clear every
page of every tensor again. On a large graph that takes longer than the arithmetic.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # The parameters of mallopt(3).
_LARGEST_REUSED = 2**25
_NEVER_RETURN = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
_USUAL = {_MMAP_MAX: 2**16, _MMAP_THRESHOLD: _LARGEST_REUSED, _TRIM_THRESHOLD: 2 * _LARGEST_REUSED}
"""Where glibc's own tuning ends up in a process that uses large arrays."""


@contextmanager
def reusing_memory(tensor_bytes: int) -> Iterator[None]:
    """Keep freed memory until the block ends, if tensors of this size would be mapped afresh."""
    if tensor_bytes < _LARGEST_REUSED // 2 or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, value in _NEVER_RETURN.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in _USUAL.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
