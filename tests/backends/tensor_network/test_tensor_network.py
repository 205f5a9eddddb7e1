"""Each way of measuring a network against exact values, within the error that it states."""

from dataclasses import replace

import numpy as np
import pytest

from qgt_core import (
    Correlators,
    Evolve,
    Expectation,
    Gate,
    Graph,
    InputError,
    Mixer,
    PauliSum,
    Program,
    Reset,
    Spins,
    TooLargeError,
    choose_backend,
    execute,
    get_backend,
    graph_programs,
    ising,
    registry,
)
from qgt_core.conformance import assert_conforms, check_backend
from support import golden

pytest.importorskip("qgt_tensor_network")

from qgt_tensor_network import TensorNetworkEvolver, ToleranceError, simulation

RING = [(k, (k + 1) % 6) for k in range(6)]
MOLECULE = Graph.from_edges(9, [*RING, (0, 6), (6, 7), (3, 8)], np.linspace(0.6, 1.1, 9))
TREE = Graph.from_edges(9, [(0, 1), (1, 2), (1, 3), (3, 4), (4, 5), (4, 6), (7, 8)])
WORDS = Expectation(PauliSum(9, [(0.5, "XYZ", (7, 0, 3)), (-0.4, "Y", (4,)), (2, "", ())]))


@pytest.fixture
def readout(request, monkeypatch):
    if request.param != "contraction":
        monkeypatch.setattr(simulation, "_CONTRACTED_QUBITS", 0)
    if request.param == "trees":
        monkeypatch.setattr(simulation, "_NARROW", 1)
    return request.param


def within_its_error(program, observable, **options):
    backend = get_backend("tensor-network", one_tensor=0, **options)
    (result,) = execute([program], observable, backend=backend)
    (exact,) = execute([program], observable, backend="numpy")
    assert np.all(np.abs(result.values - exact.values) <= result.errors + 1e-12)
    assert result.errors.max() <= backend.tolerance
    return result


def test_it_conforms():
    assert_conforms("tensor-network")


def test_the_kit_holds_a_backend_to_its_stated_error():
    class Boastful(TensorNetworkEvolver):
        def run(self, *job, **options):
            return [replace(r, values=r.values + 2e-4) for r in super().run(*job, **options)]

    class Frank(Boastful):
        def run(self, *job, **options):
            return [replace(r, errors=r.errors + 2e-4) for r in super().run(*job, **options)]

    outcomes = [check_backend(kind(), ["one-edge"])[0].status for kind in (Boastful, Frank)]
    assert outcomes == ["failed", "passed"]


@pytest.mark.parametrize("readout", ["contraction", "chain", "trees"], indirect=True)
@pytest.mark.parametrize("hamiltonian", ["ising", "xy", "xxz"])
@pytest.mark.parametrize("observable", [Correlators(), WORDS], ids=["pairs", "words"])
def test_graph_states(readout, hamiltonian, observable):
    angles = [0.6, 0.5, 0.3, 0.4, 0.9, 0.7, 0.2] if hamiltonian == "ising" else [0.6, 0.4, 0.3]
    (program,) = graph_programs([TREE if readout == "trees" else MOLECULE], angles, hamiltonian)
    assert within_its_error(program, observable).details["readout"] == readout


@pytest.mark.parametrize("readout", ["contraction", "chain"], indirect=True)
def test_wide_gates_and_resets(readout):
    steps = [
        *(Gate("ry", (q,), 0.4 + 0.3 * q) for q in range(5)),
        Gate("h", (4,), controls={3: 0, 2: 1}),
        Gate("swap", (1, 0), controls={2: 1}),
        Reset(1),
        Gate("rx", (1,), 0.7, {2: 0}),
    ]
    within_its_error(Program(5, steps), Spins())


@pytest.mark.parametrize("readout", ["trees"], indirect=True)
def test_loops_that_it_cannot_contract_are_refused(readout):
    square = Graph.from_edges(4, [(0, 1), (1, 2), (2, 3), (0, 3)])
    programs = graph_programs([square], [0.6, 0.7, 0.3, 0.5, 0.4])
    with pytest.raises(ToleranceError, match="its loops move a value"):
        execute(programs, Correlators(), backend=get_backend("tensor-network", one_tensor=0))


def kicked_ising(steps, k):
    device = Graph.from_edges(127, golden("kicked-ising")["edges"])
    layers = [Evolve(Mixer(127), k * np.pi / 64), Evolve(ising(device), -np.pi / 4)]
    return [Program(127, layers * steps)], Expectation(PauliSum(127, [(1, "Z", (62,))]))


def test_nine_kicks_of_127_qubits():
    published = golden("kicked-ising")["cases"][4]["values"][7]
    (result,) = execute(*kicked_ising(9, 7), backend=get_backend("tensor-network", tolerance=0.01))
    assert abs(result.values - published) <= result.errors <= 0.01


def test_it_fails_when_the_tolerance_is_out_of_reach():
    backend = get_backend("tensor-network", max_bond=20)
    with pytest.raises(TooLargeError, match=r"bond dimension 20.*tolerance option"):
        execute(*kicked_ising(9, 10), backend=backend)


def test_it_is_never_chosen_implicitly(monkeypatch):
    monkeypatch.setattr(registry, "ranked_backends", lambda: ["tensor-network", "numpy"])
    assert choose_backend(None).name == "numpy"


@pytest.mark.parametrize("option", [{"tolerance": 0}, {"max_bond": 2.5}, {"one_tensor": -1}])
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        get_backend("tensor-network", **option)


def test_a_word_that_can_close_a_loop_is_refused():
    """Trees give 0 for this stabiliser of the device, whose value is -1."""
    case = golden("kicked-ising")["cases"][3]
    (program,), _ = kicked_ising(5, 16)
    longer = Program(127, [*program.steps, program.steps[0]])
    word = Expectation(PauliSum(127, [(1, case["word"], case["qubits"])]))
    with pytest.raises(ToleranceError, match="any amount"):
        execute([longer], word, backend="tensor-network")
