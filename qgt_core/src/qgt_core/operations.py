"""What a gate backend is handed: a flat list of gates with numbers for angles."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qgt_core.graph import Array
from qgt_core.program.steps import FIXED_GATES, ROTATION_GENERATORS

__all__ = ["GENERATORS", "Circuit", "Operation", "turn_to_z"]

GENERATORS = ROTATION_GENERATORS | {"rxy": ROTATION_GENERATORS["rxx"] + ROTATION_GENERATORS["ryy"]}
"""A rotation is exp(-i angle G). rxy(a) is rxx(a) ryy(a) as one gate, and is never controlled."""

_LONG_PREPARATION = 16
_SPECTRA = {name: np.linalg.eigh(generator) for name, generator in GENERATORS.items()}


class Operation(NamedTuple):
    """One gate, applied where each control qubit has its value.

    ``name`` is x, y, z, h, swap, rx, ry, rz, rxx, ryy, rzz, rxy or phase. If the angle follows a
    parameter of the program, ``parameter`` is its index and ``slope`` the angle's derivative.
    """

    name: str
    qubits: tuple[int, ...]
    angle: float = 0.0
    controls: Mapping[int, int] = {}
    parameter: int | None = None
    slope: float = 0.0

    @property
    def matrix(self) -> Array:
        """The unitary on ``qubits``, without the controls."""
        if self.name in FIXED_GATES:
            return FIXED_GATES[self.name]
        levels, basis = _SPECTRA[self.name]
        return (basis * np.exp(-1j * self.angle * levels)) @ basis.conj().T


@dataclass(frozen=True)
class Circuit:
    """Gates to apply to the all-zero state of ``n_qubits`` qubits, some of which may be idle.

    ``details`` records the product formulas used, if any.
    """

    n_qubits: int
    gates: Sequence[Operation]
    details: dict[str, Any] = field(default_factory=dict)

    def measured_in(self, setting: str) -> "Circuit":
        """This circuit, then the turns that make Z measure each qubit's axis in ``setting``."""
        turns = [gate for q, axis in enumerate(setting) for gate in turn_to_z(axis, q)]
        return Circuit(self.n_qubits, [*self.gates, *turns], self.details)

    def after_preparation(self) -> tuple[Array | None, "Circuit"]:
        """The amplitudes that a long opening ``circuits.prepare`` loads, and the other gates.

        A simulator that accepts an initial state can skip thousands of controlled gates this way.
        Without such an opening the result is (None, self).
        """
        opening = list(
            itertools.takewhile(lambda g: g.name == "ry" and g.parameter is None, self.gates)
        )
        if sum(bool(gate.controls) for gate in opening) < _LONG_PREPARATION:
            return None, self
        state = np.eye(1, 1 << self.n_qubits).reshape((2,) * self.n_qubits)
        for qubits, gates in itertools.groupby(opening, lambda g: (*g.qubits, *g.controls)):
            half = np.zeros((2,) * (len(qubits) - 1))
            for gate in gates:
                half[tuple(gate.controls.values())] += gate.angle / 2
            pair = np.moveaxis(state, qubits, [0, *range(1 - len(qubits), 0)])
            cos, sin = np.cos(half), np.sin(half)
            pair[0], pair[1] = cos * pair[0] - sin * pair[1], sin * pair[0] + cos * pair[1]
        rest = Circuit(self.n_qubits, self.gates[len(opening) :], self.details)
        return state.ravel().astype(complex), rest


def turn_to_z(axis: str, qubit: int) -> list[Operation]:
    """The rotation, if one is needed, that takes a qubit's X, Y or Z axis to Z."""
    if axis == "X":
        return [Operation("ry", (qubit,), -math.pi / 2)]
    return [Operation("rx", (qubit,), math.pi / 2)] if axis == "Y" else []
