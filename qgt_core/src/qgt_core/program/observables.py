"""The built-in observables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qgt_core.errors import InputError
from qgt_core.graph import Array
from qgt_core.interfaces.hamiltonian import Hamiltonian, PauliTerm
from qgt_core.interfaces.observable import Observable, PauliObservable
from qgt_core.states import qubit_count


@dataclass(frozen=True)
class Expectation(PauliObservable):
    """<H> for a Pauli sum on the first qubits of the register, its constant included."""

    operator: Hamiltonian

    def __post_init__(self) -> None:
        object.__setattr__(self, "operator", self.operator.canonical())

    def shape(self, n: int) -> tuple[int, ...]:
        if self.operator.n_qubits > n:
            raise InputError(f"Cannot measure {self.operator} on {n} qubits.")
        return ()

    def terms(self, n: int) -> list[list[PauliTerm]]:
        return [list(self.operator.terms())]

    def from_state(self, state: Array) -> Array:
        return np.asarray(np.vdot(state, self.apply(state, np.ones(()))).real)

    def apply(self, state: Array, cotangent: Array) -> Array:
        acted = self.operator.apply(state.reshape(2**self.operator.n_qubits, -1))
        return cotangent * acted.reshape(state.shape)


@dataclass(frozen=True)
class Spins(PauliObservable):
    """m[i, a] = <P_a(i)> for each qubit, with P among ``axes``."""

    axes: str = "XYZ"

    def shape(self, n: int) -> tuple[int, ...]:
        if not self.axes or not set(self.axes) <= set("XYZ"):
            raise InputError(f"axes must be letters among X, Y and Z, not {self.axes!r}.")
        return (n, len(self.axes))

    def terms(self, n: int) -> list[list[PauliTerm]]:
        return [[PauliTerm(1.0, axis, (q,))] for q in range(n) for axis in self.axes]


@dataclass(frozen=True)
class Probabilities(Observable):
    """The probability of each outcome of ``qubits``; the first is the most significant bit."""

    qubits: Sequence[int]

    def shape(self, n: int) -> tuple[int, ...]:
        if not 0 < len(self.qubits) == len(set(self.qubits) & set(range(n))):
            raise InputError(f"{self} needs distinct qubits in 0..{n - 1}.")
        return (2 ** len(self.qubits),)

    def supports(self, n: int) -> list[tuple[int, ...]]:
        return [tuple(sorted(self.qubits))] * 2 ** len(self.qubits)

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
