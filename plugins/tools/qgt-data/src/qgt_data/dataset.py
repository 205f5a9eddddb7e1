"""Graphs with what is to be learned about them."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, Graph, InputError

Task = Literal["classification", "regression"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """What every reader and generator returns. Iterating over it gives the graphs.

    Attributes:
        targets: Class labels as the user wrote them, shape (graphs,); or float64 values of shape
            (graphs, len(target_names)); or None for unlabelled data.
        task: Which of the two ``targets`` holds, or None.
        node_targets: For node-level tasks, one array for each graph, with a row for each node.
        folds: Fixed (train, test) indices that came with the data.
        notes: What the reader merged or left out, and other oddities, one sentence each.
        options: The reading options that shape the graphs. A run folder keeps them, so that new
            data is read as the training data was.
        columns: Everything that could be named as a target.
        target_problem: Why there are no targets, and the way out.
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

    def __len__(self) -> int:
        return len(self.graphs)

    def __iter__(self) -> Iterator[Graph]:
        return iter(self.graphs)

    def require_targets(self) -> Array:
        """``targets``, or an error that says why there are none."""
        if self.targets is None:
            raise InputError(self.target_problem or f"{self.name or 'The data'} has no targets.")
        return self.targets

    def subset(self, indices: ArrayLike) -> Self:
        """The chosen graphs with their targets, and no folds."""
        chosen = np.arange(len(self))[np.asarray(indices)]
        return replace(
            self,
            graphs=tuple(self.graphs[k] for k in chosen),
            targets=None if self.targets is None else self.targets[chosen],
            node_targets=self.node_targets and tuple(self.node_targets[k] for k in chosen),
            folds=(),
        )

    @cached_property
    def content_hash(self) -> str:
        """SHA-256 of the graphs and targets, in order."""
        digest = hashlib.sha256("".join(graph.content_hash for graph in self.graphs).encode())
        for values in (self.targets, *(self.node_targets or ())):
            digest.update(repr(None if values is None else values.tolist()).encode())
        return digest.hexdigest()
