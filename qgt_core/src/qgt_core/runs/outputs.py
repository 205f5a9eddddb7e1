"""Outputs that the user names: claimed before long work, and never written over others' files."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from qgt_core.errors import InputError
from qgt_core.runs.files import atomic_file, leftovers, receipt

__all__ = ["claim_file", "writing_output"]

_claimed: ContextVar[frozenset[Path]] = ContextVar("claimed", default=frozenset())


def _remove_if_empty(folders: Iterable[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Be the only writer of the resolved ``path`` inside the block. Blocks may nest."""
    from filelock import FileLock, Timeout

    if path in _claimed.get():
        yield
        return
    missing = [parent for parent in path.parents if not parent.exists()]
    nearest = path.parents[len(missing)]
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: {nearest} is not a writable folder.")
    with ExitStack() as undo:
        undo.callback(_remove_if_empty, missing)
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_name(f".{path.name}.qgt-lock")
        try:
            undo.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise InputError(f"Another run is writing {path}. Choose another --out.") from None
        undo.callback(_unlink, lock)
        for leftover in leftovers(path):  # Their writers are dead, or they would hold the lock.
            shutil.rmtree(leftover, ignore_errors=True) if leftover.is_dir() else _unlink(leftover)
        undo.callback(_claimed.reset, _claimed.set(_claimed.get() | {path}))
        yield


def _unlink(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _receipt_file(path: Path) -> Path:
    """Where the receipt of a single output is kept: in the user's state folder."""
    import platformdirs

    name = hashlib.sha256(os.fsencode(path)).hexdigest()
    return platformdirs.user_state_path("qgt") / "outputs" / name


def _written_by_qgt(path: Path) -> bool:
    try:
        return _receipt_file(path).read_text("ascii") == receipt(path)
    except (OSError, ValueError):
        return False


def _check_file(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} exists and is not a file. Choose another --out.")
    if not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite.")
    if path.stat().st_size and not _written_by_qgt(path):
        raise InputError(
            f"{path} is not as qgt wrote it, so --overwrite leaves it alone. Choose another "
            "--out, or remove the file yourself."
        )


@contextmanager
def claim_file(
    path: str | Path, *, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[None]:
    """Refuse an output that would destroy something or cannot be written, and keep others off it.

    Even with ``overwrite``, a file is replaced only if qgt wrote it and it has not changed since.
    """
    path = Path(path).resolve()
    if path.exists() and any(path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command. Choose another --out.")
    with exclusive(path):
        _check_file(path, overwrite)
        yield


@contextmanager
def writing_output(path: str | Path, *, overwrite: bool = False) -> Iterator[IO[bytes]]:
    """A binary file that becomes ``path`` when the block has finished; see :func:`claim_file`."""
    path = Path(path).resolve()
    with claim_file(path, overwrite=overwrite):
        with atomic_file(path) as file:
            yield file
            _check_file(path, overwrite)
        # Without a writable home there is no receipt, which only makes the file irreplaceable.
        with suppress(OSError), atomic_file(_receipt_file(path)) as file:
            file.write(receipt(path).encode())
