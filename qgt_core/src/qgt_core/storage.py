"""Files that are whole or absent: atomic writes, and run folders."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import IO, Any

import numpy as np

from qgt_core.errors import InputError
from qgt_core.registry import registry

FORMAT_VERSION = 1
MANIFEST = "run.json"
_LIBRARIES = ("numpy", "scipy", "numba", "torch", "scikit-learn", "pyscf")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def to_json(value: Any, indent: int | None = None) -> str:
    """JSON text; arrays become lists."""
    return json.dumps(value, default=_plain, indent=indent)


def _scratch_beside(path: Path, suffix: str = "partial") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.{suffix}")


def _name(error: OSError, path: str | Path) -> None:
    """A failed write, such as on a full disk, names no file by itself."""
    if error.errno and not error.filename:
        error.filename = str(path)


def _is_run(folder: Path) -> bool:
    manifest = folder / MANIFEST
    return manifest.is_file() and b'"format_version"' in manifest.read_bytes()


@contextmanager
def atomic_file(path: str | Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of ``path`` only once the block has finished."""
    scratch = _scratch_beside(Path(path))
    try:
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        _name(error, path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def check_output(path: str | Path, *, overwrite: bool, folder: bool = False) -> None:
    """Refuse, before long work, an output that would destroy something or cannot be written.

    Even with ``overwrite``, a folder is replaced only if it is a run folder.
    """
    path = Path(path).resolve()
    parent = next(p for p in path.parents if p.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")
    if folder and path == Path.cwd():
        raise InputError("The run folder cannot be the current folder. Name a new one in --out.")
    if not path.exists() or (folder and path.is_dir() and not any(path.iterdir())):
        return
    if not (_is_run(path) if folder else path.is_file()):
        kind = "a run folder" if folder else "a file"
        raise InputError(f"{path} exists and is not {kind}. Choose another --out.")
    if not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite.")


def package_versions() -> dict[str, str]:
    """The installed qgt distributions and the numerical libraries under them."""
    versions = {p.distribution: p.version for p in registry.plugins() if p.version}
    return versions | {
        d.name: d.version for n in _LIBRARIES for d in metadata.distributions(name=n)
    }


@contextmanager
def writing_run(
    path: str | Path, model: str, record: Mapping[str, Any], *, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a scratch folder to fill; it becomes ``path`` when the block has finished.

    ``record`` (settings, seed, data hash, metrics) goes to run.json, with the model's name, the
    format version and package versions. Keep arrays in npz or safetensors, never in pickles.
    """
    path = Path(path).resolve()
    check_output(path, overwrite=overwrite, folder=True)
    scratch = _scratch_beside(path)
    scratch.mkdir()
    try:
        yield scratch
        header = {"format_version": FORMAT_VERSION, "model": model}
        with atomic_file(scratch / MANIFEST) as file:
            file.write(to_json({**header, **record, "versions": package_versions()}, 1).encode())
        check_output(path, overwrite=overwrite, folder=True)
        replaced = _scratch_beside(path, "replaced")
        if path.exists():
            path.rename(replaced)
        scratch.rename(path)
        shutil.rmtree(replaced, ignore_errors=True)
    except OSError as error:
        _name(error, path)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def read_run(path: str | Path, model: str) -> dict[str, Any]:
    """The record of a run folder, after checking that it is ``model``'s and can be read."""
    manifest = Path(path) / MANIFEST
    try:
        record = json.loads(manifest.read_bytes())
        version, owner = int(record["format_version"]), record["model"]
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} is not a run folder: it has no {MANIFEST}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{manifest} is damaged ({error!r}). Restore it or train again.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade qgt to open it.")
    if owner != model:
        raise InputError(f"{path} holds a run of {owner}, not of {model}.")
    return dict(record)
