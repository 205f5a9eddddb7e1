"""From graphs to the arrays that a network reads, with all statistics from training graphs."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning

MAX_EDGE_LABELS = 32
UNKNOWN = 0


class NodeTable(NamedTuple):
    """The nodes of many graphs, end to end. Graph g owns rows starts[g] to starts[g + 1]."""

    labels: Array
    features: Array
    starts: Array


def _joined(graphs: Sequence[Graph], attribute: str) -> Array | None:
    """One attribute of all graphs, end to end; None if no graph has it."""
    parts = [getattr(graph, attribute) for graph in graphs]
    if attribute == "edge_labels":  # A graph without edges says nothing about them.
        graphs = [graph for graph in graphs if len(graph.edges)]
        parts = [graph.edge_labels for graph in graphs]
    if all(part is None for part in parts):
        return None
    shapes = [None if part is None else part.shape[1:] for part in parts]
    for graph, shape in zip(graphs, shapes, strict=True):
        if shape != shapes[0]:
            what = attribute.replace("_", " ")
            raise InputError(f"{graph} and {graphs[0]} do not have the same kind of {what}.")
    return np.concatenate(parts)


def _codes(values: Array, known: Array, what: str, *, warn: bool) -> Array:
    """1 + the position of each value in the sorted ``known``, or UNKNOWN."""
    distinct, inverse = np.unique(values, return_inverse=True)
    position = {str(label): k + 1 for k, label in enumerate(known.tolist())}
    codes = np.array([position.get(str(v), UNKNOWN) for v in distinct.tolist()], int)[inverse]
    if warn and (unseen := np.count_nonzero(codes == UNKNOWN)):
        message = f"{unseen} {what}(s) have a label that training never saw, and count as unknown."
        warnings.warn(message, QgtWarning, stacklevel=1)
    return codes


@dataclass(frozen=True)
class NodeCoder:
    """Numbers node labels, standardises features, and counts each node's edges by label."""

    node_labels: Array
    edge_labels: Array
    mean: Array
    scale: Array

    @classmethod
    def fit(cls, graphs: Sequence[Graph]) -> Self:
        nodes, edges = (_joined(graphs, name) for name in ("node_labels", "edge_labels"))
        features = _joined(graphs, "features")
        if features is None:
            features = np.zeros((1, 0))
        kinds, counts = np.unique([] if edges is None else edges, return_counts=True)
        if len(kinds) > MAX_EDGE_LABELS:
            message = f"Using the {MAX_EDGE_LABELS} commonest of {len(kinds)} edge labels."
            warnings.warn(message, QgtWarning, stacklevel=1)
            kinds = np.sort(kinds[np.argsort(-counts, kind="stable")[:MAX_EDGE_LABELS]])
        scale = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1.0)
        return cls(np.unique([] if nodes is None else nodes), kinds, features.mean(axis=0), scale)

    @property
    def feature_count(self) -> int:
        return len(self.mean) + len(self.edge_labels)

    def encode(self, graphs: Sequence[Graph], *, warn: bool = True) -> NodeTable:
        starts = np.cumsum([0, *(graph.n for graph in graphs)])
        labels = np.full(starts[-1], UNKNOWN)
        table = np.zeros((starts[-1], self.feature_count), dtype=np.float32)
        if len(self.node_labels):
            if (given := _joined(graphs, "node_labels")) is None:
                raise InputError(f"The model needs node labels, and {graphs[0]} has none.")
            labels = _codes(given, self.node_labels, "node", warn=warn)
        features = _joined(graphs, "features")
        if (count := 0 if features is None else features.shape[1]) != len(self.mean):
            raise InputError(
                f"The model takes {len(self.mean)} node feature(s), and {graphs[0]} has {count}."
            )
        if features is not None:
            table[:, :count] = (features - self.mean) / self.scale
        if len(self.edge_labels) and any(len(graph.edges) for graph in graphs):
            if (given := _joined(graphs, "edge_labels")) is None:
                raise InputError(f"The model needs edge labels, and {graphs[0]} has none.")
            kinds = _codes(given, self.edge_labels, "edge", warn=warn)
            ends = np.concatenate([g.edges + at for g, at in zip(graphs, starts, strict=False)])
            seen = kinds != UNKNOWN
            np.add.at(table, (ends[seen], count - 1 + kinds[seen, None]), 0.5)
        return NodeTable(labels, table, starts)
