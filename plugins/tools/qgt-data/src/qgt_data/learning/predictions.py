"""What a trained model offers, and what it says about some graphs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from qgt_core import Array, CapabilityError, Graph, InputError
from qgt_data.dataset import Dataset
from qgt_data.learning.metrics import Scores, score


class Trained(Protocol):
    """A pack's fitted model, as :func:`train_run` and :func:`predict_run` use it.

    Optional, for classes:
        probabilities(graphs): As :class:`qgt_core.Model`'s. It may raise CapabilityError.
        classes: The sorted training labels, where there is one column of them.
    Optional:
        predictions(graphs): :class:`Predictions` from one pass, in place of the two calls.
        embeddings(graphs): A row of numbers for each prediction.
        task, target_names, per_node: Read where the run's record lacks them, as in format 1.
    """

    def predict(self, graphs: Sequence[Graph]) -> Array:
        """A row for each graph; in a node task, for each node of each graph."""

    def manifest(self) -> Mapping[str, Any]:
        """Its part of run.json. Scores or "intervals" that are in it are not worked out again."""

    def write(self, folder: Path) -> None:
        """Put its arrays into a run folder that is being written."""


@dataclass(frozen=True)
class Predictions:
    """A row for each graph, or for each node.

    Attributes:
        values: Labels of shape (rows,), or values of shape (rows,) or (rows, targets).
        probabilities: A column for each of ``classes``; or for each 0/1 target, the chance of 1.
        spread: For values from an ensemble, the standard deviation over its members.
    """

    values: Array
    probabilities: Array | None = None
    classes: Array | None = None
    spread: Array | None = None

    def take(self, rows: Array) -> "Predictions":
        """Some of the rows."""
        arrays = {name: getattr(self, name) for name in ("values", "probabilities", "spread")}
        return replace(self, **{k: v[rows] for k, v in arrays.items() if v is not None})

    def score(self, task: str, y: Array) -> Scores:
        """Every metric that applies."""
        return score(task, y, self.values, self.probabilities, self.classes)


def all_targets(dataset: Dataset) -> Array:
    """The targets of all graphs; in a node task, of all their nodes, end to end."""
    if dataset.node_targets is not None:
        return np.concatenate(dataset.node_targets)
    return dataset.require_targets()


def row_names(dataset: Dataset, *, per_node: bool) -> list[Any]:
    """The user's name, or else the number, of each graph; or of each node, end to end."""
    if not per_node:
        return [graph.name or str(k) for k, graph in enumerate(dataset)]
    names = dataset.node_names or [np.arange(graph.n) for graph in dataset]
    return [name for own in names for name in own.tolist()]


def predictions_of(model: Any, graphs: Sequence[Graph], task: str) -> Predictions:
    """Ask a :class:`Trained` model about some graphs."""
    if hasattr(model, "predictions"):
        found: Predictions = model.predictions(graphs)
    else:
        found = Predictions(np.asarray(model.predict(graphs)))
        if task == "classification" and hasattr(model, "probabilities"):
            with suppress(CapabilityError):
                found = replace(found, probabilities=model.probabilities(graphs))
    if task == "regression" and not np.isfinite(found.values).all():
        raise InputError("Some predictions are not finite. Check the scale of inputs and targets.")
    if task == "classification" and found.values.ndim == 1 and found.classes is None:
        found = replace(found, classes=getattr(model, "classes", None))
    return found


class Ensemble:
    """Models of one task that differ in their seeds. Values and probabilities are averaged."""

    def __init__(self, members: Sequence[Any], task: str) -> None:
        self.members, self.task = members, task

    def __repr__(self) -> str:
        return f"Ensemble({len(self.members)} members, {self.task})"

    def predictions(self, graphs: Sequence[Graph]) -> Predictions:
        each = [predictions_of(member, graphs, self.task) for member in self.members]
        values = np.stack([one.values for one in each])
        if self.task == "regression":
            return Predictions(values.mean(axis=0), spread=values.std(axis=0, ddof=1))
        given = [one.probabilities for one in each if one.probabilities is not None]
        if values.ndim == 3:
            chances = np.mean(given or values, axis=0)
            return Predictions((chances > 0.5).astype(float), chances)
        classes = np.unique(values) if each[0].classes is None else each[0].classes
        chances = np.mean(given or values[..., None] == classes, axis=0)  # Or shares of the vote.
        return Predictions(classes[chances.argmax(axis=1)], chances, classes)

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return self.predictions(graphs).values
