"""The record of paid tasks: one JSON file for each submission, and one npz for its shots.

It is no cache. It is what stops a second payment, and what a budget is measured against.
"""

import json
import math
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from qgt_core import Array, InputError
from qgt_core.runs.files import atomic_file


@dataclass
class Entry:
    """One submission. It is written before it is sent, and again once it has an ARN.

    AWS treats a repeated ``token`` as the same task, which covers a kill between the two.
    ``cost`` is 0 if AWS refused it. ``folder`` is the bucket and prefix of its result.
    """

    key: str
    attempt: int
    device: str
    shots: int
    cost: float
    token: str = field(default_factory=lambda: str(uuid.uuid4()))
    arn: str | None = None
    failure: str | None = None
    folder: Sequence[str] | None = None

    fresh = False
    """Whether it is known that AWS has no such task yet. This is never stored."""


class Ledger:
    """The entries in ``folder``; by default, in qgt's folder of the user's state."""

    def __init__(self, folder: str | Path | None = None) -> None:
        import platformdirs

        default = platformdirs.user_state_path("qgt") / "braket"
        self.folder = Path(default if folder is None else str(folder)).expanduser().resolve()

    def lock(self) -> Any:
        """A context in which no other process spends from this ledger. A kill releases it."""
        from filelock import FileLock

        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "lock")

    def entries(self) -> list[Entry]:
        """Every submission, with later attempts at a task after earlier ones."""
        found = []
        for path in self.folder.glob("task-*.json"):
            try:
                found.append(Entry(**json.loads(path.read_bytes())))
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{path} is damaged ({error}), so what has been paid is unknown. Restore it, "
                    "or delete it and accept that its task may be paid for again."
                ) from None
        return sorted(found, key=lambda entry: entry.attempt)

    def _path(self, entry: Entry, suffix: str) -> Path:
        return self.folder / f"task-{entry.key}-{entry.attempt}{suffix}"

    def write(self, entry: Entry) -> None:
        """Store the entry, durably."""
        with atomic_file(self._path(entry, ".json")) as file:
            file.write(json.dumps(asdict(entry), indent=1).encode())

    def write_bits(self, entry: Entry, bits: Array) -> None:
        """Keep a task's shots, so that they outlive AWS's record of it."""
        with atomic_file(self._path(entry, ".npz")) as file:
            np.savez_compressed(file, bits=bits)

    def bits(self, entry: Entry) -> Array | None:
        """The kept shots, or None if they have to be downloaded."""
        try:
            with self._path(entry, ".npz").open("rb") as file, np.load(file) as stored:
                return stored["bits"]
        except (FileNotFoundError, ValueError, EOFError, BadZipFile):
            return None


def total(entries: list[Entry]) -> float:
    """Their cost in USD, free of the residue that would tip it over an equal budget."""
    return round(math.fsum(entry.cost for entry in entries), 6)
