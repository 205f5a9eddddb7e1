"""Expected values from explicit matrices. This shares no simulation code with any backend."""

import copy
import itertools
from collections.abc import Iterable
from functools import reduce

import numpy as np

from qgt_core.graph import Array
from qgt_core.interfaces.hamiltonian import Hamiltonian
from qgt_core.interfaces.observable import Observable
from qgt_core.program.observables import Expectation, Probabilities
from qgt_core.program.programs import Program
from qgt_core.program.steps import Evolve, Gate, Pulse, Reset, Step, angle_value
from qgt_core.states import PAULI

_PULSE_SLICES = 100


def _on(n: int, factors: Iterable[tuple[int, Array]]) -> Array:
    """The Kronecker product of one-qubit matrices, with identities elsewhere."""
    placed = dict(factors)
    return reduce(np.kron, [placed.get(q, np.eye(2)) for q in range(n)])


def _unit(row: int, column: int) -> Array:
    return np.outer(np.eye(2)[row], np.eye(2)[column])


def _projector(n: int, values: Iterable[tuple[int, int]]) -> Array:
    return _on(n, ((q, _unit(value, value)) for q, value in values))


def _dense(n: int, hamiltonian: Hamiltonian) -> Array:
    total = np.zeros((2**n, 2**n), dtype=complex)
    for coefficient, word, qubits in hamiltonian.terms():
        total += coefficient * _on(n, zip(qubits, (PAULI[axis] for axis in word), strict=True))
    return total


def _exp(matrix: Array) -> Array:
    """exp(-i matrix)."""
    levels, basis = np.linalg.eigh(matrix)
    return (basis * np.exp(-1j * levels)) @ basis.conj().T


def _gate(n: int, gate: Gate, row: Array) -> Array:
    bits = list(itertools.product((0, 1), repeat=len(gate.qubits)))
    acting = sum(
        entry * _on(n, zip(gate.qubits, map(_unit, bits[i], bits[j]), strict=True))
        for (i, j), entry in np.ndenumerate(gate.matrix(row))
    )
    active = _projector(n, gate.controls.items())
    return active @ acting + np.eye(2**n) - active


def _pulse(n: int, pulse: Pulse, row: Array) -> Array:
    """The fourth-order Magnus expansion, slice by slice."""
    ramps = [(_dense(n, h), start, end) for h, start, end in pulse.bound_ramps(row)]
    length = pulse.duration / _PULSE_SLICES
    first = length * np.sum([matrix * start for matrix, start, _ in ramps], axis=0)
    rise = length * np.sum([m * (end - start) for m, start, end in ramps], axis=0) / _PULSE_SLICES
    twist = 1j / 12 * (first @ rise - rise @ first)
    slices = [_exp(first + (k + 0.5) * rise + twist) for k in range(_PULSE_SLICES)]
    return reduce(np.matmul, slices[::-1])


def _kraus(n: int, step: Step, row: Array) -> list[Array]:
    if isinstance(step, Reset):
        return [_on(n, [(step.qubit, _unit(0, bit))]) for bit in (0, 1)]
    if isinstance(step, Evolve):
        return [_exp(angle_value(step.angle, row) * _dense(n, step.hamiltonian))]
    return [_gate(n, step, row) if isinstance(step, Gate) else _pulse(n, step, row)]


def _operators(n: int, observable: Observable) -> list[Array]:
    if isinstance(observable, Expectation):
        return [_dense(n, observable.operator)]
    if isinstance(observable, Probabilities):
        outcomes = itertools.product((0, 1), repeat=len(observable.qubits))
        return [_projector(n, zip(observable.qubits, bits, strict=True)) for bits in outcomes]
    single = [[_on(n, [(q, PAULI[axis])]) for axis in "XYZ"] for q in range(n)]
    return [a @ b for left in single for right in single for a in left for b in right]


def expected(program: Program, observable: Observable) -> Array:
    """The values of a small program, from its density matrix."""
    n, values = program.n_qubits, []
    operators = np.array(_operators(n, observable))
    for row in program.rows:
        density = _projector(n, ((q, 0) for q in range(n)))
        for step in program.steps:
            density = np.sum([k @ density @ k.conj().T for k in _kraus(n, step, row)], axis=0)
        values.append(np.einsum("kij,ji->k", operators, density).real)
    return np.reshape(values, program.sweep_shape + observable.shape(n))


def expected_gradient(program: Program, observable: Observable, cotangent: Array) -> Array:
    """The gradient of sum(cotangent * values), by central differences."""
    step, shape = 1e-5, program.parameters.shape
    moved, slopes = copy.copy(program), []
    for shift in step * np.eye(program.parameters.size).reshape(-1, *shape):
        moved.parameters = program.parameters + shift
        above = expected(moved, observable)
        moved.parameters = program.parameters - shift
        slopes.append((cotangent * (above - expected(moved, observable))).sum() / (2 * step))
    return np.reshape(slopes, shape)
