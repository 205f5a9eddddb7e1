"""The built-in aggregators, which mix neighbours. Edge weights are ignored."""

from dataclasses import dataclass

import numpy as np

from qgt_core.graph import Array, Graph
from qgt_core.interfaces.aggregator import Aggregator


@dataclass(frozen=True)
class NeighbourSum(Aggregator):
    """The sum over a node and its neighbours. Edge weights are ignored."""

    def matrix(self, graph: Graph) -> Array:
        return graph.adjacency(weighted=False) + np.eye(graph.n)

    def entries(self, graph: Graph, pairs: Array) -> Array:
        codes = pairs.min(axis=1) * graph.n + pairs.max(axis=1)
        joined = np.isin(codes, graph.edges @ (graph.n, 1))
        return (joined | (pairs[:, 0] == pairs[:, 1])).astype(float)

    def apply(self, graph: Graph, features: Array) -> Array:
        sums = np.array(features, dtype=float)
        for to, source in (graph.edges.T, graph.edges.T[::-1]):
            np.add.at(sums, to, features[source])
        return sums


@dataclass(frozen=True)
class NeighbourMean(Aggregator):
    """The mean over a node and its neighbours. Edge weights are ignored."""

    def matrix(self, graph: Graph) -> Array:
        return NeighbourSum().matrix(graph) / (graph.degrees + 1)[:, None]

    def entries(self, graph: Graph, pairs: Array) -> Array:
        return NeighbourSum().entries(graph, pairs) / (graph.degrees + 1)[pairs[:, 0]]

    def apply(self, graph: Graph, features: Array) -> Array:
        return NeighbourSum().apply(graph, features) / (graph.degrees + 1)[:, None]
