"""Run folders: written whole or not at all, with a checksum for every file."""

import itertools
import json
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgt_core.errors import InputError, QgtError, QgtWarning
from qgt_core.plugins.registry import package_versions
from qgt_core.runs.files import atomic_file, naming_failures, receipt, scratch_beside, to_json
from qgt_core.runs.outputs import exclusive

__all__ = ["FORMAT_VERSION", "MANIFEST", "claim_run", "opened_run", "read_run", "writing_run"]

FORMAT_VERSION = 2
MANIFEST = "run.json"
_FOR_PEOPLE = (".png", ".svg", ".html", ".csv", ".md")
"""Suffixes of files that no model loads, so that the user may edit or remove them."""
_CLOCK_SLACK_SECONDS = 2


def _own_record(folder: Path) -> dict[str, Any] | None:
    """The record of a run folder that qgt wrote, otherwise None."""
    try:
        record = json.loads((folder / MANIFEST).read_bytes())
        ours = {"format_version", "model"} <= record.keys() and "qgt-core" in record["versions"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return record if ours else None


def _check_run(path: Path, model: str, overwrite: bool) -> None:
    if path == Path.cwd():
        raise InputError("The run folder cannot be the current folder. Name a new one in --out.")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if (record := _own_record(path)) is None:
        raise InputError(f"{path} exists and is not a run folder. Choose another --out.")
    if record["model"] != model:
        raise InputError(
            f"{path} holds a run of {record['model']}, not of {model}. Choose another --out."
        )
    if not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite.")


@contextmanager
def claim_run(path: str | Path, model: str, *, overwrite: bool = False) -> Iterator[None]:
    """Refuse a run folder that cannot be written, before long work, and keep others off it.

    Even with ``overwrite``, only an earlier run of the same model is replaced.
    """
    path = Path(path).resolve()
    _check_run(path, model, overwrite)
    with exclusive(path):
        yield


def _files(folder: Path) -> list[str]:
    found = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _written_by_qgt(old: Path, new_files: Mapping[str, str]) -> list[str]:
    """The files of an earlier run that are still as qgt wrote them."""
    if (record := _own_record(old)) is None:
        return []
    present = _files(old)
    if "files" in record:
        receipts = record["files"]
        own = [
            name for name in present if name in receipts and receipt(old / name) == receipts[name]
        ]
    else:  # Format 1 has no receipts. Its files have the new run's names, and predate its record.
        finished = (old / MANIFEST).stat().st_mtime + _CLOCK_SLACK_SECONDS
        own = [n for n in present if n in new_files and (old / n).stat().st_mtime <= finished]
    return [*own, MANIFEST]


def _carry_over(old: Path, new: Path, emptied: set[Path]) -> None:
    """Move what is left in ``old`` into ``new``, under another name where that one is taken."""
    for entry in list(old.iterdir()):
        target = new / entry.name
        if entry in emptied:
            target.mkdir(exist_ok=True)
            _carry_over(entry, target, emptied)
            if not any(target.iterdir()):
                target.rmdir()
            continue
        if target.exists():
            names = (target.with_stem(f"{entry.stem}.kept-{k}") for k in itertools.count(1))
            target = next(n for n in names if not n.exists() and not (old / n.name).exists())
            message = f"{entry.name} is not as qgt wrote it, so it was kept as {target}."
            warnings.warn(message, QgtWarning, stacklevel=1)
        entry.rename(target)
    old.rmdir()


def _replace(path: Path, scratch: Path, files: Mapping[str, str]) -> None:
    """Put ``scratch`` in the place of ``path``. The user's files there stay there."""
    if not path.exists():
        scratch.rename(path)
        return
    own, old = _written_by_qgt(path, files), scratch_beside(path, ".qgt-replaced")
    path.rename(old)
    scratch.rename(path)
    for name in own:
        (old / name).unlink()
    _carry_over(old, path, {old / parent for name in own for parent in Path(name).parents})


@contextmanager
def writing_run(
    path: str | Path, model: str, record: Mapping[str, Any], *, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a scratch folder to fill; it becomes ``path`` when the block has finished.

    ``record`` (settings, seed, data hash, metrics) goes to run.json, with the model's name, the
    format version, package versions and each file's checksum. Keep arrays in npz or safetensors,
    never in pickles.
    """
    path = Path(path).resolve()
    with claim_run(path, model, overwrite=overwrite), naming_failures(path):
        scratch = scratch_beside(path)
        scratch.mkdir()
        try:
            yield scratch
            files = {name: receipt(scratch / name) for name in _files(scratch)}
            header = {"format_version": FORMAT_VERSION, "model": model}
            whole = {**header, **record, **header, "versions": package_versions(), "files": files}
            with atomic_file(scratch / MANIFEST) as file:
                file.write(to_json(whole, 1).encode())
            _check_run(path, model, overwrite)
            _replace(path, scratch, files)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _damaged(path: str | Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Restore it or train again.")


def read_run(path: str | Path, model: str | None = None) -> dict[str, Any]:
    """The record of a run folder, after checking that it is whole and, if named, ``model``'s."""
    manifest = Path(path) / MANIFEST
    try:
        record = json.loads(manifest.read_bytes())
        version, owner = int(record["format_version"]), record["model"]
        receipts = dict(record.get("files", {}))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} is not a run folder: it has no {MANIFEST}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(manifest, repr(error)) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade qgt to open it.")
    if model not in (None, owner):
        raise InputError(f"{path} holds a run of {owner}, not of {model}.")
    for name, checksum in receipts.items():
        file = Path(path, name)
        if not name.endswith(_FOR_PEOPLE) and not (file.is_file() and receipt(file) == checksum):
            raise _damaged(path, f"{name} is missing, or differs from its checksum")
    return dict(record)


@contextmanager
def opened_run(path: str | Path, model: str | None = None) -> Iterator[dict[str, Any]]:
    """:func:`read_run`, for a block that loads the folder. What fails there counts as damage."""
    record = read_run(path, model)
    try:
        yield record
    except (QgtError, MemoryError, ImportError):
        raise
    except Exception as error:  # Damaged bytes raise nearly anything in zipfile, numpy and torch.
        raise _damaged(path, error) from None
