"""What a comparison found, and its table for a terminal or a notebook."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from qgt_compare.scores import METRICS
from qgt_core import Array
from qgt_core.cli.options import table
from qgt_data import Dataset

LEVEL = 0.95
_MOST_NOTES = 12
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|[\d,.]+")


def summarised(notes: Iterable[tuple[str, str]]) -> list[str]:
    """Each kind of (source, note) once. Notes that differ only in numbers or names are alike.

    The source is a model's name, or "" for the data.
    """
    kinds: dict[str, tuple[str, list[str]]] = {}
    for source, note in notes:
        kinds.setdefault(_PARTICULARS.sub("", note), (note, []))[1].append(source)
    lines = []
    for first, sources in kinds.values():
        if models := ", ".join(dict.fromkeys(filter(None, sources))):
            lines.append(f"From {models}, {len(sources):,} time(s), first as: {first}")
        else:
            lines.append(first + f" And {len(sources) - 1:,} more like it." * (len(sources) > 1))
    if (more := len(lines) - _MOST_NOTES) > 1:
        return [*lines[:_MOST_NOTES], f"And {more:,} more kinds of note."]
    return lines


@dataclass
class Row:
    """One model.

    Attributes:
        mean, std, scores: Of the comparison's metric, over folds. One fold has no ``std``.
        difference, interval: Its score minus the best classical model's.
        metrics: The mean of every metric of the task.
    """

    model: str
    quantum: bool
    description: str = field(repr=False)
    mean: float
    std: float | None
    seconds: float = field(repr=False)
    scores: list[float] = field(repr=False)
    difference: float | None = None
    interval: tuple[float, float] | None = None
    metrics: dict[str, float | None] = field(default_factory=dict, repr=False)
    cpu_seconds: float = field(default=0.0, repr=False)

    @property
    def kind(self) -> str:
        return "quantum" if self.quantum else "classical"


@dataclass(repr=False)
class Comparison:
    """The outcome of :func:`compare`. Printing it gives the table, and so does a notebook.

    Attributes:
        folds: The (train, test) graphs, or nodes, of each fold.
        rows: Best first.
        skipped: Why each other model has no row.
        predictions: For each model, an array for each fold's test graphs.
        attention: For each model that has it, an (n, n) matrix by index of graph.
        probabilities: As ``predictions``, for models that give them: of the positive class, of
            each 0/1 target being 1, or of the predicted class where there are more than two.
        missing_controls: The strong controls whose absence withheld a verdict.
    """

    dataset: Dataset
    metric: str
    folds: Sequence[tuple[Array, Array]]
    settings: dict[str, Any]
    rows: list[Row] = field(default_factory=list)
    best_classical: str | None = None
    verdict: str = ""
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    predictions: dict[str, list[Array]] = field(default_factory=dict)
    attention: dict[str, dict[int, Array]] = field(default_factory=dict)
    probabilities: dict[str, list[Array]] = field(default_factory=dict)
    missing_controls: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """What ``qgt compare --json`` prints."""
        return {
            "data": self.dataset.name,
            "graphs": len(self.dataset),
            "task": self.dataset.task,
            "targets": self.dataset.target_names,
            "metric": self.metric,
            "higher_is_better": METRICS[self.metric].sign > 0,
            "folds": len(self.folds),
            "rows": [asdict(row) for row in self.rows],
            "best_classical": self.best_classical,
            "verdict": self.verdict,
            "missing_controls": self.missing_controls,
            "skipped": self.skipped,
            "notes": self.notes,
            "settings": self.settings,
            "reading": self.dataset.options,
            "data_hash": self.dataset.content_hash,
        }

    @property
    def heading(self) -> str:
        """The data, the task and the metric, in a line."""
        data, better = self.dataset, "higher" if METRICS[self.metric].sign > 0 else "lower"
        size = (
            f"{len(data):,} graphs" if data.node_targets is None else f"{data.graphs[0].n:,} nodes"
        )
        names = data.target_names
        targets = f"{len(names)} targets" if len(names) > 3 else ", ".join(names) or "y"
        folds = f"{len(self.folds)} fold" + "s" * (len(self.folds) > 1)
        return f"{size}, {data.task} of {targets}, {folds}; {better} {self.metric} is better."

    def decimals(self, metric: str) -> int:
        """Enough for the best row's score to show three or four digits."""
        if METRICS[metric].sign > 0:
            return 3
        return min(12, max(0, 3 - math.ceil(math.log10(self.rows[0].metrics.get(metric) or 1))))

    def cells(self, row: Row) -> dict[str, str]:
        """One line of the table, by column."""
        digits = self.decimals(self.metric)
        spread = "" if row.std is None else f" +/- {row.std:.{digits}f}"
        difference, interval = "best classical" * (row.model == self.best_classical), ""
        if row.difference is not None and row.interval is not None:
            difference = f"{row.difference:+z.{digits}f}"
            interval = " to ".join(f"{end:+z.{digits}f}" for end in row.interval)
        others = {
            name: "" if value is None else f"{value:z.{self.decimals(name)}f}"
            for name, value in row.metrics.items()
            if name not in (self.metric, "balanced-accuracy")
        }
        return {
            "model": row.model,
            "kind": row.kind,
            self.metric: f"{row.mean:z.{digits}f}{spread}",
            "difference": difference,
            f"{LEVEL:.0%} interval": interval,
            **others,
            "seconds": f"{row.seconds:.1f}",
        }

    def _table(self) -> list[list[str]]:
        lines = [self.cells(row) for row in self.rows]
        return [list(lines[0]), *(list(line.values()) for line in lines)] if lines else []

    def _findings(self) -> list[str]:
        skipped = [f"Did not run {name}. {why}" for name, why in self.skipped.items()]
        return [self.verdict, *skipped, *(f"Note: {note}" for note in self.notes)]

    def __repr__(self) -> str:
        best = f", best {self.rows[0].model} {self.rows[0].mean:.4g}" if self.rows else ""
        return f"Comparison({self.dataset.name!r}, {len(self.rows)} models by {self.metric}{best})"

    def __str__(self) -> str:
        heading = f"{self.dataset.name or 'Data'}: {self.heading}"
        lines = [table([[line]]) for line in (heading, *self._findings())]  # Each on one line.
        return "\n".join([lines[0], "", table(self._table()), "", *lines[1:]])

    def _repr_html_(self) -> str:
        def tags(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        lines = [
            f"<tr>{tags('td' if k else 'th', line)}</tr>" for k, line in enumerate(self._table())
        ]
        body = f"<table>{''.join(lines)}</table>"
        return tags("p", [self.heading]) + body + tags("p", self._findings())
