"""A model's orbitals at one frame, for people and for other programs."""

import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pyscf.tools import molden

from qgt_core import Array
from qgt_mqt.chemistry.hamiltonians import serial_libraries
from qgt_mqt.chemistry.integrals import AtomicOrbitals
from qgt_mqt.surface.model import MQT

_WORTH_NAMING = 0.05


class ActiveOrbitals(NamedTuple):
    """The core, the ground state's natural active orbitals, then the empty ones.

    Attributes:
        mol: The PySCF molecule, in the frame's own pose and atom order.
        coefficients: A column for each orbital, as PySCF's ``mo_coeff``.
        active: The columns of the active orbitals.
        characters: For each active orbital, the shares of its main atomic shells.
    """

    mol: Any
    coefficients: Array
    occupations: Array
    active: slice
    characters: list[dict[str, float]]

    def molden(self) -> str:
        """The text of a Molden file."""
        text = io.StringIO()
        molden.header(self.mol, text)
        molden.orbital_coeff(self.mol, text, self.coefficients, occ=self.occupations)
        return text.getvalue()


def active_orbitals(model: MQT, positions: ArrayLike, *, unit: str) -> ActiveOrbitals:
    """The orbitals in which the model solves one frame."""
    bohr = model.molecule.geometry(positions, unit)
    place, atomic = model.placed(bohr), AtomicOrbitals(model.molecule, bohr)
    with serial_libraries():
        point = model.point(place.aligned)
        orbitals, density = point.solution.orbitals, point.densities.one
    active, occupations = orbitals.active, np.zeros(len(orbitals.coefficients))
    coefficients = atomic.from_pose(place.orders[0], place.turns[0]) @ orbitals.coefficients
    values, natural = np.linalg.eigh(-density[active, active])
    occupations[orbitals.core], occupations[active] = 2, -values
    coefficients[:, active] @= natural

    labels = [f"{s}{atom + 1} {shell}" for atom, s, shell, _ in atomic.mol.ao_labels(fmt=False)]
    shells, shell_of = np.unique(labels, return_inverse=True)
    characters = []
    for weights in np.square(atomic.movable(coefficients[:, active])).T:
        shares = np.bincount(shell_of, weights)
        main = [k for k in np.argsort(-shares) if shares[k] > _WORTH_NAMING]
        characters.append({str(shells[k]): float(shares[k]) for k in main})
    return ActiveOrbitals(atomic.mol, coefficients, occupations, active, characters)
