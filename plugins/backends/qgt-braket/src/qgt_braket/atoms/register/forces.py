"""The numerical steps of the search for a layout. Lengths are in units of the spacing.

Atoms at distance d settle under the energy

    (d - length)^2                                           for an edge,
    max(0, clearance - d)^2 / 4 + repulsion / (d^2 + 1/2)^3  for any other pair,

within the walls of a box. Only +, -, *, / and square roots are used, in a fixed order, and IEEE 754
defines those to the last bit. So every processor finds the same layout. Keep it so: no fastmath,
no BLAS, and no other function from ``math``.
"""

import math

import numpy as np

from qgt_core import Array
from qgt_core.runs.compiling import compiled

_MOMENTUM = 0.85
_CORE = 0.5


@compiled(error_model="numpy")
def untangle(points: Array, paths: Array, order: Array) -> None:
    """Move the atoms to where their distances follow ``paths``, taking the pairs in this order."""
    n, boldness = len(points), paths.max() * paths.max()
    while boldness > 0.1:
        for pair in order:
            i, j = pair // n, pair % n
            if i < j:
                dx, dy = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
                distance = math.sqrt(dx * dx + dy * dy) + 1e-9
                share = min(boldness / (paths[i, j] * paths[i, j]), 1.0) / 2
                move = share * (paths[i, j] / distance - 1)
                points[i, 0], points[i, 1] = points[i, 0] + move * dx, points[i, 1] + move * dy
                points[j, 0], points[j, 1] = points[j, 0] - move * dx, points[j, 1] - move * dy
        boldness *= 0.7


@compiled(error_model="numpy")
def _keep_rows(points: Array, rows: Array, gap: float, height: float) -> None:
    """Put the atoms of each row at their mean height, and the rows ``gap`` apart below the wall."""
    count = rows.max() + 1
    levels, atoms = np.zeros(count), np.zeros(count)
    for i in range(len(points)):
        levels[rows[i]] += points[i, 1]
        atoms[rows[i]] += 1
    for row in range(count):
        levels[row] /= atoms[row]
    for _ in range(3):
        for row in range(1, count):
            lack = max(gap - levels[row] + levels[row - 1], 0.0) / (atoms[row] + atoms[row - 1])
            levels[row] += lack * atoms[row - 1]
            levels[row - 1] -= lack * atoms[row]
    for row in range(count):
        levels[row] = max(levels[row], levels[row - 1] + gap if row else 0.0)
    for row in range(count - 1, -1, -1):
        levels[row] = min(levels[row], levels[row + 1] - gap if row < count - 1 else height)
    for i in range(len(points)):
        points[i, 1] = levels[rows[i]]


@compiled(error_model="numpy")
def settle(
    points: Array,
    lengths: Array,
    clearance: float,
    box: Array,
    gap: float,
    rate: float,
    steps: int,
    repulsion: float,
    banding: float,
    rows: Array,
) -> float:
    """Descend the energy, with momentum, and return it without its repulsion.

    ``lengths`` is 0 for pairs without an edge. A force that grows to ``banding`` draws each pair
    either level or ``gap`` apart in height. If ``rows`` is not empty, it holds each atom's row.
    """
    n, before, strain = len(points), points.copy(), 0.0
    for step in range(steps):
        forces, strain = np.zeros((n, 2)), 0.0
        for i in range(n):
            for j in range(i):
                dx, dy = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
                square, push, lift = dx * dx + dy * dy, 0.0, 0.0
                if lengths[i, j] or square < clearance * clearance:
                    distance = math.sqrt(square) + 1e-9
                    lack = (lengths[i, j] if lengths[i, j] else clearance) - distance
                    stiffness = 1.0 if lengths[i, j] else 0.25
                    strain += stiffness * lack * lack
                    push = 2 * stiffness * lack / distance
                if not lengths[i, j] and square < 16:
                    soft = (square + _CORE) * (square + _CORE)
                    push += 6 * repulsion / (soft * soft)
                if banding and abs(dy) < gap:
                    s = abs(dy) / gap  # The energy is proportional to s^2 (1 - s)^2.
                    lift = banding * step / steps * (1 - s) * (2 * s - 1) * dy
                fx, fy = push * dx, push * dy + lift
                forces[i, 0], forces[i, 1] = forces[i, 0] + fx, forces[i, 1] + fy
                forces[j, 0], forces[j, 1] = forces[j, 0] - fx, forces[j, 1] - fy
        for i in range(n):
            for axis in range(2):
                now = points[i, axis]
                moved = now + _MOMENTUM * (now - before[i, axis]) + rate * forces[i, axis]
                before[i, axis], points[i, axis] = now, min(max(moved, 0.0), box[axis])
        if len(rows):
            _keep_rows(points, rows, gap, box[1])
    return strain
