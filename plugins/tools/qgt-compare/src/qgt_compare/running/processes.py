"""joblib's worker processes, each with one thread: small fits do not gain from more."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext, suppress
from pathlib import Path

import joblib
import psutil

from qgt_core import QgtError
from qgt_core.cache import current_cache, using_cache
from qgt_core.executors import Executor
from qgt_core.runs.resources import available_memory, using_threads


def _follow(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(parent).status() != psutil.STATUS_ZOMBIE:
            threading.Event().wait(0.5)
    os._exit(1)


@functools.cache
def _start(parent: int) -> None:
    """A killed command cannot stop its workers, so each watches it."""
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()


def _run[Item, Value](
    function: Callable[[Item], Value], item: Item, parent: int, memory: float, cache: Path | None
) -> Value:
    if os.getpid() != parent:
        _start(parent)
        os.environ["QGT_MEMORY_GB"] = str(memory / 1e9)
    with using_threads(1), nullcontext() if cache is None else using_cache(cache):
        return function(item)


class LocalProcesses(Executor):
    """Workers share the free memory equally, and end with this process however it ends."""

    def __init__(self, workers: int) -> None:
        self._workers = workers

    @property
    def workers(self) -> int:
        return self._workers

    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> Iterator[Value]:
        shared = os.getpid(), available_memory() / self.workers, current_cache().folder
        pool = joblib.Parallel(self.workers, return_as="generator", batch_size=1, max_nbytes=None)
        try:
            yield from pool(joblib.delayed(_run)(function, item, *shared) for item in items)
        except BrokenProcessPool:
            raise QgtError(
                "A worker process died, probably for lack of memory. Run the command again with "
                "--threads 1 to resume."
            ) from None
