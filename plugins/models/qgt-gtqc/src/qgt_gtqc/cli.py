"""``qgt gtqc train`` and ``predict``."""

import os
from contextlib import ExitStack
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import click

from qgt_core import Backend
from qgt_core.cli.options import (
    backend_options,
    compute_options,
    report,
    seed_option,
    shots_option,
    stack,
)
from qgt_data import Dataset, Split
from qgt_data.learning import (
    PredictJob,
    TrainedRun,
    TrainJob,
    predict_options,
    predict_run,
    train_options,
    train_run,
)
from qgt_gtqc.explain.cli import explain
from qgt_gtqc.reproduce.cli import reproduce
from qgt_gtqc.settings import Settings, option_name
from qgt_gtqc.sweep import sweep

PICTURE = "attention.png"

device_option = click.option("--device", help="cpu or cuda.  [default: a GPU if there is one]")


def _option(setting: Field[Any]) -> Any:
    name, kind = option_name(setting.name), setting.metadata["kind"]
    shared = {"default": setting.default, "help": setting.metadata["help"]}
    if kind is bool:
        return click.option(
            name if setting.default is False else f"{name}/--no-{name[2:]}", is_flag=True, **shared
        )
    return click.option(
        name, type=click.Choice(kind) if isinstance(kind, tuple) else kind, **shared
    )


settings_options = stack(*map(_option, fields(Settings)))


@click.group()
def gtqc() -> None:
    """A graph transformer with quantum attention."""


def _fit(dataset: Dataset, settings: Settings, split: Split, **options: Any) -> Any:
    """The model for this kind of data."""
    from qgt_gtqc.training import trainer

    return trainer.train(dataset, settings, split=split, **options)


def _load(folder: Path, **options: Any) -> Any:
    """The model in this run folder, of whichever kind :func:`_fit` made."""
    from qgt_gtqc.model import GraphModel

    return GraphModel.load(folder, **options)


def _illustrate(model: Any, dataset: Dataset, folder: Path) -> None:
    from qgt_gtqc.picture import draw_attention, example_graphs

    if not hasattr(model, "attention"):  # A large graph has no matrix to draw.
        return
    if examples := example_graphs(model, dataset):
        draw_attention(model, examples, folder / PICTURE)


def _summary(run: TrainedRun) -> str:
    lines = [run.scores]
    for record in (model.record for model in run.models):
        epochs = len(record["history"])
        lines.append(f"Kept epoch {record['best_epoch']} of {epochs}; {record['seconds']:.1f} s.")
    for used in run.models[0].record.get("correlators", ()):
        lines.append(f"Quantum features: {', '.join(used.values())} precision.")
    if needed := max(model.record.get("shots_needed", 0) for model in run.models):
        lines.append(f"On a device it needs about {needed:,} shots for each setting.")
    picture = run.out / PICTURE
    drawn = f" and a picture of its attention to {picture}" if picture.exists() else ""
    return "\n".join([*lines, f"Wrote the model to {run.out}{drawn}."])


@gtqc.command()
@train_options()
@settings_options
@backend_options
@device_option
@compute_options
def train(job: TrainJob, backend: Backend, device: str | None, **given: Any) -> None:
    """Train on DATA: a file, a folder, a TUDataset name, or `demo`."""
    settings, first = Settings(**given), os.environ.get("RANK", "0") == "0"

    with ExitStack() as held:

        def fit(dataset: Dataset, split: Split, seed: int) -> Any:
            from qgt_gtqc.training import ranks  # Only now, so that mistakes are named at once.

            held.enter_context(ranks.torchrun_group())
            return _fit(dataset, settings.replace(seed=seed), split, backend=backend, device=device)

        names: dict[str, Any] = {"label": settings.preset, "illustrate": _illustrate}
        run = train_run(job, "gtqc", fit, seed=settings.seed, writes=first, **names)
    if first:
        epochs = len(run.models[0].record["history"])
        report(job.as_json, run.result | {"epochs": epochs}, _summary(run))


@gtqc.command()
@predict_options
@backend_options
@shots_option
@seed_option
@device_option
@compute_options
def predict(job: PredictJob, **options: Any) -> None:
    """Predict DATA with the model in the run folder RUN."""
    predict_run(job, "gtqc", lambda folder: _load(folder, **options))


gtqc.add_command(explain)
gtqc.add_command(reproduce)
gtqc.add_command(sweep)
