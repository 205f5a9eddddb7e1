"""The circuits of GraphQNTK as core Programs, for any gate backend."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import (
    Array,
    Backend,
    Gate,
    InputError,
    Probabilities,
    Program,
    TooLargeError,
    execute,
)
from qgt_core.graph import real_array
from qgt_core.program.circuits import controlled, inverse, prepare
from qgt_graphqntk.settings import AGGREGATIONS, Quantum, check_choice

MAX_GATES = 1_000_000


class ProbabilityCircuit(NamedTuple):
    """A program, and the qubits whose chance of all reading 0 is its answer."""

    program: Program
    flags: tuple[int, ...]

    def probability(
        self, backend: Backend = None, shots: int | None = None, seed: int = 0
    ) -> float:
        """The answer: exact, or the share of ``shots``."""
        (result,) = execute(
            [self.program], Probabilities(self.flags), backend=backend, shots=shots, seed=seed
        )
        return float(result.values[0])


def register_size(states: int) -> int:
    """The qubits that index so many states."""
    return max(1, (int(states) - 1).bit_length())


def _having(qubits: range, number: int) -> dict[int, int]:
    return {q: number >> k & 1 for k, q in enumerate(reversed(qubits))}


def inner_product(x: ArrayLike, other: ArrayLike) -> ProbabilityCircuit:
    """Its answer is (1 + <x, other>) / 2, for vectors no longer than 1.

    A shorter vector is completed to unit length along an axis of its own.
    """
    x, other = real_array("x", x), real_array("other", other)
    if x.ndim != 1 or x.shape != other.shape or not np.all([x @ x, other @ other] <= np.exp(1e-9)):
        raise InputError("x and other must be vectors of one size, with lengths of at most 1.")
    vectors, missing = np.stack([x, other]), 1 - np.array([x @ x, other @ other])
    if missing.max() > 1e-12:
        vectors = np.hstack([vectors, np.diag(np.sqrt(np.maximum(missing, 0)))])
    data = range(1, 1 + register_size(vectors.shape[1]))
    loads = [g for flag in (0, 1) for g in controlled(prepare(vectors[flag], data), {0: flag})]
    return ProbabilityCircuit(Program(data.stop, [Gate("h", (0,)), *loads, Gate("h", (0,))]), (0,))


def aggregation(
    p: ArrayLike, weights: ArrayLike, other_weights: ArrayLike, kind: str = "roots"
) -> ProbabilityCircuit:
    """A mean of the probabilities ``p[v, v']`` under each graph's non-negative weights.

    PaddedCsr of A + I give eq. 19, and ones give the readout. The answer of "roots" is the squared
    mean of sqrt(p), as in the paper; that of "exact" is the mean of p.
    """
    check_choice("kind", kind, AGGREGATIONS)
    p = real_array("p", p)
    left, right = real_array("weights", weights), real_array("other_weights", other_weights)
    if p.ndim != 2 or p.shape != left.shape + right.shape or not np.all((p >= 0) & (p <= 1)):
        raise InputError("p must be a matrix of probabilities, with a row and column a weight.")
    if not all(np.all(side >= 0) and 0 < side.sum() < np.inf for side in (left, right)):
        raise InputError("Weights must be 0 or more, and each side needs a positive one.")
    first = range(1, 1 + register_size(len(left)))
    second = range(first.stop, first.stop + register_size(len(right)))
    spread = prepare(np.sqrt(left / left.sum()), first)
    spread += prepare(np.sqrt(right / right.sum()), second)
    loads = [
        Gate("ry", (0,), 2 * math.acos(math.sqrt(p[v, w])), _having(first, v) | _having(second, w))
        for v, w in np.argwhere(np.outer(left, right) * (p < 1)).tolist()
    ]
    if kind == "exact":
        return ProbabilityCircuit(Program(second.stop, spread + loads), (0,))
    return ProbabilityCircuit(
        Program(second.stop, spread + loads + inverse(spread)), tuple(range(second.stop))
    )


def _reflection(qubits: tuple[int, ...], control: int) -> list[Gate]:
    """Where ``control`` is 1, negate the states in which all ``qubits`` are 0."""
    return [Gate("z", (control,), controls=dict.fromkeys(qubits, 0))]


def amplitude_estimation(circuit: ProbabilityCircuit, bits: int) -> tuple[Program, Probabilities]:
    """Phase estimation of the Grover operator. Outcome y estimates sin(pi y / 2^bits)^2."""
    Quantum(bits=bits)
    gates = [step for step in circuit.program.steps if isinstance(step, Gate)]
    if (count := 2**bits * (2 * len(gates) + 2)) > MAX_GATES:
        raise TooLargeError(
            f"Amplitude estimation on {bits} bits needs {count:,} gates here, and the limit is "
            f"{MAX_GATES:,}. Use fewer bits."
        )
    work = tuple(range(circuit.program.n_qubits))
    counting, undo = range(len(work), len(work) + bits), inverse(gates)
    steps = [*gates, *(Gate("h", (q,)) for q in counting)]
    for power, q in enumerate(counting):
        # Only the reflections need the control: without them the circuit and its inverse cancel.
        steps += [*_reflection(circuit.flags, q), *undo, *_reflection(work, q), *gates] * 2**power
    steps.append(Gate("z", (counting[0],)))  # The operator's minus sign; even powers have none.
    for q in reversed(counting):  # The inverse Fourier transform, which leaves the bits reversed.
        for distance, done in zip(itertools.count(1), range(q + 1, counting.stop)):
            steps.append(Gate("phase", (q,), -math.pi / 2**distance, {done: 1}))
        steps.append(Gate("h", (q,)))
    return Program(counting.stop, steps), Probabilities(tuple(counting))


def cumulative(outcomes: Array) -> tuple[Array, Array]:
    """The distinct estimates in rising order, and the chance of each or a smaller one."""
    y = np.arange(size := len(outcomes))
    chances = np.bincount(np.minimum(y, size - y), outcomes)
    return np.sin(np.pi * y[: len(chances)] / size) ** 2, np.cumsum(chances) / chances.sum()


def estimate(
    circuit: ProbabilityCircuit,
    bits: int,
    runs: int = 15,
    *,
    backend: Backend = None,
    seed: int = 0,
) -> float:
    """The median of ``runs`` shots of amplitude estimation. This is what hardware would do."""
    Quantum(bits=bits, runs=runs)
    program, outcomes = amplitude_estimation(circuit, bits)
    (result,) = execute([program], outcomes, backend=backend, shots=runs, seed=seed)
    estimates, chances = cumulative(result.values)
    return float(estimates[np.searchsorted(chances, 0.5)])
