"""The steps that a Program is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from qgt_core.errors import InputError
from qgt_core.graph import Array
from qgt_core.states import PAULI

Hamiltonian = Any
"""A ``qgt_core.Hamiltonian``. That class builds programs, so programs cannot import it."""

FIXED_GATES = {
    "x": PAULI["X"],
    "y": PAULI["Y"],
    "z": PAULI["Z"],
    "h": (PAULI["X"] + PAULI["Z"]) / np.sqrt(2),
    "swap": np.eye(4, dtype=complex)[[0, 2, 1, 3]],
}

ROTATION_GENERATORS = {
    f"r{word.lower()}": reduce(np.kron, [PAULI[p] for p in word]) / 2
    for word in ("X", "Y", "Z", "XX", "YY", "ZZ")
} | {"phase": np.diag([0, -1]).astype(complex)}
"""The gate is exp(-i angle G): rx(a) is exp(-i a X / 2), and phase(a) is diag(1, exp(i a))."""


@dataclass(frozen=True)
class Param:
    """An angle that follows a program's parameters: ``scale * parameters[index] + offset``."""

    index: int
    scale: float = 1.0
    offset: float = 0.0

    def __mul__(self, factor: float) -> "Param":
        return Param(self.index, self.scale * factor, self.offset * factor)

    __rmul__ = __mul__

    def __neg__(self) -> "Param":
        return self * -1.0

    def __add__(self, shift: float) -> "Param":
        return Param(self.index, self.scale, self.offset + shift)


Angle = float | Param


LARGEST_ANGLE = 1e15
"""Beyond this, double precision keeps no digit of a phase."""


def _check_angle(angle: Angle) -> None:
    if not isinstance(angle, Param) and not abs(angle) <= LARGEST_ANGLE:
        raise InputError(f"An angle must be finite and at most {LARGEST_ANGLE:g}, not {angle}.")


def angle_value(angle: Angle, parameters: Array) -> float:
    """The number that an angle stands for under one row of parameters."""
    if isinstance(angle, Param):
        return float(angle.scale * parameters[angle.index] + angle.offset)
    return angle


@dataclass(frozen=True)
class Gate:
    """A gate from FIXED_GATES or ROTATION_GENERATORS, applied where each control has its value.

    CNOT from qubit 0 to qubit 1 is ``Gate("x", (1,), controls={0: 1})``.
    """

    name: str
    qubits: tuple[int, ...]
    angle: Angle = 0.0
    controls: Mapping[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        operator = FIXED_GATES.get(self.name, ROTATION_GENERATORS.get(self.name))
        if operator is None:
            known = ", ".join([*FIXED_GATES, *ROTATION_GENERATORS])
            raise InputError(f"There is no gate {self.name!r}. The gates are: {known}.")
        _check_angle(self.angle)
        touched = (*self.qubits, *self.controls)
        if 2 ** len(self.qubits) != len(operator) or len(set(touched)) != len(touched):
            raise InputError(f"{self} has the wrong number of qubits, or repeats one.")
        if self.name in FIXED_GATES and self.angle != 0:
            raise InputError(f"Gate {self.name!r} takes no angle.")
        if not set(self.controls.values()) <= {0, 1}:
            raise InputError(f"{self} has a control value other than 0 or 1.")

    def matrix(self, parameters: Array) -> Array:
        """The unitary on ``qubits``, without the controls."""
        if self.name in FIXED_GATES:
            return FIXED_GATES[self.name]
        angle = angle_value(self.angle, parameters)
        if self.name == "phase":
            return np.diag([1, np.exp(1j * angle)])
        generator = ROTATION_GENERATORS[self.name]
        return np.cos(angle / 2) * np.eye(len(generator)) - 2j * np.sin(angle / 2) * generator


@dataclass(frozen=True)
class Evolve:
    """exp(-i angle H), with H on the first qubits of the register. The angle is the time."""

    hamiltonian: Hamiltonian
    angle: Angle

    def __post_init__(self) -> None:
        _check_angle(self.angle)
        object.__setattr__(self, "hamiltonian", self.hamiltonian.canonical())


@dataclass(frozen=True)
class Pulse:
    """Evolution for ``duration`` under the sum of f_k(t) H_k, each f_k linear in time.

    ``ramps`` holds (H_k, f_k at the start, f_k at the end). Either end may follow a parameter.
    """

    duration: float
    ramps: tuple[tuple[Hamiltonian, Angle, Angle], ...]

    def __post_init__(self) -> None:
        ramps = tuple((hamiltonian.canonical(), *ends) for hamiltonian, *ends in self.ramps)
        object.__setattr__(self, "ramps", ramps)

    def bound_ramps(self, parameters: Array) -> list[tuple[Hamiltonian, float, float]]:
        """The ramps as numbers, under one row of parameters."""
        return [
            (hamiltonian, angle_value(start, parameters), angle_value(end, parameters))
            for hamiltonian, start, end in self.ramps
        ]


@dataclass(frozen=True)
class Reset:
    """Discard a qubit's state and put it in state 0."""

    qubit: int


Step = Gate | Evolve | Pulse | Reset
