"""Graph states on any device: the layers, all correlators, and the adjoint gradient.

States are kept turned a quarter about Z, which commutes with H and makes the mixer a real
rotation about Y. In one basis, every <Z_i Z_j> and <X_i Z_j> together cost O(n 2**n). Turning
all qubits so that the three axes take each other's place gives the other six correlators.
The last mixer only rotates the 3 x 3 blocks.
"""

from functools import cache

import numpy as np

from qgt_core import Array
from qgt_fast.blocks import last_mixer, on_pairs, symmetric
from qgt_fast.state_vector.register import Register, State

# Column k is the axis, before the last mixer, that Z measures after k turns. X measures the next.
_AXES = np.array([[0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [1.0, 0.0, 0.0]])


@cache
def _twist(n: int, sign: int) -> Array:
    """diag(1, i ** sign) on every qubit."""
    return np.array([1, 1j, -1, -1j])[None, sign * np.arange(n + 1) % 4]


@cache
def _places(n: int) -> tuple[Array, Array]:
    """Where the (n n, 9) correlators and (n, 3) spins lie among an item's (3, 2, n, n) moments."""
    moments, places = np.arange(6 * n * n).reshape(3, 2, n, n), np.empty((n, n, 3, 3), int)
    for k, (mixed, same) in enumerate(moments):
        after = (k + 1) % 3
        places[..., k, k], places[..., after, k], places[..., k, after] = same, mixed, mixed.T
    return places.reshape(-1, 9), places[range(n), range(n)][:, range(3), range(3)]


def _turn(register: Register, state: State, sign: int) -> None:
    """Permute the axes of every qubit cyclically, forwards or, for -1, back."""
    if sign > 0:
        register.mix(state, np.full(register.items, -np.pi / 4))
    register.weigh(state, _twist(register.n, -sign))
    if sign < 0:
        register.mix(state, np.full(register.items, np.pi / 4))


def _evolved(register: Register, angles: Array) -> State:
    """The state before the last mixer, for (2p + 1, items) angles."""
    first = angles[0, :, None] if len(angles) > 1 else np.zeros((register.items, 1))
    counts = np.arange(register.n + 1)
    factors = np.cos(first) ** counts[::-1] * np.sin(first) ** counts
    state = register.weigh(None, factors.astype(complex))
    for k in range(1, len(angles) - 1):
        if k % 2:
            register.evolve(state, angles[k], real=k == 1)
        else:
            register.mix(state, angles[k])
    return state


def _pull_back(register: Register, angles: Array, state: State, adjoint: State) -> Array:
    """The gradient, from the state and the adjoint before the last mixer. It undoes both."""
    slopes = np.empty(angles.shape)
    for k in reversed(range(len(angles))):
        overlap = register.energy_overlap if k % 2 else register.mixer_overlap
        slopes[k] = 2 * overlap(adjoint, state)
        if 0 < k < len(angles) - 1:
            for vector in (state, adjoint):
                (register.evolve if k % 2 else register.mix)(vector, -angles[k])
    return slopes.T


def _read(register: Register, state: State, last: Array) -> tuple[Array, Array]:
    n, moments = register.n, np.empty((register.items, 3, 2, register.n, register.n))
    for k in range(3):
        if k:
            _turn(register, state, 1)
        moments[:, k] = register.moments(state)
    flat, (pairs, singles) = moments.reshape(register.items, -1), _places(n)
    frames = last_mixer(last) @ _AXES
    values = flat.take(pairs, axis=1) @ on_pairs(frames).swapaxes(1, 2)
    return values.reshape(-1, n, n, 3, 3), flat.take(singles, axis=1) @ frames.swapaxes(1, 2)


def _adjoint(
    register: Register, state: State, last: Array, on_values: Array, on_spins: Array
) -> State:
    """The weighted sum of the operators that :func:`_read` measures, times the state."""
    n, frames = register.n, last_mixer(last) @ _AXES
    weights = (on_values.reshape(-1, n * n, 9) @ on_pairs(frames)).reshape(on_values.shape)
    weights, singles, adjoint = symmetric(weights), on_spins @ frames, register.zeros()
    for _ in range(2):
        _turn(register, state, 1)
    for k in (2, 1, 0):
        fields = weights[..., k, (k + 1) % 3].copy()
        forms = weights[..., k, k] + singles[:, :, k, None] * np.eye(n)
        register.add_action(adjoint, state, fields, register.quadratic(forms))
        if k:
            _turn(register, state, -1)
            _turn(register, adjoint, -1)
    return adjoint


def measure(register: Register, angles: Array) -> tuple[Array, Array]:
    """(items, n, n, 3, 3) correlators, undefined where i = j, and (items, n, 3) spins."""
    return _read(register, _evolved(register, angles), angles[-1])


def gradient(register: Register, angles: Array, on_values: Array, on_spins: Array) -> Array:
    """The (items, 2p + 1) gradients of :func:`measure`, for cotangents that are 0 where i = j."""
    state = _evolved(register, angles)
    adjoint = _adjoint(register, state, angles[-1], on_values, on_spins)
    return _pull_back(register, angles, state, adjoint)


def measure_state(register: Register, state: State) -> tuple[Array, Array]:
    """:func:`measure` for any state, which it uses up."""
    return _read(register, register.weigh(state, _twist(register.n, 1)), np.zeros(register.items))


def adjoint_of(register: Register, state: State, on_values: Array, on_spins: Array) -> State:
    """Where the gradient of :func:`measure_state` starts."""
    register.weigh(state, _twist(register.n, 1))
    adjoint = _adjoint(register, state, np.zeros(register.items), on_values, on_spins)
    register.weigh(state, _twist(register.n, -1))
    return register.weigh(adjoint, _twist(register.n, -1))
