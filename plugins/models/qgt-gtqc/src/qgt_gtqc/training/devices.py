"""Where a network runs: on which device, in which precision, on how many threads.

A small network's operations are too short for torch to spread them over cores with any gain, so
each thread takes a share of the graphs through the whole network instead.
"""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from qgt_core import InputError, TooLargeError
from qgt_core.executors import thread_map
from qgt_core.runs.resources import format_bytes, require_memory, thread_count

_CACHE_LIMITS = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
_WORK_FOR_A_THREAD = 300 * 64**2
_MOST_SHARES = 4  # Beyond this the threads only queue for the interpreter.


def choose_device(name: str | None) -> torch.device:
    """The named device; by default this rank's GPU where there is one, otherwise the CPU."""
    if name in (None, "cuda") and torch.cuda.is_available():  # Ranks share GPUs if they are more.
        return torch.device(
            "cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        )
    try:
        if torch.device(name or "cpu").type not in ("cpu", "cuda"):
            raise RuntimeError("GTQC runs on cpu and cuda only")
        return torch.empty(0, device=name or "cpu").device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot use device {name!r}: {reason}. Try --device cpu.") from None


def require_device_memory(device: torch.device, size: float, what: str, way_out: str) -> None:
    """Refuse a job that needs ``size`` bytes on this device unless that much is free there."""
    if device.type == "cpu":
        return require_memory(size, what, way_out)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if size > (free := torch.cuda.mem_get_info(device)[0] + cached):
        raise TooLargeError(
            f"{what} needs {format_bytes(size)} on {device}, but {format_bytes(free)} is free. "
            f"{way_out} Or try --device cpu."
        )


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a CPU that multiplies bfloat16 natively. Others would be slower with it."""
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available() or not native():
        return False
    # oneDNN keeps 1,024 compiled products, fewer than an epoch uses, and compiling them again takes
    # all of the gain. It reads its limit from the environment once, at its first product.
    unset = [name for name in _CACHE_LIMITS if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "4096"))
    torch.ones(64, 64, dtype=torch.bfloat16).matrix_power(2)
    for name in unset:
        del os.environ[name]
    return True


@contextmanager
def torch_threads(most: int) -> Iterator[None]:
    """Hold torch to at most this many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, most))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def spread_over_threads[Item, Value](
    function: Callable[[Item], Value], items: Sequence[Item], device: torch.device
) -> list[Value]:
    """``function`` of each item, with the CPU's threads divided among the items."""
    threads = min(thread_count(), torch.get_num_threads())
    workers = min(threads, _MOST_SHARES, len(items)) if device.type == "cpu" else 1
    with torch_threads(threads // workers):
        return list(thread_map(function, items, workers))


def useful_threads(nodes: float, width: int) -> int:
    """How many of torch's threads a batch with so many nodes can keep busy."""
    return int(np.clip(nodes * width**2 / _WORK_FOR_A_THREAD, 1, torch.get_num_threads()))


def share_count(threads: int, graphs: float) -> int:
    """Into how many shares these threads should cut batches of so many graphs."""
    return int(np.clip(graphs, 1, min(threads, _MOST_SHARES)))
