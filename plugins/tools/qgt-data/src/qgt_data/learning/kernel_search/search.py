"""Choosing C, and comparing kernels, by inner folds of the training graphs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, InputError
from qgt_data.learning.kernel_search.calibration import fit_sigmoids
from qgt_data.learning.kernel_search.machine import KernelMachine, Outputs
from qgt_data.learning.kernel_search.solvers import Solutions, solve, submatrix
from qgt_data.splits.dealing import k_folds

MATRICES_PER_FIT = 5
"""The most memory that one fit takes, in copies of its Gram matrix."""

_ENOUGH_HELD_OUT = 1500  # Graphs that suffice to fit a sigmoid.

Mapper = Callable[..., Iterable[Any]]


def log_grid(count: int, largest: float = 1e4) -> tuple[float, ...]:
    """``count`` values of C from 0.01 up, evenly spaced in their logarithm."""
    return tuple(np.geomspace(1e-2, largest, count).tolist())


def first_best(merits: ArrayLike) -> int:
    """The first position of the largest value; rounding does not break a tie."""
    values = np.asarray(merits)
    return int(np.argmax(values >= values.max() - 1e-12))


@dataclass(frozen=True)
class MatrixFilter:
    """Changes kernel values on their way to the solver, in every fold. This one changes none."""

    def training(self, gram: Array) -> Array:
        """The matrix to fit in place of ``gram``."""
        return gram

    def rows(self, rows: Array, diagonal: Array) -> Array:
        """The values of new graphs by training graphs, given the training matrix's diagonal."""
        return rows


class Choice(NamedTuple):
    """The best C for a kernel, and its merit, of which more is better.

    Attributes:
        calibration: For classes, the sigmoid of each output.
        errors: For regression, the (graphs, targets) errors on held-out graphs.
    """

    strength: float
    merit: float
    calibration: Array | None = None
    errors: Array | None = None


