"""Cross-validation: nested, or by the paper's protocol, which selects on the test folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import qgt_data
from qgt_core import Array, InputError
from qgt_core.cache import Arrays
from qgt_data import Dataset
from qgt_data.learning import score
from qgt_data.learning.kernel_search import KernelMachine, KernelSearch, first_best
from qgt_graphqntk.gram import executor
from qgt_graphqntk.learning.search import Search
from qgt_graphqntk.learning.trials import Matrix, try_candidates
from qgt_graphqntk.settings import PROTOCOLS, check_choice, check_whole

Fold = tuple[Array, Array]

_METRICS = ("roc_auc", "pr_auc", "balanced_accuracy", "accuracy", "mae", "rmse", "r2")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Test scores, fold by fold.

    Attributes:
        metric: What ``scores`` holds: "accuracy" for one column of classes, "roc_auc" for several
            and "mae" for values.
        scores: (folds, targets). NaN where a fold cannot be scored on a target.
        baseline: The same for the training graphs' class frequencies, or their mean.
        metrics, baseline_metrics: Every metric that applies, with a value for each fold.
        chosen: The kernel and C that each fold used.
        unconverged: How many of those fits ran out of steps, at that C or a smaller one.
        candidates: How many kernels were tried.
    """

    protocol: str
    metric: str
    scores: Array
    baseline: Array
    metrics: dict[str, Array]
    baseline_metrics: dict[str, Array]
    chosen: list[dict[str, Any]]
    unconverged: int
    candidates: int

    @property
    def mean(self) -> float:
        return float(np.ma.masked_invalid(self.scores).mean(axis=1).mean())

    @property
    def std(self) -> float:
        """The standard deviation over folds."""
        return float(np.ma.masked_invalid(self.scores).mean(axis=1).std())

    def __repr__(self) -> str:
        figures = f"{self.metric} {self.mean:.4g} +- {self.std:.2g}"
        return f"Evaluation({self.protocol}, {len(self.scores)} folds, {figures})"


def _run_fold(
    whole: KernelSearch,
    matrix: Matrix,
    protocols: Sequence[str],
    sample: int | None,
    fold: tuple[Fold, KernelSearch],
) -> Arrays:
    """For each protocol: the merit of each choice of C that it has, and the test predictions.

    Arrays have a first axis of length 1, or a row for each test graph.
    """
    (train, test), own = fold
    results, like_the_paper = dict[str, Any](), "authors" in protocols
    matrix = matrix.in_units_of(np.arange(len(whole.codes)) if like_the_paper else train)
    gram = matrix.part(train, train)
    rows = own.matrix_filter.rows(matrix.part(test, train), gram.diagonal())
    choice = own.choose_on_sample(gram, sample) if "nested" in protocols else None
    path = own.path(gram, choice.strength if choice and not like_the_paper else np.inf)
    scores = path.scores(rows)
    if choice:
        at = int(np.searchsorted(own.strengths, choice.strength)) if like_the_paper else -1
        fitted = KernelMachine(own.outputs, path.weights[at], path.biases[at], choice.calibration)
        codes, chances = fitted.decide(scores[at])
        results |= {"nested merit": [[choice.merit]], "nested C": [[choice.strength]]}
        results |= {"nested converged": [path.converged[[at]]], "nested codes": codes[:, None]}
        results |= {} if chances is None else {"nested chances": chances[:, None]}
    if like_the_paper:
        results |= {"authors merit": [own.merits(scores, whole.codes[test])]}
        results |= {"authors C": [own.strengths], "authors converged": [path.converged]}
        results |= {"authors codes": own.outputs.vote(scores).swapaxes(0, 1)}
    return {name: np.asarray(values) for name, values in results.items()}


def _unskilled(whole: KernelSearch, fold: Fold) -> tuple[Array, Array | None]:
    """The predictions and probabilities of a model that sees no graph."""
    train, count = whole.codes[fold[0]], len(fold[1])
    if whole.outputs.one_class_column:
        shares = np.bincount(train, minlength=len(whole.outputs.labels)) / len(train)
        return np.full(count, shares.argmax()), np.tile(shares, (count, 1))
    means = np.tile(np.ma.masked_invalid(train).mean(axis=0).filled(0), (count, 1))
    return (means > 0.5, means) if whole.outputs.classifies else (means, None)


