import numpy as np
import pytest
from scipy.stats import binom, chisquare

from qgt_core import Graph, InputError, TooLargeError, execute, registry
from qgt_graphqntk import GraphQNTK, circuits
from qgt_graphqntk.quantum import amplitude

GATE_BACKENDS = {
    "numpy": 1e-10,
    "fast": 1e-10,
    "cirq": 1e-10,
    "pennylane": 1e-10,
    "braket": 1e-10,
    "qsim": 1e-5,
}
P = np.array([[0.9, 0.2, 0.0, 0.6], [0.3, 1.0, 0.5, 0.1], [0.7, 0.4, 0.8, 0.25]])
PAIR = [
    Graph.from_edges(3, [(0, 1), (1, 2)], node_labels=[0, 1, 0]),
    Graph.from_edges(2, [(0, 1)], node_labels=[1, 2]),
]


def installed(name):
    if name not in registry.names("backend"):
        pytest.skip(f"the {name} backend is not installed")
    return name


@pytest.fixture(params=GATE_BACKENDS)
def backend(request):
    return installed(request.param)


def outcome_chances(a, bits):
    """Brassard, Hoyer, Mosca and Tapp's distribution, from its sums of phases."""
    size, turn = 2**bits, np.arcsin(np.sqrt(a)) / np.pi
    waves = np.exp(2j * np.pi * turn * np.outer([1, -1], np.arange(size)))
    return (np.abs(np.fft.fft(waves) / size) ** 2).mean(axis=0)


def median_cdf(a, bits, runs):
    y = np.arange(2**bits)
    single = np.bincount(np.minimum(y, 2**bits - y), outcome_chances(a, bits)).cumsum()
    return binom.sf(runs // 2, runs, np.minimum(single, 1))


def test_inner_product(backend):
    for x, y in [([0.6, 0, -0.8], [-2 / 3, 1 / 3, 2 / 3]), ([0.3, 0.1], [0, 0]), ([1], [-1])]:
        got = circuits.inner_product(x, y).probability(backend)
        assert got == pytest.approx((1 + np.dot(x, y)) / 2, abs=GATE_BACKENDS[backend])


@pytest.mark.parametrize(("left", "right"), [([1, 1, 0], [1, 0, 1, 1]), ([1] * 3, [1] * 4)])
def test_aggregation_and_readout(backend, left, right):
    inside = P[np.ix_(np.flatnonzero(left), np.flatnonzero(right))]
    for kind, expected in (("roots", np.sqrt(inside).mean() ** 2), ("exact", inside.mean())):
        got = circuits.aggregation(P, left, right, kind).probability(backend)
        assert got == pytest.approx(expected, abs=GATE_BACKENDS[backend])


def test_amplitude_estimation_of_each_circuit(backend):
    cases = [
        (circuits.inner_product([0.6, 0.8], [1, 0]), 0.8),
        (circuits.aggregation(P[:2, :2], [1, 1], [1, 1]), np.sqrt(P[:2, :2]).mean() ** 2),
        (circuits.aggregation(P[:2, :2], [1, 1], [1, 1], "exact"), 0.6),
    ]
    for circuit, a in cases:
        program, outcomes = circuits.amplitude_estimation(circuit, 3)
        (result,) = execute([program], outcomes, backend=backend)
        np.testing.assert_allclose(result.values, outcome_chances(a, 3), 0, GATE_BACKENDS[backend])


def test_the_median_of_shots_is_within_the_bound(backend):
    got = circuits.estimate(circuits.inner_product([0.6, 0.8], [1, 0]), 4, 31, backend=backend)
    assert abs(got - 0.8) < 2 * np.pi * 0.4 / 16 + (np.pi / 16) ** 2


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("numpy", {"bits": None, "blocks": 3, "attention": "diagonal"}),
        ("numpy", {"bits": 3, "blocks": 2, "runs": 1, "aggregation": "exact"}),
        ("cirq", {"bits": 2, "blocks": 1}),
        ("cirq", {"bits": None, "blocks": 2}),
        ("pennylane", {"bits": 2, "blocks": 1}),
    ],
)
def test_a_kernel_from_circuits_equals_the_emulation(name, options):
    got, emulated = (
        GraphQNTK(normalize=False, backend=backend, **options).fit_transform(PAIR)
        for backend in (installed(name), None)
    )
    np.testing.assert_allclose(got, emulated, rtol=1e-6)


