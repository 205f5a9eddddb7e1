"""The methods for any program and observable. Each runs one program at a time."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeGuard
from weakref import WeakKeyDictionary

import numpy as np

from qgt_core import (
    Array,
    CapabilityError,
    Correlators,
    Gate,
    Observable,
    Probabilities,
    Program,
    Pulse,
    Reset,
    Result,
    Spins,
)
from qgt_core.runs.resources import require_memory
from qgt_fast import blocks
from qgt_fast.light_cones.circuits import as_circuit, overlapping_pairs
from qgt_fast.pauli_sums import Outcomes, PauliSums
from qgt_fast.planning.components import COMMON_QUBITS
from qgt_fast.planning.method import BEYOND_EXACT, Method, Settings
from qgt_fast.state_vector.programs.density import DensityMatrix
from qgt_fast.state_vector.programs.simulation import Simulation

_QUICK_STATE = 0.05  # Seconds. Light cones are not even tried below this.
_WORD_SECONDS, _WORD_BYTES = 2e-5, 600  # To list and plan one word.
_OBSERVABLE_BYTES = 96  # For each amplitude, of the copies that core's observables and shots make.
_MOST_OUTCOME_QUBITS = 6  # Probabilities of k qubits take 4**k terms.
_PULSE_TOLERANCE = {np.float64: 1e-7, np.float32: 1e-6}

_PLANNED: WeakKeyDictionary[Program, tuple[Observable, Any, Any]] = WeakKeyDictionary()


def _qubits(program: Program) -> int:
    """A state's size: each reset takes one more qubit."""
    resets = (
        sum(isinstance(step, Reset) for step in program.steps) if "reset" in program.needs else 0
    )
    return program.n_qubits + resets


def _state_seconds(program: Program, noise: float) -> float:
    n = _qubits(program)
    passes = 3 * n + sum(
        1 if isinstance(step, Gate | Reset) else n * (30 if isinstance(step, Pulse) else 1)
        for step in program.steps
    )
    each = 3e-9 * 4.0 ** min(n, 100) if noise else 0.3e-9 * 2.0 ** min(n, 200)
    return 2e-4 + passes * (1e-6 + len(program.rows) * each)


class StateVector(Method):
    """Exact values, or true samples, from the whole state."""

    def _simulation(self, program: Program) -> Simulation:
        device = self.settings.device
        tolerance = self.settings.tolerance or _PULSE_TOLERANCE[device.dtype]
        return Simulation(program, self.observable, device, tolerance)

    @cached_property
    def simulations(self) -> list[Simulation]:
        """One for each program."""
        return [self._simulation(program) for program in self.programs]

    def seconds(self) -> float:
        program = self.programs[0]
        sampling = 3e-7 * 2.0 ** min(program.n_qubits, 200) if self.settings.shots else 0
        return _state_seconds(program, 0) + len(program.rows) * sampling

    def check(self, *, gradient: bool = False) -> None:
        device, shots, n = self.settings.device, self.settings.shots, _qubits(self.programs[0])
        what = f"The {n}-qubit state vector of {self.programs[0]}"
        way_out = (
            "Use fewer qubits. Ising correlators need far less without shots, or emulated."
            if shots
            else "Use fewer qubits. Light cones need Pauli sums as values, no pulses, Hamiltonians "
            "whose terms commute, and few enough layers to end within max_hours."
        ) + f" {BEYOND_EXACT}"
        device.require(device.memory(n, 2), what, way_out)  # Before anything of its size is listed.
        own = self.simulations[0]
        device.require(device.memory(n, own.planes(gradient=gradient)), what, way_out)
        if shots or not (own.two_point or own.sums):
            require_memory(_OBSERVABLE_BYTES << n, what, way_out)

    def run(self, rng: np.random.Generator) -> list[Result]:
        results, shots = [], self.settings.shots
        for own in self.simulations:
            values, errors = own.samples(shots, rng) if shots else (own.values(), None)
            method = "sampled state vector" if shots else "state vector"
            results.append(Result(values, method, errors, dict(own.lowered.details)))
        return results

    def gradients(self, cotangents: Sequence[Array]) -> list[Array]:
        return [own.gradient(c) for own, c in zip(self.simulations, cotangents, strict=True)]


class Density(Method):
    """Noisy values, or true samples, from the density matrix."""

    def seconds(self) -> float:
        return _state_seconds(self.programs[0], self.settings.noise)

    def check(self, *, gradient: bool = False) -> None:
        program, simulator = self.programs[0], self._simulator()
        if "pulse" in program.needs:
            raise CapabilityError(
                f"Noise follows gates, and {program} has pulses. Leave out noise."
            )
        require_memory(
            simulator.memory(_qubits(program), None),
            f"The density matrix of {program}",
            "Noisy light cones need Pauli sums as values, Hamiltonians whose terms commute, and "
            f"few layers. Use fewer qubits, or no noise. {BEYOND_EXACT}",
        )
        simulator.check(program, self.observable, self.settings.shots)

    def _simulator(self) -> DensityMatrix:
        return DensityMatrix(self.settings.noise, self.settings.tolerance)

    def run(self, rng: np.random.Generator) -> list[Result]:
        shots = self.settings.shots
        results = self._simulator().run(
            [Program(p.n_qubits, p.steps, p.rows) for p in self.programs],
            [self.observable] * len(self.programs),
            shots=shots,
            seed=int(rng.integers(2**31)) if shots else None,
            precision="double",
        )
        return results


