"""Raising the bond dimension and shortening the time step until the values stop moving.

The weight that a cut discards bounds nothing on a graph with loops, so the error is estimated from
convergence. If each level's error is r times the last one's, and the values have just moved by d,
they will move by d r / (1 - r) more.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qgt_core import Array, TooLargeError

_SAFETY = 2.0
_LARGEST_RATIO = 0.8
_STEP_GROWTH = 1.4
"""Fourth-order errors then fall to 0.26 of their size."""
_ROUNDING = 1e-8
_MANY_VALUES = 30
"""Fewer values than this may agree on two levels by chance, so they need a third."""
_DOUBT_IN_EXTRAPOLATION = 0.4


class ToleranceError(TooLargeError):
    """The network cannot meet its tolerance within its limits."""


class Level(NamedTuple):
    """The most Schmidt values on a bond, each product formula's steps, and a chain's accuracy."""

    chi: int
    steps: dict[int, int]
    chain_error: float


def levels(tolerance: float, steps: dict[int, int]) -> Iterator[Level]:
    """Ever finer levels. The first two often meet the tolerance."""
    power = 0 if tolerance >= 0.03 else 2 if tolerance >= 0.005 else 3
    chain_error = 0.8 * tolerance
    while True:
        yield Level(round(5 * 2 ** (power / 2)), steps, chain_error)
        steps = {k: math.ceil(_STEP_GROWTH * count) for k, count in steps.items()}
        power, chain_error = power + 1, chain_error / 2


class Convergence:
    """The values of successive levels, and what they say about the last one.

    On a loop of three or four qubits the Schmidt values tell less, so slower convergence is
    assumed.
    """

    def __init__(self, girth: float = math.inf) -> None:
        self.least_ratio = 0.55 if girth <= 4 else 0.3
        self.values: list[Array] = []
        self.cuts: list[float] = []
        self.exact = False

    def add(self, values: Array, cut_at: float, *, approximate: bool) -> None:
        """``cut_at`` is the largest Schmidt value at which the level cut a bond.

        ``approximate`` says whether it has another source of error too.
        """
        self.values.append(values)
        self.cuts.append(cut_at)
        self.exact = not cut_at and not approximate

    @property
    def ratio(self) -> float:
        """r. Errors fall about as fast as the Schmidt values at which bonds are cut."""
        before, now = self.cuts[-2:]
        return float(np.clip(now / before if before else 0, self.least_ratio, _LARGEST_RATIO))

    def error(self) -> float:
        """The estimated error of the last level's worst value."""
        if self.exact:
            return _ROUNDING
        needed = 2 if self.values[-1].size >= _MANY_VALUES else 3
        if len(self.values) < needed:
            return math.inf
        moves = [np.abs(move).max() for move in np.diff(self.values[-needed:], axis=0)]
        move = max(moves[-1], self.ratio * moves[0])
        remaining = move * self.ratio / (1 - self.ratio)
        if len(self.values) >= 4:
            # Where Schmidt values are all alike, the levels scatter instead of converging.
            remaining = min(remaining, np.ptp(self.values[-4:], axis=0).max())
        return float(_SAFETY * remaining + _ROUNDING)

    def _limit(self, end: int) -> Array | None:
        """Where three levels lead, if they converge slowly and steadily (Aitken)."""
        earlier, later = np.diff(self.values[end - 3 : end], axis=0)
        ratio = later @ earlier / max(earlier @ earlier, 1e-300)
        return self.values[end - 1] + later * ratio / (1 - ratio) if 0.4 < ratio < 0.85 else None

    def extrapolated(self) -> tuple[Array, float]:
        """The values at unlimited bond dimension and their error, which may be infinite."""
        count = len(self.values)
        before, now = (self._limit(end) if count > 3 else None for end in (count - 1, count))
        if before is None or now is None:
            return self.values[-1], math.inf
        doubt = _DOUBT_IN_EXTRAPOLATION * np.abs(now - self.values[-1]).max()
        return now, float(max(doubt, np.abs(now - before).max()))
