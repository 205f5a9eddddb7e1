"""What a network on a large graph learns of its structure: numbers for each edge and node.

The quantum ones are correlation coefficients of the graph state,

    (C_ij - m_i m_j^T) / sqrt(s_i s_j),    s_i = 1 - |m_i|^2,

where s_i measures how entangled node i is. After a short time s_i grows with i's degree, and the
coefficients with the share of neighbours that i and j have in common. The classical twin gets
those two quantities directly. Neither looks past an edge's neighbours, so hubs need no cap.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qgt_core import (
    Aggregator,
    Array,
    Backend,
    Correlators,
    Graph,
    Spins,
    graph_programs,
    measure,
)
from qgt_core.runs.resources import require_memory
from qgt_gtqc.settings import ResolvedSettings

_PATHS_AT_ONCE = 2**21


class Structure(NamedTuple):
    """Numbers for each edge i < j as i sees it, as j sees it, and for each node.

    ``methods`` names the backend, method and precision of each measurement.
    """

    forward: Array
    backward: Array
    nodes: Array
    methods: frozenset[tuple[str, str, str]] = frozenset()


def state_angles(graphs: Sequence[Graph], states: int, depth: int) -> Array:
    """Angles that turn every spin to the equator, and evolve it for a time that suits its edges.

    A spin dephases in about 1 / sqrt(sum of its squared couplings). The first state's time suits
    the median node, and the last one's the largest hub.
    """
    squares = [np.bincount(g.edges.ravel(), np.repeat(g.couplings**2, 2), g.n) for g in graphs]
    strengths: Array = np.concatenate(squares)
    strengths = strengths[strengths > 0] if strengths.any() else np.ones(1)
    times = np.geomspace(0.4 / np.median(strengths) ** 0.5, 0.2 / strengths.max() ** 0.5, states)
    return np.array([[np.pi / 4, *[time / depth, np.pi / 8] * depth] for time in times])


def quantum_structure(
    graph: Graph, angles: Array, floor: float, settings: ResolvedSettings, backend: Backend
) -> Structure:
    """``floor`` is added to each s, so that noise in a measurement is not blown up."""
    hamiltonian, anisotropy = str(settings.hamiltonian), float(settings.anisotropy or 0)
    programs = graph_programs([graph], angles, hamiltonian, anisotropy)
    need = 400 * len(angles) * len(graph.edges)
    require_memory(need, f"The correlators of {graph}", "Use fewer --heads.")
    results = [
        measure(programs, each, backend=backend, shots=settings.shots, seed=settings.seed + k)[0]
        for k, each in enumerate((Spins(), Correlators(graph.edges)))
    ]
    spins, blocks = (np.moveaxis(result.values, 0, 1) for result in results)
    entangled = np.maximum(1 - (spins**2).sum(axis=2), 0) + floor
    i, j = graph.edges.T
    blocks = blocks - spins[i, :, :, None] * spins[j, :, None, :]
    blocks /= np.sqrt(entangled[i] * entangled[j])[..., None, None]
    logs, width = np.log(entangled), 9 * len(angles)
    return Structure(
        np.hstack([blocks.reshape(-1, width), logs[i], logs[j]], dtype=np.float32),
        np.hstack([blocks.swapaxes(2, 3).reshape(-1, width), logs[j], logs[i]], dtype=np.float32),
        spins.reshape(graph.n, -1),
        frozenset((result.backend, result.method, result.precision) for result in results),
    )


def common_neighbours(graph: Graph) -> Array:
    """For each edge, the triangles that it lies in.

    Edges point to their end of higher degree, so that each triangle is found once, as a path
    u -> v -> w with an edge u -> w, and no node has more than sqrt(2 edges) ways out.
    """
    count, rank = len(graph.edges), np.argsort(np.argsort(graph.degrees, kind="stable"))
    low, high = np.sort(rank[graph.edges], axis=1).T
    numbers = csr_array((np.arange(1, count + 1), (low, high)), (graph.n, graph.n))
    paths, triangles = np.diff(numbers.indptr)[high], np.zeros(count + 1)
    cuts = np.flatnonzero(np.diff(paths.cumsum() // _PATHS_AT_ONCE)) + 1
    for first in np.split(np.arange(count), cuts):
        onward = numbers[high[first]]
        if onward.nnz:
            first = np.repeat(first, paths[first])
            closing = numbers[low[first], onward.indices]
            sides = (side[closing > 0] for side in (first + 1, onward.data, closing))
            triangles += np.bincount(np.concatenate(list(sides)), minlength=count + 1)
    return triangles[1:]


def classical_structure(graph: Graph) -> Structure:
    """The degrees of each edge's ends, and their common neighbours."""
    common = common_neighbours(graph)

    def seen_from(own: Array, other: Array) -> Array:
        shares = [common / own, common / other, common / (own + other - common)]
        columns = [np.log(own), np.log(other), own**-0.5, other**-0.5, np.log1p(common), *shares]
        return np.stack(columns, axis=1, dtype=np.float32)

    first, second = graph.degrees[graph.edges].T
    own = np.log1p(graph.degrees)[:, None]
    return Structure(seen_from(first, second), seen_from(second, first), own)


def aggregator_structure(graph: Graph, aggregator: Aggregator) -> Structure:
    """A's entries on each edge, its diagonal and its row sums."""
    own = np.arange(graph.n).repeat(2).reshape(-1, 2)
    entries = aggregator.entries(graph, np.concatenate([graph.edges, graph.edges[:, ::-1], own]))
    forward, backward, diagonal = np.split(entries, [len(graph.edges), 2 * len(graph.edges)])
    sums = aggregator.apply(graph, np.ones((graph.n, 1)))
    both = np.column_stack([forward, backward])
    return Structure(both, both[:, ::-1], np.column_stack([diagonal, sums]))
