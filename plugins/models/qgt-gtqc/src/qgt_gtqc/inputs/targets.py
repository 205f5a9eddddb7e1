"""From the user's labels or values to what the network learns, and back."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qgt_core import Array, InputError
from qgt_gtqc.inputs.nodes import NodeTable

MAX_COUNTED_LABELS = 128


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
    """Class labels as numbers."""

    classes: Array

    @classmethod
    def fit(cls, y: Array, design: Array) -> Self:
        classes = np.unique(y)
        if y.ndim != 1 or len(classes) < 2:
            raise InputError("Classification needs one label each, and two classes to train on.")
        return cls(classes)

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def encode(self, y: Array, design: Array) -> Array:
        """Positions in ``classes``; -1 for a class that training lacks."""
        codes = np.searchsorted(self.classes, y).clip(max=self.outputs - 1)
        return np.where(self.classes[codes] == y, codes, -1)

    def decode(self, outputs: Array, design: Array) -> Array:
        return self.classes[outputs.argmax(axis=1)]

    def metrics(self, predicted: Array, y: Array) -> dict[str, Any]:
        return {"error": float(np.mean(predicted != y))}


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
        # The ridge is light, yet keeps a label seen once or twice from absorbing its graphs.
        centred = design - design.mean(axis=0)
        ridge = max(1e-4, (10 * design.shape[1] / len(design)) ** 2) * np.eye(design.shape[1])
        coefficients = np.linalg.solve(centred.T @ centred + ridge, centred.T @ (y - y.mean(0)))
        coefficients[0] = y.mean(axis=0) - design.mean(axis=0) @ coefficients
        scale = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1.0)
        residual = np.maximum((y - design @ coefficients).std(axis=0), 1e-6 * scale)
        return cls(coefficients, residual, scale)

    @property
    def outputs(self) -> int:
        return len(self.target_scale)

    def encode(self, y: Array, design: Array) -> Array:
        return ((y - design @ self.coefficients) / self.residual_scale).astype(np.float32)

    def decode(self, outputs: Array, design: Array) -> Array:
        return outputs * self.residual_scale + design @ self.coefficients

    def metrics(self, predicted: Array, y: Array) -> dict[str, Any]:
        errors = np.abs(predicted - y).mean(axis=0)
        return {
            "mae": float(errors.mean()),
            "mae_by_target": errors.tolist(),
            "standardised_mae_sum": float((errors / self.target_scale).sum()),
        }


TargetCoder = ClassCoder | ValueCoder
CODERS: dict[str, type[TargetCoder]] = {"classification": ClassCoder, "regression": ValueCoder}
