import runpy

import numpy as np
import pytest
from backends.braket.atom_cases import ANGLES, chain, measure, symmetric

from qgt_braket import AtomEvolver, AtomNoise, Schedule
from qgt_core import Correlators, InputError, Probabilities, execute, get_backend, graph_programs
from support import ROOT

NONE = dict.fromkeys(vars(AtomNoise()), 0)


def ramsey(wait):
    """One atom: two quarter turns, with slow ramps, whose middles are ``wait`` apart."""
    times = np.array([0, 0.1, 0.2, wait, wait + 0.1, wait + 0.2])
    rabi, zeros = np.array([0, 1, 0, 0, 1, 0]) * np.pi / 0.2, np.zeros(6)
    return Schedule(np.zeros((1, 2)), times, rabi, zeros, zeros, zeros, np.zeros(1))


def test_without_noise_it_is_the_schedules_own_dynamics():
    (program,) = graph_programs([chain(3)], ANGLES, "ising")
    schedule = AtomEvolver(approximate="local").experiments(program)[0].schedules[2]
    (wanted,) = execute([schedule.program()], Probabilities((0, 1, 2)), backend="numpy")
    (got,) = AtomNoise(**NONE).probabilities(schedule, 1, np.random.default_rng(0))
    np.testing.assert_allclose(got, wanted.values, atol=3e-4)


@pytest.mark.parametrize(
    ("noise", "excited"),
    [
        ({"dephasing": 0.25}, (1 + np.exp(-0.25 * 3)) / 2),
        ({"detuning": 0.3}, (1 + np.exp(-((0.3 * 3) ** 2) / 2)) / 2),
        ({"detuning_bias": 0.4}, (1 + np.cos(0.4 * 3)) / 2),
        ({"missed_excited": 0.2, "false_excited": 0.4}, 0.8),
    ],
)
def test_ramsey_fringes_fade_as_in_the_textbook(noise, excited):
    bits = AtomNoise(**NONE | noise).sample(ramsey(3), 3000, np.random.default_rng(0))
    assert bits.mean() == pytest.approx(excited, abs=0.03)


def test_the_backend_samples_it_with_a_seed_and_for_chosen_pairs():
    noisy, exact = get_backend("braket-ahs", noise=2), symmetric(chain(3), ANGLES)
    result = measure(noisy, chain(3), shots=2000)
    quiet = measure(get_backend("braket-ahs", noise=NONE), chain(3), shots=2000)
    assert np.abs(quiet.values - exact).max() < 4.5 * quiet.errors.max()
    assert np.abs(result.values - exact).max() > 4.5 * result.errors.max()
    programs, pairs = graph_programs([chain(3)], ANGLES, "rydberg"), Correlators([(2, 0)])
    (chosen,) = execute(programs, pairs, backend=noisy, shots=2000, seed=0)
    np.testing.assert_array_equal(chosen.values[0], result.values[2, 0])


@pytest.mark.parametrize(
    "options",
    [{"noise": -1}, {"noise": {"t2": 1}}, {"noise": {"rabi": 3}}, {"noise": 1, "device": "aquila"}],
)
def test_bad_noise_is_named(options):
    with pytest.raises(InputError, match=r"^noise "):
        get_backend("braket-ahs", **options)


def test_the_defaults_are_closer_to_aquila_than_ideal_dynamics(data_dir):
    benchmark = runpy.run_path(str(ROOT / "tests/benchmarks/aquila_noise.py"))
    real = benchmark["Experiment"](data_dir / "aquila/nonequilibrium-dynamics-blockade-job.json.gz")
    ideal = real.gap(real.excitation(AtomNoise(**NONE), 1, ramps=()))
    assert ideal == pytest.approx(0.106, abs=0.001)  # From an independent integration.
    assert (
        real.gap(real.model(np.array([getattr(AtomNoise(), k) for k in benchmark["PRIOR"]])))
        < ideal
    )
