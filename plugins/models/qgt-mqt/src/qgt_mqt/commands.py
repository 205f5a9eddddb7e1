"""``qgt mqt``."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from qgt_core import Array, InputError, QgtWarning
from qgt_core.cli.options import (
    Numbers,
    backend_options,
    claim_output,
    compute_options,
    default_run_folder,
    json_option,
    out_option,
    report,
    seed_option,
    shots_option,
    stack,
    table,
)
from qgt_core.runs.files import to_json
from qgt_core.runs.outputs import writing_output
from qgt_mqt.settings import MAPPINGS, PRESETS, Settings

if TYPE_CHECKING:
    from qgt_mqt.model import MQT
    from qgt_mqt.scans import Scan

_MOLECULE = ("basis", "charge", "multiplicity", "active", "unit")
_UNITS = click.Choice(("angstrom", "bohr"), case_sensitive=False)
_POINTS = 49
_molecule_options = stack(
    click.option("--basis", help="A basis that PySCF knows.  [default: sto-3g; H2: 6-31g]"),
    click.option("--charge", type=int, help="Net charge.  [default: the file's charge=, or 0]"),
    click.option(
        "--multiplicity", type=int, help="2S + 1.  [default: the file's multiplicity=, or 1]"
    ),
    click.option(
        "--active",
        type=Numbers(int),
        metavar="ELECTRONS,ORBITALS",
        help="Correlate only this active space.  [default: everything]",
    ),
    click.option(
        "--unit", type=_UNITS, default="angstrom", show_default=True, help="Of XYZ coordinates."
    ),
)
_network_options = stack(
    click.option(
        "--preset",
        type=click.Choice(PRESETS),
        help="default: quantum attention. The others are classical controls.",
    ),
    click.option("--width", type=int, help=f"Size of a token.  [default: {Settings.width}]"),
    click.option("--layers", type=int, help=f"Attention layers.  [default: {Settings.layers}]"),
    click.option("--features", type=int, help="Inputs of the head.  [default: 32 for a curve]"),
    click.option(
        "--added", type=int, help="Geometries to add between the frames.  [default: enough]"
    ),
    click.option(
        "--steps",
        type=int,
        help=f"Steps on the whole network; 0 leaves it untrained.  [default: {Settings.steps}]",
    ),
    seed_option,
)
_run_and_frames = stack(
    click.argument("run", type=click.Path(path_type=Path)),
    click.argument("frames", type=click.Path(exists=True, path_type=Path), required=False),
    click.option("--unit", type=_UNITS, help="Of XYZ coordinates.  [default: as in training]"),
)
_mapping_option = click.option(
    "--mapping",
    type=click.Choice(MAPPINGS, case_sensitive=False),
    default=MAPPINGS[0],
    show_default=True,
    help="How electrons are put on qubits.",
)


@click.group()
def mqt() -> None:
    """Learn a molecule's energy curve or surface with the Molecular Quantum Transformer.

    XYZ files are in Angstrom and energies in Hartree. Where FRAMES is left out, a molecule
    trained by name uses the paper's 49 test points. Any other uses its training frames, except
    that `plot` takes 49 new geometries between them.
    """


def _scans(sources: tuple[str, ...], options: dict[str, Any]) -> list["Scan"]:
    """Read the sources. The molecule's options are taken out of ``options``."""
    from qgt_mqt.scans import load_scan

    molecule = {name: options.pop(name) for name in _MOLECULE}
    return [load_scan(source, **molecule) for source in sources]


def _open(run: Path, frames: Path | None, unit: str | None) -> tuple["MQT", Array]:
    """A model and the geometries to use it on, in Bohr."""
    from qgt_mqt.model import MQT
    from qgt_mqt.scans import paper_geometries, read_geometries

    model = MQT.load(run)
    if frames is not None:
        return model, read_geometries(frames, model.molecule, unit or model.file_unit)
    return model, model.domain.frames if model.name is None else paper_geometries(model.name)


