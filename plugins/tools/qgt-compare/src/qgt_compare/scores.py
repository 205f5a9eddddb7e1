"""Which metric ranks the models, and the noise in a difference between two of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qgt_core import Array, InputError
from qgt_data import Split
from qgt_data.learning import Predictions

_RESAMPLES = 200


class Metric(NamedTuple):
    """``sign`` is 1 if more is better, otherwise -1."""

    task: str
    sign: int


METRICS = {
    "roc-auc": Metric("classification", 1),
    "pr-auc": Metric("classification", 1),
    "balanced-accuracy": Metric("classification", 1),
    "accuracy": Metric("classification", 1),
    "mae": Metric("regression", -1),
    "rmse": Metric("regression", -1),
    "r2": Metric("regression", 1),
}


def checked_metric(metric: str | None, task: str) -> str | None:
    """The metric's name with hyphens, if it suits the task."""
    fitting = [name for name, known in METRICS.items() if known.task == task]
    if metric is not None and (metric := metric.replace("_", "-")) not in fitting:
        raise InputError(f"--metric must be one of {', '.join(fitting)} for {task}.")
    return metric


@dataclass(frozen=True)
class Scorer:
    """Scores predictions of each split's test rows."""

    task: str
    y: Array
    splits: Sequence[Split]

    def scores(
        self, fold: int, found: Predictions, rows: Array | None = None
    ) -> dict[str, float | None]:
        """Every metric of the task, on ``rows`` of the test part or on all of it."""
        train, _, test = self.splits[fold]
        if rows is not None:
            test, found = test[rows], found.take(rows)
        truth = self.y[test]
        if self.task == "regression" and self.y.ndim == 2:  # In each target's own deviations.
            spread = np.ma.masked_invalid(self.y[train]).std(axis=0).filled(0)
            spread[spread == 0] = 1
            truth, found = truth / spread, Predictions(found.values / spread)
        elif self.task == "classification" and found.probabilities is None:
            sure = found.values if found.classes is None else found.values[:, None] == found.classes
            found = replace(found, probabilities=sure.astype(float))
        every = found.score(self.task, truth)
        names = [name for name, metric in METRICS.items() if metric.task == self.task]
        return {name: every[name.replace("-", "_")] for name in names}

    def defined_folds(self, metric: str) -> list[int]:
        """The folds whose test targets allow the metric. One class alone has no ROC-AUC."""
        classes = np.unique(self.y) if self.task == "classification" and self.y.ndim == 1 else None
        return [
            fold
            for fold, split in enumerate(self.splits)
            if self.scores(fold, Predictions(self.y[split.test], None, classes))[metric] is not None
        ]

    def default_metric(self, *, probabilities: bool) -> str:
        """One that always guessing the commonest class cannot fool."""
        if self.task == "regression":
            return "mae"
        two_classes = self.y.ndim == 2 or len(np.unique(self.y[np.hstack(self.splits[0])])) == 2
        ranks = two_classes and probabilities and self.defined_folds("roc-auc")
        return "roc-auc" if ranks else "balanced-accuracy"

    def resampled(self, metric: str, runs: Sequence[Predictions]) -> Array:
        """For one split, the mean score of some runs on each bootstrap sample of its test rows.

        Every model gets the same samples, so their differences are paired.
        """
        count, rng = len(self.splits[0].test), np.random.default_rng(0)
        samples = (rng.integers(count, size=count) for _ in range(_RESAMPLES))
        scores = [[self.scores(0, run, rows)[metric] for run in runs] for rows in samples]
        return np.array(scores, dtype=float).mean(axis=1)


def paired_interval(differences: Array, test_share: float, level: float) -> tuple[float, float]:
    """An interval for the mean of per-fold differences, after Nadeau and Bengio (2003).

    Training sets overlap, so folds are not independent. The variance of the mean is taken as
    s^2 (1 / folds + test_share), where ``test_share`` is test size over training size.
    """
    count = len(differences)
    variance = differences.var(ddof=1) * (1 / count + test_share)
    return _t_interval(differences.mean(), variance, count - 1, level)


def bootstrap_interval(differences: Array, resampled: Array, level: float) -> tuple[float, float]:
    """An interval for the mean difference on one split, of one run or of several seeds.

    Its variance is that over bootstrap samples of the test rows, plus s^2 / seeds.
    """
    resampled, count = resampled[~np.isnan(resampled)], len(differences)
    variance = resampled.var(ddof=1) + (differences.var(ddof=1) / count if count > 1 else 0)
    return _t_interval(differences.mean(), variance, len(resampled) - 1, level)


def _t_interval(mean: float, variance: float, freedom: int, level: float) -> tuple[float, float]:
    from scipy.special import stdtrit

    reach = stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance)
    return float(mean - reach), float(mean + reach)
