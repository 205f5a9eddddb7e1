"""Walks among C(n, k) amplitudes."""

import itertools

import numpy as np
import pytest
from scipy.linalg import expm

from qgt_core import Graph, TooLargeError, execute, gradients
from qgt_core.walks import Occupations, placements, walk_amplitudes, walk_programs
from support import finite_difference, random_graph


def sector_matrix(graph, k, zz):
    sets = [frozenset(s) for s in itertools.combinations(range(graph.n), k)]
    place, matrix = {s: row for row, s in enumerate(sets)}, np.zeros((len(sets), len(sets)))
    for row, nodes in enumerate(sets):
        for edge, weight in zip(map(set, graph.edges.tolist()), graph.couplings, strict=True):
            hops = len(nodes & edge) == 1
            matrix[row, row] += zz * weight * (-1 if hops else 1)
            if hops:
                matrix[row, place[nodes ^ edge]] = 2 * weight
    return matrix


def occupations(graph, starts, times, hamiltonian="xy", **options):
    programs = walk_programs(graph, starts, times, hamiltonian)
    return execute(programs, Occupations(programs[0].particles), backend="fast", **options)


@pytest.mark.parametrize(
    ("n", "k", "hamiltonian", "solver"),
    [
        (40, 1, "xy", "eigendecomposition"),
        (5, 5, "xxz", "eigendecomposition"),
        (7, 3, "xxz", "eigendecomposition"),
        (24, 2, "xy", "Chebyshev series"),
        (10, 4, "xxz", "Chebyshev series"),
    ],
)
def test_walks_equal_the_matrix_exponential(n, k, hamiltonian, solver, monkeypatch):
    monkeypatch.setenv("QGT_THREADS", "2")
    graph, times = random_graph(n, 0.3, weighted=True), [0.3, -1.9]
    matrix = sector_matrix(graph, k, 0.5 * (hamiltonian == "xxz"))
    wanted = np.array([abs(expm(-1j * t * matrix)) ** 2 for t in times])
    for row, result in enumerate(occupations(graph, placements(n, k)[:37], times, hamiltonian)):
        assert (result.method, result.details["solver"]) == ("fixed excitations", solver)
        gap = np.linalg.norm(result.values - wanted[:, row], axis=1).max()
        assert gap <= result.details["error_bound"] < 1e-10


@pytest.mark.parametrize("n", [6, 24])
def test_a_superposition_and_its_gradient(n):
    graph, times = random_graph(n, 0.3), np.array([0.4, 1.1])
    start = np.array([graph.adjacency()[i, j] for i, j in itertools.combinations(range(n), 2)])
    state = expm(-0.4j * sector_matrix(graph, 2, 0)) @ start / np.linalg.norm(start)
    (result,) = occupations(graph, [graph.edges], times)
    np.testing.assert_allclose(result.values[0], abs(state) ** 2, atol=1e-12)
    weights = np.random.default_rng(0).normal(size=result.values.shape)
    programs = walk_programs(graph, [graph.edges], times)
    (slopes,) = gradients(programs, Occupations(2), [weights], backend="fast")
    expected = finite_difference(
        lambda t: np.vdot(weights, occupations(graph, [graph.edges], t)[0].values), times
    )
    np.testing.assert_allclose(slopes[:, 0], expected, atol=1e-7)


def test_shots():
    job = random_graph(6), [(0, 3)], 0.8
    (exact,), (sampled,) = occupations(*job), occupations(*job, shots=4000, seed=1)
    assert np.all(abs(sampled.values - exact.values) <= 5 * sampled.errors + 2e-3)
    assert 0 < sampled.errors.max() < 0.01


def test_too_many_particles_are_refused(monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "0.1")
    ring = Graph.from_edges(80, [(q, (q + 1) % 80) for q in range(80)], name="ring")
    with pytest.raises(TooLargeError, match=r"amplitudes of.*ring.*needs.*fewer particles"):
        occupations(ring, [range(4)], 1.0)


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-12), ("single", 2e-6)])
def test_amplitudes_equal_the_matrix_exponential(precision, tolerance):
    rng, times = np.random.default_rng(0), [0.5, -3.0]
    matrices = [m + m.T for m in (rng.normal(size=(n, n)) for n in (5, 1, 30, 5))]
    found = walk_amplitudes(matrices, times, backend="fast", precision=precision)
    for matrix, result in zip(matrices, found, strict=True):
        wanted = [expm(-1j * t * matrix) for t in times]
        np.testing.assert_allclose(result.values @ [1, 1j], wanted, atol=tolerance)


def test_emulated_amplitudes_scatter_as_their_errors_say():
    job = [random_graph(40, 0.1)], [0.5, 1.0]
    (exact,) = walk_amplitudes(*job, backend="fast")
    noisy, again = (walk_amplitudes(*job, backend="fast", shots=500, seed=3)[0] for _ in "ab")
    assert "emulated" in noisy.method and "correlations" in noisy.details["left_out"]
    np.testing.assert_array_equal(noisy.values, again.values)
    uncertain = abs(exact.values) < 0.9
    assert np.std((noisy.values - exact.values)[uncertain] / noisy.errors[uncertain]) == (
        pytest.approx(1, abs=0.05)
    )
