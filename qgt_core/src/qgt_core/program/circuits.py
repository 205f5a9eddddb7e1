"""Building blocks for gate programs: state preparation, inverses and controls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from qgt_core.errors import InputError
from qgt_core.graph import real_array
from qgt_core.program.steps import FIXED_GATES, Gate

__all__ = ["controlled", "inverse", "prepare"]


def prepare(amplitudes: ArrayLike, qubits: Sequence[int]) -> list[Gate]:
    """Controlled ry gates that take the all-zero state of ``qubits`` to a real unit vector.

    A shorter vector is padded with zeros. Branches without amplitude cost no gate.
    """
    given = real_array("amplitudes", amplitudes)
    size = 2 ** len(qubits)
    if not qubits or given.ndim != 1 or len(given) > size or not np.isclose(given @ given, 1):
        raise InputError(f"amplitudes must be a unit vector of at most {size} entries.")
    level = np.pad(given, (0, size - len(given)))
    gates = []
    for depth in reversed(range(len(qubits))):
        zero, one = level[0::2], level[1::2]
        level = np.hypot(zero, one)
        angles = np.where(level > 0, 2 * np.arctan2(one, zero), 0.0)
        for branch in np.flatnonzero(angles).tolist():
            controls = {q: branch >> (depth - 1 - k) & 1 for k, q in enumerate(qubits[:depth])}
            gates.append(Gate("ry", (qubits[depth],), float(angles[branch]), controls))
    return gates[::-1]


def inverse(gates: Sequence[Gate]) -> list[Gate]:
    """The gates that undo ``gates``."""
    return [g if g.name in FIXED_GATES else replace(g, angle=-g.angle) for g in reversed(gates)]


def controlled(gates: Iterable[Gate], controls: Mapping[int, int]) -> list[Gate]:
    """``gates``, applied only where each control qubit has its value."""
    return [replace(gate, controls={**gate.controls, **controls}) for gate in gates]
