"""A pulse, H(t) = the sum of f_k(t) H_k, as a sequence of exact evolutions under one H_k each.

The diagonal H_k form one group, and every other H_k a group of its own. The groups take turns,
each advancing its own clock, which is exact for that group: its time is the integral of f_k. The
turns follow the splitting methods of Blanes and Moan (J. Comput. Appl. Math. 142, 313, 2002), of
order 4 with 6 turns a step and of order 6 with 10.

For N steps of order p, a few-qubit value is off by at most about C_p b (w / N)**p. Here w is the
angle through which all groups together can turn one qubit during the pulse, and b is the same
without the strongest group. The constants C_p are twice the worst seen on random pulses, and some
hundred times the typical ones, so this is an estimate and not a proof.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from qgt_core import Array, InputError, Param, Pulse, angle_value

_ERROR_CONSTANTS = {4: 4e-4, 6: 4e-6}


def _sweeps(outer: Sequence[float], inner: Sequence[float]) -> list[float]:
    """The lengths of a method's forward and backward sweeps over the groups.

    ``outer`` and ``inner`` are its published turns for two groups, up to the middle.
    """
    turns = [turn for pair in zip(outer, [*inner, 0.5 - sum(inner)], strict=True) for turn in pair]
    half = list(accumulate(turns, lambda before, turn: turn - before))
    return half + half[::-1]


_SWEEPS = {
    4: _sweeps(
        (0.0792036964311957, 0.353172906049774, -0.0420650803577195),
        (0.209515106613362, -0.143851773179818),
    ),
    6: _sweeps(
        (
            0.0502627644003922,
            0.413514300428344,
            0.0450798897943977,
            -0.188054853819569,
            0.541960678450780,
        ),
        (0.148816447901042, -0.132385865767784, 0.067307604692185, 0.432666402578175),
    ),
}


def method(
    pulse: Pulse, groups: list[list[int]], rates: Sequence[float], rows: Array, tolerance: float
) -> tuple[int, int]:
    """The quickest (order, steps) for ``rates``, the fastest that each H_k turns a qubit."""
    reach, change = np.zeros((2, len(pulse.ramps)))
    for k, (_, *ends) in enumerate(pulse.ramps):
        values = np.array([[angle_value(end, row) for end in ends] for row in rows])
        if not np.isfinite(values * pulse.duration).all():
            raise InputError("A pulse's duration and ramps must be finite.")
        turn = rates[k] * abs(pulse.duration)
        reach[k], change[k] = turn * np.abs(values).max(), turn * np.abs(np.diff(values)).max()
        if any(isinstance(end, Param) for end in ends):  # Its derivative matters even at zero.
            reach[k], change[k] = max(reach[k], 0.1), max(change[k], 0.1 * (ends[0] != ends[1]))
    turns = sorted(reach[group].sum() for group in groups)
    whole, rest = min(sum(turns) + 2 * math.sqrt(change.sum()), 1e30), min(sum(turns[:-1]), 1e30)
    options = [
        (order, max(1, math.ceil(whole * (constant * rest / tolerance) ** (1 / order))))
        for order, constant in _ERROR_CONSTANTS.items()
    ]
    return min(options, key=lambda option: len(_SWEEPS[option[0]]) * option[1])


def turns(groups: int, order: int, steps: int) -> Iterator[tuple[int, float, float]]:
    """Each turn's group, and the integrals of 1 - s and of s over it, for s from 0 to 1."""
    clocks, current, start = [0.0] * groups, 0, 0.0
    sweeps = _SWEEPS[order] * steps
    visits = [
        (group, length / steps)
        for k, length in enumerate(sweeps)
        for group in range(groups)[:: -1 if k % 2 else 1]
    ]
    for group, length in [*visits, (-1, 0.0)]:
        if group != current:
            rising = (clocks[current] ** 2 - start**2) / 2
            yield current, clocks[current] - start - rising, rising
            current, start = group, clocks[group]
        clocks[group] += length
