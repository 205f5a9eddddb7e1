"""The primitives that a device supplies to the state-vector method, and what they share."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array
from qgt_fast.chebyshev import series, spectrum

State = Any
"""A batch of states, in the device's own form. Primitives change it in place."""


FLIP, SIGN, CONTROLS, VALUES, ACTION = range(5)
APPLY, APPLY_TO_SECOND, ADD, OVERLAP = range(4)
"""What to do with a gate M and two states: first <- M first, second <- M second,
second += M first, or find Re <second| M |first>."""


class Gates(NamedTuple):
    """Operators M of a form that covers every gate and Pauli word:

        (M psi)[x] = d[p] psi[x] + o[p] psi[x ^ FLIP], where p is the parity of x & SIGN.

    Only the x with x & CONTROLS == VALUES take part.
    """

    masks: Array
    """(gates, 5) integers."""
    numbers: Array
    """(items or 1, gates, 4) complex d[0], d[1], o[0], o[1]."""


class Register(ABC):
    """A batch of n-qubit systems, each with H = the sum of w_ij (xy (XX + YY) + zz ZZ).

    Qubit k is bit k of an index. Arrays of angles and results have one row for each item.

    Args:
        couplings: The symmetric (items, n, n) matrices w. If xy is 0, w_ii is a field zz Z_i.
    """

    def __init__(self, couplings: Array, xy: float, zz: float, dtype: Any) -> None:
        self.items, self.n = couplings.shape[:2]
        self.couplings, self.xy, self.zz, self.dtype = couplings, xy, zz, dtype
        self.hops = 2 * xy * couplings if xy else None
        self.series_tolerance = 1e-13 if dtype == np.float64 else 1e-7

    @cached_property
    def energies(self) -> Any:
        """H's diagonal."""
        return self.quadratic(self.zz * self.couplings)

    @abstractmethod
    def quadratic(self, forms: Array) -> Any:
        """The diagonal of the sum of F_ij Z_i Z_j over i > j, plus that of F_ii Z_i."""

    @abstractmethod
    def weigh(self, state: State | None, factors: Array) -> State:
        """Multiply each amplitude, or 1 for None, by factors[item or 0, its number of ones]."""

    @abstractmethod
    def mix(self, state: State, angles: Array) -> None:
        """Apply exp(-i angle Y) to every qubit."""

    @abstractmethod
    def phase(self, state: State, diagonal: Any, times: Array) -> None:
        """Apply exp(-i time diagonal)."""

    @abstractmethod
    def gates(self, listed: Gates, first: State, second: State) -> Array:
        """Do each gate's action in turn. Returns the (items, gates) overlaps, or zeros."""

    @abstractmethod
    def hop(self, plane: Any, other: Any, result: State, numbers: Array) -> None:
        """For rows (a, ..., e): other <- a (H - b) plane + c other; result += (d + ie) other."""

    @abstractmethod
    def moments(self, state: State) -> Array:
        """(items, 2, n, n): <X_i Z_j> and <Z_i Z_j>, with <X_i> and <Z_i> where i = j."""

    @abstractmethod
    def add_action(self, adjoint: State, state: State, fields: Array, diagonal: Any) -> None:
        """adjoint += (diagonal + the sum of F_ji Z_j X_i) state."""

    @abstractmethod
    def mixer_overlap(self, adjoint: State, state: State) -> Array:
        """Im <adjoint| the sum of Y |state>."""

    @abstractmethod
    def overlap(self, adjoint: State, state: State, diagonal: Any = None) -> Array:
        """Im <adjoint| diagonal |state>."""

    @abstractmethod
    def plane(self, state: State, part: int) -> Any:
        """A copy of the real part, for 0, or of the imaginary part."""

    @abstractmethod
    def to_numpy(self, state: State) -> Array:
        """The complex (items, 2**n) amplitudes."""

    @abstractmethod
    def from_numpy(self, amplitudes: Array) -> State:
        """The inverse of :meth:`to_numpy`."""

    def zeros(self) -> State:
        """A batch of zero vectors."""
        return self.weigh(None, np.zeros((1, self.n + 1), complex))

    def _add_series(self, result: State, planes: list[Any], numbers: Array, terms: Array) -> None:
        """Run :meth:`hop` with each row of numbers (a, b, c) and terms, using up the planes.

        H is real, so it never mixes the two planes.
        """
        other = self.plane(result, 0)
        for unit, current in zip((1, 1j), planes, strict=False):
            turned = unit * terms[..., None]
            for row in np.concatenate([numbers, turned.real, turned.imag], axis=2):
                self.hop(current, other, result, row)
                current, other = other, current

    def _turn_phases(self, state: State, times: Array) -> None:
        if self.dtype == np.float32:
            phases = self.zz * times[:, None, None] * self.couplings
            if np.abs(phases).max() > np.pi:  # Whole turns would use up the few digits.
                phases -= 2 * np.pi * np.rint(phases / (2 * np.pi))
                return self.phase(state, self.quadratic(phases), np.ones(self.items))
        return self.phase(state, self.energies, times)

    def evolve(self, state: State, times: Array, *, real: bool = False) -> None:
        """Apply exp(-i time H), exactly to rounding. A ``real`` state takes half the work."""
        if self.hops is None:
            self._turn_phases(state, times)
            return
        centre, radius = spectrum(self.couplings, self.xy, self.zz)
        terms = series(radius * times, self.series_tolerance).T
        numbers = np.empty((len(terms) - 1, self.items, 3))
        numbers[..., 0], numbers[..., 1], numbers[..., 2] = 2 / radius, centre, -1
        numbers[0, :, 0], numbers[0, :, 2] = 1 / radius, 0
        planes = [self.plane(state, part) for part in range(1 if real else 2)]
        self.weigh(state, terms[0, :, None].repeat(self.n + 1, axis=1))
        self._add_series(state, planes, numbers, terms[1:])
        self.weigh(state, np.exp(-1j * centre * times)[:, None].repeat(self.n + 1, axis=1))

    def energy_overlap(self, adjoint: State, state: State) -> Array:
        """Im <adjoint| H |state>."""
        if self.hops is None:
            return self.overlap(adjoint, state, self.energies)
        acted, once = self.zeros(), np.tile([1.0, 0, 0], (1, self.items, 1))
        planes = [self.plane(state, part) for part in range(2)]
        self._add_series(acted, planes, once, once[..., 0])
        return self.overlap(adjoint, acted)
