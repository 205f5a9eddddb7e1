"""Graphs with what is to be learned about them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, Graph, InputError

__all__ = ["Dataset", "InputRows", "Split", "Task"]

Task = Literal["classification", "regression"]


class Split(NamedTuple):
    """Sorted indices of the three parts."""

    train: Array
    validation: Array
    test: Array

    def __repr__(self) -> str:
        sizes = (f"{len(part):,} {name}" for name, part in self._asdict().items())
        return f"<Split: {', '.join(sizes)}>"


@dataclass(frozen=True, eq=False, repr=False)
class InputRows:
    """Every record of the input in its order, including those that gave no graph.

    Attributes:
        count: How many there are.
        kept: The row of each of the data set's graphs.
        columns: The text of every column, with a cell for each row.
        identifiers: The columns that say which record a row is, with a cell for each row. Where
            the input has none, "graph" holds the graphs' names.
        problems: Why a row gave no graph, by its index.
    """

    count: int
    kept: Array
    columns: Mapping[str, Sequence[str]]
    identifiers: Mapping[str, Sequence[str]]
    problems: Mapping[int, str]

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return f"<{self.count:,} input rows, {len(self.problems):,} left out>"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What every reader and generator returns. It is a sequence of graphs.

    Attributes:
        targets: Class labels as the user wrote them, shape (graphs,); or float64 of shape
            (graphs, len(target_names)), for regression and for several 0/1 classes at once,
            with NaN for an empty cell; or None for unlabelled data.
        task: "classification", "regression" or None.
        node_targets: For node-level tasks, one such array for each graph, a row for each node.
        folds: Fixed (train, test) indices that came with the data.
        notes: What the reader merged or left out, and other oddities, one sentence each.
        options: The conventions that shaped the graphs. A run folder keeps them, and
            ``load_for_model`` applies them to new data.
        columns: Everything that could be named as a target.
        target_problem: Why there are no targets, and the way out.
        split: The training, validation and test graphs that came with the data.
        labelled: Which graphs have a target, or None for all. The others hold NaN or a stand-in
            class. One class column has such rows only after ``load_for_model``.
        node_labelled: The same for the nodes of each graph.
        node_names: The user's name for each node of each graph, or None if nodes go by number.
        node_splits: The splits of nodes that came with the data. Like every split of a node-level
            task, they count the nodes of all graphs end to end, and hold labelled ones only.
        source_rows: The record of the input; use :attr:`rows`.
    """

    graphs: tuple[Graph, ...]
    targets: Array | None = None
    task: Task | None = None
    target_names: tuple[str, ...] = ()
    node_targets: tuple[Array, ...] | None = None
    folds: tuple[tuple[Array, Array], ...] = ()
    name: str = ""
    notes: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    target_problem: str = ""
    split: Split | None = None
    labelled: Array | None = None
    node_labelled: tuple[Array, ...] | None = None
    node_names: tuple[Array, ...] | None = None
    node_splits: tuple[Split, ...] = ()
    source_rows: InputRows | None = None

    def __len__(self) -> int:
        return len(self.graphs)

    def __iter__(self) -> Iterator[Graph]:
        return iter(self.graphs)

    @overload
    def __getitem__(self, key: int) -> Graph: ...

    @overload
    def __getitem__(self, key: slice | Sequence[int] | Array) -> Self: ...

    def __getitem__(self, key: Any) -> Graph | Self:
        if isinstance(key, int | np.integer):
            return self.graphs[key]
        return self.subset(np.arange(len(self))[key])

    def __repr__(self) -> str:
        names = self.target_names
        learned = f"{len(names)} targets" if names[3:] else ", ".join(names) or "y"
        level = "node " if self.node_targets else ""
        task = f"{level}{self.task} of {learned}" if self.task else "no targets"
        return f"<{f'Dataset {self.name}'.strip()}: {len(self):,} graph(s), {task}>"

    @property
    def rows(self) -> InputRows:
        """The input's records. Graphs that were never in a file are their own rows."""
        if self.source_rows is not None and len(self.source_rows.kept) == len(self):
            return self.source_rows
        names = [graph.name or str(k) for k, graph in enumerate(self.graphs)]
        return InputRows(len(self), np.arange(len(self)), {}, {"graph": names}, {})

    @property
    def has_target(self) -> Array:
        """Which graphs have a target; for a node-level task, which nodes, end to end."""
        if self.node_targets:
            values = np.concatenate(self.node_targets)
            given = np.concatenate(self.node_labelled) if self.node_labelled else None
        elif self.targets is None:
            return np.zeros(len(self), bool)
        else:
            values, given = np.asarray(self.targets), self.labelled
        if given is None and values.dtype.kind == "f":
            return ~np.isnan(values.reshape(len(values), -1)).all(axis=1)
        return np.ones(len(values), bool) if given is None else given

    def column(self, name: str) -> list[str]:
        """The text of one of ``rows.columns`` for each graph."""
        rows = self.rows
        return [rows.columns[name][k] for k in rows.kept.tolist()]

    def require_targets(self) -> Array:
        """``targets``, or an error that says why there are none."""
        if self.targets is None:
            raise InputError(self.target_problem or f"{self.name or 'The data'} has no targets.")
        return self.targets

    def subset(self, indices: ArrayLike) -> Self:
        """The chosen graphs with their targets, and no folds or splits."""
        chosen = np.arange(len(self))[np.asarray(indices) if np.size(indices) else slice(0)]
        per_graph: dict[str, Any] = {}
        for key in ("graphs", "node_targets", "node_labelled", "node_names"):
            if (values := getattr(self, key)) is not None:
                per_graph[key] = tuple(values[k] for k in chosen)
        for key in ("targets", "labelled"):
            if (values := getattr(self, key)) is not None:
                per_graph[key] = values[chosen]
        rows = replace(self.rows, kept=self.rows.kept[chosen])
        return replace(self, **per_graph, folds=(), split=None, node_splits=(), source_rows=rows)

    @cached_property
    def content_hash(self) -> str:
        """SHA-256 of the graphs and targets, in order."""
        digest = hashlib.sha256("".join(graph.content_hash for graph in self.graphs).encode())
        for values in (self.targets, *(self.node_targets or ()), *(self.node_labelled or ())):
            digest.update(repr(None if values is None else values.tolist()).encode())
        return digest.hexdigest()
