"""Quantum attention gate by gate, as a Program for any gate backend."""

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import (
    Array,
    Backend,
    Gate,
    InputError,
    Param,
    Probabilities,
    Program,
    Reset,
    Step,
    execute,
)
from qgt_core.graph import real_array
from qgt_core.states import basis_bits
from qgt_mqt.network.attention import VALUE_LAYERS, ring


def _turn(name: str, qubit: int, index: int, sign: float = 1.0) -> Gate:
    return Gate(name, (qubit,), Param(int(index), sign))


def _cnot(control: int, target: int) -> Gate:
    return Gate("x", (target,), controls={control: 1})


def _value_gates(qubits: range, token: Array, weights: Array) -> list[Gate]:
    gates = [_turn("ry", qubit, index) for qubit, index in zip(qubits, token, strict=True)]
    for layer, rotations in enumerate(weights):
        for qubit, indices in zip(qubits, rotations, strict=True):
            gates += map(_turn, ("rz", "ry", "rz"), [qubit] * 3, indices)
        gates += [_cnot(qubits[c], qubits[t]) for c, t in ring(layer, len(qubits))]
    return gates


def _score_gates(qubits: range, query: Array, key: Array, weights: Array) -> list[Gate]:
    """Query, inverse key, and the matrix product state that ends on the qubit after ``qubits``."""
    a, b, s, t = weights
    gates = [Gate("x", (qubits.stop,))]
    for k, qubit in enumerate(qubits):
        gates += map(_turn, ("ry", "rz", "ry"), [qubit] * 3, (query[k], a[k], b[k]))
        gates.append(_turn("ry", qubit, key[k], -1.0))
    for k, qubit in enumerate(qubits):
        gates += [_turn("ry", qubit, s[k]), _turn("ry", qubit + 1, t[k]), _cnot(qubit, qubit + 1)]
    return gates


def attention_program(
    angles: ArrayLike, value: ArrayLike, score: ArrayLike, *, query: int, reset: bool = False
) -> Program:
    """The circuit whose first ``width`` qubits end as the attention output of token ``query``.

    Each token has its own value register, score register and ancilla, so there are
    width + tokens (2 width + 1) qubits. With ``reset`` all tokens share them: 3 width + 1.

    Args:
        angles: Shape (tokens, width).
        value: Shape (6, width, 3): RZ, RY, RZ on each qubit of each value layer.
        score: Shape (4, width): RZ(a) and RY(b) between query and key, then RY(s) and RY(t) on
            the two qubits of each link of the matrix product state.

    The program's parameters are these three arrays, flattened and joined.
    """
    arrays = [real_array(*a) for a in (("angles", angles), ("value", value), ("score", score))]
    tokens, width = arrays[0].shape if arrays[0].ndim == 2 else (0, 0)
    shapes = [array.shape for array in arrays]
    if width < 2 or shapes[1:] != [(VALUE_LAYERS, width, 3), (4, width)]:
        raise InputError(
            f"angles, value and score must have the shapes (tokens, width), ({VALUE_LAYERS}, "
            f"width, 3) and (4, width) with a width of 2 or more, not {shapes}."
        )
    if not 0 <= query < tokens:
        raise InputError(f"query must be in 0..{tokens - 1}, not {query}.")
    parameters = np.concatenate([array.ravel() for array in arrays])
    parts = np.split(np.arange(len(parameters)), np.cumsum([array.size for array in arrays[:2]]))
    token_at, value_at, score_at = map(np.reshape, parts, shapes)
    steps: list[Step] = []
    for j in range(tokens):
        start = width if reset else width + j * (2 * width + 1)
        values, scores = range(start, start + width), range(start + width, start + 2 * width)
        ancilla = scores.stop
        if reset and j:
            steps += map(Reset, range(start, ancilla + 1))
        steps += _value_gates(values, token_at[j], value_at)
        steps += _score_gates(scores, token_at[query], token_at[j], score_at)
        steps += [Gate("swap", (k, values[k]), controls={ancilla: 1}) for k in range(width)]
    return Program(ancilla + 1, steps, parameters)


def circuit_attention(
    angles: ArrayLike,
    value: ArrayLike,
    score: ArrayLike,
    *,
    reset: bool = False,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
) -> Array:
    """What :func:`qgt_mqt.mixing_attention` computes, measured on a backend: (tokens, width)."""
    first = attention_program(angles, value, score, query=0, reset=reset)
    tokens, width = np.shape(angles)
    rest = [attention_program(angles, value, score, query=i, reset=reset) for i in range(1, tokens)]
    results = execute(
        [first, *rest], Probabilities(range(width)), backend=backend, shots=shots, seed=seed
    )
    spins = 1.0 - 2.0 * basis_bits(np.arange(2**width), width)
    return np.array([result.values for result in results]) @ spins
