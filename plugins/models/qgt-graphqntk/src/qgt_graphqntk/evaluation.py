"""Cross-validation: nested, or by the paper's protocol, which selects on the test folds."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qgt_core import Array, InputError
from qgt_core.cache import Arrays
from qgt_data import Dataset
from qgt_graphqntk.jobs import executor
from qgt_graphqntk.search import Problem, Search, first_best, try_candidates
from qgt_graphqntk.settings import PROTOCOLS, check_choice, check_whole

Fold = tuple[Array, Array]


@dataclass(frozen=True)
class Evaluation:
    """Test scores: accuracies from 0 to 1, or mean absolute errors.

    Attributes:
        scores: (folds, targets).
        baseline: The same for the training graphs' commonest class, or their mean.
        chosen: The kernel and C that each fold used.
        unconverged: How many of those fits ran out of steps, at that C or a smaller one.
        candidates: How many kernels were tried.
    """

    protocol: str
    metric: str
    scores: Array
    baseline: Array
    chosen: list[dict[str, Any]]
    unconverged: int
    candidates: int

    @property
    def mean(self) -> float:
        return float(self.scores.mean())

    @property
    def std(self) -> float:
        """The standard deviation over folds."""
        return float(self.scores.mean(axis=1).std())


def _nested_fold(problem: Problem, gram: Array, fold: Fold) -> Arrays:
    best, merit = problem.choose(gram, fold[0])
    tested = {key: value[-1:] for key, value in problem.score(gram, fold, best + 1).items()}
    return tested | {"merit": np.array([merit]), "C": problem.strengths[[best]]}


def _authors_fold(problem: Problem, gram: Array, fold: Fold) -> Arrays:
    return problem.score(gram, fold) | {"C": problem.strengths}


def _baseline(problem: Problem, fold: Fold) -> Array:
    train, test = (problem.targets[part] for part in fold)
    if problem.learner.classes:
        return np.mean(test == np.bincount(train).argmax(), keepdims=True)
    return np.abs(test - train.mean(axis=0)).mean(axis=0)


def evaluate(
    dataset: Dataset,
    search: Search | None = None,
    *,
    protocol: str = "nested",
    folds: int | None = None,
    repeats: int = 1,
) -> Evaluation:
    """Cross-validate a search.

    "nested" chooses the kernel and C inside each training fold. "authors" reports the candidate
    with the best mean test score, which is optimistic. With ``folds=None`` and one repeat, the
    data set's own folds are used if it has any; otherwise shuffled, stratified ones, ten by default.
    """
    check_choice("protocol", protocol, PROTOCOLS)
    check_whole("repeats", repeats, 1, 1000)
    search = search or (Search() if protocol == "nested" else Search.authors())
    dataset.require_targets()
    problem, _ = Problem.of(dataset.targets, str(dataset.task), len(dataset), search)
    cuts = list(dataset.folds)
    if folds is not None or repeats > 1 or not cuts:
        members, count = np.arange(len(dataset)), min(10, len(dataset)) if folds is None else folds
        cuts = [c for k in range(repeats) for c in problem.folds(members, count, search.seed + k)]
    if min(len(train) for train, _ in cuts) < 2:
        raise InputError(f"{len(dataset)} graphs are too few: each fold must train on two or more.")
    run_fold = _nested_fold if protocol == "nested" else _authors_fold

    def work(gram: Array) -> Arrays:
        results = list(executor().map(partial(run_fold, problem, gram), cuts))
        return {key: np.stack([result[key] for result in results]) for key in results[0]}

    key = [protocol, problem.identity(), cuts]
    candidates, results = zip(*try_candidates(dataset.graphs, search, work, key), strict=True)
    merit, values, strengths, converged = (
        np.concatenate([result[name] for result in results], axis=1)
        for name in ("merit", "values", "C", "converged")
    )
    if protocol == "authors":
        merit = np.tile(merit.mean(axis=0), (len(cuts), 1))
    picks = np.arange(len(cuts)), np.array([first_best(row) for row in merit])
    width = merit.shape[1] // len(candidates)
    return Evaluation(
        protocol,
        "accuracy" if problem.learner.classes else "mae",
        values[picks],
        np.array([_baseline(problem, fold) for fold in cuts]),
        [
            candidates[column // width].describe() | {"C": float(strength)}
            for column, strength in zip(picks[1], strengths[picks], strict=True)
        ],
        int(np.count_nonzero(~converged[picks])),
        len(candidates),
    )
