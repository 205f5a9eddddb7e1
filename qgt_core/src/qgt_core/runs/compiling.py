"""Compiling with numba, for the plugins that depend on it."""

from collections.abc import Callable
from typing import Any

__all__ = ["compiled"]


def compiled(**options: Any) -> Callable[[Any], Any]:
    """``numba.njit(**options)``, with the machine code kept on disk wherever that is possible."""
    import numba

    def decorate(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # No folder is writable, as in many containers.
            return numba.njit(**options)(function)

    return decorate
