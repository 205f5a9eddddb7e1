import numpy as np
import pytest

from qgt_core import (
    Capabilities,
    CapabilityError,
    Correlators,
    Evolve,
    Expectation,
    Gate,
    Graph,
    Mixer,
    Param,
    PauliSum,
    Probabilities,
    Program,
    Pulse,
    StateEvolver,
    correlations,
    get_backend,
    gradients,
    graph_programs,
)
from qgt_core.shift_rules.ranges import confined_rule
from qgt_core.shift_rules.rules import Spectrum, shift_rule
from support import finite_difference, golden, golden_graph, random_graph


class ValuesOnly(StateEvolver):
    """The numpy backend without its gradients. It notes the rows of each batch."""

    capabilities = Capabilities(steps=frozenset({"evolve", "gate", "reset", "pulse"}))

    def __init__(self):
        self.batches = []

    def run(self, programs, observables, **options):
        self.batches.append([len(program.rows) for program in programs])
        return get_backend("numpy").run(programs, observables, **options)


def assert_equals_adjoint(program, observable):
    shape = program.sweep_shape + observable.shape(program.n_qubits)
    weights, backend = [np.random.default_rng(0).normal(size=shape)], ValuesOnly()
    (got,) = gradients([program], observable, weights, backend=backend)
    (wanted,) = gradients([program], observable, weights, backend="numpy")
    np.testing.assert_allclose(got, wanted, atol=1e-10, rtol=0)
    return backend.batches


