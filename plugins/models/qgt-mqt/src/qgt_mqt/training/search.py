"""Stage three: find where the span is worst, add the exact states there, and repeat.

A round estimates the error at many geometries, climbs from the worst of them, and solves exactly
at the summits and at geometries spread over the whole range. Each error is measured before the
span learns from it, and the last round's largest is the one reported.
"""

from dataclasses import dataclass

import numpy as np

from qgt_core import Array, InputError, Progress
from qgt_core.runs.checkpoints import Checkpoint
from qgt_mqt.chemistry.casscf.space import CasscfSpace, mean_energy
from qgt_mqt.chemistry.casscf.survey import descend, rival_minima
from qgt_mqt.chemistry.hamiltonians import ExactSolver
from qgt_mqt.chemistry.orbitals import Gauge, Solution
from qgt_mqt.geometry.distances import CLOSEST_ATOMS, pair_distances, spread_out
from qgt_mqt.geometry.domain import Domain
from qgt_mqt.settings import Settings
from qgt_mqt.surface.point import Point
from qgt_mqt.surface.span import Span

# A force's error goes with the root of the energy's, so the search aims far below the tolerance.
_MARGIN = 1000
_ACTIVE_MARGIN = 50  # Each check of an active space optimises orbitals, which takes far longer.
_SETTLED = 1e-5  # Hartree for each mHa of tolerance. Smaller errors start no new round.
_ROOMY_SPAN = 160  # From this many states on, a margin of 2 has to do.
_LARGEST_SPAN = 400
_MOST_ROUNDS = 60
_NEARBY_LEVEL = 0.03  # Hartree; a level this close could cross the wanted ones between checks.
_SAME_MINIMUM = 2e-6  # Hartree
_SIDEWAYS = 0.1  # Bohr
_CLIMBS = (0.1, 0.04, 0.015)  # Steps, as shares of the range.
_CLIMBERS = 3


