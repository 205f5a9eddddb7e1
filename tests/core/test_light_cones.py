"""Light cones against the numpy backend, which always holds the whole state."""

from dataclasses import replace

import numpy as np
import pytest
from gate_backends import TensorEvolver

from qgt_core import (
    Capabilities,
    CapabilityError,
    Correlators,
    Evolve,
    Expectation,
    Gate,
    Graph,
    InputError,
    Param,
    PauliSum,
    Probabilities,
    Program,
    Reset,
    Spins,
    TooLargeError,
    correlations,
    estimate_correlations,
    execute,
    gradients,
    graph_programs,
    measure_correlations,
)
from qgt_core.cache import using_cache
from qgt_core.gate_evolver.sampling import outcome_probabilities
from qgt_core.states import basis_bits
from support import random_graph

ANGLES = [0.4, 0.7, 0.25]


def path(n):
    return Graph.from_edges(n, [(k, k + 1) for k in range(n - 1)], name="path")


class Small(TensorEvolver):
    """A simulator with few qubits, which notes the size of each circuit."""

    def __init__(self, qubits=8, **options):
        super().__init__(**options)
        self.capabilities, self.sizes = Capabilities(max_qubits=qubits), []

    def state(self, circuit):
        self.sizes.append(circuit.n_qubits)
        return super().state(circuit)


class Device(Small):
    """A paid sampler, which notes the circuits of each batch."""

    def __init__(self, qubits, **options):
        super().__init__(qubits, **options)
        self.capabilities = replace(self.capabilities, exact=False, local=False, paid=True)
        self.batches = []

    def sample_batch(self, circuits, shots, seed):
        self.batches.append(len(circuits))
        rng = np.random.default_rng(seed)
        for circuit in circuits:
            chances = outcome_probabilities(self.state(circuit), "Z" * circuit.n_qubits)
            yield basis_bits(rng.choice(len(chances), shots, p=chances), circuit.n_qubits)


def assert_equals_whole(programs, observable, backend, tolerance=1e-12):
    results = execute(programs, observable, backend=backend)
    for got, wanted in zip(results, execute(programs, observable, backend="numpy"), strict=True):
        assert got.method.startswith("light cones")
        np.testing.assert_allclose(got.values, wanted.values, atol=tolerance, rtol=0)
    return results


def ladder_with_tails(seed, weighted):
    """Eleven nodes in a random order, with a triangle, a square and an isolated node."""
    edges = [(0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (4, 5), (5, 6), (6, 7), (7, 8), (5, 8), (8, 9)]
    rng = np.random.default_rng(seed)
    weights = rng.uniform(-1.5, 1.5, len(edges)) if weighted else None
    return Graph.from_edges(11, edges, weights).relabel(rng.permutation(11))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "observable",
    [
        Correlators(),
        Correlators(pairs=[(3, 1), (1, 3), (2, 2), (0, 10), (4, 5), (4, 5)]),
        Spins(),
        Expectation(PauliSum(11, [(2, "", ()), (0.5, "XYZ", (9, 0, 4)), (-1, "ZZ", (1, 2))])),
    ],
    ids=["all", "pairs", "spins", "sum"],
)
def test_values_and_gradients_equal_the_whole_state(observable, weighted):
    sweep = np.random.default_rng(1).uniform(0, 1, (2, 3))
    programs = graph_programs([ladder_with_tails(seed, weighted) for seed in (0, 1)], sweep)
    results = assert_equals_whole(programs, observable, Small(10))
    weights = [np.random.default_rng(k).normal(size=r.values.shape) for k, r in enumerate(results)]
    got, wanted = (
        gradients(programs, observable, weights, backend=b) for b in (Small(10), "numpy")
    )
    np.testing.assert_allclose(got, wanted, atol=1e-9, rtol=0)


def test_two_layers_and_programs_with_other_angles_in_one_job():
    rows = ([0.4, 0.7, 0.25, -0.3, 0.9], [0.1, 0.2, 0.3, 0.4, 0.5])
    programs = [graph_programs([path(11)], row)[0] for row in rows]
    assert assert_equals_whole(programs, Correlators(), Small(9))[0].details["largest_cone"] == 9


def test_xy_splits_only_into_components_and_keeps_its_tolerance():
    graph = Graph.from_edges(8, [(0, 4), (4, 2), (1, 3), (3, 5), (6, 7)])
    backend, programs = Small(3), graph_programs([graph], ANGLES, "xxz")
    (result,) = assert_equals_whole(programs, Correlators(), backend, 1e-5)
    assert 0 < result.details["error_bound"] < 1e-5
    with pytest.raises(CapabilityError, match=r"graph path .* at most 3 qubits\.$"):
        correlations(path(8), ANGLES, "xy", backend=backend)


