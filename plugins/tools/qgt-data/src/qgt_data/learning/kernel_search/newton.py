"""Newton steps on the SVM weights that lie strictly inside their bounds.

Graph kernels are close to singular, so at large C pairwise steps crawl along flat valleys.
A Newton step crosses one at once. Matrices are flat, and ``factor`` is R in K = R^T R.
"""

from typing import Any

import numpy as np
from numba import njit

from qgt_core import Array
from qgt_core.runs.compiling import compiled

WEIGHT, SLOPE, LOW, HIGH, DIAGONAL = range(5)
"""The rows of a solver's state, which has a column for each graph."""

FREE, MOVE, BALANCE, PUSH = range(4, 8)
"""Scratch rows of a Newton step, which needs no DIAGONAL."""

NO_ALLOCATION: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
"""For loops that make no arrays: numba then counts no references, and compiles them sooner."""

_RIDGE = 1e-11

_FLAGS = {"contract", "reassoc"}
_NO_ENTRY: dict[str, Any] = {"no_cpython_wrapper": True}  # Python never calls an inner function.
_inner = njit(**NO_ALLOCATION, **_NO_ENTRY, fastmath=_FLAGS)


@_inner
def _subtract(target: Array, amount: float, source: Array) -> None:
    for t in range(len(source)):
        target[t] -= amount * source[t]


@_inner
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for t in range(len(first)):
        total += first[t] * second[t]
    return total


@_inner
def _factorise(matrix: Array, factor: Array, n: int) -> bool:
    """Cholesky's method. False if the matrix is indefinite."""
    for a in range(n):
        row = factor[a * n + a : (a + 1) * n]
        for b in range(n - a):
            row[b] = matrix[a * n + a + b]
        row[0] *= 1 + _RIDGE
        for k in range(a):
            _subtract(row, factor[k * n + a], factor[k * n + a : (k + 1) * n])
        if not row[0] > 0:
            return False
        scale = 1 / np.sqrt(row[0])
        for b in range(n - a):
            row[b] *= scale
    return True


@_inner
def _solve(factor: Array, x: Array) -> None:
    n = len(x)
    for a in range(n):
        x[a] /= factor[a * n + a]
        _subtract(x[a + 1 :], x[a], factor[a * n + a + 1 : (a + 1) * n])
    for a in range(n - 1, -1, -1):
        x[a] = (x[a] - _dot(x[a + 1 :], factor[a * n + a + 1 : (a + 1) * n])) / factor[a * n + a]


@_inner
def _drop(factor: Array, n: int, k: int) -> None:
    """Make row and column k of the factorised matrix those of the identity, by rotations."""
    for a in range(k + 1, n):
        row, spare = factor[a * n + a : (a + 1) * n], factor[k * n + a : (k + 1) * n]
        length = np.sqrt(row[0] ** 2 + spare[0] ** 2)
        cos, sin = row[0] / length, spare[0] / length
        for b in range(n - a):
            row[b], spare[b] = cos * row[b] + sin * spare[b], cos * spare[b] - sin * row[b]
    for a in range(n):
        factor[a * n + k] = factor[k * n + a] = a == k


@compiled(**NO_ALLOCATION, fastmath=_FLAGS)
def newton_steps(matrix: Array, factor: Array, state: Array, n: int) -> None:
    """Head for the optimum of ``n`` weights, and fix each one that meets a bound on the way.

    The move is K^-1 (slopes - m), where the number m makes it sum to 0.
    """
    weights, slopes, low, high = state[WEIGHT, :n], state[SLOPE, :n], state[LOW], state[HIGH]
    free, move = state[FREE, :n], state[MOVE, :n]
    balance, push = state[BALANCE, :n], state[PUSH, :n]
    if not _factorise(matrix, factor, n):
        return
    for a in range(n):
        free[a] = 1.0
    for left in range(n, 1, -1):
        mean = _dot(slopes, free) / left
        for a in range(n):
            slopes[a] -= mean
            move[a], balance[a] = slopes[a] * free[a], free[a]
        _solve(factor, move)
        _solve(factor, balance)
        # The weights must keep their sum. The second pass removes the rounding of the first.
        _subtract(move, _dot(move, free) / _dot(balance, free), balance)
        _subtract(move, _dot(move, free) / left, free)
        for a in range(n):
            push[a] = _dot(move, matrix[a * n :])
        gain, curvature, stop = _dot(move, slopes), _dot(move, push), n
        if not gain > 0:
            return
        step = gain / curvature if curvature > 0 else np.inf
        for a in range(n):
            room = (high[a] if move[a] > 0 else low[a]) - weights[a]
            if move[a] and room / move[a] < step:
                step, stop = room / move[a], a
        for a in range(n):
            weights[a] = min(max(weights[a] + step * move[a], low[a]), high[a])
        if stop == n:
            return
        weights[stop], free[stop] = high[stop] if move[stop] > 0 else low[stop], 0.0
        _subtract(slopes, step, push)
        _drop(factor, n, stop)
