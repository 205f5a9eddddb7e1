"""``qgt train`` and ``qgt predict``, for any plugin of kind "model"."""

from pathlib import Path

import click

from qgt_core import Backend, CapabilityError, InputError, registry, split_options
from qgt_core.cli.options import backend_options, compute_options, report, seed_option, shots_option
from qgt_core.runs.folders import read_run
from qgt_data.dataset import Dataset, Split
from qgt_data.learning.plugins import PluginModel, checked_options, offers
from qgt_data.learning.predicting import PredictJob, predict_options, predict_run
from qgt_data.learning.training import TrainJob, train_options, train_run

_PREFIX = "model "
"""Starts the name in run.json, since a pack's own commands may write under the bare name."""


def _shared(name: str, backend: Backend, shots: int | None) -> dict[str, object]:
    """``--backend`` and ``--shots``, once the model is known to take those that were given."""
    shared = {"backend": backend, "shots": shots}
    taken = checked_options(name, registry.load("model", split_options(name)[0]), shared)
    for key, value in shared.items():
        if value is not None and key not in taken:
            raise InputError(f"{split_options(name)[0]!r} has no use for --{key}. Leave it out.")
    return shared


@click.command()
@click.argument("model")
@train_options()
@backend_options
@shots_option
@seed_option
@compute_options
def train(model: str, job: TrainJob, backend: Backend, shots: int | None, seed: int) -> None:
    """Train any installed MODEL on DATA. Write its options as NAME:KEY=VALUE:KEY=VALUE.

    `qgt plugins` lists the models. DATA is a file, a folder, a TUDataset name, or demo.
    """
    name, written = split_options(model)
    plugin, shared = registry.load("model", name), _shared(model, backend, shots)
    if not all(offers(plugin, method) for method in ("fit", "save", "load")):
        raise CapabilityError(f"{name!r} has no save and load, so it serves `qgt compare` only.")
    if "seed" in written:
        raise InputError("Give the seed as --seed.")

    def fit(dataset: Dataset, split: Split, seed: int) -> PluginModel:
        y, task = dataset.require_targets(), str(dataset.task)
        if task not in getattr(plugin, "tasks", (task,)):
            raise CapabilityError(f"{name!r} does no {task}.")
        graphs = [dataset.graphs[k] for k in split.train]
        return PluginModel.named(model, task, seed, **shared).fit(graphs, y[split.train])

    run = train_run(job, _PREFIX + name, fit, seed=seed, label=name)
    report(job.as_json, run.result, f"{run.scores}\nWrote the model to {run.out}.")


@click.command()
@predict_options
@backend_options
@shots_option
@compute_options
def predict(job: PredictJob, backend: Backend, shots: int | None) -> None:
    """Predict DATA with the model that `qgt train` wrote to the run folder RUN."""
    kind = str(read_run(job.run)["model"])
    name = kind.removeprefix(_PREFIX)
    if name == kind:
        raise InputError(f"{job.run} comes from `qgt {kind}`. See `qgt {kind} --help`.")
    plugin, shared = registry.load("model", name), _shared(name, backend, shots)

    def load(folder: Path) -> PluginModel:
        record = read_run(folder, kind)
        task, options = record["task"], record["options"] | checked_options(name, plugin, shared)
        return PluginModel(lambda: plugin(task=task, **options), task).read(folder, record)

    predict_run(job, kind, load)
