"""``qgt gtqc train`` and ``predict``."""

import os
from pathlib import Path
from typing import Any

import click
import numpy as np

import qgt_data
from qgt_core import Backend
from qgt_core.cli.options import (
    backend_options,
    claim_output,
    compute_options,
    default_run_folder,
    hamiltonian_options,
    json_option,
    out_option,
    report,
    seed_option,
    shots_option,
    table,
)
from qgt_core.runs.folders import read_run, writing_run
from qgt_data import data_options
from qgt_data.predictions import report_predictions
from qgt_gtqc.reproduce.cli import reproduce
from qgt_gtqc.settings import ANGLE_TRAINING, PRESETS, Settings

device_option = click.option("--device", help="cpu or cuda.  [default: a GPU if there is one]")
_FRACTION = click.FloatRange(0, 1, max_open=True)


@click.group()
def gtqc() -> None:
    """A graph transformer with quantum attention."""


def _summary(record: dict[str, Any], names: tuple[str, ...]) -> str:
    parts = {part: record[part] for part in ("train", "validation", "test") if part in record}
    if "error" in parts["train"]:
        rows = [["error rate", *(f"{scores['error']:.4f}" for scores in parts.values())]]
    else:
        errors = np.array([scores["mae_by_target"] for scores in parts.values()]).T
        rows = [
            [f"MAE {name}", *(f"{error:.4g}" for error in row)]
            for name, row in zip(names or [""] * len(errors), errors, strict=True)
        ]
        if len(errors) > 1:
            sums = (f"{scores['standardised_mae_sum']:.4f}" for scores in parts.values())
            rows.append(["sum of standardised MAEs", *sums])
    return table([["", *(f"{part} ({scores['count']})" for part, scores in parts.items())], *rows])


@gtqc.command()
@click.argument("data")
@out_option("The run folder to write.  [default: runs/DATA-PRESET-SEED]", required=False)
@click.option(
    "--preset",
    type=click.Choice(PRESETS),
    default="default",
    help="default: our network. paper: the paper's. The others are classical controls.",
)
@click.option("--width", type=int, help="Size of a node's state.  [default: 64]")
@click.option("--layers", type=int, help="Attention layers.  [default: 3]")
@click.option("--heads", type=int, help="Quantum states, each with its own angles.  [default: 4]")
@click.option("--softmax", is_flag=True, help="Normalise each row of attention.")
@hamiltonian_options
@click.option("--depth", type=int, default=1, show_default=True, help="Evolutions in a state.")
@click.option(
    "--train-angles",
    type=click.Choice(ANGLE_TRAINING),
    help="Never, in one epoch of each period, or at every step.  [default: frozen]",
)
@click.option("--angle-period", type=int, default=10, show_default=True, help="In epochs.")
@click.option("--epochs", type=int, help="[default: from the size of the data]")
@click.option(
    "--batch-size", type=int, help="Graphs in a step.  [default: 32 to 128, by size of data]"
)
@click.option("--learning-rate", type=float, help="Peak rate.  [default: by task]")
@click.option("--weight-decay", type=float, help="[default: by task]")
@click.option("--input-noise", type=float, help="Regularises node inputs.  [default: by task]")
@click.option("--validation", type=_FRACTION, default=0.1, help="Fraction that picks the epoch.")
@click.option("--test", type=_FRACTION, default=0.1, help="Fraction scored once, at the end.")
@data_options
@backend_options
@shots_option
@seed_option
@device_option
@compute_options
@json_option
def train(
    data: str,
    out: Path | None,
    overwrite: bool,
    reading: dict[str, Any],
    backend: Backend,
    device: str | None,
    validation: float,
    test: float,
    as_json: bool,
    **fields: Any,
) -> None:
    """Train on DATA: a file, a folder, a TUDataset name, or `demo`."""
    settings = Settings(**fields)
    out = out or default_run_folder(data, settings.preset, settings.seed)
    if os.environ.get("RANK", "0") == "0":  # Under torchrun, only the first process writes.
        claim_output(out, overwrite=overwrite, model="gtqc")
    dataset = qgt_data.load(data, **reading)

    from qgt_gtqc.picture import draw_attention, example_graphs
    from qgt_gtqc.training import ranks, trainer

    with ranks.torchrun_group():
        model = trainer.train(
            dataset, settings, backend=backend, device=device, validation=validation, test=test
        )
        if ranks.rank():
            return
    with writing_run(out, "gtqc", model.manifest(), overwrite=overwrite) as folder:
        model.write(folder)
        if examples := example_graphs(model, dataset):
            draw_attention(model, examples, folder / "attention.png")
    result = {key: value for key, value in model.record.items() if key not in ("split", "history")}
    result |= {"out": out, "epochs": model.settings.epochs}
    picture = f" and a picture of its attention to {out / 'attention.png'}" if examples else ""
    lines = [
        _summary(result, dataset.target_names),
        f"Kept epoch {result['best_epoch']} of {result['epochs']}; {result['seconds']:.1f} s.",
        *(f"Correlators: {', '.join(run.values())} precision." for run in result["correlators"]),
        f"Wrote the model to {out}{picture}.",
    ]
    report(as_json, result, "\n".join(lines))


@gtqc.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("data")
@data_options
@backend_options
@shots_option
@seed_option
@device_option
@compute_options
@json_option
def predict(run: Path, data: str, reading: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Predict every graph of DATA with the model in the run folder RUN."""
    dataset = qgt_data.load(data, **(read_run(run, "gtqc").get("reading", {}) | reading))

    from qgt_gtqc.model import GraphModel

    model = GraphModel.load(run, **options)
    values, about = model.predict(dataset), model.description
    report_predictions(as_json, dataset.graphs, values, about.target_names, per_node=about.per_node)


gtqc.add_command(reproduce)
