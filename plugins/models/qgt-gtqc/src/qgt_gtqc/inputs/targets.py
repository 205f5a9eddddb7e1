"""From the user's labels or values to what the network learns, and back; and the loss between."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from qgt_core import Array, InputError
from qgt_data.learning import Predictions
from qgt_gtqc.inputs.nodes import NodeTable

MAX_COUNTED_LABELS = 128
LARGEST_TARGET = 1e100
_TINY = 1e-4
SMOOTHING = 0.05
"""Goals move this far towards the shares of the classes, which keeps mean probabilities right."""


def composition(table: NodeTable, labels: int, *, per_node: bool) -> Array:
    """The inputs of the linear fit: a constant and, for graphs, the count of each node label."""
    sizes = np.diff(table.starts)
    if per_node:
        return np.ones((sizes.sum(), 1))
    columns = [np.ones(len(sizes)), sizes]
    if 0 < labels <= MAX_COUNTED_LABELS:
        cells = np.repeat(np.arange(len(sizes)), sizes) * (labels + 1) + table.labels
        counts = np.bincount(cells, minlength=len(sizes) * (labels + 1))
        columns.extend(counts.reshape(len(sizes), -1).T[1:])
    return np.column_stack(columns)


@dataclass(frozen=True)
class ClassCoder:
    """One column of class labels. The network gives a logit for each class."""

    classes: Array

    @classmethod
    def fit(cls, y: Array, design: Array) -> Self:
        if len(classes := np.unique(y)) < 2:
            raise InputError("Classification needs one label each, and two classes to train on.")
        return cls(classes)

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def goals(self, y: Array, design: Array, train: Array, *, balance: bool) -> tuple[Array, Array]:
        """What each output should be, and its weight. A class that training lacks has none."""
        hits = y[:, None] == self.classes
        shares = hits[train].mean(axis=0)
        weights = hits @ (1 / shares / len(shares)) if balance else hits.any(axis=1)
        prior = 1 / len(shares) if balance else shares
        return (1 - SMOOTHING) * hits + SMOOTHING * prior, weights[:, None]

    def losses(self, outputs: Tensor, goals: Tensor, weights: Tensor) -> Tensor:
        return cross_entropy(outputs, goals, reduction="none") * weights[:, 0]

    def mixed(self, outputs: Tensor, estimates: Tensor, share: float) -> Tensor:
        """The outputs that give this share to other estimates of the goals."""
        return outputs.softmax(dim=1).lerp(estimates.clamp(_TINY, 1), share).log()

    def decode(self, outputs: Array, design: Array) -> Predictions:
        chances = torch.from_numpy(outputs).double().softmax(dim=1).numpy()
        return Predictions(self.classes[outputs.argmax(axis=1)], chances, self.classes)


@dataclass(frozen=True)
class FlagCoder:
    """Several 0/1 targets with empty cells. The network gives the logit of a 1 for each."""

    shares: Array

    @classmethod
    def fit(cls, y: Array, design: Array) -> Self:
        if not np.isin(y[~np.isnan(y)], (0, 1)).all():
            raise InputError("Several class columns must hold only 0, 1 and empty cells.")
        return cls((np.nansum(y, axis=0) + 0.5) / (np.sum(~np.isnan(y), axis=0) + 1))

    @property
    def outputs(self) -> int:
        return len(self.shares)

    def goals(self, y: Array, design: Array, train: Array, *, balance: bool) -> tuple[Array, Array]:
        weights = np.where(y == 1, 0.5 / self.shares, 0.5 / (1 - self.shares)) if balance else 1
        prior = 0.5 if balance else self.shares
        return (1 - SMOOTHING) * np.nan_to_num(y) + SMOOTHING * prior, weights * ~np.isnan(y)

    def losses(self, outputs: Tensor, goals: Tensor, weights: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(outputs, goals, weights, reduction="none").mean(1)

    def mixed(self, outputs: Tensor, estimates: Tensor, share: float) -> Tensor:
        return outputs.sigmoid().lerp(estimates.clamp(_TINY, 1 - _TINY), share).logit()

    def decode(self, outputs: Array, design: Array) -> Predictions:
        chances = torch.from_numpy(outputs).double().sigmoid().numpy()
        return Predictions((chances > 0.5).astype(float), chances)


def _linear_fit(y: Array, design: Array) -> tuple[Array, float, float]:
    """One target's coefficients, the scale of what they leave, and its own scale."""
    y, design = y[~np.isnan(y)], design[~np.isnan(y)]
    if not len(y):
        raise InputError("A target has no value in the training part. Leave it out.")
    # The ridge is light, yet keeps a label seen once or twice from absorbing its graphs.
    centred = design - design.mean(axis=0)
    ridge = max(1e-4, (10 * design.shape[1] / len(design)) ** 2) * np.eye(design.shape[1])
    coefficients = np.linalg.solve(centred.T @ centred + ridge, centred.T @ (y - y.mean()))
    coefficients[0] = y.mean() - design.mean(axis=0) @ coefficients
    scale = y.std() or 1.0
    return coefficients, max((y - design @ coefficients).std(), 1e-6 * scale), scale


@dataclass(frozen=True)
class ValueCoder:
    """Targets as what a linear fit on composition leaves, at unit scale.

    Totals such as energies are mostly composition, and a network learns the rest far better alone.
    """

    coefficients: Array
    residual_scale: Array
    target_scale: Array

    @classmethod
    def fit(cls, y: Array, design: Array) -> Self:
        coefficients, residual, scale = zip(*(_linear_fit(own, design) for own in y.T), strict=True)
        return cls(np.column_stack(coefficients), np.array(residual), np.array(scale))

    @property
    def outputs(self) -> int:
        return len(self.target_scale)

    def goals(self, y: Array, design: Array, train: Array, *, balance: bool) -> tuple[Array, Array]:
        if balance:
            raise InputError("--balance is for classes, and these targets are values.")
        return np.nan_to_num((y - design @ self.coefficients) / self.residual_scale), ~np.isnan(y)

    def losses(self, outputs: Tensor, goals: Tensor, weights: Tensor) -> Tensor:
        return ((outputs - goals).abs() * weights).mean(dim=1)

    def mixed(self, outputs: Tensor, estimates: Tensor, share: float) -> Tensor:
        return outputs.lerp(estimates, share)

    def decode(self, outputs: Array, design: Array) -> Predictions:
        values = outputs * self.residual_scale + design @ self.coefficients
        return Predictions(values[:, 0] if self.outputs == 1 else values)


TargetCoder = ClassCoder | FlagCoder | ValueCoder


def linear_part(coder: TargetCoder, design: Array) -> Array:
    """What the goals leave out, on their scale: the linear fit, which only values have."""
    if isinstance(coder, ValueCoder):
        return design @ coder.coefficients / coder.residual_scale
    return np.zeros((len(design), 1))


def target_coder_type(task: str, *, several: bool) -> type[TargetCoder]:
    return ValueCoder if task == "regression" else FlagCoder if several else ClassCoder
