"""``qgt mqt train`` and ``pretrain``."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qgt_core.cli.options import (
    Numbers,
    claim_output,
    compute_options,
    default_run_folder,
    json_option,
    out_option,
    report,
    seed_option,
    stack,
)
from qgt_mqt.cli.options import UNITS
from qgt_mqt.settings import PRESETS, Settings

if TYPE_CHECKING:
    from qgt_mqt.scans import Scan

_MOLECULE = ("basis", "charge", "multiplicity", "active", "unit")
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
        "--orbitals",
        metavar="CHOICE",
        help="The active ones: casscf, hartree-fock, or where CASSCF starts, as Hartree-Fock "
        'orbitals from 1 ("4,5,8") or atomic ones ("H 1s,F 2pz").  [default: casscf]',
    ),
    click.option(
        "--unit", type=UNITS, default="angstrom", show_default=True, help="Of XYZ coordinates."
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


def _scans(sources: tuple[str, ...], options: dict[str, Any]) -> list["Scan"]:
    """Read the sources. The molecule's options are taken out of ``options``."""
    from qgt_mqt.scans import load_scan

    molecule = {name: options.pop(name) for name in _MOLECULE}
    return [load_scan(source, **molecule) for source in sources]


@click.command()
@click.argument("source")
@_molecule_options
@_network_options
@click.option("--head-steps", type=int, help="Most steps on the head.  [default: 40 to 500]")
@click.option("--states", type=int, help="How many of the lowest states to learn.  [default: 1]")
@click.option(
    "--tolerance",
    type=float,
    help=f"The largest error to accept, in mHa.  [default: {Settings.tolerance}]",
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
    from qgt_mqt.network.encoder import Encoder
    from qgt_mqt.training import run

    model = run.train(scan, init=None if init is None else Encoder.load(init), **options)
    model.save(out, overwrite=overwrite)
    found, molecule, count = model.metrics, model.molecule, model.settings.states
    error = found["estimated_error_mha"]
    lines = [
        f"Trained the lowest {'state' if count == 1 else f'{count} states'} of multiplicity "
        f"{molecule.multiplicity} of {molecule} ({found['qubits']} qubits)",
        f"Geometries: {found['frames']} given, {found['added']} added, spanning dimension "
        f"{found['dimension']}",
        f"Span: {found['learned_states']} learned and {found['exact_states']} exact states, of "
        f"{found['amplitudes']} in all",
        f"Largest error found: {f'{error:.3g}' if error >= 0.01 else 'below 0.01'} mHa",
        f"Wrote the model to {out}; {found['seconds']:.1f} s.",
    ]
    if (branches := found.get("casscf_branches", 1)) > 1:
        lines[-1:-1] = [
            f"The lowest CASSCF solution has {branches} branches, and may have a kink where they "
            "meet. `qgt mqt orbitals` shows the orbitals; --orbitals follows one choice."
        ]
    report(as_json, {"out": out, "molecule": asdict(molecule), **found}, "\n".join(lines))


@click.command()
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
    from qgt_mqt.training import run

    record = {
        "molecules": [asdict(scan.molecule) for scan in scans],
        "data_hash": [scan.content_hash for scan in scans],
    }
    run.pretrain(scans, **options).save(out, record, overwrite=overwrite)
    names = ", ".join(str(scan.molecule) for scan in scans)
    report(as_json, {"out": out, **record}, f"Pretrained on {names}\nWrote the encoder to {out}.")
