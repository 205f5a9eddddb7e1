"""One local minimum of the mean energy of the lowest levels, over the orbitals.

The levels are solved again after each rotation of the orbitals. BFGS starts from the orbital
Hessian at fixed amplitudes, and so learns only how the amplitudes respond.
"""

import numpy as np
from scipy.linalg import expm

from qgt_core import Array
from qgt_mqt.chemistry.densities import Densities
from qgt_mqt.chemistry.hamiltonians import Solver
from qgt_mqt.chemistry.integrals import AtomicOrbitals, Orbitals
from qgt_mqt.chemistry.orbitals import Solution
from qgt_mqt.geometry.alignment import through_alignment

_MOST_STEPS = 200
_LONGEST_STEP = 0.5  # Radians
_NEW_HESSIAN_AFTER = 0.3  # Radians
_ROUNDING = 1e-14  # Of the energy.


def aligned_to(movable: Array, active: slice, target: Array) -> Array:
    """The orbitals with the active ones turned among themselves to be most like ``target``."""
    left, _, right = np.linalg.svd(movable[:, active].T @ target)
    found = movable.copy()
    found[:, active] = movable[:, active] @ left @ right
    return found


def _inverse_hessian(orbitals: Orbitals, densities: Densities, free: Array, least: float) -> Array:
    """Of the energy by the free angles at fixed amplitudes, with curvatures of ``least`` or more.

    With C -> C exp(X), the terms in X_pi X_qj are h_pq one_ij + (pq|kl) two_ijkl +
    2 (pk|ql) two_ikjl - delta_pq F_ij, where F is the generalised Fock matrix.
    """
    every, used, (one, two) = orbitals.coefficients, orbitals.used, densities
    size, fock = len(one), densities.by_rotation(orbitals)[: len(one)] / 2
    terms = np.multiply.outer(orbitals.one_body, one)
    terms -= np.multiply.outer(np.eye(len(every)), (fock + fock.T) / 2)
    terms += np.tensordot(orbitals.transformed(used, used, every, every), two, ((0, 1), (2, 3)))
    terms = terms.swapaxes(1, 2)
    exchange = orbitals.transformed(used, every, used, every)
    terms += 2 * np.tensordot(exchange, two, ((0, 2), (1, 3))).swapaxes(1, 2)
    terms[:size] = terms[:size] - terms[:size].swapaxes(0, 1)  # X_ip = -X_pi
    terms[:, :, :size] = terms[:, :, :size] - terms[:, :, :size].swapaxes(2, 3)
    curvatures, modes = np.linalg.eigh(2 * terms[free][:, free])
    return modes / np.maximum(np.abs(curvatures), least) @ modes.T


def minimise(
    atomic: AtomicOrbitals,
    movable: Array,
    solver: Solver,
    count: int,
    slope: float,
    target: Array | None = None,
) -> Solution:
    """Descend from the orbitals ``movable`` until the gradient's norm is below ``slope``.

    With ``target``, the active orbitals stay aligned to those. That fixes their gauge by a rule
    that does not involve the geometry, so forces need no response of the orbitals.
    """
    molecule, total = atomic.molecule, len(movable)
    active = slice(molecule.core, molecule.core + molecule.orbitals)
    group = np.searchsorted([active.start, active.stop], np.arange(total), side="right")
    free = group[:, None] > group[: active.stop]  # Rotations within a group change nothing.

    def at(point: Array, residual: float) -> tuple[Array, Solution, Densities, Array]:
        point = point if target is None else aligned_to(point, active, target)
        found = Solution.of(Orbitals(atomic, atomic.inverse_root @ point), solver, count, residual)
        mean = np.mean([solver.pair_density(state) for state in found.levels.states], axis=0)
        densities = Densities.of(molecule, mean)
        gradient = densities.by_rotation(found.orbitals)
        if target is not None:
            own = np.eye(total)[:, active]
            gradient[:, active] = through_alignment(gradient[:, active], own, point.T @ target)
        gradient[: active.stop] = gradient[: active.stop] - gradient[: active.stop].T
        return point, found, densities, gradient[free]

    def turned(angles: Array) -> Array:
        generator = np.zeros((total, total))
        generator[:, : active.stop][free] = angles
        return movable @ expm(generator - generator.T)

    residual = max(slope, 1e-3)
    movable, solution, densities, gradient = at(movable, residual)
    inverse, travelled = np.zeros((0, 0)), np.inf
    for _ in range(_MOST_STEPS):
        size, energy = float(np.linalg.norm(gradient)), solution.levels.energies.mean()
        if size < slope and residual <= slope:
            break
        residual = min(residual, max(size, slope) / 30)
        if travelled > _NEW_HESSIAN_AFTER:
            least = np.clip(size / 3, 1e-3, 0.1)
            inverse, travelled = _inverse_hessian(solution.orbitals, densities, free, least), 0.0
        step = -inverse @ gradient
        step *= _LONGEST_STEP / max(_LONGEST_STEP, float(np.linalg.norm(step)))
        for _ in range(6):
            trial = at(turned(step), residual)
            if trial[1].levels.energies.mean() < energy + _ROUNDING * (1 + abs(energy)):
                break
            step /= 4
        else:
            break
        change = trial[3] - gradient
        movable, solution, densities, gradient = trial
        travelled += float(np.linalg.norm(step))
        if (curvature := step @ change) > 1e-6 * (step @ step):
            pulled = inverse @ change / curvature
            inverse += np.outer(step, step * (1 + change @ pulled) / curvature - pulled)
            inverse -= np.outer(pulled, step)
    return solution._replace(slope=float(np.linalg.norm(gradient)))
