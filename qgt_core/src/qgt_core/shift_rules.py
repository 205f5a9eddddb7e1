"""Gradients from values alone, for backends without a method of their own and for shots.

As a function of one parameter, every value is a sum of waves whose frequencies the program
limits. The derivative is then a weighted sum of differences f(x + s) - f(x - s). Only
parameters move, so a backend sees nothing but longer sweeps of the programs that it was given.
"""

import copy
import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from qgt_core.errors import CapabilityError, QgtError
from qgt_core.evolver import StateEvolver
from qgt_core.gate_evolver import GateEvolver
from qgt_core.graph import Array
from qgt_core.hamiltonians import GraphHamiltonian
from qgt_core.observables import Correlators, Observable
from qgt_core.product_formulas import HOP, commuting_groups
from qgt_core.program import LayeredProgram, Program, checked_parameters
from qgt_core.resources import require_memory
from qgt_core.steps import Evolve, Gate, Param, Pulse

_ACCURACY = {"double": 1e-13, "single": 1e-7}
_MIXER_TURN = np.array([[0.0, 0, 0], [0, 0, -2], [0, 2, 0]])


class Spectrum(NamedTuple):
    """Frequencies up to ``highest``. If ``unit`` is not zero, they are multiples of it."""

    highest: float
    unit: float = 0.0


@cache
def _equidistant_rule(count: int) -> tuple[Array, Array]:
    """The exact rule for the frequencies 1 / count, 2 / count, ..., 1."""
    k = np.arange(count)
    shifts = (k + 0.5) * np.pi
    return shifts, (-1.0) ** k / (4 * count**2 * np.sin(shifts / (2 * count)) ** 2)


@cache
def _band_rule(accuracy: float, spacing: float) -> tuple[Array, Array]:
    """The shortest rule that differentiates every frequency up to 1 to within ``accuracy``."""
    band = np.cos(np.linspace(0, np.pi / 2, 200))
    for count in range(1, 40):
        shifts = (np.arange(count) + 0.5) * spacing
        waves = 2 * np.sin(np.outer(band, shifts))
        weights = np.linalg.lstsq(waves, band, rcond=1e-16)[0]
        if np.abs(waves @ weights - band).max() <= accuracy:
            break
    return shifts, weights


def shift_rule(spectrum: Spectrum, shots: int | None, precision: str) -> tuple[Array, Array]:
    """Shifts s and weights c with f'(x) = sum c (f(x + s) - f(x - s)).

    A few evenly spaced frequencies get the exact rule. Otherwise the rule is fitted to the whole
    band, so that its length does not grow with the graph: to rounding error for exact values,
    and to a tenth of the standard error under shots, where wider shifts keep the noise low.
    """
    if not spectrum.highest:
        return np.empty(0), np.empty(0)
    if shots is None:
        shifts, weights = _band_rule(_ACCURACY[precision], 1.2)
    else:
        shifts, weights = _band_rule(0.1 / math.sqrt(shots), 2.2)
    if spectrum.unit and (count := round(spectrum.highest / spectrum.unit)) <= len(shifts) + 2:
        shifts, weights = _equidistant_rule(count)
    return shifts / spectrum.highest, weights * spectrum.highest


def _gaps(step: Gate | Evolve) -> tuple[list[float], bool]:
    """Numbers whose sum bounds a step's frequencies, and whether all are signed sums of them."""
    if isinstance(step, Gate):
        return [0.5, 0.5] if step.controls and step.name != "phase" else [1.0], True
    groups = commuting_groups(step.hamiltonian)
    terms = [term for group in groups for term in group]
    return [2 * abs(c) for c, word, _ in terms for _ in range(1 + (word == HOP))], len(groups) == 1


def _light_cone_limits(hamiltonian: GraphHamiltonian, depth: int) -> Array:
    """The highest frequency of each angle in Ising correlators, which see only nearby nodes."""
    graph = hamiltonian.graph
    near = graph.adjacency(weighted=False) + np.eye(graph.n)
    strengths = np.abs(hamiltonian.zz * graph.adjacency()).sum(axis=1)
    cones, limits = np.eye(graph.n), [4.0]
    for _ in range(depth):
        limits.append(2 * np.sort(cones @ strengths)[-2:].sum())
        cones = np.minimum(cones @ near, 1)
        limits.append(2 * np.sort(cones.sum(axis=1))[-2:].sum())
    return np.array(limits[::-1])


