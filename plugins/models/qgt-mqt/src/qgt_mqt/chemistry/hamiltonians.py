"""A molecule's Hamiltonian on the states of its sector, and its lowest levels.

States are rows of amplitudes over ``sector.basis``.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from pyscf import lib
from pyscf.fci import direct_spin1
from threadpoolctl import ThreadpoolController

from qgt_core import Array
from qgt_core.executors import thread_map
from qgt_mqt.chemistry.integrals import Integrals
from qgt_mqt.chemistry.sector import Sector

_SHIFT = 0.1  # Hartree; keeps the preconditioner positive.
_THREADED_DETERMINANTS = 10_000
_DAVIDSON_STEPS = 2000
_DAVIDSON_VECTORS = 12  # For each level.
_LOOSE = 2e-3  # The residual to which the level above the wanted ones is found.

_libraries = cache(ThreadpoolController)


def serial_libraries() -> AbstractContextManager[Any]:
    """One thread for BLAS and PySCF, whose pools only fight over arrays this small."""
    return _libraries().limit(limits=1)


class SectorHamiltonian:
    """The Hamiltonian at one geometry, applied from its integrals with no matrix."""

    def __init__(self, sector: Sector, integrals: Integrals) -> None:
        self.sector, self.integrals, self.constant = sector, integrals, integrals.constant
        self.couplings = direct_spin1.absorb_h1e(
            integrals.one_body, integrals.two_body, sector.orbitals, sector.electrons, 0.5
        )

    def apply(self, states: Array) -> Array:
        """H times each state."""
        return apply_each([self] * len(states), states)

    @cached_property
    def excitations(self) -> Array:
        """How far each basis state's mean determinant energy is above the lowest."""
        _, one_body, two_body = self.integrals
        space = self.sector.orbitals, self.sector.electrons
        energies = self.sector.averaged(direct_spin1.make_hdiag(one_body, two_body, *space))
        return energies - energies.min()

    @property
    def stiffness(self) -> Array:
        """A positive stand-in for the diagonal of H - E."""
        return self.excitations + _SHIFT


def apply_each(hamiltonians: Sequence[SectorHamiltonian], states: Array) -> Array:
    """Each Hamiltonian times its own state; on every core if the states are large."""

    def product(k: int) -> Array:
        own = hamiltonians[k]
        return own.sector.apply(own.couplings, states[k]) + own.constant * states[k]

    def in_thread(k: int) -> Array:
        with lib.with_omp_threads(1):  # A new thread does not inherit the limit.
            return product(k)

    rows: Iterable[Array] = map(product, range(len(states)))
    if len(states) > 1 and hamiltonians[0].sector.basis.shape[0] > _THREADED_DETERMINANTS:
        rows = thread_map(in_thread, range(len(states)))
    return np.array(list(rows)).reshape(states.shape)


def dots(left: Array, right: Array) -> Array:
    """The scalar product of each row with its partner."""
    return np.einsum("gi,gi->g", left, right)


def energies_and_residuals(states: Array, products: Array) -> tuple[Array, Array]:
    """Each state's energy E, and (H - E) times the state, given H times the state."""
    energies = dots(states, products) / dots(states, states)
    return energies, products - energies[:, None] * states


def new_directions(basis: Array, vectors: Array, least: float = 1e-7) -> Array:
    """Orthonormal rows for what ``vectors`` add to the orthonormal rows of ``basis``."""
    found = basis[:0]
    for vector in vectors:
        rest = vector / (np.linalg.norm(vector) or 1)
        for _ in range(2):  # Once leaves rounding errors as large as a small remainder.
            rest = rest - basis @ rest @ basis - found @ rest @ found
        if (size := np.linalg.norm(rest)) > least:
            found = np.vstack([found, rest / size])
    return found


class Levels(NamedTuple):
    """The lowest energies, ascending, and their unit states."""

    energies: Array
    states: Array


class Solver(Protocol):
    """A way to find the lowest levels: exactly, or within a span of states."""

    def lowest(self, hamiltonian: SectorHamiltonian, count: int, residual: float = ...) -> Levels:
        """``count`` levels. An iterative search may stop at this norm of (H - E) times a state."""

    def pair_density(self, state: Array) -> Array:
        """What :meth:`Sector.pair_density` gives for one of its states."""

    def afresh(self) -> "Solver":
        """A solver for Hamiltonians in other orbitals than those so far."""


def davidson(hamiltonian: SectorHamiltonian, start: Array, residuals: Sequence[float]) -> Levels:
    """The lowest levels by Davidson's method, each to its own norm of the residual."""
    basis, count = new_directions(start[:0], start), len(residuals)
    products, previous = hamiltonian.apply(basis), np.zeros((0, len(basis)))
    for _ in range(_DAVIDSON_STEPS):
        energies, vectors = np.linalg.eigh(basis @ products.T)
        energies, vectors = energies[:count], vectors[:, :count].T
        states = vectors @ basis
        left = vectors @ products - energies[:, None] * states
        unsettled = left[np.linalg.norm(left, axis=1) > residuals]
        if len(basis) >= _DAVIDSON_VECTORS * count:  # Restart from the last two steps' states.
            previous = np.pad(previous, [(0, 0), (0, len(basis) - previous.shape[1])])
            kept = np.vstack([vectors, new_directions(vectors, previous, 1e-10)])
            basis, products, vectors = kept @ basis, kept @ products, vectors @ kept.T
        added = new_directions(basis, unsettled / hamiltonian.stiffness)
        if not len(added):
            break
        basis, previous = np.vstack([basis, added]), vectors
        products = np.vstack([products, hamiltonian.apply(added)])
    return Levels(energies, states)


class ExactSolver:
    """Full CI for a run of similar Hamiltonians, each started from the last one's states.

    A start of one symmetry never finds a lower level of another. So the first search also follows
    a random state down to the next level, which is then kept as ``above``.
    """

    def __init__(
        self, sector: Sector, start: Array | None = None, *, trusted: bool = False
    ) -> None:
        self.sector, self._start, self._trusted = sector, start, trusted
        self.above: Levels | None = None

    def afresh(self) -> "ExactSolver":
        return ExactSolver(self.sector)

    def pair_density(self, state: Array) -> Array:
        return self.sector.pair_density(state)

    def lowest(self, hamiltonian: SectorHamiltonian, count: int, residual: float = 1e-7) -> Levels:
        start, size = self._start, self.sector.size
        if start is None:
            start = np.zeros((count, size))
            start[np.arange(count), np.argsort(hamiltonian.excitations)[:count]] = 1
        residuals = [residual] * count
        if not self._trusted and size > count:
            noise = np.random.default_rng(0).standard_normal((count + 1, size))
            start = np.vstack([start, noise / hamiltonian.stiffness**2])
            residuals.append(max(residual, _LOOSE))
        energies, states = davidson(hamiltonian, start, residuals)
        if len(residuals) > count:
            self.above = Levels(energies[count:], states[count:])
        self._start, self._trusted = states[:count], True
        return Levels(energies[:count], states[:count])
