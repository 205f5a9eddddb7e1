"""The train command of every model: claim, read, split, fit, score and write."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import click

import qgt_data
from qgt_core import Progress
from qgt_core.cli.options import (
    Command,
    claim_output,
    default_run_folder,
    json_option,
    out_option,
    stack,
)
from qgt_core.runs.folders import writing_run
from qgt_data.cli.options import data_options
from qgt_data.dataset import Dataset, Split
from qgt_data.learning.intervals import calibrate, coverage
from qgt_data.learning.predictions import (
    Ensemble,
    Predictions,
    Trained,
    all_targets,
    predictions_of,
)
from qgt_data.learning.tables import score_table

_FRACTION = click.FloatRange(0, 1, max_open=True)
_TOO_LONG_TO_PRINT = ("split", "history")


@dataclass(frozen=True)
class TrainJob:
    """What :func:`train_options` gives a command."""

    data: str
    out: Path | None = None
    overwrite: bool = False
    split: str | None = None
    validation: float = 0.1
    test: float = 0.1
    ensemble: int = 1
    reading: Mapping[str, Any] = field(default_factory=dict)
    as_json: bool = False


@dataclass(frozen=True, repr=False)
class TrainedRun:
    """What :func:`train_run` did.

    Attributes:
        models: One, or the members of an ensemble.
        result: For ``--json``: the run's record without its long lists, and ``out``.
        scores: A table of the scores of each part, or "" if no part was scored.
    """

    out: Path
    dataset: Dataset
    split: Split
    models: list[Any]
    result: dict[str, Any]
    scores: str


def gathering(kind: type, options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Add click options, and hand their values to the command as one ``job`` of a dataclass."""

    def decorate(command: Command) -> Command:
        @options
        @functools.wraps(command)
        def wrapper(*args: Any, **values: Any) -> Any:
            job = kind(**{field.name: values.pop(field.name) for field in fields(kind)})
            return command(*args, job=job, **values)

        return wrapper

    return decorate


def train_options(*, validation: float = 0.1, test: float = 0.1) -> Callable[[Command], Command]:
    """DATA and the options of every train command, with the default fractions to hold out."""
    fraction: dict[str, Any] = {"type": _FRACTION, "show_default": True}
    options = stack(
        click.argument("data"),
        out_option("The run folder to write.  [default: runs/DATA-MODEL-SEED]", required=False),
        click.option(
            "--split",
            metavar="HOW",
            help="random, scaffold or a column.  [default: the data's own, else random]",
        ),
        click.option(
            "--validation",
            default=validation,
            help="Fraction to select and calibrate on.",
            **fraction,
        ),
        click.option("--test", default=test, help="Fraction scored once, at the end.", **fraction),
        click.option(
            "--ensemble",
            type=click.IntRange(1, 100),
            default=1,
            help="Average this many models, each with its own seed.",
        ),
        data_options,
        json_option,
    )
    return gathering(TrainJob, options)


def training_record(
    model: Any, dataset: Dataset, split: Split, known: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What run.json says of the data, the split, the scores and the intervals.

    Entries of ``known`` are kept, and spare the predictions that they would need.
    """
    task, y, per_node = str(dataset.task), all_targets(dataset), dataset.node_targets is not None
    record: dict[str, Any] = {
        "task": task,
        "targets": dataset.target_names,
        "per_node": per_node,
        "data": {"name": dataset.name, "graphs": len(dataset), "hash": dataset.content_hash},
        "reading": dict(dataset.options),
        "split": split._asdict(),
        **(known or {}),
    }
    every_node = functools.cache(lambda: predictions_of(model, dataset.graphs, task))

    @functools.cache
    def predicted(part: str) -> Predictions:
        rows = getattr(split, part)
        if per_node:
            return every_node().take(rows)
        return predictions_of(model, [dataset.graphs[k] for k in rows], task)

    calibrated = task == "regression" and len(split.validation) > 0
    if calibrated and "intervals" not in record:
        record["intervals"] = calibrate(y[split.validation], predicted("validation").values)
    for part, rows in split._asdict().items():
        if len(rows) and part not in record:
            record[part] = predicted(part).score(task, y[rows])
            if part == "test" and record.get("intervals"):
                inside = coverage(y[rows], predicted(part).values, record["intervals"]["90"])
                record[part]["interval_coverage"] = inside
    return record


def _members(count: int, fit: Callable[[int], Trained]) -> list[Trained]:
    if count == 1:
        return [fit(0)]
    members = []
    with Progress("members", count) as progress:
        for k in range(count):
            members.append(fit(k))
            progress.advance()
    return members


def train_run(
    job: TrainJob,
    kind: str,
    fit: Callable[[Dataset, Split, int], Trained],
    *,
    seed: int,
    label: str | None = None,
    illustrate: Callable[[Any, Dataset, Path], None] | None = None,
    writes: bool = True,
) -> TrainedRun:
    """Do the work of a train command, and return what there is to report.

    An ensemble's folder holds a whole run folder for each member.

    Args:
        kind: The model's name in run.json.
        fit: ``fit(dataset, split, seed)``. In a node task the split is of all nodes, end to end.
        label: Names the default run folder, in place of ``kind``.
        illustrate: ``illustrate(model, dataset, folder)`` adds pictures to the run folder.
        writes: False in the other processes of a distributed job, which only fit.
    """
    out = job.out or default_run_folder(job.data, label or kind, seed)
    if writes:
        claim_output(out, overwrite=job.overwrite, model=kind)
    dataset = qgt_data.load(job.data, **job.reading)
    all_targets(dataset)  # Says why there are none.
    fractions = {"validation": job.validation, "test": job.test}
    split = qgt_data.choose_split(dataset, job.split, seed=seed, **fractions)
    models = _members(job.ensemble, lambda k: fit(dataset, split, (seed + k) % 2**32))
    if not writes:
        return TrainedRun(out, dataset, split, models, {}, "")
    members = [f"member-{k + 1}" for k in range(len(models))] if models[1:] else []
    whole = Ensemble(models, str(dataset.task)) if members else models[0]
    known = {"members": members} if members else models[0].manifest()
    record: dict[str, Any] = {"seed": seed, **training_record(whole, dataset, split, known)}
    with writing_run(out, kind, record, overwrite=job.overwrite) as folder:
        shared = {key: record[key] for key in ("task", "targets", "per_node", "reading")}
        for name, model in zip(members, models, strict=False):
            with writing_run(folder / name, kind, shared | dict(model.manifest())) as inner:
                model.write(inner)
        if not members:
            models[0].write(folder)
        if illustrate is not None:
            illustrate(models[0], dataset, folder)
    result = {k: v for k, v in record.items() if k not in _TOO_LONG_TO_PRINT} | {"out": out}
    parts = {part: record[part] for part in Split._fields if record.get(part)}
    scores = score_table(parts, dataset.target_names) if parts else ""
    return TrainedRun(out, dataset, split, models, result, scores)
