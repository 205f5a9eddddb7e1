"""Integrals over atomic orbitals, over molecular ones, and over those that are correlated."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from pyscf import ao2mo, lib
from pyscf.gto import moleintor

from qgt_core import Array, InputError
from qgt_core.runs.resources import require_memory
from qgt_mqt.chemistry.molecule import BOHR, Molecule
from qgt_mqt.geometry.distances import atom_pairs, pair_distances

_LEAST_OVERLAP = 1e-7


class Integrals(NamedTuple):
    """A constant, (p|h|q), and (pq|rs) as a matrix over the pairs p >= q and r >= s. Hartree."""

    constant: float
    one_body: Array
    two_body: Array


class AtomicOrbitals:
    """The basis at one geometry.

    Orbitals move from one geometry to another as coefficients U over the symmetrically
    orthogonalised basis. Their coefficients over the basis itself are C = S^(-1/2) U.
    """

    def __init__(self, molecule: Molecule, bohr: Array) -> None:
        self.molecule, self.bohr, self.mol = molecule, bohr, molecule.at(bohr)
        self.overlap = self.one_electron("ovlp")
        values, self._vectors = np.linalg.eigh(self.overlap)
        if values[0] < _LEAST_OVERLAP:
            raise InputError(
                f"The basis functions overlap almost fully (eigenvalue {values[0]:.1e}) at "
                f"{self}. Remove that frame, or pass a smaller --basis."
            )
        self._roots = np.sqrt(values)
        self.inverse_root = self._vectors / self._roots @ self._vectors.T

    def one_electron(self, name: str) -> Array:
        """``mol.intor("int1e_" + name)``, without the set-up that is most of a small one's time."""
        mol, unprepared = self.mol, lib.c_null_ptr()
        return moleintor.getints(
            f"int1e_{name}_sph",
            mol._atm,
            mol._bas,
            mol._env,
            ao_loc=self._starts,
            cintopt=unprepared,
        )

    @cached_property
    def _starts(self) -> Array:
        return self.mol.ao_loc

    @cached_property
    def one_body(self) -> Array:
        return self.one_electron("kin") + self.one_electron("nuc")

    @cached_property
    def two_body(self) -> Array:
        what = f"The table of two-electron integrals of {self.molecule}"
        require_memory(len(self.overlap) ** 4, what, "Pass a smaller --basis.")
        return self.mol.intor("int2e", aosym="s8")

    @cached_property
    def nuclear_repulsion(self) -> float:
        charges, (i, j) = np.array(self.molecule.numbers), atom_pairs(len(self.bohr))
        return float((charges[i] * charges[j] / pair_distances(self.bohr)).sum())

    def mean_field(self, density: Array) -> Array:
        """J - K / 2 of a symmetric density matrix."""
        return (self._mean_field_matrix @ density.ravel()).reshape(density.shape)

    @cached_property
    def unpacked(self) -> Array:
        """``two_body`` with its four indices."""
        return ao2mo.restore(1, self.two_body, len(self.overlap))

    @cached_property
    def _mean_field_matrix(self) -> Array:
        return (self.unpacked - self.unpacked.swapaxes(1, 2) / 2).reshape(self.overlap.size, -1)

    def movable(self, coefficients: Array) -> Array:
        """U, from C."""
        return self.overlap @ self.inverse_root @ coefficients

    def from_pose(self, order: Array, turn: Array) -> Array:
        """The orthogonal matrix that brings orbitals here from ``bohr[order] @ turn``."""
        mol, mirror = self.mol, np.sign(np.linalg.det(turn))
        degrees = ["spdfghik".index(shell[-1]) for _, _, shell, _ in mol.ao_labels(fmt=False)]
        rotation = mol.ao_rotation_matrix(mirror * turn.T) * mirror ** np.array(degrees)
        functions = np.concatenate([np.arange(*own[2:]) for own in mol.aoslice_by_atom()[order]])
        return rotation[np.argsort(functions)]

    def by_overlap(self, by_coefficients: Array, movable: Array) -> Array:
        """The gradient by S of a function of C = S^(-1/2) U, from its gradient by C."""
        vectors, roots = self._vectors, self._roots
        slopes = -1 / (roots * roots[:, None] * (roots + roots[:, None]))
        found = vectors @ (vectors.T @ by_coefficients @ movable.T @ vectors * slopes) @ vectors.T
        return (found + found.T) / 2

    def __str__(self) -> str:
        lengths = pair_distances(self.bohr) * BOHR
        if not lengths.size:
            return "the atom"
        return f"the geometry with distances of {lengths.min():.3f} to {lengths.max():.3f} Angstrom"


class Orbitals:
    """Molecular orbitals at one geometry: the core, then the correlated, then the empty ones.

    Indices p, q run over all of them, and i, j, k, l over the ``used``: core and correlated.
    """

    def __init__(self, atomic: AtomicOrbitals, coefficients: Array) -> None:
        self.atomic, self.coefficients = atomic, coefficients
        core, size = atomic.molecule.core, atomic.molecule.orbitals
        self.core, self.active = slice(core), slice(core, core + size)
        self.used = coefficients[:, : core + size]

    def transformed(self, *coefficients: Array) -> Array:
        """The two-electron integrals over four sets of orbitals."""
        found = ao2mo.incore.general(self.atomic.two_body, coefficients, compact=False)
        return found.reshape([c.shape[1] for c in coefficients])

    @cached_property
    def one_body(self) -> Array:
        """(p|h|q)."""
        return self.coefficients.T @ self.atomic.one_body @ self.coefficients

    @cached_property
    def two_body(self) -> Array:
        """(ij|kp)."""
        return self.transformed(self.used, self.used, self.used, self.coefficients)

    @cached_property
    def integrals(self) -> Integrals:
        """Those of the correlated orbitals, in the field of the core."""
        core, active, used = self.core, self.active, slice(self.used.shape[1])
        one_body, two_body = self.one_body[used, used], self.two_body[..., used]
        field = one_body + 2 * np.einsum("kkij->ij", two_body[core, core])
        field -= np.einsum("ikkj->ij", two_body[:, core, core])
        constant = self.atomic.nuclear_repulsion + np.trace((one_body + field)[core, core])
        inner = np.ascontiguousarray(two_body[active, active, active, active])
        return Integrals(constant, field[active, active], ao2mo.restore(4, inner, len(inner)))
