"""Where independent pieces of work run: in this process unless an executor plugin is active."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class Executor(ABC):
    """A plugin of kind "executor". Functions, items and values must be picklable."""

    @property
    @abstractmethod
    def workers(self) -> int:
        """How many pieces run at once."""

    @abstractmethod
    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        """``function(item)`` for each item, in order. A piece may be run more than once."""

    def close(self) -> None:  # noqa: B027
        """Release connections."""


class InProcess(Executor):
    """The default: one piece after another, here."""

    workers = 1

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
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
