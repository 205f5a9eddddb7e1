"""Shot noise without a state to sample.

A Pauli word with expectation v gives +1 with probability (1 + v) / 2, so its mean over N shots is
2 Binomial(N, (1 + v) / 2) / N - 1. Drawing that gives each word exactly the distribution that a
device gives it. But a device reads many words from the same shots, so their errors are
correlated, and here they are independent.
"""

import numpy as np

from qgt_core import Array, Correlators, Result

LEFT_OUT = "correlations between the errors of Pauli words that are read from the same shots"


def labelled(result: Result) -> Result:
    """The result, saying that its noise is emulated and what that leaves out."""
    result.method += ", emulated shots"
    result.details["left_out"] = LEFT_OUT
    return result


def draw(exact: Array, shots: int | Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The means of ``shots`` outcomes of words with these expectations, and standard errors."""
    chances = np.clip((1 + exact.astype(float)) / 2, 0, 1)
    means = 2 * rng.binomial(shots, chances) / shots - 1
    errors = np.sqrt((1 - means**2) / np.maximum(shots - 1, 1))
    return means.astype(exact.dtype), errors.astype(exact.dtype)


def draw_correlators(
    exact: Array, observable: Correlators, n: int, shots: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """:func:`draw` for (rows, ..., 3, 3) correlators. C[i, j] and C[j, i] are one measurement.

    An entry is seen in every setting that gives its two qubits its two axes.
    """
    i, j = observable.listed_pairs(n).T
    low, high, turned = np.minimum(i, j), np.maximum(i, j), (i > j)[:, None, None]
    _, first, which = np.unique(low * n + high, return_index=True, return_inverse=True)
    blocks = exact.reshape(len(exact), -1, 3, 3)[:, first]
    blocks = np.where(turned[first], blocks.swapaxes(2, 3), blocks)
    seen, rows = np.zeros((len(first), 3, 3), int), np.arange(len(first))
    for setting in observable.settings(n):
        axes = np.frombuffer(setting.encode(), np.uint8) - ord("X")
        seen[rows, axes[low[first]], axes[high[first]]] += shots
    values, errors = (
        np.where(turned, part[:, which].swapaxes(2, 3), part[:, which])
        for part in draw(blocks, np.maximum(seen, 1), rng)
    )
    values[:, i == j], errors[:, i == j] = np.eye(3), 0
    return values.reshape(exact.shape), errors.reshape(exact.shape)
