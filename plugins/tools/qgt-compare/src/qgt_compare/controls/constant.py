"""Controls that ignore the graphs."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, Graph, LabelledNodes


class Control:
    """What the controls that are models share."""

    quantum = False
    cacheable = True

    def __init__(self, task: str, seed: int = 0) -> None:
        self.task, self.seed = task, seed


class Constant(Control):
    """Gives every graph, or every node, the same answer."""

    _answer: Array

    def _learn(self, y: Array) -> Self:
        raise NotImplementedError

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        return self._learn(np.asarray(y))

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return np.full((len(graphs), *self._answer.shape), self._answer)

    def fit_nodes(self, graph: Graph, train: LabelledNodes, validation: LabelledNodes) -> Self:
        return self._learn(train.y)

    def predict_nodes(self, graph: Graph) -> Array:
        return np.full((graph.n, *self._answer.shape), self._answer)


class Majority(Constant):
    """Always the commonest class of the training data."""

    tasks = ("classification",)

    def _learn(self, y: Array) -> Self:
        classes, counts = np.unique(y, return_counts=True)
        self._answer, self._shares = classes[np.argmax(counts)], counts / len(y)
        return self

    def probabilities(self, graphs: Sequence[Graph]) -> Array:
        return np.tile(self._shares, (len(graphs), 1))

    def node_probabilities(self, graph: Graph) -> Array:
        return np.tile(self._shares, (graph.n, 1))


class Mean(Constant):
    """Always the mean of the training targets."""

    tasks = ("regression",)

    def _learn(self, y: Array) -> Self:
        self._answer = y.mean(axis=0)
        return self
