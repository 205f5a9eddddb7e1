"""A comparison as a text table, and as a folder of JSON, CSV and HTML."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from qgt_compare.comparison import LEVEL, Comparison, Row
from qgt_compare.drawing import picture
from qgt_compare.scores import METRICS
from qgt_core import package_versions
from qgt_core.cli.options import table
from qgt_core.runs.files import to_json
from qgt_core.runs.folders import writing_run


def _decimals(result: Comparison) -> int:
    """Enough for the best row's score to show three or four digits."""
    if result.dataset.task == "classification":
        return 3
    return min(12, max(0, 3 - math.ceil(math.log10(result.rows[0].mean or 1))))


def _cells(row: Row, result: Comparison) -> dict[str, str]:
    digits = _decimals(result)
    paired = row.difference is not None and row.interval is not None
    low, high = row.interval or (0, 0)
    reference = "best classical" if row.model == result.best_classical else ""
    return {
        "model": row.model,
        "kind": "quantum" if row.quantum else "classical",
        result.metric: f"{row.mean:.{digits}f} +/- {row.std:.{digits}f}",
        "seconds": f"{row.seconds:.1f}",
        "difference": f"{row.difference:+z.{digits}f}" if paired else reference,
        f"{LEVEL:.0%} interval": f"{low:+z.{digits}f} to {high:+z.{digits}f}" if paired else "",
    }


def _heading(result: Comparison) -> str:
    dataset, better = result.dataset, "higher" if METRICS[result.metric].sign > 0 else "lower"
    return (
        f"{len(dataset):,} graphs, {dataset.task} of {', '.join(dataset.target_names) or 'y'}, "
        f"{len(result.folds)} folds; {better} {result.metric} is better."
    )


def as_text(result: Comparison) -> str:
    """What ``qgt compare`` prints."""
    rows = [_cells(row, result) for row in result.rows]
    skipped = [f"Did not run {name}. {why}" for name, why in result.skipped.items()]
    notes = [f"Note: {note}" for note in result.notes]
    body = table([list(rows[0]), *(list(row.values()) for row in rows)])
    heading = f"{result.dataset.name or 'Data'}: {_heading(result)}"
    return "\n".join([heading, "", body, "", result.verdict, *skipped, *notes])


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
        heading=_heading(result),
        rows=[(row, _cells(row, result)) for row in result.rows],
        across=lambda value: round(6 + 188 * (value - low) / (high - low or 1), 1),
        pictures={model: pictures[model] for model in quantum_first if pictures.get(model)},
        digits=_decimals(result),
        versions=package_versions(),
    )


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    active = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if active else cell


def _write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_inert, row) for row in rows)


def _result_rows(result: Comparison) -> Iterator[Sequence[Any]]:
    yield "model", "kind", "metric", "mean", "std", "seconds", "difference", "low", "high"
    for row in result.rows:
        kind = "quantum" if row.quantum else "classical"
        paired = (row.difference, *(row.interval or (None, None)))
        yield row.model, kind, result.metric, row.mean, row.std, row.seconds, *paired


def _prediction_rows(result: Comparison) -> Iterator[Sequence[Any]]:
    dataset, models = result.dataset, [row.model for row in result.rows]
    yield "graph", "name", "fold", "target", "truth", *models
    for fold, (_, test) in enumerate(result.folds):
        columns = [dataset.require_targets()[test], *(result.predictions[m][fold] for m in models)]
        cells = np.stack([column.reshape(len(test), -1) for column in columns], axis=2).tolist()
        for k, own in zip(test.tolist(), cells, strict=True):
            for target, values in zip(dataset.target_names or range(len(own)), own, strict=True):
                yield k, dataset.graphs[k].name, fold, target, *values


def write_comparison(result: Comparison, folder: str | Path, *, overwrite: bool = False) -> None:
    """Write report.html, results.json, results.csv and predictions.csv, all or none."""
    summary = result.summary()
    record = {key: summary[key] for key in ("data", "data_hash", "metric", "settings", "reading")}
    with writing_run(folder, "compare", record, overwrite=overwrite) as scratch:
        (scratch / "results.json").write_text(to_json(summary, 1), "utf-8")
        (scratch / "report.html").write_text(_html(result), "utf-8")
        _write_csv(scratch / "results.csv", _result_rows(result))
        _write_csv(scratch / "predictions.csv", _prediction_rows(result))
