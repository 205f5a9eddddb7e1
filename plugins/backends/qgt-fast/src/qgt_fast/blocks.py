"""What the methods share about 3 x 3 blocks of correlators. Arrays lead with an axis of heads."""

import numpy as np

from qgt_core import Array

IDENTITY = np.eye(3).ravel()

SPIN_RATE = np.array([[0.0, 0, 0], [0, 0, -2], [0, 2, 0]])
"""Gives a spin's derivative by the last mixer's angle; PAIR_RATE gives a flat block's."""
PAIR_RATE = np.kron(SPIN_RATE, np.eye(3)) + np.kron(np.eye(3), SPIN_RATE)


def last_mixer(angles: Array) -> Array:
    """For each angle, the 3 x 3 rotation that the mixer applies to spins."""
    frames, turn = np.zeros((len(angles), 3, 3)), np.exp(2j * angles)
    frames[:, 0, 0], frames[:, 1, 2], frames[:, 2, 1] = 1, -turn.imag, turn.imag
    frames[:, 1, 1] = frames[:, 2, 2] = turn.real
    return frames


def on_pairs(frames: Array) -> Array:
    """The 9 x 9 map between flat blocks that applies a 3 x 3 frame to both nodes."""
    return (frames[:, :, None, :, None] * frames[:, None, :, None, :]).reshape(-1, 9, 9)


def symmetric(cotangent: Array) -> Array:
    """The whole weight of each pair's block, which stands in the values twice."""
    return cotangent + cotangent.transpose(0, 2, 1, 4, 3)


def products(spins: Array) -> Array:
    """The (heads, n, n, 3, 3) correlators of independent (heads, n, 3) spins."""
    heads, n = spins.shape[:2]
    right = np.zeros((heads, 3, n, 3, 3), spins.dtype)
    for axis in range(3):
        right[:, axis, :, axis] = spins
    # As a matrix product it is several times quicker than broadcasting over axes of length 3.
    return (spins @ right.reshape(heads, 3, -1)).reshape(heads, n, n, 3, 3)


def through_products(weights: Array, spins: Array) -> Array:
    """The cotangent of the spins, from :func:`symmetric` weights on their :func:`products`."""
    heads, n = spins.shape[:2]
    both = spins.swapaxes(1, 2).astype(weights.dtype) @ weights.reshape(heads, n, -1)
    return np.einsum("hajab->hjb", both.reshape(heads, 3, n, 3, 3))
