"""Observable: what to measure, both exactly from a state and by estimation from shots.

A plugin of kind "observable" is a class whose options are keyword arguments. Most need only
:class:`PauliObservable`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from qgt_core.graph import Array
from qgt_core.interfaces.hamiltonian import PauliSum, PauliTerm
from qgt_core.states import qubit_count

_Group = tuple[dict[int, str], list[tuple[int, PauliTerm]]]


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

    def terms(self, n: int) -> Sequence[Sequence[PauliTerm]] | None:
        """The Pauli sum behind each value, in the order of ``values.ravel()``, if it is known."""
        return None

    def supports(self, n: int) -> list[tuple[int, ...]] | None:
        """The qubits that each value needs, so that a backend can use light cones; or None."""
        if (sums := self.terms(n)) is None:
            return None
        return [tuple(sorted({q for term in terms for q in term.qubits})) for terms in sums]


class PauliObservable(Observable):
    """Values that are sums of Pauli words. Subclasses need only :meth:`shape` and :meth:`terms`."""

    @abstractmethod
    def terms(self, n: int) -> Sequence[Sequence[PauliTerm]]:
        """The Pauli sum behind each value, in the order of ``values.ravel()``."""

    def from_state(self, state: Array) -> Array:
        n = qubit_count(state)
        values = [np.vdot(state, PauliSum(n, terms).apply(state)).real for terms in self.terms(n)]
        return np.reshape(values, self.shape(n))

    def apply(self, state: Array, cotangent: Array) -> Array:
        n = qubit_count(state)
        weighted = zip(np.ravel(cotangent), self.terms(n), strict=True)
        terms = [(weight * c, word, on) for weight, own in weighted for c, word, on in own]
        return PauliSum(n, terms).apply(state)

    def _groups(self, n: int) -> list[_Group]:
        """(value's index, term), gathered greedily into sets that agree on every qubit's axis."""
        groups: list[_Group] = [({}, [])]
        for index, terms in enumerate(self.terms(n)):
            for term in terms:
                wanted = dict(zip(term.qubits, term.word, strict=True))
                for axes, members in groups:
                    if all(axes.get(q, axis) == axis for q, axis in wanted.items()):
                        axes.update(wanted)
                        members.append((index, term))
                        break
                else:
                    groups.append((wanted, [(index, term)]))
        return groups

    def settings(self, n: int) -> list[str]:
        return ["".join(axes.get(q, "Z") for q in range(n)) for axes, _ in self._groups(n)]

    def estimate(self, samples: Sequence[Array]) -> tuple[Array, Array]:
        n = samples[0].shape[1]
        means, variances = np.zeros(self.shape(n)), np.zeros(self.shape(n))
        for (_, members), bits in zip(self._groups(n), samples, strict=True):
            spins = 1.0 - 2.0 * bits
            outcomes: dict[int, Array] = {}
            for index, term in members:
                product = term.coefficient * spins[:, list(term.qubits)].prod(axis=1)
                outcomes[index] = outcomes.get(index, 0.0) + product
            for index, shots in outcomes.items():
                means.flat[index] += shots.mean()
                variances.flat[index] += shots.var() / max(len(bits) - 1, 1)
        return means, np.asarray(np.sqrt(variances))
