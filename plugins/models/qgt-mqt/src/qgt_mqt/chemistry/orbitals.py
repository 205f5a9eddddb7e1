"""Orbitals that vary smoothly with the geometry.

Separate Hartree-Fock runs flip signs and swap orbitals, so a state's amplitudes would jump from
one geometry to the next. A gauge is a rule that gives every geometry its orbitals without that.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pyscf import scf
from scipy.linalg import polar

from qgt_core import Array, InputError
from qgt_mqt.chemistry.densities import Densities, mean_field_density
from qgt_mqt.chemistry.hamiltonians import ExactSolver, Levels, SectorHamiltonian, Solver
from qgt_mqt.chemistry.integrals import AtomicOrbitals, Integrals, Orbitals
from qgt_mqt.chemistry.molecule import Molecule

_RELAXATION_STEPS = 2
_DEGENERATE = 1e-5  # Hartree


def hartree_fock(mol: Any, orbitals: Array | None = None) -> Any:
    """Restricted Hartree-Fock, from ``orbitals`` or PySCF's guess. It may not have converged."""
    solver = scf.RHF(mol).set(chkfile=None, conv_tol=1e-11, conv_tol_grad=1e-8, max_cycle=100)
    start = None if orbitals is None else solver.make_rdm1(orbitals, _filling(mol))
    solver.kernel(start)
    if not solver.converged:
        solver = solver.newton().set(conv_tol_grad=1e-6).run(solver.mo_coeff, solver.mo_occ)
    return solver


def filled_first(solver: Any) -> Array:
    """A Hartree-Fock solver's orbitals: the doubly occupied, the singly occupied, the empty."""
    return solver.mo_coeff[:, np.argsort(-solver.mo_occ, kind="stable")]


def _filling(mol: Any) -> Array:
    return (np.arange(mol.nao)[:, None] < mol.nelec).sum(axis=1).astype(float)


class Solution(NamedTuple):
    """Orbitals, and the levels in them. ``slope`` is what CASSCF left of its gradient."""

    orbitals: Orbitals
    hamiltonian: SectorHamiltonian
    levels: Levels
    slope: float = 0.0

    @classmethod
    def of(cls, orbitals: Orbitals, solver: Solver, count: int, residual: float) -> "Solution":
        hamiltonian = SectorHamiltonian(orbitals.atomic.molecule.sector, orbitals.integrals)
        return cls(orbitals, hamiltonian, solver.lowest(hamiltonian, count, residual))


@dataclass(frozen=True)
class Gauge(ABC):
    """``orbitals`` are Hartree-Fock's at a reference geometry, as :class:`AtomicOrbitals`' U."""

    kind: ClassVar[str]
    optimised: ClassVar[bool] = False

    molecule: Molecule
    orbitals: Array

    @staticmethod
    def reference_orbitals(molecule: Molecule, bohr: Array) -> Array:
        atomic = AtomicOrbitals(molecule, bohr)
        return atomic.movable(filled_first(hartree_fock(atomic.mol)))

    def arrays(self) -> dict[str, Array]:
        return {part.name: getattr(self, part.name) for part in fields(self)[1:]}

    @classmethod
    def from_arrays(cls, molecule: Molecule, arrays: Mapping[str, Array]) -> Self:
        return cls(molecule, *(arrays[part.name] for part in fields(cls)[1:]))

    def carried(self, atomic: AtomicOrbitals) -> Array:
        """The reference orbitals, carried along with the atoms and orthonormal again."""
        return atomic.inverse_root @ self.orbitals

    @abstractmethod
    def guess(self, atomic: AtomicOrbitals) -> Orbitals:
        """The orbitals before any state is known. They are final unless they are ``optimised``."""

    def solve(self, bohr: Array, solver: Solver, count: int, residual: float = 1e-7) -> Solution:
        """The orbitals and ``count`` levels at an aligned geometry."""
        return Solution.of(self.guess(AtomicOrbitals(self.molecule, bohr)), solver, count, residual)

    def integrals(self, bohr: Array, count: int = 1) -> Integrals:
        """The integrals at an aligned geometry, in orbitals that suit ``count`` exact levels."""
        if self.optimised:
            return self.solve(bohr, ExactSolver(self.molecule.sector), count, 1e-5)[0].integrals
        return self.guess(AtomicOrbitals(self.molecule, bohr)).integrals

    def has_gradient(self, count: int) -> bool:
        """Whether :meth:`response` is known, for a model of ``count`` levels."""
        return False

    def response(self, orbitals: Orbitals, densities: Densities) -> tuple[Densities, Array]:
        """The densities and dE/dS that account for the orbitals' change with the geometry."""
        raise NotImplementedError


