"""A state's density matrices, and the energy's derivatives that follow from them.

    E = nuclear repulsion + sum h_ij one_ij + sum (ij|kl) two_ijkl / 2

The state makes E stationary, so a derivative of E needs only those of the integrals.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from pyscf import ao2mo
from pyscf.gto import moleintor

from qgt_core import Array
from qgt_mqt.chemistry.integrals import AtomicOrbitals, Orbitals
from qgt_mqt.chemistry.molecule import Molecule

_NEGLIGIBLE = 1e-17  # Products of Gaussians below this are lost in double precision.


@cache
def triangle(size: int) -> tuple[tuple[Array, ...], Array]:
    """A symmetric matrix's lower triangle, and how often each entry occurs in the whole."""
    lower = np.tril_indices(size)
    return lower, 2.0 - (lower[0] == lower[1])


def mean_field_density(first: Array, second: Array) -> Array:
    """The ``two`` whose energy is tr(first (J - K / 2)[second])."""
    both = np.multiply.outer(first, second)
    both = both + both.transpose(2, 3, 0, 1)
    return both - (both.transpose(0, 2, 1, 3) + both.transpose(0, 2, 3, 1)) / 4


class Densities(NamedTuple):
    """Over the core and correlated orbitals. ``two`` has the symmetry of the integrals."""

    one: Array
    two: Array

    @classmethod
    def of(cls, molecule: Molecule, pair_density: Array) -> "Densities":
        """From <E_P E_Q>, as :class:`Sector` defines it."""
        core, size = molecule.core, molecule.orbitals
        unit = np.eye(size)
        share = (1 + unit) / 2  # E_P holds both E_pq and E_qp.
        products = ao2mo.restore(1, pair_density, size) * np.multiply.outer(share, share)
        inner = np.einsum("pqrr->pq", products) / sum(molecule.electrons)
        # E_pq E_rs also moves one electron twice, which is no part of the two-body density.
        twice = np.multiply.outer(inner, unit).transpose(0, 2, 3, 1)
        twice = twice + twice.swapaxes(0, 1)
        products -= (twice + twice.swapaxes(2, 3)) / 4
        if not core:
            return cls(inner, products)
        filled = np.diag(np.repeat([2.0, 0.0], [core, size]))
        one = filled.copy()
        one[core:, core:] = inner
        two = mean_field_density(filled, one - filled / 2)
        two[core:, core:, core:, core:] += products
        return cls(one, two)

    def by_rotation(self, orbitals: Orbitals) -> Array:
        """dE/dX_pi, where orbital i gains X_pi of orbital p: twice the generalised Fock matrix."""
        used, two_body = len(self.one), orbitals.two_body
        pairs = two_body.reshape(used**3, -1).T @ self.two.reshape(-1, used)
        return 2 * (orbitals.one_body[:, :used] @ self.one + pairs)

    def by_coefficients(self, orbitals: Orbitals) -> Array:
        """dE/dC, for the used orbitals' coefficients."""
        return orbitals.atomic.overlap @ orbitals.coefficients @ self.by_rotation(orbitals)

    def dipole(self, orbitals: Orbitals) -> Array:
        """In atomic units, about the origin."""
        mol, used = orbitals.atomic.mol, orbitals.used
        electrons = np.tensordot(orbitals.atomic.one_electron("r"), used @ self.one @ used.T)
        return mol.atom_charges() @ mol.atom_coords() - electrons


def nuclear_gradients(orbitals: Orbitals, states: list[tuple[Densities, Array]]) -> Array:
    """dE/dR (states, atoms, 3), from each state's densities and its dE/dS through the orbitals."""
    atomic, used = orbitals.atomic, orbitals.used
    mol, size = atomic.mol, used.shape[1]
    ones = np.array([used @ densities.one @ used.T for densities, _ in states])
    by_overlap = np.array([matrix for _, matrix in states])
    # (ij|kl) with k and l over packed pairs of basis functions; a pair with k > l counts twice.
    outer = np.array([used @ d.two.reshape(-1, size, size) @ used.T for d, _ in states])
    (rows, columns), counts = triangle(mol.nao)
    halves = (outer[..., rows, columns] * counts).reshape(len(states), size, size, -1)

    # PySCF's "ip" integrals differentiate the first function by the electron's position.
    moved = atomic.one_electron("ipkin") + atomic.one_electron("ipnuc")
    on_functions = np.einsum("xpq,spq->spx", moved, ones)
    on_functions += np.einsum("xpq,spq->spx", atomic.one_electron("ipovlp"), by_overlap)
    found = np.tile(_nuclear_repulsion_gradient(atomic), (len(states), 1, 1))
    slices = mol.aoslice_by_atom()
    largest = int(np.argmax(slices[:, 3] - slices[:, 2]))
    with mol.with_integral_screen(_NEGLIGIBLE):
        basis = mol._atm, mol._bas, mol._env.copy()
    prepared = moleintor.make_cintopt(*basis, "int2e_ip1_sph")
    for atom, (first_shell, last_shell, first, last) in enumerate(slices):
        if atom == largest:
            continue
        with mol.with_rinv_at_nucleus(atom):
            attraction = mol.atom_charge(atom) * atomic.one_electron("iprinv")
        shells = (first_shell, last_shell, *(0, mol.nbas) * 3)
        repulsion = moleintor.getints(
            "int2e_ip1_sph", *basis, shells, aosym="s2kl", cintopt=prepared
        )
        two = used @ np.tensordot(used[first:last], halves, (1, 1)).swapaxes(0, 1)
        found[:, atom] -= 2 * (
            on_functions[:, first:last].sum(axis=1)
            + ones.reshape(len(states), -1) @ attraction.reshape(3, -1).T
            + two.reshape(len(states), -1) @ repulsion.reshape(3, -1).T
        )
    found[:, largest] -= found.sum(axis=1)  # Forces add up to zero, which spares the dearest atom.
    return found


def _nuclear_repulsion_gradient(atomic: AtomicOrbitals) -> Array:
    arms, charges = atomic.bohr[:, None] - atomic.bohr, np.array(atomic.molecule.numbers)
    cubes = (np.linalg.norm(arms, axis=-1) + np.eye(len(arms))) ** 3
    return -np.einsum("ab,abx->ax", charges * charges[:, None] / cubes, arms)
