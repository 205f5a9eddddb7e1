"""Exact and Hartree-Fock energies to compare with."""

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, Progress
from qgt_core.cache import content_key, current_cache, pinned_source
from qgt_mqt.chemistry.hamiltonians import ExactSolver, serial_libraries
from qgt_mqt.chemistry.integrals import AtomicOrbitals
from qgt_mqt.chemistry.molecule import Molecule
from qgt_mqt.chemistry.orbitals import hartree_fock
from qgt_mqt.surface.model import MQT


def exact_energies(model: MQT, positions: ArrayLike, *, unit: str) -> Array:
    """The lowest energy with the model's charge and spin: FCI, or exact in its active space."""
    aligned, gauge, count = model.aligned(positions, unit), model.gauge, model.settings.states

    def compute() -> dict[str, Array]:
        energies = []
        with serial_libraries(), Progress("FCI", len(aligned)) as progress:
            for geometry in aligned:
                solution = gauge.solve(geometry, ExactSolver(model.sector), count, 1e-6)
                energies.append(solution.levels.energies[0])
                progress.advance()
        return {"energies": np.array(energies)}

    if (source := pinned_source(Molecule)) is None:
        return compute()["energies"]
    key = content_key(source, repr(model.molecule), gauge.kind, gauge.arrays(), count, aligned)
    return current_cache().memo("mqt-exact", key, compute)["energies"]


def hartree_fock_energies(model: MQT, positions: ArrayLike, *, unit: str) -> Array:
    """The lower restricted solution from two starts, or NaN where neither converges."""
    aligned, energies = model.aligned(positions, unit), []
    with serial_libraries(), Progress("Hartree-Fock", len(aligned)) as progress:
        for geometry in aligned:
            atomic = AtomicOrbitals(model.molecule, geometry)
            solvers = [hartree_fock(atomic.mol, s) for s in (None, model.gauge.carried(atomic))]
            energies.append(min((s.e_tot for s in solvers if s.converged), default=np.nan))
            progress.advance()
    return np.array(energies)
