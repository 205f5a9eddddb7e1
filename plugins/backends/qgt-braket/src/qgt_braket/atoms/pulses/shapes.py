"""Pulse shapes: a signed Rabi frequency, linear between time points and zero at both ends."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qgt_braket.atoms.limits import AQUILA
from qgt_core import Array

RAMP = AQUILA.interval
_PLAIN_TOP = 0.15  # Just long enough for a half turn.


class Shape(NamedTuple):
    """``rabi[k]`` at ``times[k]``, about the axis at ``phase`` from x."""

    times: Array
    rabi: Array
    phase: float = 0.0

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    def corrected(self, share: float) -> "Shape":
        """The shape to ask for where ramps deliver only ``share`` of their area.

        A flat top is held longer, as it may be at the highest Rabi frequency. A peak is raised.
        """
        flat = (self.rabi[1:] == self.rabi[:-1]) & (self.rabi[1:] != 0)
        peaks = ~np.pad(flat, (1, 0)) & ~np.pad(flat, (0, 1))
        longer = np.pad(np.cumsum(flat), (1, 0)) * round((1 - share) * RAMP, 3)
        return Shape(self.times + longer, np.where(peaks, self.rabi / share, self.rabi), self.phase)


def plain(turn: float) -> Shape:
    """A trapezoid of fixed length whose area, the angle turned, is ``turn``."""
    height = turn / (RAMP + _PLAIN_TOP)
    return Shape(np.cumsum([0, RAMP, _PLAIN_TOP, RAMP]), np.array([0, height, height, 0]))


@lru_cache(maxsize=1024)
def compensated(turn: float) -> Shape:
    """A turn of at most pi/2 that, to first order, acts as if it were instant at its midpoint.

    Atoms keep interacting while they turn. Halfway round, at angle a, ZZ mixes the axis before
    with the axis after, in proportion to sin(a) sin(turn - a). A small backward lobe at each end
    spends time where that product is negative, and is sized so that its integral vanishes.
    """
    top = max(RAMP, math.ceil(1e3 * (1.3 * abs(turn) / AQUILA.rabi[1] - RAMP)) / 1e3)
    times = np.cumsum([0, RAMP, RAMP, RAMP, top, RAMP, RAMP, RAMP])
    edges = np.linspace(0, times[-1], 501)
    low, high = 0.0, turn / 2
    for _ in range(30):
        back = (low + high) / 2
        lobe, height = -back / RAMP, (turn + 2 * back) / (RAMP + top)
        rabi = np.array([0, lobe, 0, height, height, 0, lobe, 0])
        rises = np.interp(edges[:-1] + edges[1] / 2, times, rabi) * edges[1]
        angles = np.cumsum(rises) - rises / 2
        low, high = (back, high) if np.sin(angles) @ np.sin(turn - angles) > 0 else (low, back)
    return Shape(times, rabi)
