"""Gradients from values alone, for backends without a method of their own and for shots.

As a function of one parameter, every value is a sum of waves whose frequencies the program
limits. The derivative is then a weighted sum of differences f(x + s) - f(x - s). Only
parameters move, so a backend sees nothing but longer sweeps of the programs that it was given.
"""

import copy
import math
from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from qgt_core.errors import CapabilityError, QgtError
from qgt_core.gate_evolver.evolver import GateEvolver
from qgt_core.gate_evolver.product_formulas import HOP, commuting_groups
from qgt_core.graph import Array
from qgt_core.interfaces.hamiltonian import Mixer
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import StateEvolver
from qgt_core.program.correlators import Correlators
from qgt_core.program.hamiltonians import GraphHamiltonian
from qgt_core.program.programs import LayeredProgram, Program, checked_parameters
from qgt_core.program.steps import Evolve, Gate, Param, Pulse
from qgt_core.runs.resources import require_memory
from qgt_core.shift_rules.ranges import confined_rule, furthest

_ACCURACY = {"double": 1e-13, "single": 1e-7}
_LEAST_CONFINED_SHIFTS = 6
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


def _ends_in_a_mixer(program: Program) -> bool:
    """Whether the last parameter is the angle of a last step exp(-i theta sum X), and no more."""
    last = program.parameters.shape[-1] - 1
    if not program.steps or program.steps[-1] != Evolve(Mixer(program.n_qubits), Param(last)):
        return False
    angles = [step.angle for step in program.steps[:-1] if isinstance(step, Gate | Evolve)]
    for pulse in (step for step in program.steps if isinstance(step, Pulse)):
        angles += [end for _, *ends in pulse.ramps for end in ends]
    return not any(isinstance(angle, Param) and angle.index == last for angle in angles)


class _Plan:
    """The sweep that one program's gradient needs, and the way back from its values.

    ``rules[row, index]`` holds the signed shifts of that parameter, and their weights.
    """

    def __init__(
        self,
        backend: StateEvolver,
        program: Program,
        observable: Observable,
        shots: int | None,
        precision: str,
        *,
        with_values: bool,
    ) -> None:
        self.backend, self.program, self.observable = backend, program, observable
        self.shots, self.spectra = shots, spectra(program, observable)
        # The last mixer only rotates each 3 x 3 block, so the values give its derivative.
        noisy_gates = backend.capabilities.noisy and "gate" in backend.capabilities.steps
        self.rotates = (
            isinstance(observable, Correlators) and not noisy_gates and _ends_in_a_mixer(program)
        )
        self.with_values = with_values or self.rotates
        shifted = self.spectra[:-1] if self.rotates else self.spectra
        signed = [
            (np.kron(shifts, [1, -1]), np.kron(weights, [1, -1]))
            for shifts, weights in (shift_rule(spectrum, shots, precision) for spectrum in shifted)
        ]
        moves = 1 + sum(len(shifts) for shifts, _ in signed)
        values = math.prod(observable.shape(program.n_qubits))
        require_memory(
            8 * len(program.rows) * (moves * (len(self.spectra) + values) + len(shifted) * values),
            f"The shift-rule gradient of {program}",
            "Use fewer rows of parameters at a time, or a backend with gradients of its own.",
        )
        self.rules = {
            (row, index): rule
            for row in range(len(program.rows))
            for index, rule in enumerate(signed)
            if len(rule[0])
        }

    def _moved(self, row: int, index: int, shifts: Array) -> Array:
        moved = np.repeat(self.program.rows[row][None], len(shifts), axis=0)
        moved[:, index] += shifts
        return moved

    def _checked(self, rows: Array) -> Program:
        program = copy.copy(self.program)
        program.parameters = checked_parameters("parameters", rows)
        self.backend.check(program, self.observable, self.shots)
        return program

    def _accepts(self, row: int, index: int, shift: float) -> bool:
        try:
            self._checked(self._moved(row, index, np.array([shift])))
        except CapabilityError:
            return False
        return True

    def _confine(self, shots: int) -> None:
        """Refit each rule that reaches past the angles which the backend accepts."""
        for (row, index), (shifts, _) in self.rules.items():
            accepts, reach = partial(self._accepts, row, index), float(shifts.max())
            low, high = furthest(accepts, -reach), furthest(accepts, reach)
            if high - low < 2 * reach:
                count = max(len(shifts), _LEAST_CONFINED_SHIFTS)
                rule = confined_rule(self.spectra[index].highest, low, high, count, shots)
                if len(rule[0]):
                    self.rules[row, index] = rule

    def _sweep(self) -> Program:
        """Every shifted row; then the program's own rows, if they are needed or nothing else is."""
        rows = [self._moved(*place, shifts) for place, (shifts, _) in self.rules.items()]
        own = [self.program.rows] if self.with_values or not rows else []
        return self._checked(np.concatenate(rows + own))

    def sweep(self) -> Program:
        """The program to run, which the backend has accepted."""
        try:
            return self._sweep()
        except CapabilityError:
            if self.shots is None:
                raise
        self._confine(self.shots)
        return self._sweep()

    def own_values(self, values: Array) -> Array:
        """The program's own values, among those of its sweep."""
        shape = self.program.sweep_shape + values.shape[1:]
        return values[-len(self.program.rows) :].astype(float).reshape(shape)

    def jacobian(self, values: Array) -> Array:
        """The derivatives, of shape (rows, parameters, values), from the values of the sweep."""
        values = values.astype(float, copy=False).reshape(len(values), -1)
        jacobian = np.zeros((*self.program.rows.shape, values.shape[1]))
        for place, (_, weights) in self.rules.items():
            jacobian[place], values = weights @ values[: len(weights)], values[len(weights) :]
        if self.rotates:
            blocks = values.reshape(len(jacobian), -1, 3, 3)
            turned = _MIXER_TURN @ blocks + blocks @ _MIXER_TURN.T
            jacobian[:, -1] = turned.reshape(len(jacobian), -1)
        return jacobian


def shift_derivatives(
    backend: StateEvolver,
    programs: Sequence[Program],
    observables: Sequence[Observable],
    with_values: Collection[int],
    *,
    shots: int | None,
    seed: int | None,
    precision: str,
) -> tuple[dict[int, Array], list[Array]]:
    """The values of the programs ``with_values``, and the Jacobians of all, from one batch."""
    if shots is None and precision == "double" and isinstance(backend, GateEvolver):
        backend = backend.for_gradients()
    plans = [
        _Plan(backend, program, observable, shots, precision, with_values=k in with_values)
        for k, (program, observable) in enumerate(zip(programs, observables, strict=True))
    ]
    try:
        sweeps = [plan.sweep() for plan in plans]
    except QgtError as error:
        raise CapabilityError(
            f"The shift rule needs angles that the backend refuses. {error} Or keep the "
            "angles frozen, or train them on a simulator."
        ) from error
    results = backend.run(sweeps, observables, shots=shots, seed=seed, precision=precision)
    values = {k: plans[k].own_values(results[k].values) for k in with_values}
    return values, [plan.jacobian(r.values) for plan, r in zip(plans, results, strict=True)]
