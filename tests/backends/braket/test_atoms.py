import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from backends.braket.atom_cases import (
    ANGLES,
    PAIR,
    PATH_AND_ONE,
    assert_within_sampling_error,
    chain,
    measure,
    ring,
    symmetric,
)
from scipy.integrate import solve_ivp

from qgt_braket import AtomEvolver, Layout, Rydberg
from qgt_core import (
    CapabilityError,
    Correlators,
    Graph,
    InputError,
    Probabilities,
    QgtWarning,
    correlations,
    execute,
    get_backend,
    gradients,
    graph_programs,
)
from qgt_core.conformance import assert_conforms
from qgt_core.states import basis_bits
from support import finite_difference

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def experiment(graph, angles, hamiltonian="rydberg", **options):
    (program,) = graph_programs([graph], angles, hamiltonian)
    return AtomEvolver(**options).experiments(program)[0]


def test_conforms():
    """Part of the kit. `qgt check-backend braket-ahs` runs all of it, in 20 seconds."""
    assert_conforms("braket-ahs", ["one-edge", "relabelling", "shots"])


def test_two_atoms_against_an_ode_solver():
    theta, t, last = ANGLES
    strength = 5.42e6 / 11**6
    x = np.kron(PAULIS[0], np.eye(2)) + np.kron(np.eye(2), PAULIS[0])
    idle = np.diag([0, -0.5, -0.5, 0]) * strength  # V n n - (V / 2)(n + n)

    def slope(now, psi):
        rabi = np.interp(now, [0, 0.05, 0.2, 0.25], [0, 10 * theta, 10 * theta, 0])
        return -1j * (rabi / 2 * x + idle) @ psi

    span, start = (0, 0.125 + 4 * t / strength), np.eye(4, dtype=complex)[0]
    psi = solve_ivp(slope, span, start, rtol=1e-11, atol=1e-12, max_step=0.01).y[:, -1]
    turn = np.cos(last) * np.eye(2) - 1j * np.sin(last) * PAULIS[0]
    psi = np.kron(turn, turn) @ psi
    expected = [[np.vdot(psi, np.kron(a, b) @ psi).real for b in PAULIS] for a in PAULIS]
    program = Rydberg(Layout(PAIR, [[0, 0], [11, 0]], spacing=11)).layered(ANGLES)
    (result,) = execute([program], Correlators(), backend="numpy")
    np.testing.assert_allclose(result.values[0, 1], expected, atol=1e-7)


