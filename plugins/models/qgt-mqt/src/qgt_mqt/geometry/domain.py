"""The region of geometries that a model covers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qgt_core import Array
from qgt_mqt.geometry.alignment import align, choose_target, principal_axes, thinnest_axis
from qgt_mqt.geometry.distances import (
    CLOSEST_ATOMS,
    NOISE,
    pair_distances,
    shape_coordinates,
    spanning_tree,
    spread_out,
)

_CANDIDATES = 16  # Random geometries drawn for each one that is kept.
_JITTER = 0.25  # Of the gap between frames.
_JITTER_RANGE = (0.01, 0.08)
_OVERSHOOT = 0.03
_EXTRAPOLATION = 0.1


def _flat_waypoint(frames: Array) -> Array:
    """The planar or linear geometry that the frames step over, if they seem to.

    Mirroring folds a scan through such a geometry, which would leave it beyond the last frame.
    """
    left, thickness, right = np.linalg.svd(frames, full_matrices=False)
    axis = thinnest_axis(thickness)
    relative = thickness[:, axis] / thickness[:, 0].clip(NOISE)
    flattest = relative.argmin()
    widest_gap = spanning_tree(frames.reshape(len(frames), -1))[2].max(initial=0)
    within_a_step = NOISE < 2 * thickness[flattest, axis] < 1.1 * widest_gap
    if not within_a_step or relative[flattest] > 0.4 * relative.max():
        return frames[:0]
    return (left[..., :axis] * thickness[:, None, :axis] @ right[:, :axis])[[flattest]]


def _held_like(frames: Array, geometry: Array) -> Array:
    """The nearest geometry that keeps the distances in which all frames agree.

    The straight line between two angles would shorten the bonds.
    """
    from scipy.optimize import least_squares

    distances = pair_distances(frames)
    held = np.ptp(distances, axis=0) < NOISE

    def misfit(flat: Array) -> Array:
        stretch = (pair_distances(flat.reshape(-1, 3)) - distances[0])[held]
        return np.concatenate([stretch, 0.01 * (flat - geometry.ravel())])

    return least_squares(misfit, geometry.ravel()).x.reshape(-1, 3)


def _curved_waypoint(frames: Array) -> Array:
    """Halfway between just two frames, if that is off their line. Three show the curve itself."""
    if len(frames) != 2:
        return frames[:0]
    lengths = pair_distances(frames)
    if not (np.ptp(lengths, axis=0) < NOISE).any():
        return frames[:0]
    middle = _held_like(frames, frames.mean(axis=0))
    moved = np.abs(pair_distances(middle) - pair_distances(frames.mean(axis=0))).max()
    return middle[None] if moved > NOISE else frames[:0]


@dataclass(frozen=True)
class Domain:
    """The pose and extent of a set of frames.

    Attributes:
        weights: Each atom's weight in the alignment.
        target: The geometry that all others are aligned to.
        frames: The user's distinct frames, aligned and sorted.
        anchors: Those, and any geometry that they imply on the way between them.
        axes: Orthonormal displacements (dimension, 3 atoms) along which the anchors differ.
        added: Further training geometries between the anchors.
    """

    weights: Array
    target: Array
    frames: Array
    anchors: Array
    axes: Array
    added: Array

    @classmethod
    def around(cls, bohr: Array, numbers: tuple[int, ...]) -> "Domain":
        """The domain of these frames, whatever their order and poses."""
        weights = np.array(numbers, dtype=float)
        distinct = bohr[np.unique(shape_coordinates(bohr).round(6), axis=0, return_index=True)[1]]
        target = choose_target(distinct, weights)
        frames = align(distinct, target, weights)
        anchors = np.concatenate([frames, _flat_waypoint(frames), _curved_waypoint(frames)])
        anchors = align(anchors, target, weights)
        shifts = (anchors - anchors.mean(axis=0)).reshape(len(anchors), -1)
        axes = principal_axes(shifts)
        used = np.abs(shifts @ axes.T).max(axis=0) > NOISE
        return cls(weights, target, frames, anchors, axes[used], frames[:0])

    @property
    def dimension(self) -> int:
        """How many independent displacements the frames span."""
        return len(self.axes)

    @property
    def geometries(self) -> Array:
        """Every training geometry."""
        return np.concatenate([self.frames, self.added])

    @property
    def reference(self) -> Array:
        """The frame at which the orbitals are fixed."""
        return self.frames[np.linalg.norm(self.frames - self.target, axis=(1, 2)).argmin()]

    def align(self, bohr: Array) -> Array:
        """The frames in the pose of the target."""
        return align(bohr, self.target, self.weights)

    def coordinates(self, aligned: Array) -> Array:
        """Positions (frames, dimension) along the axes."""
        return (aligned - self.anchors.mean(axis=0)).reshape(len(aligned), -1) @ self.axes.T

    def positions(self, coordinates: Array) -> Array:
        """The aligned geometries at these coordinates."""
        shifts = (coordinates @ self.axes).reshape(len(coordinates), *self.target.shape)
        return self.anchors.mean(axis=0) + shifts

    def inputs(self, aligned: Array) -> Array:
        """What the network sees: no direction it was not trained on, and nothing far beyond."""
        seen = self.coordinates(self.geometries)
        margin = _EXTRAPOLATION * np.ptp(seen, axis=0)
        low, high = seen.min(axis=0) - margin, seen.max(axis=0) + margin
        return self.positions(self.coordinates(aligned).clip(low, high))

    def along(self, count: int) -> Array:
        """``count`` geometries, evenly spaced on the shortest paths that join the frames."""
        if not self.dimension:
            return self.frames[:1]
        start, end, lengths = spanning_tree(self.coordinates(self.anchors))
        ends = lengths.cumsum()
        places = (np.arange(count) + 0.5) * ends[-1] / count
        edge = np.searchsorted(ends, places)
        share = ((ends[edge] - places) / lengths[edge])[:, None, None]
        lines = share * self.anchors[start[edge]] + (1 - share) * self.anchors[end[edge]]
        return np.array([_held_like(self.frames, geometry) for geometry in lines])

    def between(self, count: int, rng: np.random.Generator) -> Array:
        """Up to ``count`` random geometries among neighbouring frames, and just beyond them."""
        from scipy.spatial import KDTree

        if not self.dimension or not count:
            return self.frames[:0]
        points = self.coordinates(self.anchors)
        start, end, lengths = spanning_tree(points)
        edge = rng.choice(len(start), count, p=lengths / lengths.sum())
        along = rng.uniform(size=(count, 1))
        drawn = along * points[start[edge]] + (1 - along) * points[end[edge]]

        # Half stay on the tree, which bridges every gap. Half fill the room between its branches.
        inner = count // 2
        nearest = min(len(points), 2**self.dimension + 2 * self.dimension, 32)
        near = KDTree(points).query(drawn[:inner], nearest)[1]
        shares = rng.dirichlet(np.full(nearest, 1.5 / nearest), inner)
        drawn[:inner] = np.einsum("cn,cnk->ck", shares, points[near])

        drawn *= 1 + _OVERSHOOT * rng.uniform(size=(count, 1))
        jitter = np.clip(_JITTER * lengths[edge, None], *_JITTER_RANGE)
        geometries = self.positions(drawn + jitter * rng.standard_normal(drawn.shape))
        closest = np.maximum(0.9 * pair_distances(self.anchors).min(axis=0), CLOSEST_ATOMS)
        return geometries[(pair_distances(geometries) > closest).all(axis=1)]

    def within(self, count: int, rng: np.random.Generator) -> Array:
        """Up to ``count`` random geometries in the training range, near the frames or not."""
        if not self.dimension:
            return self.frames[:0]
        points = self.coordinates(self.geometries)
        ends = points[rng.integers(len(points), size=(2, count // 2))]
        across = self.positions(
            ends[0] + rng.uniform(-0.2, 1.2, (count // 2, 1)) * (ends[1] - ends[0])
        )
        found = self.align(np.concatenate([self.between(count - count // 2, rng), across]))
        return found[~self.outside(found) & (pair_distances(found) > CLOSEST_ATOMS).all(axis=1)]

    def filled(self, count: int, rng: np.random.Generator) -> "Domain":
        """The domain with ``count`` added geometries, each put in the widest remaining gap."""
        candidates = self.between(_CANDIDATES * count, rng)
        if not len(candidates):
            return self
        return replace(self, added=candidates[spread_out(candidates, count, self.frames)])

    def aside(self, aligned: Array) -> Array:
        """How far each geometry is displaced in directions that the frames never were."""
        return np.abs(aligned - self.positions(self.coordinates(aligned))).max(axis=(1, 2))

    def outside(self, aligned: Array) -> Array:
        """Whether each geometry lies outside the training range.

        It does if it is displaced in a direction that the frames never were. On a straight scan
        it does beyond the end frames. Otherwise it does if two atoms are nearer or farther than
        in all training geometries, or if none of those is close to it.
        """
        aside = self.aside(aligned) > 5 * NOISE
        if self.dimension <= 1:
            return aside | _beyond(self.coordinates(aligned), self.coordinates(self.anchors))
        spacing, extremes = self._extent
        remote = self.remoteness(shape_coordinates(aligned)) > 3 * spacing
        return aside | remote | _beyond(pair_distances(aligned), extremes)

    def remoteness(self, shapes: Array) -> Array:
        """The distance from each of these shapes to the nearest of a training geometry."""
        return self._shapes.query(shapes)[0]

    @cached_property
    def sorted_shapes(self) -> Array:
        """The training geometries in coordinates that are blind to the labelling."""
        return np.sort(shape_coordinates(self.geometries))

    @cached_property
    def _shapes(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(shape_coordinates(self.geometries))

    @cached_property
    def _extent(self) -> tuple[float, Array]:
        """The widest spacing of the training shapes, and each distance's extremes."""
        lengths = pair_distances(self.geometries)
        spacing = self._shapes.query(self._shapes.data, 2)[0][:, 1].max()
        return spacing, np.array([lengths.min(axis=0), lengths.max(axis=0)])


def _beyond(values: Array, seen: Array) -> Array:
    return ((values < seen.min(axis=0) - NOISE) | (values > seen.max(axis=0) + NOISE)).any(axis=1)
