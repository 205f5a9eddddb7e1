"""Programs of gates, Hamiltonians and pulses, by state vector and by light cones."""

import numpy as np
import pytest
from backends.fast.cases import agrees, ring, weights_for

from qgt_core import (
    FIXED_GATES,
    ROTATION_GENERATORS,
    Correlators,
    Evolve,
    Expectation,
    Gate,
    GraphHamiltonian,
    Mixer,
    Param,
    PauliSum,
    Probabilities,
    Program,
    Pulse,
    Reset,
    Spins,
    execute,
    get_backend,
    gradients,
    graph_programs,
)
from qgt_fast.planning import circuit_methods
from support import finite_difference, random_graph

pytest.importorskip("qgt_numpy")

GATES = FIXED_GATES | ROTATION_GENERATORS


def random_terms(rng, n, count, most=3, letters="XYZ"):
    sizes = rng.integers(1, most + 1, count)
    return [
        (rng.normal(), "".join(rng.choice(list(letters), k)), rng.permutation(n)[:k]) for k in sizes
    ]


def random_gates(rng, n, count, most_qubits):
    for name in rng.choice(list(GATES), count):
        size = len(GATES[name]) // 2
        qubits = rng.permutation(n)[: rng.integers(size, most_qubits + 1)].tolist()
        angle = 0.0 if name in FIXED_GATES else Param(int(rng.integers(3)), *rng.normal(size=2))
        controls = {q: int(rng.integers(2)) for q in qubits[size:]}
        yield Gate(str(name), tuple(qubits[:size]), angle, controls)


def local_program(n, seed):
    """Every kind of step that light cones take."""
    rng = np.random.default_rng(seed)
    steps = [
        Evolve(PauliSum(n, random_terms(rng, n, 2 * n, 1)), Param(0)),
        *random_gates(rng, n, 6, 2),
        Evolve(PauliSum(n, random_terms(rng, n, n + 2, 2, "Z")), Param(1, 0.5, 0.1)),
        Reset(1),
        Evolve(Mixer(n), Param(2)),
        *random_gates(rng, n, 6, 2),
    ]
    return Program(n, steps, rng.normal(size=(2, 3)))


@pytest.fixture
def cones(monkeypatch):
    """Light cones even where a state would be quicker."""
    monkeypatch.setattr(circuit_methods, "_state_seconds", lambda *_: 1e3)


@pytest.mark.parametrize(
    ("device", "precision", "n"),
    [("cpu", "double", 4), ("cpu", "double", 8), ("cpu", "single", 8), ("torch", "double", 4)],
)
def test_any_program_on_a_state_vector(device, precision, n):
    if device == "torch":
        pytest.importorskip("torch")
    rng = np.random.default_rng(n)
    steps = [
        Gate("ry", (0,), 0.4),
        *local_program(n, 0).steps,
        *random_gates(rng, n, 30, 4),
        Evolve(PauliSum(n, random_terms(rng, n, 5)), Param(1, 0.3)),
        Evolve(GraphHamiltonian(random_graph(n - 1, weighted=True), 1, 0.5), Param(2, 0.2)),
    ]
    energy = Expectation(PauliSum(n, [*random_terms(rng, n, 9), (2.0, "", ())]))
    chosen = Correlators([(1, 0), (2, 2), (1, 0)])
    for observable in (Correlators(), chosen, Spins("YX"), energy, Probabilities((2, 0))):
        programs = [Program(n, steps, rng.normal(size=(2, 3)))]
        backend = get_backend("fast", device=device)
        (result,) = agrees(programs, observable, backend=backend, precision=precision)
        assert result.method == "state vector"


