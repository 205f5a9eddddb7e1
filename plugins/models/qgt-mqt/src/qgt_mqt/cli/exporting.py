"""The commands that write files, or hand states to a backend."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from qgt_core import Expectation, InputError, execute
from qgt_core.cli.options import (
    backend_options,
    claim_output,
    compute_options,
    json_option,
    out_option,
    report,
    seed_option,
    shots_option,
    table,
)
from qgt_core.runs.files import to_json
from qgt_core.runs.outputs import writing_output
from qgt_mqt.cli.options import (
    chosen_frame,
    frame_option,
    frame_table,
    mapping_option,
    open_run,
    run_and_frames,
    warn_about,
    warn_about_doubts,
)

_POINTS = 49


@click.command()
@run_and_frames
@mapping_option
@backend_options
@shots_option
@seed_option
@compute_options
@json_option
def measure(
    run: Path, frames: Path | None, unit: str | None, mapping: str, as_json: bool, **job: Any
) -> None:
    """Prepare each frame's state on a gate backend and measure its energy there."""
    model, bohr = open_run(run, frames, unit)
    predicted = warn_about_doubts(model, model.predict(bohr, unit="bohr"))
    observables = [Expectation(model.hamiltonian(f, unit="bohr", mapping=mapping)) for f in bohr]
    programs = [model.program(frame, unit="bohr", mapping=mapping) for frame in bohr]
    results, outside = execute(programs, observables, **job), predicted.outside
    energies = [float(result.values) for result in results]
    errors = [0.0 if result.errors is None else float(result.errors) for result in results]
    columns = {
        "energy (Ha)": [f"{energy:.8f}" for energy in energies],
        "standard error (Ha)": [f"{error:.1e}" for error in errors],
    }
    backend = results[0].backend
    found = {"energies": energies, "errors": errors, "outside": outside, "backend": backend}
    report(as_json, found, f"{frame_table(columns, predicted)}\nMeasured on {backend}")


@click.command()
@run_and_frames
@mapping_option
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
    from qgt_mqt.chemistry.qubits import qubit_amplitudes

    model, bohr = open_run(run, frames, unit)
    found, rows = warn_about_doubts(model, model.predict(bohr, unit="bohr")), []
    for k, state in enumerate(model.amplitudes(model.aligned(bohr, "bohr"))):
        indices, amplitudes = qubit_amplitudes(model.sector, state, mapping)
        terms = model.hamiltonian(bohr[k], unit="bohr", mapping=mapping).terms()
        row = {"energy": found.energies[k], "outside": found.outside[k], "terms": terms}
        rows.append(row | {"indices": indices, "amplitudes": amplitudes})
    content = {"mapping": mapping, "qubits": 2 * model.molecule.orbitals, "frames": rows}
    with writing_output(out, overwrite=overwrite) as file:
        file.write(to_json(content).encode())
    summary = {"out": out, "frames": len(bohr), "qubits": content["qubits"], "mapping": mapping}
    report(as_json, summary, f"Wrote {len(bohr)} frames on {content['qubits']} qubits to {out}.")


@click.command()
@run_and_frames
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
    from qgt_mqt.cli.plotting import picture_format, plot_curves
    from qgt_mqt.surface.model import MQT
    from qgt_mqt.surface.reference import exact_energies, hartree_fock_energies

    picture_format(out)
    model, bohr = open_run(run, frames, unit)
    if frames is None and model.name is None:
        bohr = model.domain.along(_POINTS)
    models = {str(run): model} | {str(path): MQT.load(path) for path in beside}
    for name, other in models.items():
        if other.molecule != model.molecule:
            raise InputError(f"{name} and {run} differ in atoms, basis, charge, spin or --active.")
    found = {name: other.predict(bohr, unit="bohr") for name, other in models.items()}
    warn_about_doubts(model, found[str(run)])
    curves = {name: prediction.energies for name, prediction in found.items()}
    if model.span is not None and (own := found[str(run)].network_energies) is not None:
        curves[f"{run}, network alone"] = own
    exact = exact_energies(model, bohr, unit="bohr")
    mean_field = hartree_fock_energies(model, bohr, unit="bohr")
    warn_about(np.isnan(mean_field), "have no Hartree-Fock energy: it did not converge.")
    reference = {"all": "FCI", "casscf": "CASSCF", "hartree-fock": "CASCI"}[model.gauge.kind]
    plot_curves(out, model.molecule, bohr, (reference, exact), mean_field, curves)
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


@click.command()
@run_and_frames
@frame_option
@out_option("Also write all orbitals to this Molden file.", required=False)
@compute_options
@json_option
def orbitals(
    run: Path,
    frames: Path | None,
    unit: str | None,
    frame: int | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Show the natural active orbitals at one frame."""
    if out is not None:
        claim_output(out, overwrite=overwrite)
    from qgt_mqt.surface.active_orbitals import active_orbitals

    model, bohr = open_run(run, frames, unit)
    index = chosen_frame(model, bohr, frame)
    found = active_orbitals(model, bohr[index], unit="bohr")
    occupations = found.occupations[found.active]
    shares = [", ".join(f"{k} {v:.0%}" for k, v in own.items()) for own in found.characters]
    numbers = range(found.active.start + 1, found.active.stop + 1)
    rows = zip(numbers, (f"{n:.4f}" for n in occupations), shares, strict=True)
    text = f"Frame {index + 1}\n" + table([("orbital", "occupation", "made of"), *rows])
    if out is not None:
        with writing_output(out, overwrite=overwrite) as file:
            file.write(found.molden().encode())
        text += f"\nWrote the orbitals to {out}."
    summary = {"frame": index + 1, "occupations": occupations, "characters": found.characters}
    report(as_json, summary | {"out": out}, text)
