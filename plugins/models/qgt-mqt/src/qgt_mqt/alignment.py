"""One pose for every geometry. Lengths are in Bohr; stacks have shape (frames, atoms, 3)."""

import numpy as np

from qgt_core import Array
from qgt_mqt.molecule import pair_distances

NOISE = 0.004
"""Differences below this may be the rounding of a file."""

_TIE_BREAK = 1e-7


def shape_coordinates(bohr: Array) -> Array:
    """Logarithms of distances: blind to the pose, and finer where atoms are close."""
    distances = pair_distances(bohr)
    return np.log(distances + 0.5) if distances.size else np.zeros((len(bohr), 1))


def _pattern(size: int) -> Array:
    """Fixed numbers with no symmetry."""
    return np.sin(np.arange(1.0, size + 1) ** 2)


def with_fixed_signs(rows: Array) -> Array:
    """Each row or its negative, whichever sign it came with."""
    return rows * np.where(rows @ _pattern(rows.shape[1]) < 0, -1, 1)[:, None]


def principal_axes(points: Array) -> Array:
    """Orthonormal rows along which the points spread, the widest first."""
    return with_fixed_signs(np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2])


def thinnest_axis(thickness: Array) -> int:
    """0 if all frames are linear, 1 if all are planar, else 2; from their singular values."""
    return max(0, int(np.count_nonzero(thickness.max(axis=0) > NOISE)) - 1)


def _centred(bohr: Array, weights: Array) -> Array:
    return bohr - np.average(bohr, axis=-2, weights=weights, keepdims=True)


def choose_target(bohr: Array, weights: Array) -> Array:
    """A frame near the middle of the set that is no flatter than the others, on its own axes."""
    centred = _centred(bohr, weights)
    thickness = np.linalg.svd(centred, compute_uv=False)
    thinnest = thickness[:, thinnest_axis(thickness)]
    shapes = shape_coordinates(centred)
    distance = np.linalg.norm(shapes - (shapes.max(axis=0) + shapes.min(axis=0)) / 2, axis=1)
    frame = centred[np.where(thinnest >= thinnest.max() / 2, distance.round(4), np.inf).argmin()]
    frame = with_fixed_signs(np.linalg.svd(frame)[2] @ frame.T).T
    # A linear or flat target would leave the turn about it open; the pattern settles that.
    return frame + _TIE_BREAK * _pattern(frame.size).reshape(frame.shape)


def align(bohr: Array, target: Array, weights: Array) -> Array:
    """Each frame moved, turned and, if that fits better, mirrored onto the target."""
    centred = _centred(bohr, weights)
    left, _, right = np.linalg.svd(centred.swapaxes(-1, -2) @ (weights[:, None] * target))
    return centred @ left @ right
