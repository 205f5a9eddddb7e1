"""``qgt train`` and ``qgt predict``, for any plugin of kind "model"."""

from pathlib import Path
from typing import Any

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
    shared: dict[str, object] = {"backend": backend, "shots": shots}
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


class _AnyRun(click.Command):
    """Hands the run of a pack's own train command to that pack's predict command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[__name__] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        run = ctx.params["run"]
        if (kind := str(read_run(run)["model"])).startswith(_PREFIX):
            return super().invoke(ctx)
        own = getattr(registry.load("command", kind), "commands", {}).get("predict")
        if own is None:
            raise InputError(f"{run} comes from `qgt {kind}`, and holds no model to predict with.")
        with own.make_context(f"{kind} predict", ctx.meta[__name__], ctx.parent) as context:
            return own.invoke(context)


@click.command(cls=_AnyRun)
@predict_options
@backend_options
@shots_option
@compute_options
def predict(job: PredictJob, backend: Backend, shots: int | None) -> None:
    """Predict DATA with the model in the run folder RUN, whichever command trained it."""
    kind = str(read_run(job.run)["model"])
    name = kind.removeprefix(_PREFIX)
    plugin, shared = registry.load("model", name), _shared(name, backend, shots)

    def load(folder: Path) -> PluginModel:
        record = read_run(folder, kind)
        task, options = record["task"], record["options"] | checked_options(name, plugin, shared)
        return PluginModel(lambda: plugin(task=task, **options), task).read(folder, record)

    predict_run(job, kind, load)
