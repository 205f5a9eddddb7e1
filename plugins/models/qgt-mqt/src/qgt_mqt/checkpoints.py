"""Saving the state of a long loop now and then, so that a killed run continues where it was."""

import time
from collections.abc import Callable

from qgt_core.cache import Arrays, content_key, current_cache

INTERVAL_SECONDS = 3.0
_KIND = "mqt-checkpoint"


class Checkpoint:
    """One loop's state in the current cache, under everything that determines its course."""

    def __init__(self, *inputs: object) -> None:
        self._cache, self._key, self._saved = (
            current_cache(),
            content_key(*inputs),
            time.monotonic(),
        )

    def then(self, stage: str) -> "Checkpoint":
        """The checkpoint of a loop that follows from this one."""
        return Checkpoint(self._key, stage)

    def load(self) -> Arrays | None:
        return self._cache.get(_KIND, self._key)

    def save(self, state: Callable[[], Arrays], *, now: bool = False) -> None:
        """Store ``state()`` if the last one is old enough."""
        if now or time.monotonic() - self._saved >= INTERVAL_SECONDS:
            self._cache.put(_KIND, self._key, state())
            self._saved = time.monotonic()

    def discard(self) -> None:
        self._cache.discard(_KIND, self._key)
