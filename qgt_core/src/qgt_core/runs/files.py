"""Files that are whole or absent, and the evidence that qgt wrote one.

qgt removes or replaces a file only on such evidence. A file inside a run folder, or a single
output, has a receipt: the SHA-256 of what was written. A zip file in the cache, of which there are
too many to hash, carries a seal in its comment.
"""

import glob
import hashlib
import json
import os
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

__all__ = ["atomic_file", "is_sealed", "seal", "to_json"]

SCRATCH_SUFFIX = ".qgt-partial"
_SEAL = b"written by qgt"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def to_json(value: Any, indent: int | None = None) -> str:
    """JSON text; arrays become lists."""
    return json.dumps(value, default=_plain, indent=indent)


def scratch_beside(path: Path, suffix: str = SCRATCH_SUFFIX) -> Path:
    """A hidden name in the folder of ``path``, which is made if it is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{suffix}")


def leftovers(path: Path) -> list[Path]:
    """The scratch files and folders of runs that were writing ``path``."""
    return list(path.parent.glob(f".{glob.escape(path.name)}.????????{SCRATCH_SUFFIX}"))


@contextmanager
def naming_failures(path: str | Path) -> Iterator[None]:
    """A failed write, such as on a full disk, names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def atomic_file(path: str | Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of ``path`` only once the block has finished.

    It is for places that are qgt's own. For one that the user names, use ``writing_output``.
    """
    scratch = scratch_beside(Path(path))
    try:
        with naming_failures(path):
            with scratch.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def receipt(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(archive: Path | IO[bytes]) -> None:
    """Mark a finished zip or npz file as written by qgt."""
    with zipfile.ZipFile(archive, "a") as opened:
        opened.comment = _SEAL


def is_sealed(path: Path) -> bool:
    """Whether :func:`seal` marked this file."""
    try:
        with path.open("rb") as file:
            file.seek(-len(_SEAL), os.SEEK_END)
            return not path.is_symlink() and file.read() == _SEAL
    except OSError:
        return False
