"""A content-addressed store of finished pieces of work. It is how long commands resume.

The ``qgt`` command turns it on; library calls use it only inside :func:`using_cache`.
"""

import hashlib
import math
import os
import re
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qgt_core.errors import QgtWarning
from qgt_core.graph import Array, Graph
from qgt_core.plugins.registry import package_versions
from qgt_core.runs.files import SCRATCH_SUFFIX, atomic_file, is_sealed, seal, to_json
from qgt_core.runs.resources import positive_setting

__all__ = [
    "Arrays",
    "Cache",
    "cache_folder",
    "cache_limit",
    "content_key",
    "current_cache",
    "pinned_source",
    "source_hash",
    "using_cache",
]

Arrays = dict[str, Array]

_DEFAULT_LIMIT_GB = 10
_WORTH_STORING_SECONDS = 0.02
_DISK_BYTES_PER_SECOND = 100e6
_ABANDONED_AFTER_SECONDS = 600
_COUNT = "number of arrays"
_FORMAT_1_ENTRY = re.compile(
    r"(correlators|folds|checkpoints|qntk-tiles|mqt-checkpoint|mqt-exact|invariants)"
    r"/[0-9a-f]{64}\.npz"
)
"""Entries of format 1 have no seal. Their names, a kind and a SHA-256, stand for it."""

_written_since_pruning: dict[Path | None, float] = defaultdict(lambda: math.inf)


def cache_folder() -> Path:
    """``QGT_CACHE_DIR``, else qgt's folder in the user's cache."""
    import platformdirs

    return Path(os.environ.get("QGT_CACHE_DIR") or platformdirs.user_cache_dir("qgt"))


def cache_limit() -> int:
    """The most bytes of results to keep: ``QGT_CACHE_GB``, else 10 GB."""
    return int((positive_setting("QGT_CACHE_GB") or _DEFAULT_LIMIT_GB) * 1e9)


@cache
def _package_hash(package: str) -> str | None:
    module = sys.modules.get(package)
    files = [file for root in getattr(module, "__path__", ()) for file in Path(root).rglob("*.py")]
    files = files or [Path(getattr(module, "__file__", None) or "")]
    try:
        return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
    except OSError:
        return None


def source_hash(code: Any) -> str | None:
    """A hash of the package that defines a class or function, so that editing it changes a key.

    None where there is no source to read, as in a notebook. Such results must not be cached.
    """
    package = _package_hash(code.__module__.partition(".")[0])
    name = getattr(code, "__qualname__", "<unnamed>")
    return None if package is None or "<" in name else f"{code.__module__}:{name}:{package}"


def pinned_source(kind: type) -> str | None:
    """A hash of all the code behind a class, or None if its results must not be cached.

    Code can read globals, files and other modules, and no hash sees that. So a class counts only
    if its own package sets ``cacheable = True``, the promise that it reads nothing of the kind.
    """
    package = kind.__module__.partition(".")[0]
    promised = next((c for c in kind.__mro__ if "cacheable" in vars(c)), None)
    if promised is None or promised.__module__.partition(".")[0] != package:
        return None
    if not vars(promised)["cacheable"] or (own := source_hash(kind)) is None:
        return None
    inherited = {c.__module__.partition(".")[0] for c in kind.__mro__} - sys.stdlib_module_names
    # A release pins a library. qgt's own packages may be edited in place.
    edited = sorted(name for name in inherited - {package} if name.startswith("qgt_"))
    return ":".join([own, *(str(_package_hash(name)) for name in edited)])


def content_key(*parts: Any) -> str:
    """A hash of graphs, arrays, JSON values and containers of those, and of qgt's version."""

    def flat(part: Any) -> Any:
        if isinstance(part, Graph):
            return part.content_hash
        if isinstance(part, np.ndarray):
            content = to_json(part).encode() if part.dtype.hasobject else part.tobytes()
            return [part.dtype.str, part.shape, hashlib.sha256(content).hexdigest()]
        if isinstance(part, Mapping):
            return {str(key): flat(part[key]) for key in sorted(part, key=str)}
        return [flat(item) for item in part] if isinstance(part, list | tuple) else part

    versions = [sorted(package_versions().items()), _package_hash("qgt_core")]
    return hashlib.sha256(to_json([versions, flat(parts)]).encode()).hexdigest()


