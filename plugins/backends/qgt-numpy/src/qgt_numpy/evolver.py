"""The ``numpy`` backend: one dense state in double precision, with adjoint gradients."""

from collections.abc import Sequence

import numpy as np

from qgt_core import (
    Array,
    Capabilities,
    Observable,
    Program,
    Result,
    StateEvolver,
)
from qgt_core.gate_evolver import sample_state
from qgt_core.runs.resources import require_memory
from qgt_numpy.dynamics import apply_step, step_gradient

_BYTES_PER_AMPLITUDE = 16 * 12  # The Taylor series and the adjoint pass keep a dozen vectors.


def final_state(program: Program, parameters: Array) -> Array:
    """The (2**n, r) state after the program; the second axis holds the qubits that were reset."""
    unitary = program.without_resets()
    state = np.zeros(2**unitary.n_qubits, dtype=complex)
    state[0] = 1
    for step in unitary.steps:
        state = apply_step(state, step, parameters)
    return state.reshape(2**program.n_qubits, -1)


def _gradient(program: Program, observable: Observable, row: Array, cotangent: Array) -> Array:
    final = final_state(program, row)
    state, adjoint = final.ravel(), observable.apply(final, cotangent).ravel()
    gradient = np.zeros(len(row))
    for step in reversed(program.without_resets().steps):
        gradient += step_gradient(state, adjoint, step, row)
        state = apply_step(state, step, row, undo=True)
        adjoint = apply_step(adjoint, step, row, undo=True)
    return gradient


class NumpyEvolver(StateEvolver):
    """Exact for every step and observable. Written to be read: the others are held to it."""

    cacheable = True
    capabilities = Capabilities(
        steps=frozenset({"evolve", "gate", "reset", "pulse"}), gradients=True
    )

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        super().check(program, observable, shots)
        require_memory(
            _BYTES_PER_AMPLITUDE << program.without_resets().n_qubits,
            f"The state vector of {program}",
            'The fast backend (pip install ".[fast]") runs Ising graphs and shallow circuits far '
            'larger than this, and tensor-network (pip install ".[tensor-network]") deeper ones.',
        )

    def run(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        rng, results = np.random.default_rng(seed), []
        for program, observable in zip(programs, observables, strict=True):
            shape = program.sweep_shape + observable.shape(program.n_qubits)
            states = (final_state(program, row) for row in program.rows)
            if shots is None:
                values = np.reshape([observable.from_state(state) for state in states], shape)
                results.append(Result(values, "state vector"))
            else:
                drawn = [sample_state(state, observable, shots, rng) for state in states]
                values, errors = (np.reshape(part, shape) for part in zip(*drawn, strict=True))
                results.append(Result(values, "sampled state vector", errors))
        return results

    def vjp(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        cotangents: Sequence[Array],
        *,
        precision: str,
    ) -> list[Array]:
        results = []
        for program, observable, cotangent in zip(programs, observables, cotangents, strict=True):
            pairs = zip(
                program.rows, cotangent if program.sweep_shape else [cotangent], strict=True
            )
            rows = [_gradient(program, observable, row, weights) for row, weights in pairs]
            results.append(np.reshape(rows, program.parameters.shape))
        return results