def test_threads_share_the_gates_of_a_large_state(monkeypatch):
    rng, n = np.random.default_rng(0), 18
    steps = [Evolve(Mixer(n), 0.3), *random_gates(rng, n, 25, 3)]
    job = [Program(n, steps, [0.3, 0.5, 0.7])], Expectation(PauliSum(n, random_terms(rng, n, 20)))
    found = []
    for threads in "13":
        monkeypatch.setenv("QGT_THREADS", threads)
        (result,) = execute(*job, backend="fast")
        found.append([result.values, *gradients(*job, [np.ones(())], backend="fast")[0]])
    np.testing.assert_allclose(*found, atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_light_cones_of_any_local_program(seed, cones):
    n, rng = 3 + seed, np.random.default_rng(seed)
    energy = Expectation(PauliSum(n, [*random_terms(rng, n, 12), (2.0, "", ())]))
    for observable in (energy, Correlators(), Spins("ZX"), Probabilities((2, 0))):
        (result,) = agrees([local_program(n, seed)], observable)
        assert result.method == "light cones"


def test_idle_qubits_and_constants_have_cones_too(cones):
    program = Program(3, [Gate("rz", (1,), Param(0))], [0.3])
    for observable in (Correlators(), Expectation(PauliSum(3, [(2.0, "", ())]))):
        agrees([program, Program(3, [], [0.1])], observable)


def test_fields_and_angles_for_each_node_on_a_large_ring():
    """Z on qubit 3 depends only on qubits 1 to 5, so a short chain gives the same."""

    def chain(n):
        rng = np.random.default_rng(0)
        steps = []
        for layer in range(3):
            steps += [Gate("rx", (q,), Param(q % 7, 1 + layer)) for q in range(n)]
            terms = [(0.3 + q % 5, "ZZ", (q, q + 1)) for q in range(n - 1)]
            steps.append(Evolve(PauliSum(n, terms + [(q % 3, "Z", (q,)) for q in range(n)]), 0.4))
        return [Program(n, steps, rng.normal(size=7))], Expectation(PauliSum(4, [(1, "Z", (3,))]))

    (large,), (small,) = execute(*chain(500), backend="fast"), execute(*chain(7), backend="numpy")
    assert large.method == "light cones"
    assert large.values == pytest.approx(small.values, abs=1e-12)
    np.testing.assert_allclose(
        gradients(*chain(500), [np.ones(())], backend="fast"),
        gradients(*chain(7), [np.ones(())], backend="numpy"),
        atol=1e-11,
    )


@pytest.mark.parametrize("observable", [Spins("X"), Expectation(PauliSum(3, [(1, "XY", (0, 2))]))])
def test_a_cone_that_does_not_fit_is_sliced(observable, monkeypatch):
    programs, found = graph_programs([ring(40)], np.linspace(0.2, 0.9, 13)), []
    for memory in ("8", "0.002"):
        monkeypatch.setenv("QGT_MEMORY_GB", memory)
        (result,) = execute(programs, observable, backend="fast")
        (slopes,) = gradients(programs, observable, weights_for([result.values]), backend="fast")
        found.append([*result.values.ravel(), *slopes])
    assert result.details.get("slices", 2) > 1
    np.testing.assert_allclose(*found, atol=1e-11)


@pytest.mark.parametrize("method", ["light cones", "density matrix"])
def test_noise_equals_cirqs_density_matrix(method, monkeypatch):
    pytest.importorskip("qgt_cirq")
    if method == "density matrix":
        monkeypatch.setattr(circuit_methods, "as_circuit", lambda *_: None)
    gates = Program(4, local_program(4, 1).steps[1:], [0.3, -0.5, 0.9])
    layers = graph_programs([ring(6, [(0, 2)], weighted=True)], [0.3, 0.7, 0.5, 0.4, 0.2])
    for program in (gates, *layers):
        own, peer = (
            execute([program], Correlators(), backend=f"{name}:noise=0.03")[0]
            for name in ("fast", "cirq")
        )
        assert own.method == method
        np.testing.assert_allclose(own.values, peer.values, atol=1e-10)


def test_noisy_xy_follows_the_gate_backends_product_formula():
    pytest.importorskip("qgt_cirq")
    job = graph_programs([ring(3)], [0.3, 0.1, 0.2], "xy"), Correlators()
    own, peer = (execute(*job, backend=f"{name}:noise=0.001")[0] for name in ("fast", "cirq"))
    np.testing.assert_allclose(own.values, peer.values, atol=1e-10)


def test_noisy_gradients_equal_finite_differences():
    graph, own, options = (
        ring(30, [(0, 3)]),
        np.array([0.3, 0.7, 0.5, 0.4, 0.2]),
        {"backend": "fast:noise=0.02"},
    )
    pairs = Correlators([(0, 1), (3, 5)])
    weights = weights_for([np.empty((2, 3, 3))])
    (slopes,) = gradients(graph_programs([graph], own), pairs, weights, **options)
    expected = finite_difference(
        lambda a: np.vdot(
            weights[0], execute(graph_programs([graph], a), pairs, **options)[0].values
        ),
        own,
    )
    np.testing.assert_allclose(slopes, expected, atol=1e-7)


@pytest.mark.parametrize("n", [3, 7])
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-7), ("single", 1e-5)])
def test_pulses(n, precision, tolerance):
    rng = np.random.default_rng(n)
    drive = PauliSum(n, [(c, axis, (q,)) for q in range(n) for c, axis in ((0.4, "X"), (0.3, "Y"))])
    atoms = PauliSum(n, random_terms(rng, n, 3 * n, 2, "Z"))
    detuning = PauliSum(n, [(0.5, "Z", (q,)) for q in range(n)])
    steps = [
        Pulse(0.2, ((drive, 0.0, Param(0, 5)), (atoms, 1.0, 1.0), (detuning, Param(1), -3.0))),
        Pulse(0.1, ((Mixer(n), Param(0), 1.0), (PauliSum(n, random_terms(rng, n, 3)), 1.0, 0.0))),
        Pulse(0.3, ((atoms, 0.0, Param(1)),)),
    ]
    program = Program(n, steps, [[1.0, 2.0], [0.0, -1.0]])
    (result,) = agrees([program], precision=precision, tolerance=tolerance)
    assert result.details["tolerance"] <= tolerance
    if n == 3 and precision == "double":
        agrees([program], backend="fast:tolerance=1e-11")


@pytest.mark.parametrize(
    "observable",
    [
        Correlators(),
        Correlators([(0, 1), (1, 0), (2, 2), (4, 1)]),
        Spins(),
        Expectation(PauliSum(2, [(0.6, "XZ", (0, 1)), (1, "", ())])),
    ],
)
def test_emulated_shots_scatter_like_true_ones(observable):
    programs = graph_programs([ring(5)], [[0.3, 0.7, 0.2]] * 300)
    true, emulated = (
        execute(programs, observable, backend=f"fast:sampling={how}", shots=100, seed=0)[0]
        for how in ("auto", "emulated")
    )
    assert true.method == "sampled state vector"
    assert emulated.method.endswith("emulated shots") and "left_out" in emulated.details
    np.testing.assert_allclose(emulated.values.mean(0), true.values.mean(0), atol=0.04)
    np.testing.assert_allclose(emulated.values.std(0), true.values.std(0), rtol=0.3)
    np.testing.assert_allclose(emulated.errors.mean(0), true.errors.mean(0), rtol=0.1)
    if observable == Correlators():
        np.testing.assert_array_equal(emulated.values, emulated.values.transpose(0, 2, 1, 4, 3))
