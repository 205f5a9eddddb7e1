"""Worker processes on this machine, each with one thread: small fits do not gain from more."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from qgt_core import QgtError
from qgt_core.cache import current_cache, using_cache
from qgt_core.executors import Executor, Item, Value
from qgt_core.runs.resources import available_memory


def _follow_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


def _start(memory: float) -> None:
    for prefix in ("QGT", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM"):
        os.environ[f"{prefix}_THREADS"] = "1"
    os.environ["QGT_MEMORY_GB"] = str(memory / 1e9)
    threadpool_limits(1)
    signal.signal(signal.SIGINT, lambda *_: os._exit(1))
    threading.Thread(target=_follow_parent, daemon=True).start()


def _run(function: Callable[[Item], Value], cache: Path | None, item: Item) -> Value:
    with nullcontext() if cache is None else using_cache(cache):
        return function(item)


class LocalProcesses(Executor):
    """Workers share the free memory equally, and end with this process however it ends."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(workers, context, _start, (available_memory() / workers,))

    @property
    def workers(self) -> int:
        return self._workers

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        try:
            yield from self._pool.map(partial(_run, function, current_cache().folder), items)
        except BrokenProcessPool:
            raise QgtError(
                "A worker process died, probably for lack of memory. Run the command again with "
                "--threads 1 to resume."
            ) from None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
