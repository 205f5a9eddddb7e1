"""A fitted kernel machine, and how its scores stand for the user's targets."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, CapabilityError, InputError
from qgt_core.graph import real_array
from qgt_core.runs.resources import require_memory
from qgt_data.learning.kernel_search.calibration import sigmoid

_LARGEST_TARGET = 1e100  # Errors are squared and summed.


@dataclass(frozen=True)
class Outputs:
    """What each score of a machine means.

    A target or a 0/1 task has one output. One column of classes has an output for each pair of
    classes under the SVM, as in libsvm, and one for each class otherwise.

    Attributes:
        predictor: "svm", "ridge", or "inverse", which interpolates.
        labels: The class labels in order. Regression has none.
        shape: The shape of one graph's target: (), or (k,) for a table.
    """

    predictor: str
    labels: Array
    shape: tuple[int, ...]

    @classmethod
    def of(cls, y: ArrayLike, task: str, predictor: str | None) -> tuple[Self, Array]:
        """The outputs for ``y``, and ``y`` as class numbers or a table with NaN in empty cells."""
        y = np.asarray(y)
        if task not in ("classification", "regression"):
            raise InputError(f"task must be 'classification' or 'regression', not {task!r}.")
        predictor = predictor or ("svm" if task == "classification" else "ridge")
        if predictor not in ("svm", "ridge", "inverse"):
            raise InputError(f"predictor must be 'svm', 'ridge' or 'inverse', not {predictor!r}.")
        if y.ndim not in (1, 2) or len(y) < 2 or not y.size:
            raise InputError(
                f"Learning needs two or more graphs and a target for each, not shape {y.shape}."
            )
        if task == "classification" and y.ndim == 1:
            if y.dtype.kind == "f" and np.isnan(y).any():
                raise InputError("Some graphs have no class. Leave them out.")
            labels, codes = np.unique(y.astype(str) if y.dtype.hasobject else y, False, True)
            if len(labels) < 2:
                raise InputError(f"Every graph has the class {labels[0]}; there must be two.")
            return cls(predictor, labels, ()), codes
        table = real_array("Targets", y).reshape(len(y), -1)
        if np.isnan(table).all(axis=0).any():
            raise InputError("A target has no value for any training graph. Leave it out.")
        if task == "classification":
            if not np.isin(table[~np.isnan(table)], (0, 1)).all():
                raise InputError("Several columns of classes must hold only 0, 1 and empty cells.")
            return cls(predictor, np.arange(2), y.shape[1:]), table
        if predictor == "svm":
            raise InputError("The svm predictor only classifies. For regression, use ridge.")
        if np.nanmax(np.abs(table)) > _LARGEST_TARGET:
            raise InputError("Regression targets must be finite and below 1e100. Rescale them.")
        return cls(predictor, np.empty(0), y.shape[1:]), table

    @property
    def classifies(self) -> bool:
        return len(self.labels) > 0

    @property
    def one_class_column(self) -> bool:
        return self.classifies and not self.shape

    def as_given(self, codes: Array) -> Array:
        """Class numbers as labels; a table in the shape of the targets."""
        if self.one_class_column:
            return self.labels[codes]
        return codes.reshape(len(codes), *self.shape)

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        """For each pair of classes, one-hot rows of the first and of the second."""
        first, second = np.eye(len(self.labels))[np.array(np.triu_indices(len(self.labels), 1))]
        return first, second

    def wanted(self, codes: Array, copies: int = 1) -> Array:
        """The (graphs, outputs) scores to aim for. NaN marks a graph that takes no part."""
        if not self.one_class_column:
            return 2 * codes - 1 if self.classifies else codes
        count = len(self.labels)
        if self.predictor != "svm":
            return 2.0 * np.eye(count)[codes] - 1
        require_memory(
            8 * math.comb(count, 2) * (copies * len(codes) + 3 * count),
            f"An SVM for {count:,} classes",
            "If the target is a quantity, set the task to regression.",
        )
        first, second = self._sides
        signs = (first - second).T[codes]
        return np.where(signs == 0, np.nan, signs)

    def vote(self, scores: Array) -> Array:
        """Class numbers, 0/1 or values, straight from scores of shape (..., graphs, outputs)."""
        if not self.one_class_column:
            return (scores > 0).astype(float) if self.classifies else scores
        if self.predictor == "svm":
            first, second = self._sides
            scores = (scores > 0) @ first + (scores <= 0) @ second
        return scores.argmax(axis=-1)

    def probabilities(self, log_odds: Array) -> Array:
        """(graphs, classes), or (graphs, tasks) chances of a 1, from each output's log odds."""
        if not self.one_class_column:
            return sigmoid(log_odds)
        log_odds = np.clip(log_odds, -300, 300)
        if self.predictor == "svm":
            # The odds of i against j are p_i / p_j, so 1 / p_i = 1 + sum_j p_j / p_i.
            first, second = self._sides
            chances = 1 / (1 + np.exp(-log_odds) @ first + np.exp(log_odds) @ second)
        else:
            chances = sigmoid(log_odds)
        return chances / chances.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class KernelMachine:
    """Its methods take ``rows``: kernel values of new graphs by training graphs.

    Attributes:
        weights, biases: (training graphs, outputs) and (outputs,).
        calibration: (2, outputs) slopes and offsets that turn scores into log odds. Without it
            classes are decided by the scores' signs, and there are no probabilities.
        converged: False if the SVM stopped at its step limit.
    """

    outputs: Outputs
    weights: Array
    biases: Array
    calibration: Array | None = None
    converged: bool = True

    def scores(self, rows: Array) -> Array:
        """f(x) for each graph and output."""
        return rows @ self.weights + self.biases

    def decide(self, scores: Array) -> tuple[Array, Array | None]:
        """Class numbers, 0/1 or values for some scores, and their probabilities if it has any."""
        if self.calibration is None:
            return self.outputs.vote(scores), None
        chances = self.outputs.probabilities(scores * self.calibration[0] + self.calibration[1])
        codes = chances.argmax(axis=1) if self.outputs.one_class_column else (chances > 0.5) * 1.0
        return codes, chances

    def predict(self, rows: Array) -> Array:
        """The likeliest classes as they were given, or values in the targets' shape and units."""
        return self.outputs.as_given(self.decide(self.scores(rows))[0])

    def probabilities(self, rows: Array) -> Array:
        """(graphs, classes) in the order of the labels; for 0/1 tasks, each one's chance of 1."""
        if (chances := self.decide(self.scores(rows))[1]) is None:
            raise CapabilityError("This model gives no probabilities.")
        return chances

    def arrays(self) -> dict[str, Any]:
        """Everything but the predictor's name, for an npz file."""
        arrays = {"weights": self.weights, "biases": self.biases, "labels": self.outputs.labels}
        arrays["shape"] = np.array(self.outputs.shape, dtype=int)
        return arrays | ({} if self.calibration is None else {"calibration": self.calibration})

    @classmethod
    def from_arrays(cls, predictor: str, arrays: dict[str, Array]) -> Self:
        """The inverse of :meth:`arrays`."""
        outputs = Outputs(predictor, arrays["labels"], tuple(arrays["shape"].tolist()))
        return cls(outputs, arrays["weights"], arrays["biases"], arrays.get("calibration"))