@pytest.mark.parametrize("case", golden("correlators")["cases"])
def test_golden(case):
    programs = graph_programs([golden_graph(case)], case["angles"], case["hamiltonian"])
    ones = np.ones_like(case["correlators"])
    (got,) = gradients(programs, Correlators(), [ones], backend=ValuesOnly())
    np.testing.assert_allclose(got, case["gradient_of_sum"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weighted", [False, True])
def test_light_cones_lose_no_frequency(seed, weighted):
    graph = random_graph(8, 0.22, seed=seed, weighted=weighted)
    angles = np.random.default_rng(seed).uniform(-1, 1, (2, 3 + seed % 2 * 2))
    assert_equals_adjoint(graph_programs([graph], angles)[0], Correlators())


def test_other_observables_of_a_graph_state():
    (program,) = graph_programs([random_graph(5)], [0.3, 0.7, 0.2])
    assert_equals_adjoint(program, Probabilities(range(5)))


def test_rotations_take_two_rows_and_controlled_ones_four():
    steps = [
        Gate("ry", (0,), Param(0, -3.0, 0.2)),
        Gate("rx", (1,), Param(1), {0: 0}),
        Gate("phase", (1,), Param(2), {0: 1}),
    ]
    energy = Expectation(PauliSum(2, [(1.0, "XY", (0, 1)), (0.5, "X", (0,))]))
    assert assert_equals_adjoint(Program(2, steps, [0.3, 0.8, 1.1, 5.0]), energy) == [[2 + 4 + 2]]


def test_a_pulse_that_follows_a_parameter():
    drive, coupling = PauliSum(2, [(1.0, "X", (0,))]), PauliSum(2, [(1.0, "YY", (0, 1))])
    steps = [Pulse(0.8, ((drive, 0.0, Param(0, 2.0)), (coupling, 1.0, 0.5)))]

    def value(x):
        job = [Program(2, steps, [x])], [Probabilities((0,))]
        return ValuesOnly().run(*job, shots=None, seed=None, precision="double")[0].values[1]

    program = Program(2, steps, [0.6])
    (got,) = gradients([program], Probabilities((0,)), [np.array([0, 1])], backend=ValuesOnly())
    assert got == pytest.approx((value(0.6001) - value(0.5999)) / 2e-4, abs=1e-7)


@pytest.mark.parametrize("shots", [None, 10, 1000, 10**6])
def test_a_band_rule_meets_its_accuracy(shots):
    shifts, weights = shift_rule(Spectrum(37.0), shots, "double")
    frequencies = np.linspace(0, 37, 1001)
    slopes = 2 * np.sin(np.outer(frequencies, shifts)) @ weights
    assert np.abs(slopes - frequencies).max() <= 37 * (0.101 / np.sqrt(shots) if shots else 2e-13)
    assert len(shifts) <= 11


def test_one_batch_whose_length_does_not_grow_with_the_graph():
    graphs = [random_graph(n, 1, weighted=True) for n in (7, 9)]
    programs, backend = graph_programs(graphs, [[0.3, 0.2, 0.1]] * 2), ValuesOnly()
    ones = [np.ones((2, g.n, g.n, 3, 3)) for g in graphs]
    gradients(programs, Correlators(), ones, backend=backend, shots=1000, seed=0)
    assert backend.batches == [[2 * 13, 2 * 13]]


@pytest.mark.parametrize("hamiltonian", ["ising", "xy"])
def test_sampled_gradients_converge(hamiltonian):
    graph = Graph.from_edges(3, [(0, 1), (1, 2)], [1.0, 0.6])
    job = graph_programs([graph], [0.5, 0.4, 0.2], hamiltonian), Correlators()
    weights = [np.random.default_rng(0).normal(size=(3, 3, 3, 3)) / 9]
    (exact,) = gradients(*job, weights, backend="numpy")
    (sampled,) = gradients(*job, weights, backend="numpy", shots=20_000, seed=0)
    assert np.abs(exact).max() > 0.3
    np.testing.assert_allclose(sampled, exact, atol=0.1)


def test_refused_shifts_name_the_way_out():
    class Forward(ValuesOnly):
        def check(self, program, observable, shots):
            if (program.parameters < 0).any():
                raise CapabilityError("Times must be positive.")

    programs = graph_programs([random_graph(3, 1)], [0.01, 0.01, 0.01])
    with pytest.raises(CapabilityError, match=r"Times must be positive.*frozen"):
        gradients(programs, Correlators(), [np.ones((3, 3, 3, 3))], backend=Forward())


@pytest.mark.parametrize("shots", [10, 1000, 10**6])
@pytest.mark.parametrize(("low", "high"), [(0, 1.4), (-0.05, 1.4), (-0.3, 0.1), (-2, 0.4)])
def test_a_confined_rule_keeps_its_range_and_a_bias_below_its_noise(low, high, shots):
    shifts, weights = confined_rule(5.0, low, high, 8, shots)
    assert low - 1e-12 <= shifts.min() < shifts.max() <= high + 1e-12
    for frequency, phase in np.random.default_rng(0).uniform(0, [5, 7], (50, 2)):
        bias = weights @ np.sin(frequency * shifts + phase) - frequency * np.cos(phase)
        assert abs(bias) <= 1.01 * np.linalg.norm(weights) / np.sqrt(shots)


def test_sampled_shifts_stay_within_what_a_device_accepts():
    class Bounded(ValuesOnly):
        def check(self, program, observable, shots):
            if program.rows[:, 1].min() < 0.15 or np.abs(program.rows[:, 0]).max() > 1:
                raise CapabilityError("Out of range.")

    graph, sweep = random_graph(3, 1), [[0.5, 0.16, 0.3], [-0.9, 0.6, 0.1]]
    weights = np.random.default_rng(0).normal(size=(2, 3, 3, 3, 3)) / 5
    job = graph_programs([graph], sweep), Correlators(), [weights]
    (got,) = gradients(*job, backend=Bounded(), shots=20_000, seed=0)
    wanted = finite_difference(
        lambda angles: (weights * correlations(graph, angles, backend="numpy")).sum(), sweep
    )
    assert np.abs(wanted[:, :2]).max() > 1.5
    np.testing.assert_allclose(got, wanted, atol=0.4)


def test_a_last_mixer_that_shares_its_angle_is_shifted():
    steps = [Gate("rzz", (0, 1), 0.4), Gate("ry", (0,), Param(0)), Evolve(Mixer(2), Param(0))]
    assert_equals_adjoint(Program(2, steps, [0.3]), Correlators())


def test_sampled_gradients_alone_fit_the_angles():
    graph, backend = Graph.from_edges(4, [(0, 1), (1, 2), (1, 3)]), ValuesOnly()
    target = correlations(graph, [0.5, 0.6, 0.2], backend="numpy")
    angles, losses = np.array([0.3, 0.35, 0.3]), []
    for step in range(25):
        measured = correlations(graph, angles, backend=backend, shots=200, seed=2 * step)
        losses.append(np.mean((measured - target) ** 2))
        job = (
            graph_programs([graph], angles),
            Correlators(),
            [2 * (measured - target) / target.size],
        )
        angles = angles - 0.5 * gradients(*job, backend=backend, shots=200, seed=2 * step + 1)[0]
    assert losses[-1] < losses[0] / 10
    np.testing.assert_allclose(angles, [0.5, 0.6, 0.2], atol=0.05)