def spectra(program: Program, observable: Observable) -> list[Spectrum]:
    """The frequencies of the values in each parameter."""
    gaps: list[list[float]] = [[] for _ in range(program.parameters.shape[-1])]
    uneven = set()
    for step in program.steps:
        if isinstance(step, Gate | Evolve) and isinstance(step.angle, Param):
            own, even = _gaps(step)
            gaps[step.angle.index] += [abs(step.angle.scale) * gap for gap in own]
            if not even:
                uneven.add(step.angle.index)
        elif isinstance(step, Pulse):
            for hamiltonian, *ends in step.ramps:
                for end in (end for end in ends if isinstance(end, Param)):
                    gaps[end.index].append(abs(end.scale * step.duration) * hamiltonian.norm_bound)
                    uneven.add(end.index)
    limits = np.full(len(gaps), np.inf)
    if isinstance(program, LayeredProgram) and isinstance(observable, Correlators):
        limits[-1] = 4.0
        if isinstance(program.hamiltonian, GraphHamiltonian) and program.hamiltonian.diagonal:
            limits = _light_cone_limits(program.hamiltonian, program.depth)
    found = []
    for index, own in enumerate(gaps):
        unit = min(filter(None, own), default=1.0)
        even = index not in uneven and all(abs(math.remainder(g / unit, 1)) < 1e-13 for g in own)
        found.append(Spectrum(min(sum(own), float(limits[index])), unit if even else 0.0))
    return found


class _Plan:
    """The sweep that one program's gradient needs, and the way back from its values."""

    def __init__(
        self,
        program: Program,
        observable: Observable,
        noisy: bool,
        shots: int | None,
        precision: str,
    ) -> None:
        layered = isinstance(program, LayeredProgram)
        self.program, size = program, program.parameters.shape[-1]
        rules = [shift_rule(s, shots, precision) for s in spectra(program, observable)]
        # The last mixer only rotates each 3 x 3 block, so the values give its derivative.
        self.rotates = layered and isinstance(observable, Correlators) and not noisy
        if self.rotates:
            rules.pop()
        signed = [
            (index, sign * shift, sign * weight)
            for index, rule in enumerate(rules)
            for shift, weight in zip(*rule, strict=True)
            for sign in (1, -1)
        ]
        self.indices, shifts, self.weights = np.reshape(signed, (-1, 3)).T
        self.indices = self.indices.astype(int)
        self.moves = len(signed) + (self.rotates or not signed)
        require_memory(
            8 * len(program.rows) * self.moves * (size + self._value_size(observable)),
            f"The shift-rule gradient of {program}",
            "Use fewer rows of parameters at a time, or a backend with gradients of its own.",
        )
        rows = np.repeat(program.rows[:, None], self.moves, axis=1)
        rows[:, np.arange(len(signed)), self.indices] += shifts
        self.sweep = copy.copy(program)
        self.sweep.parameters = checked_parameters("parameters", np.concatenate(list(rows)))

    def _value_size(self, observable: Observable) -> int:
        return math.prod(observable.shape(self.program.n_qubits))

    def gradient(self, values: Array, cotangent: Array) -> Array:
        rows = len(self.program.rows)
        values = values.astype(float, copy=False).reshape(rows, self.moves, -1)
        cotangent = cotangent.reshape(rows, -1)
        sums = np.einsum("rmv,rv->rm", values[:, : len(self.weights)], cotangent)
        gradient = np.zeros(self.program.rows.shape)
        np.add.at(gradient.T, self.indices, (sums * self.weights).T)
        if self.rotates:
            blocks = values[:, -1].reshape(rows, -1, 3, 3)
            turned = _MIXER_TURN @ blocks + blocks @ _MIXER_TURN.T
            gradient[:, -1] = (turned.reshape(rows, -1) * cotangent).sum(axis=1)
        return gradient.reshape(self.program.parameters.shape)


def shift_gradients(
    backend: StateEvolver,
    programs: Sequence[Program],
    observables: Sequence[Observable],
    cotangents: Sequence[Array],
    *,
    shots: int | None,
    seed: int | None,
    precision: str,
) -> list[Array]:
    """For each program, the gradient of sum(cotangent * values), from one batch on the backend."""
    plans = [
        _Plan(program, observable, backend.capabilities.noisy, shots, precision)
        for program, observable in zip(programs, observables, strict=True)
    ]
    if shots is None and precision == "double" and isinstance(backend, GateEvolver):
        backend = backend.for_gradients()
    for plan, observable in zip(plans, observables, strict=True):
        try:
            backend.check(plan.sweep, observable, shots)
        except QgtError as error:
            raise CapabilityError(
                f"The shift rule needs angles that the backend refuses. {error} Or keep the "
                "angles frozen, or train them on a simulator."
            ) from error
    sweeps = [plan.sweep for plan in plans]
    results = backend.run(sweeps, observables, shots=shots, seed=seed, precision=precision)
    return [
        plan.gradient(result.values, cotangent)
        for plan, result, cotangent in zip(plans, results, cotangents, strict=True)
    ]
