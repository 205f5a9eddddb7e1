"""Threads that wait for the next kernel, for sharing one state.

An evolution calls hundreds of kernels that take under a millisecond each, and all threads must
end one before the next starts. Core's ``thread_map``, which serves everything else, starts new
threads for each call.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any


class _Helper(threading.Thread):
    """Runs one call at a time, and answers with (its result, its error)."""

    def __init__(self) -> None:
        super().__init__(name="qgt-fast", daemon=True)
        self.calls: SimpleQueue[tuple[Callable[[int], Any], int]] = SimpleQueue()
        self.answers: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self.cores: set[int] = set()
        self.start()

    def run(self) -> None:
        while True:
            self.answers.put(self._answer(*self.calls.get()))

    @staticmethod
    def _answer(work: Callable[[int], Any], worker: int) -> tuple[Any, BaseException | None]:
        try:
            return work(worker), None
        except BaseException as error:
            return None, error

    def confine(self, cores: set[int]) -> None:
        """Run only on these cores, where the system allows that."""
        if cores and cores != self.cores:
            self.cores = cores
            with suppress(OSError):
                os.sched_setaffinity(self.native_id or 0, cores)


@cache
def _idle(process: int) -> list[_Helper]:
    """Keyed by process, since a forked child inherits no threads."""
    return []


@cache
def _libc() -> Any:
    return ctypes.PyDLL(None)


def _other_cores() -> set[int]:
    """Linux often wakes a thread on the waker's core, and a kernel ends before it is moved."""
    if not hasattr(os, "sched_getaffinity"):
        return set()
    return os.sched_getaffinity(0) - {_libc().sched_getcpu()}


def spread[T](work: Callable[[int], T], workers: int) -> list[T]:
    """``[work(0), ..., work(workers - 1)]``, run at once; the first on the calling thread."""
    if workers == 1:
        return [work(0)]
    idle, cores, helpers = _idle(os.getpid()), _other_cores(), []
    for worker in range(1, workers):
        try:
            helpers.append(idle.pop())
        except IndexError:
            helpers.append(_Helper())
        helpers[-1].confine(cores)
        helpers[-1].calls.put((work, worker))
    try:
        first = work(0)
    finally:
        answers = [helper.answers.get() for helper in helpers]
        idle.extend(helpers)
    for _, error in answers:
        if error is not None:
            raise error
    return [first, *(result for result, _ in answers)]
