"""Chosen pairs and spins after one Ising layer."""

import numpy as np
import pytest

from qgt_core import Correlators, Graph, Spins, execute, gradients, graph_programs
from support import random_graph

pytest.importorskip("qgt_numpy")


def values_and_gradient(graph, angles, observable, weights=None, **options):
    programs = graph_programs([graph], angles)
    (result,) = execute(programs, observable, **options)
    if weights is None:
        weights = np.random.default_rng(0).normal(size=result.values.shape)
    return result.values, gradients(programs, observable, [weights], **options)[0]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("density", [0, 0.3, 0.8])
def test_chosen_pairs_and_spins_equal_the_state_vector(density, weighted):
    rng, graph = np.random.default_rng(1), random_graph(8, density, weighted=weighted)
    angles = [*rng.uniform(-1, 1, (9, 3)), (np.pi / 4, np.pi / 4, 0.3)]  # The last has f = 0.
    for observable in (Correlators(rng.integers(8, size=(40, 2))), Spins("ZX")):
        wanted = values_and_gradient(graph, angles, observable, backend="numpy")
        found = values_and_gradient(graph, angles, observable, backend="fast")
        for got, expected in zip(found, wanted, strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-11)


def test_pairs_at_hubs_equal_all_pairs(monkeypatch):
    monkeypatch.setenv("QGT_THREADS", "2")
    rng, n = np.random.default_rng(2), 160
    hubs = [(hub, k) for hub in (3, 77) for k in range(n) if k != hub and rng.random() < 0.7]
    graph = Graph.from_edges(n, [*hubs, *random_graph(n, 0.03).edges])
    graph, angles = graph.replace(weights=rng.normal(size=len(graph.edges))), [0.3, 0.05, 0.2]
    weights, every = rng.normal(size=(n, n, 3, 3)), Correlators(Correlators().listed_pairs(n))
    wanted = values_and_gradient(graph, angles, Correlators(), weights, backend="fast")
    found = values_and_gradient(graph, angles, every, weights.reshape(-1, 3, 3), backend="fast")
    for got, expected in zip(found, wanted, strict=True):
        np.testing.assert_allclose(got.ravel(), expected.ravel(), atol=1e-10)


def test_a_large_star_needs_no_square_array():
    """The hub's spin shrinks by cos 2t for each leaf, and a leaf's by one such factor."""
    n, t = 200_001, 0.001
    star = Graph.from_edges(n, np.stack([np.zeros(n - 1), np.arange(1, n)], axis=1))
    programs = graph_programs([star], [np.pi / 4, t, 0])
    (spins,) = execute(programs, Spins("Y"), backend="fast")
    np.testing.assert_allclose(spins.values[:2, 0], -(np.cos(2 * t) ** np.array([n - 1, 1])))
    (edges,) = execute(programs, Correlators(star.edges), backend="fast")
    np.testing.assert_allclose(edges.values[:, 2, 0], np.sin(2 * t))
