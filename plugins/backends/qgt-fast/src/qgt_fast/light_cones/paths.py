"""Traces a Pauli word's cone back through a circuit, and sums its network.

Words on the same qubits that differ only between X and Y have networks of one shape, and form a
*family*. The lanes of a vector hold different words of a family, rows of parameters and slices.
"""

import math
from typing import NamedTuple

import numpy as np

from qgt_core import Array
from qgt_fast.light_cones.circuits import (
    ANGLE,
    DIAGONAL,
    EARLIER,
    FIRST,
    KIND,
    NOISE,
    SECOND,
    TURN,
    VALUES,
    ZERO,
    Circuit,
)
from qgt_fast.light_cones.contraction import (
    ARITY,
    CONJUGATE,
    ENTRY,
    NEGATED,
    OFFSET,
    RANKS,
    SIZE,
    SOURCE,
    TABLE,
    Tables,
    clear,
    multiply,
    schedule,
    slice_count,
)
from qgt_fast.light_cones.ordering import ENTRY_BYTES, choose_order, pass_seconds
from qgt_fast.native.simd import LANES, helper, kernel, local, subroutine

# What the word has become on a qubit: the identity, so the qubit is outside the cone; diagonal, so
# ket and bra have the same bit; X or Y, so they have opposite bits; or anything.
_OUTSIDE, _SAME, _OPPOSITE, _FREE = range(4)
# A qubit's columns: that status, and the variables that hold its ket and its bra.
_STATUS, _KET, _BRA = range(3)
_MEASURED = -1  # The TABLE of a word's own factor, whose SOURCE is then a place in the word.
_Z = 2
# A family's columns: where its qubits, letters, words and ranks start. One more row ends the last.
QUBITS, LETTERS, WORDS, FIRST_RANK = range(4)


class Families(NamedTuple):
    """Letters are 0, 1, 2 for X, Y, Z, and follow each other word by word."""

    starts: Array
    qubits: Array
    letters: Array


class Trace(NamedTuple):
    """Room to trace one cone."""

    qubits: Array
    waiting: Array
    """The next operation back on each qubit of the cone, ascending."""


def empty_trace(n: int) -> Trace:
    """Room for a circuit of n qubits."""
    return Trace(np.zeros((n, 3), np.int64), np.empty(n + 1, np.int64))


@subroutine
def _put(factors: Array, at: int, variables: tuple, table: int, source: int, bra: tuple) -> int:
    """Write a factor. ``bra`` is (the mask of bits to negate, whether to conjugate)."""
    for slot in range(4):
        factors[at, slot] = variables[slot]
    factors[at, ARITY], factors[at, TABLE], factors[at, SOURCE] = 4, table, source
    factors[at, NEGATED], factors[at, CONJUGATE] = bra
    return at + 1


@subroutine
def _step_back(
    trace: Trace, waiting: int, qubit: int, earlier: int, factors: Array, count: int
) -> tuple[int, int]:
    """Queue a qubit's earlier operation, or end it in state 0. Returns both new counts."""
    if earlier < 0:
        status, ket, bra = (
            trace.qubits[qubit, _STATUS],
            trace.qubits[qubit, _KET],
            trace.qubits[qubit, _BRA],
        )
        if ket >= 0:
            count = _put(factors, count, (ket, -1, -1, -1), ZERO, -1, (0, 0))
            count = _put(factors, count, (bra, -1, -1, -1), ZERO, -1, (int(status == _OPPOSITE), 0))
        trace.qubits[qubit, _STATUS] = _OUTSIDE
        return waiting, count
    place = waiting
    while place and trace.waiting[place - 1] > earlier:
        trace.waiting[place], place = trace.waiting[place - 1], place - 1
    trace.waiting[place] = earlier
    return waiting + 1, count


@helper
def _set(qubits: Array, qubit: int, status: int, ket: int, bra: int) -> None:
    qubits[qubit, _STATUS], qubits[qubit, _KET], qubits[qubit, _BRA] = status, ket, bra


