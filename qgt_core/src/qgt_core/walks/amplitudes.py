"""The amplitudes of one walking particle, as a device measures them.

For a real symmetric matrix M, with couplings off the diagonal and local fields on it, take

    H = sum_{i<j} M_ij (X_i X_j + Y_i Y_j) / 2 + sum_i M_ii (1 - Z_i) / 2.

H leaves the all-zero state alone and acts as M on states with one qubit in state 1. So if node j
starts in |+> and the others in |0>, then after a time t

    <X_i> + i <Y_i> = exp(-i t M)_ij.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from qgt_core.errors import InputError
from qgt_core.execution.backends import Backend, choose_backend
from qgt_core.execution.jobs import check_arguments, execute
from qgt_core.graph import Array, Graph, real_array
from qgt_core.interfaces.hamiltonian import PauliSum
from qgt_core.interfaces.state_evolver import REAL_TYPES, Result
from qgt_core.program.observables import Spins
from qgt_core.program.programs import Program, checked_parameters
from qgt_core.program.steps import Evolve, Gate, Param
from qgt_core.runs.resources import require_memory


def walk_hamiltonian(matrix: Array) -> PauliSum:
    """The H of this module's description."""
    terms: list[tuple[float, str, tuple[int, ...]]] = []
    for i, j in np.argwhere(np.triu(matrix)).tolist():
        half = matrix[i, j] / 2
        if i == j:
            terms += [(half, "", ()), (-half, "Z", (i,))]
        else:
            terms += [(half, "XX", (i, j)), (half, "YY", (i, j))]
    return PauliSum(len(matrix), terms)


def amplitude_programs(matrix: Array, times: Array) -> list[Program]:
    """For each starting node, the sweep over ``times`` after which X and Y are measured."""
    n, evolve = len(matrix), Evolve(walk_hamiltonian(matrix), Param(0))
    return [Program(n, [Gate("h", (j,)), evolve], times[:, None]) for j in range(n)]


def _checked_matrix(walk: Graph | ArrayLike) -> Array:
    if isinstance(walk, Graph):
        require_memory(8 * walk.n**2, f"The walk on {walk}", "Use a smaller graph.")
        return walk.adjacency()
    matrix = real_array("A walk's matrix", walk)
    if matrix.ndim != 2 or not np.array_equal(matrix, matrix.T) or not np.isfinite(matrix).all():
        raise InputError("A walk's matrix must be square, symmetric and finite.")
    return matrix


def _joined(columns: list[Result]) -> Result:
    """One result of shape (times, n, n, 2) from those of the starting nodes."""
    first, errors = columns[0], [c.errors for c in columns if c.errors is not None]
    values = np.stack([column.values for column in columns], axis=2)
    spread = np.stack(errors, axis=2) if errors else None
    return Result(values, first.method, spread, first.details, first.backend, first.precision)


def walk_amplitudes(
    walks: Iterable[Graph | ArrayLike],
    times: ArrayLike,
    *,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> list[Result]:
    """exp(-i t M) for each walk: values[t, i, j] holds its real and imaginary part.

    A walk is a graph, whose M is the weighted adjacency matrix, or M itself. ``shots`` counts
    measurements for each starting node, time and axis.
    """
    check_arguments(shots, seed, precision)
    matrices = [_checked_matrix(walk) for walk in walks]
    sweep = checked_parameters("times", np.ravel(times))
    entries = 2 * len(sweep) * sum(matrix.size for matrix in matrices)
    need = entries * np.dtype(REAL_TYPES[precision]).itemsize * (2 if shots else 1)
    require_memory(need, f"The amplitudes of {len(matrices):,} walk(s)", "Run fewer at a time.")
    chosen = choose_backend(backend)
    with suppress(NotImplementedError):
        results = chosen.walk_amplitudes(
            matrices, sweep, shots=shots, seed=seed, precision=precision
        )
        for result in results:
            result.backend, result.precision = chosen.name, precision
        return results
    programs = [program for m in matrices for program in amplitude_programs(m, sweep)]
    columns = iter(
        execute(programs, Spins("XY"), backend=backend, shots=shots, seed=seed, precision=precision)
    )
    return [_joined([next(columns) for _ in matrix]) for matrix in matrices]
