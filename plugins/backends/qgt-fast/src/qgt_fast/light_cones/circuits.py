"""A program as one-qubit operations and ZZ rotations: the form in which light cones are traced.

Any other rotation of two qubits is a ZZ rotation between one-qubit turns. Noise comes where the
gate backends put it: after each gate, or term of a Hamiltonian, on every qubit that it touches.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qgt_core import FIXED_GATES, Array, Evolve, Gate, GraphHamiltonian, Program, Reset
from qgt_core.states import PAULI
from qgt_fast.rotations import FIXED_ANGLE, GENERATORS, Angles, commute, word_of

DIAGONAL, TURN, NOISE, RESET = range(4)
# An operation's columns. SECOND is -1 for one qubit. EARLIER and EARLIER + 1 are the operations
# before it on its two qubits, or -1. Its angle is angles[ANGLE] times its rate.
KIND, FIRST, SECOND, VALUES, ANGLE, EARLIER = range(6)
# The first tables of values: measuring X, Y or Z; a bit that must be 0; rotations about Z and ZZ.
ZERO, _Z_ROTATION, _ZZ_ROTATION, _DEPOLARISING = range(3, 7)

Axis = tuple[float, ...]
_AXES: dict[str, Axis] = {
    "X": (1, 0, 0),
    "Y": (0, 1, 0),
    "Z": (0, 0, 1),
    "H": (0.5**0.5, 0, 0.5**0.5),
}
_Z, _PAULIS = _AXES["Z"], np.array([PAULI[axis] for axis in "XYZ"])


class Circuit(NamedTuple):
    """What the kernels read of a program."""

    operations: Array
    rates: Array
    last: Array
    """Each qubit's last operation, or -1."""
    tables: Array
    """(tables, 2, 16): a factor's entry k is tables[t, 0, k] cos + tables[t, 1, k] sin of an angle.

    The lowest bits of k are those after the operation, a ket's before a bra's.
    """


def _table(with_cos: Sequence[complex] | Array, with_sin: Sequence[complex] | Array = ()) -> Array:
    table = np.zeros((2, 16), complex)
    table[0, : len(with_cos)], table[1, : len(with_sin)] = with_cos, with_sin
    return table


