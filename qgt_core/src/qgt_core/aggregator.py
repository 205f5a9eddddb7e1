"""Aggregators: the matrix that mixes a graph's node features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qgt_core.graph import Array, Graph


class Aggregator(ABC):
    """Gives the (n, n) matrix A in ``H <- A H``. Relabelling the nodes must permute it."""

    @abstractmethod
    def matrix(self, graph: Graph) -> Array:
        """The matrix of one graph."""

    def matrices(self, graphs: Sequence[Graph]) -> list[Array]:
        """The matrices of many graphs. Override it where a batch is cheaper."""
        return [self.matrix(graph) for graph in graphs]


@dataclass(frozen=True)
class NeighbourSum(Aggregator):
    """The sum over a node and its neighbours. Edge weights are ignored."""

    def matrix(self, graph: Graph) -> Array:
        return graph.adjacency(weighted=False) + np.eye(graph.n)


@dataclass(frozen=True)
class NeighbourMean(Aggregator):
    """The mean over a node and its neighbours. Edge weights are ignored."""

    def matrix(self, graph: Graph) -> Array:
        return NeighbourSum().matrix(graph) / (graph.degrees + 1)[:, None]
