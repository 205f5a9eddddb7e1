"""Every method against the numpy backend, which shares no code with them."""

import itertools

import numpy as np
import pytest
from backends.fast.cases import agrees, angles, ring, union, weights_for

from qgt_core import (
    Correlators,
    Expectation,
    Graph,
    GraphHamiltonian,
    PauliSum,
    Probabilities,
    Spins,
    checked_angles,
    correlations,
    execute,
    get_backend,
    gradients,
    graph_programs,
    measure_correlations,
)
from qgt_fast.chebyshev import spectrum
from qgt_fast.light_cones import graph_states as cones
from qgt_fast.state_vector.devices import Device
from qgt_fast.state_vector.graph_states import GraphStates
from support import finite_difference, random_graph

pytest.importorskip("qgt_numpy")


SMALL = [
    Graph.from_edges(1, []),
    Graph.from_edges(3, []),
    random_graph(4, 1.0),
    random_graph(7, weighted=True),
    random_graph(9, 0.3, seed=1),
    random_graph(4, 1.0),
]


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("depth", [0, 1])
def test_closed_form(depth, precision):
    results = agrees(graph_programs(SMALL, angles(depth)), precision=precision)
    assert {result.method for result in results} == {"closed form"}


def test_closed_form_where_a_factor_is_zero():
    agrees(graph_programs(SMALL, [np.pi / 4, np.pi / 4, 0.3]))


def test_closed_form_shared_by_threads_equals_light_cones(monkeypatch):
    monkeypatch.setenv("QGT_THREADS", "3")
    graph, own = ring(150, [(0, 70), (3, 71), (0, 2)], weighted=True), angles(1)
    found = [cones.find(graph, 1, np.inf)]
    ((values, spins),) = cones.values(found, own, float)
    np.testing.assert_allclose(correlations(graph, own, backend="fast"), values, atol=1e-12)
    weights = weights_for([values])
    np.testing.assert_allclose(
        gradients(graph_programs([graph], own), Correlators(), weights, backend="fast"),
        cones.gradients(found, own, [(weights[0], 0 * spins)]),
        atol=1e-9,
    )


@pytest.mark.parametrize("device", ["cpu", "torch"])
@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize(("hamiltonian", "depth"), [("ising", 3), ("xy", 1), ("xxz", 2)])
def test_state_vector(hamiltonian, depth, precision, device):
    if device == "torch":
        pytest.importorskip("torch")
    programs = graph_programs(SMALL, angles(depth) / 2, hamiltonian)
    results = agrees(programs, backend=get_backend("fast", device=device), precision=precision)
    assert {result.method for result in results} == {"state vector"}
    assert not np.shares_memory(results[2].values, results[5].values)


@pytest.mark.parametrize(("hamiltonian", "n", "scale"), [("ising", 15, 1), ("xxz", 13, 0.05)])
def test_states_larger_than_a_block(hamiltonian, n, scale):
    graph = random_graph(n, 0.6 if scale == 1 else 0.3, weighted=True)
    (result,) = agrees(graph_programs([graph], [0.3, 0.7 * scale, 0.5, -scale, 0.2], hamiltonian))
    assert result.details["qubits"] == n


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_state_shared_by_threads_equals_light_cones(threads, monkeypatch):
    monkeypatch.setenv("QGT_THREADS", threads)
    graph, own = ring(21, [(0, 9), (4, 20), (13, 15)], weighted=True), angles(2, 1)
    vectors, found = (
        GraphStates(0, 1, own, Device("cpu", np.float64)),
        [cones.find(graph, 2, np.inf)],
    )
    (by_state,), (by_cones,) = vectors.values([graph]), cones.values(found, own, float)
    for got, wanted in zip(by_state, by_cones, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-12)
    weights = [weights_for(by_state)]
    np.testing.assert_allclose(
        vectors.gradients([graph], weights), cones.gradients(found, own, weights), atol=1e-10
    )


