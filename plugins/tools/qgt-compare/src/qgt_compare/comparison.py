"""Cross-validation of several models on the same folds."""

import inspect
import itertools
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from qgt_compare.fitting import Fit, run_fit
from qgt_compare.scores import METRICS, paired_interval
from qgt_core import (
    Array,
    CapabilityError,
    InputError,
    PluginError,
    Progress,
    package_versions,
    registry,
)
from qgt_core.cache import Arrays, content_key, current_cache, source_hash
from qgt_core.executors import resumable_map
from qgt_data import Dataset, k_folds

LEVEL = 0.95
_MOST_NODE_PAIRS_FOR_TEN_FOLDS = 100_000
_FEWEST_GRAPHS = 6
_EXAMPLES = 2
_LARGEST_EXAMPLE = 60

Folds = Sequence[tuple[Array, Array]]


@dataclass
class Row:
    """One model. ``difference`` and ``interval`` are its score minus the best classical one's."""

    model: str
    quantum: bool
    description: str
    mean: float
    std: float
    seconds: float
    scores: list[float]
    difference: float | None = None
    interval: tuple[float, float] | None = None


@dataclass
class Comparison:
    """The outcome of :func:`compare`.

    Attributes:
        rows: Best first.
        skipped: Why each other model has no row.
        predictions: For each model, an array for each fold's test graphs.
        attention: For each model that has it, an (n, n) matrix by index of graph.
    """

    dataset: Dataset
    metric: str
    folds: Folds
    settings: dict[str, Any]
    rows: list[Row] = field(default_factory=list)
    best_classical: str | None = None
    verdict: str = ""
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    predictions: dict[str, list[Array]] = field(default_factory=dict)
    attention: dict[str, dict[int, Array]] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """What ``qgt compare --json`` prints."""
        return {
            "data": self.dataset.name,
            "graphs": len(self.dataset),
            "task": self.dataset.task,
            "targets": self.dataset.target_names,
            "metric": self.metric,
            "higher_is_better": METRICS[self.metric].sign > 0,
            "folds": len(self.folds),
            "rows": [asdict(row) for row in self.rows],
            "best_classical": self.best_classical,
            "verdict": self.verdict,
            "skipped": self.skipped,
            "notes": self.notes,
            "settings": self.settings,
            "reading": self.dataset.options,
            "data_hash": self.dataset.content_hash,
        }


def _checked_metric(dataset: Dataset, metric: str | None) -> str:
    y = dataset.require_targets()
    if len(dataset) < _FEWEST_GRAPHS:
        raise InputError(f"A comparison needs {_FEWEST_GRAPHS} graphs or more, not {len(dataset)}.")
    if np.all(y == y[0]):
        raise InputError("Every graph has the same target, so there is nothing to learn.")
    if dataset.task == "classification" and len(np.unique(y)) == len(y):
        raise InputError("Every graph has a class of its own. Check --target and --task.")
    fitting = [name for name, known in METRICS.items() if known.task == dataset.task]
    if metric not in (None, *fitting):
        raise InputError(f"--metric must be {' or '.join(fitting)} for {dataset.task}.")
    return metric or fitting[0]


