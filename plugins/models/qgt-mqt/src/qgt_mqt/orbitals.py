"""Orbitals that vary smoothly with the geometry, and the integrals over them.

Separate Hartree-Fock runs flip signs and swap orbitals, so the ground state's amplitudes would
jump from one geometry to the next. Here all orbitals descend from those of one reference geometry.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pyscf import ao2mo, mcscf, scf
from scipy.linalg import expm, polar

from qgt_core import Array, InputError
from qgt_mqt.molecule import BOHR, Molecule, pair_distances

_LEAST_OVERLAP = 1e-7
_RELAXATION_STEPS = 2
_DEGENERATE = 1e-5  # Hartree


class Integrals(NamedTuple):
    """A constant, (p|h|q), and (pq|rs) as a matrix over the pairs p >= q and r >= s. Hartree."""

    constant: float
    one_body: Array
    two_body: Array


def _describe(mol: Any) -> str:
    distances = pair_distances(mol.atom_coords()) * BOHR
    return f"the geometry with distances of {distances.min():.3f} to {distances.max():.3f} Angstrom"


def _overlap_power(mol: Any, power: float) -> Array:
    values, vectors = np.linalg.eigh(mol.intor("int1e_ovlp"))
    if values[0] < _LEAST_OVERLAP:
        raise InputError(
            f"The basis functions overlap almost fully (eigenvalue {values[0]:.1e}) at "
            f"{_describe(mol)}. Remove that frame, or pass a smaller --basis."
        )
    return vectors * values**power @ vectors.T


def hartree_fock(mol: Any, orbitals: Array | None = None) -> Any:
    """Restricted Hartree-Fock, from ``orbitals`` or PySCF's guess. It may not have converged."""
    solver = scf.RHF(mol).set(chkfile=None, conv_tol=1e-11, conv_tol_grad=1e-8, max_cycle=100)
    start = None if orbitals is None else solver.make_rdm1(orbitals, _occupations(mol))
    solver.kernel(start)
    if not solver.converged:
        solver = solver.newton().set(conv_tol_grad=1e-6).run(solver.mo_coeff, solver.mo_occ)
    return solver


def _occupations(mol: Any) -> Array:
    return (np.arange(mol.nao)[:, None] < mol.nelec).sum(axis=1).astype(float)


@dataclass(frozen=True)
class Gauge:
    """``orbitals`` are Hartree-Fock's at the reference, over symmetrically orthogonalised AOs."""

    molecule: Molecule
    orbitals: Array

    @classmethod
    def fixed_at(cls, molecule: Molecule, bohr: Array) -> "Gauge":
        mol = molecule.at(bohr)
        root, solver = _overlap_power(mol, 0.5), hartree_fock(mol)
        return cls(molecule, root @ solver.mo_coeff[:, np.argsort(-solver.mo_occ, kind="stable")])

    def carried(self, mol: Any) -> Array:
        """The reference orbitals, carried along with the atoms and orthonormal again."""
        return _overlap_power(mol, -0.5) @ self.orbitals

    def integrals(self, bohr: Array) -> Integrals:
        """The integrals at one aligned geometry."""
        mol = self.molecule.at(bohr)
        if self.molecule.orbitals == self.molecule.all_orbitals:
            return self._all_orbitals(mol)
        return self._active_orbitals(mol)

    def _all_orbitals(self, mol: Any) -> Integrals:
        """Any orbitals give the same spectrum, so these need only keep the state simple.

        Damped Jacobi steps on the Fock matrix separate orbitals that are far apart in energy.
        Unlike a converged solution, they are smooth where levels cross.
        """
        orbitals, occupations = self.carried(mol), _occupations(mol)
        core, repulsion = scf.hf.get_hcore(mol), mol.intor("int2e", aosym="s8")
        for _ in range(_RELAXATION_STEPS):
            density = orbitals * occupations @ orbitals.T
            coulomb, exchange = scf.hf.dot_eri_dm(repulsion, density, hermi=1)
            fock = orbitals.T @ (core + coulomb - exchange / 2) @ orbitals
            gaps = fock.diagonal() - fock.diagonal()[:, None]
            orbitals = orbitals @ expm(fock * gaps / (gaps**2 + 1))
        two_body = ao2mo.restore(4, ao2mo.incore.full(repulsion, orbitals), mol.nao)
        return Integrals(mol.energy_nuc(), orbitals.T @ core @ orbitals, two_body)

    def _active_orbitals(self, mol: Any) -> Integrals:
        """CASCI on the Hartree-Fock orbitals that continue the reference's active ones."""
        core, size = self.molecule.core, self.molecule.orbitals
        carried, occupations = self.carried(mol), _occupations(mol)
        solver = hartree_fock(mol, carried)
        if not solver.converged:
            raise InputError(
                f"Hartree-Fock does not converge at {_describe(mol)}, so it has no active space. "
                "Remove that frame, or leave out --active."
            )
        wanted = solver.get_ovlp() @ carried[:, core : core + size]
        found = _split_degenerate(solver, wanted)
        likeness = ((found.T @ wanted) ** 2).sum(axis=1)
        active = np.zeros(mol.nao, dtype=bool)
        for occupation in (2, 1, 0):
            among = np.flatnonzero(solver.mo_occ == occupation)
            count = np.count_nonzero(occupations[core : core + size] == occupation)
            active[among[np.argsort(-likeness[among])[:count]]] = True
        turned = found[:, active] @ polar(found[:, active].T @ wanted)[0]
        orbitals = np.hstack([found[:, ~active & (solver.mo_occ == 2)], turned])
        space = mcscf.CASCI(solver, size, self.molecule.electrons)
        one_body, constant = space.get_h1eff(orbitals)
        return Integrals(constant, one_body, ao2mo.restore(4, space.get_h2eff(orbitals), size))


def _split_degenerate(solver: Any, wanted: Array) -> Array:
    """The solver's orbitals, each degenerate set turned to lie along and across ``wanted``."""
    orbitals = solver.mo_coeff.copy()
    new_level = (np.abs(np.diff(solver.mo_energy)) > _DEGENERATE) | (np.diff(solver.mo_occ) != 0)
    for level in np.split(np.arange(orbitals.shape[1]), np.flatnonzero(new_level) + 1):
        orbitals[:, level] = orbitals[:, level] @ np.linalg.svd(orbitals[:, level].T @ wanted)[0]
    return orbitals
