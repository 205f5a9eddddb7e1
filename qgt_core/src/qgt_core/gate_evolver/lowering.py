"""From a Program to gates, with the error of every product formula held to a tolerance."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from qgt_core.errors import CapabilityError, InputError, TooLargeError
from qgt_core.gate_evolver.product_formulas import (
    Formula,
    Group,
    bounded_formula,
    commuting_groups,
    evolved,
    likely_formula,
    rehearsed,
    rotations,
)
from qgt_core.graph import Array
from qgt_core.operations import Circuit, Operation
from qgt_core.program.programs import Program
from qgt_core.program.steps import Angle, Evolve, Gate, Param, angle_value
from qgt_core.runs.resources import require_memory

DEFAULT_TOLERANCE = 1e-5
MAX_GATES = 1_000_000
MAX_REHEARSED_QUBITS = 22
"""Up to this size a formula's error is measured on the state itself. Above it, it is bounded."""

_ROUNDING = 1e-13

Tally = Sequence[tuple[Operation, int]]
"""Gates, each with the number of times that it occurs."""


def checked_tolerance(tolerance: float) -> float:
    """The tolerance as a float, or an error that names the option."""
    if not isinstance(tolerance, int | float) or not 1e-10 <= tolerance < 1:
        raise InputError(f"tolerance must be a number from 1e-10 to below 1, not {tolerance!r}.")
    return float(tolerance)


def _source(angle: Angle) -> tuple[int | None, float]:
    return (angle.index, angle.scale) if isinstance(angle, Param) else (None, 0.0)


class Lowering:
    """Turns one program into a Circuit for any row of parameters.

    Resets become swaps with extra qubits at the end of the register. Evolution under commuting
    terms is exact. Otherwise no expectation value of an operator of norm ``norm`` moves by more
    than half the ``tolerance``; the other half is left for the simulator's rounding.
    """

    def __init__(
        self, program: Program, tolerance: float = DEFAULT_TOLERANCE, norm: float = 1.0
    ) -> None:
        if "pulse" in program.needs:
            raise CapabilityError(f"Cannot turn {program} into gates: it has pulses.")
        self.program, self.tolerance, self.norm = program, tolerance, norm
        unitary = program.without_resets()
        self.n_qubits, self.steps = unitary.n_qubits, unitary.steps
        self.groups = {
            k: commuting_groups(step.hamiltonian)
            for k, step in enumerate(self.steps)
            if isinstance(step, Evolve)
        }
        self.formulas = sum(len(groups) > 1 for groups in self.groups.values())

    @cached_property
    def _budget(self) -> float:
        """How far one formula may move the state. A value moves by twice that, times the norm."""
        return max(self.tolerance / (4 * self.norm * self.formulas), _ROUNDING)

    def check(self) -> None:
        """Refuse, without building anything, a program that will take too many gates."""
        for k, groups in self.groups.items():
            step = self.steps[k]
            if len(groups) > 1 and isinstance(step, Evolve):
                self._limit(self._first_choice(step, self._longest_time(step))[0], groups)

    def _longest_time(self, step: Evolve) -> float:
        return max(abs(angle_value(step.angle, row)) for row in self.program.rows)

    def _first_choice(self, step: Evolve, time: float) -> tuple[Formula, float]:
        if self.n_qubits > MAX_REHEARSED_QUBITS:
            return bounded_formula(step.hamiltonian, time, self._budget)
        return likely_formula(step.hamiltonian, time, self._budget), math.inf

    def _limit(self, formula: Formula, groups: list[Group]) -> None:
        count = formula.sweeps * (sum(map(len, groups)) + sum(map(len, groups[1:-1])))
        if count * self.formulas > MAX_GATES:
            raise TooLargeError(
                f"Meeting tolerance {self.tolerance:g} on {self.program} takes about "
                f"{count * self.formulas:.1e} gates, and the limit is {MAX_GATES:.0e}. Raise the "
                "backend's tolerance option, use shorter times or smaller weights, or use the "
                "fast or numpy backend."
            )

    def _product(self, k: int, formula: Formula, time: float) -> list[Operation]:
        step, groups = self.steps[k], self.groups[k]
        assert isinstance(step, Evolve)
        self._limit(formula, groups)
        parameter, slope = _source(step.angle)
        turns = list(formula.schedule(len(groups)))
        blocks = {
            (index, share): rotations(groups[index], share * time, parameter, share * slope)
            for index, share in set(turns)
        }
        return [gate for turn in turns for gate in blocks[turn]]

    def _zero_state(self) -> Array:
        require_memory(
            160 << self.n_qubits,
            f"Checking the product formula for {self.program}",
            "Use a smaller graph, or the ising Hamiltonian, which needs none.",
        )
        return np.eye(1, 1 << self.n_qubits, dtype=complex).ravel()

    def tally(self) -> Tally:
        """The gates of the longest row, if each product formula's first guess holds."""
        tally: list[tuple[Operation, int]] = []
        for k, step in enumerate(self.steps):
            if isinstance(step, Gate):
                tally.append((Operation(step.name, step.qubits, controls=step.controls), 1))
                continue
            assert isinstance(step, Evolve)
            groups, turns = self.groups[k], [1]
            if len(groups) > 1:
                sweeps = self._first_choice(step, self._longest_time(step))[0].sweeps
                turns = [sweeps + 1, *[2 * sweeps] * (len(groups) - 2), sweeps]
            for group, count in zip(groups, turns, strict=True):
                tally += [(gate, count) for gate in rotations(group, 1.0, None, 0.0)]
        return tally

    def circuit(self, row: Array) -> Circuit:
        """The gates under one row of parameters."""
        gates: list[Operation] = []
        formulas, total, state, reached = [], 0.0, None, 0
        for k, step in enumerate(self.steps):
            assert isinstance(step, Gate | Evolve)
            angle, source = angle_value(step.angle, row), _source(step.angle)
            if isinstance(step, Gate):
                gates.append(Operation(step.name, step.qubits, angle, step.controls, *source))
                continue
            if len(self.groups[k]) == 1:
                gates += rotations(self.groups[k][0], angle, *source)
                continue
            formula, error = self._first_choice(step, angle)
            product = self._product(k, formula, angle)
            if error == math.inf:
                start = rehearsed(self._zero_state() if state is None else state, gates[reached:])
                exact = evolved(start, step.hamiltonian, angle)
                while True:
                    state, reached = rehearsed(start, product), len(gates) + len(product)
                    error = float(np.linalg.norm(state - exact))
                    if error <= max(self._budget, 1e-16 * len(product)):
                        break
                    growth = 1.02 * (error / self._budget) ** (1 / formula.order)
                    formula = formula._replace(steps=math.ceil(formula.steps * growth))
                    product = self._product(k, formula, angle)
            gates += product
            formulas.append(formula._asdict())
            total += error
        details = {"tolerance": self.tolerance, "error_bound": 2 * self.norm * total}
        return Circuit(self.n_qubits, gates, details | {"trotter": formulas} if formulas else {})


def lower(program: Program, tolerance: float = DEFAULT_TOLERANCE) -> list[Circuit]:
    """The program as gates: one circuit for each row of its parameters."""
    lowering = Lowering(program, checked_tolerance(tolerance))
    return [lowering.circuit(row) for row in program.rows]
