"""Metrics, and the interval for a difference between two models."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qgt_core import Array


class Metric(NamedTuple):
    """``score(truth, guess)``, and its sign: 1 if more is better, otherwise -1."""

    task: str
    sign: int
    score: Callable[[Array, Array], float]


def _balanced_accuracy(truth: Array, guess: Array) -> float:
    return float(np.mean([np.mean(guess[truth == label] == label) for label in np.unique(truth)]))


METRICS = {
    "accuracy": Metric("classification", 1, lambda truth, guess: np.mean(truth == guess)),
    "balanced-accuracy": Metric("classification", 1, _balanced_accuracy),
    "mae": Metric("regression", -1, lambda truth, guess: np.mean(np.abs(truth - guess))),
    "rmse": Metric("regression", -1, lambda truth, guess: np.mean((truth - guess) ** 2) ** 0.5),
}


def paired_interval(differences: Array, test_share: float, level: float) -> tuple[float, float]:
    """An interval for the mean of per-fold differences, after Nadeau and Bengio (2003).

    Training sets overlap, so folds are not independent. The variance of the mean is taken as
    s^2 (1 / folds + test_share), where ``test_share`` is test size over training size.
    """
    from scipy.special import stdtrit

    count = len(differences)
    error = np.sqrt(differences.var(ddof=1) * (1 / count + test_share))
    reach = stdtrit(count - 1, (1 + level) / 2) * error
    return float(differences.mean() - reach), float(differences.mean() + reach)
