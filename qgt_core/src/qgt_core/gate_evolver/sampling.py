"""Shots drawn from a known state."""

from collections.abc import Iterator

import numpy as np

from qgt_core.graph import Array
from qgt_core.interfaces.observable import Observable
from qgt_core.operations import turn_to_z
from qgt_core.runs.resources import require_memory
from qgt_core.states import basis_bits, qubit_count

_TURNS = {axis: turn_to_z(axis, 0)[0].matrix for axis in "XY"} | {"Z": np.eye(2)}
_QUBITS_PER_TURN = 4
_BLOCK_TURNS: dict[str, Array] = {"": np.eye(1)}


def _turn(axes: str) -> Array:
    """The matrix that takes these axes of neighbouring qubits to Z."""
    if axes not in _BLOCK_TURNS:
        _BLOCK_TURNS[axes] = np.kron(_turn(axes[:-1]), _TURNS[axes[-1]])
    return _BLOCK_TURNS[axes]


def outcome_probabilities(state: Array, setting: str) -> Array:
    """The probability of each outcome when qubit q is measured along ``setting[q]``."""
    turned = state
    if set(setting) != {"Z"}:
        for start in range(0, len(setting), _QUBITS_PER_TURN):
            # Each product moves the qubits that it has turned from the front to the back.
            turn = _turn(setting[start : start + _QUBITS_PER_TURN])
            turned = turned.reshape(len(turn), -1).T @ turn.T
        turned = turned.reshape(-1, len(state)).T
    return (turned.real**2 + turned.imag**2).reshape(len(state), -1).sum(axis=1, dtype=float)


def require_shot_memory(shots: int, n: int, settings: int) -> None:
    """Refuse a number of shots whose bits would not fit in memory."""
    require_memory(shots * n * (settings + 24), f"Drawing {shots:,} shots", "Ask for fewer.")


def _draws(
    state: Array, settings: list[str], shots: int, rng: np.random.Generator
) -> Iterator[Array]:
    for setting in settings:
        weights = outcome_probabilities(state, setting)
        counts = rng.multinomial(shots, weights / weights.sum())
        seen = np.flatnonzero(counts)
        yield np.repeat(basis_bits(seen, len(setting)), counts[seen], axis=0)


def sample_state(
    state: Array, observable: Observable, shots: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Values and standard errors from ``shots`` simulated measurements in each setting."""
    n = qubit_count(state)
    settings = observable.settings(n)
    require_shot_memory(shots, n, len(settings))
    return observable.estimate(list(_draws(state, settings, shots, rng)))