@pytest.mark.parametrize("seed", range(3))
def test_gates_controls_resets_and_fields(seed):
    rng, n = np.random.default_rng(seed), 9
    steps = [Gate("ry", (q,), Param(q % 2, 0.5, rng.normal())) for q in range(n)]
    steps += [Gate("rzz", (q, q + 1), 0.8) for q in range(n - 1)]
    steps += [Gate("rx", (q + 1,), Param(1), {q: int(rng.integers(2))}) for q in range(0, 8, 2)]
    fields = PauliSum(n, [(rng.normal(), "XZ", (q, q + 1)) for q in range(1, 8, 2)])
    steps += [Reset(4), Evolve(fields, Param(0)), Gate("h", (3,))]
    assert_equals_whole([Program(n, steps, rng.normal(size=2))], Spins(), Small(8))


def test_each_distinct_cone_runs_once_whatever_the_numbering():
    """A path has ends and inner nodes. Within two steps they pair up in two ways each."""
    backend, order = Small(5), np.random.default_rng(0).permutation(40)
    results = measure_correlations([path(30), path(40).relabel(order)], ANGLES, backend=backend)
    assert sorted(backend.sizes) == [2, 3, 3, 4, 4, 5]
    assert results[1].details["light_cones"] == 6
    np.testing.assert_allclose(
        results[0].values[:4, :4],
        correlations(path(6), ANGLES, backend="numpy")[:4, :4],
        atol=1e-12,
    )


def test_a_simulator_splits_only_where_that_is_quicker():
    def method(graph, **options):
        return measure_correlations([graph], ANGLES, backend=TensorEvolver(**options))[0].method

    assert method(path(8)) == method(random_graph(15, 0.6)) == "state vector"
    assert method(path(16), light_cones="never") == "state vector"
    assert method(path(18)) == method(path(8), light_cones="always") == "light cones, state vector"
    (sampled,) = measure_correlations([path(17)], ANGLES, backend=TensorEvolver(), shots=1)
    assert sampled.method == "sampled state vector"
    with pytest.raises(InputError, match="light_cones must"):
        TensorEvolver(light_cones=True)


def test_the_cache_changes_no_value(tmp_path):
    graphs = [path(n) for n in (5, 12, 30)]
    with using_cache(tmp_path):
        cached = correlations(graphs, ANGLES, backend=Small())
    for got, wanted in zip(cached, correlations(graphs, ANGLES, backend=Small()), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-14)


def test_standard_errors_allow_for_shared_shots():
    """The same cone stands for 27 edges, so its error must count 27 times and not sqrt(27)."""
    energy = PauliSum(30, [(1, "ZZ", (k, k + 1)) for k in range(29)] + [(9, "ZZ", (3, 20))])
    programs = graph_programs([path(30)], np.tile(ANGLES, (150, 1)))
    (exact,) = execute(graph_programs([path(30)], ANGLES), Expectation(energy), backend=Small())
    (result,) = execute(programs, Expectation(energy), backend=Small(), shots=400, seed=0)
    scores = (result.values - exact.values) / result.errors
    assert abs(scores.mean()) < 4 / np.sqrt(150)
    assert 0.8 < scores.std() < 1.2


def test_a_device_gets_one_batch_and_the_estimate_counts_it():
    graphs, device = [path(3), path(9), path(11)], Device(5)
    results = measure_correlations(graphs, ANGLES, backend=device, shots=2000, seed=0)
    estimate = estimate_correlations(graphs, ANGLES, backend=device, shots=2000)
    assert device.batches == [estimate.total.tasks] == [9 + 4 * 9 + 2 * 3]
    assert (estimate.total.qubits, estimate.total.usd, estimate.light_cones) == (5, None, 6)
    for result, exact in zip(results, correlations(graphs, ANGLES, backend="numpy"), strict=True):
        assert np.all(np.abs(result.values - exact) <= 4.5 * result.errors + 1e-12)


def test_a_device_that_holds_the_graphs_runs_whichever_is_fewer_circuits():
    for graphs, circuits in (([path(7)], 15), ([path(7)] * 3, 42)):
        device = Device(7)
        measure_correlations(graphs, ANGLES, backend=device, shots=1)
        assert device.batches == [circuits]


def test_a_sampled_gradient_is_one_batch():
    programs, device = graph_programs([path(9)], ANGLES), Device(5)
    weights = np.zeros((9, 9, 3, 3))
    weights[0, 8, 2, 2] = weights[3, 4, 0, 2] = 1
    observable, weights = Correlators(pairs=[(0, 8), (3, 4)]), weights[[0, 3], [8, 4]]
    (got,) = gradients(programs, observable, [weights], backend=device, shots=4000, seed=0)
    (wanted,) = gradients(programs, observable, [weights], backend="numpy")
    assert len(device.batches) == 1
    np.testing.assert_allclose(got, wanted, atol=0.2)
    assert np.abs(wanted).min() > 0.4


def test_refusals_name_the_program_and_not_a_cone():
    star = Graph.from_edges(60, [(0, k) for k in range(1, 50)], name="star")
    with pytest.raises(TooLargeError, match=r"graph star .* light cones are too large as well"):
        correlations(star, ANGLES, backend=TensorEvolver())
    with pytest.raises(CapabilityError, match=r"graph path .* give a number of shots\.$"):
        correlations(path(9), ANGLES, backend=Device(5))
    with pytest.raises(CapabilityError, match="at most 5 qubits"):
        execute(graph_programs([path(9)], ANGLES), Probabilities((0,)), backend=Small(5))
