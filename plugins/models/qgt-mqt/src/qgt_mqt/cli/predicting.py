"""``qgt mqt predict`` and ``frequencies``."""

from dataclasses import asdict
from pathlib import Path

import click

from qgt_core.cli.options import compute_options, json_option, report, table
from qgt_mqt.cli.options import (
    chosen_frame,
    frame_option,
    frame_table,
    open_run,
    run_and_frames,
    state_option,
    warn_about_doubts,
)


@click.command()
@run_and_frames
@click.option("--forces", is_flag=True, help="Also forces, in Hartree per Angstrom.")
@click.option("--dipoles", is_flag=True, help="Also dipoles, in Debye.")
@state_option
@compute_options
@json_option
def predict(
    run: Path,
    frames: Path | None,
    unit: str | None,
    forces: bool,
    dipoles: bool,
    state: int,
    as_json: bool,
) -> None:
    """Print the energy and its estimated error at each frame."""
    from qgt_mqt.chemistry.molecule import BOHR

    model, bohr = open_run(run, frames, unit)
    found = model.predict(BOHR * bohr, unit="angstrom", state=state, forces=forces, dipoles=dipoles)
    warn_about_doubts(model, found)
    columns = {
        "energy (Ha)": [f"{energy:.8f}" for energy in found.energies],
        "error (Ha)": [f"{error:.1e}" for error in found.errors],
        "variance (Ha^2)": [f"{variance:.1e}" for variance in found.variances],
    }
    if found.network_energies is not None and not state:
        columns["network alone (Ha)"] = [f"{energy:.8f}" for energy in found.network_energies]
    for level, energies in enumerate(found.levels.T):
        if level != state:
            columns[f"state {level} (Ha)"] = [f"{energy:.8f}" for energy in energies]
    if found.force_errors is not None:
        columns["force error (Ha/A)"] = [f"{error:.1e}" for error in found.force_errors]
    if found.dipoles is not None:
        columns["dipole (Debye)"] = [" ".join(f"{x:z8.4f}" for x in row) for row in found.dipoles]
    text = frame_table(columns, found)
    if found.forces is not None:
        rows = [
            (frame, symbol, *(f"{x:z11.8f}" for x in force))
            for frame, on_atoms in enumerate(found.forces, 1)
            for symbol, force in zip(model.molecule.symbols, on_atoms, strict=True)
        ]
        text += "\n\n" + table([("frame", "atom", *(f"force {x} (Ha/A)" for x in "xyz")), *rows])
    report(as_json, {key: value for key, value in asdict(found).items() if value is not None}, text)


@click.command()
@run_and_frames
@frame_option
@state_option
@compute_options
@json_option
def frequencies(
    run: Path, frames: Path | None, unit: str | None, frame: int | None, state: int, as_json: bool
) -> None:
    """Print one frame's harmonic frequencies. --json adds the modes and the Hessian."""
    from qgt_mqt.chemistry.molecule import BOHR
    from qgt_mqt.surface.vibrations import vibrations

    model, bohr = open_run(run, frames, unit)
    index = chosen_frame(model, bohr, frame, state)
    found = vibrations(model, BOHR * bohr[index], unit="angstrom", state=state)
    rows = [
        (mode, f"{abs(frequency):.1f}{'i' if frequency < 0 else ''}", f"{error:.1f}")
        for mode, (frequency, error) in enumerate(zip(*found[:2], strict=True), 1)
    ]
    report(
        as_json,
        {"frame": index + 1, **found._asdict()},
        f"Frame {index + 1}; the largest force is {found.largest_force:.1e} Ha/Angstrom\n"
        + table([("mode", "frequency (per cm)", "estimated error"), *rows]),
    )
