"""How much memory and how many threads a job may use."""

import math
import os
from pathlib import Path

from qgt_core.errors import InputError, TooLargeError

_ALWAYS_FITS = 2**20
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def positive_setting(variable: str) -> float | None:
    """The number in an environment variable, or None where it is unset."""
    text = os.environ.get(variable)
    if not text:
        return None
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(f"{variable} must be a positive number, not {text!r}.")
    return value


def thread_count() -> int:
    """``QGT_THREADS``, else ``OMP_NUM_THREADS``, else the cores this process may run on."""
    chosen = positive_setting("QGT_THREADS")
    if chosen is not None:
        return math.ceil(chosen)
    if (openmp := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(1, int(openmp))
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def available_memory() -> int:
    """Bytes a job may take: ``QGT_MEMORY_GB``, else what the machine or container has free."""
    chosen = positive_setting("QGT_MEMORY_GB")
    if chosen is not None:
        return int(chosen * 1e9)
    import psutil

    free = psutil.virtual_memory().available
    if _CGROUP_LIMIT.exists() and (limit := _CGROUP_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def format_bytes(size: float) -> str:
    """A size for a message, such as ``3.2 GB``."""
    if size >= 1e18:
        return f"about 10^{math.log10(size):.0f} bytes"
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def require_memory(size: float, what: str, way_out: str) -> None:
    """Refuse a job that needs ``size`` bytes unless that much is free. Call before allocating."""
    if size > _ALWAYS_FITS and size > (free := available_memory()):
        raise TooLargeError(
            f"{what} needs {format_bytes(size)} of memory, but {format_bytes(free)} is free. "
            f"{way_out}"
        )
