"""What the methods share about 3 x 3 blocks of correlators. Arrays lead with an axis of heads."""

import math

import numpy as np

from qgt_core import Array, Correlators, Observable, Spins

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


def summed(cotangent: Array, places: Array, count: int) -> Array:
    """The cotangent of an array with ``count`` items, from that of ``array[:, places]``."""
    from scipy.sparse import csc_array

    heads, size, *rest = cotangent.shape
    scatter = csc_array((np.ones(size), places, np.arange(size + 1)), (count, size))
    flat = cotangent.reshape(heads, size, math.prod(rest))
    return np.array([scatter @ own for own in flat]).reshape(heads, count, *rest)


def spin_axes(spins: Spins) -> Array:
    """The (3, axes) matrix that picks the wanted axes of a spin."""
    return np.eye(3)[:, ["XYZ".index(axis) for axis in spins.axes]]


def chosen(observable: Observable, correlators: Array, spins: Array) -> Array:
    """The values of Correlators or Spins, from all correlators, less C[i, i], and all spins."""
    if isinstance(observable, Spins):
        return spins @ spin_axes(observable)
    assert isinstance(observable, Correlators)
    nodes = np.arange(spins.shape[1])
    correlators[:, nodes, nodes] = np.eye(3)
    return correlators if observable.pairs is None else correlators[:, *observable.pairs.T]


def scattered(cotangent: Array, pairs: Array, n: int) -> Array:
    """The cotangent of all correlators, from that of some pairs."""
    found = np.zeros((n, n, len(cotangent), 3, 3))
    np.add.at(found, tuple(pairs.T), cotangent.swapaxes(0, 1))
    return found.transpose(2, 0, 1, 3, 4)


def unchosen(observable: Observable, cotangent: Array, n: int) -> tuple[Array, Array]:
    """The cotangents of the two arrays that :func:`chosen` reads."""
    on_pairs: Array = np.zeros((len(cotangent), n, n, 3, 3))
    if isinstance(observable, Spins):
        return on_pairs, cotangent @ spin_axes(observable).T
    assert isinstance(observable, Correlators)
    if observable.pairs is None:
        on_pairs[...] = cotangent
    else:
        on_pairs = scattered(cotangent, observable.pairs, n)
    on_pairs[:, range(n), range(n)] = 0
    return on_pairs, np.zeros((len(cotangent), n, 3))