class _PlannedCones:
    """The words behind an observable, and their cones.

    Of all correlators, only the pairs whose cones meet are words. The rest are products of spins.
    """

    def __init__(self, program: Program, observable: Observable, lowered: Any) -> None:
        from qgt_fast.light_cones.pauli_words import WordCones

        (circuit, angles), n, self.near = lowered, program.n_qubits, None
        if isinstance(observable, Correlators) and observable.pairs is None:
            self.near = overlapping_pairs(circuit)
            observable = Correlators(self.near)
        elif _few_outcomes(observable):
            observable = Outcomes(tuple(observable.qubits))
        words = math.prod(observable.shape(n))
        require_memory(
            _WORD_BYTES * words, f"Listing {words:,} values of {program}", "Ask for fewer."
        )
        terms = [*(observable.terms(n) or ()), *(() if self.near is None else Spins().terms(n))]
        self.sums = PauliSums(terms)
        self.cones = WordCones(circuit, angles, self.sums.words, len(program.rows))


def planned_cones(
    program: Program, observable: Observable, settings: Settings
) -> _PlannedCones | None:
    """The program's light cones, if it has some that beat its state. A program keeps its last."""
    by_state, n = _state_seconds(program, settings.noise), program.n_qubits
    if "pulse" in program.needs or (by_state < _QUICK_STATE and not settings.noise):
        return None
    key = settings.noise, settings.most_seconds
    if program in _PLANNED and _PLANNED[program][0] is observable and _PLANNED[program][1] == key:
        return _PLANNED[program][2]
    fits, found = _qubits(program) * (2 if settings.noise else 1) <= COMMON_QUBITS, None
    limit = by_state + _QUICK_STATE * bool(settings.noise) if fits else settings.most_seconds
    values = math.prod(observable.shape(n))
    if n > COMMON_QUBITS:
        require_memory(
            32 * len(program.rows) * values, f"The values of {program}", "Ask for fewer."
        )
    worth_trying = settings.noise or not fits or _WORD_SECONDS * values < limit
    if (
        worth_trying
        and (_few_outcomes(observable) or has_words(observable, n))
        and (lowered := as_circuit(program, settings.noise))
    ):
        found = _PlannedCones(program, observable, lowered)
        found = found if found.cones.plan(limit) else None
    _PLANNED[program] = observable, key, found
    return found


def _few_outcomes(observable: Observable) -> TypeGuard[Probabilities]:
    return isinstance(observable, Probabilities) and len(observable.qubits) <= _MOST_OUTCOME_QUBITS


def has_words(observable: Observable, n: int) -> bool:
    """Whether the values are known as Pauli sums."""
    return isinstance(observable, Correlators | Spins) or observable.terms(n) is not None


class LightCones(Method):
    """Exact values, with or without noise, from the cone of each Pauli word."""

    @cached_property
    def planned(self) -> Any:
        """The cones of the one program, which may be listed more than once."""
        return planned_cones(self.programs[0], self.observable, self.settings)

    def seconds(self) -> float:
        return self.planned.cones.seconds.sum() + _WORD_SECONDS * len(self.planned.sums.words)

    def _sums(self) -> Array:
        return self.planned.sums.values(self.planned.cones.values(self.programs[0].rows))

    def _spins(self, sums: Array) -> Array:
        return sums[:, 9 * len(self.planned.near) :].reshape(len(sums), -1, 3)

    def run(self, rng: np.random.Generator) -> list[Result]:
        values, near, n = self._sums(), self.planned.near, self.programs[0].n_qubits
        if near is not None:
            listed, spins = (
                values[:, : 9 * len(near)].reshape(len(values), -1, 3, 3),
                self._spins(values),
            )
            values = blocks.chosen(self.observable, blocks.products(spins), spins)
            values[:, *near.T], values[:, *near.T[::-1]] = listed, listed.swapaxes(2, 3)
        values = values.reshape(len(values), *self.observable.shape(n))
        details = {"cones": len(self.planned.cones.seconds), "slices": self.planned.cones.slices}
        copies = [values, *(values.copy() for _ in self.programs[1:])]
        return [Result(own, "light cones", None, dict(details)) for own in copies]

    def _gradient(self, cotangent: Array) -> Array:
        if (near := self.planned.near) is not None:
            rows, far = len(cotangent), blocks.symmetric(cotangent)
            listed, nodes = far[:, *near.T], np.arange(far.shape[1])
            far[:, *near.T] = far[:, *near.T[::-1]] = far[:, nodes, nodes] = 0
            on_spins = blocks.through_products(far, self._spins(self._sums()))
            cotangent = np.hstack([listed.reshape(rows, -1), on_spins.reshape(rows, -1)])
        weights = self.planned.sums.pull_back(cotangent)
        return self.planned.cones.gradient(self.programs[0].rows, weights)

    def gradients(self, cotangents: Sequence[Array]) -> list[Array]:
        return [self._gradient(cotangent) for cotangent in cotangents]
