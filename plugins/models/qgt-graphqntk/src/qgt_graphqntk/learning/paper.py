"""Tables 1 and 2 of the paper, rebuilt under its protocol and under nested cross-validation."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import qgt_data
from qgt_core import InputError, Progress
from qgt_data.learning.kernel_search import log_grid
from qgt_graphqntk.learning.evaluation import evaluate_protocols
from qgt_graphqntk.learning.search import Search
from qgt_graphqntk.settings import Quantum, check_choice

ROWS = ("GNTK", "AttentionGNTK", "GraphQNTK")

_FULL = Search.authors(inner_folds=3)
_MEDIUM = replace(_FULL, mlp_layers=(2,), strengths=log_grid(25))
_LARGE = replace(_MEDIUM, blocks=(1, 3), strengths=log_grid(13))
_LARGEST = replace(_LARGE, blocks=(3, 7), scales=("degree",), scalings=("normalized",))


class Column(NamedTuple):
    """A data set: its place, the accuracies that the paper gives for ROWS, and its quick grid."""

    path: str
    published: tuple[float, float, float]
    quick: Search


COLUMNS = {
    "MUTAG": Column("gin/MUTAG", (90.0, 90.0, 88.4), _FULL),
    "PROTEINS": Column("gin/PROTEINS", (75.6, 76.2, 71.1), _LARGE),
    "PTC": Column("gin/PTC", (67.9, 66.2, 62.9), _FULL),
    "NCI1": Column("gin/NCI1", (84.2, 84.1, 77.2), _LARGEST),
    "IMDB-B": Column("gin/IMDBBINARY", (76.9, 76.9, 73.3), _MEDIUM),
    "IMDB-M": Column("gin/IMDBMULTI", (52.8, 52.9, 48.1), _MEDIUM),
    "ENZYMES": Column("tu/ENZYMES", (69.6, 69.2, 64.8), _MEDIUM),
    "PROTEINS_full": Column("tu/PROTEINS_full", (75.7, 76.8, 72.5), _LARGE),
    "BZR": Column("tu/BZR", (85.5, 86.7, 80.1), _FULL),
    "COX2": Column("tu/COX2", (79.6, 82.1, 74.3), _MEDIUM),
}


def _source(folder: Path, name: str) -> Path:
    check_choice("--only", name, COLUMNS)
    path = folder / COLUMNS[name].path
    for candidate in (path, path.with_suffix(".zip")):
        if candidate.exists():
            return candidate
    raise InputError(f"{name} needs {path} or {path}.zip. Put it there, or choose with --only.")


def _search(column: Column, row: str, quick: bool, seed: int) -> Search:
    search = replace(column.quick if quick else _FULL, seed=seed)
    if column.path.startswith("tu/"):  # The GIN files hold nothing but labels.
        search = replace(search, features="standardized")
    if row == "GNTK":
        return search
    if row == "AttentionGNTK":  # The authors' program overflows at seven blocks.
        return replace(
            search, attention="released", blocks=tuple(b for b in search.blocks if b < 7)
        )
    if quick:
        search = replace(search, blocks=tuple(b for b in search.blocks if b < 5), mlp_layers=(2,))
    return replace(search, attention="diagonal", quantum=Quantum("roots", bits=None))


def _cell(dataset: qgt_data.Dataset, search: Search) -> dict[str, Any]:
    start = time.process_time()
    nested, authors = evaluate_protocols(dataset, search, ("nested", "authors"))
    scores = {
        e.protocol: {"mean": 100 * e.mean, "std": 100 * e.std, "unconverged": e.unconverged}
        for e in (nested, authors)
    }
    return scores | {
        "majority": 100 * nested.baseline.mean(),
        "best_on_test": authors.chosen[0],
        "kernels": nested.candidates,
        "cpu_seconds": time.process_time() - start,
    }


def reproduce(
    folder: Path, columns: Sequence[str], rows: Sequence[str], full_grid: bool, seed: int
) -> list[dict[str, Any]]:
    """One record for each cell. Accuracies are percentages."""
    for row in rows:
        check_choice("--model", row, ROWS)
    sources, cells = {name: _source(folder, name) for name in columns}, []
    with Progress("cells", len(sources) * len(rows)) as progress:
        for name, source in sources.items():
            dataset, column = qgt_data.load(source), COLUMNS[name]
            if not dataset.folds:  # The paper gives none for Table 2.
                folds = qgt_data.k_folds(len(dataset), 10, seed=seed, labels=dataset.targets)
                dataset = replace(dataset, folds=tuple(folds))
            for row in rows:
                about = {"column": name, "row": row, "paper": column.published[ROWS.index(row)]}
                cells.append(about | _cell(dataset, _search(column, row, not full_grid, seed)))
                progress.advance(note=f"{name} {row}")
    return cells


def as_rows(cells: Sequence[dict[str, Any]]) -> list[list[str]]:
    """The cells as a table with a header."""
    rows = [["data", "kernel", "paper", "authors' protocol (optimistic)", "nested", "majority"]]
    for cell in cells:
        ours = ["{mean:.1f} +- {std:.1f}".format(**cell[name]) for name in ("authors", "nested")]
        rows.append([cell["column"], cell["row"], cell["paper"], *ours, f"{cell['majority']:.1f}"])
    return rows
