"""The stages that a program becomes on a state vector. Each can run, undo itself and differentiate.

Qubit q of a program is bit n - 1 - q of an index, so amplitudes lie in the order that core uses.
``angles`` holds (items, angles) numbers, and a stage adds its derivatives to ``slopes``.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from qgt_core import Array, PauliTerm
from qgt_core.states import pauli_action
from qgt_fast.chebyshev import series
from qgt_fast.state_vector.register import (
    ADD,
    APPLY,
    APPLY_TO_SECOND,
    OVERLAP,
    Gates,
    Register,
    State,
)

IDENTITY = np.array([1, 1, 0, 0], complex)


@lru_cache(maxsize=2**16)
def involution(n: int, word: str, qubits: tuple[int, ...]) -> tuple[int, int, tuple[complex, ...]]:
    """FLIP, SIGN and the four numbers of a Pauli word, "H" or "SWAP"; see :class:`Gates`."""
    bits = sum(1 << n - 1 - q for q in qubits)
    if word == "H":
        return bits, bits, (0.5**0.5, -(0.5**0.5), 0.5**0.5, 0.5**0.5)
    if word == "SWAP":
        return bits, bits, (1, 0, 0, 1)
    flips, sign, phase = pauli_action(n, qubits, word)
    return flips, sign, (0, 0, phase, -phase)


def pauli_gates(
    n: int, words: Sequence[tuple[str, tuple[int, ...]]], action: int, weights: Array
) -> Gates:
    """An action for each word, times its column of the (items or 1, words) weights."""
    forms = [involution(n, *word) for word in words]
    masks = np.array([(flips, sign, 0, 0, action) for flips, sign, _ in forms], np.int64)
    numbers = np.array([form[2] for form in forms], complex).reshape(-1, 4)
    return Gates(masks.reshape(-1, 5), np.ascontiguousarray(weights[..., None] * numbers))


def _scaling(action: int, factors: Array) -> Gates:
    return Gates(np.array([[0, 0, 0, 0, action]]), factors[:, None, None] * IDENTITY)


class Context(NamedTuple):
    """A batch's register, the register of an :class:`Evolution` on that batch, and its angles."""

    register: Register
    register_of: Callable[["Couplings"], Register]
    angles: Array


class Stage(Protocol):
    def run(self, context: Context, state: State) -> None: ...

    def undo(self, context: Context, state: State, adjoint: State, slopes: Array) -> None: ...


class Rotation(NamedTuple):
    """exp(-i angles[angle] (constant + rate W)) where the controls have their values."""

    word: str
    qubits: tuple[int, ...]
    controls: Mapping[int, int]
    angle: int
    constant: float
    rate: float


class Rotations:
    """A run of gates, in one call of the device. ``varying`` says which angles need slopes."""

    def __init__(self, n: int, rotations: Sequence[Rotation], varying: Array) -> None:
        forms, rows = [involution(n, r.word, r.qubits) for r in rotations], []
        for (flips, sign, _), rotation in zip(forms, rotations, strict=True):
            controls = values = 0
            for qubit, value in rotation.controls.items():
                controls, values = controls | 1 << n - 1 - qubit, values | value << n - 1 - qubit
            rows.append((flips, sign, controls, values, APPLY))
        self.masks, self.words = np.array(rows), np.array([form[2] for form in forms], complex)
        angle, self.constants, self.rates = np.array([r[3:] for r in rotations]).T
        self.angle = angle.astype(int)
        self.varying = varying[self.angle]

    def numbers(self, angles: Array, sign: int = 1) -> Array:
        """The gates' (items, gates, 4) numbers, or for -1 those of their inverses."""
        own = sign * angles.take(self.angle, axis=1)
        turn, phase = (own * self.rates)[..., None], np.exp(-1j * own * self.constants)
        return phase[..., None] * (np.cos(turn) * IDENTITY - 1j * np.sin(turn) * self.words)

    def run(self, context: Context, state: State) -> None:
        context.register.gates(Gates(self.masks, self.numbers(context.angles)), state, state)

    def undo(self, context: Context, state: State, adjoint: State, slopes: Array) -> None:
        # Backwards, for each gate: its overlap if it varies, then its inverse on both states.
        gate, turn = np.nonzero(np.arange(3) >= ~self.varying[::-1, None])
        gate, overlaps = len(self.masks) - 1 - gate, turn == 0
        masks, numbers = self.masks[gate], self.numbers(context.angles, -1).take(gate, axis=1)
        masks[:, -1] = np.array([OVERLAP, APPLY, APPLY_TO_SECOND])[turn]
        generators = self.constants[:, None] * IDENTITY + self.rates[:, None] * self.words
        numbers[:, overlaps] = -2j * generators[gate[overlaps]]
        found = context.register.gates(Gates(masks, numbers), state, adjoint)
        np.add.at(slopes.T, self.angle[gate[overlaps]], found[:, overlaps].T)


