"""The search for atom positions. Lengths are in units of the spacing.

It draws the graph, then swings one branch at a time and lets the atoms settle, which folds a
molecule into the device's area. Each promising drawing is pressed into rows, as the device
demands. As in ``forces``, all arithmetic is the same on every processor.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components, shortest_path

from qgt_braket.atoms.register.forces import settle, untangle
from qgt_core import Array

_FAR = 4.0
_CLEARANCE = 1.38
_MOST_SWINGS, _SWINGS_PER_DRAWING = 400, 80
_PAIRS_SWUNG = 400 * 30**2
_NO_ROWS = np.empty(0, dtype=np.int64)


def canonical_order(weights: Array) -> Array:
    """A node order that follows from the graph's shape and not from its numbering.

    Nodes are ranked by what they see at each distance; a tie is broken and the ranking repeated.
    """
    n = len(weights)
    hops = np.minimum(shortest_path(weights > 0, unweighted=True), n)
    kinds = np.unique(hops + 1j * weights, return_inverse=True)[1].reshape(n, n)
    ranks = np.zeros(n, dtype=int)
    while ranks.max() < n - 1:
        views = np.column_stack([ranks, np.sort(kinds * (n + 1) + ranks, axis=1)])
        refined = np.unique(views, axis=0, return_inverse=True)[1].ravel()
        if refined.max() == ranks.max():
            first = np.argmax(refined == np.argmax(np.bincount(refined) > 1))
            refined += (refined >= refined[first]) & (np.arange(n) != first)
        ranks = refined
    return np.argsort(ranks)


def _sixth_root(values: Array | float) -> Array:
    """Rounded, because the last bit of a power differs between processors."""
    return np.round(np.power(values, 1 / 6), 6).clip(1e-3, 1e3)


class Search:
    """Layouts of one graph inside ``box``, in rows at least ``gap`` apart."""

    def __init__(self, weights: Array, box: Array, gap: float) -> None:
        self.n, self.box, self.gap = len(weights), box, gap
        self.edges, linked = np.argwhere(weights), weights > 0
        self.lengths = np.where(linked, 1 / _sixth_root(weights), 0.0)
        typical = math.fsum(weights[linked]) / len(self.edges) if linked.any() else 1.0
        self.clearance = float(_CLEARANCE / _sixth_root(typical))
        self.rate = 0.6 / (linked.sum(axis=1).max() + 4)
        self.paths = shortest_path(self.lengths, method="D")
        apart = np.isinf(self.paths)
        self.paths[apart] = _FAR + self.paths[~apart].max() / 2
        self.parts = connected_components(linked)[1]
        self.random = np.random.RandomState(0)  # Its stream is frozen, unlike Generator's.

    def _settle(
        self,
        points: Array,
        steps: int,
        repulsion: float,
        banding: float = 0.0,
        rows: Array = _NO_ROWS,
    ) -> float:
        fixed = self.lengths, self.clearance, self.box, self.gap, self.rate
        strain: float = settle(points, *fixed, steps, repulsion, banding, rows)
        return strain

    def _centred(self, points: Array) -> Array:
        """In the middle of the box, and squeezed where it is too large."""
        low, high = points.min(axis=0), points.max(axis=0)
        squeeze = self.box / np.maximum(high - low, self.box)
        return (points - (low + high) / 2) * squeeze + self.box / 2

    def _drawing(self) -> Array:
        points = self.random.random_sample((self.n, 2))
        untangle(points, self.paths, self.random.permutation(self.n**2))
        return points

    def _turned(self, points: Array, about: Array) -> Array:
        """Turned by a random angle, and mirrored half of the time."""
        u, v, mirror = self.random.random_sample(3) - 0.5
        radius = math.sqrt(u * u + v * v)
        x, y = (points - about).T * [[1], [math.copysign(1, mirror)]]
        return about + np.column_stack([u * x - v * y, v * x + u * y]) / radius

    def _swung(self, points: Array) -> Array:
        """With the branch behind one edge turned, or one component moved, or the whole turned."""
        points, choice = points.copy(), self.random.random_sample()
        if choice < 0.15 or not len(self.edges):
            return self._turned(points, points[0])
        if choice < 0.3 and self.parts.any():
            part = self.parts == self.random.randint(self.parts.max() + 1)
            low, high = points.min(axis=0), points.max(axis=0)
            shift = low + (high - low) * self.random.random_sample(2) - points[part][0]
            points[part] += shift
            return points
        root, tip = self.edges[self.random.randint(len(self.edges))]
        branch = self.paths[tip] < self.paths[root]
        points[branch] = self._turned(points[branch], points[root])
        return points

    def _in_rows(self, points: Array) -> tuple[Array, float]:
        points = points.copy()
        self._settle(points, 80, 0.03, banding=2.0)
        order = np.argsort(points[:, 1], kind="stable")
        rows, base = np.zeros(self.n, dtype=np.int64), -math.inf
        count = -1
        for atom, height in zip(order.tolist(), points[order, 1].tolist(), strict=True):
            if height - base > 0.6 * self.gap:
                count, base = count + 1, height
            rows[atom] = count
        return points, self._settle(points, 120, 0.003, rows=rows)

    def candidates(self) -> Iterator[Array | None]:
        """For each swing, an arrangement in rows, or None if it was not worth making."""
        best = math.inf
        for swing in range(min(_MOST_SWINGS, max(4, _PAIRS_SWUNG // self.n**2))):
            if swing % _SWINGS_PER_DRAWING == 0:
                points, strain = self._drawing(), math.inf
            trial = self._centred(self._swung(points) if swing else points)
            found = self._settle(trial, 60, 0.05)
            if found < strain + 0.02 * self.random.random_sample():
                points, strain = trial, found
            if found < best + 0.002:
                in_rows, found = self._in_rows(trial)
                best = min(best, found)
                yield in_rows
            else:
                yield None
