"""Platt's sigmoid, P(y = 1 | f) = 1 / (1 + exp(-(a f + b))), fitted to many columns at once."""

import numpy as np

from qgt_core import Array

_MOST_STEPS = 50
_LONGEST_STEP = 3.0
_LEAST_SLOPE = 1e-3  # In log odds for each standard deviation of the scores.
_SETTLED = 1e-2  # Newton's method then has about the square of this left to go.


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), without overflow."""
    return 0.5 + 0.5 * np.tanh(x / 2)


def fit_sigmoids(scores: Array, signs: Array) -> tuple[Array, Array]:
    """Fit each row of the (fits, graphs) held-out scores to the graphs' signs.

    Returns (fits, 2) slopes and offsets, and (fits,) mean log losses as shares of the loss of
    always giving the class's frequency. Targets are smoothed as Platt proposed, so a perfect
    separation still has a finite slope. A slope stays positive, so that probabilities rank graphs
    as the scores do even where too few held-out graphs confirm it.
    """
    positives, negatives = np.count_nonzero(signs > 0), np.count_nonzero(signs < 0)
    target = np.where(signs > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    share = target.mean()
    prior = np.log(share / (1 - share))
    centre, spread = scores.mean(axis=1), scores.std(axis=1)
    spread[spread < 1e-12] = np.inf
    x = (scores - centre[:, None]) / spread[:, None]
    x[x @ target <= 0] = 0  # The loss is convex, so the best slope of these rows is 0.
    slope, offset, squares = np.zeros(len(x)), np.full(len(x), prior), x * x
    for _ in range(_MOST_STEPS):
        p = sigmoid(slope[:, None] * x + offset[:, None])
        error, weight = target - p, p - p * p
        g_slope, g_offset = np.einsum("ij,ij->i", error, x), error.sum(axis=1)
        h_slope = np.einsum("ij,ij->i", weight, squares) + 1e-9
        h_both, h_offset = np.einsum("ij,ij->i", weight, x), weight.sum(axis=1) + 1e-9
        step = np.array(
            [h_offset * g_slope - h_both * g_offset, h_slope * g_offset - h_both * g_slope]
        ) / (h_slope * h_offset - h_both**2)
        length = np.abs(step).max(axis=0)
        step /= np.maximum(1, length / np.maximum(_LONGEST_STEP, slope))
        slope, offset = slope + step[0], offset + step[1]
        if length.max() < _SETTLED:
            break
    odds = slope[:, None] * x + offset[:, None]
    losses = (np.logaddexp(0, odds) - target * odds).mean(axis=1)
    unskilled = np.logaddexp(0, prior) - share * prior
    slope = np.maximum(slope, _LEAST_SLOPE) / spread
    return np.stack([slope, offset - slope * centre], axis=1), losses / unskilled
