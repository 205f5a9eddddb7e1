import numpy as np
import pytest
from gate_backends import TensorEvolver, assert_matches_golden, assert_runs_wide_programs
from scipy.linalg import expm

from qgt_core import (
    Correlators,
    Evolve,
    Expectation,
    Gate,
    Graph,
    PauliSum,
    Program,
    TooLargeError,
    execute,
    graph_programs,
)
from qgt_core.conformance.reference import expected
from qgt_core.gate_evolver import lowering
from qgt_core.gate_evolver.lowering import lower
from qgt_core.gate_evolver.product_formulas import STAGES, Formula, commuting_groups, evolved
from qgt_core.operations import Circuit
from qgt_core.program.circuits import prepare
from qgt_core.program.hamiltonians import xxz
from support import qgt_error, random_graph


def test_golden():
    assert_matches_golden(TensorEvolver())


def test_wide_programs():
    assert_runs_wide_programs(TensorEvolver(), 6, 1e-12)


@pytest.mark.parametrize("order", STAGES)
def test_each_formula_has_its_order(order):
    parts = np.random.default_rng(0).normal(size=(3, 4, 4))
    parts = (parts + parts.swapaxes(1, 2)) / 4

    def error(steps):
        product = np.eye(4)
        for index, share in Formula(order, steps).schedule(3):
            product = expm(-1j * share * parts[index]) @ product
        return np.linalg.norm(product - expm(-1j * parts.sum(axis=0)))

    assert np.log2(error(3) / error(6)) == pytest.approx(order, abs=0.3)


@pytest.mark.parametrize("time", [0.0, 1e-3, -0.7, 40.0])
def test_the_exact_reference(time):
    hamiltonian = xxz(random_graph(4, 0.8, weighted=True))
    state = np.exp(1j * np.arange(16.0) ** 2) / 4
    wanted = expm(-1j * time * hamiltonian.apply(np.eye(16))) @ state
    np.testing.assert_allclose(evolved(state, hamiltonian, time), wanted, atol=1e-12, rtol=0)


@pytest.mark.parametrize("hamiltonian", ["xy", "xxz"])
@pytest.mark.parametrize("tolerance", [1e-1, 1e-3, 1e-5, 1e-9])
def test_the_recorded_bound_holds_and_meets_the_tolerance(hamiltonian, tolerance):
    graph = random_graph(5, 0.7, seed=2, weighted=True)
    programs = graph_programs([graph], [0.4, 0.9, 0.3, -0.5, 0.1], hamiltonian)
    (result,) = execute(programs, Correlators(), backend=TensorEvolver(tolerance))
    error = np.abs(result.values - expected(programs[0], Correlators())).max()
    assert error <= result.details["error_bound"] <= tolerance / 2
    assert result.details["tolerance"] == tolerance
    assert len(result.details["trotter"]) == 2
    assert "product formula" in result.method


def test_a_first_guess_that_misses_is_corrected(monkeypatch):
    monkeypatch.setattr(lowering, "likely_formula", lambda *_: Formula(4, 1))
    programs = graph_programs([random_graph(4, 1)], [0.4, 0.6, 0.1], "xy")
    (result,) = execute(programs, Correlators(), backend=TensorEvolver())
    np.testing.assert_allclose(result.values, expected(programs[0], Correlators()), atol=1e-5)


def test_the_bound_for_large_graphs_holds(monkeypatch):
    monkeypatch.setattr(lowering, "MAX_REHEARSED_QUBITS", 0)
    programs = graph_programs([random_graph(4, 0.7)], [0.4, 0.2, 0.1], "xy")
    (result,) = execute(programs, Correlators(), backend=TensorEvolver(1e-2))
    error = np.abs(result.values - expected(programs[0], Correlators())).max()
    assert 0 < error <= result.details["error_bound"] <= 5e-3


def test_the_tolerance_covers_a_large_observable():
    program = Program(4, [Gate("ry", (0,), 1.0), Evolve(xxz(random_graph(4, 0.7)), 0.6)])
    energy = Expectation(PauliSum(2, [(1e4, "XZ", (0, 1))]))
    (result,) = execute([program], energy, backend=TensorEvolver())
    assert result.values == pytest.approx(expected(program, energy), abs=1e-5)


def test_shots_loosen_the_default_tolerance():
    programs = graph_programs([random_graph(4, 0.7)], [0.4, 0.6, 0.1], "xy")
    exact, sampled = (
        execute(programs, Correlators(), backend=TensorEvolver(), shots=shots)[0].details
        for shots in (None, 100)
    )
    assert (exact["tolerance"], sampled["tolerance"]) == (1e-5, 0.01)
    assert sampled["gates"] < exact["gates"]


def test_commuting_terms_take_one_gate_each():
    matching, full = Graph.from_edges(4, [(0, 1), (2, 3)]), random_graph(5, 1)
    for graph, name in ((matching, "xy"), (full, "ising")):
        (circuit,) = lower(graph_programs([graph], [0.1, 0.2, 0.3], name)[0])
        assert len(circuit.gates) == 2 * graph.n + len(graph.edges)
        assert not circuit.details


def test_edge_colours_are_matchings_that_cover_the_graph():
    graph = random_graph(12, 0.4)
    groups = [{term.qubits for term in group} for group in commuting_groups(xxz(graph))]
    assert all(len({q for edge in group for q in edge}) == 2 * len(group) for group in groups)
    assert sorted(edge for group in groups for edge in group) == [*map(tuple, graph.edges)]


@pytest.mark.parametrize("time", [1e5, 1e15])
def test_absurd_gate_counts_are_refused(time):
    programs = graph_programs([random_graph(5).replace(name="slow")], [0.1, time, 0.3], "xy")
    with pytest.raises(TooLargeError, match=r"graph slow.*gates.*tolerance option"):
        execute(programs, Correlators(), backend=TensorEvolver())


def test_a_preparation_splits_off_as_amplitudes():
    vector = np.random.default_rng(0).normal(size=32)
    vector /= np.linalg.norm(vector)
    (circuit,) = lower(Program(6, [*prepare(vector, (4, 0, 5, 2, 1)), Gate("h", (3,))]))
    start, rest = circuit.after_preparation()
    assert [gate.name for gate in rest.gates] == ["h"]
    wanted = TensorEvolver().state(Circuit(6, circuit.gates[:-1]))
    np.testing.assert_allclose(start, wanted, atol=1e-14)


@pytest.mark.parametrize(
    ("edges", "message"),
    [("0-1", "runs no circuits"), ("0-x", "not an edge"), ("0-99999999999999", "1000 nodes")],
)
def test_circuit_command_mistakes(edges, message):
    assert message in qgt_error("circuit", edges, "--angles", "0.3", "--backend", "numpy")
