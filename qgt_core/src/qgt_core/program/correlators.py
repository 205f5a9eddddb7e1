"""The correlators of pairs of qubits."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgt_core.errors import InputError
from qgt_core.graph import Array, node_pairs
from qgt_core.interfaces.hamiltonian import PauliTerm
from qgt_core.interfaces.observable import Observable
from qgt_core.states import parity_signs, qubit_count

_BLOCK_QUBITS = 10


@cache
def _block_tables(n: int, kind: np.dtype[Any]) -> tuple[Array, Array, Array]:
    """For each qubit and basis state: the state that X gives, Z's sign, and Y's phase."""
    indices, masks = np.arange(1 << n), 1 << np.arange(n - 1, -1, -1)[:, None]
    signs = parity_signs(indices, masks)[..., None].astype(kind)
    return indices ^ masks, signs, -1j * signs


class Correlators(Observable):
    """C[i, j, a, b] = <P_a(i) P_b(j)> for P = X, Y, Z. C[i, i] is the identity.

    With ``pairs``, an (m, 2) array of nodes, the values are C[pairs[k]], of shape (m, 3, 3).
    """

    def __init__(self, pairs: ArrayLike | None = None) -> None:
        self.pairs = None if pairs is None else node_pairs("pairs", pairs)
        if self.pairs is not None:
            self.pairs.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and np.array_equal(self.pairs, other.pairs)  # type: ignore[arg-type]

    def __hash__(self) -> int:
        return hash(None if self.pairs is None else self.pairs.tobytes())

    def __repr__(self) -> str:
        return "Correlators()" if self.pairs is None else f"Correlators({len(self.pairs)} pairs)"

    def shape(self, n: int) -> tuple[int, ...]:
        if self.pairs is None:
            return (n, n, 3, 3)
        if self.pairs.size and not 0 <= self.pairs.min() <= self.pairs.max() < n:
            raise InputError(f"pairs must hold node numbers in 0..{n - 1}.")
        return (len(self.pairs), 3, 3)

    def listed_pairs(self, n: int) -> Array:
        """The (m, 2) pairs in the order of the values: the chosen ones, or all n * n."""
        return np.indices((n, n)).reshape(2, -1).T if self.pairs is None else self.pairs

    def terms(self, n: int) -> list[list[PauliTerm]]:
        return [
            [PauliTerm(1.0, a + b, (i, j)) if i != j else PauliTerm(float(a == b), "", ())]
            for i, j in self.listed_pairs(n).tolist()
            for a, b in itertools.product("XYZ", repeat=2)
        ]

    @staticmethod
    def _stacks(state: Array) -> Iterator[tuple[int, Array]]:
        """The 3n vectors P_a(i)|state> in blocks that fit the cache, each with its first index.

        Leading qubits choose the block, so on them X reads another block and Z is one sign.
        """
        n, columns = qubit_count(state), state.size // len(state)
        inner = min(n, max(0, _BLOCK_QUBITS - (columns - 1).bit_length()))
        outer, kind = n - inner, np.result_type(state, np.complex64)
        blocks = state.astype(kind, copy=False).reshape(1 << outer, 1 << inner, columns)
        flipped, signs, turns = _block_tables(inner, kind)
        stack = np.empty((3, n, *blocks.shape[1:]), dtype=kind)
        for index, block in enumerate(blocks):
            for q in range(outer):
                mask = 1 << (outer - 1 - q)
                sign = -1 if index & mask else 1
                stack[0, q] = blocks[index ^ mask]
                np.multiply(stack[0, q], -1j * sign, out=stack[1, q])
                np.multiply(block, sign, out=stack[2, q])
            np.take(block, flipped, axis=0, out=stack[0, outer:], mode="clip")
            np.multiply(stack[0, outer:], turns, out=stack[1, outer:])
            np.multiply(block, signs, out=stack[2, outer:])
            yield index << inner, stack

    def from_state(self, state: Array) -> Array:
        n = qubit_count(state)
        gram = np.zeros((3 * n, 3 * n))
        for _, stack in self._stacks(state):
            rows = stack.reshape(3 * n, -1).view(stack.real.dtype)
            gram += rows @ rows.T
        values = np.ascontiguousarray(gram.reshape(3, n, 3, n).transpose(1, 3, 0, 2))
        values[range(n), range(n)] = np.eye(3)
        return values if self.pairs is None else values[tuple(self.pairs.T)]

    def apply(self, state: Array, cotangent: Array) -> Array:
        n = qubit_count(state)
        if self.pairs is not None:
            chosen, cotangent = cotangent, np.zeros((n, n, 3, 3))
            np.add.at(cotangent, tuple(self.pairs.T), chosen)
        off_diagonal = cotangent * (1 - np.eye(n))[:, :, None, None]
        weights = off_diagonal.transpose(2, 0, 3, 1).reshape(3 * n, 3 * n)
        result = np.zeros((len(state), state.size // len(state)), dtype=complex)
        masks = 1 << np.arange(n - 1, -1, -1)[:, None]
        for start, stack in self._stacks(state):
            rows = stack.reshape(3 * n, -1).view(stack.real.dtype)
            x, y, z = (weights @ rows).view(complex).reshape(stack.shape)
            indices = np.arange(start, start + stack.shape[2])
            signs = parity_signs(indices, masks)[..., None]
            result[indices] += (signs * z).sum(axis=0)
            for flipped, acted in zip(indices ^ masks, x + 1j * signs * y, strict=True):
                result[flipped] += acted
        return result.reshape(state.shape)

    def settings(self, n: int) -> list[str]:
        """3 + 6 ceil(log3 n) settings.

        Two nodes differ in some ternary digit, and the six ways of giving X, Y and Z to that
        digit's values show them every ordered pair of different axes.
        """
        settings, place = [axis * n for axis in "XYZ"], 1
        while place < n:
            for axes in itertools.permutations("XYZ"):
                settings.append("".join(axes[q // place % 3] for q in range(n)))
            place *= 3
        return settings

    def estimate(self, samples: Sequence[Array]) -> tuple[Array, Array]:
        n = samples[0].shape[1]
        i, j = self.listed_pairs(n).T
        sums, counts = np.zeros((2, len(i), 3, 3))
        for setting, bits in zip(self.settings(n), samples, strict=True):
            axes = np.array(["XYZ".index(axis) for axis in setting])
            seen = np.arange(len(i)), axes[i], axes[j]
            if self.pairs is None:
                spins = 1.0 - 2.0 * bits
                sums[seen] += (spins.T @ spins).ravel()
            else:
                packed = np.packbits(bits.T, axis=1)
                unlike = np.bitwise_count(packed[i] ^ packed[j]).sum(axis=1, dtype=float)
                sums[seen] += len(bits) - 2 * unlike
            counts[seen] += len(bits)
        values = sums / np.maximum(counts, 1)
        errors = np.sqrt((1 - values**2) / np.maximum(counts - 1, 1))
        values[i == j], errors[i == j] = np.eye(3), 0.0
        return values.reshape(self.shape(n)), errors.reshape(self.shape(n))