def test_gradients_of_a_sweep_equal_finite_differences():
    sweep = np.array([[0.5, 0.6, 1.1, 0.3, 0.2], [-0.3, 0.4, 0.2, 0.7, 0.9]])
    weights = np.random.default_rng(0).normal(size=(2, 3, 3, 3, 3))
    programs = graph_programs([chain(3)], sweep, "rydberg")
    (gradient,) = gradients(programs, Correlators(), [weights], backend="numpy")
    expected = finite_difference(
        lambda a: (weights * correlations(chain(3), a, "rydberg", backend="numpy")).sum(), sweep
    )
    np.testing.assert_allclose(gradient, expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")
def test_a_sampled_gradient_keeps_within_the_devices_limits():
    """Shifts to both sides of so short a time would be negative."""

    class Integrated(AtomEvolver):  # Ten times quicker than Braket's simulator.
        def sample(self, schedules, shots, seed=None):
            programs, rng = [s.fitted().program() for s in schedules], np.random.default_rng(seed)
            results = execute(programs, Probabilities((0, 1)), backend="numpy")
            chances = [result.values / result.values.sum() for result in results]
            return [basis_bits(rng.choice(4, shots, p=p), 2) for p in chances]

    weights = np.zeros((2, 2, 3, 3))
    weights[0, 1] = [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    job = graph_programs([PAIR], [0.55, 0.25, 0.1], "rydberg"), Correlators(), [weights]
    (got,) = gradients(*job, backend=Integrated(), shots=20_000, seed=0)
    (wanted,) = gradients(*job, backend="numpy")
    assert abs(wanted[1]) > 1.5
    np.testing.assert_allclose(got, wanted, atol=0.3)


def test_the_simulator_agrees_with_our_integration_of_the_same_pulses():
    angles = [0.55, 0.6, -1.2, 0.3, 0.4]
    result = measure("braket-ahs", PATH_AND_ONE, angles, shots=10_000)
    assert_within_sampling_error(result, experiment(PATH_AND_ONE, angles).expected())
    error = result.details["pulse_error"]
    assert_within_sampling_error(result, symmetric(PATH_AND_ONE, angles), error)
    assert error < 0.005
    assert 0.005 < result.errors.max() < 0.015
    assert "XY-YX" in json.loads(json.dumps(result.details))["unavailable"]


def test_bystanders_leave_the_other_atoms_alone():
    graph = chain(8)
    schedule = experiment(graph, [0.7, 0.2, 0]).schedules[1]
    (bits,) = AtomEvolver().sample([schedule], 2000, seed=0)
    (exact,) = execute([schedule.program()], Correlators(), backend="numpy")
    spins = 1.0 - 2.0 * bits
    np.testing.assert_allclose(
        spins.T @ spins / 2000, exact.values[..., 2, 2], atol=4.5 / 2000**0.5
    )
    assert abs(spins[:1000].mean() - spins[1000:].mean()) < 0.1  # The shots are not sorted.


def test_a_sweep_is_seeded_and_leaves_the_global_generator_alone():
    sweep, before = [[0.3], [0.9]], np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (measure("braket-ahs", PAIR, sweep, shots=400, seed=s) for s in (1, 1, 2))
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    np.testing.assert_array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)
    for values, (theta,) in zip(first.values, sweep, strict=True):
        bloch = [0, -np.sin(2 * theta), np.cos(2 * theta)]
        np.testing.assert_allclose(values[0, 1], np.outer(bloch, bloch), atol=4.5 / 20)


@pytest.mark.parametrize(("hamiltonian", "scheme"), [("rydberg", False), ("ising", "local")])
def test_the_angles_that_gtqc_draws_fit_the_device(hamiltonian, scheme):
    for first, t, later in itertools.product((0.15, 0.65), (0.2, 0.8), (0, np.pi / 4, np.pi / 2)):
        for angles in ([first, t, later], [first, t, later, t, later]):
            schedules = experiment(chain(4), angles, hamiltonian, approximate=scheme).schedules
            assert schedules[0].times[-1] <= 4


@pytest.mark.parametrize(("scheme", "most"), [("local", 0.04), ("echo", 0.2)])
def test_the_ising_approximation_reports_its_true_error(scheme, most):
    backend, angles = get_backend("braket-ahs", approximate=scheme), [2.1, 0.6, 0.3]
    with pytest.warns(QgtWarning, match="miss the Ising state's correlators by up to 0"):
        result = measure(backend, chain(3), angles, "ising", shots=10_000)
    seen = np.abs(result.values - symmetric(chain(3), angles, "ising")).max()
    assert seen == pytest.approx(result.details["pulse_error"], abs=4.5 * result.errors.max())
    assert result.details["pulse_error"] < most
    assert "approximate" in result.method


def test_the_error_of_a_large_graph_is_estimated_on_a_patch():
    large, small = (experiment(ring(n), ANGLES, "ising", approximate=True) for n in (14, 9))
    assert 0.3 * small.error() < large.error() < 3 * small.error()


def test_spacing_option_equals_a_layout_at_that_spacing():
    (program,) = graph_programs([PAIR], ANGLES, "rydberg")
    (programs,) = AtomEvolver(spacing=10).native_circuits(program)
    first, second = (np.array(site.coordinate, dtype=float) for site in programs[0].register)
    assert np.hypot(*(first - second)) == pytest.approx(10e-6, rel=2e-3)
    assert len(programs) == 6


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"hamiltonian": "ising"}, "--hamiltonian rydberg.*-O approximate=true"),
        ({"hamiltonian": "xy"}, "only graph states of the rydberg"),
        ({"shots": None}, "give a number of shots"),
        ({"angles": [0.3, 0.1, 0]}, r"each t must be 0\.16 or more"),
        ({"angles": [0.3, 2.0, 0]}, r"lasts 4\.\d+ us, and the limit is 4 us"),
        ({"angles": [1.7, 0.5, 0]}, r"Keep each theta within"),
        ({"graph": Graph.from_edges(2, [(0, 1)], [1000], name="tight")}, "tight.*limit is 4 um"),
    ],
)
def test_refusals(job, message):
    with pytest.raises(CapabilityError, match=message):
        measure("braket-ahs", **job)


def test_other_observables_are_refused():
    programs = graph_programs([PAIR], ANGLES, "rydberg")
    with pytest.raises(CapabilityError, match="measures correlators"):
        execute(programs, Probabilities((0,)), backend="braket-ahs", shots=10)


@pytest.mark.parametrize(
    "options",
    [
        {"device": "aquilla"},
        {"approximate": "yes"},
        {"spacing": 12e-6},
        {"phase_sign": 0},
        {"device": "aquila", "budget": "10 USD"},
        {"device": "aquila", "budget": True},
        {"device": "aquila", "budget": float("nan")},
        {"device": "aquila", "retry_failed": "no"},
        {"device": "aquila", "s3": "bucket"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=f"^{list(options)[-1]} must"):
        get_backend("braket-ahs", **options)


def test_the_sdk_is_not_imported_until_it_is_used():
    code = (
        "import sys, qgt_core as q; q.get_backend('braket'); q.get_backend('braket-ahs');"
        "q.correlations(q.Graph.from_edges(2, [(0, 1)]), [.3, .4, .5], 'rydberg', backend='numpy');"
        "sys.exit('braket' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
