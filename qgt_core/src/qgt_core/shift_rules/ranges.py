"""Shift rules for a device that accepts only a range of each angle, such as positive times."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from qgt_core.graph import Array

_HALVINGS = 7
_BAND = np.cos(np.linspace(0, np.pi / 2, 60))
_REACHES = 16 * 0.75 ** np.arange(16)
_RIDGES = (1.0, 0.1, 0.01, 1e-4)


def furthest(accepts: Callable[[float], bool], shift: float) -> float:
    """``shift`` if it is accepted, or else nearly the longest part of it that is."""
    if accepts(shift):
        return shift
    inside, outside = 0.0, shift
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if accepts(middle) else (inside, middle)
    return inside


def confined_rule(
    highest: float, low: float, high: float, count: int, shots: int
) -> tuple[Array, Array]:
    """``count`` shifts s from ``low`` to ``high``, and weights c, with f'(x) = sum c f(x + s).

    Lopsided shifts trade bias against noise. Of the rules whose error at every frequency up to
    ``highest`` is below their standard error, |c| / sqrt(shots), this is the least noisy.
    """
    spread = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    rules = []
    for reach, ridge in itertools.product(_REACHES, _RIDGES):
        start, end = max(low * highest, -reach), min(high * highest, reach)
        shifts = start + (end - start) * spread
        waves = np.exp(1j * np.outer(_BAND, shifts))
        penalty = math.sqrt(ridge * len(_BAND) / shots) * np.eye(count)
        wanted = np.concatenate([0 * _BAND, _BAND, np.zeros(count)])
        weights = np.linalg.lstsq(np.vstack([waves.real, waves.imag, penalty]), wanted)[0]
        noise = np.linalg.norm(weights) / math.sqrt(shots)
        if np.abs(waves @ weights - 1j * _BAND).max() <= noise:
            rules.append((noise, shifts / highest, weights * highest))
    if not rules:
        return np.empty(0), np.empty(0)
    return min(rules, key=lambda rule: rule[0])[1:]
