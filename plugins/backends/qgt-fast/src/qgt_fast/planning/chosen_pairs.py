"""The correlators of chosen pairs, and spins, by components, with no array over all pairs.

A component is run only for the pairs within it, and for the spins of nodes that are paired with
another component or were asked for.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from qgt_core import Array, Graph
from qgt_fast import blocks
from qgt_fast.planning.all_pairs import zz_rates
from qgt_fast.planning.components import (
    COMMON_QUBITS,
    NEVER_SPLIT,
    Part,
    Plan,
    bare,
    component_labels,
    cones_if_quicker,
    members,
    subgraphs,
)
from qgt_fast.state_vector.graph_states import GraphStates

_LAST: WeakKeyDictionary[Graph, dict[Any, Any]] = WeakKeyDictionary()


class _Share(NamedTuple):
    """What one part is asked for: its places in the results, and the same in its own numbering."""

    rows: Array
    pairs: Array
    nodes: Array
    own_nodes: Array


class Selection:
    """The plan for some ``pairs`` of a graph, or for its spins if they are None."""

    def __init__(self, graph: Graph, pairs: Array | None, depth: int | None, limit: float) -> None:
        self.n, self.pairs = graph.n, pairs
        # Cones need not know the components, so a large graph is first tried as one part.
        whole = graph.n <= NEVER_SPLIT or (depth is not None and graph.n > COMMON_QUBITS)
        if whole:
            self._divide(graph, np.zeros(graph.n, int), depth, limit)
        if not whole or self.plan.qubits > NEVER_SPLIT:
            self._divide(graph, component_labels(graph), depth, limit)

    def _divide(self, graph: Graph, labels: Array, depth: int | None, limit: float) -> None:
        pairs = np.empty((0, 2), int) if self.pairs is None else self.pairs
        (first, second), count = labels[pairs.T], labels.max() + 1
        self.across = np.flatnonzero(first != second)
        within = np.flatnonzero((first == second) & (pairs[:, 0] != pairs[:, 1]))
        nodes = np.arange(graph.n) if self.pairs is None else np.unique(pairs[self.across])
        asked = zip(members(first[within], count), members(labels[nodes], count), strict=True)
        parts, self.shares = [], list[_Share]()
        for (on, own), (rows, spins) in zip(subgraphs(graph, labels), asked, strict=True):
            if len(rows) or len(spins):
                wanted = pairs[within[rows]], nodes[spins]
                here = wanted if on is None else [np.searchsorted(on, part) for part in wanted]
                listed = np.concatenate([here[0], np.stack([here[1]] * 2, axis=1)])
                parts.append(Part(on, own, cones_if_quicker(own, depth, limit, listed)))
                self.shares.append(_Share(within[rows], here[0], wanted[1], here[1]))
        self.plan = Plan(parts or [Part(None, bare(Graph.from_edges(1, [])))])

    def _by_method(self, cones: bool) -> list[tuple[Part, _Share]]:
        both = zip(self.plan.parts, self.shares, strict=False)
        return [(part, share) for part, share in both if bool(part.cones) == cones]

    def _solve(self, states: GraphStates) -> tuple[Array, Array]:
        heads, dtype = len(states.angles), states.device.dtype
        found = np.empty((heads, 0 if self.pairs is None else len(self.pairs), 3, 3), dtype)
        found[...], spins = np.eye(3), np.zeros((heads, self.n, 3))
        by_state = self._by_method(cones=False)
        solved = states.values([part.graph for part, _ in by_state])
        for (_, share), (values, own) in zip(by_state, solved, strict=True):
            found[:, share.rows] = values[:, *share.pairs.T]
            spins[:, share.nodes] = own[:, share.own_nodes]
        for part, share in self._by_method(cones=True):
            from qgt_fast.light_cones.graph_states import chosen_values

            assert part.cones
            found[:, share.rows], spins[:, share.nodes] = chosen_values(
                part.cones, share.pairs, states.angles * zz_rates(states), dtype
            )
        return found, spins

    def values(self, states: GraphStates) -> Array:
        """(heads, pairs, 3, 3) correlators, or (heads, n, 3) spins."""
        found, spins = self._solve(states)
        if self.pairs is None:
            return spins
        i, j = self.pairs[self.across].T
        found[:, self.across] = spins[:, i, :, None] * spins[:, j, None]
        return found

    def gradient(self, states: GraphStates, cotangent: Array) -> Array:
        """The (heads, 2p + 1) gradient of sum(cotangent * values)."""
        heads, rates = len(cotangent), zz_rates(states)
        on_pairs, on_spins = cotangent, np.zeros((heads, self.n, 3))
        if self.pairs is None:
            on_pairs, on_spins = np.empty((heads, 0, 3, 3)), cotangent
        elif len(self.across):
            (i, j), spins, own = (
                self.pairs[self.across].T,
                self._solve(states)[1],
                cotangent[:, self.across],
            )
            on_spins += blocks.summed(np.einsum("hkab,hkb->hka", own, spins[:, j]), i, self.n)
            on_spins += blocks.summed(np.einsum("hkab,hka->hkb", own, spins[:, i]), j, self.n)
        by_state, dense = self._by_method(cones=False), []
        for part, share in by_state:
            n = part.graph.n
            on_own = np.zeros((heads, n, 3))
            on_own[:, share.own_nodes] = on_spins[:, share.nodes]
            dense.append((blocks.scattered(on_pairs[:, share.rows], share.pairs, n), on_own))
        slopes = states.gradients([part.graph for part, _ in by_state], dense).sum(axis=0)
        for part, share in self._by_method(cones=True):
            from qgt_fast.light_cones.graph_states import chosen_gradient

            assert part.cones
            weights = on_pairs[:, share.rows], on_spins[:, share.nodes]
            slopes += rates * chosen_gradient(
                part.cones, share.pairs, states.angles * rates, *weights
            )
        return slopes


def select(graph: Graph, pairs: Any, depth: int | None, limit: float) -> Selection:
    """The plan for these pairs. A graph keeps its last one for pairs, and its last for spins."""
    known, key = _LAST.setdefault(graph, {}), (pairs is None, depth, limit)
    if key not in known or not (
        known[key].pairs is pairs or np.array_equal(known[key].pairs, pairs)
    ):
        known[key] = Selection(graph, pairs, depth, limit)
    return known[key]
