"""What to measure, both exactly from a state and by estimation from shots."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qgt_core.errors import InputError
from qgt_core.graph import Array
from qgt_core.hamiltonians import Hamiltonian, PauliTerm
from qgt_core.states import parity_signs, qubit_count

_BLOCK = 2**12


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
    def _stacks(state: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Blocks of the 3n vectors P_a(i)|state>, with their basis indices and Z signs."""
        n = qubit_count(state)
        columns = state.reshape(len(state), -1)
        masks = 1 << np.arange(n - 1, -1, -1)[:, None]
        step = max(1, _BLOCK // columns.shape[1])
        for start in range(0, len(state), step):
            indices = np.arange(start, min(start + step, len(state)))
            signs = parity_signs(indices, masks)[..., None]  # type: ignore[arg-type]
            stack = np.empty((n, 3, len(indices), columns.shape[1]), dtype=complex)
            stack[:, 0] = columns[indices ^ masks]
            np.multiply(stack[:, 0], -1j * signs, out=stack[:, 1])
            np.multiply(columns[indices], signs, out=stack[:, 2])
            yield stack, indices ^ masks, signs

    def from_state(self, state: Array) -> Array:
        n = qubit_count(state)
        gram = np.zeros((3 * n, 3 * n))
        for stack, _, _ in self._stacks(state):
            rows = stack.reshape(3 * n, -1).view(float)
            gram += rows @ rows.T
        values = np.ascontiguousarray(gram.reshape(n, 3, n, 3).swapaxes(1, 2))
        values[range(n), range(n)] = np.eye(3)
        return values

    def apply(self, state: Array, cotangent: Array) -> Array:
        n = qubit_count(state)
        off_diagonal = cotangent * (1 - np.eye(n))[:, :, None, None]
        weights = off_diagonal.swapaxes(1, 2).reshape(3 * n, 3 * n)
        result = np.zeros((len(state), state.size // len(state)), dtype=complex)
        for stack, flipped, signs in self._stacks(state):
            mixed = (weights @ stack.reshape(3 * n, -1)).reshape(stack.shape)
            result[flipped[-1] ^ 1] += (signs * mixed[:, 2]).sum(axis=0)
            for i in range(n):
                result[flipped[i]] += mixed[i, 0] + 1j * signs[i] * mixed[i, 1]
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
