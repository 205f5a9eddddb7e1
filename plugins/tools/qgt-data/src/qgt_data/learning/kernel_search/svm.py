"""A support vector machine solved for many values of C in one go.

It solves libsvm's problem, to libsvm's tolerance, by the same pairwise steps (Fan, Chen and Lin,
2005). Each C starts from the solution for the one before, and the steps run on a compact copy
of the few graphs near the margin. Where they crawl, Newton steps take over. On a grid of C
that is many times faster than scikit-learn (tests/benchmarks/graphqntk_plumbing.py).

With signs y and signed weights w, the problem is to maximise
y.w - w.K.w / 2, where w sums to 0 and y w lies in [0, C]. ``slopes`` is its gradient, y - K w.
``whole`` is the state of all graphs and ``state`` that of the compact problem; newton.py names
their rows.
"""

from typing import Any

import numpy as np
from numba import njit

from qgt_core import Array
from qgt_core.runs.compiling import compiled
from qgt_data.learning.kernel_search.newton import (
    DIAGONAL,
    HIGH,
    LOW,
    NO_ALLOCATION,
    PUSH,
    SLOPE,
    WEIGHT,
    newton_steps,
)

TOLERANCE = 1e-3
MAX_STEPS = 500_000
"""Pairwise steps for one value of C: the limit that the authors of GNTK gave to libsvm."""

_MARGIN = 0.05  # Graphs this close to the margin join the compact problem.
_ROUND = 4  # Steps for each chosen graph, before the choice is made again.
_PATIENCE = 0.015  # Steps for each pair of free weights, before Newton steps are worth their cost.
_BLOCK = 32  # The compact problem is padded to a multiple of this, so that loops have no remainder.
_INDEX = 2**20 - 1  # The low bits of a ranked value.

_compiled = compiled(**NO_ALLOCATION, fastmath={"contract"})


@njit(inline="always")
def _ranked(value: float, index: int) -> Any:
    """An integer that sorts as ``value`` does and ends in ``index``: an argmax that vectorises."""
    bits = np.float64(value).view(np.int64)
    return (bits ^ ((bits >> 63) & (2**63 - 1))) & ~_INDEX | index


@_compiled
def _pair_steps(kernel: Array, state: Array, size: int, budget: int) -> int:
    """Optimise the compact problem, and return the number of steps taken."""
    weights, slopes, low, high = state[WEIGHT], state[SLOPE], state[LOW], state[HIGH]
    diagonal = state[DIAGONAL]
    i = j = 0
    step = 0.0
    for taken in range(budget):
        row_i, row_j, best = kernel[i * size :], kernel[j * size :], -(2**63)
        for t in range(size):
            slope = slopes[t] - step * (row_i[t] - row_j[t])
            slopes[t] = slope
            best = max(best, _ranked(slope if weights[t] < high[t] else -1e300, t))
        i = best & _INDEX
        row_i, top, own, best, unsettled = kernel[i * size :], slopes[i], diagonal[i], 0, 0
        for t in range(size):
            gap = top - slopes[t]
            gap = gap if (weights[t] > low[t]) & (gap > 0) else 0.0
            curvature = own + diagonal[t] - 2 * row_i[t]
            gain = gap * gap / (curvature if curvature > 1e-12 else 1e-12)
            best = max(best, _ranked(gain, t))
            unsettled += gap > 0.9 * TOLERANCE
        if not unsettled or weights[i] >= high[i]:
            return taken
        j = best & _INDEX
        rise, fall = high[i] - weights[i], weights[j] - low[j]
        step = min((top - slopes[j]) / max(own + diagonal[j] - 2 * row_i[j], 1e-12), rise, fall)
        weights[i] = high[i] if step == rise else weights[i] + step
        weights[j] = low[j] if step == fall else weights[j] - step
    return budget


@_compiled
def _copy_out(
    kernel: Array, whole: Array, chosen: Array, size: int, compact: Array, state: Array
) -> None:
    """The problem of the chosen graphs, padded with zeros to ``size``."""
    used = len(chosen)
    for a in range(size):
        for part in range(len(whole)):
            state[part, a] = whole[part, chosen[a]] if a < used else 0.0
    for a in range(used):
        row, copy = kernel[chosen[a]], compact[a * size :]
        for b in range(used):
            copy[b] = row[np.uintp(chosen[b])]
        for b in range(used, size):
            copy[b] = 0.0


@_compiled
def _copy_back(kernel: Array, whole: Array, chosen: Array, state: Array) -> None:
    weights, slopes = whole[WEIGHT], whole[SLOPE]
    for a in range(len(chosen)):
        change, row = state[WEIGHT, a] - weights[chosen[a]], kernel[chosen[a]]
        if change:
            weights[chosen[a]] = state[WEIGHT, a]
            for t in range(len(slopes)):
                slopes[t] -= change * row[t]


