"""One pose for every geometry."""

import numpy as np

from qgt_core import Array
from qgt_mqt.geometry.distances import NOISE, shape_coordinates

_TIE_BREAK = 1e-7
_NO_TURN = 1e-12


def pattern(size: int) -> Array:
    """Fixed numbers with no symmetry."""
    return np.sin(np.arange(1.0, size + 1) ** 2)


def with_fixed_signs(rows: Array) -> Array:
    """Each row or its negative, whichever sign it came with."""
    return rows * np.where(rows @ pattern(rows.shape[1]) < 0, -1, 1)[:, None]


def principal_axes(points: Array) -> Array:
    """Orthonormal rows along which the points spread, the widest first."""
    return with_fixed_signs(np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2])


def thinnest_axis(thickness: Array) -> int:
    """0 if all frames are linear, 1 if all are planar, else 2; from their singular values."""
    return max(0, int(np.count_nonzero(thickness.max(axis=0) > NOISE)) - 1)


def centre(bohr: Array, weights: Array) -> Array:
    return bohr - (weights @ bohr)[..., None, :] / weights.sum()


def choose_target(bohr: Array, weights: Array) -> Array:
    """A frame near the middle of the set that is no flatter than the others, on its own axes."""
    centred = centre(bohr, weights)
    thickness = np.linalg.svd(centred, compute_uv=False)
    thinnest = thickness[:, thinnest_axis(thickness)]
    shapes = shape_coordinates(centred)
    distance = np.linalg.norm(shapes - (shapes.max(axis=0) + shapes.min(axis=0)) / 2, axis=1)
    frame = centred[np.where(thinnest >= thinnest.max() / 2, distance.round(4), np.inf).argmin()]
    frame = with_fixed_signs(np.linalg.svd(frame)[2] @ frame.T).T
    # A linear or flat target would leave the turn about it open; the pattern settles that.
    return frame + _TIE_BREAK * pattern(frame.size).reshape(frame.shape)


def turns(centred: Array, target: Array, weights: Array) -> Array:
    """For each frame, the rotation or reflection Q that brings ``frame @ Q`` onto the target."""
    left, _, right = np.linalg.svd(centred.swapaxes(-1, -2) @ (weights[:, None] * target))
    return left @ right


def align(bohr: Array, target: Array, weights: Array) -> Array:
    """Each frame moved, turned and, if that fits better, mirrored onto the target."""
    centred = centre(bohr, weights)
    return centred @ turns(centred, target, weights)


def through_alignment(gradient: Array, aligned: Array, target: Array) -> Array:
    """The gradient of a function of Y = X Q by X, where Q is the best turn of X onto T.

    Q keeps O = Y^T T symmetric. A change of X therefore turns Y too, which adds 2 T L^T to the
    gradient G by Y, where L O + O L = (Y^T G - G^T Y) / 2. The result is in the axes of Y.
    This serves atoms, and also orbitals that are aligned to others.
    """
    sizes, axes = np.linalg.eigh(aligned.T @ target)
    torque, sums = axes.T @ aligned.T @ gradient @ axes, sizes + sizes[:, None]
    response = (torque - torque.T) / np.where(sums > _NO_TURN, sums, np.inf)
    return gradient + target @ axes @ response.T @ axes.T
