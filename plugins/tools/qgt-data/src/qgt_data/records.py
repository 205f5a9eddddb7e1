"""The contract of a reader: a File goes in, Records come out."""

import importlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, PluginError
from qgt_core.graph import DistinctEdges, EdgeError, distinct_edges
from qgt_data.files import File
from qgt_data.reading import Reading

SKIPPED = Graph.from_edges(1, [], node_labels=["skipped"])
"""Holds the place of a bad row until labels, which may go by row, have been attached."""


def changed(graph: Graph, **changes: Any) -> Graph:
    """``graph.replace`` without the checks and copies, for arrays in the documented form."""
    attributes = vars(graph) | changes
    attributes.pop("content_hash", None)
    return Graph.from_canonical(**attributes)


@dataclass
class Records:
    """What one file holds.

    Attributes:
        places: Where each graph is, for messages. By default, the file.
        columns: What is said about each graph, as text; "" where a graph has no value.
        targets: The columns to learn unless the user names others.
        task: What those columns hold, if the format says.
        coupling: For bare coordinates, the rule that gives them edges by default.
        node_values: For each graph, the text of ``Reading.node_target`` at each node.
        counts: Warnings, as sentences with {} for the count, which is summed over files.
    """

    graphs: list[Graph] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    targets: tuple[str, ...] = ()
    task: str | None = None
    folds: tuple[tuple[Array, Array], ...] = ()
    coupling: str | None = None
    node_values: list[list[str]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def extend(self, other: "Records") -> None:
        """Append another file's records. Columns are matched by name."""
        for name in other.columns:
            if name not in self.columns:
                self.columns[name] = [""] * len(self.graphs)
        for name, cells in self.columns.items():
            cells.extend(other.columns.get(name) or [""] * len(other.graphs))
        self.folds = () if self.graphs else other.folds
        self.graphs += other.graphs
        self.places += other.places
        self.node_values += other.node_values
        self.targets = tuple(dict.fromkeys(self.targets + other.targets))
        self.task, self.coupling = self.task or other.task, self.coupling or other.coupling
        self.counts.update(other.counts)

    def add(self, graph: Graph, place: str, values: dict[str, str]) -> None:
        """Append one graph."""
        self.extend(Records([graph], [place], {name: [cell] for name, cell in values.items()}))

    def keep(self, rows: Sequence[int]) -> None:
        """Leave out all other rows, and the folds."""
        self.graphs, self.places = [self.graphs[k] for k in rows], [self.places[k] for k in rows]
        self.columns = {name: [cells[k] for k in rows] for name, cells in self.columns.items()}
        self.folds = ()

    def bad_row(self, place: str, problem: str, reading: Reading) -> None:
        """Refuse a row, or warn about it if the user has asked to go on without it."""
        if not reading.skip_bad_rows:
            raise InputError(f"{place}: {problem} Correct it, or pass --skip-bad-rows.")
        self.warn(f"Left out {place}: {problem}")

    def warn(self, sentence: str) -> None:
        """Add a warning that has no count."""
        self.counts[sentence.replace("{", "{{").replace("}", "}}")] = 1

    def notes(self) -> tuple[str, ...]:
        """The warnings, with their counts."""
        return tuple(sentence.format(count) for sentence, count in self.counts.items() if count)

    def merge_edges(
        self, n: int, pairs: Array, weights: Array | None, place: Callable[[int], str]
    ) -> DistinctEdges:
        """Apply the rule for repeated edges and self loops, and count them.

        The pairs must lie in 0..n-1. ``place`` turns a row of ``pairs`` into its place in a file.
        """
        try:
            distinct = distinct_edges(n, pairs, weights)
        except EdgeError as error:
            raise InputError(
                f"{place(error.row)}: this edge{str(error).partition(')')[2]}"
            ) from None
        ordered = np.sort((pairs[:, 0] * n + pairs[:, 1])[pairs[:, 0] != pairs[:, 1]])
        self.counts["Merged {:,} repeated listing(s) of an edge."] += int(
            np.sum(ordered[1:] == ordered[:-1])
        )
        self.counts["Left out {:,} self loop(s)."] += distinct.self_loops
        return distinct


@dataclass(frozen=True)
class Reader:
    """A plugin of kind "reader".

    Attributes:
        read: Reads one file.
        suffixes: Lower-case endings of the file names that it takes.
        whole_set: One file stands for a data set, and the reader takes its neighbours itself.
        recognises: Looks at a file with one of the ``TEXT_SUFFIXES``, which many formats share.
    """

    read: Callable[[File, Reading], Records]
    suffixes: tuple[str, ...] = ()
    recognises: Callable[[File, Reading], bool] | None = None
    whole_set: bool = False


TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat")


def optional_library(module: str, file: File) -> Any:
    """Import a library of the ``formats`` extra, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PluginError(
            f"Reading {file.shown} needs {module.partition('.')[0]} ({error}). "
            'Run pip install ".[formats]" in the qgt folder.'
        ) from None
