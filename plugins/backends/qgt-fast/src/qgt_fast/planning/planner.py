"""Chooses the cheapest exact method for each connected part of a graph.

A plan depends on the graph, the depth and whether H is diagonal, never on the rest of a batch.
It is kept for as long as the graph lives, so training plans each graph once.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from qgt_core import Array, Graph

if TYPE_CHECKING:
    from qgt_fast.light_cones.cones import Cones

_NEVER_SPLIT = 10  # A state of this many qubits costs less than planning would.
_PER_AMPLITUDE = 0.15  # Rough nanoseconds for each qubit and pass, and next for one cone.
_PER_NEAR_PAIR = 1500
_SMALL_MEMORY = 2**28
_COMMON_QUBITS = 27  # A larger state may not fit, so smaller cones win even if they are slower.

_PLANS: WeakKeyDictionary[Graph, dict[int | None, "Plan"]] = WeakKeyDictionary()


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
    def cone_memory(self) -> float:
        """The bytes of the largest light cone, or 0."""
        return max((part.cones.memory for part in self.parts if part.cones), default=0)

    @property
    def details(self) -> dict[str, int]:
        """The sizes behind the cost."""
        cones = sum(len(part.cones.distinct) for part in self.parts if part.cones)
        return {"components": len(self.parts), "qubits": self.qubits, "cones": cones}


def _components(graph: Graph) -> list[tuple[Array | None, Graph]]:
    leaders = list(range(graph.n))

    def find(node: int) -> int:
        while leaders[node] != node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for i, j in graph.edges.tolist():
        leaders[find(j)] = find(i)
    labels = [find(node) for node in range(graph.n)]
    if len(set(labels)) == 1:
        return [(None, Graph.from_canonical(graph.n, graph.edges, weights=graph.weights))]
    members: dict[int, list[int]] = defaultdict(list)
    rows, places = defaultdict(list), np.empty(graph.n, np.int64)
    for node, label in enumerate(labels):
        places[node] = len(members[label])
        members[label].append(node)
    for row, node in enumerate(graph.edges[:, 0].tolist()):
        rows[labels[node]].append(row)
    parts: list[tuple[Array | None, Graph]] = []
    for label, nodes in members.items():
        weights = None if graph.weights is None else graph.weights[rows[label]]
        edges = places[graph.edges[rows[label]]]
        parts.append((np.array(nodes), Graph.from_canonical(len(nodes), edges, weights=weights)))
    return parts


def _cones(graph: Graph, depth: int | None) -> "Cones | None":
    """The light cones of a connected graph, if they beat its state vector in time and memory."""
    if depth is None:
        return None
    amplitudes = 2.0 ** min(graph.n, 200)
    state_cost = _PER_AMPLITUDE * (depth + 3) * graph.n * amplitudes
    # A guess from the mean degree spares small or dense graphs the search, and its compilation.
    width = min((depth - 1) * 2 * len(graph.edges) / graph.n, 200)
    if graph.n**2 * (_PER_NEAR_PAIR + 10 * 2**width) > state_cost:
        return None
    from qgt_fast.light_cones import cones

    most_cost = state_cost if graph.n <= _COMMON_QUBITS else math.inf
    return cones.find(graph, depth, most_cost, max(24 * amplitudes, _SMALL_MEMORY))


def plan(graph: Graph, ising_depth: int | None) -> Plan:
    """The plan for this many Ising layers, or for None, any layers that spread excitations."""
    if graph.n <= _NEVER_SPLIT:
        return Plan([Part(None, graph)])
    known = _PLANS.setdefault(graph, {})
    if ising_depth not in known:
        parts = [Part(nodes, own, _cones(own, ising_depth)) for nodes, own in _components(graph)]
        known[ising_depth] = Plan(parts)
    return known[ising_depth]
