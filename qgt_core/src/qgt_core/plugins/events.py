"""Sending events to the listeners, and listening for a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qgt_core.plugins.registry import registry


def hooks() -> Any:
    """The callers: ``hooks().qgt_epoch_finished(model=..., epoch=..., metrics=...)``."""
    return registry.listeners.hook


@contextmanager
def listening(listener: object) -> Iterator[None]:
    """Send events to ``listener`` inside the block."""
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
