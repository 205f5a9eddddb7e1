"""Each value of an observable as a sum of products of Pauli words whose cones do not meet."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qgt_core.graph import Array
from qgt_core.interfaces.hamiltonian import PauliTerm
from qgt_core.interfaces.observable import PauliObservable
from qgt_core.program.correlators import Correlators

Support = tuple[int, ...]
Reach = Callable[[int], set[int]]
"""From a qubit to the qubits of its light cone."""

_AXES = ["X", "Y", "Z"]
_AXIS_PAIRS = [a + b for a, b in itertools.product(_AXES, repeat=2)]


class Words(PauliObservable):
    """Pauli words on a cone's first qubits. Each has its own setting, and so its own shots.

    An error in one of them grows by at most ``norm_bound`` in the values that are made from them.
    """

    def __init__(self, words: Sequence[str], norm_bound: float) -> None:
        self.words, self.norm_bound = words, norm_bound

    def shape(self, n: int) -> tuple[int, ...]:
        return (len(self.words),)

    def terms(self, n: int) -> list[list[PauliTerm]]:
        return [[PauliTerm(1.0, word, tuple(range(len(word))))] for word in self.words]


class Polynomial(NamedTuple):
    """Term t adds coefficients[t] prod_f x[factors[t, f]] to values[owners[t]].

    x[0] is 1, and the rest of x holds the measured words.
    """

    size: int
    owners: Array
    coefficients: Array
    factors: Array

    def values(self, x: Array) -> Array:
        return np.bincount(self.owners, self.coefficients * x[self.factors].prod(axis=1), self.size)

    def _slopes(self, x: Array) -> Array:
        """The derivative of each term by each of its factors."""
        own = x[self.factors]
        others = [np.delete(own, f, axis=1).prod(axis=1) for f in range(own.shape[1])]
        return self.coefficients[:, None] * np.stack(others, axis=1)

    def pull_back(self, x: Array, cotangent: Array) -> Array:
        """The gradient of sum(cotangent * values) by x."""
        weighted = cotangent[self.owners, None] * self._slopes(x)
        return np.bincount(self.factors.ravel(), weighted.ravel(), len(x))

    def errors(self, x: Array, errors: Array) -> Array:
        """Standard errors from those of x. Where a word is used twice, its error adds linearly."""
        pairs, places = np.unique(self.owners[:, None] * len(x) + self.factors, return_inverse=True)
        slopes = np.bincount(places.ravel(), self._slopes(x).ravel())
        first = np.bincount(pairs // len(x), (slopes * errors[pairs % len(x)]) ** 2, self.size)
        # The second order is all that is left where two factors are both near zero.
        variances = errors[self.factors] ** 2
        crossed = (variances.sum(axis=1) ** 2 - (variances**2).sum(axis=1)).clip(0) / 2
        return np.sqrt(first + np.bincount(self.owners, self.coefficients**2 * crossed, self.size))


class TermFactors:
    """The factors of any Pauli sums. ``words`` lists what to measure on each set of qubits."""

    def __init__(self, sums: Sequence[Sequence[PauliTerm]], reach: Reach) -> None:
        self.size, self.norm_bound = len(sums), 1.0
        self.words: dict[Support, list[str]] = defaultdict(list)
        self._terms: list[tuple[int, float, list[tuple[Support, str]]]] = []
        for owner, terms in enumerate(sums):
            own = [(owner, term.coefficient, _factorised(term, reach)) for term in terms]
            self.norm_bound = max(self.norm_bound, sum(abs(c) * len(f) for _, c, f in own))
            self._terms += own
        for support, word in dict.fromkeys(f for _, _, factors in self._terms for f in factors):
            self.words[support].append(word)

    def polynomial(self) -> Polynomial:
        """Its x lists ``words`` in order."""
        listed = [(support, word) for support, words in self.words.items() for word in words]
        place = {factor: k for k, factor in enumerate(listed, 1)}
        table = np.zeros((len(self._terms), max(len(f) for _, _, f in self._terms)), dtype=int)
        for row, (_, _, factors) in zip(table, self._terms, strict=True):
            row[: len(factors)] = [place[factor] for factor in factors]
        owners, coefficients, _ = zip(*self._terms, strict=True)
        return Polynomial(self.size, np.array(owners), np.array(coefficients), table)


def _factorised(term: PauliTerm, reach: Reach) -> list[tuple[Support, str]]:
    groups: list[tuple[set[int], list[int]]] = []
    for qubit in term.qubits:
        cone, members = set(reach(qubit)), [qubit]
        for group in [group for group in groups if not cone.isdisjoint(group[0])]:
            groups.remove(group)
            cone, members = cone | group[0], members + group[1]
        groups.append((cone, sorted(members)))
    axes = dict(zip(term.qubits, term.word, strict=True))
    return [(tuple(members), "".join(axes[q] for q in members)) for _, members in groups]


class CorrelatorFactors:
    """:class:`TermFactors` for correlators, without a Python object for each of 9 n^2 terms."""

    norm_bound = 2.0

    def __init__(self, observable: Correlators, n: int, reach: Reach) -> None:
        self.observable, self.n = observable, n
        i, j = observable.listed_pairs(n).T
        low, high = np.minimum(i, j)[i != j], np.maximum(i, j)[i != j]
        if observable.pairs is None:
            seen_by = defaultdict(list)
            for qubit in range(n):
                for other in reach(qubit):
                    seen_by[other].append(qubit)
            near = {pair for both in seen_by.values() for pair in itertools.combinations(both, 2)}
        else:
            pairs = zip(low.tolist(), high.tolist(), strict=True)
            near = {(a, b) for a, b in pairs if not reach(a).isdisjoint(reach(b))}
        self._near = np.array([a * n + b for a, b in sorted(near)], dtype=int)
        far = ~np.isin(low * n + high, self._near)
        self._spins = np.union1d(low[far], high[far])
        self.words: dict[Support, list[str]] = {(q,): _AXES for q in self._spins.tolist()}
        self.words |= dict.fromkeys(sorted(near), _AXIS_PAIRS)

    def polynomial(self) -> Polynomial:
        i, j = self.observable.listed_pairs(self.n).T
        a, b = np.indices((3, 3))
        spin = 1 + 3 * np.searchsorted(self._spins, np.arange(self.n))[:, None, None]
        table = np.stack([spin[i] + a, spin[j] + b], axis=-1)
        codes = np.minimum(i, j) * self.n + np.maximum(i, j)
        near = np.isin(codes, self._near)
        first = 1 + 3 * len(self._spins) + 9 * np.searchsorted(self._near, codes[near])
        within = np.where((i < j)[near, None, None], 3 * a + b, 3 * b + a)
        table[near, ..., 0], table[near, ..., 1] = first[:, None, None] + within, 0
        table[i == j] = 0
        coefficients = np.where((i == j)[:, None, None], np.eye(3), 1.0).ravel()
        size = len(coefficients)
        return Polynomial(size, np.arange(size), coefficients, table.reshape(size, 2))
