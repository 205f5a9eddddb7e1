"""Predictions as a table for a spreadsheet, and scores as a table for the terminal."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from qgt_core import Array
from qgt_core.cli.options import table
from qgt_data.dataset import InputRows
from qgt_data.learning.metrics import Scores
from qgt_data.learning.predictions import Predictions

Columns = dict[str, Sequence[Any]]

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.I)
_TITLES = {
    "error": "error rate",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R2",
    "standardised_mae_sum": "sum of standardised MAEs",
    "interval_coverage": "inside the interval",
}


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return None if cell != cell else cell


def write_csv(file: IO[bytes], rows: Iterable[Sequence[Any]]) -> None:
    """Write UTF-8 in which text stays text. None and NaN become empty cells."""
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    # Quoted, so that a spreadsheet that cuts at semicolons finds no formula inside a cell.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    text.detach()


def prediction_columns(
    found: Predictions,
    targets: Sequence[str],
    half_widths: Sequence[float | None] = (),
    percent: int = 90,
) -> Columns:
    """For each target its prediction, then its probabilities or its interval."""
    values = found.values.reshape(len(found.values), -1)
    columns: dict[str, Array] = {}
    unnamed = [f"y{k}" for k in range(values.shape[1])] if values.shape[1] > 1 else ["y"]
    for k, target in enumerate(targets or unnamed):
        columns[f"{target}_prediction"] = values[:, k]
        if found.probabilities is not None and found.values.ndim == 2:
            columns[f"{target}_prediction"] = values[:, k].astype(int)
            columns[f"{target}_probability"] = found.probabilities[:, k]
        elif found.probabilities is not None and found.classes is not None:
            for label, chances in zip(found.classes, found.probabilities.T, strict=True):
                columns[f"{target}_probability_{label}"] = chances
        if half_widths and (width := half_widths[k]) is not None:
            columns[f"{target}_lower_{percent}"] = values[:, k] - width
            columns[f"{target}_upper_{percent}"] = values[:, k] + width
        if found.spread is not None:
            columns[f"{target}_spread"] = found.spread.reshape(values.shape)[:, k]
    return {name: column.tolist() for name, column in columns.items()}


def table_rows(rows: InputRows, results: Columns) -> Iterator[Sequence[Any]]:
    """The header, then every input row. ``results`` have a cell for each row that was kept."""
    names = list(rows.identifiers)
    for name in (*results, "problem"):
        while name in names:  # The user's own columns keep their names.
            name += "_"
        names.append(name)
    yield names
    predicted = dict(zip(rows.kept.tolist(), zip(*results.values(), strict=True), strict=True))
    for row, own in enumerate(zip(*rows.identifiers.values(), strict=True)):
        yield [*own, *predicted.get(row, [None] * len(results)), rows.problems.get(row)]


def score_table(parts: Mapping[str, Scores], targets: Sequence[str]) -> str:
    """A column for each part of the data and a row for each metric, then for each target."""

    def row(title: str, values: Iterable[float | None]) -> list[str]:
        return [title, *("" if value is None else f"{value:.4g}" for value in values)]

    scores, several = list(parts.values()), len(targets) > 1
    rows = [["", *(f"{part} ({own['count']})" for part, own in parts.items())]]
    for name, title in _TITLES.items():
        values = [own.get(name) for own in scores]
        if name == "standardised_mae_sum" and not several:
            continue
        if name == "pr_auc" and "positive_class" in scores[0]:
            title += f" of {scores[0]['positive_class']}"
        elif f"{name}_by_target" in scores[0]:
            title = f"mean {title}" if several else " ".join([title, *targets])
        if any(value is not None for value in values):
            rows.append(row(title, values))
    for name in ("roc_auc", "mae") if several else ():
        if all(f"{name}_by_target" in own for own in scores):
            lists = zip(*(own[f"{name}_by_target"] for own in scores), strict=True)
            titles = (f"{_TITLES[name]} {target}" for target in targets)
            rows += map(row, titles, lists)
    return table(rows)
