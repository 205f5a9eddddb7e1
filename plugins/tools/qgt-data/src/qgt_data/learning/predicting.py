"""The predict command of every model: read as in training, predict, score, print or write."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import qgt_data
from qgt_core import Array, CapabilityError, InputError, QgtWarning
from qgt_core.cli.options import claim_output, json_option, out_option, report, stack, table
from qgt_core.runs.folders import opened_run
from qgt_core.runs.outputs import writing_output
from qgt_data.cli.options import data_options
from qgt_data.dataset import Dataset, InputRows
from qgt_data.learning.intervals import PERCENTAGES, coverage
from qgt_data.learning.metrics import Scores
from qgt_data.learning.predictions import (
    Ensemble,
    Predictions,
    all_targets,
    predictions_of,
    row_names,
)
from qgt_data.learning.tables import (
    Columns,
    prediction_columns,
    score_table,
    table_rows,
    write_csv,
)
from qgt_data.learning.training import gathering


@dataclass(frozen=True)
class PredictJob:
    """What :func:`predict_options` gives a command."""

    run: Path
    data: str
    out: Path | None = None
    overwrite: bool = False
    coverage: str = "90"
    embeddings: bool = False
    reading: Mapping[str, Any] = field(default_factory=dict)
    as_json: bool = False


predict_options = gathering(
    PredictJob,
    stack(
        click.argument("run", type=click.Path(path_type=Path)),
        click.argument("data"),
        out_option("A CSV file to write, with a row for every input row.", required=False),
        click.option(
            "--coverage",
            type=click.Choice([str(percent) for percent in PERCENTAGES]),
            default="90",
            show_default=True,
            help="Of the intervals, in percent.",
        ),
        click.option("--embeddings", is_flag=True, help="Add the model's vectors to --out."),
        data_options,
        json_option,
    ),
)


class _Learned(NamedTuple):
    """What a run predicts."""

    task: str
    targets: list[str]
    per_node: bool

    @classmethod
    def of(cls, record: Mapping[str, Any], model: Any) -> "_Learned":
        targets = record.get("targets") or getattr(model, "target_names", ())
        per_node = record.get("per_node", getattr(model, "per_node", False))
        return cls(record.get("task") or model.task, list(targets), per_node)


def read_for_prediction(
    record: Mapping[str, Any], data: str, reading: Mapping[str, Any]
) -> Dataset:
    """Read ``data`` as the run with this record read its own. ``reading`` is the user's options."""
    conventions, options = record.get("reading", {}), {"task": record.get("task"), **reading}
    names = record.get("targets", ())
    return qgt_data.load_for_model(data, conventions, target_names=names, **options)


def _half_widths(record: Mapping[str, Any], task: str, job: PredictJob) -> list[float | None]:
    widths = (record.get("intervals") or {}).get(job.coverage, [])
    if task == "regression" and job.out is not None and (not widths or None in widths):
        message = f"The run kept too few validation errors for {job.coverage}% intervals."
        warnings.warn(message, QgtWarning, stacklevel=1)
    return list(widths)


def _embeddings(members: Sequence[Any], dataset: Dataset) -> Columns:
    if not hasattr(members[0], "embeddings"):
        raise CapabilityError("This model has no embeddings. Leave out --embeddings.")
    vectors = np.hstack([member.embeddings(dataset.graphs) for member in members])
    return {f"embedding_{k}": column for k, column in enumerate(vectors.T.tolist())}


def _truth(dataset: Dataset, found: Predictions, task: str) -> Array | None:
    """The data's targets, with classes spelt as the model's; None if they are of another kind."""
    if not dataset.has_target.any():
        return None
    y = all_targets(dataset)
    if dataset.task == task and len(y) == len(found.values) and y.size == found.values.size:
        if task == "regression" or y.ndim == 2:
            return y
        classes = np.unique(found.values if found.classes is None else found.classes)
        own = {str(label).casefold(): label for label in classes.tolist()}
        spelt = np.array([own.get(str(label).casefold(), label) for label in y.tolist()])
        spelt = spelt.astype(str) if classes.dtype.kind == "U" else spelt
        if (
            spelt.dtype.kind == classes.dtype.kind
            and np.isin(spelt[dataset.has_target], classes).any()
        ):
            return spelt
    message = "The data's targets are not of the kind that the model learned, so none is scored."
    warnings.warn(message, QgtWarning, stacklevel=1)
    return None


