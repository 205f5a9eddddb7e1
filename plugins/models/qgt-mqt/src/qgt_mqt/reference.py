"""Exact and Hartree-Fock energies to compare with. Training never calls this module."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, eigsh

from qgt_core import Array, Progress
from qgt_core.cache import content_key, current_cache
from qgt_mqt.energy import SectorHamiltonians, serial_libraries
from qgt_mqt.model import MQT
from qgt_mqt.orbitals import Gauge, hartree_fock

_DENSE_SIZE = 200


def _lowest(gauge: Gauge, geometry: Array) -> float:
    hamiltonian = SectorHamiltonians(gauge, geometry[None])
    size = hamiltonian.sector.size
    if size <= _DENSE_SIZE:
        return float(np.linalg.eigvalsh(hamiltonian.apply(np.eye(size), [0] * size))[0])
    operator = LinearOperator((size, size), lambda v: hamiltonian.apply(v[None])[0], dtype=float)
    # A start with no symmetry cannot miss a lower state of another symmetry.
    start = np.random.default_rng(0).standard_normal(size)
    start /= 0.1 + hamiltonian.diagonals[0] - hamiltonian.diagonals.min()
    return float(eigsh(operator, 1, which="SA", v0=start, ncv=40, tol=1e-9)[0][0])


def exact_energies(model: MQT, positions: ArrayLike, *, unit: str) -> Array:
    """The lowest energy with the model's charge and spin: FCI, or CASCI in an active space."""
    aligned, gauge = model.aligned(positions, unit), model.gauge

    def compute() -> dict[str, Array]:
        energies = []
        with serial_libraries(), Progress("FCI", len(aligned)) as progress:
            for geometry in aligned:
                energies.append(_lowest(gauge, geometry))
                progress.advance()
        return {"energies": np.array(energies)}

    key = content_key(repr(model.molecule), gauge.orbitals, aligned)
    return current_cache().memo("mqt-exact", key, compute)["energies"]


def hartree_fock_energies(model: MQT, positions: ArrayLike, *, unit: str) -> Array:
    """The lower restricted solution from two starts, or NaN where neither converges."""
    aligned, energies = model.aligned(positions, unit), []
    with serial_libraries(), Progress("Hartree-Fock", len(aligned)) as progress:
        for mol in map(model.molecule.at, aligned):
            solvers = [hartree_fock(mol), hartree_fock(mol, model.gauge.carried(mol))]
            energies.append(min((s.e_tot for s in solvers if s.converged), default=np.nan))
            progress.advance()
    return np.array(energies)
