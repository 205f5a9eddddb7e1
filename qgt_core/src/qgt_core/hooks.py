"""Events with many listeners, carried by pluggy.

A listener is an object or module with methods marked ``@hookimpl``. Name it in the entry-point
group ``qgt.hooks``, or attach it for a while with :func:`listening`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from qgt_core.registry import Registry

hookspec = pluggy.HookspecMarker("qgt")
hookimpl = pluggy.HookimplMarker("qgt")


class Hooks:
    """Every hook. A listener may leave out the arguments that it does not need."""

    @hookspec
    def qgt_register(self, registry: "Registry") -> None:
        """Add Hamiltonians, aggregators or any other plugin with ``registry.register``."""

    @hookspec
    def qgt_run_started(self, model: str, settings: dict[str, Any]) -> None:
        """Training begins."""

    @hookspec
    def qgt_epoch_finished(self, model: str, epoch: int, metrics: dict[str, float]) -> None:
        """An epoch has ended."""

    @hookspec
    def qgt_run_finished(self, model: str, metrics: dict[str, Any]) -> None:
        """Training has ended."""

    @hookspec
    def qgt_progress(self, task: str, done: int, total: int, note: str) -> None:
        """A long task has advanced. The last call has ``done == total``."""


def hooks() -> Any:
    """The callers: ``hooks().qgt_epoch_finished(model=..., epoch=..., metrics=...)``."""
    from qgt_core.registry import registry

    return registry.listeners.hook


@contextmanager
def listening(listener: object) -> Iterator[None]:
    """Send events to ``listener`` inside the block."""
    from qgt_core.registry import registry

    registry.listeners.register(listener)
    try:
        registry.listeners.check_pending()
        yield
    finally:
        registry.listeners.unregister(listener)


class Progress:
    """Report a task: ``with Progress("folds", 10) as progress: ... progress.advance()``."""

    def __init__(self, task: str, total: int) -> None:
        self.task, self.total, self.done = task, total, 0

    def advance(self, amount: int = 1, note: str = "") -> None:
        self.done += amount
        hooks().qgt_progress(task=self.task, done=self.done, total=self.total, note=note)

    def __enter__(self) -> "Progress":
        self.advance(0)
        return self

    def __exit__(self, *_: object) -> None:
        if self.done < self.total:
            self.total = self.done
            self.advance(0)