def _warn(frames: Array, problem: str) -> None:
    if len(numbers := np.flatnonzero(frames) + 1):
        listed = ", ".join(map(str, numbers[:10])) + (", ..." if len(numbers) > 10 else "")
        message = f"{len(numbers)} of {len(frames)} frames ({listed}) {problem}"
        warnings.warn(message, QgtWarning, stacklevel=1)


def _flag_outside(model: "MQT", bohr: Array) -> Array:
    outside = model.domain.outside(model.aligned(bohr, "bohr"))
    _warn(
        outside,
        "are outside the training range. Their energies are upper bounds that may be far too "
        "high; train on frames that include them.",
    )
    return outside


def _estimate(mha: float) -> str:
    """The check that gives the estimate cannot resolve smaller errors."""
    return f"{mha:.3g} mHa" if mha >= 0.01 else "below 0.01 mHa"


def _rows(columns: dict[str, list[str]], outside: Array) -> str:
    notes = ["outside the training range" if flag else "" for flag in outside]
    rows = zip(range(1, len(notes) + 1), *columns.values(), notes, strict=True)
    return table([("frame", *columns, ""), *rows])


@mqt.command()
@click.argument("source")
@_molecule_options
@_network_options
@click.option(
    "--head-steps", type=int, help=f"Most steps on the head.  [default: {Settings.head_steps}]"
)
@click.option(
    "--init", type=click.Path(path_type=Path), help="Start from the encoder in this run folder."
)
@out_option("The run folder to write.  [default: runs/SOURCE-PRESET-SEED]", required=False)
@compute_options
@json_option
def train(
    source: str, init: Path | None, out: Path | None, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Train on SOURCE: H2, LiH, BeH2, H4, or an XYZ file of one molecule's geometries."""
    preset = options["preset"] or Settings.preset
    out = out or default_run_folder(source, preset, options["seed"])
    claim_output(out, overwrite=overwrite, model="mqt")
    (scan,) = _scans((source,), options)
    from qgt_mqt import Encoder, training

    model = training.train(scan, init=None if init is None else Encoder.load(init), **options)
    model.save(out, overwrite=overwrite)
    found = model.metrics
    report(
        as_json,
        {"out": out, "molecule": asdict(model.molecule), **found},
        f"Trained the lowest state of multiplicity {model.molecule.multiplicity} of "
        f"{model.molecule} ({found['qubits']} qubits)\n"
        f"Geometries: {found['frames']} given, {found['added']} added, spanning dimension "
        f"{found['dimension']}\n"
        f"Estimated largest error between the frames: {_estimate(found['estimated_error_mha'])}\n"
        f"Wrote the model to {out}; {found['seconds']:.1f} s.",
    )


@mqt.command()
@click.argument("sources", nargs=-1, required=True)
@_molecule_options
@_network_options
@out_option("The run folder to write, for `train --init`.")
@compute_options
@json_option
def pretrain(
    sources: tuple[str, ...], out: Path, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Train one encoder on several molecules, each a name or an XYZ file."""
    claim_output(out, overwrite=overwrite, model="mqt")
    scans = _scans(sources, options)
    from qgt_mqt import training

    record = {
        "molecules": [asdict(scan.molecule) for scan in scans],
        "data_hash": [scan.content_hash for scan in scans],
    }
    training.pretrain(scans, **options).save(out, record, overwrite=overwrite)
    names = ", ".join(str(scan.molecule) for scan in scans)
    report(as_json, {"out": out, **record}, f"Pretrained on {names}\nWrote the encoder to {out}.")


@mqt.command()
@_run_and_frames
@compute_options
@json_option
def predict(run: Path, frames: Path | None, unit: str | None, as_json: bool) -> None:
    """Print the energy of the learned state at each frame."""
    from qgt_mqt.model import POOR_VARIANCE

    model, bohr = _open(run, frames, unit)
    outside, found = _flag_outside(model, bohr), model.predict(bohr, unit="bohr")
    _warn(
        (found.variances > POOR_VARIANCE) & ~outside,
        "have a large energy variance, so may miss chemical accuracy. Train with frames near them.",
    )
    columns = {
        "energy (Ha)": [f"{energy:.8f}" for energy in found.energies],
        "variance (Ha^2)": [f"{variance:.1e}" for variance in found.variances],
    }
    report(as_json, found._asdict(), _rows(columns, outside))


@mqt.command()
@_run_and_frames
@_mapping_option
@backend_options
@shots_option
@seed_option
@compute_options
@json_option
def measure(run: Path, frames: Path | None, unit: str | None, as_json: bool, **job: Any) -> None:
    """Prepare each frame's state on a gate backend and measure its energy there."""
    from qgt_mqt.export import measured

    model, bohr = _open(run, frames, unit)
    outside, results = _flag_outside(model, bohr), measured(model, bohr, **job)
    energies = [float(result.values) for result in results]
    errors = [0.0 if result.errors is None else float(result.errors) for result in results]
    columns = {
        "energy (Ha)": [f"{energy:.8f}" for energy in energies],
        "standard error (Ha)": [f"{error:.1e}" for error in errors],
    }
    backend = results[0].backend
    found = {"energies": energies, "errors": errors, "outside": outside, "backend": backend}
    report(as_json, found, f"{_rows(columns, outside)}\nMeasured on {backend}")


@mqt.command()
@_run_and_frames
@_mapping_option
@out_option("The JSON file to write.")
@compute_options
@json_option
def export(
    run: Path,
    frames: Path | None,
    unit: str | None,
    mapping: str,
    out: Path,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write each frame's qubit Hamiltonian and learned state."""
    claim_output(out, overwrite=overwrite)
    from qgt_mqt.export import exported

    model, bohr = _open(run, frames, unit)
    _flag_outside(model, bohr)
    content = exported(model, bohr, mapping)
    with writing_output(out, overwrite=overwrite) as file:
        file.write(to_json(content).encode())
    summary = {"out": out, "frames": len(bohr), "qubits": content["qubits"], "mapping": mapping}
    report(as_json, summary, f"Wrote {len(bohr)} frames on {content['qubits']} qubits to {out}.")


@mqt.command()
@_run_and_frames
@click.option(
    "--beside",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="RUN",
    help="Also draw this run of the same molecule; may be repeated.",
)
@out_option("The picture to write: .png, .svg or .pdf.")
@compute_options
@json_option
def plot(
    run: Path,
    frames: Path | None,
    unit: str | None,
    beside: tuple[Path, ...],
    out: Path,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Draw the curve and its error beside Hartree-Fock and FCI, and print the errors."""
    claim_output(out, overwrite=overwrite)
    from qgt_mqt import MQT, exact_energies, hartree_fock_energies
    from qgt_mqt.plotting import picture_format, plot_curves

    picture_format(out)
    model, bohr = _open(run, frames, unit)
    if frames is None and model.name is None:
        bohr = model.domain.along(_POINTS)
    models = {str(run): model} | {str(path): MQT.load(path) for path in beside}
    for name, other in models.items():
        if other.molecule != model.molecule:
            raise InputError(f"{name} and {run} differ in atoms, basis, charge, spin or --active.")
    _flag_outside(model, bohr)
    curves = {name: other.predict(bohr, unit="bohr").energies for name, other in models.items()}
    exact = exact_energies(model, bohr, unit="bohr")
    mean_field = hartree_fock_energies(model, bohr, unit="bohr")
    _warn(np.isnan(mean_field), "have no Hartree-Fock energy: it did not converge.")
    plot_curves(out, model.molecule, bohr, exact, mean_field, curves)
    errors = {name: np.ma.masked_invalid(1e3 * (e - exact)) for name, e in curves.items()}
    errors["Hartree-Fock"] = np.ma.masked_invalid(1e3 * (mean_field - exact))
    rows = [{"model": n, "mean_mha": e.mean(), "max_mha": e.max()} for n, e in errors.items()]
    cells = [(name, f"{e.mean():.3g}", f"{e.max():.3g}") for name, e in errors.items()]
    report(
        as_json,
        {"out": out, "rows": rows, "exact": exact, "energies": curves[str(run)]},
        table([("model", "mean error (mHa)", "max error (mHa)"), *cells])
        + f"\nWrote the picture to {out}.",
    )
