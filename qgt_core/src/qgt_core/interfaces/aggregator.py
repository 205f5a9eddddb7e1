"""Aggregator: the matrix that mixes a graph's node features.

A plugin of kind "aggregator" is a class whose options are keyword arguments.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from qgt_core.graph import Array, Graph
from qgt_core.plugins.registry import registry
from qgt_core.runs.resources import require_memory


class Aggregator(ABC):
    """Gives the (n, n) matrix A in ``H <- A H``. Relabelling the nodes must permute it."""

    quantum: ClassVar[bool] = False
    """True if it comes from a quantum state, so that a model built on it is no control."""

    @abstractmethod
    def matrix(self, graph: Graph) -> Array:
        """The matrix of one graph."""

    def matrices(self, graphs: Sequence[Graph]) -> list[Array]:
        """The matrices of many graphs. Override it where a batch is cheaper."""
        return [self.matrix(graph) for graph in graphs]

    def entries(self, graph: Graph, pairs: Array) -> Array:
        """A[i, j] for each row (i, j) of ``pairs``. Override it to serve large graphs."""
        way_out = f"Give {type(self).__name__} an `entries` method that needs no matrix."
        require_memory(8 * graph.n**2, f"The aggregator's matrix for {graph}", way_out)
        return self.matrix(graph)[tuple(pairs.T)]

    def apply(self, graph: Graph, features: Array) -> Array:
        """A times the (n, d) features. Override it to serve large graphs."""
        way_out = f"Give {type(self).__name__} an `apply` method that needs no matrix."
        require_memory(8 * graph.n**2, f"The aggregator's matrix for {graph}", way_out)
        return self.matrix(graph) @ features


def get_aggregator(aggregator: str | Aggregator) -> Aggregator:
    """The aggregator itself, or the one named ``name`` or ``name:key=value``."""
    if isinstance(aggregator, Aggregator):
        return aggregator
    return registry.create("aggregator", aggregator)
