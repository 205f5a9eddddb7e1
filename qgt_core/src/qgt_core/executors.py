"""Where independent pieces of work run: in this process unless an executor plugin is active."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial

from qgt_core.cache import Arrays, current_cache
from qgt_core.runs.resources import thread_count

__all__ = [
    "Executor",
    "InProcess",
    "current_executor",
    "resumable_map",
    "thread_map",
    "using_executor",
]


class Executor(ABC):
    """A plugin of kind "executor". Functions, items and values must be picklable."""

    @property
    @abstractmethod
    def workers(self) -> int:
        """How many pieces run at once."""

    @abstractmethod
    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> Iterator[Value]:
        """``function(item)`` for each item, in order. A piece may be run more than once."""

    def close(self) -> None:  # noqa: B027
        """Release connections."""


class InProcess(Executor):
    """The default: one piece after another, here."""

    workers = 1

    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> Iterator[Value]:
        return map(function, items)


_active: ContextVar[Executor | None] = ContextVar("executor", default=None)


def current_executor() -> Executor:
    """The executor of the innermost :func:`using_executor` block, else the in-process one."""
    return _active.get() or InProcess()


@contextmanager
def using_executor(executor: Executor) -> Iterator[Executor]:
    """Spread work over ``executor`` inside the block, and close it afterwards."""
    token = _active.set(executor)
    try:
        yield executor
    finally:
        _active.reset(token)
        executor.close()


def thread_map[Item, Value](
    function: Callable[[Item], Value], items: Sequence[Item], workers: int | None = None
) -> Iterator[Value]:
    """``function(item)`` for each item, in order, on threads: for work that releases the GIL.

    The threads see the caller's cache. An error or Ctrl-C drops the items not yet begun.
    """
    workers = min(workers or thread_count(), len(items))
    if workers < 2:
        yield from map(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    context, pool = copy_context(), ThreadPoolExecutor(workers)
    try:
        yield from pool.map(lambda item: context.copy().run(function, item), items)
    finally:
        pool.shutdown(cancel_futures=True)


def _timed[Item](function: Callable[[Item], Arrays], item: Item) -> tuple[Arrays, float]:
    start = time.perf_counter()
    return function(item), time.perf_counter() - start


def resumable_map[Item](
    function: Callable[[Item], Arrays],
    items: Sequence[Item],
    kind: str,
    keys: Sequence[str | None],
    executor: Executor | None = None,
) -> Iterator[Arrays]:
    """``function(item)`` for each item, in order: from the current cache, else from the executor.

    Each piece is stored as it arrives, unless its key is None. Workers need no shared disk.
    """
    cache, timed = current_cache(), partial(_timed, function)
    held = [key is not None and cache.holds(kind, key) for key in keys]
    absent = [item for item, stored in zip(items, held, strict=True) if not stored]
    fresh = (executor or current_executor()).map(timed, absent)
    for item, key, stored in zip(items, keys, held, strict=True):
        arrays = cache.get(kind, key) if key and stored else None
        if arrays is None:
            arrays, seconds = timed(item) if stored else next(fresh)
            if key is not None:
                cache.offer(kind, key, arrays, seconds)
        yield arrays
