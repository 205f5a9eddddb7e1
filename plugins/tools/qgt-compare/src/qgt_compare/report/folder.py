"""Writing the report, the results and every prediction."""

from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from qgt_compare.report.attention import picture
from qgt_compare.results import Comparison
from qgt_core import package_versions
from qgt_core.runs.files import to_json
from qgt_core.runs.folders import writing_run
from qgt_data.learning import all_targets, row_names, write_csv


def _label(result: Comparison, k: int) -> str:
    values = np.ravel(result.dataset.require_targets()[k]).tolist()
    return ", ".join(f"{v:.4g}" if isinstance(v, float) else str(v) for v in values[:3])


def _html(result: Comparison) -> str:
    template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    ends = [end for row in result.rows for end in row.interval or ()]
    low, high = min([0, *ends]), max([0, *ends])
    graphs = result.dataset.graphs
    pictures = {
        model: [
            picture(graphs[k], matrix) | {"name": graphs[k].name or k, "label": _label(result, k)}
            for k, matrix in matrices.items()
            if matrix.shape == (graphs[k].n, graphs[k].n)
        ]
        for model, matrices in result.attention.items()
    }
    quantum_first = [row.model for row in sorted(result.rows, key=lambda row: not row.quantum)]
    return environment.from_string(template).render(
        result=result,
        heading=result.heading,
        rows=[(row, result.cells(row)) for row in result.rows],
        across=lambda value: round(6 + 188 * (value - low) / (high - low or 1), 1),
        pictures={model: pictures[model] for model in quantum_first if pictures.get(model)},
        digits=result.decimals(result.metric),
        versions=package_versions(),
    )


def _result_rows(result: Comparison) -> Iterator[Sequence[Any]]:
    ranked = "model", "kind", "metric", "mean", "std", "seconds", "difference", "low", "high"
    yield *ranked, *result.rows[0].metrics
    for row in result.rows:
        paired = (row.difference, *(row.interval or (None, None)))
        scores = row.mean, row.std, row.seconds, *paired, *row.metrics.values()
        yield row.model, row.kind, result.metric, *scores


def _prediction_rows(result: Comparison) -> Iterator[Sequence[Any]]:
    dataset, y, names = (
        result.dataset,
        all_targets(result.dataset),
        row_names(result.dataset, per_node=result.dataset.node_targets is not None),
    )
    by_fold = {row.model: result.predictions[row.model] for row in result.rows}
    by_fold |= {f"{model} probability": own for model, own in result.probabilities.items()}
    yield (
        "graph" if dataset.node_targets is None else "node",
        "name",
        "fold",
        "target",
        "truth",
        *by_fold,
    )
    for fold, (_, test) in enumerate(result.folds):
        columns = [y[test], *(own[fold] for own in by_fold.values())]
        tables = [column.reshape(len(test), -1).tolist() for column in columns]
        for k, *own in zip(test.tolist(), *tables, strict=True):
            for target, *values in zip(
                dataset.target_names or range(len(own[0])), *own, strict=True
            ):
                yield k, names[k], fold, target, *values


def write_comparison(result: Comparison, folder: str | Path, *, overwrite: bool = False) -> None:
    """Write report.html, results.json, results.csv and predictions.csv, all or none."""
    summary = result.summary()
    record = {key: summary[key] for key in ("data", "data_hash", "metric", "settings", "reading")}
    with writing_run(folder, "compare", record, overwrite=overwrite) as scratch:
        (scratch / "results.json").write_text(to_json(summary, 1), "utf-8")
        (scratch / "report.html").write_text(_html(result), "utf-8", "backslashreplace")
        for name, rows in (("results", _result_rows), ("predictions", _prediction_rows)):
            with (scratch / f"{name}.csv").open("wb") as file:
                write_csv(file, rows(result))
