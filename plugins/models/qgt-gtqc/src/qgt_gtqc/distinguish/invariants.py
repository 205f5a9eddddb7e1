"""Numbers from XY walks that do not depend on how a graph's nodes are numbered."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qgt_core import Array, Backend, CapabilityError, Graph, StateEvolver, choose_backend, execute
from qgt_core.cache import Arrays
from qgt_core.walks import Occupations, placements, walk_programs

_EPSILON = float(np.finfo(float).eps)


class Walk(NamedTuple):
    """Particles that leave from a set of starts which every isomorphism keeps."""

    name: str
    particles: int
    starts: Callable[[Graph], Array]
    start_count: Callable[[Graph], int]
    time: Callable[[Graph], float]

    def amplitudes(self, graph: Graph) -> int:
        """How many amplitudes the walk computes, over all its starts."""
        return self.start_count(graph) * math.comb(graph.n, self.particles)


def _local_time(graph: Graph) -> float:
    """About 32 hops at the mean degree. A longer walk costs more in proportion."""
    return 16 / max(2, 2 * len(graph.edges) / graph.n)


def _crossing_time(graph: Graph) -> float:
    """Long enough to go round a cycle of half the nodes."""
    return 2 + graph.n / 12


WALKS = (
    Walk(
        "1 particle on all nodes", 1, lambda g: placements(g.n, 1)[None], lambda g: 1, _local_time
    ),
    Walk("1 from each node", 1, lambda g: placements(g.n, 1), lambda g: g.n, _crossing_time),
    Walk("2 from each edge", 2, lambda g: g.edges, lambda g: len(g.edges), _local_time),
    Walk(
        "2 from each pair",
        2,
        lambda g: placements(g.n, 2),
        lambda g: math.comb(g.n, 2),
        _local_time,
    ),
)
"""Cheapest first. Times depend only on the numbers of nodes and edges."""


def rescaled(graph: Graph) -> tuple[int, Graph]:
    """An exponent e, and the bare graph with weights divided by 2**e so that the largest is near 1.

    The division is exact, and e is the same for isomorphic graphs.
    """
    largest = float(np.abs(graph.couplings).max(initial=0))
    exponent = math.frexp(largest * 0.5**0.5)[1]
    weights = np.ldexp(graph.couplings, -exponent)
    return exponent, Graph.from_canonical(graph.n, graph.edges, weights=weights, name=graph.name)


def sorted_norms(probabilities: Array) -> Array:
    """From a (starts, placements) table: its rows' 2-norms, then its columns' root mean squares.

    Each part is sorted, so that renumbering the nodes changes nothing.
    """
    squares = probabilities**2
    return np.sqrt(np.concatenate([np.sort(squares.sum(axis=1)), np.sort(squares.mean(axis=0))]))


def walk_backend(backend: Backend) -> StateEvolver:
    """The given backend, or the best exact local one that runs walks."""
    probe = walk_programs(Graph.from_edges(3, [(0, 1)]), placements(3, 2), 1.0)
    chosen = choose_backend(backend, probe, [Occupations(2)] * len(probe))
    if chosen.capabilities.noisy:
        raise CapabilityError(f"The noise of {chosen.name!r} could separate isomorphic graphs.")
    return chosen


def invariant(graph: Graph, walk: Walk, backend: Backend = None) -> tuple[Array, float]:
    """The :func:`sorted_norms` of the walk's probabilities, and a bound on the error of each.

    The backend bounds the distance of each row from the exact one. By the triangle inequality
    neither kind of norm moves by more than that, and sorting never increases the largest
    difference. A sum of N squares adds at most N roundings, relative to a value of at most 1.
    """
    programs = walk_programs(graph, walk.starts(graph), walk.time(graph))
    results = execute(programs, Occupations(walk.particles), backend=backend)
    if "error_bound" not in results[0].details:
        raise CapabilityError(
            f"Backend {results[0].backend!r} does not bound its error, so its values could "
            'separate isomorphic graphs. Use one that does: pip install ".[fast]".'
        )
    table = np.array([result.values for result in results])
    solver = max(result.details["error_bound"] for result in results)
    return sorted_norms(table), solver + _EPSILON * max(table.shape)


def invariants(job: tuple[Sequence[Graph], int], backend: Backend) -> Arrays:
    """One piece of work: ``WALKS[number]`` on graphs of one size."""
    graphs, number = job
    values, errors = zip(*(invariant(g, WALKS[number], backend) for g in graphs), strict=True)
    return {"values": np.array(values), "errors": np.array(errors)}