@subroutine
def list_factors(
    circuit: Circuit, families: Families, family: int, trace: Trace, factors: Array
) -> tuple[int, int]:
    """Write a family's factors. Returns the counts of variables and factors; 0 if too many."""
    operations, qubits, starts = circuit.operations, trace.qubits, families.starts
    variables = count = waiting = 0
    weight = starts[family + 1, QUBITS] - starts[family, QUBITS]
    if 3 * weight > len(factors):
        return 0, 0
    for place in range(weight):
        a = families.qubits[starts[family, QUBITS] + place]
        flips = families.letters[starts[family, LETTERS] + place] != _Z
        _set(qubits, a, _OPPOSITE if flips else _SAME, variables, variables)
        count = _put(factors, count, (variables, -1, -1, -1), _MEASURED, place, (0, 0))
        waiting, count = _step_back(trace, waiting, a, circuit.last[a], factors, count)
        variables += 1
    while waiting:
        if count + 6 > len(factors):
            return 0, 0
        number = trace.waiting[waiting - 1]
        while waiting and trace.waiting[waiting - 1] == number:
            waiting -= 1
        kind, a, b = operations[number, KIND], operations[number, FIRST], operations[number, SECOND]
        table, earlier = operations[number, VALUES], operations[number, EARLIER]
        status, ket, bra = qubits[a, _STATUS], qubits[a, _KET], qubits[a, _BRA]
        negated = int(status == _OPPOSITE)
        if kind == DIAGONAL:
            other = qubits[b, _STATUS] if b >= 0 else _OUTSIDE
            # It cancels if ket and bra give it the same phase.
            if max(status, other) > _SAME and not status == other == _OPPOSITE:
                for qubit in (a, b):
                    if qubit >= 0 and qubits[qubit, _STATUS] == _OUTSIDE:
                        _set(qubits, qubit, _SAME, variables, variables)
                        variables += 1
                for side in range(2):
                    pair = qubits[a, _KET + side], qubits[b, _KET + side] if b >= 0 else -1, -1, -1
                    mask = negated + 2 * (other == _OPPOSITE)
                    count = _put(factors, count, pair, table, number, (side * mask, side))
        elif kind == TURN:
            before = (variables, variables + 1) if earlier >= 0 else (-1, -1)
            variables += 2 * (earlier >= 0)
            count = _put(factors, count, (ket, before[0], -1, -1), table, number, (0, 0))
            count = _put(factors, count, (bra, before[1], -1, -1), table, number, (negated, 1))
            _set(qubits, a, _FREE, before[0], before[1])
        elif kind == NOISE:  # It only shrinks X and Y, and keeps a diagonal operator diagonal.
            if status != _OPPOSITE:
                _set(qubits, a, status, variables, variables + (status == _FREE))
                variables += 1 + (status == _FREE)
            four = ket, bra, qubits[a, _KET], qubits[a, _BRA]
            count = _put(factors, count, four, table, -1, (0b1010 * negated, 0))
        else:
            earlier = -1  # A reset forgets what came before.
        for side in range(1 + (b >= 0)):
            qubit, before_it = (b, operations[number, EARLIER + 1]) if side else (a, earlier)
            if qubits[qubit, _STATUS] != _OUTSIDE:
                waiting, count = _step_back(trace, waiting, qubit, before_it, factors, count)
    return variables, count


factors_of = kernel(list_factors)
"""The same, for Python to call."""


@kernel
def plan(
    circuit: Circuit, families: Families, first: int, room: tuple, ranks: Array, costs: Array
) -> int:
    """Order families from ``first`` on, while ``ranks``, which starts as zeros, has room.

    A row of ``costs`` gets the seconds of a pass, the bytes and the number of variables. Returns
    how many families it ordered, or -1 at one that is too large.
    """
    (tables, trace), used = room, 0
    for k in range(len(costs)):
        if used + len(tables.factors) > len(ranks):
            return k
        variables, count = list_factors(circuit, families, first + k, trace, tables.factors)
        own = ranks[used : used + variables]
        if not (count and choose_order(tables, count, own)):
            return -1
        _, kept, read = schedule(tables, count, own)
        costs[k, 0], costs[k, 1] = pass_seconds(count, kept, read), kept * ENTRY_BYTES
        costs[k, 2], used = variables, used + variables
    return len(costs)


@helper
def _indices(tables: Tables, k: int, ranks: Array, indices: Array) -> None:
    """For each entry of factor k's tensor, its place in the factor's table, in slice 0."""
    indices[0] = tables.factors[k, NEGATED]
    for bit in range(tables.tensors[1 + k, SIZE]):
        mask = 0
        for slot in range(4):
            variable = tables.factors[k, slot]
            mask |= (
                variable >= 0 and ranks[variable] == tables.tensors[1 + k, RANKS + bit]
            ) << slot
        for entry in range(1 << bit):
            indices[entry + (1 << bit)] = indices[entry] ^ mask


