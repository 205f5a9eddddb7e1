"""What the kernel sees of a node: a label or codes, compared for equality, or a vector."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning
from qgt_data import as_dataset
from qgt_graphqntk.kernel.categories import category_codes, edge_ends, form_of
from qgt_graphqntk.settings import FEATURES, check_choice


def graph_list(graphs: Any) -> list[Graph]:
    """The graphs of a data set or a list, from qgt, NetworkX, PyG, DGL, RDKit or SMILES."""
    if isinstance(graphs, list) and graphs and all(type(graph) is Graph for graph in graphs):
        return graphs
    return list(as_dataset(graphs).graphs)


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
                f"Graph number {k} has {part.shape[1]} feature(s) in a row, but the first graph "
                f"has {parts[0].shape[1]}."
            )
    return np.concatenate(parts)


def _differ(graphs: Sequence[Graph], field: str) -> bool:
    parts = [part for graph in graphs if (part := getattr(graph, field)) is not None and len(part)]
    return bool(parts) and bool(np.any(np.concatenate(parts) != np.concatenate(parts)[0]))


def available_features(graphs: Sequence[Graph]) -> list[str]:
    """The kinds of features that say something about these graphs, the most telling first."""
    kinds = ["attributes"] if any(graph.features is not None for graph in graphs) else []
    described = any(g.node_categories is not None or g.edge_categories is not None for g in graphs)
    if described or _differ(graphs, "edge_labels"):
        kinds.append("categories")
    elif _differ(graphs, "node_labels"):
        kinds.append("labels")
    if "attributes" not in kinds and any(graph.edge_features is not None for graph in graphs):
        kinds.append("attributes")
    return kinds or ["degrees"]


def comparable(first: Array, second: Array) -> tuple[Array, Array]:
    """Two arrays of labels in one type, so that the label 6 equals the label "6"."""
    if first.dtype.kind == second.dtype.kind:
        return first, second
    return first.astype(str), second.astype(str)


def agreement(first: Array, second: Array) -> Array:
    """For each pair of nodes, whether their labels are equal, or the share of codes that are."""
    first, second = comparable(first, second)
    if first.ndim == 1:
        return np.asarray(first[:, None] == second)
    equal = np.zeros((len(first), len(second)), np.uint8)
    for own, other in zip(first.T, second.T.copy(), strict=True):
        equal += own[:, None] == other
    return equal / first.shape[1]


def one_hot(inputs: Array) -> Array:
    """Unit vectors whose inner products are the :func:`agreement` of labels or codes."""
    columns = inputs.reshape(len(inputs), -1).T
    parts = [column[:, None] == np.unique(column) for column in columns]
    return np.asarray(np.hstack(parts) / np.sqrt(len(columns)))


def _edge_sums(graphs: Sequence[Graph], width: int) -> Array:
    """For each node, the sum of its edges' features."""
    sums, joined = np.zeros((sum(g.n for g in graphs), width)), [g for g in graphs if len(g.edges)]
    if joined:
        values = _stacked(joined, "edge_features")
        if values.shape[1] != width:
            raise InputError(
                f"Edges have {values.shape[1]} feature(s), but had {width} in training."
            )
        np.add.at(sums, edge_ends(graphs)[0], np.tile(values, (2, 1)))
    return sums


def _raw(kind: str, form: Sequence[int], graphs: Sequence[Graph]) -> Array:
    if kind == "degrees":
        return np.concatenate([graph.degrees for graph in graphs])
    if kind == "labels":
        return _stacked(graphs, "node_labels")
    if kind == "categories":
        return category_codes(graphs, form)
    if not form:
        return _stacked(graphs, "features")
    of_nodes, of_edges = form
    parts = [_stacked(graphs, "features")] if of_nodes else []
    return np.hstack([*parts, _edge_sums(graphs, of_edges)])


def _vector_form(graphs: Sequence[Graph]) -> tuple[int, ...]:
    widths = [g.edge_features.shape[1] for g in graphs if g.edge_features is not None]
    return (int(any(g.features is not None for g in graphs)), max(widths)) if widths else ()


@dataclass(frozen=True)
class Encoder:
    """Turns graphs into node inputs: (nodes,) labels, (nodes, 4) codes or (nodes, d) vectors.

    Attributes:
        known: The distinct training labels, or each column's mean and standard deviation.
        form: For categories, the widths of the training graphs' fields. For vectors, if edges
            have features: whether nodes have any too, and how many edges have.
    """

    kind: str
    known: Array
    form: tuple[int, ...] = ()

    @classmethod
    def fit(cls, features: str, graphs: Sequence[Graph]) -> "Encoder":
        check_choice("features", features, FEATURES)
        kind = available_features(graphs)[0] if features == "auto" else features
        if kind in ("labels", "degrees"):
            return cls(kind, np.unique(_raw(kind, (), graphs)))
        if kind == "categories":
            form = form_of(graphs)
            return cls(kind, np.unique(_raw(kind, form, graphs)[:, 0]), form)
        values = _raw(kind, form := _vector_form(graphs), graphs)
        size = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
        return cls(kind, np.stack([(values / size).mean(0), (values / size).std(0)]) * size, form)

    def __call__(self, graphs: Sequence[Graph]) -> Array:
        values = _raw(self.kind, self.form, graphs)
        if values.dtype.kind != "f":
            labels = values if values.ndim == 1 else values[:, 0]
            unseen = np.count_nonzero(~np.isin(*comparable(labels, self.known)))
            if unseen and self.kind != "degrees":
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
