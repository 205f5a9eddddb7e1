"""Random forests on a row of numbers for each graph."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qgt_compare.controls.constant import Control
from qgt_compare.controls.molecules import descriptor_table
from qgt_core import Array, Graph, InputError
from qgt_core.runs.resources import thread_count
from qgt_data.chemistry import fingerprints

_LARGEST = 1e30  # Trees work in single precision.
_MOST_LABELS = 500
_MOST_TREES = 10_000


class Forest(Control):
    """A forest on :meth:`table`. Columns that are constant in training are left out."""

    leaf_size = 1

    def __init__(self, task: str, seed: int = 0, trees: int = 200) -> None:
        super().__init__(task, seed)
        if not isinstance(trees, int | np.integer) or not 1 <= trees <= _MOST_TREES:
            raise InputError(f"trees must be a whole number from 1 to {_MOST_TREES:,}.")
        self.trees = trees

    def table(self, graphs: Sequence[Graph]) -> Array:
        """A row for each graph."""
        raise NotImplementedError

    def _finite_table(self, graphs: Sequence[Graph]) -> Array:
        table = self.table(graphs)
        return np.clip(table, -_LARGEST, _LARGEST, out=table).astype(np.float32, copy=False)

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        table, y = self._finite_table(graphs), np.asarray(y)
        self._columns = np.flatnonzero(np.ptp(table, axis=0)).tolist() or [0]
        shared = {"min_samples_leaf": self.leaf_size, "random_state": self.seed}
        self._forest: Any = RandomForestClassifier(self.trees, class_weight="balanced", **shared)
        self._scale = None
        if self.task == "regression":
            share = 1 / 3 if len(self._columns) > 10 else 1.0
            self._forest = RandomForestRegressor(self.trees, max_features=share, **shared)
            self._scale = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1)  # Targets count alike.
            y = y / self._scale
        self._forest.set_params(n_jobs=thread_count()).fit(table[:, self._columns], y)
        self._forest.set_params(n_jobs=1)  # Threads would add the trees up in a varying order.
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        found = self._forest.predict(self._finite_table(graphs)[:, self._columns])
        return found if self._scale is None else found * self._scale

    def probabilities(self, graphs: Sequence[Graph]) -> Array:
        return self._forest.predict_proba(self._finite_table(graphs)[:, self._columns])


class GraphSize(Forest):
    """A random forest that sees only the numbers of nodes and edges."""

    leaf_size = 3

    def __init__(self, task: str, seed: int = 0, trees: int = 50) -> None:
        super().__init__(task, seed, trees)

    def table(self, graphs: Sequence[Graph]) -> Array:
        return np.array([(g.n, len(g.edges), len(g.edges) - g.n) for g in graphs], dtype=float)


def _statistics(graph: Graph) -> Array:
    """Sum, mean, deviation and extremes over nodes of degrees, weights and features."""
    ends, others = graph.edges.ravel(), graph.edges[:, ::-1].ravel()
    degrees = np.bincount(ends, minlength=graph.n)
    around = np.bincount(ends, degrees[others], graph.n) / np.maximum(degrees, 1)
    weights = np.bincount(ends, np.repeat(graph.couplings, 2), graph.n)
    features = [] if graph.features is None else [graph.features]
    nodes = np.column_stack([np.ones(graph.n), degrees, around, weights, *features])
    return np.concatenate([f(nodes, axis=0) for f in (np.sum, np.mean, np.std, np.min, np.max)])


class GraphStatistics(Forest):
    """A random forest on counts of node labels, and statistics of degrees, weights and features."""

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        given = [graph.node_labels for graph in graphs if graph.node_labels is not None]
        labels, counts = np.unique(np.concatenate(given or [np.zeros(0)]), return_counts=True)
        self._labels = labels[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]
        return super().fit(graphs, y)

    def _label_counts(self, graph: Graph) -> Array:
        if graph.node_labels is None or not len(self._labels):
            return np.zeros(len(self._labels))
        return (graph.node_labels[:, None] == self._labels).sum(axis=0)

    def table(self, graphs: Sequence[Graph]) -> Array:
        return np.array([np.append(_statistics(g), self._label_counts(g)) for g in graphs])


class FingerprintForest(Forest):
    """A random forest on Morgan count fingerprints."""

    needs = "molecules"

    def table(self, graphs: Sequence[Graph]) -> Array:
        return fingerprints(graphs)


class MoleculeForest(FingerprintForest):
    """A random forest on RDKit's descriptors and Morgan count fingerprints."""

    strong = True

    def table(self, graphs: Sequence[Graph]) -> Array:
        return np.hstack([descriptor_table(graphs), fingerprints(graphs)])