@helper
def _fixed_bits(factors: Array, k: int, ranks: Array, fixed: int) -> int:
    """The bits of that place which slice number ``fixed`` flips."""
    mask = 0
    for slot in range(4 if fixed else 0):
        if factors[k, slot] >= 0 and ranks[factors[k, slot]] < 0:
            mask |= (fixed >> -1 - ranks[factors[k, slot]] & 1) << slot
    return mask


@kernel
def contract(
    circuit: Circuit,
    families: Families,
    all_ranks: Array,
    angles: Array,
    task: tuple[int, int, int, int],
    room: tuple,
    words: Array,
    slopes: Array,
) -> None:
    """Add the values of a task's words to (rows, its words). Or, if ``slopes`` has room, read
    cotangents there and add to the (rows, angles) derivatives.
    """
    (tables, trace, space), starts, operations = room, families.starts, circuit.operations
    factors, indices, gradient = tables.factors, local(0, 16), slopes.size > 0
    rows, word_of, slice_of = local(0, LANES), local(0, LANES), local(0, LANES)
    for family in range(task[0], task[1]):
        _, count = list_factors(circuit, families, family, trace, factors)
        ranks = all_ranks[starts[family, FIRST_RANK] : starts[family + 1, FIRST_RANK]]
        steps, kept, _ = schedule(tables, count, ranks)
        weight = starts[family + 1, QUBITS] - starts[family, QUBITS]
        members = starts[family + 1, WORDS] - starts[family, WORDS]
        first_word = starts[family, WORDS] - starts[task[0], WORDS]
        sums = members * len(angles) * slice_count(ranks)
        for first in range(LANES * task[2], sums, LANES * task[3]):
            used = min(LANES, sums - first)
            for lane in range(used):
                rest, word_of[lane] = divmod(first + lane, members)
                slice_of[lane], rows[lane] = divmod(rest, len(angles))
            clear(space, kept << gradient)
            for reverse in range(1 + gradient):
                for k in range(count):
                    table, source = factors[k, TABLE], factors[k, SOURCE]
                    rotates = table != _MEASURED and source >= 0
                    if reverse and not rotates:
                        continue
                    _indices(tables, k, ranks, indices)
                    at = ENTRY * (tables.tensors[1 + k, OFFSET] + kept * reverse)
                    sign, known, cos, sin = 1 - 2 * factors[k, CONJUGATE], 0.0, 1.0, 0.0
                    for lane in range(used):
                        own, slope = table, 0.0
                        if table == _MEASURED:
                            letter = starts[family, LETTERS] + weight * word_of[lane] + source
                            own = families.letters[letter]
                        elif rotates:
                            angle = angles[rows[lane], operations[source, ANGLE]]
                            if angle != known:
                                known, turn = angle, angle * circuit.rates[source]
                                cos, sin = math.cos(turn), math.sin(turn)
                        c, s = (-sin, cos) if reverse else (cos, sin)
                        mask = _fixed_bits(factors, k, ranks, slice_of[lane])
                        for entry in range(1 << tables.tensors[1 + k, SIZE]):
                            index, place = indices[entry] ^ mask, at + ENTRY * entry + lane
                            with_cos, with_sin = (
                                circuit.tables[own, 0, index],
                                circuit.tables[own, 1, index],
                            )
                            real = c * with_cos.real + s * with_sin.real
                            imaginary = sign * (c * with_cos.imag + s * with_sin.imag)
                            if reverse:
                                slope += real * space[place] - imaginary * space[place + LANES]
                            else:
                                space[place], space[place + LANES] = real, imaginary
                        if reverse:
                            slope *= circuit.rates[source]
                            slopes[rows[lane], operations[source, ANGLE]] += slope
                if reverse:
                    break
                for back in range(1 + gradient):
                    multiply(space, tables.products[:steps], kept, back > 0)
                    for lane in range(0 if back else used):
                        row, word = rows[lane], first_word + word_of[lane]
                        if gradient:
                            space[ENTRY * (2 * kept - 1) + lane] = words[row, word]
                        else:
                            words[row, word] += space[ENTRY * (kept - 1) + lane]
