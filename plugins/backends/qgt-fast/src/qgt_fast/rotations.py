"""Every gate as a rotation, and the angles of a program as a linear function of its parameters."""

import math
from collections.abc import Iterable

import numpy as np

from qgt_core import FIXED_GATES, Array, Param, PauliTerm

GENERATORS = {
    **dict.fromkeys(("rx", "ry", "rz", "rxx", "ryy", "rzz"), (0.0, 0.5)),
    **dict.fromkeys(FIXED_GATES, (0.5, -0.5)),
    "phase": (-0.5, 0.5),
}
"""A gate is exp(-i angle (a + b W)) for these (a, b), where W^2 = 1. A fixed gate is W itself."""

FIXED_ANGLE = math.pi


def word_of(name: str) -> str:
    """A gate's W: a Pauli word, "H" or "SWAP"."""
    return "Z" if name == "phase" else name.removeprefix("r").upper()


class Angles:
    """Numbered angles, each a constant plus multiples of some parameters."""

    def __init__(self) -> None:
        self.constants: list[float] = []
        self.terms: list[tuple[int, int, float]] = []
        """(angle, parameter, factor)."""

    def add(self, *parts: float | Param) -> int:
        """The number of a new angle, the sum of ``parts``."""
        number, constant = len(self.constants), 0.0
        for part in parts:
            if isinstance(part, Param):
                self.terms.append((number, part.index, part.scale))
                constant += part.offset
            else:
                constant += part
        self.constants.append(constant)
        return number

    def _columns(self) -> Iterable[Array]:
        table = np.array(self.terms).reshape(-1, 3)
        return table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2]

    def varying(self) -> Array:
        """For each angle, whether it follows a parameter."""
        return np.bincount([term[0] for term in self.terms], minlength=len(self.constants)) > 0

    def values(self, rows: Array) -> Array:
        """(rows, angles) numbers, for (rows, P) parameters."""
        angles, parameters, factors = self._columns()
        found = np.repeat([self.constants], len(rows), axis=0)
        np.add.at(found.T, angles, (rows[:, parameters] * factors).T)
        return found

    def pull_back(self, slopes: Array, count: int) -> Array:
        """The (rows, count) derivatives by the parameters, from those by the angles."""
        angles, parameters, factors = self._columns()
        found = np.zeros((len(slopes), count))
        np.add.at(found.T, parameters, (slopes[:, angles] * factors).T)
        return found


def commute(terms: Iterable[PauliTerm]) -> bool:
    """Whether the terms commute for the plain reason that each qubit has one axis in all."""
    axes: dict[int, str] = {}
    return all(
        axes.setdefault(qubit, axis) == axis
        for term in terms
        for qubit, axis in zip(term.qubits, term.word, strict=True)
    )
