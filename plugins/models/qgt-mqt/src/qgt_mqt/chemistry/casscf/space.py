"""CASSCF orbitals at any geometry, from the minima that training found nearby."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qgt_core import Array
from qgt_mqt.chemistry.casscf.minimise import aligned_to, minimise
from qgt_mqt.chemistry.densities import Densities
from qgt_mqt.chemistry.hamiltonians import Solver
from qgt_mqt.chemistry.integrals import AtomicOrbitals, Orbitals
from qgt_mqt.chemistry.orbitals import Gauge, Solution
from qgt_mqt.geometry.distances import shape_coordinates, shape_distances

_NEIGHBOURS = 4
_ALIKE = 0.99
_LEAST_LIKENESS = 0.5


def mean_energy(solution: Solution) -> float:
    """What CASSCF minimises."""
    return float(solution.levels.energies.mean())


def likeness(first: Array, second: Array) -> float:
    """The cosine of the widest angle between the spaces of two sets of orthonormal columns."""
    return float(np.linalg.svd(first.T @ second, compute_uv=False).min(initial=1))


@dataclass(frozen=True)
class CasscfSpace(Gauge):
    """A branch is one local minimum, followed through the geometries where it is the lowest.

    Attributes:
        geometries: Where minima are known.
        minima: Their orbitals, as :class:`AtomicOrbitals`' U.
        branches: The branch of each.
        targets: For each branch, the active orbitals to which all its others are aligned.
    """

    kind = "casscf"
    optimised = True

    geometries: Array
    minima: Array
    branches: Array
    targets: Array

    @property
    def active(self) -> slice:
        return slice(self.molecule.core, self.molecule.core + self.molecule.orbitals)

    def nearest(self, bohr: Array, among: int | None = _NEIGHBOURS) -> list[int]:
        """Of the ``among`` nearest minima, the nearest on each branch."""
        order = np.argsort(shape_distances(self.geometries, bohr), kind="stable")[:among]
        return order[np.sort(np.unique(self.branches[order], return_index=True)[1])].tolist()

    def starts(self, bohr: Array) -> list[int]:
        """The minima to start from: :meth:`nearest`, and one from the other side if it is unlike.

        Where a branch changes quickly it may fold, so that each side leads to its own minimum.
        """
        found = self.nearest(bohr)
        offsets = shape_coordinates(self.geometries) - shape_coordinates(bohr[None])
        beyond = np.flatnonzero(offsets @ offsets[found[0]] < 0)
        if not len(beyond):
            return found
        other = int(beyond[np.linalg.norm(offsets[beyond], axis=1).argmin()])
        alike = likeness(*self.minima[[found[0], other]][..., self.active]) > _ALIKE
        return found if alike or other in found else [*found, other]

    def guess(self, atomic: AtomicOrbitals) -> Orbitals:
        return Orbitals(atomic, atomic.inverse_root @ self.minima[self.nearest(atomic.bohr)[0]])

    def solve(self, bohr: Array, solver: Solver, count: int, residual: float = 1e-8) -> Solution:
        atomic = AtomicOrbitals(self.molecule, bohr)

        def from_minimum(k: int) -> Solution:
            target = self.targets[self.branches[k]]
            return minimise(atomic, self.minima[k], solver.afresh(), count, residual, target)

        return min(map(from_minimum, self.starts(bohr)), key=mean_energy)

    def has_gradient(self, count: int) -> bool:
        return count == 1  # Orbitals for the mean of several levels are stationary for none.

    def response(self, orbitals: Orbitals, densities: Densities) -> tuple[Densities, Array]:
        atomic = orbitals.atomic
        by_coefficients = densities.by_coefficients(orbitals)
        return densities, atomic.by_overlap(by_coefficients, atomic.movable(orbitals.used))

    def with_minimum(self, bohr: Array, movable: Array, branch: int, *, continues: bool) -> Self:
        """With one more minimum, on ``branch`` or else on a new one in a gauge close to its."""
        movable = aligned_to(movable, self.active, self.targets[branch])
        active, targets = movable[:, self.active], self.targets
        if not continues or likeness(active, targets[branch]) < _LEAST_LIKENESS:
            branch, targets = len(targets), np.concatenate([targets, active[None]])
        return replace(
            self,
            geometries=np.concatenate([self.geometries, bohr[None]]),
            minima=np.concatenate([self.minima, movable[None]]),
            branches=np.append(self.branches, branch),
            targets=targets,
        )