def test_signed_features_on_circuits():
    rng = np.random.default_rng(3)
    graphs = [graph.replace(features=rng.normal(size=(graph.n, 2))) for graph in PAIR]
    got, emulated = (
        GraphQNTK(2, aggregation="exact", bits=None, backend=backend).fit_transform(graphs)
        for backend in (installed("numpy"), None)
    )
    np.testing.assert_allclose(got, emulated, atol=1e-6)


def test_limits_and_bad_input(graphs):
    with pytest.raises(InputError, match="bits may be 6 at most"):
        GraphQNTK(backend="numpy").fit(PAIR)
    with pytest.raises(TooLargeError, match="32 nodes in all"):
        GraphQNTK(backend="numpy", bits=2).fit(graphs)
    with pytest.raises(TooLargeError, match="gates"):
        circuits.amplitude_estimation(circuits.aggregation(P, [1] * 3, [1] * 4), 16)
    with pytest.raises(InputError, match="at most 1"):
        circuits.inner_product([1, 1], [1, 0])
    with pytest.raises(InputError, match="probabilities"):
        circuits.aggregation(2 * P, [1] * 3, [1] * 4)


AMPLITUDES = [0, 1e-9, 3e-4, 0.11, 0.5, 0.77, 1 - 1e-5, 1]


@pytest.mark.parametrize("bits", [1, 2, 5, 10])
def test_the_closed_form_distribution(bits):
    size = 2**bits
    for a in AMPLITUDES[1:]:
        phase = np.arcsin(np.sqrt(a)) * size / np.pi
        got = [amplitude.single_cdf(k, phase, size) for k in range(size // 2 + 1)]
        np.testing.assert_allclose(got, median_cdf(a, bits, 1), 0, 1e-10)


@pytest.mark.parametrize(("bits", "runs"), [(1, 3), (4, 1), (7, 15), (10, 255)])
def test_the_table_of_draws_changes_no_outcome(bits, runs):
    rng = np.random.default_rng(bits)
    for a in [*AMPLITUDES, *rng.random(60)]:
        values, draws = np.full(4000, np.sqrt(a)), rng.random(4000)
        amplitude.measure(values, draws, *amplitude.sampler(bits, runs))
        outcomes = np.searchsorted(median_cdf(a, bits, runs), draws)
        np.testing.assert_allclose(values, np.sin(np.pi * outcomes / 2**bits) ** 2, atol=1e-14)


def test_the_sampler_passes_a_chi_square_test():
    estimates = amplitude.sample_estimates(np.full(100_000, 0.3), bits=4)
    outcomes = np.rint(np.arcsin(np.sqrt(estimates)) * 16 / np.pi).astype(int)
    chances = np.diff(median_cdf(0.3, 4, 1), prepend=0)
    assert chisquare(np.bincount(outcomes, minlength=9), chances * len(outcomes)).pvalue > 1e-3


def test_medians_miss_the_bound_rarely_and_errors_fall_as_one_over_m():
    a, failure, errors = np.random.default_rng(0).random(50_000), 0.06, []
    for bits in (4, 7, 10):
        error = np.abs(amplitude.sample_estimates(a, bits, runs=15) - a)
        bound = 2 * np.pi * np.sqrt(a * (1 - a)) / 2**bits + (np.pi / 2**bits) ** 2
        assert np.mean(error > bound) <= failure  # 15 runs are 5.2 ln(1 / 0.06).
        errors.append(error.mean() * 2**bits)
    assert max(errors) < 1.1 * min(errors)