@dataclass
class Search:
    """The span and the orbitals so far.

    Attributes:
        sideways: Whether to try small displacements that the frames never made, as vibrations do.
        worst: The largest error, in Hartree, at the last round's geometries.
        shortfall: That, over the largest plain estimate there.
    """

    domain: Domain
    gauge: Gauge
    span: Span
    settings: Settings
    sideways: bool
    worst: float = 0.0
    shortfall: float = 1.0

    @property
    def _goal(self) -> float:
        margin = _MARGIN if self.gauge.kind == "all" else _ACTIVE_MARGIN
        return 1e-3 * self.settings.tolerance / (margin if len(self.span) < _ROOMY_SPAN else 2)

    @property
    def _residual(self) -> float:
        """To which exact states are converged."""
        return self._goal**0.5 / 30

    def _point(self, aligned: Array) -> Point:
        span = self.span
        return Point(self.gauge, lambda _: span, aligned, self.settings.states)

    def _estimates(self, geometries: Array) -> Array:
        return np.array([self._point(geometry).errors.max() for geometry in geometries])

    def _candidates(self, wanted: int, rng: np.random.Generator) -> Array:
        """Geometries spread over the training range, its edges among them."""
        domain = self.domain
        pool = np.concatenate([domain.frames, domain.within(8 * wanted, rng)])
        found = pool[spread_out(pool, wanted, pool[rng.integers(len(pool))][None])]
        if not self.sideways:
            return found
        moved = found[np.arange(0, max(wanted // 4, len(found)), 2) % len(found)]
        shifts = rng.normal(size=moved.shape)
        sizes = np.minimum(_SIDEWAYS, pair_distances(moved).min(axis=1) / 10)
        moved = moved + shifts * (sizes / np.linalg.norm(shifts, axis=(1, 2)))[:, None, None]
        return np.concatenate([found, domain.align(moved)])

    def _climbed(self, geometry: Array, error: float, rng: np.random.Generator) -> Array:
        """A geometry nearby where the estimated error is larger, if there is one."""
        domain = self.domain
        extent = np.ptp(domain.coordinates(domain.anchors), axis=0)
        for share in _CLIMBS if domain.dimension else ():
            moves = share * extent * rng.normal(size=(domain.dimension, domain.dimension))
            trials = domain.positions(domain.coordinates(geometry[None]) + [*moves, *-moves][:12])
            trials = domain.align(trials[pair_distances(trials).min(axis=1) > CLOSEST_ATOMS])
            trials = trials[~domain.outside(trials)] if len(trials) else trials
            if len(trials) and (errors := self._estimates(trials)).max() > error:
                geometry, error = trials[errors.argmax()], errors.max()
        return geometry

    def _exact_casscf(self, own: Solution, rng: np.random.Generator | None) -> Solution:
        """CASSCF with exact CI where the model gave ``own``. A lower minimum becomes a new branch.

        With ``rng`` it also starts afresh: a check that shared the model's orbitals would prove
        nothing about them.
        """
        space = self.gauge
        assert isinstance(space, CasscfSpace)
        atomic, levels = own.orbitals.atomic, self.settings.states
        solver = ExactSolver(self.span.sector)
        exact = space.solve(atomic.bohr, solver, levels, self._residual)
        to_beat = mean_energy(exact) - max(self._goal, _SAME_MINIMUM)
        rivals = []
        if rng is not None and self.settings.orbitals == "casscf":
            rivals += rival_minima(space, atomic, levels, rng)
        if mean_energy(own) < to_beat:
            rivals.append(descend(atomic, atomic.movable(own.orbitals.coefficients), levels))
        best = min(rivals, key=lambda minimum: minimum.energy, default=None)
        if best is None or best.energy > to_beat:
            return exact
        branch = space.branches[space.nearest(atomic.bohr)[0]]
        self.gauge = space.with_minimum(atomic.bohr, best.movable, branch, continues=False)
        return self.gauge.solve(atomic.bohr, solver, levels, self._residual)

    def _check(self, aligned: Array, rng: np.random.Generator | None) -> tuple[float, float, bool]:
        """The true and the estimated error at a geometry, and whether it calls for a new round."""
        point, before = self._point(aligned), self.gauge
        exact = self._exact_casscf(point.solution, rng) if self.gauge.optimised else point.solution
        solver = ExactSolver(self.span.sector, exact.levels.states)
        energies, states = solver.lowest(exact.hamiltonian, self.settings.states, self._residual)
        error = float(np.abs(point.solution.levels.energies - energies).max())
        again = self.gauge is not before
        if len(self.span) < _LARGEST_SPAN:
            if error > self._goal:
                size, self.span = len(self.span), self.span.including(states)
                again |= len(self.span) > size and error > _SETTLED * self.settings.tolerance
            if solver.above is not None and solver.above.energies[0] < energies[-1] + _NEARBY_LEVEL:
                missed = np.linalg.norm(solver.above.states @ self.span.states.T) < 0.9
                self.span = self.span.including(solver.above.states) if missed else self.span
                again |= bool(missed)
        return error, float(point.errors.max()), again

    def _round(self, rng: np.random.Generator) -> bool:
        """Whether another is needed."""
        dimension = min(self.domain.dimension + self.sideways, 6)
        dear = self.gauge.kind != "all" or self.gauge.molecule.determinants > 10_000
        checks = (4 if dear else 8) * (1 + dimension)
        candidates = self._candidates(4 * checks, rng)
        estimates = self._estimates(candidates)
        ranked = np.argsort(-estimates)
        summits = [self._climbed(candidates[k], estimates[k], rng) for k in ranked[:_CLIMBERS]]
        worst = [k for k in ranked[_CLIMBERS:] if estimates[k] > self._goal / 5][: 2 * checks]
        spread = spread_out(candidates, checks, np.array(summits))
        found, size = [], len(self.span)
        with Progress("largest error", len(summits) + len(worst) + len(spread)) as progress:
            for geometry in summits:
                found.append(self._check(geometry, None))
                progress.advance()
            for k in dict.fromkeys([*worst, *spread]):
                # States that were added in this round may have mended the place already.
                mended = len(self.span) > size and k not in spread
                if not mended or self._estimates(candidates[[k]])[0] > self._goal / 5:
                    found.append(self._check(candidates[k], rng if k in spread else None))
                progress.advance()
        errors, estimated, again = np.transpose(found)
        self.worst = float(errors.max())
        ratio = self.worst / max(estimated.max(), self._goal / 100)
        self.shortfall = float(np.clip(ratio, 1, 100))
        return bool(again.any())

    def run(self, checkpoint: Checkpoint) -> None:
        """Go on until the tolerance is met, or fail."""
        molecule, first = self.gauge.molecule, 0
        if (saved := checkpoint.load()) is not None:
            self.gauge = self.gauge.from_arrays(molecule, saved)
            self.span = Span.from_arrays(molecule.sector, saved)
            first = int(saved["round"])
        for number in range(first, _MOST_ROUNDS):
            self.span = self.span.with_table()
            state = self.span.arrays() | self.gauge.arrays()
            checkpoint.save((state | {"round": np.array(number)}).copy)
            if len(self.span) == molecule.sector.size and not self.gauge.optimised:
                self.worst = 0.0
                return
            if not self._round(np.random.default_rng([self.settings.seed, 2, number])):
                break
        self.span = self.span.with_table()
        if 1e3 * self.worst > self.settings.tolerance:
            raise InputError(
                f"With {len(self.span)} states the largest error is still {1e3 * self.worst:.3g} "
                f"mHa, above the --tolerance of {self.settings.tolerance:g}. Raise that, or give "
                "frames that cover less."
            )
