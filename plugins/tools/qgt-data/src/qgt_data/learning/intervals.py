"""Split conformal intervals (Lei et al. 2018).

Of n absolute errors on data that the model was not fitted to, let w be the ceil((n + 1) c)-th
smallest. A new value from the same population is then within w of its prediction with
probability c or more, whatever the model.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array

PERCENTAGES = (50, 68, 80, 90, 95, 99)

HalfWidths = dict[str, list[float | None]]


def _errors(y: ArrayLike, predicted: ArrayLike) -> list[Array]:
    """Each target's absolute errors, where it has a value."""
    y = np.asarray(y, dtype=float)
    errors = np.abs(y - np.reshape(predicted, y.shape)).reshape(len(y), -1)
    return [column[~np.isnan(column)] for column in errors.T]


def calibrate(y: ArrayLike, predicted: ArrayLike) -> HalfWidths:
    """For each coverage, such as "90", each target's half width; None if errors are too few.

    ``predicted`` must be of validation data, or out of fold. A run's record keeps the result
    under "intervals".
    """
    errors = [np.sort(column) for column in _errors(y, predicted)]

    def half_width(column: Array, percent: int) -> float | None:
        rank = math.ceil((len(column) + 1) * percent / 100)
        return float(column[rank - 1]) if rank <= len(column) else None

    return {str(c): [half_width(column, c) for column in errors] for c in PERCENTAGES}


def coverage(y: ArrayLike, predicted: ArrayLike, half_widths: list[float | None]) -> float | None:
    """The share of values that lie inside their intervals."""
    pairs = zip(_errors(y, predicted), half_widths, strict=True)
    inside = [errors <= width for errors, width in pairs if width is not None and len(errors)]
    return float(np.concatenate(inside).mean()) if inside else None
