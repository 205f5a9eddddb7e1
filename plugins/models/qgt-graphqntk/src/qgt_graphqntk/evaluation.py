"""Cross-validation: nested, or by the paper's protocol, which selects on the test folds."""

from collections.abc import Sequence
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


def _run_fold(problem: Problem, gram: Array, protocols: Sequence[str], fold: Fold) -> Arrays:
    """Test scores for each C and, for each protocol, the merit by which it would choose."""
    found, most = {}, None
    if "nested" in protocols:
        found["nested"] = problem.merits(gram, fold[0])
        if "authors" not in protocols:  # No larger C can be chosen, and those are the slow ones.
            most = first_best(found["nested"]) + 1
    tested = problem.score(gram, fold, most)
    columns = np.minimum(np.arange(len(problem.strengths)), len(tested["merit"]) - 1)
    found |= {name: values[columns] for name, values in tested.items()}
    return found | {"authors": found["merit"]}


def _baseline(problem: Problem, fold: Fold) -> Array:
    train, test = (problem.targets[part] for part in fold)
    if problem.learner.classes:
        return np.mean(test == np.bincount(train).argmax(), keepdims=True)
    return np.abs(test - train.mean(axis=0)).mean(axis=0)


def _cuts(dataset: Dataset, problem: Problem, folds: int | None, repeats: int) -> list[Fold]:
    check_whole("repeats", repeats, 1, 1000)
    cuts, seed = list(dataset.folds), problem.learner.seed
    if folds is not None or repeats > 1 or not cuts:
        members, count = np.arange(len(dataset)), min(10, len(dataset)) if folds is None else folds
        cuts = [cut for k in range(repeats) for cut in problem.folds(members, count, seed + k)]
    if min(len(train) for train, _ in cuts) < 2:
        raise InputError(f"{len(dataset)} graphs are too few: each fold must train on two or more.")
    return cuts


def evaluate_protocols(
    dataset: Dataset,
    search: Search,
    protocols: Sequence[str],
    folds: int | None = None,
    repeats: int = 1,
) -> list[Evaluation]:
    """:func:`evaluate` under several protocols, which share their kernels and fits."""
    for protocol in protocols:
        check_choice("protocol", protocol, PROTOCOLS)
    problem, _ = Problem.of(dataset.require_targets(), str(dataset.task), len(dataset), search)
    cuts = _cuts(dataset, problem, folds, repeats)

    def work(gram: Array) -> Arrays:
        results = list(executor().map(partial(_run_fold, problem, gram, protocols), cuts))
        return {key: np.stack([result[key] for result in results]) for key in results[0]}

    key = [protocols, problem.identity(), cuts]
    candidates, results = zip(*try_candidates(dataset.graphs, search, work, key), strict=True)

    def joined(name: str) -> Array:
        return np.concatenate([result[name] for result in results], axis=1)

    def summary(protocol: str) -> Evaluation:
        merit = joined(protocol)
        if protocol == "authors":
            merit = np.tile(merit.mean(axis=0), (len(cuts), 1))
        picks = np.arange(len(cuts)), np.array([first_best(row) for row in merit])
        chosen = zip(*np.divmod(picks[1], len(problem.strengths)), strict=True)
        return Evaluation(
            protocol,
            "accuracy" if problem.learner.classes else "mae",
            joined("values")[picks],
            np.array([_baseline(problem, fold) for fold in cuts]),
            [candidates[k].describe() | {"C": float(problem.strengths[c])} for k, c in chosen],
            int(np.count_nonzero(~joined("converged")[picks])),
            len(candidates),
        )

    return [summary(protocol) for protocol in protocols]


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
    data set's own folds are used if it has any; otherwise shuffled, stratified ones (ten).
    """
    search = search or (Search.authors() if protocol == "authors" else Search())
    return evaluate_protocols(dataset, search, [protocol], folds, repeats)[0]