def _scores(
    record: Mapping[str, Any],
    dataset: Dataset,
    found: Predictions,
    task: str,
    widths: list[float | None],
) -> dict[str, Scores]:
    """Of all rows that have a target and, on the run's own data, of each part of its split."""
    if (truth := _truth(dataset, found, task)) is None:
        return {}
    parts, about, scores = {"scored": np.flatnonzero(dataset.has_target)}, record.get("data"), {}
    if isinstance(about, dict) and about.get("hash") == dataset.content_hash:
        parts |= {part: np.array(rows) for part, rows in record.get("split", {}).items() if rows}
    for part, rows in parts.items():
        scores[part] = found.take(rows).score(task, truth[rows])
        if widths:
            scores[part]["interval_coverage"] = coverage(truth[rows], found.values[rows], widths)
    return scores


def _keys(dataset: Dataset, per_node: bool) -> Columns:
    """What names each prediction."""
    names = row_names(dataset, per_node=False)
    if not per_node:
        return {"graph": names}
    owners = [name for name, graph in zip(names, dataset, strict=True) for _ in range(graph.n)]
    return {"graph": owners, "node": row_names(dataset, per_node=True)}


def _write_table(job: PredictJob, dataset: Dataset, per_node: bool, results: Columns) -> str:
    assert job.out is not None
    rows = dataset.rows
    if per_node:
        keys = _keys(dataset, per_node)
        count = len(keys["node"])
        rows = InputRows(count, np.arange(count), {}, {"node": keys["node"]} | keys, {})
    with writing_output(job.out, overwrite=job.overwrite) as file:
        write_csv(file, table_rows(rows, results))
    marked = f" {len(rows.problems):,} have no prediction, and say why." * bool(rows.problems)
    return f"Wrote {len(rows):,} rows to {job.out}.{marked}"


def _printed_table(dataset: Dataset, learned: _Learned, found: Predictions) -> str:
    keys, values = _keys(dataset, learned.per_node), found.values.reshape(len(found.values), -1)
    header = [*keys, *(learned.targets or ["prediction"] * values.shape[1])]
    return table([header, *zip(*keys.values(), *values.T.tolist(), strict=True)])


def _result(dataset: Dataset, learned: _Learned, found: Predictions) -> dict[str, Any]:
    """For ``--json``. A node task has a list for each graph."""
    cuts = np.cumsum([graph.n for graph in dataset])[:-1]
    arrays = {"predictions": found.values, "probabilities": found.probabilities}
    return {
        **{
            k: np.split(v, cuts) if learned.per_node else v
            for k, v in arrays.items()
            if v is not None
        },
        "classes": found.classes,
        "graphs": row_names(dataset, per_node=False),
        "rows": dataset.rows.kept,
        "targets": learned.targets,
    }


def predict_run(job: PredictJob, kind: str, load: Callable[[Path], Any]) -> None:
    """Do the work of a predict command, and report it.

    Args:
        kind: The model's name in run.json.
        load: Opens a run folder as a :class:`Trained` model. It is called for each member of an
            ensemble.
    """
    if job.out is not None:
        claim_output(job.out, overwrite=job.overwrite)
    elif job.embeddings:
        raise InputError("--embeddings needs --out FILE.csv.")
    with opened_run(job.run, kind) as record:
        members = [load(job.run / name) for name in record.get("members", [""])]
        learned = _Learned.of(record, members[0])
    reading = {"skip_bad_rows": job.out is not None, **job.reading}  # The table marks them.
    dataset = read_for_prediction(record | learned._asdict(), job.data, reading)
    vectors = _embeddings(members, dataset) if job.embeddings else {}
    model = Ensemble(members, learned.task) if members[1:] else members[0]
    found = predictions_of(model, dataset.graphs, learned.task)
    widths = _half_widths(record, learned.task, job)
    scores = _scores(record, dataset, found, learned.task, widths)
    lines = [score_table(scores, learned.targets)] if scores else []
    if job.out is not None:
        columns = prediction_columns(found, learned.targets, widths, int(job.coverage))
        lines.append(_write_table(job, dataset, learned.per_node, columns | vectors))
    elif not job.as_json:
        click.echo("".join(lines), err=True, nl=bool(lines))
        lines = [_printed_table(dataset, learned, found)]
    result = _result(dataset, learned, found) | {"scores": scores.pop("scored", None)}
    report(job.as_json, result | scores | {"out": job.out}, "\n".join(lines))