def _folds(dataset: Dataset, folds: int | None, repeats: int, seed: int) -> Folds:
    if repeats < 1:
        raise InputError(f"repeats must be 1 or more, not {repeats}.")
    if folds is None and repeats == 1 and dataset.folds[1:]:
        return dataset.folds
    small = sum(graph.n**2 for graph in dataset) <= _MOST_NODE_PAIRS_FOR_TEN_FOLDS
    count = min(10 if small else 5, len(dataset) // 2) if folds is None else folds
    labels = dataset.targets if dataset.task == "classification" else None
    cuts = (k_folds(len(dataset), count, seed=seed + k, labels=labels) for k in range(repeats))
    return list(itertools.chain.from_iterable(cuts))


def _models(names: Sequence[str] | None, result: Comparison) -> dict[str, Any]:
    """The classes to run. A model that was asked for by name must load."""
    _ = registry.listeners  # They may register models.
    models, task = {}, result.dataset.task
    if not names and "gtqc" not in registry.names("model"):
        result.skipped["gtqc or its two controls"] = 'Run pip install ".[gtqc]" in the qgt folder.'
    for name in names or registry.names("model"):
        try:
            model = registry.load("model", name)
        except PluginError as error:
            if names:
                raise
            result.skipped[name] = str(error)
            continue
        if not isinstance(getattr(model, "quantum", None), bool):
            result.skipped[name] = "It does not say whether it is quantum. Set its `quantum`."
        elif task in getattr(model, "tasks", (task,)):
            models[name] = model
        elif names:
            result.skipped[name] = f"It does no {task}."
    return models


def _examples(dataset: Dataset, test: Array) -> tuple[int, ...]:
    """Test graphs that are small enough to draw, of different classes where possible."""
    small = [k for k in test.tolist() if 2 <= dataset.graphs[k].n <= _LARGEST_EXAMPLE]
    small.sort(key=lambda k: abs(dataset.graphs[k].n - 14))
    first = {repr(dataset.require_targets()[k]): k for k in reversed(small)}
    return tuple(dict.fromkeys([*(k for k in small if k in first.values()), *small]))[:_EXAMPLES]


def _add_row(result: Comparison, name: str, model: Any, fits: list[Arrays], y: Array) -> None:
    scores = []
    for (train, test), fit in zip(result.folds, fits, strict=True):
        truth, guess = y[test], fit["predictions"]
        if y.ndim == 2:  # Several targets count equally, each in its own standard deviations.
            spread = np.where(np.ptp(y[train], axis=0) > 0, y[train].std(axis=0), 1)
            truth, guess = truth / spread, guess / spread
        scores.append(float(METRICS[result.metric].score(truth, guess)))
    description = (inspect.getdoc(model) or "").partition("\n")[0].replace("``", "")
    seconds = sum(float(fit["seconds"]) for fit in fits)
    mean, std = float(np.mean(scores)), float(np.std(scores, ddof=1))
    result.rows.append(Row(name, model.quantum, description, mean, std, seconds, scores))
    result.predictions[name] = [fit["predictions"] for fit in fits]
    drawn = {key.removeprefix("attention_"): matrix for key, matrix in fits[0].items()}
    if shown := {int(k): matrix for k, matrix in drawn.items() if k.isdigit()}:
        result.attention[name] = shown


def _model_notes(outcomes: dict[str, list[Arrays]]) -> list[str]:
    """Each kind of warning once, with its models. Those that differ only in numbers are alike."""
    kinds: dict[str, tuple[str, list[str]]] = {}
    for name, fits in outcomes.items():
        for note in (str(note) for fit in fits for note in fit.get("notes", ())):
            kinds.setdefault(re.sub(r"[\d,.]+", "", note), (note, []))[1].append(name)
    return [
        f"From {', '.join(dict.fromkeys(names))}, {len(names)} time(s), first as: {first}"
        for first, names in kinds.values()
    ]


def _judge(result: Comparison) -> None:
    """Sort the rows, pair each with the best classical one, and say what that shows."""
    sign = METRICS[result.metric].sign
    result.rows.sort(key=lambda row: (-round(sign * row.mean, 12), row.quantum))
    best = next((row for row in result.rows if not row.quantum), None)
    quantum = [row for row in result.rows if row.quantum]
    if best is None:
        result.verdict = "No classical model ran, so there is nothing to measure against."
        return
    share = float(np.mean([len(test) / len(train) for train, test in result.folds]))

    def interval(row: Row, level: float) -> tuple[float, float]:
        return paired_interval(np.subtract(row.scores, best.scores), share, level)

    result.best_classical = best.model
    for row in result.rows:
        if row is not best:
            row.difference, row.interval = row.mean - best.mean, interval(row, LEVEL)
    if not quantum:
        result.verdict = f"No quantum model ran. The best classical model is {best.model}."
        return
    # Trying several quantum models must not raise the chance of a false win.
    strict = 1 - (1 - LEVEL) / len(quantum)
    gains = {row.model: sign * np.array(interval(row, strict)) for row in quantum}
    against = f"the best classical model, {best.model},"
    if winners := [name for name, gain in gains.items() if gain.min() > 0]:
        finding = f"{' and '.join(winners)} beat {against} by more than the folds' noise"
    elif all(gain.max() < 0 for gain in gains.values()):
        finding = f"{against} beat every quantum model by more than the folds' noise"
    else:
        finding = (
            "there is no evidence that quantum features help: no quantum model beat "
            f"{against} by more than the folds' noise"
        )
    result.verdict = f"On this data, {finding}."


def _data_notes(dataset: Dataset, folds: Folds) -> list[str]:
    notes = list(dataset.notes)
    if folds is dataset.folds:
        notes.append("The folds are the ones that came with the data.")
    if repeated := len(dataset) - len(set(dataset.graphs)):
        notes.append(f"{repeated:,} graph(s) repeat another, so some test graphs are not new.")
    if len(dataset.target_names) > 1:
        notes.append("Errors are in standard deviations of each target, averaged over targets.")
    return notes


def compare(
    dataset: Dataset,
    models: Sequence[str] | None = None,
    *,
    folds: int | None = None,
    repeats: int = 1,
    metric: str | None = None,
    seed: int = 0,
    shuffle_labels: bool = False,
) -> Comparison:
    """Cross-validate the named models, or all that are installed, on the same folds.

    A model sees the test graphs only after it is fitted, and their targets never. Fits go
    through the current cache and executor.

    Args:
        folds: By default the data's own, else 10, or 5 for larger data; stratified by class.
        repeats: How many different cuts into folds to make.
        metric: A key of ``scores.METRICS``; by default "accuracy" or "mae".
        shuffle_labels: Deal the targets out at random, to see what chance looks like.
    """
    metric, y = _checked_metric(dataset, metric), dataset.require_targets()
    if shuffle_labels:
        y = np.random.default_rng([seed, 1]).permutation(y)
        dataset = replace(dataset, targets=y, notes=(*dataset.notes, "The targets were shuffled."))
    y = y.ravel() if y.size == len(y) else y
    cuts = _folds(dataset, folds, repeats, seed)
    settings = {"folds": folds, "repeats": repeats, "seed": seed, "shuffle_labels": shuffle_labels}
    result = Comparison(dataset, metric, cuts, settings, notes=_data_notes(dataset, cuts))
    classes, examples = _models(models, result), _examples(dataset, cuts[0][1])
    fits = [
        Fit(name, seed, train, test, () if k else examples)
        for name in classes
        for k, (train, test) in enumerate(cuts)
    ]
    code = [source_hash(part) for part in (run_fit, content_key, k_folds)]
    job = content_key(dataset.content_hash, dataset.task, code, package_versions())
    sources = {name: source_hash(model) for name, model in classes.items()}
    keys = [sources[fit.model] and content_key(job, sources[fit.model], fit) for fit in fits]
    run = partial(run_fit, dataset.graphs, y, str(dataset.task))
    outcomes: dict[str, list[Arrays]] = {name: [] for name in classes}
    with Progress("fits", len(fits)) as progress:
        for fit, key, outcome in zip(
            fits, keys, resumable_map(run, fits, "folds", keys), strict=True
        ):
            outcomes[fit.model].append(outcome)
            if "problem" in outcome:
                result.skipped.setdefault(fit.model, str(outcome["problem"]))
                current_cache().discard("folds", key or "")
            progress.advance(note=fit.model)
    for name, model in classes.items():
        if name not in result.skipped:
            _add_row(result, name, model, outcomes[name], y)
    if not result.rows:
        causes = " ".join(f"{name}: {why}" for name, why in result.skipped.items())
        raise CapabilityError(f"No model could run. {causes}")
    result.notes += _model_notes(outcomes)
    _judge(result)
    return result
