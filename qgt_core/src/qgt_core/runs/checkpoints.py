"""Saving the state of a long loop now and then, so that a killed run continues where it was."""

import copy
import time
from collections.abc import Callable
from typing import Self

from qgt_core.cache import Arrays, content_key, current_cache, pinned_source

__all__ = ["Checkpoint"]

SECONDS_BETWEEN = 3.0
_KIND = "checkpoints"


class Checkpoint:
    """One loop's state in the current cache, under everything that decides its course.

    Args:
        owner: The class whose code runs the loop. Nothing is kept unless it is ``cacheable``.
        inputs: Data, settings and seeds, in a form that ``content_key`` takes. If one is None
            because it cannot be pinned down, pass ``owner=None``.
    """

    def __init__(self, owner: type | None, *inputs: object) -> None:
        self._cache, self._saved = current_cache(), time.monotonic()
        source = None if owner is None or self._cache.folder is None else pinned_source(owner)
        self._key = source and content_key(source, inputs)

    def then(self, *stage: object) -> Self:
        """The checkpoint of a loop that follows from this one."""
        following = copy.copy(self)
        following._key = self._key and content_key(self._key, stage)
        following._saved = time.monotonic()
        return following

    def load(self) -> Arrays | None:
        """The last saved state, if there is one."""
        return self._cache.get(_KIND, self._key) if self._key else None

    def save(self, state: Callable[[], Arrays], *, now: bool = False) -> None:
        """Store ``state()`` if the last one is a few seconds old, or ``now``."""
        if self._key and (now or time.monotonic() - self._saved >= SECONDS_BETWEEN):
            self._cache.put(_KIND, self._key, state())
            self._saved = time.monotonic()

    def discard(self) -> None:
        """Forget the state, when the loop has finished."""
        if self._key:
            self._cache.discard(_KIND, self._key)