def _is_entry(path: Path) -> bool:
    """Whether qgt wrote this file. The folder may hold the user's own files too."""
    return is_sealed(path) or bool(_FORMAT_1_ENTRY.fullmatch(f"{path.parent.name}/{path.name}"))


class Entry(NamedTuple):
    """A file in the cache: when it was last used, its bytes and its path."""

    used: float
    size: int
    path: Path


class Cache:
    """Arrays stored under (kind, key). With no folder it stores nothing.

    Entries appear atomically and carry checksums, so concurrent runs and crashes are safe.
    Past :func:`cache_limit` the least recently used go, so keep nothing irreplaceable here.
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
                arrays = None if entry.zip.testzip() else dict(entry)
        except Exception:  # Damaged bytes raise nearly anything in zipfile and numpy.
            return None
        # Checksums do not cover the zip's directory, where damage can hide the later arrays.
        if arrays is None or arrays.pop(_COUNT, len(arrays)) != len(arrays):
            return None
        with suppress(OSError):
            os.utime(path)
        return arrays

    def put(self, kind: str, key: str, arrays: Arrays) -> None:
        """Store an entry. A full or read-only disk costs a warning, not the result."""
        if (path := self._path(kind, key)) is None:
            return
        size, limit = sum(array.nbytes for array in arrays.values()), cache_limit()
        if size > limit:
            return
        _written_since_pruning[self.folder] += size
        if _written_since_pruning[self.folder] > limit / 20:
            self.prune(0.95 * limit - size)
            _written_since_pruning[self.folder] = 0
        try:
            with atomic_file(path) as file:
                np.savez(file, allow_pickle=False, **{_COUNT: np.array(len(arrays))} | arrays)
                seal(file)
        except OSError as error:
            message = f"Cannot write to the cache in {self.folder}: {error.strerror}."
            warnings.warn(message, QgtWarning, stacklevel=1)

    def discard(self, kind: str, key: str) -> None:
        """Remove an entry, such as the checkpoint of a run that has finished."""
        if (path := self._path(kind, key)) is not None and _is_entry(path):
            with suppress(OSError):
                path.unlink()

    def offer(self, kind: str, key: str, arrays: Arrays, seconds: float) -> None:
        """Store an entry if computing it, which took ``seconds``, is slower than the disk."""
        writing = sum(array.nbytes for array in arrays.values()) / _DISK_BYTES_PER_SECOND
        if seconds > max(_WORTH_STORING_SECONDS, writing):
            self.put(kind, key, arrays)

    def memo(self, kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The stored entry, else ``compute()``, which is then offered for storing."""
        if (stored := self.get(kind, key)) is not None:
            return stored
        start = time.perf_counter()
        arrays = compute()
        self.offer(kind, key, arrays, time.perf_counter() - start)
        return arrays

    def holds(self, kind: str, key: str) -> bool:
        """Whether there is a file for the entry. :meth:`get` may still find it damaged."""
        return (path := self._path(kind, key)) is not None and os.access(path, os.R_OK)

    def entries(self) -> list[Entry]:
        """Every entry, and what killed runs left half written, least recently used first."""
        found = []
        for path in () if self.folder is None else self.folder.glob("results/*/*.npz*"):
            if path.suffix == SCRATCH_SUFFIX or _is_entry(path):
                with suppress(OSError):
                    status = path.stat()
                    found.append(Entry(status.st_mtime, status.st_size, path))
        return sorted(found)

    def prune(self, limit: float) -> None:
        """Remove abandoned files, then old entries until at most ``limit`` bytes are left."""
        entries = self.entries()
        excess = sum(entry.size for entry in entries) - limit
        for used, size, path in entries:
            partial = path.suffix == SCRATCH_SUFFIX
            if time.time() - used > _ABANDONED_AFTER_SECONDS if partial else excess > 0:
                excess -= size
                with suppress(OSError):
                    path.unlink()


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
