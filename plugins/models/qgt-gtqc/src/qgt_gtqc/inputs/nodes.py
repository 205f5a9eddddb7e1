"""What a network reads about each node."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from qgt_core import Array, Graph, InputError
from qgt_gtqc.inputs.columns import (
    UNKNOWN,
    commonest,
    indicators,
    joined,
    label_codes,
    mean_and_scale,
    required,
    seen_categories,
)
from qgt_gtqc.inputs.edges import EdgeTable

MAX_EDGE_LABELS = 32


class NodeTable(NamedTuple):
    """The nodes of many graphs, end to end. Graph g owns rows starts[g] to starts[g + 1]."""

    labels: Array
    features: Array
    starts: Array


@dataclass(frozen=True)
class NodeCoder:
    """Numbers node labels. A node's features are its own, standardised; then its count of edges
    of each label; then a 0 or 1 for each category."""

    node_labels: Array
    edge_labels: Array
    mean: Array
    scale: Array
    categories: Array = field(default_factory=lambda: seen_categories(None))

    @classmethod
    def fit(cls, graphs: Sequence[Graph], *, categories: bool = True) -> Self:
        nodes, edges = (joined(graphs, name) for name in ("node_labels", "edge_labels"))
        return cls(
            np.unique([] if nodes is None else nodes),
            commonest(np.empty(0) if edges is None else edges, MAX_EDGE_LABELS, "edge labels"),
            *mean_and_scale(joined(graphs, "features")),
            seen_categories(joined(graphs, "node_categories") if categories else None),
        )

    @property
    def feature_count(self) -> int:
        return len(self.mean) + len(self.edge_labels) + len(self.categories)

    def labels(self, graphs: Sequence[Graph], *, warn: bool) -> Array:
        """The number of each node's label."""
        if not len(self.node_labels):
            return np.full(sum(graph.n for graph in graphs), UNKNOWN)
        return label_codes(required(graphs, "node_labels"), self.node_labels, "node", warn=warn)

    def encode(self, graphs: Sequence[Graph], edges: EdgeTable | None, *, warn: bool) -> NodeTable:
        starts = np.cumsum([0, *(graph.n for graph in graphs)])
        labels = self.labels(graphs, warn=warn)
        table = np.zeros((starts[-1], self.feature_count), dtype=np.float32)
        features = joined(graphs, "features")
        if (count := 0 if features is None else features.shape[1]) != len(self.mean):
            raise InputError(
                f"The model takes {len(self.mean)} node feature(s), and {graphs[0]} has {count}."
            )
        if features is not None:
            table[:, :count] = (features - self.mean) / self.scale
        if edges is not None and len(self.edge_labels):
            seen = edges.labels != UNKNOWN
            np.add.at(table, (edges.ends[seen], count - 1 + edges.labels[seen, None]), 0.5)
        if len(self.categories):
            table[:, -len(self.categories) :] = indicators(
                graphs, "node", self.categories, warn=warn
            )
        return NodeTable(labels, table, starts)
