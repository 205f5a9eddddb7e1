import numpy as np
import pytest

from qgt_core import InputError
from qgt_data.learning import calibrate, coverage, positive_class, score

metrics = pytest.importorskip("sklearn.metrics")


@pytest.mark.parametrize("seed", range(8))
def test_two_classes_with_ties_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(60) < 0.2, 1, -1)
    chance = (rng.random(60) * 0.7 + 0.3 * (y > 0)).round(seed % 3 + 1)
    guess = np.where(chance > 0.5, 1, -1)
    assert score("classification", y, guess, np.c_[1 - chance, chance]) == pytest.approx(
        {
            "error": metrics.zero_one_loss(y, guess),
            "accuracy": metrics.accuracy_score(y, guess),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, guess),
            "roc_auc": metrics.roc_auc_score(y, chance),
            "pr_auc": metrics.average_precision_score(y, chance),
            "positive_class": 1,
            "count": 60,
        }
    )


def test_more_classes_are_each_ranked_against_the_rest():
    rng, classes = np.random.default_rng(0), np.array(["a", "b", "c"])
    y, chances = rng.choice(classes, 50), rng.dirichlet(np.ones(3), 50)
    found = score("classification", y, classes[chances.argmax(1)], chances, classes)
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, chances, multi_class="ovr"))
    assert found["pr_auc"] == pytest.approx(metrics.average_precision_score(y, chances))


def test_empty_cells_are_masked_and_undefined_scores_left_out():
    rng = np.random.default_rng(1)
    y, chances = rng.integers(2, size=(40, 4)).astype(float), rng.random((40, 4))
    y[:, 2], y[:, 3] = 0, np.nan
    y[rng.random(y.shape) < 0.3] = np.nan
    found = score("classification", y, chances.round(), chances)
    expected = [
        metrics.roc_auc_score(y[m, k], chances[m, k]) for k in (0, 1) for m in [y[:, k] >= 0]
    ]
    assert found["roc_auc_by_target"] == pytest.approx([*expected, None, None])
    assert found["roc_auc"] == pytest.approx(np.mean(expected))


def test_values_equal_scikit_learn():
    y, guess = np.random.default_rng(2).normal(size=(2, 30, 3)) * [1, 10, 100]
    found = score("regression", np.r_[y, [[np.nan] * 3]], np.r_[guess, [[5] * 3]])
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(y, guess))
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, guess))
    assert found["r2"] == pytest.approx(metrics.r2_score(y, guess))
    with pytest.raises(InputError, match="too large"):
        score("regression", y * 1e200, guess)


def test_the_positive_class_is_not_the_negated_word():
    pairs = [("active", "inactive"), ("non-toxic", "toxic"), ("no", "yes"), ("1", "11"), (-1, 1)]
    assert [positive_class(pair) for pair in pairs] == ["active", "toxic", "yes", "11", 1]


def test_intervals_cover_what_they_promise_whatever_the_errors():
    rng = np.random.default_rng(3)
    shares = []
    for errors in rng.standard_cauchy((400, 219)):
        widths = calibrate(errors[:19], np.zeros(19))
        shares.append(coverage(errors[19:], np.zeros(200), widths["90"]))
    assert np.mean(shares) == pytest.approx(18 / 20, abs=0.012)
    assert widths["95"] == [np.abs(errors[:19]).max()]
    assert widths["99"] == [None]