@dataclass(eq=False)
class Couplings:
    """A Hamiltonian that a :class:`Register` runs: fields along Z, and ZZ, XY or XXZ couplings."""

    matrix: Array
    xy: float
    zz: float

    @cached_property
    def uniform_field(self) -> bool:
        """Whether it is a multiple of the sum of Z."""
        return np.array_equal(self.matrix, self.matrix[0, 0] * np.eye(len(self.matrix)))


@dataclass
class _Exponential:
    """exp(-i rate angles[angle] G). Subclasses apply it, and find Im <adjoint| G |state>."""

    operator: Any
    angle: int
    varying: bool
    rate: float = 1.0

    def apply(self, context: Context, state: State, times: Array) -> None:
        raise NotImplementedError

    def overlap(self, context: Context, adjoint: State, state: State) -> Array:
        raise NotImplementedError

    def run(self, context: Context, state: State) -> None:
        self.apply(context, state, self.rate * context.angles[:, self.angle])

    def undo(self, context: Context, state: State, adjoint: State, slopes: Array) -> None:
        if self.varying:
            slopes[:, self.angle] += 2 * self.rate * self.overlap(context, adjoint, state)
        for vector in (state, adjoint):
            self.apply(context, vector, -self.rate * context.angles[:, self.angle])


class Evolution(_Exponential):
    """G is some :class:`Couplings`."""

    def apply(self, context: Context, state: State, times: Array) -> None:
        context.register_of(self.operator).evolve(state, times)

    def overlap(self, context: Context, adjoint: State, state: State) -> Array:
        return context.register_of(self.operator).energy_overlap(adjoint, state)


class UniformField(Evolution):
    """G is one field along Z on every qubit, so a phase depends only on the number of ones."""

    def apply(self, context: Context, state: State, times: Array) -> None:
        turns = 2 * self.operator.matrix[0, 0] * times[:, None] * np.arange(context.register.n + 1)
        context.register.weigh(state, np.exp(1j * turns))


class Mix(_Exponential):
    """G is the sum of Y over all qubits."""

    def apply(self, context: Context, state: State, times: Array) -> None:
        context.register.mix(state, times)

    def overlap(self, context: Context, adjoint: State, state: State) -> Array:
        return context.register.mixer_overlap(adjoint, state)


@dataclass
class Twist:
    """diag(1, exp(i turn)) on every qubit, which turns Y to another axis of the xy plane."""

    turn: float

    def _apply(self, register: Register, state: State, sign: int) -> None:
        if self.turn:
            register.weigh(state, np.exp(1j * sign * self.turn * np.arange(register.n + 1))[None])

    def run(self, context: Context, state: State) -> None:
        self._apply(context.register, state, 1)

    def undo(self, context: Context, state: State, adjoint: State, slopes: Array) -> None:
        for vector in (state, adjoint):
            self._apply(context.register, vector, -1)


class PauliOperator:
    """Any sum of Pauli words, divided by ``norm`` so that its spectrum lies in -1..1."""

    def __init__(self, n: int, terms: Sequence[PauliTerm]) -> None:
        words, weights = [term[1:] for term in terms], np.array([[term[0] for term in terms]])
        self.norm = float(np.abs(weights).sum())
        self.added = pauli_gates(n, words, ADD, weights / self.norm)
        self.overlaps = pauli_gates(n, words, OVERLAP, -1j * weights / self.norm)


class Series(_Exponential):
    """G is a :class:`PauliOperator`, by the Chebyshev series T_(k+1) = 2 G T_k - T_(k-1)."""

    def apply(self, context: Context, state: State, times: Array) -> None:
        register, once = context.register, self.operator.added
        terms = series(times, register.series_tolerance).T
        current, other, twice = register.zeros(), register.zeros(), Gates(once[0], 2 * once[1])
        register.gates(_scaling(ADD, np.ones(1)), state, current)
        register.gates(_scaling(APPLY, terms[0]), state, state)
        for k, factors in enumerate(terms[1:]):
            register.gates(_scaling(APPLY, -np.ones(1)), other, other)
            register.gates(twice if k else once, current, other)
            register.gates(_scaling(ADD, factors), other, state)
            current, other = other, current

    def overlap(self, context: Context, adjoint: State, state: State) -> Array:
        return context.register.gates(self.operator.overlaps, state, adjoint).sum(axis=1)
