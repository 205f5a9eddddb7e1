"""From a Program to stages. A Hamiltonian's terms decide how it runs, never its class."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from qgt_core import (
    FIXED_GATES,
    Evolve,
    Gate,
    GraphHamiltonian,
    Hamiltonian,
    Param,
    PauliTerm,
    Program,
    Pulse,
    TooLargeError,
)
from qgt_fast.chebyshev import check_phase
from qgt_fast.rotations import FIXED_ANGLE, GENERATORS, Angles, commute, word_of
from qgt_fast.state_vector.devices import FEWEST_QUBITS
from qgt_fast.state_vector.programs import pulses
from qgt_fast.state_vector.programs.stages import (
    Couplings,
    Evolution,
    Mix,
    PauliOperator,
    Rotation,
    Rotations,
    Series,
    Stage,
    Twist,
    UniformField,
)

MAX_PULSE_STEPS = 100_000
_FEW_TERMS = 4  # So few are quicker as gates.


class _Operator:
    """A Hamiltonian on n qubits less its constant, with the quickest ``form`` that it has."""

    def __init__(self, hamiltonian: Hamiltonian, n: int) -> None:
        self.terms = [term for term in hamiltonian.terms() if term.word and term.coefficient]
        self.diagonal = all(not term.word.strip("Z") for term in self.terms)
        strengths = [0.0] * n
        for coefficient, _, qubits in self.terms:
            for qubit in qubits:
                strengths[qubit] += 2 * abs(coefficient)
        self.rate, self.norm = max(strengths), sum(abs(term.coefficient) for term in self.terms)
        self.form: Couplings | PauliOperator | complex | None = None
        """A complex number x + iy stands for x X + y Y on every qubit, and None for gates."""
        if isinstance(hamiltonian, GraphHamiltonian) and hamiltonian.xy:
            graph = hamiltonian.graph
            edges = zip(graph.couplings, graph.edges, strict=True)
            self.form = Couplings(_matrix(n, edges), hamiltonian.xy, hamiltonian.zz)
        elif self.diagonal and all(len(term.word) <= 2 for term in self.terms):
            if len(self.terms) > _FEW_TERMS:
                self.form = Couplings(_matrix(n, (term[::2] for term in self.terms)), 0.0, 1.0)
        elif (drive := _uniform_drive(n, self.terms)) is not None:
            self.form = drive
        elif not commute(self.terms):
            self.form = PauliOperator(n, self.terms)


def _matrix(n: int, weighted: Any) -> Any:
    """The symmetric matrix over bits, from (weight, one or two qubits)."""
    matrix = np.zeros((max(n, FEWEST_QUBITS),) * 2)
    for weight, qubits in weighted:
        matrix[n - 1 - min(qubits), n - 1 - max(qubits)] += weight
    return matrix + np.tril(matrix, -1).T


def _uniform_drive(n: int, terms: list[PauliTerm]) -> complex | None:
    """x + iy, if the terms are x X + y Y on every qubit. Any padding may turn as well."""
    fields: dict[int, complex] = defaultdict(complex)
    for coefficient, word, qubits in terms:
        if word not in ("X", "Y"):
            return None
        fields[qubits[0]] += coefficient * (1 if word == "X" else 1j)
    return fields[0] if len(fields) == n and len(set(fields.values())) == 1 else None


class Lowered:
    """A program's stages and angles. Each reset takes one more qubit, after the program's own."""

    def __init__(self, program: Program, tolerance: float) -> None:
        unitary = program.without_resets()
        self.n, self.rows, self.angles = unitary.n_qubits, program.rows, Angles()
        self.name, self.details = str(program), dict[str, Any]()
        self._parts: list[Any] = []  # Stages, and lists of rotations.
        self._operators: dict[int, _Operator] = {}
        self.constant_stages: int | None = None
        """How many stages come before the first parameter, which a gradient need not undo."""
        lasting = sum(abs(step.duration) for step in unitary.steps if isinstance(step, Pulse))
        for step in unitary.steps:
            if isinstance(step, Gate):
                angle = self._angle(FIXED_ANGLE if step.name in FIXED_GATES else step.angle)
                own = word_of(step.name), tuple(step.qubits), step.controls, angle
                self._gates().append(Rotation(*own, *GENERATORS[step.name]))
            elif isinstance(step, Evolve):
                self._evolve(self._operator(step.hamiltonian), step.angle)
            elif isinstance(step, Pulse) and step.duration:
                self._pulse(step, tolerance * abs(step.duration) / lasting)
                self.details["tolerance"] = tolerance
        varying = self.angles.varying()
        self.stages: list[Stage] = [
            Rotations(self.n, part, varying) if isinstance(part, list) else part
            for part in self._parts
        ]
        self._check_phases()

    def _angle(self, *parts: float | Param) -> int:
        if self.constant_stages is None and any(isinstance(part, Param) for part in parts):
            self.constant_stages = len(self._parts)
        return self.angles.add(*parts)

    def _gates(self) -> list[Rotation]:
        parts = self._parts
        if not parts or not isinstance(parts[-1], list) or len(parts) == self.constant_stages:
            parts.append([])
        return parts[-1]

    def _operator(self, hamiltonian: Hamiltonian) -> _Operator:
        if id(hamiltonian) not in self._operators:
            self._operators[id(hamiltonian)] = _Operator(hamiltonian, self.n)
        return self._operators[id(hamiltonian)]

    def _twist(self, turn: float) -> None:
        """A twist commutes with any Evolution, so it can join one that came before those."""
        for part in reversed(self._parts):
            if isinstance(part, Twist):
                part.turn += turn
                return
            if not isinstance(part, Evolution):
                break
        self._parts.append(Twist(turn))

    def _evolve(self, operator: _Operator, *time: float | Param) -> None:
        if not operator.terms:
            return
        form, own = operator.form, (self._angle(*time), any(isinstance(t, Param) for t in time))
        if form is None:
            self._gates().extend(Rotation(w, on, {}, own[0], 0, c) for c, w, on in operator.terms)
        elif isinstance(form, Couplings):
            self._parts.append((UniformField if form.uniform_field else Evolution)(form, *own))
        elif isinstance(form, PauliOperator):
            self._parts.append(Series(form, *own, form.norm))
        else:
            turn = math.atan2(-form.real, form.imag)
            self._twist(-turn)
            self._parts += [Mix(None, *own, abs(form)), Twist(turn)]

    def _pulse(self, pulse: Pulse, tolerance: float) -> None:
        operators = [self._operator(ramp[0]) for ramp in pulse.ramps]
        groups = [[k for k, operator in enumerate(operators) if operator.diagonal]]
        groups += [[k] for k, operator in enumerate(operators) if not operator.diagonal]
        rates = [operator.rate for operator in operators]
        order, steps = pulses.method(pulse, groups, rates, self.rows, tolerance)
        self.details["pulse_steps"] = total = self.details.get("pulse_steps", 0) + steps
        if total > MAX_PULSE_STEPS:
            raise TooLargeError(
                f"The pulses of {self.name} need over {MAX_PULSE_STEPS:,} steps. Use shorter or "
                "weaker pulses, weaker couplings, or raise the backend's tolerance option."
            )
        for group, falling, rising in pulses.turns(len(groups), order, steps):
            for k in groups[group]:
                _, start, end = pulse.ramps[k]
                shares = start * (falling * pulse.duration), end * (rising * pulse.duration)
                self._evolve(operators[k], *shares)

    def _check_phases(self) -> None:
        """Refuse a series that would never end."""
        norms = {id(o.form): o.norm for o in self._operators.values() if not o.diagonal}
        serial = [
            s for s in self.stages if isinstance(s, Evolution | Series) and id(s.operator) in norms
        ]
        if serial:
            times = np.abs(self.angles.values(self.rows)).max(axis=0)
            check_phase(max(times[s.angle] * norms[id(s.operator)] for s in serial), self.name)
