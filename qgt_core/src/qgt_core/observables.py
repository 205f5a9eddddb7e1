"""What to measure, both exactly from a state and by estimation from shots."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from qgt_core.errors import InputError
from qgt_core.graph import Array
from qgt_core.hamiltonians import Hamiltonian, PauliTerm
from qgt_core.states import parity_signs, qubit_count

_BLOCK_QUBITS = 10


@cache
def _block_tables(n: int, kind: np.dtype[Any]) -> tuple[Array, Array, Array]:
    """For each qubit and basis state: the state that X gives, Z's sign, and Y's phase."""
    indices, masks = np.arange(1 << n), 1 << np.arange(n - 1, -1, -1)[:, None]
    signs = parity_signs(indices, masks)[..., None].astype(kind)
    return indices ^ masks, signs, -1j * signs


class Observable(ABC):
    """An array of expectation values on n qubits. States are as in :mod:`qgt_core.states`."""

    @abstractmethod
    def shape(self, n: int) -> tuple[int, ...]:
        """The shape of the values. Raises InputError if they cannot be measured on n qubits."""

    @abstractmethod
    def from_state(self, state: Array) -> Array:
        """The exact values."""

    @abstractmethod
    def apply(self, state: Array, cotangent: Array) -> Array:
        """The sum of cotangent[k] O_k, times the state: where an adjoint gradient starts."""

    @abstractmethod
    def settings(self, n: int) -> list[str]:
        """The measurement settings: for each, one of X, Y, Z for every qubit."""

    @abstractmethod
    def estimate(self, samples: Sequence[Array]) -> tuple[Array, Array]:
        """Values and standard errors from a (shots, n) array of bits for each setting.

        Bit 0 is the eigenvalue +1.
        """


@dataclass(frozen=True)
class Correlators(Observable):
    """C[i, j, a, b] = <P_a(i) P_b(j)> for P = X, Y, Z. C[i, i] is the identity."""

    def shape(self, n: int) -> tuple[int, ...]:
        return (n, n, 3, 3)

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
        return values

    def apply(self, state: Array, cotangent: Array) -> Array:
        n = qubit_count(state)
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
        sums, counts = np.zeros((2, n, n, 3, 3))
        i, j = np.indices((n, n))
        for setting, bits in zip(self.settings(n), samples, strict=True):
            axes = np.array(["XYZ".index(axis) for axis in setting])
            spins = 1.0 - 2.0 * bits
            sums[i, j, axes[i], axes[j]] += spins.T @ spins
            counts[i, j, axes[i], axes[j]] += len(bits)
        values = sums / np.maximum(counts, 1)
        errors = np.sqrt((1 - values**2) / np.maximum(counts - 1, 1))
        values[range(n), range(n)], errors[range(n), range(n)] = np.eye(3), 0.0
        return values, errors


@dataclass(frozen=True)
class Expectation(Observable):
    """<H> for a Pauli sum on the first qubits of the register, its constant included."""

    operator: Hamiltonian

    def shape(self, n: int) -> tuple[int, ...]:
        if self.operator.n_qubits > n:
            raise InputError(f"Cannot measure {self.operator} on {n} qubits.")
        return ()

    def from_state(self, state: Array) -> Array:
        return np.asarray(np.vdot(state, self.apply(state, np.ones(()))).real)

    def apply(self, state: Array, cotangent: Array) -> Array:
        acted = self.operator.apply(state.reshape(2**self.operator.n_qubits, -1))
        return cotangent * acted.reshape(state.shape)

    def _groups(self) -> list[tuple[dict[int, str], list[PauliTerm]]]:
        """Terms gathered greedily into sets that agree on every qubit's axis."""
        groups: list[tuple[dict[int, str], list[PauliTerm]]] = [({}, [])]
        for term in self.operator.terms():
            wanted = dict(zip(term.qubits, term.word, strict=True))
            for axes, members in groups:
                if all(axes.get(q, axis) == axis for q, axis in wanted.items()):
                    axes.update(wanted)
                    members.append(term)
                    break
            else:
                groups.append((wanted, [term]))
        return groups

    def settings(self, n: int) -> list[str]:
        return ["".join(axes.get(q, "Z") for q in range(n)) for axes, _ in self._groups()]

    def estimate(self, samples: Sequence[Array]) -> tuple[Array, Array]:
        mean = variance = 0.0
        for (_, members), bits in zip(self._groups(), samples, strict=True):
            spins, energies = 1.0 - 2.0 * bits, np.zeros(len(bits))
            for term in members:
                energies += term.coefficient * spins[:, list(term.qubits)].prod(axis=1)
            mean += energies.mean()
            variance += energies.var() / max(len(bits) - 1, 1)
        return np.asarray(mean), np.asarray(np.sqrt(variance))


@dataclass(frozen=True)
class Probabilities(Observable):
    """The probability of each outcome of ``qubits``; the first is the most significant bit."""

    qubits: Sequence[int]

    def shape(self, n: int) -> tuple[int, ...]:
        if not 0 < len(self.qubits) == len(set(self.qubits) & set(range(n))):
            raise InputError(f"{self} needs distinct qubits in 0..{n - 1}.")
        return (2 ** len(self.qubits),)

    def _outcomes(self, state: Array) -> Array:
        n, indices = qubit_count(state), np.arange(len(state))
        outcomes = np.zeros_like(indices)
        for q in self.qubits:
            outcomes = 2 * outcomes + (indices >> (n - 1 - q) & 1)
        return outcomes

    def from_state(self, state: Array) -> Array:
        weights = (np.abs(state.reshape(len(state), -1)) ** 2).sum(axis=1)
        return np.bincount(self._outcomes(state), weights, 2 ** len(self.qubits))

    def apply(self, state: Array, cotangent: Array) -> Array:
        return (cotangent[self._outcomes(state)] * state.T).T

    def settings(self, n: int) -> list[str]:
        return ["Z" * n]

    def estimate(self, samples: Sequence[Array]) -> tuple[Array, Array]:
        (bits,) = samples
        outcomes = bits[:, list(self.qubits)] @ (1 << np.arange(len(self.qubits))[::-1])
        values = np.bincount(outcomes, minlength=2 ** len(self.qubits)) / len(bits)
        return values, np.sqrt(values * (1 - values) / max(len(bits) - 1, 1))
