"""Cross-validation of several models on the same folds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qgt_compare.folds import Plan, plan_folds
from qgt_compare.results import Comparison, Row, summarised
from qgt_compare.running.entrants import Entrant, find_entrants
from qgt_compare.running.fitting import Data, Fit, predictions_in, run_fit
from qgt_compare.scores import Scorer, checked_metric
from qgt_compare.verdict import interval_rule, judge
from qgt_core import Array, Backend, CapabilityError, InputError, Progress, get_backend
from qgt_core.cache import Arrays, content_key, current_cache, source_hash
from qgt_core.executors import resumable_map
from qgt_data import Dataset, Split, Task, as_dataset
from qgt_data.learning import Predictions, all_targets, positive_class

_FEWEST_ROWS = 6
_EXAMPLES = 2
_LARGEST_EXAMPLE = 60


def _check_targets(dataset: Dataset) -> None:
    if dataset.node_targets is not None and len(dataset) > 1:
        raise InputError(f"A comparison on nodes takes one graph, not {len(dataset):,}.")
    y, what = all_targets(dataset)[dataset.has_target], "node" if dataset.node_targets else "graph"
    if len(y) < _FEWEST_ROWS:
        raise InputError(f"A comparison needs {_FEWEST_ROWS} {what}s or more, not {len(y)}.")
    if np.all(y == y[0]):
        raise InputError(f"Every {what} has the same target, so there is nothing to learn.")
    if dataset.task == "classification" and y.ndim == 1 and len(np.unique(y)) == len(y):
        raise InputError(f"Every {what} has a class of its own. Check --target and --task.")


def _shuffled(dataset: Dataset, seed: int) -> Dataset:
    y, rows = all_targets(dataset).copy(), np.flatnonzero(dataset.has_target)
    y[rows] = np.random.default_rng([seed, 1]).permutation(y[rows])
    changed: dict[str, Any] = {"node_targets": (y,)} if dataset.node_targets else {"targets": y}
    return replace(dataset, **changed, notes=(*dataset.notes, "The targets were shuffled."))


def _examples(data: Data, test: Array) -> tuple[int, ...]:
    """Test graphs that are small enough to draw, of different classes where possible."""
    small = [k for k in test.tolist() if 2 <= data.graphs[k].n <= _LARGEST_EXAMPLE]
    small.sort(key=lambda k: abs(data.graphs[k].n - 14))
    first = set({repr(data.y[k]): k for k in reversed(small)}.values())
    return tuple(dict.fromkeys([*(k for k in small if k in first), *small]))[:_EXAMPLES]


def _fits(data: Data, entrants: Sequence[Entrant], plan: Plan) -> list[Fit]:
    """Attention is recorded in the first fold, unless that would send more work to a device."""
    examples = () if data.per_node else _examples(data, plan.splits[0].test)
    return [
        Fit(entrant, seed, split, examples if entrant.local and not k else ())
        for entrant in entrants
        for k, (split, seed) in enumerate(zip(plan.splits, plan.seeds, strict=True))
    ]


def _run_fits(
    dataset: Dataset, data: Data, fits: Sequence[Fit], skipped: dict[str, str]
) -> dict[str, list[Arrays]]:
    """The outcomes of each model that finished every fold. The others join ``skipped``."""
    job = content_key(dataset.content_hash, data.task, source_hash(run_fit), source_hash(Split))
    sources = {name: own.key() for name, own in {f.entrant.name: f.entrant for f in fits}.items()}
    keys = [(source := sources[f.entrant.name]) and content_key(job, source, f[1:]) for f in fits]
    finished = resumable_map(partial(run_fit, data), fits, "folds", keys)
    outcomes: dict[str, list[Arrays]] = {name: [] for name in sources}
    with Progress("fits", len(fits)) as progress:
        for fit, key, outcome in zip(fits, keys, finished, strict=True):
            outcomes[fit.entrant.name].append(outcome)
            if "problem" in outcome:
                skipped.setdefault(fit.entrant.name, str(outcome["problem"]))
                current_cache().discard("folds", key or "")
            progress.advance(note=fit.entrant.name)
    if outcomes.keys() <= skipped.keys():
        causes = " ".join(f"{name}: {why}" for name, why in skipped.items())
        raise CapabilityError(f"No model could run. {causes}")
    return {name: own for name, own in outcomes.items() if name not in skipped}


def _chances(found: Predictions) -> Array:
    """One probability for each prediction; see ``Comparison.probabilities``."""
    chances = np.asarray(found.probabilities)
    if found.classes is None:
        return chances
    shown = positive_class(found.classes) if len(found.classes) == 2 else found.values[:, None]
    return (chances * (found.classes == shown)).sum(axis=1)


def _add_row(result: Comparison, entrant: Entrant, fits: list[Arrays], scorer: Scorer) -> None:
    name, found = entrant.name, [predictions_in(fit) for fit in fits]
    by_fold = [scorer.scores(fold, own) for fold, own in enumerate(found)]
    defined = {key: [v for own in by_fold if (v := own[key]) is not None] for key in by_fold[0]}
    means = {key: float(np.mean(values)) if values else None for key, values in defined.items()}
    scores = [own[result.metric] or 0.0 for own in by_fold]
    seconds, cpu_seconds = np.sum([fit["seconds"] for fit in fits], axis=0).tolist()
    mean, std = float(np.mean(scores)), float(np.std(scores, ddof=1)) if scores[1:] else None
    row = Row(name, entrant.quantum, entrant.description, mean, std, seconds, scores)
    result.rows.append(replace(row, metrics=means, cpu_seconds=cpu_seconds))
    result.predictions[name] = [own.values for own in found]
    if all(own.probabilities is not None for own in found):
        result.probabilities[name] = [_chances(own) for own in found]
    drawn = {key.removeprefix("attention_"): matrix for key, matrix in fits[0].items()}
    if shown := {int(k): matrix for k, matrix in drawn.items() if k.isdigit()}:
        result.attention[name] = shown


def _scoring_notes(data: Data, metric: str, unranked: list[str], left_out: int) -> list[str]:
    notes = []
    if data.y.ndim == 2:
        unit = " Errors are in each one's standard deviations." * (data.task == "regression")
        notes.append(f"Scores are means over {data.y.shape[1]} targets.{unit}")
    if unranked and data.task == "classification":
        names = ", ".join(unranked)
        notes.append(f"Without probabilities, the AUCs of {names} come from predicted classes.")
    if left_out:
        notes.append(f"Left out {left_out} fold(s) whose test targets give no {metric}.")
    return notes


def _option_notes(entrants: Sequence[Entrant], shared: dict[str, Any]) -> list[str]:
    return [
        f"{entrant.name} takes no --{key}, and ran without it."
        for key, value in shared.items()
        for entrant in entrants
        if value is not None and entrant.quantum and key not in entrant.options
    ]


def compare(
    dataset: Any,
    models: Sequence[str] | None = None,
    *,
    y: Any = None,
    task: Task | None = None,
    split: str | None = None,
    folds: int | None = None,
    repeats: int = 1,
    metric: str | None = None,
    seed: int = 0,
    shuffle_labels: bool = False,
    backend: Backend = None,
    shots: int | None = None,
) -> Comparison:
    """Cross-validate the named models and kernels, or all that suit the data, on the same folds.

    A model sees the test graphs only after it is fitted, and their targets never. Fits go
    through the current cache and executor.

    Args:
        dataset: A Dataset; or with ``y`` and ``task``, anything that ``as_dataset`` takes, such
            as a PyG or DGL data set or a list of NetworkX graphs.
        models: Names, each with any options as "name:key=value:key=value".
        split: "random" or "scaffold" folds, or the column that holds one split. By default the
            data's own folds, else random ones.
        folds: By default 10, or 5 for larger data; stratified by class.
        repeats: How many different cuts into folds to make; on a fixed split, how many seeds.
        metric: A key of ``scores.METRICS``. By default "mae" for values, "roc-auc" for two
            classes where every model gives probabilities, and otherwise "balanced-accuracy".
        shuffle_labels: Deal the targets out at random, to see what chance looks like.
        backend, shots: For each quantum model that takes them.
    """
    if not isinstance(dataset, Dataset) or y is not None or task is not None:
        dataset = as_dataset(dataset, y, task)
    _check_targets(dataset)
    assert dataset.task is not None
    task, metric = dataset.task, checked_metric(metric, dataset.task)
    dataset = _shuffled(dataset, seed) if shuffle_labels else dataset
    y, per_node = all_targets(dataset), dataset.node_targets is not None
    data = Data(dataset.graphs, y.ravel() if y.size == len(y) else y, task, per_node)
    evolver = get_backend(backend) if isinstance(backend, str) else backend
    shared = {"backend": evolver, "shots": shots}
    names = [models] if isinstance(models, str) else models
    entrants, skipped = find_entrants(names, dataset, shared)
    plan = plan_folds(dataset, split, folds, repeats, seed)
    scorer = Scorer(task, data.y, plan.splits)
    if metric is not None and not scorer.defined_folds(metric):
        raise InputError(f"No fold has test targets that give {metric}. Choose another --metric.")
    outcomes = _run_fits(dataset, data, _fits(data, entrants, plan), skipped)

    unranked = [name for name, own in outcomes.items() if "probabilities" not in own[0]]
    metric = metric or scorer.default_metric(probabilities=not unranked)
    kept = scorer.defined_folds(metric)
    scorer = replace(scorer, splits=[plan.splits[k] for k in kept])
    outcomes = {name: [own[k] for k in kept] for name, own in outcomes.items()}

    settings = {"folds": folds, "repeats": repeats, "seed": seed, "shuffle_labels": shuffle_labels}
    given = {"split": split, "backend": evolver and evolver.name, "shots": shots}
    cuts = [(np.union1d(own.train, own.validation), own.test) for own in scorer.splits]
    result = Comparison(dataset, metric, cuts, settings | given, skipped=skipped)
    for entrant in entrants:
        if entrant.name in outcomes:
            _add_row(result, entrant, outcomes[entrant.name], scorer)
    warned = [(name, str(n)) for name, own in outcomes.items() for fit in own for n in fit["notes"]]
    result.notes = [
        *summarised(("", note) for note in dataset.notes),
        *plan.notes,
        *_scoring_notes(data, metric, unranked, len(plan.splits) - len(kept)),
        *_option_notes(entrants, shared),
        *summarised(warned),
    ]
    found = {name: [predictions_in(fit) for fit in own] for name, own in outcomes.items()}
    judge(result, entrants, interval_rule(scorer, metric, found))
    return result
