"""Measuring in a setting: the gates that turn it into Z, and shots drawn from a known state."""

import numpy as np

from qgt_core.graph import Array
from qgt_core.observables import Observable
from qgt_core.resources import require_memory
from qgt_core.states import apply_matrix, basis_bits, qubit_count
from qgt_core.steps import Gate


def basis_change(setting: str) -> list[Gate]:
    """The rotations after which a Z measurement of each qubit measures its axis in ``setting``."""
    turns = {"X": ("ry", -np.pi / 2), "Y": ("rx", np.pi / 2)}
    return [Gate(turns[a][0], (q,), turns[a][1]) for q, a in enumerate(setting) if a != "Z"]


def sample_state(
    state: Array, observable: Observable, shots: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Values and standard errors from ``shots`` simulated measurements in each setting."""
    n, samples = qubit_count(state), []
    settings = observable.settings(n)
    require_memory(shots * n * (len(settings) + 24), f"Drawing {shots:,} shots", "Ask for fewer.")
    for setting in settings:
        turned = state.reshape(len(state), -1)
        for gate in basis_change(setting):
            turned = apply_matrix(turned, gate.matrix(np.empty(0)), gate.qubits)
        weights = (np.abs(turned) ** 2).sum(axis=1, dtype=float)
        samples.append(basis_bits(rng.choice(len(state), shots, p=weights / weights.sum()), n))
    return observable.estimate(samples)
