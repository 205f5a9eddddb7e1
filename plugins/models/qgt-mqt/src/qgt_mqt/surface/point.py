"""Everything that a model gives at one aligned geometry, computed when it is first asked for.

The error estimates come from the residual r = (H - E) psi, which is zero for an exact state. To
first order the state lacks -r / (H - E), and the energy is too high by r . r / (H - E). The
diagonal of H stands in for H there, and training measures by what factor that falls short.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qgt_core import Array
from qgt_mqt.chemistry.densities import Densities, nuclear_gradients
from qgt_mqt.chemistry.hamiltonians import dots
from qgt_mqt.chemistry.orbitals import Gauge, Solution
from qgt_mqt.surface.span import Span

_STEP = 5e-4  # Bohr
_SOFT_ORBITALS = 0.01  # Hartree; a low curvature of the energy in an orbital rotation.


@dataclass(frozen=True)
class Point:
    """Atomic units, in the model's pose.

    Attributes:
        span_at: The span in which to solve at a geometry.
        count: How many levels the model has.
        level: The one whose energy, gradient and dipole are wanted.
        shortfall: The factor by which errors exceed their plain estimate.
    """

    gauge: Gauge
    span_at: Callable[[Array], Span]
    aligned: Array
    count: int = 1
    level: int = 0
    shortfall: float = 1.0

    @cached_property
    def span(self) -> Span:
        return self.span_at(self.aligned)

    @cached_property
    def solution(self) -> Solution:
        return self.gauge.solve(self.aligned, self.span, self.count)

    @property
    def energy(self) -> float:
        return float(self.solution.levels.energies[self.level])

    @property
    def state(self) -> Array:
        return self.solution.levels.states[self.level]

    @cached_property
    def residuals(self) -> Array:
        energies, states = self.solution.levels
        return self.solution.hamiltonian.apply(states) - energies[:, None] * states

    @property
    def _corrections(self) -> Array:
        return -self.residuals / self.solution.hamiltonian.stiffness

    @cached_property
    def errors(self) -> Array:
        """How far each level is estimated to be above the exact one."""
        unrelaxed = self.solution.slope**2 / (2 * _SOFT_ORBITALS)
        return unrelaxed - self.shortfall * dots(self.residuals, self._corrections)

    @property
    def error(self) -> float:
        return float(self.errors[self.level])

    @cached_property
    def densities(self) -> Densities:
        return Densities.of(self.gauge.molecule, self.span.pair_density(self.state))

    @property
    def dipole(self) -> Array:
        return self.densities.dipole(self.solution.orbitals)

    def gradient(self, *, with_error: bool = False) -> Array:
        """dE/dR as (1, atoms, 3), or with its estimated error as (2, atoms, 3)."""
        if not self.gauge.has_gradient(self.count):
            return self._differences()[: 1 + with_error]
        molecule, orbitals, states = self.gauge.molecule, self.solution.orbitals, [self.densities]
        if with_error:
            better = self.state + self._corrections[self.level]
            better /= np.linalg.norm(better)
            states.append(Densities.of(molecule, molecule.sector.pair_density(better)))
        found = nuclear_gradients(orbitals, [self.gauge.response(orbitals, d) for d in states])
        found[1:] = self.shortfall * (found[0] - found[1:])
        return found

    def _differences(self) -> Array:
        """Central differences of the energy and its error, for orbitals of unknown response."""
        steps = _STEP * np.eye(self.aligned.size).reshape(-1, *self.aligned.shape)
        points = (replace(self, aligned=self.aligned + s) for s in (*steps, *-steps))
        ahead, behind = np.split(np.array([(p.energy, p.error) for p in points]), 2)
        return ((ahead - behind) / (2 * _STEP)).T.reshape(2, -1, 3)
