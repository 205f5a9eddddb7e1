"""A program as a list of matrices on one or two qubits."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from qgt_core import Array, Evolve, Gate, PauliTerm, Program, TooLargeError, angle_value
from qgt_core.gate_evolver import commuting_groups, rotations
from qgt_core.operations import GENERATORS, Operation
from qgt_core.states import PAULI

MAX_GATES = 1_000_000
MAX_GATE_QUBITS = 8
"""A gate on k qubits, controls included, becomes about 2**k rotations."""

_ORDER = 4
_SWEEPS: tuple[float, ...] = (0.0792036964311957, 0.1303114101821663, 0.2228614958676077)
_SWEEPS += (-0.3667132690474257, 0.3246481886897062, 0.1096884778767498)
"""Half of one fourth-order step of Blanes and Moan, as sweeps that go forth and back in turn.

At equal cost its error is about a tenth of that of the formulas made of symmetric sweeps.
"""
_ONE_STEP_ERROR = 4e-4
"""The usual error of a local value after one fourth-order step, over (strength x time)**5."""
_PAULIS = {"I": np.eye(2)} | PAULI
_SWAPPED = np.ix_([0, 2, 1, 3], [0, 2, 1, 3])


class Unitary(NamedTuple):
    """A 2 x 2 matrix on one qubit, or a 4 x 4 matrix on two in ascending order."""

    matrix: Array
    qubits: tuple[int, ...]

    @property
    def diagonal(self) -> bool:
        return bool(np.abs(self.matrix - np.diag(np.diag(self.matrix))).max() < 1e-15)


def _with_controls(gate: Operation) -> Array:
    """The gate's matrix on its controls and then its targets."""
    if not gate.controls:
        return gate.matrix
    size = 2 ** len(gate.qubits)
    start = size * int("".join(map(str, gate.controls.values())), 2)
    matrix = np.eye(size << len(gate.controls), dtype=complex)
    matrix[start : start + size, start : start + size] = gate.matrix
    return matrix


def _narrow(gate: Operation) -> Iterator[Operation]:
    """The gate as gates on two qubits at most, up to a global phase.

    It is exp(-i G P), where G generates its matrix and P = prod (1 +- Z) / 2 selects the values of
    its controls. G P is a sum of commuting Pauli words, each of which is a rotation.
    """
    if len(gate.qubits) + len(gate.controls) <= 2:
        yield gate
        return
    if gate.name == "h":  # Its words X and Z do not commute, but it is Z on a turned axis.
        yield Operation("ry", gate.qubits, -math.pi / 4)
        yield from _narrow(gate._replace(name="z"))
        yield Operation("ry", gate.qubits, math.pi / 4)
        return
    identity = np.eye(len(gate.matrix))
    if gate.name in GENERATORS:
        generator = gate.angle * GENERATORS[gate.name]
    else:  # The fixed gates are their own inverses.
        generator = math.pi * (identity - gate.matrix) / 2
    terms = []
    for letters in itertools.product("IXYZ", repeat=len(gate.qubits)):
        operator = reduce(np.kron, [_PAULIS[letter] for letter in letters])
        weight = np.trace(operator @ generator).real / len(identity) / 2 ** len(gate.controls)
        for chosen in itertools.product("IZ", repeat=len(gate.controls)):
            axes = dict(zip((*gate.qubits, *gate.controls), (*letters, *chosen), strict=True))
            axes = {qubit: axis for qubit, axis in axes.items() if axis != "I"}
            sign = (-1) ** sum(value for qubit, value in gate.controls.items() if qubit in axes)
            if axes and abs(weight) > 1e-15:
                terms.append(PauliTerm(sign * weight, "".join(axes.values()), tuple(axes)))
    yield from rotations(terms, 1.0, None, 0.0)


def _unitary(gate: Operation) -> Unitary:
    matrix, qubits = _with_controls(gate), (*gate.controls, *gate.qubits)
    if qubits[0] > qubits[-1]:
        return Unitary(matrix[_SWAPPED], qubits[::-1])
    return Unitary(matrix, qubits)


