"""The search for atom positions with which run folders of format 1 were trained.

They store no layouts, so they predict as before only if graphs are laid out this way again. Its
result differs between processors. Lengths are in units of the spacing.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.sparse.csgraph import shortest_path

from qgt_braket.atoms.limits import AQUILA
from qgt_core import Array

_STARTS = 8
_TURNS = np.linspace(0, np.pi, 180, endpoint=False)
_TURNS_TRIED = 2
_SOFT_CORE = 0.1
_FAR = 4.0


class Search:
    """Edges are springs of length weight^(-1/6), other pairs repel, and walls hold all in."""

    def __init__(self, weights: Array, box: Array, row_gap: float) -> None:
        self.n, self.box, self.row_gap = len(weights), box, row_gap
        self.edges = weights > 0
        self.others = ~self.edges & ~np.eye(self.n, dtype=bool)
        self.lengths = np.where(self.edges, weights, 1.0) ** (-1 / 6)

    def _energy(self, points: Array, repulsion: float, walls: bool) -> tuple[float, Array]:
        offsets = points[:, None] - points
        squares = np.einsum("ijk,ijk->ij", offsets, offsets) + 1e-18
        distances = np.sqrt(squares)
        strain = self.edges * (distances / self.lengths - 1)
        push = repulsion * self.others / (squares + _SOFT_CORE) ** 3
        slopes = 2 * strain / (self.lengths * distances) - 6 * push / (squares + _SOFT_CORE)
        centred = points - points.mean(axis=0)
        outside = walls * (centred - np.clip(centred, -0.48 * self.box, 0.48 * self.box))
        forces = np.einsum("ij,ijk->ik", slopes, offsets) + 2 * (outside - outside.mean(axis=0))
        return (strain**2 + push).sum() / 2 + (outside**2).sum(), forces

    def _relax(
        self, points: Array, repulsion: float, walls: bool, rows: Array | None = None
    ) -> Array:
        """The nearest minimum. With ``rows``, each atom's row number, rows stay level and apart."""
        n = self.n
        heights: Array
        least: list[float | None]
        if rows is None:
            heights, start, least = np.eye(n), points[:, 1], [None] * n
        else:
            heights = 1.0 * (rows[:, None] > np.arange(rows.max()))
            start = np.diff(np.bincount(rows, points[:, 1]) / np.bincount(rows))
            least = [self.row_gap] * len(start)

        def unpack(free: Array) -> Array:
            return np.column_stack([free[:n], heights @ free[n:]])

        def energy(free: Array) -> tuple[float, Array]:
            value, forces = self._energy(unpack(free), repulsion, walls)
            return value, np.concatenate([forces[:, 0], forces[:, 1] @ heights])

        found = minimize(
            energy,
            np.concatenate([points[:, 0], start]),
            jac=True,
            method="L-BFGS-B",
            bounds=[(low, None) for low in [None] * n + least],
            options={"maxiter": 100, "ftol": 1e-10, "gtol": 1e-6},
        )
        return unpack(found.x)

    def _drawing(self, rng: np.random.Generator, noise: float) -> Array:
        """Positions whose distances follow those along the graph, by stress majorisation."""
        paths = shortest_path(self.edges * self.lengths)
        apart = np.isinf(paths)
        paths[apart] = _FAR + paths[~apart].max() / 2
        pull = np.divide(1, paths**2, out=np.zeros_like(paths), where=paths > 0)
        solve = np.linalg.pinv(np.diag(pull.sum(axis=1)) - pull, hermitian=True)
        centre = np.eye(self.n) - 1 / self.n
        values, vectors = np.linalg.eigh(-centre @ paths**2 @ centre / 2)
        points = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]))
        points = points + noise * rng.normal(size=points.shape)
        for _ in range(40):
            ratios = pull * paths / (np.linalg.norm(points[:, None] - points, axis=2) + 1e-12)
            points = solve @ (ratios.sum(axis=1)[:, None] * points - ratios @ points)
        return points

    def _levelled(self, points: Array, walls: bool) -> Iterator[Array]:
        """The drawing turned to where its atoms lie nearest to rows, then settled into them."""
        turned = (points @ [1, 1j]) * np.exp(1j * _TURNS)[:, None]
        order = np.argsort(turned.imag, axis=1)
        levels = np.take_along_axis(turned.imag, order, axis=1)
        rows, base = np.zeros_like(order), levels[:, 0]
        cost = np.zeros(len(_TURNS))
        for k in range(1, self.n):
            rise = levels[:, k] - base
            new = rise > 0.7 * self.row_gap
            cost += np.where(new, np.maximum(self.row_gap - rise, 0), rise) ** 2
            rows[:, k], base = rows[:, k - 1] + new, np.where(new, levels[:, k], base)
        for extent, side in zip((turned.real, turned.imag), self.box, strict=True):
            cost += np.maximum(np.ptp(extent, axis=1) - 0.96 * side, 0) ** 2
        for best in np.argsort(cost.round(6), kind="stable")[:_TURNS_TRIED]:
            start = np.column_stack([turned[best].real, turned[best].imag])
            yield self._relax(start, 1e-3, walls, rows[best, np.argsort(order[best])])

    def candidates(self) -> Iterator[Array]:
        """Arrangements that obey the row rule: several within the walls, then one without."""
        rng = np.random.default_rng(0)
        for start in range(_STARTS + 1):
            walls = start < _STARTS
            points = self._drawing(rng, 0.01 + 0.5 * start * walls)
            if walls and np.ptp(points, axis=0).max() > 0.96 * self.box.min():
                points = points + 0.1 * rng.normal(size=points.shape)  # Lets a chain buckle.
            yield from self._levelled(self._relax(points, 0.05, walls), walls)


def best_sites(weights: Array, spacing: float) -> Array | None:
    """The arrangement with the fewest wrong edges; of those, one that fits the device."""
    box, linked = np.array([AQUILA.width, AQUILA.height]), weights > 0
    typical = weights[linked].mean() if linked.any() else 1.0
    best, best_score = None, (np.inf, True, np.inf)
    for points in Search(weights, box / spacing, (AQUILA.row_gap + 0.1) / spacing).candidates():
        sites = ((points - points.min(axis=0)) * spacing).round(2)
        apart = np.linalg.norm(sites[:, None] - sites, axis=2) + np.diag([np.inf] * len(sites))
        if not apart.min():
            continue
        couplings = (spacing / apart) ** 6
        wrong = np.where(linked, couplings < weights / 2, couplings >= typical / 4).sum()
        misfit = bool((sites > box).any() or apart.min() < AQUILA.distance)
        if (score := (wrong, misfit, np.abs(couplings - weights).max())) < best_score:
            best, best_score = sites, score
        if score < (0, False, 0.15):
            break
    return best
