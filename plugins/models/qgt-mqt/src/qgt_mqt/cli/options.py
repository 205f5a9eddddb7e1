"""What the commands share: their options, opening a run, and marking doubtful frames."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from qgt_core import Array, QgtWarning
from qgt_core.cli.options import stack, table
from qgt_mqt.settings import MAPPINGS

if TYPE_CHECKING:
    from qgt_mqt.surface.model import MQT, Prediction

UNITS = click.Choice(("angstrom", "bohr"), case_sensitive=False)

run_and_frames = stack(
    click.argument("run", type=click.Path(path_type=Path)),
    click.argument("frames", type=click.Path(exists=True, path_type=Path), required=False),
    click.option("--unit", type=UNITS, help="Of XYZ coordinates.  [default: as in training]"),
)
mapping_option = click.option(
    "--mapping",
    type=click.Choice(MAPPINGS, case_sensitive=False),
    default=MAPPINGS[0],
    show_default=True,
    help="How electrons are put on qubits.",
)
state_option = click.option(
    "--state", type=int, default=0, show_default=True, help="Which of the model's states, from 0."
)
frame_option = click.option(
    "--frame",
    type=click.IntRange(min=1),
    help="Which frame, from 1.  [default: the one of lowest energy]",
)


def open_run(run: Path, frames: Path | None, unit: str | None) -> tuple["MQT", Array]:
    """A model and the geometries to use it on, in Bohr."""
    from qgt_mqt.scans import paper_geometries, read_geometries
    from qgt_mqt.surface.model import MQT

    model = MQT.load(run)
    if frames is not None:
        return model, read_geometries(frames, model.molecule, unit or model.file_unit)
    return model, model.domain.frames if model.name is None else paper_geometries(model.name)


def chosen_frame(model: "MQT", bohr: Array, frame: int | None, state: int = 0) -> int:
    """The index of ``--frame``, after any warning about it."""
    if frame is not None and frame > len(bohr):
        raise click.BadParameter(f"there are only {len(bohr)} frames.", param_hint="--frame")
    among = range(len(bohr)) if frame is None else [frame - 1]
    found = model.predict(bohr[among], unit="bohr", state=state)
    best = int(found.energies.argmin())
    if found.outside[best] or found.flagged[best]:
        message = (
            f"Frame {among[best] + 1} is {notes(found)[best]}. Train on frames that include it."
        )
        warnings.warn(message, QgtWarning, stacklevel=1)
    return among[best]


def warn_about(frames: Array, problem: str) -> None:
    if len(numbers := np.flatnonzero(frames) + 1):
        listed = ", ".join(map(str, numbers[:10])) + (", ..." if len(numbers) > 10 else "")
        message = f"{len(numbers)} of {len(frames)} frames ({listed}) {problem}"
        warnings.warn(message, QgtWarning, stacklevel=1)


def warn_about_doubts(model: "MQT", found: "Prediction") -> "Prediction":
    warn_about(
        found.outside,
        "are outside the training range. Their energies are upper bounds that may be far too "
        "high; train on frames that include them.",
    )
    warn_about(
        found.flagged & ~found.outside,
        f"are flagged: their estimated errors pass the tolerance of {model.settings.tolerance:g} "
        "mHa, or that much over 0.1 Angstrom for a force. Train with frames near them.",
    )
    return found


def notes(found: "Prediction") -> list[str]:
    labels = np.where(found.flagged, "flagged by its estimated error", "")
    return np.where(found.outside, "outside the training range", labels).tolist()


def frame_table(columns: Mapping[str, Sequence[str]], found: "Prediction") -> str:
    rows = zip(range(1, len(found.energies) + 1), *columns.values(), notes(found), strict=True)
    return table([("frame", *columns, ""), *rows])
