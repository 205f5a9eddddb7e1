from functools import reduce

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from qgt_core import (
    Correlators,
    Expectation,
    Gate,
    Param,
    PauliSum,
    Probabilities,
    Program,
    Pulse,
    Reset,
    TooLargeError,
    correlations,
    execute,
    gradients,
    graph_programs,
)
from qgt_core.program.circuits import controlled, inverse, prepare
from qgt_numpy.evolver import final_state
from support import finite_difference, golden, golden_graph, random_graph

X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])


def value(program, observable, **options):
    return execute([program], observable, backend="numpy", **options)[0].values


@pytest.mark.parametrize("case", golden("correlators")["cases"])
def test_golden_values_and_gradients(case):
    (program,) = graph_programs([golden_graph(case)], case["angles"], case["hamiltonian"])
    values = value(program, Correlators())
    np.testing.assert_allclose(values, case["correlators"], atol=1e-10, rtol=0)
    (gradient,) = gradients([program], Correlators(), [np.ones_like(values)], backend="numpy")
    np.testing.assert_allclose(gradient, case["gradient_of_sum"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("hamiltonian", ["ising", "xy", "xxz"])
def test_relabelling_permutes(hamiltonian):
    graph, order = random_graph(6, weighted=True), np.array([3, 0, 5, 1, 4, 2])
    before, after = correlations(
        [graph, graph.relabel(order)], [0.3, 0.9, 0.5, 0.4, 0.1], hamiltonian, backend="numpy"
    )
    np.testing.assert_allclose(after, before[order][:, order], atol=1e-12)


@pytest.mark.parametrize(
    "observable",
    [
        Correlators(),
        Probabilities((2, 0)),
        Expectation(PauliSum(2, [(0.7, "YZ", (0, 1)), (2.0, "", ()), (-1.0, "X", (1,))])),
    ],
)
def test_gate_gradients_and_shots(observable):
    steps = [
        Gate("h", (0,)),
        Gate("ry", (1,), Param(0, 2.0, 0.1), {0: 1}),
        Gate("rxx", (1, 2), Param(1)),
        Reset(2),
        Gate("phase", (0,), Param(0), {1: 0}),
        Gate("ryy", (2, 0), -Param(1)),
        Gate("rx", (1,), 0.4),
    ]
    sweep = np.array([[0.3, 0.8], [1.1, -0.5]])
    program = Program(3, steps, sweep)
    exact = value(program, observable)
    weights = np.random.default_rng(0).normal(size=exact.shape)
    expected = finite_difference(
        lambda p: (weights * value(Program(3, steps, p), observable)).sum(), sweep
    )
    (gradient,) = gradients([program], observable, [weights], backend="numpy")
    np.testing.assert_allclose(gradient, expected, atol=1e-7)
    (sampled,) = execute([program], observable, backend="numpy", shots=4000, seed=1)
    assert np.all(np.abs(sampled.values - exact) <= 5 * sampled.errors + 2e-3)
    assert 0 < sampled.errors.max() < 2 / np.sqrt(4000)


def test_reset_leaves_the_partner_mixed():
    bell = [Gate("h", (0,)), Gate("x", (1,), controls={0: 1})]
    program = Program(2, [*bell, Reset(0), Gate("h", (1,))])
    np.testing.assert_allclose(value(program, Probabilities((0, 1))), [0.5, 0.5, 0, 0], atol=1e-14)


def test_prepare_controlled_and_inverse():
    vector = np.array([0.1, -0.5, 0.0, 0.0, -0.3, 0.0, 0.8])
    vector /= np.linalg.norm(vector)
    gates = controlled(prepare(vector, (1, 2, 3)), {0: 1})
    state = final_state(Program(4, [Gate("x", (0,)), *gates]), np.empty(0)).ravel()
    np.testing.assert_allclose(state[8:15], vector, atol=1e-14)
    undone = final_state(Program(4, [Gate("x", (0,)), *gates, *inverse(gates)]), np.empty(0))
    assert undone[8, 0] == pytest.approx(1)


def test_pulse_matches_an_ode_solver():
    drive = PauliSum(2, [(1.0, "X", (0,)), (0.5, "Y", (1,))])
    coupling = PauliSum(2, [(1.0, "ZZ", (0, 1))])
    a, b = np.kron(X, np.eye(2)) + 0.5 * np.kron(np.eye(2), Y), reduce(np.kron, [Z, Z])
    solved = solve_ivp(
        lambda t, psi: -1j * (2 * t * a + (3 - t) * b) @ psi,
        (0, 2),
        np.eye(4, dtype=complex)[0],
        method="DOP853",
        rtol=1e-12,
        atol=1e-12,
    )
    program = Program(2, [Pulse(2.0, ((drive, 0.0, 4.0), (coupling, 3.0, 1.0)))])
    np.testing.assert_allclose(final_state(program, np.empty(0))[:, 0], solved.y[:, -1], atol=1e-9)


def test_too_large_is_refused_by_name():
    graph = random_graph(60, 0.1).replace(name="big")
    with pytest.raises(TooLargeError, match=r"graph big \(60 nodes.*needs.*fast backend"):
        correlations(graph, [0.1, 0.2, 0.3], backend="numpy")
