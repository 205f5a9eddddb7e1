"""One pool of threads for the kernels, which release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

T = TypeVar("T")

_MOST_THREADS = 1024


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits no threads. They start on demand."""
    return ThreadPoolExecutor(_MOST_THREADS, "qgt-fast")


def spread(work: Callable[[int], T], workers: int) -> list[T]:
    """``[work(0), ..., work(workers - 1)]``, run at once; the first on the calling thread."""
    if workers == 1:
        return [work(0)]
    others = [_pool(os.getpid()).submit(work, worker) for worker in range(1, workers)]
    try:
        first = work(0)
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]


def drain(work: Callable[[T], None], tasks: Sequence[T], workers: int) -> None:
    """Do every task, each by the next free worker. An error or Ctrl-C drops those not begun."""
    waiting = iter(tasks)

    def run(_: int) -> None:
        try:
            for task in waiting:
                work(task)
        finally:
            deque(waiting, maxlen=0)

    spread(run, max(1, min(workers, len(tasks))))