@_compiled
def _survey(whole: Array, chosen: Array) -> tuple[float, bool, int]:
    """The bias, whether it has converged, and how many free weights now head ``chosen``."""
    weights, slopes, low, high = whole[WEIGHT], whole[SLOPE], whole[LOW], whole[HIGH]
    top, bottom, total, free = -np.inf, np.inf, 0.0, 0
    for t in range(len(weights)):
        rises, falls = weights[t] < high[t], weights[t] > low[t]
        top = max(top, slopes[t] if rises else -np.inf)
        bottom = min(bottom, slopes[t] if falls else np.inf)
        total += slopes[t] if rises and falls else 0.0
        chosen[free] = t
        free += rises and falls
    return total / free if free else (top + bottom) / 2, top - bottom < TOLERANCE, free


@_compiled
def _near_margin(whole: Array, bias: float, chosen: Array) -> int:
    """How many graphs near the margin now head ``chosen``."""
    weights, slopes, low, high = whole[WEIGHT], whole[SLOPE], whole[LOW], whole[HIGH]
    used = 0
    for t in range(len(weights)):
        chosen[used] = t
        used += (weights[t] < high[t] and slopes[t] > bias - _MARGIN) or (
            weights[t] > low[t] and slopes[t] < bias + _MARGIN
        )
    return used


def _solve(
    kernel: Array, whole: Array, chosen: Array, compact: Array, state: Array, budget: int
) -> tuple[float, bool]:
    """Optimise ``whole`` in place. Returns the bias, and whether it converged.

    Compiling this loop would optimise all that it calls a second time.
    """
    crawled = 0
    while True:
        bias, converged, free = _survey(whole, chosen)
        if converged or budget <= 0:
            return bias, converged
        if crawled > _PATIENCE * free * free:
            _copy_out(kernel, whole, chosen[:free], free, compact, state)
            newton_steps(compact, compact[free * free :], state, free)
            _copy_back(kernel, whole, chosen[:free], state)
            crawled = 0
            continue
        used = _near_margin(whole, bias, chosen)
        size = used + -used % _BLOCK
        _copy_out(kernel, whole, chosen[:used], size, compact, state)
        taken = 1 + _pair_steps(compact, state, size, min(budget, _ROUND * used))
        _copy_back(kernel, whole, chosen[:used], state)
        budget, crawled = budget - taken, crawled + taken


@_compiled
def _loosen(whole: Array, signs: Array, costs: Array, earlier: float, strength: float) -> bool:
    """Scale the solution for one C to a start for the next. False if it is already the solution."""
    weights, slopes, low, high = whole[WEIGHT], whole[SLOPE], whole[LOW], whole[HIGH]
    bounded = 0
    for t in range(len(signs)):
        bounded += abs(weights[t]) == earlier * costs[t]
    if not bounded and earlier < np.inf:
        return False
    ratio = strength / earlier
    for t in range(len(signs)):
        bound = signs[t] * (strength * costs[t])
        weights[t] = bound if abs(weights[t]) == earlier * costs[t] else weights[t] * ratio
        slopes[t] = signs[t] - (signs[t] - slopes[t]) * ratio
        low[t], high[t] = min(bound, 0.0), max(bound, 0.0)
    return True


def svm_path(
    kernel: Array, signs: Array, strengths: Array, *, balanced: bool = False
) -> tuple[Array, Array, Array]:
    """Weights (C, graphs), biases (C,) and whether each converged, for increasing values of C.

    ``balanced`` scales each class's C as scikit-learn's ``class_weight="balanced"`` does.
    The path ends early in two cases, and the larger values of C then repeat its last solution:
    no weight is at its bound, so nothing would change; or one C has used up MAX_STEPS.
    """
    count, positives = len(signs), np.count_nonzero(signs > 0)
    path, biases = np.zeros((len(strengths), count)), np.full(len(strengths), signs[0])
    converged = np.ones(len(strengths), bool)
    if positives in (0, count):  # A fold can lack a rare class.
        return path, biases, converged
    costs = np.ones(count)
    if balanced:
        costs *= count / 2 / np.where(signs > 0, positives, count - positives)
    size = count + -count % _BLOCK
    kernel = np.ascontiguousarray(kernel, dtype=float)
    scratch = np.empty(count + 1, np.int64), np.empty(2 * size * size), np.empty((PUSH + 1, size))
    whole = np.zeros((DIAGONAL + 1, count))
    whole[SLOPE], whole[DIAGONAL] = signs, kernel.diagonal()
    bias, done, earlier = 0.0, True, np.inf
    for k, strength in enumerate(strengths.tolist()):
        if done and _loosen(whole, signs, costs, earlier, strength):
            (bias, done), earlier = _solve(kernel, whole, *scratch, MAX_STEPS), strength
        path[k], biases[k], converged[k] = whole[WEIGHT], bias, done
    return path, biases, converged
