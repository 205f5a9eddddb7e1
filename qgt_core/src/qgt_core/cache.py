"""A content-addressed store of finished pieces of work. It is how long commands resume.

The ``qgt`` command turns it on; library calls use it only inside :func:`using_cache`.
"""

import hashlib
import os
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from qgt_core.errors import QgtWarning
from qgt_core.graph import Array, Graph
from qgt_core.registry import registry
from qgt_core.storage import atomic_file, to_json

Arrays = dict[str, Array]

_WORTH_STORING_SECONDS = 0.2
_DISK_BYTES_PER_SECOND = 100e6


def cache_folder() -> Path:
    """``QGT_CACHE_DIR``, else qgt's folder in the user's cache."""
    import platformdirs

    return Path(os.environ.get("QGT_CACHE_DIR") or platformdirs.user_cache_dir("qgt"))


def content_key(*parts: Any) -> str:
    """A hash of graphs, arrays, JSON values and containers of those, and of plugin versions."""

    def flat(part: Any) -> Any:
        if isinstance(part, Graph):
            return part.content_hash
        if isinstance(part, np.ndarray):
            content = to_json(part).encode() if part.dtype.hasobject else part.tobytes()
            return [part.dtype.str, part.shape, hashlib.sha256(content).hexdigest()]
        if isinstance(part, Mapping):
            return {str(key): flat(part[key]) for key in sorted(part, key=str)}
        return [flat(item) for item in part] if isinstance(part, list | tuple) else part

    versions = sorted({(p.distribution, p.version) for p in registry.plugins() if p.version})
    return hashlib.sha256(to_json([versions, flat(parts)]).encode()).hexdigest()


class Cache:
    """Arrays stored under (kind, key). With no folder it stores nothing.

    Entries appear atomically and carry checksums, so concurrent runs and crashes are safe.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def _path(self, kind: str, key: str) -> Path | None:
        return None if self.folder is None else self.folder / "results" / kind / f"{key}.npz"

    def get(self, kind: str, key: str) -> Arrays | None:
        """The entry, or None if it is absent or damaged."""
        if (path := self._path(kind, key)) is None:
            return None
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as entry:
                return dict(entry)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def put(self, kind: str, key: str, arrays: Arrays) -> None:
        """Store an entry. A full or read-only disk costs a warning, not the result."""
        if (path := self._path(kind, key)) is None:
            return
        try:
            with atomic_file(path) as file:
                np.savez(file, allow_pickle=False, **arrays)
        except OSError as error:
            message = f"Cannot write to the cache in {self.folder}: {error.strerror}."
            warnings.warn(message, QgtWarning, stacklevel=1)

    def discard(self, kind: str, key: str) -> None:
        """Remove an entry, such as the checkpoint of a run that has finished."""
        if (path := self._path(kind, key)) is not None and path.exists():
            path.unlink(missing_ok=True)

    def memo(self, kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The stored entry, else ``compute()``, which is stored if it is slower than the disk."""
        if (stored := self.get(kind, key)) is not None:
            return stored
        start = time.perf_counter()
        arrays = compute()
        writing = sum(array.nbytes for array in arrays.values()) / _DISK_BYTES_PER_SECOND
        if time.perf_counter() - start > max(_WORTH_STORING_SECONDS, writing):
            self.put(kind, key, arrays)
        return arrays


_active: ContextVar[Path | None] = ContextVar("cache", default=None)


def current_cache() -> Cache:
    """The cache of the innermost :func:`using_cache` block, else one that stores nothing."""
    return Cache(_active.get())


@contextmanager
def using_cache(folder: str | Path | None = None) -> Iterator[Cache]:
    """Reuse and store slow results inside the block, in ``folder`` or the user's cache."""
    token = _active.set(cache_folder() if folder is None else Path(folder))
    try:
        yield current_cache()
    finally:
        _active.reset(token)
