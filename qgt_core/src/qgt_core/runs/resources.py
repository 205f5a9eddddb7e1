"""How much memory and how many threads a job may use."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from qgt_core.errors import InputError, TooLargeError

__all__ = ["available_memory", "format_bytes", "require_memory", "thread_count", "using_threads"]

_ALWAYS_FITS = 2**20
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_MEMORY_FILES = ("memory.max", "memory.limit_in_bytes")
_THREAD_VARIABLES = ("QGT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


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


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups, versions 1 and 2, and all their parents."""
    try:
        lines = _OWN_CGROUPS.read_text("utf-8").splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_CGROUP_ROOT / controllers / part for part in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """The whole numbers in the files, or none if a file is missing or states no limit."""
    try:
        return [int(word) for file in files for word in file.read_text("ascii").split()]
    except (OSError, ValueError):
        return []


@cache
def _cpu_quota() -> float:
    """The cores' worth of time that a container or a batch system allows."""
    quotas = (
        _numbers(group / "cpu.max")
        or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _control_groups("cpu")
    )
    return min((q[0] / q[1] for q in quotas if q and q[0] > 0), default=math.inf)


@cache
def _memory_limit() -> float:
    """The bytes that a container or a batch system allows."""
    files = (g / name for g in _control_groups("memory") for name in _MEMORY_FILES)
    return min((limit for file in files for limit in _numbers(file)), default=math.inf)


def thread_count() -> int:
    """``QGT_THREADS``, else ``OMP_NUM_THREADS``, else the cores this process may keep busy."""
    chosen = positive_setting("QGT_THREADS")
    if chosen is not None:
        return math.ceil(chosen)
    if (openmp := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(1, int(openmp))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _cpu_quota()))


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Limit qgt and the numerical libraries to ``count`` threads inside the block."""
    from threadpoolctl import threadpool_limits

    # Libraries still to be imported read the variables; those already loaded are told directly.
    before = {name: os.environ.get(name) for name in _THREAD_VARIABLES}
    os.environ.update(dict.fromkeys(before, str(count)))
    try:
        with threadpool_limits(count):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def available_memory() -> int:
    """Bytes a job may take: ``QGT_MEMORY_GB``, else what is free under every limit in force."""
    chosen = positive_setting("QGT_MEMORY_GB")
    if chosen is not None:
        return int(chosen * 1e9)
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free = min(psutil.virtual_memory().available, _memory_limit() - used.rss)
    if hasattr(psutil, "RLIMIT_AS"):  # What `ulimit -v` and `ulimit -d` set.
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free = min(free, limit - taken)
    return max(0, int(free))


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
