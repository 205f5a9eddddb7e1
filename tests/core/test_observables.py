import itertools
from functools import reduce

import numpy as np
import pytest

from qgt_core import Correlators, Expectation, InputError, PauliSum, Probabilities, TooLargeError
from qgt_core.gate_evolver import sample_state
from qgt_core.gate_evolver.sampling import outcome_probabilities

PAULI = {"X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}
ENERGY = Expectation(
    PauliSum(3, [(2, "", ()), (0.7, "YZ", (2, 0)), (-1, "X", (1,)), (1, "X", (0,))])
)
OBSERVABLES = [Correlators(), ENERGY, Probabilities((3, 0))]


def random_state(n, columns=1, seed=0):
    state = np.random.default_rng(seed).normal(size=(2**n, columns, 2)) @ [1, 1j]
    return state / np.linalg.norm(state)


def mean(state, word):
    """The expectation of a word such as "XIZ"."""
    matrix = reduce(np.kron, [np.array(PAULI.get(axis, np.eye(2))) for axis in word])
    return np.vdot(state, matrix @ state).real


@pytest.mark.parametrize("columns", [1, 3])
def test_values_against_kronecker_products(columns):
    state = random_state(4, columns)
    values = Correlators().from_state(state)
    for (i, j), a, b in itertools.product(itertools.permutations(range(4), 2), range(3), range(3)):
        word = [{i: "XYZ"[a], j: "XYZ"[b]}.get(q, "I") for q in range(4)]
        assert values[i, j, a, b] == pytest.approx(mean(state, word), abs=1e-14)
    np.testing.assert_array_equal(values[2, 2], np.eye(3))
    wanted = 2 + 0.7 * mean(state, "ZIYI") - mean(state, "IXII") + mean(state, "XIII")
    assert ENERGY.from_state(state) == pytest.approx(wanted)
    weights = (np.abs(state) ** 2).sum(axis=1).reshape(2, 4, 2).sum(axis=1)
    np.testing.assert_allclose(Probabilities((3, 0)).from_state(state), weights.T.ravel())


def test_a_state_of_many_blocks():
    small, other = random_state(3), random_state(11, seed=1)
    wanted = Correlators().from_state(small)
    front, back = (Correlators().from_state(np.kron(*s)) for s in ((small, other), (other, small)))
    np.testing.assert_allclose(front[:3, :3], wanted, atol=1e-13)
    np.testing.assert_allclose(back[11:, 11:], wanted, atol=1e-13)


@pytest.mark.parametrize("observable", OBSERVABLES)
@pytest.mark.parametrize(("n", "columns"), [(4, 1), (4, 2), (13, 1)])
def test_apply_is_the_derivative_of_the_values(observable, n, columns):
    state, direction = random_state(n, columns), random_state(n, columns, seed=1)
    weights = np.random.default_rng(2).normal(size=observable.shape(n))
    above, below = (observable.from_state(state + s * direction) for s in (1, -1))
    slope = 2 * np.vdot(direction, observable.apply(state, weights)).real
    assert slope == pytest.approx((weights * (above - below)).sum() / 2, abs=1e-12)


@pytest.mark.parametrize(("n", "count"), [(1, 3), (2, 9), (3, 9), (4, 15), (27, 21), (28, 27)])
def test_few_settings_show_every_pair_all_nine_products(n, count):
    settings = Correlators().settings(n)
    assert len(settings) == count
    for i, j in itertools.combinations(range(n), 2):
        assert len({(setting[i], setting[j]) for setting in settings}) == 9


@pytest.mark.parametrize("setting", ["X", "ZZZ", "YXZZY", "ZZZZXYZXY"])
def test_outcome_probabilities(setting):
    state = random_state(len(setting), 2)
    signs = reduce(np.kron, [[1, -1]] * len(setting))
    assert outcome_probabilities(state, setting) @ signs == pytest.approx(mean(state, setting))


@pytest.mark.parametrize("observable", OBSERVABLES)
def test_estimates_are_unbiased_and_their_errors_honest(observable):
    state, rng = random_state(4, 2), np.random.default_rng(0)
    values, errors = np.swapaxes(
        [sample_state(state, observable, 100, rng) for _ in range(200)], 0, 1
    )
    gap = np.abs(values.mean(axis=0) - observable.from_state(state))
    assert np.all(gap <= 4.5 * errors.mean(axis=0) / np.sqrt(200))
    np.testing.assert_allclose(values.std(axis=0), errors.mean(axis=0), rtol=0.25)


def test_too_many_shots_are_refused():
    with pytest.raises(TooLargeError, match="shots"):
        sample_state(random_state(2), Correlators(), 10**15, np.random.default_rng(0))


@pytest.mark.parametrize("observable", [ENERGY, Probabilities((0, 0)), Probabilities((2,))])
def test_observables_must_fit_the_register(observable):
    with pytest.raises(InputError):
        observable.shape(2)
