"""Quantum attention in its mixing form: the circuit's exact output, from one register's state.

The controlled SWAP leaves the output register in a mixture of its old state and the value state.
Its weight has a closed form, so only the value state needs a simulation. Weights have the shapes
value (..., VALUE_LAYERS, width, 3), the angles of RZ, RY, RZ, and score (..., 4, width), the
angles a, b, s, t of :func:`qgt_mqt.circuit.attention_program`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qgt_core.states import basis_bits

VALUE_LAYERS = 6


def ring(layer: int, width: int) -> list[tuple[int, int]]:
    """The (control, target) of each CNOT that ends a value layer, in order."""
    return [(k, (k + layer % (width - 1) + 1) % width) for k in range(width)]


class _Tables(NamedTuple):
    """Row numbers for states laid out as (high qubits, real or imaginary, low qubits)."""

    gathers: list[Tensor]
    scatters: list[Tensor]
    z_signs: Tensor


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
        scatters.append(torch.from_numpy(scatter))
    signs = np.empty((2 << width, width))
    signs[row_of] = 1.0 - 2.0 * bits
    gathers = [scatter.argsort() for scatter in scatters]
    return _Tables(gathers, scatters, torch.from_numpy(signs))


class _Permute(torch.autograd.Function):
    """Reorders rows. Knowing the inverse spares the backward pass a scattered sum."""

    @staticmethod
    def forward(ctx: torch.autograd.function.BackwardCFunction, *args: Tensor) -> Tensor:
        rows, gather, scatter = args
        ctx.save_for_backward(scatter)
        return rows.index_select(0, gather)

    @staticmethod
    def backward(ctx: torch.autograd.function.BackwardCFunction, *grads: Tensor) -> tuple:
        return grads[0].index_select(0, ctx.saved_tensors[0]), None, None


def _kron(gates: Tensor) -> Tensor:
    """The Kronecker product of the matrices (..., count, 2, 2)."""
    product, *others = gates.unbind(-3)
    for gate in others:
        product = product[..., :, None, :, None] * gate[..., None, :, None, :]
        product = product.flatten(-4, -3).flatten(-2)
    return product


def rotation_matrices(value: Tensor) -> tuple[Tensor, Tensor]:
    """Each value layer's rotations, as real matrices on the high and on the low qubits."""
    first, tilt, last = (value / 2).unbind(-1)
    stay = torch.exp(-1j * (first + last)) * tilt.cos()
    flip = torch.exp(-1j * (first - last)) * tilt.sin()
    gates = torch.stack([stay, -flip.conj(), flip, stay.conj()], -1).unflatten(-1, (2, 2))

    def real_form(matrix: Tensor) -> Tensor:
        parts = [matrix.real, -matrix.imag, matrix.imag, matrix.real]
        return torch.stack(parts, -1).unflatten(-1, (2, 2))

    half = value.shape[-2] // 2
    high = real_form(_kron(gates[..., :half, :, :])).transpose(-3, -2)
    low = real_form(_kron(gates[..., half:, :, :])).movedim(-2, -4).transpose(-2, -1)
    return high.flatten(-4, -3).flatten(-2), low.flatten(-4, -3).flatten(-2)


def _rotated(states: Tensor, high: Tensor, low: Tensor, tables: _Tables) -> Tensor:
    """Real states (2**width, count) after the value layers, all but the last CNOT ring."""
    count, blocks = states.shape[1], high.shape[-1] // 2
    for layer, (on_high, on_low) in enumerate(zip(high.unbind(), low.unbind(), strict=True)):
        if layer:
            states = _Permute.apply(states, tables.gathers[layer - 1], tables.scatters[layer - 1])
        else:
            on_high = on_high[:, ::2]
        states = on_high @ states.view(on_high.shape[1], -1)
        states = torch.bmm(on_low.expand(blocks, -1, -1), states.view(blocks, -1, count))
        states = states.view(-1, count)
    return states


def value_expectations(angles: Tensor, high: Tensor, low: Tensor) -> Tensor:
    """<Z> of each qubit of the value state, for token angles (..., width)."""
    width = angles.shape[-1]
    tables, halves = _tables(width), angles.reshape(-1, width).T / 2
    *others, states = torch.stack([halves.cos(), halves.sin()], 1).unbind()
    for qubit in reversed(others):
        states = (qubit[:, None] * states).flatten(0, 1)
    if states.shape[1] > 2 * len(states):  # With this many tokens the whole unitary is cheaper.
        states = _rotated(torch.eye(len(states), dtype=states.dtype), high, low, tables) @ states
    else:
        states = _rotated(states, high, low, tables)
    return ((states * states).T @ tables.z_signs.to(states.dtype)).view(angles.shape)


def swap_probabilities(angles: Tensor, score: Tensor) -> Tensor:
    """p[..., i, j]: how likely query i is to take the value of token j."""
    a, b, s, t = score.unbind()
    turn = b + torch.nn.functional.pad(t[:-1], (1, 0)) - angles[..., None, :, :]
    x, y = (angles.sin() * a.cos())[..., None, :], angles.cos()[..., None, :]
    cos, sin = turn.cos(), turn.sin()
    gains, shifts = (y * cos - x * sin) * s.cos(), (x * cos + y * sin) * -s.sin()
    chain = torch.ones((), dtype=angles.dtype)
    for gain, shift in zip(gains.unbind(-1), shifts.unbind(-1), strict=True):
        chain = torch.addcmul(shift, gain, chain)
    return (1 + chain * t[-1].cos()) / 2


def attend(angles: Tensor, high: Tensor, low: Tensor, score: Tensor) -> Tensor:
    """:func:`mixing_attention`, given the matrices from :func:`rotation_matrices`."""
    values = value_expectations(angles, high, low)[..., None, :, :].unbind(-2)
    weights = swap_probabilities(angles, score)[..., None].unbind(-2)
    output = torch.ones_like(angles)
    for value, weight in zip(values, weights, strict=True):
        output = torch.lerp(output, value, weight)
    return output


def mixing_attention(angles: Tensor, value: Tensor, score: Tensor) -> Tensor:
    """<Z> of each output qubit for each query, from token angles (..., tokens, width)."""
    return attend(angles, *rotation_matrices(value), score)