def _scored(
    whole: KernelSearch, cuts: Sequence[Fold], answers: Sequence[tuple[Array, Array | None]]
) -> tuple[str, Array, dict[str, Array]]:
    """The main metric's name and (folds, targets) values, and every metric's values by fold."""
    outputs, folds = whole.outputs, []
    task = "classification" if outputs.classifies else "regression"
    for (_, test), (codes, chances) in zip(cuts, answers, strict=True):
        truth, guesses = outputs.as_given(whole.codes[test]), outputs.as_given(codes)
        folds.append(score(task, truth, guesses, chances, outputs.labels))
    known = [name for name in _METRICS if any(fold.get(name) is not None for fold in folds)]
    main = "mae" if task == "regression" else "accuracy"
    main = "roc_auc" if outputs.shape and "roc_auc" in known else main
    table = np.array([fold.get(f"{main}_by_target", [fold[main]]) for fold in folds], float)
    return main, table, {name: np.array([fold[name] for fold in folds], float) for name in known}


def _cuts(
    dataset: Dataset, split: str | None, folds: int | None, repeats: int, seed: int
) -> list[Fold]:
    check_whole("repeats", repeats, 1, 1000)
    if split is None and (folds is not None or repeats > 1):
        split = "random"
    count = min(10, len(dataset)) if folds is None else folds
    cuts = list(dataset.folds) if split is None else []
    for k in range(0 if cuts else repeats):
        cuts += qgt_data.choose_folds(dataset, split, folds=count, seed=seed + k)
    if min(len(train) for train, _ in cuts) < 2:
        raise InputError(f"{len(dataset)} graphs are too few: each fold must train on two or more.")
    return cuts


def evaluate_protocols(
    dataset: Dataset,
    search: Search,
    protocols: Sequence[str],
    folds: int | None = None,
    repeats: int = 1,
    split: str | None = None,
) -> list[Evaluation]:
    """:func:`evaluate` under several protocols, which share their kernels and fits.

    If "authors" is among them, all follow the paper in everything but the selection.
    """
    for protocol in protocols:
        check_choice("protocol", protocol, PROTOCOLS)
    if like_the_paper := "authors" in protocols:
        search = replace(search, by_accuracy=True)
    whole = search.of_targets(dataset.require_targets(), str(dataset.task), dataset.graphs)
    cuts = _cuts(dataset, split, folds, repeats, search.seed)
    inner = [whole.subset(train) for train, _ in cuts]

    def work(matrix: Matrix, numbers: list[int]) -> Arrays:
        run = partial(_run_fold, whole, matrix, protocols, search.sample)
        parts = list(executor().map(run, [(cuts[k], inner[k]) for k in numbers]))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    trainings = [np.arange(len(dataset)) if like_the_paper else train for train, _ in cuts]
    key = [protocols, whole.identity(), search.sample, cuts]
    tried = try_candidates(dataset.graphs, search, trainings, work, key)
    ends = np.cumsum([0, *(len(test) for _, test in cuts)])
    _, baseline, baseline_metrics = _scored(whole, cuts, [_unskilled(whole, fold) for fold in cuts])

    def summary(protocol: str) -> Evaluation:
        merits = np.stack([found[f"{protocol} merit"] for _, found in tried], axis=1)
        if protocol == "authors":  # One choice for all folds, by their mean test score.
            merits[:] = merits.mean(axis=0)
        answers, chosen, unconverged = [], [], 0
        for fold, table in enumerate(merits):
            best, at = divmod(first_best(table), table.shape[1])
            (candidate, found), rows = tried[best], slice(ends[fold], ends[fold + 1])
            chances = found.get(f"{protocol} chances")
            codes = found[f"{protocol} codes"][rows, at]
            answers.append((codes, None if chances is None else chances[rows, at]))
            chosen.append(candidate.describe() | {"C": float(found[f"{protocol} C"][fold, at])})
            unconverged += not found[f"{protocol} converged"][fold, at]
        metric, scores, metrics = _scored(whole, cuts, answers)
        baselines = {name: baseline_metrics[name] for name in metrics}
        about = chosen, unconverged, len(tried)
        return Evaluation(protocol, metric, scores, baseline, metrics, baselines, *about)

    return [summary(protocol) for protocol in protocols]


def evaluate(
    dataset: Any,
    search: Search | None = None,
    *,
    protocol: str = "nested",
    folds: int | None = None,
    repeats: int = 1,
    split: str | None = None,
) -> Evaluation:
    """Cross-validate a search.

    "nested" takes the kernel, C and all statistics from each fold's training graphs. "authors"
    reports the candidate with the best mean test score, which is optimistic. ``split`` is as in
    :func:`qgt_data.choose_folds`. By default the data set's own folds are used if it has any;
    otherwise ten random ones, in which copies of a graph stay together.
    """
    search = search or (Search.authors() if protocol == "authors" else Search())
    return evaluate_protocols(
        qgt_data.as_dataset(dataset), search, [protocol], folds, repeats, split
    )[0]
