"""The Weisfeiler-Lehman subtree kernel (Shervashidze et al. 2011) as a control."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.svm import SVC

from qgt_compare.controls import Control
from qgt_core import Array, Graph
from qgt_core.runs.resources import require_memory
from qgt_data import k_folds

_ROUNDS = (0, 1, 2, 3, 5)
_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
_RIDGES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6)
_INNER_FOLDS = 4
_MOST_GRAPHS_FOR_SELECTION = 1000


def _mix(values: Array) -> Array:
    """A 64-bit hash of each value: two rounds of shift, xor and multiply."""
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        values = (values ^ values >> np.uint64(31)) * np.uint64(multiplier) + np.uint64(1)
    return values ^ values >> np.uint64(29)


def _hashed(labels: Sequence[Array | None], counts: Sequence[int]) -> Array:
    text = [
        np.full(n, "") if own is None else own.astype(str)
        for own, n in zip(labels, counts, strict=True)
    ]
    distinct, which = np.unique(np.concatenate(text), return_inverse=True)
    digests = (hashlib.blake2b(label.encode(), digest_size=8).digest() for label in distinct)
    return np.frombuffer(b"".join(digests), dtype="<u8")[which]


def _colours(graphs: Sequence[Graph]) -> Iterator[Array]:
    """Every node's colour, round after round. A colour does not depend on the other graphs."""
    sizes = [graph.n for graph in graphs]
    starts = np.cumsum(sizes) - sizes
    i, j = np.concatenate([g.edges + start for g, start in zip(graphs, starts, strict=True)]).T
    # Mixed once more, or node label 0 over edge label 1 would equal node label 1 over edge label 0.
    bonds = _mix(_hashed([g.edge_labels for g in graphs], [len(g.edges) for g in graphs]))
    colours = _hashed([graph.node_labels for graph in graphs], sizes)
    while True:
        yield colours
        around = _mix(colours) * np.uint64(3)
        np.add.at(around, i, _mix(colours[j] + bonds))
        np.add.at(around, j, _mix(colours[i] + bonds))
        colours = _mix(around)


def subtree_counts(graphs: Sequence[Graph], rounds: int) -> Any:
    """A sparse matrix of how often each colour of rounds 0 to ``rounds`` occurs in each graph."""
    owner = np.repeat(np.arange(len(graphs)), [graph.n for graph in graphs])
    colours = np.concatenate(list(itertools.islice(_colours(graphs), rounds + 1)))
    columns = np.unique(colours, return_inverse=True)[1]
    return scipy.sparse.csr_array((np.ones(len(colours)), (np.tile(owner, rounds + 1), columns)))


def _features(graphs: Sequence[Graph], rounds: int, normalise: bool, training: int) -> Any:
    """Counts with unit length, or with unit mean square length over the first ``training``."""
    counts = subtree_counts(graphs, rounds)
    squares = counts.multiply(counts).sum(axis=1)
    squares = squares if normalise else np.full(len(graphs), squares[:training].mean())
    return scipy.sparse.diags_array(squares**-0.5) @ counts


def _gram(left: Any, right: Any) -> Array:
    gram, transposed = np.empty((left.shape[0], right.shape[0])), right.T.tocsr()
    for start in range(0, len(gram), 256):
        gram[start : start + 256] = (left[start : start + 256] @ transposed).toarray()
    return gram


class WeisfeilerLehman(Control):
    """Counts of labelled subtrees, under a support vector machine or kernel ridge regression.

    Depth, normalisation and regularisation are chosen by cross-validation on the training graphs.
    """

    def _learn(self, gram: Array, y: Array, strength: float) -> Any:
        """A function from rows of the kernel to predictions."""
        if self.task == "regression":
            shifted = gram + 1  # The constant feature, as an intercept.
            shifted.flat[:: len(y) + 1] += strength
            factor = scipy.linalg.cho_factor(shifted.T, overwrite_a=True, check_finite=False)
            weights = scipy.linalg.cho_solve(factor, y - y.mean(axis=0))
            return lambda rows: (rows + 1) @ weights + y.mean(axis=0)
        if len(np.unique(y)) == 1:
            return lambda rows: np.full(len(rows), y[0])
        return SVC(kernel="precomputed", C=strength).fit(gram, y).predict

    def _losses(self, graphs: Sequence[Graph], y: Array) -> Iterator[tuple[float, Any]]:
        regression = self.task == "regression"
        count = min(_INNER_FOLDS, len(y))
        folds = k_folds(len(y), count, seed=self.seed, labels=None if regression else y)
        for rounds, normalise in itertools.product(_ROUNDS, (True, False)):
            features = _features(graphs, rounds, normalise, len(graphs))
            gram = _gram(features, features)
            for strength in _RIDGES if regression else _PENALTIES:
                guess = np.empty_like(y)
                for train, test in folds:
                    learnt = self._learn(gram[np.ix_(train, train)], y[train], strength)
                    guess[test] = learnt(gram[np.ix_(test, train)])
                wrong = abs(guess - y) / (y.std(axis=0) + 1e-300) if regression else guess != y
                yield wrong.mean(), (rounds, normalise, strength)

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        self._graphs = list(graphs)
        y = np.asarray(y, dtype=float if self.task == "regression" else None)
        require_memory(17 * len(y) ** 2, f"The kernel of {len(y):,} graphs", "Use --limit.")
        sample = np.random.default_rng(self.seed).permutation(len(y))[:_MOST_GRAPHS_FOR_SELECTION]
        losses = self._losses([graphs[k] for k in sample], y[sample])
        self.rounds, self.normalise, strength = min(losses, key=lambda pair: pair[0])[1]
        features = _features(graphs, self.rounds, self.normalise, len(y))
        self._predict = self._learn(_gram(features, features), y, strength)
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        known = len(self._graphs)
        features = _features([*self._graphs, *graphs], self.rounds, self.normalise, known)
        return self._predict(_gram(features[known:], features[:known]))
