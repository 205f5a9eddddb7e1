"""Hessians and harmonic frequencies, by central differences of the analytic forces."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pyscf.data.elements import MASSES
from pyscf.data.nist import AMU2AU, HARTREE2WAVENUMBER
from scipy.linalg import null_space

from qgt_core import Array, Progress, QgtWarning
from qgt_mqt.chemistry.hamiltonians import serial_libraries
from qgt_mqt.chemistry.molecule import in_bohr
from qgt_mqt.geometry.alignment import centre
from qgt_mqt.geometry.labelling import Placement
from qgt_mqt.surface.model import MQT

_STEP = 2e-3  # Bohr
_DOUBTFUL = 5.0  # Per cm
_LINEAR = 1e-3  # A rotation this small beside the others is that of a linear molecule.


class Vibrations(NamedTuple):
    """In the pose and atom order of the positions, for standard atomic weights.

    Attributes:
        frequencies: Per cm, ascending, without translations and rotations. Negative if imaginary.
        errors: Their estimated errors, per cm.
        modes: Unit displacements (frequencies, atoms, 3).
        hessian: (3 atoms, 3 atoms), in Hartree per squared unit of the positions.
        largest_force: In Hartree per unit. Frequencies mean little unless it is near zero.
    """

    frequencies: Array
    errors: Array
    modes: Array
    hessian: Array
    largest_force: float


def _wavenumbers(curvatures: Array) -> Array:
    return np.sign(curvatures) * np.sqrt(np.abs(curvatures)) * HARTREE2WAVENUMBER


def vibrations(model: MQT, positions: ArrayLike, *, unit: str, state: int = 0) -> Vibrations:
    """The Hessian and harmonic frequencies of one frame."""
    bohr = model.molecule.geometry(positions, unit)
    order, found = model.placed(bohr).orders[0], []
    steps = _STEP * np.eye(bohr.size).reshape(-1, *bohr.shape)
    with serial_libraries(), Progress("Hessian", 2 * len(steps)) as progress:
        for step in (*steps, *-steps):  # One labelling for all, so that no seam lies between them.
            place = Placement.of((bohr + step)[order], model.domain, relabel=False)
            gradients = model.point(place.aligned, state).gradient(with_error=True)
            found.append([replace(place, orders=order[None]).gradient(g) for g in gradients])
            progress.advance()
    both: Array = np.reshape(found, (2, bohr.size, 2, bohr.size)).swapaxes(1, 2)
    ahead, behind = both[0], both[1]
    slopes = (ahead - behind) / (2 * _STEP)
    hessian, error = (slopes + slopes.swapaxes(1, 2)) / 2

    masses = np.array([MASSES[z] for z in model.molecule.numbers]) * AMU2AU
    roots, arms = np.repeat(np.sqrt(masses), 3), centre(bohr, masses)
    rigid = [np.broadcast_to(axis, bohr.shape) for axis in np.eye(3)]
    rigid += [np.cross(axis, arms) for axis in np.eye(3)]
    internal = null_space(np.reshape(rigid, (6, -1)) * roots, _LINEAR) / roots[:, None]
    curvatures, mixing = np.linalg.eigh(internal.T @ hessian @ internal)
    modes = (internal @ mixing).T
    corrected = curvatures - np.einsum("mi,ij,mj->m", modes, error, modes)
    errors = np.abs(_wavenumbers(curvatures) - _wavenumbers(corrected))
    if errors.max(initial=0) > _DOUBTFUL:
        warnings.warn(
            f"Frequencies are flagged: their estimated errors reach {errors.max():.0f} per cm. "
            "Train on frames that are displaced from this one in every direction.",
            QgtWarning,
            stacklevel=2,
        )
    return Vibrations(
        _wavenumbers(curvatures),
        errors,
        (modes / np.linalg.norm(modes, axis=1, keepdims=True)).reshape(-1, *bohr.shape),
        hessian * in_bohr(unit) ** 2,
        float(np.abs((ahead + behind)[0].mean(axis=0)).max() / 2 * in_bohr(unit)),
    )