@dataclass(frozen=True)
class KernelSearch:
    """The training targets, and how machines are fitted to them. Build one with :meth:`of`.

    Gram matrices should have a mean diagonal near 1, which the default values of C assume.
    """

    outputs: Outputs
    codes: Array
    strengths: Array
    by_accuracy: bool = False
    inner_folds: int = 5
    seed: int = 0
    matrix_filter: MatrixFilter = field(default_factory=MatrixFilter)
    groups: Array | None = None

    @classmethod
    def of(
        cls,
        y: ArrayLike,
        task: str,
        *,
        predictor: str | None = None,
        strengths: Sequence[float] | None = None,
        **fields: Any,
    ) -> Self:
        """A search for one column of classes, or (graphs, k) of 0/1 or values with NaN for empty.

        Args:
            predictor: "svm", "ridge" (its penalty is 1 / C) or "inverse". None goes by the task.
            strengths: Values of C. None gives 13 up to 1e4 for the SVM, and 11 up to 1e8 for ridge.
            by_accuracy: Classify as the kernel literature does: no class weights, no
                probabilities, and accuracy as the merit. By default classes are balanced, and the
                merit is the log loss saved over always giving their frequencies, which a rare
                class cannot fool. Regression always minimises the mean absolute error.
            groups: A number for each graph. Equal ones share a fold, as copies of a graph must.
        """
        outputs, codes = Outputs.of(y, task, predictor)
        default = log_grid(13) if outputs.predictor == "svm" else log_grid(11, 1e8)
        grid = np.ones(1) if outputs.predictor == "inverse" else np.sort(strengths or default)
        return cls(outputs, codes, grid, **fields)

    def subset(self, members: Array) -> Self:
        """The same search on some of the graphs."""
        groups = None if self.groups is None else self.groups[members]
        return replace(self, codes=self.codes[members], groups=groups)

    def sample(self, most: int | None) -> Array:
        """The sorted numbers of at most ``most`` graphs, with rare classes kept in proportion."""
        count = len(self.codes)
        order = np.random.default_rng(self.seed).permutation(count)
        if (strata := self.strata) is not None:
            order = order[np.argsort(strata[order], kind="stable")]
        return np.sort(order[np.linspace(0, count - 1, min(most or count, count)).astype(int)])

    def identity(self) -> list[Any]:
        """All that a choice depends on, besides the Gram matrix and the code."""
        settings = self.by_accuracy, self.inner_folds, self.seed, self.matrix_filter
        return [self.codes, self.groups, self.strengths, repr((self.outputs, settings))]

    @property
    def strata(self) -> Array | None:
        """What folds keep in proportion: the class, or having any 1 among several tasks."""
        if self.outputs.one_class_column:
            return self.codes
        return (self.codes == 1).any(axis=1) if self.outputs.classifies else None

    def path(self, gram: Array, largest: float = np.inf) -> Solutions:
        """Fit all graphs with each C up to ``largest``; only the SVM gains from those before it."""
        strengths, predictor = self.strengths[self.strengths <= largest], self.outputs.predictor
        if predictor != "svm" and largest < np.inf:
            strengths = strengths[-1:]
        wanted = self.outputs.wanted(self.codes, 3 * len(strengths))
        gram = self.matrix_filter.training(gram)
        return solve(predictor, gram, wanted, strengths, balanced=not self.by_accuracy)

    def _fold_scores(self, gram: Array, largest: float, fold: tuple[Array, Array]) -> Array:
        train, test = fold
        found = self.subset(train).path(submatrix(gram, train, train), largest)
        rows = self.matrix_filter.rows(submatrix(gram, test, train), gram.diagonal()[train])
        return found.scores(rows)

    @cached_property
    def _folds(self) -> list[tuple[Array, Array]]:
        count, groups = len(self.codes), self.groups
        if groups is None or (parts := len(np.unique(groups))) < self.inner_folds:
            groups, parts = None, count  # So few distinct graphs leave nothing new to hold out.
        folds = min(self.inner_folds, parts)
        return k_folds(count, folds, seed=self.seed, labels=self.strata, groups=groups)

    def merits(self, scores: Array, codes: Array) -> Array:
        """For (C, graphs, outputs) scores: accuracies, or minus mean errors in deviations."""
        guesses = self.outputs.vote(scores)
        if self.outputs.one_class_column:
            return (guesses == codes).mean(axis=1)
        errors = np.abs(guesses - codes)
        if not self.outputs.classifies:
            spread = np.ma.masked_invalid(self.codes).std(axis=0).filled(0)
            errors /= np.where(spread > 0, spread, 1)
        means = np.nansum(errors, axis=1) / np.maximum(1, (~np.isnan(codes)).sum(axis=0))
        return self.outputs.classifies - means.mean(axis=1)

    def _calibrate(
        self, folds: list[tuple[Array, Array]], parts: list[Array]
    ) -> tuple[Array, Array]:
        """(C, 2, outputs) sigmoids for the folds' held-out scores, and the merit of each C."""
        scores = np.concatenate(parts, axis=1)
        wanted = self.outputs.wanted(self.codes[np.concatenate([test for _, test in folds])])
        sigmoids = np.zeros((len(scores), 2, wanted.shape[1]))
        sigmoids[:, 0], losses = 1, np.ones((len(scores), wanted.shape[1]))
        for output, signs in enumerate(wanted.T):
            if (known := ~np.isnan(signs)).any():
                fitted = fit_sigmoids(scores[:, known, output], signs[known])
                sigmoids[:, :, output], losses[:, output] = fitted
        return sigmoids, 1 - losses.mean(axis=1)

    def _best(
        self, gram: Array, folds: list[tuple[Array, Array]], only: float, each: Mapper
    ) -> Choice:
        """The best of all C; or, where ``only`` is finite, what the folds say of that one."""
        parts = list(each(partial(self._fold_scores, gram, only), folds))
        strengths = self.strengths if only == np.inf else np.array([only])
        parts = [scores[-len(strengths) :] for scores in parts]
        if self.outputs.classifies and not self.by_accuracy:
            sigmoids, merits = self._calibrate(folds, parts)
            best = first_best(merits)
            return Choice(float(strengths[best]), float(merits[best]), sigmoids[best])
        tested = [
            (scores, self.codes[test]) for scores, (_, test) in zip(parts, folds, strict=True)
        ]
        merits = np.mean([self.merits(*pair) for pair in tested], axis=0)
        best, errors = first_best(merits), None
        if not self.outputs.classifies:
            errors = np.concatenate([scores[best] - truth for scores, truth in tested])
        return Choice(float(strengths[best]), float(merits[best]), None, errors)

    def choose(self, gram: Array, each: Mapper = map) -> Choice:
        """Cross-validate every C. ``each`` maps over the folds, as ``thread_map`` does."""
        return self._best(gram, self._folds, np.inf, each)

    def recalibrated(self, gram: Array, choice: Choice, each: Mapper = map) -> Choice:
        """A choice that was made on a sample, with its sigmoids or errors taken from all graphs."""
        folds = self._folds
        folds = folds[: -(-_ENOUGH_HELD_OUT // len(folds[0][1]))]
        return self._best(gram, folds, choice.strength, each)._replace(merit=choice.merit)

    def choose_on_sample(self, gram: Array, most: int | None) -> Choice:
        """:meth:`choose` on at most ``most`` graphs, with probabilities that suit all of them."""
        if len(some := self.sample(most)) == len(gram):
            return self.choose(gram)
        choice = self.subset(some).choose(submatrix(gram, some, some))
        return choice if choice.calibration is None else self.recalibrated(gram, choice)

    def fit(self, gram: Array, choice: Choice | None = None) -> KernelMachine:
        """Fit all graphs with the chosen C. With no choice given, one is made first."""
        if gram.shape != (len(self.codes),) * 2:
            raise InputError(f"{len(self.codes)} targets do not fit a {gram.shape} Gram matrix.")
        choice = choice or self.choose(gram)
        weights, biases, converged = (part[-1] for part in self.path(gram, choice.strength))
        return KernelMachine(self.outputs, weights, biases, choice.calibration, bool(converged))
