"""Picks the method for a program, and adds emulated shot noise where no state is sampled."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qgt_core import (
    Correlators,
    GraphHamiltonian,
    LayeredProgram,
    Observable,
    PauliObservable,
    PauliTerm,
    Program,
    QgtWarning,
    Result,
    Spins,
)
from qgt_core.runs.resources import available_memory
from qgt_core.walks import Occupations, WalkProgram
from qgt_fast import shot_noise
from qgt_fast.pauli_sums import PauliSums, Word
from qgt_fast.planning.circuit_methods import (
    Density,
    LightCones,
    StateVector,
    has_words,
    planned_cones,
)
from qgt_fast.planning.graph_methods import AllPairs, ChosenPairs, ClosedForm, Walk
from qgt_fast.planning.method import Method, Settings

MOST_SAMPLED = 20
"""Up to so many qubits, or half as many with noise, shots come from the state by default."""


def _exact_method(program: Any, observable: Observable, settings: Settings) -> type[Method]:
    if (
        type(program) is LayeredProgram  # Quicker than isinstance, and core makes it exact.
        and type(program.hamiltonian) is GraphHamiltonian
        and type(observable) in (Correlators, Spins)
        and not settings.noise
    ):
        if program.depth <= (0 if program.hamiltonian.xy else 1):
            return ClosedForm
        return AllPairs if getattr(observable, "pairs", ()) is None else ChosenPairs
    if planned_cones(program, observable, settings):
        return LightCones
    return Density if settings.noise else StateVector


def _emulates(program: Program, observable: Observable, settings: Settings) -> bool:
    n = program.n_qubits
    small = n * (2 if settings.noise else 1) <= MOST_SAMPLED
    if settings.sampling == "state" or (settings.sampling == "auto" and small):
        return False
    if not has_words(observable, n):
        return False
    if settings.sampling == "emulated":
        return True
    kind = _exact_method(program, observable, settings)
    if issubclass(kind, AllPairs) and program.hamiltonian.xy:  # type: ignore[attr-defined]
        return ChosenPairs([program], Spins(), settings).plans[0].qubits < n
    return kind not in (StateVector, Density)


def choose(program: Program, observable: Observable, settings: Settings) -> type[Method]:
    """The method that runs a program. It depends on neither the batch nor the free memory."""
    if (
        isinstance(program, WalkProgram)
        and isinstance(program.hamiltonian, GraphHamiltonian)
        and observable == Occupations(program.particles)
        and not settings.noise
    ):
        return Walk
    if settings.shots is None:
        return _exact_method(program, observable, settings)
    if _emulates(program, observable, settings):
        return EmulatedShots
    return Density if settings.noise else StateVector


@dataclass(eq=False)
class _Words(PauliObservable):
    words: Sequence[Word]

    def shape(self, n: int) -> tuple[int, ...]:
        return (len(self.words),)

    def terms(self, n: int) -> list[list[PauliTerm]]:
        return [[PauliTerm(1.0, *word)] for word in self.words]


class EmulatedShots(Method):
    """Exact values of one program's Pauli words, each with the noise that shots would give it."""

    def __init__(self, programs: Sequence[Any], observable: Observable, settings: Settings) -> None:
        super().__init__(programs, observable, settings)
        self.n, self.sums, exact = programs[0].n_qubits, None, settings._replace(shots=None)
        if not isinstance(observable, Correlators | Spins):
            self.sums = PauliSums(observable.terms(self.n) or ())
            observable = _Words(self.sums.words)
        self.exact = _exact_method(programs[0], observable, exact)(programs, observable, exact)

    def seconds(self) -> float:
        draws = len(self.programs[0].rows) * np.prod(self.observable.shape(self.n), dtype=float)
        return self.exact.seconds() + 1e-7 * draws

    def check(self, *, gradient: bool = False) -> None:
        self.exact.check()

    def run(self, rng: np.random.Generator) -> list[Result]:
        shots, bits = self.settings.shots or 1, self.n * (2 if self.settings.noise else 1)
        if self.settings.sampling == "auto" and bits < 40 and 96 << bits < available_memory():
            warnings.warn(
                f"Shots are emulated above {MOST_SAMPLED} qubits (half that with noise), "
                f"which leaves out {shot_noise.LEFT_OUT}. The option sampling=state samples the "
                "whole state, slowly; sampling=emulated silences this.",
                QgtWarning,
                stacklevel=1,
            )
        results = self.exact.run(rng)
        for result in results:
            if isinstance(self.observable, Correlators):
                drawn = shot_noise.draw_correlators(
                    result.values, self.observable, self.n, shots, rng
                )
            else:
                drawn = shot_noise.draw(result.values, shots, rng)
            if self.sums is not None:
                drawn = self.sums.values(drawn[0]), self.sums.errors(drawn[1])
            shape = len(result.values), *self.observable.shape(self.n)
            result.values, result.errors = (part.reshape(shape) for part in drawn)
        return [shot_noise.labelled(result) for result in results]
