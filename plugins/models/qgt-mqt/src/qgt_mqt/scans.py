"""Where geometries come from: the paper's four molecules, or an XYZ file."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyscf.data.elements import ELEMENTS

import qgt_data
from qgt_core import Array, InputError
from qgt_mqt.chemistry.molecule import Molecule

_OTHER_SPIN_KEYS = ("spin", "mult", "uhf", "unpaired")
_H4_SIDE = 2.324363
_PAPER: dict[str, tuple[tuple[int, ...], str, Callable[[float], list[list[float]]]]] = {
    "H2": ((1, 1), "6-31g", lambda r: [[0, 0, 0], [0, 0, r]]),
    "LiH": ((3, 1), "sto-3g", lambda r: [[0, 0, 0], [0, 0, r]]),
    "BeH2": ((1, 4, 1), "sto-3g", lambda r: [[0, 0, -r], [0, 0, 0], [0, 0, r]]),
    "H4": (
        (1, 1, 1, 1),
        "sto-3g",
        lambda r: [[0, 0, 0], [0, 0, _H4_SIDE], [r, 0, 0], [r, 0, _H4_SIDE]],
    ),
}
TRAINING_LENGTHS = np.concatenate([[0.07, 0.085, 0.115, 0.13], np.linspace(0.075, 4.975, 99)])
TEST_LENGTHS = np.linspace(0.1, 4.9, 49)
"""The paper's test bond lengths, in Bohr. None of them is a training length."""


def paper_geometries(name: str, lengths: ArrayLike = TEST_LENGTHS) -> Array:
    """Positions of H2, LiH, BeH2 or H4 at these bond lengths, all in Bohr."""
    return np.array([_PAPER[name][2](r) for r in np.ravel(lengths)], dtype=float)


@dataclass(frozen=True)
class Scan:
    """A molecule and geometries of it. ``name`` is set for the paper's molecules."""

    molecule: Molecule
    bohr: Array
    name: str | None = None
    file_unit: str = "angstrom"

    @property
    def content_hash(self) -> str:
        return hashlib.sha256(repr(self.molecule).encode() + self.bohr.tobytes()).hexdigest()

    @classmethod
    def of(cls, molecule: Molecule, positions: ArrayLike, *, unit: str) -> "Scan":
        """From positions (frames, atoms, 3) in "angstrom" or "bohr"."""
        return cls(molecule, molecule.geometries(positions, unit))


def _stated(frames: Sequence[Any], key: str, path: str | Path) -> dict[str, int]:
    """``{key: value}`` if the frames' comment lines give one."""
    found = [frame.info[key] for frame in frames if key in frame.info]
    try:
        (value,) = {float(v) for v in found} or {0.0}
        whole = value.is_integer()
    except (ValueError, TypeError):
        whole = False
    if not whole:
        raise InputError(f"The frames of {path} must agree on one whole number as their {key}.")
    return {key: int(value)} if found else {}


def _unpacked(
    frames: Sequence[Any], path: str | Path, expected: Sequence[int] | None
) -> tuple[Any, dict[str, Any], Array]:
    """The atomic numbers, stated charge and multiplicity, and positions as written."""
    numbers = list(frames[0].numbers if expected is None else expected)
    for k, frame in enumerate(frames):
        if list(frame.numbers) != numbers:
            found, wanted = (" ".join(ELEMENTS[z] for z in zs) for zs in (frame.numbers, numbers))
            raise InputError(
                f"The atoms differ: frame {k + 1} of {path} has {found}, but "
                f"{'frame 1' if expected is None else 'the trained molecule'} has {wanted}. "
                "Every frame needs the same atoms in the same order."
            )
    stated = _stated(frames, "charge", path) | _stated(frames, "multiplicity", path)
    return numbers, stated, np.array([frame.positions for frame in frames])


def _in_bohr(molecule: Molecule, positions: Array, unit: str, path: str | Path) -> Array:
    try:
        return molecule.geometries(positions, unit)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def load_scan(source: str | Path, *, unit: str = "angstrom", **options: Any) -> Scan:
    """The training geometries of "H2", "LiH", "BeH2" or "H4", or the frames of an XYZ file.

    ``options`` are those of :class:`Molecule`; None means the default. A file's comment lines
    may give ``charge=`` and ``multiplicity=``, which options override. ``unit`` is the file's.
    """
    options = {key: value for key, value in options.items() if value is not None}
    if not Path(source).is_file():
        for name, (numbers, basis, _) in _PAPER.items():
            if name.lower() == str(source).lower():
                molecule = Molecule(numbers, **{"basis": basis, **options})
                return Scan(molecule, paper_geometries(name, TRAINING_LENGTHS), name, unit)
    if not Path(source).exists():
        raise InputError(f"{source} is neither an XYZ file nor one of {', '.join(_PAPER)}.")
    frames = qgt_data.read_frames(source)
    numbers, stated, positions = _unpacked(frames, source, None)
    chosen = stated | options
    for key in _OTHER_SPIN_KEYS:
        if "multiplicity" not in chosen and (value := frames[0].info.get(key)):
            raise InputError(
                f"{source} says {key}={value}, and programs differ on what that means. Pass "
                "--multiplicity (2S + 1), or write multiplicity= in the comment lines."
            )
    molecule = Molecule(numbers, **chosen)
    return Scan(molecule, _in_bohr(molecule, positions, unit, source), file_unit=unit)


def read_geometries(path: str | Path, molecule: Molecule, unit: str) -> Array:
    """The frames of an XYZ file in Bohr, after checking that they show ``molecule``."""
    _, stated, positions = _unpacked(qgt_data.read_frames(path), path, molecule.numbers)
    for key, value in stated.items():
        if value != getattr(molecule, key):
            raise InputError(
                f"{path} says {key}={value}, but the model was trained with "
                f"{getattr(molecule, key)}. Correct the comment lines, or train another model."
            )
    return _in_bohr(molecule, positions, unit, path)
