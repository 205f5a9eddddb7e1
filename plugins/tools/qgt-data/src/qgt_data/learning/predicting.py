"""The predict command of every model: read as in training, predict, score, print or write."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np

import qgt_data
from qgt_core import CapabilityError, InputError, QgtWarning
from qgt_core.cli.options import claim_output, json_option, out_option, report, stack, table
from qgt_core.runs.folders import opened_run
from qgt_core.runs.outputs import writing_output
from qgt_data.cli.options import data_options
from qgt_data.dataset import Dataset
from qgt_data.learning.intervals import PERCENTAGES, coverage
from qgt_data.learning.metrics import Scores
from qgt_data.learning.predictions import Ensemble, Predictions, predictions_of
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


def read_for_prediction(
    record: Mapping[str, Any], data: str, reading: Mapping[str, Any]
) -> Dataset:
    """Read ``data`` as the run with this record read its own. ``reading`` is the user's options."""
    return qgt_data.load(data, **{**record.get("reading", {}), **reading})


def _half_widths(record: Mapping[str, Any], task: str, job: PredictJob) -> list[float | None]:
    widths = (record.get("intervals") or {}).get(job.coverage, [])
    if task == "regression" and job.out is not None and (not widths or None in widths):
        message = f"The run had too little validation data for {job.coverage}% intervals."
        warnings.warn(message, QgtWarning, stacklevel=1)
    return list(widths)


def _embeddings(members: Sequence[Any], dataset: Dataset) -> Columns:
    if not hasattr(members[0], "embeddings"):
        raise CapabilityError("This model has no embeddings. Leave out --embeddings.")
    vectors = np.hstack([member.embeddings(dataset.graphs) for member in members])
    return {f"embedding_{k}": column for k, column in enumerate(vectors.T.tolist())}


def _scores(
    dataset: Dataset, found: Predictions, task: str, targets: Sequence[str]
) -> Scores | None:
    if dataset.targets is None or dataset.task != task or list(dataset.target_names) != targets:
        return None
    return found.score(task, dataset.targets)


def _keys(dataset: Dataset, per_node: bool) -> dict[str, Sequence[Any]]:
    """What the printed table calls each prediction."""
    names = [graph.name or str(k) for k, graph in enumerate(dataset)]
    if not per_node:
        return {"graph": names}
    return {
        "graph": [name for name, graph in zip(names, dataset, strict=True) for _ in range(graph.n)],
        "node": [k for graph in dataset for k in range(graph.n)],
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
    task = record.get("task") or members[0].task
    targets = list(record.get("targets") or getattr(members[0], "target_names", ()))
    per_node = record.get("per_node", getattr(members[0], "per_node", False))
    dataset = read_for_prediction(
        record | {"task": task, "targets": targets}, job.data, job.reading
    )
    vectors = _embeddings(members, dataset) if job.embeddings else {}
    found = predictions_of(
        Ensemble(members, task) if members[1:] else members[0], dataset.graphs, task
    )
    widths, keys = _half_widths(record, task, job), _keys(dataset, per_node)
    values = found.values.reshape(len(found.values), -1)
    scores = _scores(dataset, found, task, targets)
    if scores and widths and job.coverage == "90":
        scores["interval_coverage"] = coverage(dataset.require_targets(), values, widths)

    def by_graph(rows: Any) -> Any:
        return np.split(rows, np.cumsum([g.n for g in dataset])[:-1]) if per_node else rows

    result = {"predictions": by_graph(found.values), "targets": targets}
    result["graphs"] = _keys(dataset, False)["graph"]
    if found.probabilities is not None:
        result |= {"probabilities": by_graph(found.probabilities), "classes": found.classes}
    lines = [score_table({"scored": scores}, targets)] if scores else []
    if job.out is not None:
        names = targets or [f"y{k}" if values.shape[1] > 1 else "y" for k in range(values.shape[1])]
        columns = prediction_columns(found, names, widths, int(job.coverage)) | vectors
        with writing_output(job.out, overwrite=job.overwrite) as file:
            write_csv(file, table_rows(keys, columns, np.arange(len(values)), [""] * len(values)))
        lines.append(f"Wrote {len(values):,} rows to {job.out}.")
    elif not job.as_json:
        if lines:
            click.echo(lines[0], err=True)
        header = [*keys, *(targets or ["prediction"] * values.shape[1])]
        lines = [table([header, *zip(*keys.values(), *values.T.tolist(), strict=True)])]
    report(job.as_json, result | {"scores": scores, "out": job.out}, "\n".join(lines))
