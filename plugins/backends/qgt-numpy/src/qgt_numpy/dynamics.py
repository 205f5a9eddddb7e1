"""Each kind of step applied to a state vector, exactly to rounding."""

import math
from collections.abc import Sequence

import numpy as np

from qgt_core import (
    ROTATION_GENERATORS,
    Array,
    Evolve,
    Gate,
    Hamiltonian,
    Mixer,
    Param,
    Pulse,
    Step,
    TooLargeError,
    angle_value,
)
from qgt_core.states import apply_matrix

Ramps = Sequence[tuple[Hamiltonian, float, float]]

MAX_PHASE = 1e6
_PHASE_PER_SLICE = 4.0


def _times(hamiltonian: Hamiltonian, state: Array) -> Array:
    return hamiltonian.apply(state.reshape(2**hamiltonian.n_qubits, -1)).ravel()


def _phase(ramps: Ramps, duration: float) -> float:
    return abs(duration) * sum(h.norm_bound * max(abs(a), abs(b)) for h, a, b in ramps)


def integrate(state: Array, ramps: Ramps, duration: float) -> Array:
    """Solve i psi' = (A + s B) psi by its Taylor series, in slices short enough not to cancel.

    The terms follow from (k + 1) psi_(k+1) = -i (A psi_k + B psi_(k-1)).
    """
    phase = _phase(ramps, duration)
    if phase > MAX_PHASE:
        raise TooLargeError(
            f"Evolving under {ramps[0][0]} has time x norm = {phase:.3g}, and the limit is "
            f"{MAX_PHASE:.0e}. Use a shorter time or smaller weights."
        )
    slices = max(1, math.ceil(phase / _PHASE_PER_SLICE))
    for index in range(slices):
        term, carried, order = state, np.zeros_like(state), 0
        while max(np.linalg.norm(term), np.linalg.norm(carried) * abs(duration)) > 1e-17:
            rate, carried, order = carried, np.zeros_like(state), order + 1
            for hamiltonian, start, end in ramps:
                acted, rise = _times(hamiltonian, term), (end - start) / slices
                rate += (start + index * rise) * acted
                carried += rise * acted
            term = -1j * duration / slices / order * rate
            state = state + term
    return state


def _through(state: Array, pulse: Pulse, parameters: Array, start: float, end: float) -> Array:
    """Evolve from one fraction of a pulse's duration to another."""
    ramps = [
        (h, a + start * (b - a), a + end * (b - a)) for h, a, b in pulse.bound_ramps(parameters)
    ]
    return integrate(state, ramps, (end - start) * pulse.duration)


def apply_step(state: Array, step: Step, parameters: Array, *, undo: bool = False) -> Array:
    """The state after ``step``, or before it if ``undo``."""
    if isinstance(step, Gate):
        matrix = step.matrix(parameters)
        return apply_matrix(state, matrix.conj().T if undo else matrix, step.qubits, step.controls)
    if isinstance(step, Pulse):
        start, end = (1.0, 0.0) if undo else (0.0, 1.0)
        return _through(state, step, parameters, start, end)
    assert isinstance(step, Evolve)
    hamiltonian, time = step.hamiltonian, angle_value(step.angle, parameters) * (-1 if undo else 1)
    if isinstance(hamiltonian, Mixer):
        for qubit in range(hamiltonian.n_qubits):
            state = apply_step(state, Gate("rx", (qubit,), 2 * time), parameters)
        return state
    if hamiltonian.diagonal:
        return np.exp(-1j * time * _times(hamiltonian, np.ones(len(state))).real) * state
    return integrate(state, [(hamiltonian, 1.0, 1.0)], time)


def apply_generator(state: Array, step: Gate | Evolve) -> Array:
    """G times the state, where the step is exp(-i angle G)."""
    if isinstance(step, Evolve):
        return _times(step.hamiltonian, state)
    generator = ROTATION_GENERATORS[step.name]
    # Where the controls are off the two results agree, so their difference is zero there.
    return apply_matrix(state, generator, step.qubits, step.controls) - apply_matrix(
        state, 0 * generator, step.qubits, step.controls
    )


def step_gradient(state: Array, adjoint: Array, step: Step, parameters: Array) -> Array:
    """One step's share of the gradient, from the state and the adjoint state just after it."""
    gradient = np.zeros(len(parameters))
    if isinstance(step, Gate | Evolve) and isinstance(step.angle, Param):
        slope = 2 * np.vdot(adjoint, apply_generator(state, step)).imag
        gradient[step.angle.index] = step.angle.scale * slope
    elif isinstance(step, Pulse) and any(isinstance(f, Param) for r in step.ramps for f in r):
        # The integral of 2 Im <adjoint| dH |state> over the pulse, by Gauss-Legendre quadrature.
        phase = _phase(step.bound_ramps(parameters), step.duration)
        nodes, weights = np.polynomial.legendre.leggauss(8 + math.ceil(phase))
        now = 1.0
        for at, weight in zip((1 - nodes) / 2, weights * step.duration, strict=True):
            state, adjoint = (_through(v, step, parameters, now, at) for v in (state, adjoint))
            now = at
            for hamiltonian, start, end in step.ramps:
                for value, share in ((start, 1 - at), (end, at)):
                    if isinstance(value, Param):
                        rate = np.vdot(adjoint, _times(hamiltonian, state)).imag
                        gradient[value.index] += value.scale * share * weight * rate
    return gradient