def test_threads_share_a_batch_without_changing_a_bit(monkeypatch):
    graphs = [*(random_graph(10, seed=k) for k in range(40)), ring(60, [(0, 7)], weighted=True)]
    monkeypatch.setenv("QGT_THREADS", "1")
    alone = [correlations(graph, angles(2), backend="fast") for graph in graphs]
    monkeypatch.setenv("QGT_THREADS", "3")
    for got, wanted in zip(correlations(graphs, angles(2), backend="fast"), alone, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("depth", [2, 3, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_light_cones(depth, weighted):
    graphs = [random_graph(8, 0.1 + 0.1 * k, seed=k, weighted=weighted) for k in range(1, 4)]
    graphs, own = [*graphs, ring(11, [(0, 2)], weighted)], angles(depth)
    found = [cones.find(graph, depth, np.inf) for graph in graphs]
    wanted, solved = correlations(graphs, own, backend="numpy"), cones.values(found, own, float)
    for (values, _), expected in zip(solved, wanted, strict=True):
        np.testing.assert_allclose(values, expected, atol=1e-12)
    weights = weights_for(wanted)
    cotangents = [(w, 0 * spins) for w, (_, spins) in zip(weights, solved, strict=True)]
    expected = gradients(graph_programs(graphs, own), Correlators(), weights, backend="numpy")
    np.testing.assert_allclose(cones.gradients(found, own, cotangents), expected, atol=1e-10)


def test_isomorphic_cones_are_one():
    (result,) = measure_correlations([union(ring(90))], angles(2), backend="fast")
    assert (result.method, result.details["cones"]) == ("light cones", 5)  # Distances 0 to 4.


def test_a_hub_has_the_cone_of_its_whole_star():
    """80 leaves of weight 0 leave a star's other nodes alone, but make its cones large."""
    weights = [0.7, -1.2, 0.4, *[0.0] * 80]
    star, small = (
        Graph.from_edges(k + 1, [(0, q + 1) for q in range(k)], weights[:k]) for k in (83, 3)
    )
    np.testing.assert_allclose(
        correlations(star, angles(2), backend="fast")[:, :4, :4],
        correlations(small, angles(2), backend="numpy"),
        atol=1e-12,
    )


@pytest.mark.parametrize("hamiltonian", ["ising", "xxz"])
def test_components(hamiltonian):
    graph = union(SMALL[0], SMALL[2], ring(3, weighted=True), Graph.from_edges(3, [(0, 2)]))
    (result,) = agrees(graph_programs([graph], angles(2, 1) / 3, hamiltonian))
    assert (result.method, result.details["qubits"]) == ("state vector by component", 4)


def test_mixed_methods_relabel_and_match_finite_differences():
    parts = ring(40, [(0, 5), (20, 22)], weighted=True), SMALL[3], SMALL[0]
    graph, own = union(*parts), angles(2)
    (result,) = measure_correlations([graph], own, backend="fast")
    assert result.method == "light cones and state vector by component"
    order = np.random.default_rng(1).permutation(graph.n)
    moved = correlations(graph.relabel(order), own, backend="fast")
    np.testing.assert_allclose(moved, result.values[:, order][:, :, order], atol=1e-12)
    weights = weights_for([moved])
    (slopes,) = gradients(graph_programs([graph], own), Correlators(), weights, backend="fast")
    expected = finite_difference(
        lambda a: np.vdot(weights[0], correlations(graph, a, backend="fast")), own
    )
    np.testing.assert_allclose(slopes, expected, atol=1e-5)


@pytest.mark.parametrize("depth", [1, 2])
def test_the_strength_of_zz_scales_the_times(depth):
    graph, own = ring(30), angles(depth)
    programs = [
        GraphHamiltonian(graph, xy=0, zz=-0.6).layered(checked_angles(own)),
        *graph_programs([graph.replace(weights=[-0.6] * 30)], own),
    ]
    scaled, weighted = (r.values for r in execute(programs, Correlators(), backend="fast"))
    np.testing.assert_allclose(scaled, weighted, atol=1e-12)
    slopes = gradients(programs, Correlators(), 2 * weights_for([scaled]), backend="fast")
    np.testing.assert_allclose(*slopes, atol=1e-10)


@pytest.mark.parametrize("device", ["cpu", "torch"])
def test_other_observables(device):
    if device == "torch":
        pytest.importorskip("torch")
    energy = Expectation(PauliSum(3, [(0.7, "YZ", (0, 1)), (2.0, "", ()), (-1.0, "X", (2,))]))
    graphs = [random_graph(n, weighted=True) for n in (4, 8)]
    cases = itertools.product((energy, Probabilities((3, 0))), (angles(0)[0], angles(2) / 2))
    for observable, own in cases:
        backend = get_backend("fast", device=device)
        agrees(graph_programs(graphs, own, "xxz"), observable, backend=backend)


@pytest.mark.parametrize(("xy", "zz"), [(1, 0), (1, 0.5), (1, -0.5), (1, 3), (-0.4, 0.3), (1, -1)])
def test_the_series_covers_the_spectrum(xy, zz):
    star = Graph.from_edges(6, [(0, q) for q in range(1, 6)])
    edge = Graph.from_edges(2, [(0, 1)], [-2.0])
    for graph in (star, edge, *SMALL[1:4], *(ring(k, weighted=True) for k in (3, 4, 5))):
        levels = np.linalg.eigvalsh(GraphHamiltonian(graph, xy, zz).apply(np.eye(2**graph.n)))
        centre, radius = spectrum(graph.adjacency()[None], xy, zz)
        assert np.all(abs(levels - centre) <= radius + 1e-12)


@pytest.mark.parametrize("time", [0.0, 1e-9, 300.0])
def test_xy_at_short_and_long_times(time):
    """On one edge, two spins along -Y gain <XZ> = -sin 2t."""
    values = correlations(Graph.from_edges(2, [(0, 1)]), [np.pi / 4, time, 0], "xy", backend="fast")
    assert values[0, 1, 0, 2] == pytest.approx(-np.sin(2 * time), abs=1e-11)


def test_two_layers_on_mutag_equal_the_state_vector(data_dir):
    graphs = pytest.importorskip("qgt_data").load(data_dir / "tu/MUTAG.zip").graphs
    results = measure_correlations(graphs, angles(2, 1), backend="fast")
    assert all(r.method == "light cones" for g, r in zip(graphs, results, strict=True) if g.n > 17)
    chosen = [k for k, graph in enumerate(graphs) if 16 <= graph.n <= 18]
    wanted = GraphStates(0, 1, angles(2, 1), Device("cpu", np.float64)).values(
        [graphs[k] for k in chosen]
    )
    for k, (values, _) in zip(chosen, wanted, strict=True):
        np.testing.assert_allclose(results[k].values, values, atol=1e-12)


@pytest.mark.parametrize("hamiltonian", ["ising", "xy"])
def test_chosen_pairs_and_spins_equal_those_among_all(hamiltonian):
    """The dense part has no cones, so an Ising graph of three parts needs both methods."""
    large = ring(40 if hamiltonian == "ising" else 9, [(0, 5)], weighted=True)
    rng = np.random.default_rng(0)
    for graph in (large, union(large, SMALL[3], SMALL[0])):
        programs = graph_programs([graph], angles(2) / 2, hamiltonian)
        pairs = np.concatenate([graph.edges[:, ::-1], rng.integers(graph.n, size=(60, 2))])
        (every,), (some,) = (
            execute(programs, Correlators(p), backend="fast") for p in (None, pairs)
        )
        np.testing.assert_allclose(some.values, every.values[:, *pairs.T], atol=1e-12)
        for observable in (Correlators(pairs), Spins("ZY")):
            weights = weights_for([execute(programs, observable, backend="fast")[0].values])

            def total(own, graph=graph, observable=observable, weights=weights):
                moved = graph_programs([graph], own, hamiltonian)
                return np.vdot(weights[0], execute(moved, observable, backend="fast")[0].values)

            (slopes,) = gradients(programs, observable, weights, backend="fast")
            np.testing.assert_allclose(slopes, finite_difference(total, angles(2) / 2), atol=1e-6)


def test_spins_by_component_equal_the_state_vector():
    agrees(graph_programs([union(SMALL[2], SMALL[3], SMALL[0])], angles(2, 1)), Spins())


def test_chosen_pairs_skip_what_they_do_not_need():
    """No method could run the dense part, and no array over all pairs would fit."""
    graph = Graph.from_edges(300_060, [*random_graph(60, 0.9).edges, *(ring(300_000).edges + 60)])
    (found,) = execute(graph_programs([graph], angles(2)), Correlators([(70, 72)]), backend="fast")
    np.testing.assert_allclose(
        found.values[:, 0], correlations(ring(9), angles(2), backend="numpy")[:, 0, 2], atol=1e-12
    )


@pytest.mark.parametrize("device", ["cpu", "torch"])
def test_single_precision_reduces_large_phases_in_double(device):
    if device == "torch":
        pytest.importorskip("torch")
    graph = Graph.from_edges(4, [(0, 1), (1, 2), (2, 3)], [1e9, 0.5, -3e8])
    own, backend = [0.3, 0.7, 0.5, 0.4, 0.2], get_backend("fast", device=device)
    found = correlations(graph, own, backend=backend, precision="single")
    np.testing.assert_allclose(found, correlations(graph, own, backend="numpy"), atol=1e-5)


def test_the_callers_autocast_does_not_reach_the_state():
    torch = pytest.importorskip("torch")
    for kind in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype=kind):
            backend = get_backend("fast", device="torch")
            agrees(graph_programs(SMALL[3:4], angles(2)), backend=backend, precision="single")
