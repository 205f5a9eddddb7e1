"""The controls that any model must beat before its score means anything."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, Graph


class Control:
    """What the classical controls share."""

    quantum = False

    def __init__(self, task: str, seed: int = 0) -> None:
        self.task, self.seed = task, seed


class Majority(Control):
    """Always the commonest class of the training graphs."""

    tasks = ("classification",)

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        classes, counts = np.unique(y, return_counts=True)
        self._commonest = classes[np.argmax(counts)]
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return np.full(len(graphs), self._commonest)


class Mean(Control):
    """Always the mean of the training targets."""

    tasks = ("regression",)

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        self._mean = np.asarray(y).mean(axis=0)
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return np.full((len(graphs), *self._mean.shape), self._mean)


def _sizes(graphs: Sequence[Graph]) -> Array:
    return np.array([(g.n, len(g.edges), len(g.edges) - g.n) for g in graphs])


class GraphSize(Control):
    """A random forest that sees only the numbers of nodes and edges."""

    def __init__(self, task: str, seed: int = 0) -> None:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        forest = RandomForestRegressor if task == "regression" else RandomForestClassifier
        self._forest = forest(50, min_samples_leaf=3, random_state=seed)

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        y = np.asarray(y)
        self._shape = y.shape[1:]
        self._forest.fit(_sizes(graphs), y.ravel() if y.size == len(y) else y)
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return self._forest.predict(_sizes(graphs)).reshape(-1, *self._shape)