class _JacobiStep:
    """C becomes C exp(K), with K_pq = F_pq g / (g^2 + 1) for the gap g = F_qq - F_pp."""

    def __init__(self, before: Array, field: Array) -> None:
        self.before, self.field, self.fock = before, field, before.T @ field @ before
        self.gaps = self.fock.diagonal() - self.fock.diagonal()[:, None]
        self._angles, self._axes = np.linalg.eigh(-1j * self.fock * self.gaps / (self.gaps**2 + 1))
        self.turn = (self._axes * np.exp(1j * self._angles) @ self._axes.conj().T).real

    def by_fock(self, by_turn: Array) -> Array:
        """dE/dF, from the gradient by exp(K)."""
        angles, axes, gaps = self._angles, self._axes, self.gaps
        # In K's eigenvectors, exp's derivative multiplies by divided differences of exp(i angle).
        mean, spread = (angles + angles[:, None]) / 2, (angles - angles[:, None]) / 2
        slopes = np.exp(-1j * mean) * np.sinc(spread / np.pi)
        by_generator = (axes @ (axes.conj().T @ by_turn @ axes * slopes) @ axes.conj().T).real
        by_gaps = by_generator * self.fock * (1 - gaps**2) / (gaps**2 + 1) ** 2
        found = by_generator * gaps / (gaps**2 + 1) + np.diag(by_gaps.sum(0) - by_gaps.sum(1))
        return (found + found.T) / 2


class _Relaxed(Orbitals):
    """Orbitals after damped Jacobi steps on the Fock matrix, which are kept for the gradient."""

    def __init__(self, atomic: AtomicOrbitals, coefficients: Array) -> None:
        self.filling, self.steps = _filling(atomic.mol), []
        for _ in range(_RELAXATION_STEPS):
            density = coefficients * self.filling @ coefficients.T
            step = _JacobiStep(coefficients, atomic.one_body + atomic.mean_field(density))
            self.steps.append(step)
            coefficients = coefficients @ step.turn
        super().__init__(atomic, coefficients)

    def transformed(self, *coefficients: Array) -> Array:
        """The integrals are unpacked already, which makes this quicker than PySCF's set-up."""
        found = self.atomic.unpacked
        for orbitals in coefficients:
            found = found.reshape(len(orbitals), -1).T @ orbitals
        return found.reshape([orbitals.shape[1] for orbitals in coefficients])


class AllOrbitals(Gauge):
    """Every orbital is correlated. All choices give one spectrum; this keeps states simple.

    The Jacobi steps separate orbitals that are far apart in energy. Unlike a converged solution,
    they are smooth where levels cross.
    """

    kind = "all"

    def guess(self, atomic: AtomicOrbitals) -> Orbitals:
        return _Relaxed(atomic, self.carried(atomic))

    def has_gradient(self, count: int) -> bool:
        return True

    def response(self, orbitals: Orbitals, densities: Densities) -> tuple[Densities, Array]:
        """The chain rule, backwards through the Jacobi steps. ``by_x`` is dE/dx."""
        assert isinstance(orbitals, _Relaxed)
        atomic, (one, two) = orbitals.atomic, densities
        by_after, to_final = densities.by_coefficients(orbitals), orbitals.used.T @ atomic.overlap
        for step in reversed(orbitals.steps):
            before, by_fock = step.before, step.by_fock(step.before.T @ by_after)
            by_density = atomic.mean_field(before @ by_fock @ before.T)
            by_after = by_after @ step.turn.T + 2 * step.field @ before @ by_fock
            by_after += 2 * by_density @ before * orbitals.filling
            turn = to_final @ before
            by_field = turn @ by_fock @ turn.T
            one = one + by_field
            two = two + mean_field_density(by_field, turn * orbitals.filling @ turn.T)
        return Densities(one, two), atomic.by_overlap(by_after, self.orbitals)


class HartreeFockSpace(Gauge):
    """CASCI on the Hartree-Fock orbitals that continue the reference's active ones."""

    kind = "hartree-fock"

    def guess(self, atomic: AtomicOrbitals) -> Orbitals:
        core, size = self.molecule.core, self.molecule.orbitals
        carried, filling = self.carried(atomic), _filling(atomic.mol)
        solver = hartree_fock(atomic.mol, carried)
        if not solver.converged:
            raise InputError(
                f"Hartree-Fock does not converge at {atomic}, so it has no active space. Remove "
                "that frame, or train with --orbitals casscf."
            )
        wanted = atomic.overlap @ carried[:, core : core + size]
        found = _split_degenerate(solver, wanted)
        likeness = ((found.T @ wanted) ** 2).sum(axis=1)
        active = np.zeros(len(found), dtype=bool)
        for electrons in (2, 1, 0):
            among = np.flatnonzero(solver.mo_occ == electrons)
            count = np.count_nonzero(filling[core : core + size] == electrons)
            active[among[np.argsort(-likeness[among])[:count]]] = True
        turned = found[:, active] @ polar(found[:, active].T @ wanted)[0]
        full, empty = (found[:, ~active & (solver.mo_occ == electrons)] for electrons in (2, 0))
        return Orbitals(atomic, np.hstack([full, turned, empty]))


def _split_degenerate(solver: Any, wanted: Array) -> Array:
    """The solver's orbitals, each degenerate set turned to lie along and across ``wanted``."""
    orbitals = solver.mo_coeff.copy()
    new_level = (np.abs(np.diff(solver.mo_energy)) > _DEGENERATE) | (np.diff(solver.mo_occ) != 0)
    for level in np.split(np.arange(orbitals.shape[1]), np.flatnonzero(new_level) + 1):
        orbitals[:, level] = orbitals[:, level] @ np.linalg.svd(orbitals[:, level].T @ wanted)[0]
    return orbitals
