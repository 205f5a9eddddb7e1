"""What the kernel sees of a node: a label, compared for equality, or a vector."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning
from qgt_graphqntk.settings import FEATURES, check_choice


def graph_list(graphs: Any) -> list[Graph]:
    """The graphs of a list, array or data set, or an error that says what was given instead."""
    given = list(graphs) if isinstance(graphs, Iterable) else None
    if given is None or not all(isinstance(graph, Graph) for graph in given):
        found = next((g for g in given or () if not isinstance(g, Graph)), graphs)
        raise InputError(f"Expected a sequence of qgt_core.Graph, but got {type(found).__name__}.")
    if not given:
        raise InputError("Expected at least one graph, but got none.")
    return given


def _stacked(graphs: Sequence[Graph], attribute: str) -> Array:
    parts = [getattr(graph, attribute) for graph in graphs]
    for k, part in enumerate(parts):
        if part is None:
            raise InputError(
                f"Graph number {k}, {graphs[k]}, has no {attribute.replace('_', ' ')}. "
                "Give them to every graph, or set features to degrees."
            )
        if part.shape[1:] != parts[0].shape[1:]:
            raise InputError(
                f"Graph number {k} has {part.shape[1]} feature(s) a node, but the first graph "
                f"has {parts[0].shape[1]}."
            )
    return np.concatenate(parts)


def available_features(graphs: Sequence[Graph]) -> list[str]:
    """Attributes if there are any, and labels if they differ; failing both, degrees."""
    kinds = ["attributes"] if any(graph.features is not None for graph in graphs) else []
    labels = [graph.node_labels for graph in graphs if graph.node_labels is not None]
    if labels and np.any(np.concatenate(labels) != np.concatenate(labels)[0]):
        kinds.append("labels")
    return kinds or ["degrees"]


def comparable(first: Array, second: Array) -> tuple[Array, Array]:
    """Two arrays of labels in one type, so that the label 6 equals the label "6"."""
    if first.dtype.kind == second.dtype.kind:
        return first, second
    return first.astype(str), second.astype(str)


def _raw(kind: str, graphs: Sequence[Graph]) -> Array:
    if kind == "degrees":
        return np.concatenate([graph.degrees for graph in graphs])
    return _stacked(graphs, "node_labels" if kind == "labels" else "features")


@dataclass(frozen=True)
class Encoder:
    """Turns graphs into one array of node inputs: (nodes,) labels, or (nodes, d) vectors.

    ``known`` holds the distinct training labels, or each column's mean and standard deviation.
    """

    kind: str
    known: Array

    @classmethod
    def fit(cls, features: str, graphs: Sequence[Graph]) -> "Encoder":
        check_choice("features", features, FEATURES)
        kind = available_features(graphs)[0] if features == "auto" else features
        values = _raw(kind, graphs)
        if values.ndim == 1:
            return cls(kind, np.unique(values))
        size = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
        return cls(kind, np.stack([(values / size).mean(0), (values / size).std(0)]) * size)

    def __call__(self, graphs: Sequence[Graph]) -> Array:
        values = _raw(self.kind, graphs)
        if values.ndim == 1:
            unseen = np.count_nonzero(~np.isin(*comparable(values, self.known)))
            if unseen and self.kind == "labels":
                message = (
                    f"{unseen} node(s) have a label that no training graph has. "
                    "Such a label matches only itself."
                )
                warnings.warn(message, QgtWarning, stacklevel=2)
            return values
        if values.shape[1] != self.known.shape[1]:
            raise InputError(
                f"The graphs have {values.shape[1]} feature(s) a node, but the training graphs "
                f"had {self.known.shape[1]}."
            )
        if self.kind == "attributes":
            return values
        mean, deviation = self.known
        values = (values - mean) / np.where(deviation > 0, deviation, np.inf)
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        return values / np.where(lengths > 0, lengths, 1.0)
