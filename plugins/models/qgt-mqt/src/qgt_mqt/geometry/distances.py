"""Distances between atoms, and between geometries."""

from functools import cache

import numpy as np

from qgt_core import Array

CLOSEST_ATOMS = 0.05
NOISE = 0.004
"""Differences below this may be the rounding of a file."""

atom_pairs = cache(lambda atoms: np.triu_indices(atoms, 1))


def pair_distances(positions: Array) -> Array:
    """Distances (..., pairs) between the atoms of (..., atoms, 3), in np.triu_indices order."""
    i, j = atom_pairs(positions.shape[-2])
    return np.linalg.norm(positions[..., i, :] - positions[..., j, :], axis=-1)


def shape_coordinates(bohr: Array) -> Array:
    """Logarithms of distances: blind to the pose, and finer where atoms are close."""
    distances = pair_distances(bohr)
    return np.log(distances + 0.5) if distances.size else np.zeros((len(bohr), 1))


def shape_distances(geometries: Array, bohr: Array) -> Array:
    """How unlike one geometry each of a stack is."""
    return np.linalg.norm(shape_coordinates(geometries) - shape_coordinates(bohr[None]), axis=1)


def spread_out(candidates: Array, count: int, taken: Array) -> list[int]:
    """The indices of ``count`` candidates, each the farthest from ``taken`` and those before it."""
    from scipy.spatial import KDTree

    shapes, chosen = shape_coordinates(candidates), []
    gap = KDTree(shape_coordinates(taken)).query(shapes)[0]
    for _ in range(min(count, len(candidates))):
        chosen.append(int(gap.argmax()))
        gap = np.minimum(gap, np.linalg.norm(shapes - shapes[chosen[-1]], axis=1))
        gap[chosen[-1]] = -1
    return chosen


def spanning_tree(points: Array) -> tuple[Array, Array, Array]:
    """The ends and lengths of the edges of a minimum spanning tree, in linear memory."""
    distance, parent = np.full(len(points), np.inf), np.zeros(len(points), dtype=int)
    waiting, newest = np.ones(len(points), dtype=bool), 0
    for _ in range(len(points) - 1):
        waiting[newest] = False
        step = np.linalg.norm(points - points[newest], axis=1)
        closer = waiting & (step < distance)
        distance[closer], parent[closer] = step[closer], newest
        newest = int(np.where(waiting, distance, np.inf).argmin())
    return np.arange(1, len(points)), parent[1:], distance[1:]
