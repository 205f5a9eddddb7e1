"""Scores of predictions. They equal scikit-learn's, which takes a second to import.

Several targets give the mean over targets, each on the rows where it has a value. A score that is
not defined, such as the ROC-AUC of one class, is None and is left out of such a mean.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, InputError

Scores = dict[str, Any]


def _counts_above(positive: Array, scores: Array) -> tuple[Array, Array]:
    """The true and the false positives at each distinct threshold, highest first."""
    order = np.argsort(-scores, kind="stable")
    last_of_tie = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    true = np.cumsum(positive[order])[last_of_tie]
    return true, last_of_tie + 1 - true


def roc_auc(positive: ArrayLike, scores: ArrayLike) -> float | None:
    """The chance that a positive scores above a negative. A tie counts a half."""
    positive = np.asarray(positive, dtype=bool)
    if positive.all() or not positive.any():
        return None
    true, false = _counts_above(positive, np.asarray(scores, dtype=float))
    heights = true - np.diff(true, prepend=0) / 2
    return float(np.diff(false, prepend=0) @ heights / true[-1] / false[-1])


def average_precision(positive: ArrayLike, scores: ArrayLike) -> float | None:
    """The area under the precision-recall curve: the sum of precision times the gain in recall."""
    positive = np.asarray(positive, dtype=bool)
    if positive.all() or not positive.any():
        return None
    true, false = _counts_above(positive, np.asarray(scores, dtype=float))
    return float(np.diff(true, prepend=0) @ (true / (true + false)) / true[-1])


def positive_class(classes: ArrayLike) -> Any:
    """Of two sorted labels the second, unless that negates the first, as "inactive" does."""
    first, second = np.asarray(classes).tolist()
    negates = isinstance(first, str) and first.isalpha() and second.lower().endswith(first.lower())
    return first if negates else second


def _mean(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


def _class_scores(y: Array, predicted: Array, chances: dict[Any, Array]) -> Scores:
    """``chances`` has the probabilities of each class that is ranked against the rest."""
    right = y == predicted
    scores: Scores = {
        "error": _mean([] if not len(y) else [np.mean(~right)]),
        "accuracy": _mean([] if not len(y) else [np.mean(right)]),
        "balanced_accuracy": _mean([np.mean(right[y == label]) for label in np.unique(y)]),
    }
    for name, metric in (("roc_auc", roc_auc), ("pr_auc", average_precision)):
        scores[name] = _mean([metric(y == label, column) for label, column in chances.items()])
    return scores


def _value_scores(y: Array, predicted: Array) -> Scores:
    if not len(y):
        return dict.fromkeys(("mae", "rmse", "r2"))
    with np.errstate(over="ignore", invalid="ignore"):
        squared, variance = np.mean((predicted - y) ** 2), y.var()
    if not np.isfinite([squared, variance]).all():
        raise InputError("The targets or predictions are too large to score. Rescale the targets.")
    return {
        "mae": float(np.mean(np.abs(predicted - y))),
        "rmse": float(np.sqrt(squared)),
        "r2": float(1 - squared / variance) if np.ptp(y) else None,
    }


def score(
    task: str,
    y: ArrayLike,
    predicted: ArrayLike,
    probabilities: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> Scores:
    """Every metric that applies, and ``count``.

    Classes give error, accuracy, balanced_accuracy, roc_auc and pr_auc; more than two are each
    ranked against the rest. Values give mae, rmse and r2. Values, and several 0/1 targets, also
    give each metric as ``NAME_by_target``.

    Args:
        y: Labels of shape (rows,); or 0/1 targets or values of shape (rows, k), NaN where empty.
        probabilities: A column for each of ``classes``; or for each 0/1 target, the chance of 1.
        classes: The sorted training labels. By default those in ``y``.
    """
    y, predicted = np.asarray(y), np.asarray(predicted)
    given = None if probabilities is None else np.asarray(probabilities)
    if task == "classification" and y.ndim == 1:
        labels = np.unique(y) if classes is None else np.asarray(classes)
        chances = {} if given is None else dict(zip(labels.tolist(), given.T, strict=True))
        about: Scores = {"count": len(y)}
        if len(chances) == 2:
            about["positive_class"] = positive = positive_class(labels)
            chances = {positive: chances[positive]}
        return _class_scores(y, predicted, chances) | about
    y = (y if y.ndim == 2 else y[:, None]).astype(float)
    predicted, by_target = predicted.reshape(y.shape), []
    for k, known in enumerate(~np.isnan(y.T)):
        if task == "regression":
            by_target.append(_value_scores(y[known, k], predicted[known, k]))
        else:
            chances = {} if given is None else {1: given[known, k]}
            by_target.append(_class_scores(y[known, k], predicted[known, k], chances))
    lists = {name: [scores[name] for scores in by_target] for name in by_target[0]}
    means = {name: _mean(values) for name, values in lists.items()}
    return means | {f"{name}_by_target": lists[name] for name in lists} | {"count": len(y)}
