"""What a network reads about each edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from qgt_core import Array, Graph
from qgt_gtqc.inputs.columns import (
    UNKNOWN,
    indicators,
    joined,
    label_codes,
    mean_and_scale,
    required,
    seen_categories,
)


class EdgeTable(NamedTuple):
    """The edges of many graphs, end to end, each once. ``ends`` are rows of their NodeTable."""

    ends: Array
    labels: Array
    features: Array
    starts: Array


def _numbers(graphs: Sequence[Graph], features: Array | None) -> Array:
    weights = np.concatenate([graph.couplings for graph in graphs])[:, None]
    return weights if features is None else np.hstack([weights, features])


@dataclass(frozen=True)
class EdgeCoder:
    """An edge's features are its weight and its own features, standardised; then a 0 or 1 for
    each label and category."""

    mean: Array
    scale: Array
    categories: Array

    @classmethod
    def fit(cls, graphs: Sequence[Graph]) -> Self:
        numbers = _numbers(graphs, joined(graphs, "edge_features"))
        categories = seen_categories(joined(graphs, "edge_categories"))
        return cls(*mean_and_scale(numbers if len(numbers) else np.ones((1, 1))), categories)

    def feature_count(self, labels: int) -> int:
        return len(self.mean) + labels + len(self.categories)

    def encode(self, graphs: Sequence[Graph], codes: Array, labels: int, *, warn: bool) -> Array:
        own = len(self.mean) - 1
        numbers = _numbers(graphs, required(graphs, "edge_features", own) if own else None)
        parts = [(numbers - self.mean) / self.scale, codes[:, None] == np.arange(1, labels + 1)]
        if len(self.categories):
            parts.append(indicators(graphs, "edge", self.categories, warn=warn))
        return np.hstack(parts, dtype=np.float32)


def edge_table(
    graphs: Sequence[Graph], known_labels: Array, coder: EdgeCoder | None, *, warn: bool
) -> EdgeTable:
    """The edges of these graphs. Without a coder they have no features."""
    counts = [len(graph.edges) for graph in graphs]
    first_nodes = np.cumsum([0, *(graph.n for graph in graphs)])[:-1]
    ends = np.concatenate([g.edges for g in graphs]) + np.repeat(first_nodes, counts)[:, None]
    labels, kinds = np.full(len(ends), UNKNOWN), len(known_labels)
    if kinds and len(ends):
        labels = label_codes(required(graphs, "edge_labels"), known_labels, "edge", warn=warn)
    if coder is not None and len(ends):
        features = coder.encode(graphs, labels, kinds, warn=warn)
    else:
        features = np.empty((len(ends), coder.feature_count(kinds) if coder else 0), np.float32)
    return EdgeTable(ends, labels, features, np.cumsum([0, *counts]))