class _Builder:
    """Collects operations. Its methods return False for a step that has no such form."""

    def __init__(self, n: int, noise: float) -> None:
        self.noise, self.angles, self.last = noise, Angles(), [-1] * n
        self.unit = self.angles.add(1.0)
        self.operations: list[tuple[int, ...]] = []
        self.rates: list[float] = []
        self.turns: dict[Axis, int] = {}
        mixed, trace = 4 * noise / 3, np.eye(2).ravel()
        self.tables = [
            *(_table(values) for values in ([1, 1], [1j, -1j], [1, -1], [1, 0])),
            _table([1, 1], [-1j, 1j]),
            _table([1, 1, 1, 1], [-1j, 1j, 1j, -1j]),
            _table(((1 - mixed) * np.eye(4) + mixed / 2 * np.outer(trace, trace)).ravel()),
        ]

    def add(self, kind: int, a: int, b: int, table: int, angle: int, rate: float) -> None:
        last, number = self.last, len(self.rates)
        self.operations.append((kind, a, b, table, angle, last[a], last[b] if b >= 0 else -1))
        self.rates.append(rate)
        last[a] = last[b if b >= 0 else a] = number

    def rotate(self, qubit: int, axis: Axis, angle: int, rate: float) -> None:
        """exp(-i rate angle axis.sigma)."""
        if not (axis[0] or axis[1]):
            return self.add(DIAGONAL, qubit, -1, _Z_ROTATION, angle, rate * axis[2])
        if axis not in self.turns:
            self.turns[axis] = len(self.tables)
            self.tables.append(_table([1, 0, 0, 1], -1j * np.tensordot(axis, _PAULIS, 1).T.ravel()))
        return self.add(TURN, qubit, -1, self.turns[axis], angle, rate)

    def couple(self, qubits: Sequence[int], axes: Sequence[Axis], angle: int, rate: float) -> None:
        """exp(-i rate angle W), where W is the product of one or two spins along their axes."""
        if len(qubits) == 1:
            return self.rotate(qubits[0], axes[0], angle, rate)
        for before in (True, False):
            for qubit, axis in zip(qubits, axes, strict=True):
                if axis != _Z:  # Half a turn about the line between the axis and Z swaps the two.
                    size = math.sqrt(2 + 2 * axis[2])
                    between = (axis[0] / size, axis[1] / size, (axis[2] + 1) / size)
                    self.rotate(qubit, between, self.unit, math.pi / 2)
            if before:
                self.add(DIAGONAL, qubits[0], qubits[1], _ZZ_ROTATION, angle, rate)
        return None

    def depolarise(self, qubits: Sequence[int]) -> None:
        for qubit in qubits if self.noise else ():
            self.add(NOISE, qubit, -1, _DEPOLARISING, self.unit, 0.0)

    def gate(self, gate: Gate) -> bool:
        touched = (*gate.qubits, *gate.controls)
        if len(touched) > 2:
            return False
        angle = self.angles.add(FIXED_ANGLE if gate.name in FIXED_GATES else gate.angle)
        (constant, rate), word = GENERATORS[gate.name], word_of(gate.name)
        if word == "SWAP":  # It is (1 + XX + YY + ZZ) / 2.
            for axis in "XYZ":
                self.couple(touched, [_AXES[axis]] * 2, angle, rate / 2)
        elif gate.controls:  # The control projects on (1 + sign Z) / 2.
            sign = 1 - 2 * gate.controls[touched[1]]
            self.rotate(touched[0], _AXES[word], angle, rate / 2)
            self.rotate(touched[1], _Z, angle, sign * constant / 2)
            self.couple(touched, [_AXES[word], _Z], angle, sign * rate / 2)
        else:
            self.couple(touched, [_AXES[axis] for axis in word], angle, rate)
        self.depolarise(touched)
        return True

    def evolve(self, step: Evolve) -> bool:
        if isinstance(step.hamiltonian, GraphHamiltonian) and step.hamiltonian.xy:
            return False
        terms = [t for t in step.hamiltonian.terms() if t.word and (t.coefficient or self.noise)]
        angle, words = self.angles.add(step.angle), {term.word for term in terms}
        # Gate backends build a word such as XZ from several gates, each with its own noise.
        native = all(len(w) <= 2 and (not self.noise or len(set(w)) == 1) for w in words)
        if native and (len(set("".join(words))) < 2 or commute(terms)):
            for coefficient, word, qubits in terms:
                self.couple(qubits, [_AXES[axis] for axis in word], angle, coefficient)
                self.depolarise(qubits)
            return True
        if self.noise or any(len(word) > 1 for word in words):
            return False
        fields: dict[int, list[float]] = defaultdict(lambda: [0.0] * 3)
        for coefficient, word, (qubit,) in terms:
            fields[qubit]["XYZ".index(word)] += coefficient
        for qubit, field in fields.items():
            if size := math.hypot(*field):
                self.rotate(qubit, tuple(part / size for part in field), angle, size)
        return True


def as_circuit(program: Program, noise: float) -> tuple[Circuit, Angles] | None:
    """The program in this form, or None if it has pulses, larger gates or spreading evolution."""
    builder = _Builder(program.n_qubits, noise)
    for step in program.steps:
        if isinstance(step, Reset):
            builder.add(RESET, step.qubit, -1, ZERO, builder.unit, 0.0)
            builder.depolarise([step.qubit])
        elif not (
            builder.gate(step)
            if isinstance(step, Gate)
            else isinstance(step, Evolve) and builder.evolve(step)
        ):
            return None
    operations = np.array(builder.operations, np.int64).reshape(-1, EARLIER + 2)
    arrays = np.array(builder.rates, float), np.array(builder.last), np.array(builder.tables)
    return Circuit(operations, *arrays), builder.angles


def overlapping_pairs(circuit: Circuit) -> Array:
    """The pairs i < j whose cones share a qubit. Other pairs are independent."""
    n = len(circuit.last)
    # As bits: the cone of anything on a qubit now, and the cone of Z on it.
    of_any = [1 << qubit for qubit in range(n)]
    of_z = of_any.copy()
    for kind, a, b in circuit.operations[:, [KIND, FIRST, SECOND]].tolist():
        if b >= 0:
            of_any[a], of_any[b] = of_any[a] | of_z[b], of_any[b] | of_z[a]
        elif kind == TURN:
            of_z[a] = of_any[a]
    packed = np.frombuffer(b"".join(cone.to_bytes(n // 8 + 1) for cone in of_any), np.uint8)
    cones = np.unpackbits(packed.reshape(n, -1), axis=1).astype(np.float32)
    return np.argwhere(np.triu(cones @ cones.T, 1))