def _fused(gates: Iterable[Operation]) -> list[Unitary]:
    """Each run of gates on the same qubits as one matrix."""
    fused: list[Unitary] = []
    for gate in map(_unitary, gates):
        if fused and fused[-1].qubits == gate.qubits:
            fused[-1] = Unitary(gate.matrix @ fused[-1].matrix, gate.qubits)
        else:
            fused.append(gate)
    return fused


def _schedule(groups: int, steps: int) -> list[tuple[int, float]]:
    """Each group's turn in the product formula, as its index and its share of the whole time."""
    turns: list[tuple[int, float]] = []
    for sweep, length in enumerate((*_SWEEPS, *reversed(_SWEEPS)) * steps):
        for group in range(groups)[:: -1 if sweep % 2 else 1]:
            earlier = turns.pop()[1] if turns and turns[-1][0] == group else 0.0
            turns.append((group, earlier + length / steps))
    return turns


class Gates:
    """The gates of a program without resets, under one row of its parameters."""

    def __init__(self, program: Program, row: Array) -> None:
        self.program, self.row = program, row
        self.groups = {
            k: commuting_groups(step.hamiltonian)
            for k, step in enumerate(program.steps)
            if isinstance(step, Evolve)
        }

    def first_steps(self, error: float) -> dict[int, int]:
        """For each evolution that needs a product formula, the steps that should meet ``error``."""
        steps = {}
        for k, step in enumerate(self.program.steps):
            if isinstance(step, Evolve) and len(self.groups[k]) > 1:
                squares = np.zeros(self.program.n_qubits)
                for term in step.hamiltonian.terms():
                    squares[list(term.qubits)] += term.coefficient**2
                phase = math.sqrt(squares.max()) * abs(angle_value(step.angle, self.row))
                needed = phase * (phase * _ONE_STEP_ERROR / error) ** (1 / _ORDER)
                steps[k] = max(1, math.ceil(needed))
        return steps

    def unitaries(self, steps: dict[int, int]) -> list[Unitary]:
        """Every gate, with these numbers of steps in the product formulas."""
        unitaries = []
        for k, step in enumerate(self.program.steps):
            assert isinstance(step, Gate | Evolve)
            angle = angle_value(step.angle, self.row)
            if isinstance(step, Gate):
                unitaries += _fused(
                    _narrow(Operation(step.name, step.qubits, angle, step.controls))
                )
                continue
            groups, turns = self.groups[k], [(0, 1.0)]
            if k in steps:
                if 2 * len(_SWEEPS) * steps[k] * sum(map(len, groups)) > MAX_GATES:
                    raise TooLargeError(
                        f"{self.program} takes over {MAX_GATES:.0e} gates. Use shorter times or "
                        "smaller weights, or raise the backend's tolerance option."
                    )
                turns = _schedule(len(groups), steps[k])
            blocks = {
                (group, share): _fused(rotations(groups[group], share * angle, None, 0.0))
                for group, share in set(turns)
            }
            unitaries += [gate for turn in turns for gate in blocks[turn]]
        return unitaries


def exact_bond_dimension(gates: Iterable[Unitary]) -> int:
    """A bond dimension that cuts nothing. A gate widens its bond 4 times, or twice if diagonal."""
    bits: Counter[tuple[int, ...]] = Counter()
    for gate in gates:
        if len(gate.qubits) == 2:
            bits[gate.qubits] += 1 if gate.diagonal else 2
    return 1 << max(bits.values(), default=0)


def light_cone(gates: list[Unitary], words: Iterable[tuple[str, tuple[int, ...]]]) -> list[Unitary]:
    """The gates that can change the words' values.

    Going back in time, the measured operator is the identity on most qubits and diagonal on some.
    A gate drops out if it commutes with that.
    """
    reached, off_diagonal = set[int](), set[int]()
    for word, qubits in words:
        reached.update(qubits)
        off_diagonal.update(q for q, axis in zip(qubits, word, strict=True) if axis != "Z")
    kept = []
    for gate in reversed(gates):
        if reached.isdisjoint(gate.qubits):
            continue
        if not off_diagonal.issuperset(gate.qubits):
            if not gate.diagonal:
                off_diagonal.update(gate.qubits)
            elif off_diagonal.isdisjoint(gate.qubits):
                continue
        reached.update(gate.qubits)
        kept.append(gate)
    return kept[::-1]
