"""Chooses light cones or a state vector for each connected part of a graph.

A plan depends on the graph, the depth and whether H is diagonal, never on the rest of a batch.
It is kept for as long as the graph lives, so training plans each graph once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from qgt_core import Array, Graph

if TYPE_CHECKING:
    from qgt_fast.light_cones.graph_states import Cones

COMMON_QUBITS = 27
"""A larger state may not fit, so cones win there even if they are slower."""
NEVER_SPLIT = 10
"""A state of this many qubits costs less than planning would."""

_PLANS: WeakKeyDictionary[Graph, dict[Any, "Plan"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Part:
    """Some nodes with no edge to the rest, their subgraph, and its light cones if they pay."""

    nodes: Array | None
    """None for the whole graph."""
    graph: Graph
    cones: "Cones | None" = None

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for parts with the same nodes, edges and weights."""
        weights = self.graph.weights
        return self.graph.n, self.graph.edges.tobytes(), weights is None or weights.tobytes()


@dataclass(frozen=True)
class Plan:
    """The parts of one graph. States of different parts are independent."""

    parts: list[Part]

    @property
    def method(self) -> str:
        """What a result records."""
        used = {"light cones" if part.cones else "state vector" for part in self.parts}
        return " and ".join(sorted(used)) + (" by component" if len(self.parts) > 1 else "")

    @property
    def qubits(self) -> int:
        """The size of the largest state vector, or 0."""
        return max((part.graph.n for part in self.parts if not part.cones), default=0)

    @property
    def details(self) -> dict[str, int]:
        """The sizes behind the cost."""
        cones = sum(len(part.cones.distinct) for part in self.parts if part.cones)
        return {"components": len(self.parts), "qubits": self.qubits, "cones": cones}


def bare(graph: Graph) -> Graph:
    """A copy without attributes. A plan that held the graph itself would keep it alive."""
    return Graph.from_canonical(graph.n, graph.edges, weights=graph.weights)


def component_labels(graph: Graph) -> Array:
    """For each node, the number of its connected component."""
    from qgt_fast.native.union_find import label_components

    labels = np.arange(graph.n)
    label_components(graph.edges, labels)
    return labels


def members(labels: Array, count: int) -> list[Array]:
    """For each label, where it occurs, ascending."""
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


def subgraphs(graph: Graph, labels: Array) -> Iterator[tuple[Array | None, Graph]]:
    """Each label's nodes, or None for all, and their subgraph."""
    if (count := labels.max() + 1) == 1:
        yield None, bare(graph)
        return
    rows = members(labels[graph.edges[:, 0]], count)
    for nodes, own in zip(members(labels, count), rows, strict=True):
        weights = None if graph.weights is None else graph.weights[own]
        edges = np.searchsorted(nodes, graph.edges[own])
        yield nodes, Graph.from_canonical(len(nodes), edges, weights=weights)


def state_seconds(n: int, depth: int) -> float:
    """Roughly how long all correlators take after Ising layers on a state vector."""
    return 0.15e-9 * (depth + 3) * n * 2.0 ** min(n, 200)


def cones_if_quicker(
    graph: Graph, depth: int | None, most_seconds: float, pairs: Array | None = None
) -> "Cones | None":
    """The light cones of some pairs, or of all, if they beat the graph's state vector."""
    if depth is None:
        return None
    by_state = state_seconds(graph.n, depth)
    # A guess from the mean degree spares small or dense graphs the search, and its compilation.
    width = min((depth - 1) * 2 * len(graph.edges) / graph.n, 200)
    guess = graph.n**2 * (1500 + 10 * 2**width) * 1e-9
    if graph.n <= COMMON_QUBITS and guess > by_state:
        return None
    from qgt_fast.light_cones.graph_states import find

    return find(graph, depth, by_state if graph.n <= COMMON_QUBITS else most_seconds, pairs)


def plan(graph: Graph, ising_depth: int | None, most_seconds: float) -> Plan:
    """The plan for all pairs after so many Ising layers, or for None, XY or XXZ layers."""
    if graph.n <= NEVER_SPLIT:
        return Plan([Part(None, graph)])
    known, key = _PLANS.setdefault(graph, {}), (ising_depth, most_seconds)
    if key not in known:
        parts = subgraphs(graph, component_labels(graph))
        known[key] = Plan([Part(on, own, cones_if_quicker(own, *key)) for on, own in parts])
    return known[key]
