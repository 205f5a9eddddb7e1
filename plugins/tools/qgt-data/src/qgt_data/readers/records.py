"""The contract of a reader: a File goes in, Records come out."""

import importlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, PluginError
from qgt_core.graph import DistinctEdges, EdgeError, distinct_edges
from qgt_data.dataset import Split
from qgt_data.files.opening import File
from qgt_data.files.tables import require_cells
from qgt_data.readers.reading import Reading

_STAND_IN = Graph.from_edges(1, [])


def changed(graph: Graph, **changes: Any) -> Graph:
    """``graph.replace`` without the checks and copies, for arrays in the documented form."""
    attributes = vars(graph) | changes
    attributes.pop("content_hash", None)
    return Graph.from_canonical(**attributes)


def make_uniform(graphs: list[Graph], places: Sequence[str]) -> list[Graph]:
    """Graphs from different sources must offer a model the same inputs, of the same type."""

    def inputs(graph: Graph) -> str:
        labels = "no node labels" if graph.node_labels is None else "node labels"
        labels += "" if graph.node_categories is None else " with categories"
        return f"{labels} and {0 if graph.features is None else graph.features.shape[1]} features"

    first = inputs(graphs[0])
    for graph, place in zip(graphs, places, strict=True):
        if inputs(graph) != first:
            raise InputError(f"{place} has {inputs(graph)}, but {places[0]} has {first}.")
    for name in ("node_labels", "edge_labels"):
        labels = [getattr(graph, name) for graph in graphs]
        if len({own.dtype.kind for own in labels if own is not None}) > 1:
            graphs = [
                graph if own is None else changed(graph, **{name: own.astype(str)})
                for graph, own in zip(graphs, labels, strict=True)
            ]
    return graphs


@dataclass
class Records:
    """What one file holds.

    Attributes:
        places: Where each graph is, for messages. By default, the file.
        columns: What is said about each graph, as text; "" where a graph has no value.
        targets: The columns to learn unless the user names others.
        task: What those columns hold, if the format says.
        coupling: For bare coordinates, the rule that gives them edges by default.
        node_values: For each graph, ``Reading.node_target`` at each node: text, with "" where
            it is unknown, or an array of numbers.
        counts: Warnings, as sentences with {} for the count, which is summed over files.
        problems: Why a row has only a stand-in for its graph, by the row's index.
        identifiers: Columns that identify rows, although their headings do not say so.
        split: The graphs' own training, validation and test parts.
        node_names: For each graph, what the file calls its nodes.
        node_splits: Splits of the nodes of all graphs, end to end.
        conventions: Fields of ``Reading`` that the reader settled itself.
    """

    graphs: list[Graph] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    targets: tuple[str, ...] = ()
    task: str | None = None
    folds: tuple[tuple[Array, Array], ...] = ()
    coupling: str | None = None
    node_values: list[Any] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    problems: dict[int, str] = field(default_factory=dict)
    identifiers: tuple[str, ...] = ()
    split: Split | None = None
    node_names: list[Array] = field(default_factory=list)
    node_splits: tuple[Split, ...] = ()
    conventions: dict[str, Any] = field(default_factory=dict)

    def _make_room(self, names: Iterable[str], places: Sequence[str]) -> None:
        """Add the columns that are new, before rows from ``places`` are appended."""
        new = [name for name in names if name not in self.columns]
        rows = len(self.graphs) + len(places)
        require_cells(rows, len(self.columns) + len(new), "".join(places[:1]))
        self.columns |= {name: [""] * len(self.graphs) for name in new}

    def extend(self, other: "Records") -> None:
        """Append another file's records. Columns are matched by name."""
        self._make_room(other.columns, other.places)
        for name, cells in self.columns.items():
            cells.extend(other.columns.get(name) or [""] * len(other.graphs))
        alone = Records() if self.graphs else other
        self.folds, self.split, self.node_splits = alone.folds, alone.split, alone.node_splits
        self.problems |= {len(self.graphs) + k: text for k, text in other.problems.items()}
        self.identifiers = tuple(dict.fromkeys(self.identifiers + other.identifiers))
        self.conventions |= other.conventions
        self.node_names += other.node_names
        self.graphs += other.graphs
        self.places += other.places
        self.node_values += other.node_values
        self.targets = tuple(dict.fromkeys(self.targets + other.targets))
        self.task, self.coupling = self.task or other.task, self.coupling or other.coupling
        self.counts.update(other.counts)

    def add(self, graph: Graph, place: str, values: dict[str, str]) -> None:
        """Append one graph."""
        self._make_room(values, [place])
        for name, cells in self.columns.items():
            cells.append(values.get(name, ""))
        self.graphs.append(graph)
        self.places.append(place)

    def stand_in(self, name: str, problem: str) -> Graph:
        """What to append for a bad record, so that later rows keep their labels and places."""
        self.problems[len(self.graphs)] = problem
        return changed(_STAND_IN, name=name)

    def keep(self, rows: Sequence[int]) -> None:
        """Leave out all other rows, and the folds and splits."""
        self.graphs, self.places = [self.graphs[k] for k in rows], [self.places[k] for k in rows]
        self.columns = {name: [cells[k] for k in rows] for name, cells in self.columns.items()}
        self.problems = {
            k: self.problems[row] for k, row in enumerate(rows) if row in self.problems
        }
        self.node_values = self.node_values and [self.node_values[k] for k in rows]
        self.node_names = self.node_names and [self.node_names[k] for k in rows]
        self.folds, self.split, self.node_splits = (), None, ()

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

    def first_listings(
        self, values: Array, pairs: Array, distinct: DistinctEdges, of: str
    ) -> Array:
        """Each distinct edge's row of ``values``. Later listings that disagree are counted."""
        keys = pairs.min(axis=1) * (pairs.max(initial=0) + 1) + pairs.max(axis=1)
        proper, kept = pairs[:, 0] != pairs[:, 1], values[distinct.rows]
        other = kept[np.searchsorted(keys[distinct.rows], keys[proper])] != values[proper]
        sentence = f"Kept the first {of} of an edge where {{:,}} later listing(s) had another."
        self.counts[sentence] += int(np.sum(other if other.ndim == 1 else other.any(axis=1)))
        return kept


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


def optional_library(module: str, purpose: str) -> Any:
    """Import a library of the ``formats`` extra, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PluginError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). "
            'Run pip install ".[formats]" in the qgt folder.'
        ) from None
