"""The splits on which every model is fitted and scored."""

import warnings
from typing import NamedTuple

import numpy as np

from qgt_core import InputError, QgtWarning
from qgt_data import Dataset, Split, choose_folds, choose_split, copies

_MOST_NODE_PAIRS_FOR_TEN_FOLDS = 100_000
_RANDOM_NODE_SPLITS = 5


class Plan(NamedTuple):
    """The splits, the models' seed on each, and what the user should know about them."""

    splits: list[Split]
    seeds: list[int]
    notes: list[str]


def _node_splits(dataset: Dataset, how: str | None, count: int | None, seed: int) -> list[Split]:
    if how is None and (own := len(dataset.node_splits)):
        return [choose_split(dataset, k, seed=seed) for k in range(min(count or own, own))]
    if how not in (None, "random"):
        return [choose_split(dataset, how, seed=seed)]
    seeds = range(seed, seed + (count or _RANDOM_NODE_SPLITS))
    return [choose_split(dataset, "random", seed=k, validation=0.2, test=0.2) for k in seeds]


def _graph_folds(dataset: Dataset, how: str | None, count: int | None, seed: int) -> list[Split]:
    small = sum(graph.n**2 for graph in dataset) <= _MOST_NODE_PAIRS_FOR_TEN_FOLDS
    count = min(10 if small else 5, len(dataset) // 2) if count is None else count
    folds = choose_folds(dataset, how, folds=count, seed=seed)
    return [Split(train, train[:0], test) for train, test in folds]


def _notes(dataset: Dataset, how: str | None, splits: list[Split]) -> list[str]:
    own = how is None and (dataset.folds or dataset.split or dataset.node_splits)
    notes = ["The folds are the ones that came with the data."] if own else []
    if how == "scaffold":
        notes.append("Molecules with one scaffold share a fold.")
    if dataset.node_targets:
        return notes
    if len(splits) == 1:
        notes.append("There is one split. Models get its training and validation graphs.")
    groups = copies(dataset.graphs)
    if known := sum(np.isin(groups[s.test], groups[s.train]).sum() for s in splits):
        notes.append(f"In this split, {known:,} test graph(s) have a copy in training.")
    elif repeated := len(groups) - 1 - groups.max():
        notes.append(f"{repeated:,} graph(s) repeat another. Copies share a fold.")
    return notes


def plan_folds(
    dataset: Dataset, how: str | None, folds: int | None, repeats: int, seed: int
) -> Plan:
    """Each repeat cuts the data anew; where the cut is fixed, only the models' seed changes."""
    if repeats < 1 or (folds is not None and folds < 1):
        raise InputError("The numbers of folds and of repeats must be 1 or more.")
    if how is None and not dataset.node_targets and (dataset.split or dataset.folds):
        recut = folds is not None or (repeats > 1 and len(dataset.folds) > 1)
        how = "random" if recut else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", QgtWarning)
        if dataset.node_targets:
            cuts = [_node_splits(dataset, how, folds, seed)] * repeats
        else:
            cuts = [_graph_folds(dataset, how, folds, seed + k) for k in range(repeats)]
    warned = dict.fromkeys(str(w.message) for w in caught if issubclass(w.category, QgtWarning))
    seeds = [(seed + k) % 2**32 for k, cut in enumerate(cuts) for _ in cut]
    splits = [split for cut in cuts for split in cut]
    return Plan(splits, seeds, [*warned, *_notes(dataset, how, cuts[0])])
