"""Quantum attention in its mixing form: the circuit's exact output, from one register's state.

The controlled SWAP leaves the output register in a mixture of its old state and the value state.
Its weight has a closed form, so only the value state needs a simulation. Weights have the shapes
value (..., VALUE_LAYERS, width, 3), the angles of RZ, RY, RZ, and score (..., 4, width), the
angles a, b, s, t of :func:`qgt_mqt.attention_program`.

The code runs on torch tensors and on numpy arrays, so that prediction need not import torch.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array
from qgt_core.states import basis_bits
from qgt_mqt.network import numpy_ops

Tensor = Any
"""A numpy array or a torch tensor."""

VALUE_LAYERS = 6


def operations(x: Tensor) -> Any:
    """``numpy_ops`` or ``torch_ops``, whichever suits ``x``."""
    if isinstance(x, np.ndarray):
        return numpy_ops
    from qgt_mqt.network import torch_ops

    return torch_ops


def ring(layer: int, width: int) -> list[tuple[int, int]]:
    """The (control, target) of each CNOT that ends a value layer, in order."""
    return [(k, (k + layer % (width - 1) + 1) % width) for k in range(width)]


class _Tables(NamedTuple):
    """Row numbers for states laid out as (high qubits, real or imaginary, low qubits)."""

    gathers: list[Array]
    scatters: list[Array]
    z_signs: Array


@cache
def _tables(width: int) -> _Tables:
    rows = np.arange(2 << width).reshape(1 << width // 2, 2, -1)
    row_of = rows.swapaxes(0, 1).reshape(2, -1)
    scatters = []
    for layer in range(VALUE_LAYERS):
        bits = basis_bits(np.arange(1 << width), width)
        for control, target in ring(layer, width):
            bits[:, target] ^= bits[:, control]
        scatter = np.empty(2 << width, dtype=np.int64)
        scatter[row_of] = row_of[:, bits @ (1 << np.arange(width)[::-1])]
        scatters.append(scatter)
    signs = np.empty((2 << width, width))
    signs[row_of] = 1.0 - 2.0 * bits
    return _Tables([scatter.argsort() for scatter in scatters], scatters, signs)


def _square(x: Tensor) -> Tensor:
    """The matrices (..., a b, a b) of (..., a, b, a, b)."""
    side = x.shape[-1] * x.shape[-2]
    return x.reshape(*x.shape[:-4], side, side)


def rotation_matrices(value: Tensor) -> tuple[Tensor, Tensor]:
    """Each value layer's rotations, as real matrices on the high and on the low qubits."""
    xp = operations(value).library
    first, tilt, last = xp.moveaxis(value / 2, -1, 0)
    stay = xp.exp(-1j * (first + last)) * xp.cos(tilt)
    flip = xp.exp(-1j * (first - last)) * xp.sin(tilt)
    gates = xp.stack([stay, -flip.conj(), flip, stay.conj()], -1).reshape(*stay.shape, 2, 2)

    def real_product(factors: Tensor) -> Tensor:
        """The Kronecker product, as (..., row, column, row's part, column's part)."""
        product, *others = xp.moveaxis(factors, -3, 0)
        for gate in others:
            product = _square(product[..., :, None, :, None] * gate[..., None, :, None, :])
        parts = [product.real, -product.imag, product.imag, product.real]
        return xp.stack(parts, -1).reshape(*product.shape, 2, 2)

    half = value.shape[-2] // 2
    high = real_product(gates[..., :half, :, :]).swapaxes(-3, -2)
    low = xp.moveaxis(real_product(gates[..., half:, :, :]), -2, -4).swapaxes(-2, -1)
    return _square(high), _square(low)


def _rotated(states: Tensor, high: Tensor, low: Tensor, tables: _Tables) -> Tensor:
    """Real states (2**width, count) after the value layers, all but the last CNOT ring."""
    ops, count, blocks = operations(states), states.shape[1], high.shape[-1] // 2
    for layer, (on_high, on_low) in enumerate(zip(high, low, strict=True)):
        if layer:
            states = ops.permuted(states, tables.gathers[layer - 1], tables.scatters[layer - 1])
        else:
            on_high = on_high[:, ::2]
        states = on_high @ states.reshape(on_high.shape[1], -1)
        on_each = ops.library.broadcast_to(on_low, (blocks, *on_low.shape))
        states = (on_each @ states.reshape(blocks, -1, count)).reshape(-1, count)
    return states


def value_expectations(angles: Tensor, high: Tensor, low: Tensor) -> Tensor:
    """<Z> of each qubit of the value state, for token angles (..., width)."""
    ops, width = operations(angles), angles.shape[-1]
    xp, tables, halves = ops.library, _tables(width), angles.reshape(-1, width).T / 2
    *others, states = xp.stack([xp.cos(halves), xp.sin(halves)], 1)
    for qubit in reversed(others):
        states = (qubit[:, None] * states).reshape(2 * len(states), -1)
    if states.shape[1] > 2 * len(states):  # With this many tokens the whole unitary is cheaper.
        states = _rotated(ops.constant(np.eye(len(states)), states), high, low, tables) @ states
    else:
        states = _rotated(states, high, low, tables)
    return ((states * states).T @ ops.constant(tables.z_signs, states)).reshape(angles.shape)


def swap_probabilities(angles: Tensor, score: Tensor) -> Tensor:
    """p[..., i, j]: how likely query i is to take the value of token j."""
    xp = operations(angles).library
    a, b, s, t = score
    turn = b + xp.concatenate([xp.zeros_like(t[:1]), t[:-1]]) - angles[..., None, :, :]
    x, y = (xp.sin(angles) * xp.cos(a))[..., None, :], xp.cos(angles)[..., None, :]
    cos, sin = xp.cos(turn), xp.sin(turn)
    gains, shifts = (y * cos - x * sin) * xp.cos(s), (x * cos + y * sin) * -xp.sin(s)
    chain = 1.0
    for gain, shift in zip(xp.moveaxis(gains, -1, 0), xp.moveaxis(shifts, -1, 0), strict=True):
        chain = shift + gain * chain
    return (1 + chain * xp.cos(t[-1])) / 2


def attend(angles: Tensor, high: Tensor, low: Tensor, score: Tensor) -> Tensor:
    """:func:`mixing_attention`, given the matrices from :func:`rotation_matrices`."""
    ops = operations(angles)
    values = ops.library.moveaxis(value_expectations(angles, high, low)[..., None, :, :], -2, 0)
    weights = ops.library.moveaxis(swap_probabilities(angles, score)[..., None], -2, 0)
    output = ops.library.ones_like(angles)
    for value, weight in zip(values, weights, strict=True):
        output = ops.lerp(output, value, weight)
    return output


def mixing_attention(angles: Tensor, value: Tensor, score: Tensor) -> Tensor:
    """<Z> of each output qubit for each query, from token angles (..., tokens, width)."""
    return attend(angles, *rotation_matrices(value), score)
