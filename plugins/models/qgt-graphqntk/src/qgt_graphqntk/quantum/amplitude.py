"""Drawing the result of amplitude estimation from its true distribution.

For a = sin(t)^2 and M = 2^bits, a run gives the estimate sin(pi k / M)^2 for some k from 0 to
M / 2, close to the phase M t / pi. The median of several runs is drawn in one go, by inverting
its cumulative distribution at a uniform number that depends only on a key.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from qgt_core import Array, InputError
from qgt_core.runs.compiling import compiled
from qgt_graphqntk.kernel.categories import scramble
from qgt_graphqntk.settings import Quantum

_NEAR_POLE = 8.0
_CELLS_PER_OUTCOME = 128
_MOST_CELLS = 2**19

OUTCOME, LOWER_FROM, LOWER_TO, UPPER_FROM, UPPER_TO = range(5)
"""The columns of a sampler's table: k, and the ranges of draws that surely give k and k + 1."""

_compiled = compiled(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
# Only compiled code calls these. Leaving out their entry from Python shortens the first call.
_NO_ENTRY: dict[str, Any] = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True}
_inner = njit(error_model="numpy", **_NO_ENTRY)
_scramble = njit(inline="always")(scramble)


@compiled(inline="always")
def uniform(key: np.uint64) -> float:
    """A number between 0 and 1, ends excluded."""
    return (np.int64(_scramble(key) >> np.uint64(12)) + 0.5) * 2.0**-52


@_inner
def _antidifference(x: float, step: float) -> float:
    """Euler-Maclaurin's sum of csc(step y)^2 over y = x + 1/2, x + 3/2, ..., less a constant."""
    cot = 1 / math.tan(step * x)
    c, w = cot * cot, step * step
    series = 1 / 12 - w * (7 / 720 * (2 + 3 * c) - w * 31 / 60480 * (17 + c * (60 + 45 * c)))
    return cot * (1 / step - step * (1 + c) * series)


@_compiled
def single_cdf(k: int, phase: float, size: int) -> float:
    """The probability that one run gives k or less, within 1e-10, in constant time."""
    if k < 0 or 2 * k >= size:
        return 0.0 if k < 0 else 1.0
    below, step, total = k < phase, math.pi / size, 0.0
    # Sum over the arc of outcomes that does not hold the phase.
    first, count = (phase - k, 2 * k + 1) if below else (k + 1 - phase, size - 2 * k - 1)
    while count and first < _NEAR_POLE:
        total, first, count = total + math.sin(step * first) ** -2, first + 1, count - 1
    while count and first + count - 1 > size - _NEAR_POLE:
        total, count = total + math.sin(step * (first + count - 1)) ** -2, count - 1
    if count:
        total += _antidifference(first - 0.5, step) - _antidifference(first + count - 0.5, step)
    total *= (math.sin(math.pi * (phase - np.rint(phase))) / size) ** 2
    return total if below else 1 - total


@_compiled
def median_cdf(single: float, runs: int) -> float:
    """The probability that most runs fall where one run does with probability ``single``."""
    p = max(min(single, 1 - single), 0.0)
    term, total = (1 - p) ** runs, 0.0
    for k in range(1, runs + 1):
        term *= (runs + 1 - k) * p / (k * (1 - p))
        total += term if 2 * k > runs else 0.0
    return total if single <= 0.5 else 1 - total


@_compiled
def invert(amplitude: float, draw: float, size: int, runs: int) -> int:
    """The smallest k at which the median's cumulative distribution reaches ``draw``."""
    phase = math.asin(amplitude) * size / math.pi
    low, high, k, stride = -1, size // 2, min(int(phase), size // 2 - 1), 1
    if phase < 1e-100:
        return 0
    while high - low > 1:
        if median_cdf(single_cdf(k, phase, size), runs) >= draw:
            high, k = k, k - stride
        else:
            low, k = k, k + stride
        stride *= 2
        if not low < k < high:
            k = (low + high) // 2
    return high


@_compiled
def _fill_cells(cells: Array, size: int, runs: int) -> None:
    """Fill a row of the table for each narrow range of amplitudes.

    The distribution is a trigonometric polynomial in the phase, so Bernstein's inequality bounds
    how far it strays from its values at the ends of a range.
    """
    count = len(cells) - 1
    for cell in range(count + 1):
        start = max(math.asin(cell / count) * size / math.pi, 1e-100)
        end = math.asin(min(cell + 1, count) / count) * size / math.pi
        margin, k = (math.pi * (end - start)) ** 2 / 4 + 2e-7, int((start + end) / 2)
        cells[cell, OUTCOME] = k
        for past in range(3):  # The distribution at k - 1, k and k + 1 bounds the two ranges.
            a, b = single_cdf(k + past - 1, start, size), single_cdf(k + past - 1, end, size)
            if past < 2:
                column = UPPER_FROM if past else LOWER_FROM
                cells[cell, column] = median_cdf(max(a, b) + margin, runs) + 1e-7
            if past > 0:
                column = LOWER_TO if past == 1 else UPPER_TO
                cells[cell, column] = median_cdf(min(a, b) - margin, runs) - 1e-7


class Sampler(NamedTuple):
    """A table that settles about 99 draws in 100, and the estimate that each k stands for."""

    cells: Array
    estimates: Array
    runs: int


@lru_cache(maxsize=4)
def sampler(bits: int, runs: int) -> Sampler:
    size = 2**bits
    cells = np.empty((min(_CELLS_PER_OUTCOME * size // 2, _MOST_CELLS) + 1, 5), np.float32)
    _fill_cells(cells, size, int(runs))
    return Sampler(cells, np.sin(np.pi * np.arange(size // 2 + 1) / size) ** 2, int(runs))


@_compiled
def measure(values: Array, draws: Array, cells: Array, estimates: Array, runs: int) -> None:
    """Replace amplitudes, the square roots of probabilities, by estimates of the probabilities."""
    for i in range(len(values)):
        cell, draw = np.uintp(values[i] * (len(cells) - 1)), draws[i]
        lower = (cells[cell, LOWER_FROM] < draw) & (draw < cells[cell, LOWER_TO])
        upper = (cells[cell, UPPER_FROM] < draw) & (draw < cells[cell, UPPER_TO])
        k = np.intp(cells[cell, OUTCOME]) + upper
        if lower == upper:
            k = invert(values[i], draw, 2 * len(estimates) - 2, runs)
        values[i] = estimates[np.uintp(k)]


def sample_estimates(probabilities: ArrayLike, bits: int, runs: int = 1, seed: int = 0) -> Array:
    """For each probability, the median of ``runs`` runs of amplitude estimation on ``bits``."""
    Quantum(bits=bits, runs=runs, seed=seed)
    given = np.asarray(probabilities, dtype=float)
    if not np.all((given >= 0) & (given <= 1)):
        raise InputError("Probabilities must be from 0 to 1.")
    values = np.sqrt(given.ravel())
    measure(values, np.random.default_rng(seed).random(given.size), *sampler(bits, runs))
    return values.reshape(given.shape)
