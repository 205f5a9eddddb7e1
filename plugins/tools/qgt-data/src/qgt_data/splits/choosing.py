"""What ``--split`` means: at random, by scaffold, by a column, or as the data came."""

import warnings

import numpy as np

from qgt_core import Array, InputError, QgtWarning
from qgt_data.chemistry.descriptions import scaffolds
from qgt_data.dataset import Dataset, Split
from qgt_data.files.tables import find_column
from qgt_data.graphs.colours import copies
from qgt_data.labels.parts import names_parts, split_of_column
from qgt_data.splits.dealing import k_folds, split, split_by_size

Folds = list[tuple[Array, Array]]


def strata(dataset: Dataset) -> Array | None:
    """The classes to spread evenly over the parts; of several, each item's rarest positive one."""
    values = np.concatenate(dataset.node_targets) if dataset.node_targets else dataset.targets
    if values is None or dataset.task != "classification":
        return None
    if values.ndim == 1:
        return values
    positive = values == 1
    rarest_first = positive[:, np.argsort(positive.sum(axis=0), kind="stable")]
    return np.where(positive.any(axis=1), rarest_first.argmax(axis=1), -1)


def _column(dataset: Dataset, how: str) -> tuple[str, list[str]]:
    if (name := find_column(how, dataset.rows.columns)) is None:
        known = ", ".join(map(repr, list(dataset.rows.columns)[-30:])) or "it has none"
        raise InputError(
            f"--split must be random, scaffold or a column of {dataset.name or 'the data'} "
            f"({known}), not {how!r}."
        )
    return name, dataset.column(name)


def _point_out_unused_column(dataset: Dataset, how: object) -> None:
    name = find_column("split", dataset.rows.columns)
    if name is not None and how in (None, "random", "scaffold"):
        message = f"The column {name!r} is not used. To follow it, pass --split {name}."
        warnings.warn(message, QgtWarning, stacklevel=3)


def _at_random(dataset: Dataset, items: Array, seed: int, validation: float, test: float) -> Split:
    labels = strata(dataset)
    groups = None if dataset.node_targets else copies([dataset.graphs[k] for k in items])
    if groups is not None and groups.max() + 1 < min(3, len(items)):
        message = "Nearly all graphs are copies of each other, so held-out ones are not new."
        warnings.warn(message, QgtWarning, stacklevel=4)
        groups = None
    parts = split(
        len(items),
        seed=seed,
        labels=None if labels is None else labels[items],
        validation=validation,
        test=test,
        groups=groups,
    )
    return Split(*(items[part] for part in parts))


def _own_splits(dataset: Dataset) -> list[Split]:
    if dataset.node_targets:
        return list(dataset.node_splits)
    if dataset.split is not None:
        return [dataset.split]
    return [Split(np.sort(train), train[:0], np.sort(test)) for train, test in dataset.folds]


def _of_nodes(dataset: Dataset, graphs: Split) -> Split:
    """The labelled nodes of each part's graphs."""
    owner = np.repeat(np.arange(len(dataset)), [graph.n for graph in dataset])
    return Split(*(np.flatnonzero(np.isin(owner, part) & dataset.has_target) for part in graphs))


def choose_split(
    dataset: Dataset,
    how: str | int | None = None,
    *,
    seed: int = 0,
    validation: float = 0.1,
    test: float = 0.1,
) -> Split:
    """The graphs, or for a node-level task the labelled nodes, that train, validate and test.

    Args:
        how: "random", which is stratified and keeps copies of a graph together; "scaffold"; a
            column that says train, valid or test; the number, from 0, of one of the data's own
            splits or folds; or None for the first of those, else "random".
        validation: The fraction that validates. A given split that has no such part gives this
            fraction of its training part.
        test: The fraction that tests, in a random or scaffold split.
    """
    own = _own_splits(dataset)
    _point_out_unused_column(dataset, how)
    if how == "random" or (how is None and not own):
        if not dataset.node_targets:
            return _at_random(dataset, np.arange(len(dataset)), seed, validation, test)
        if len(dataset) < 3:
            return _at_random(dataset, np.flatnonzero(dataset.has_target), seed, validation, test)
        parts = split(len(dataset), seed=seed, validation=validation, test=test)
        return _of_nodes(dataset, parts)
    if own and (how is None or str(how).isdecimal()):
        if (number := int(how or 0)) >= len(own):
            raise InputError(f"--split {how}: the data's own splits are 0 to {len(own) - 1}.")
        parts = own[number]
    elif dataset.node_splits and str(how).casefold() == "split":
        parts = own[0]
    else:
        if how == "scaffold":
            parts = split_by_size(scaffolds(dataset.graphs), validation, test)
        else:
            parts = split_of_column(
                *_column(dataset, str(how)), lambda k: f"Row {dataset.rows.kept[k] + 1}"
            )
        parts = _of_nodes(dataset, parts) if dataset.node_targets else parts
    if not len(parts.train) or (how == "scaffold" and test and not len(parts.test)):
        raise InputError(f"--split {how} leaves nothing to train or test on. Try --split random.")
    if validation and not len(parts.validation):
        return _at_random(dataset, parts.train, seed, validation, 0)._replace(test=parts.test)
    return parts


def choose_folds(
    dataset: Dataset, how: str | None = None, *, folds: int = 10, seed: int = 0
) -> Folds:
    """(train, test) indices for cross-validation, of graphs or of a node-level task's nodes.

    Args:
        how: "random", in which copies of a graph share a fold; "scaffold", in which molecules
            with one scaffold do; a column, whose equal values do, or which says train, valid and
            test and so gives one fold; or None for the data's own folds or splits, else "random".
            The validation part of a given split counts as training data.
        folds: How many to make, where the data does not say.
    """
    own, labels = _own_splits(dataset), strata(dataset)
    _point_out_unused_column(dataset, how)
    if dataset.node_targets and how in (None, "random") and not (how is None and own):
        items = np.flatnonzero(dataset.has_target)
        made = k_folds(
            len(items), folds, seed=seed, labels=None if labels is None else labels[items]
        )
        return [(items[train], items[test]) for train, test in made]
    if how is None and own:
        given = own
    elif dataset.node_targets or (
        how not in (None, "random", "scaffold") and names_parts(_column(dataset, str(how))[1])
    ):
        given = [choose_split(dataset, how, seed=seed, validation=0)]
    else:
        if how in (None, "random"):
            groups = copies(dataset.graphs)
        else:
            cells = (
                scaffolds(dataset.graphs) if how == "scaffold" else _column(dataset, str(how))[1]
            )
            groups = np.unique(cells, return_inverse=True)[1]
        if 2 <= (count := int(groups.max()) + 1) < folds <= len(dataset):
            message = f"The graphs form only {count} groups that stay together, so {count} folds."
            warnings.warn(message, QgtWarning, stacklevel=2)
            folds = count
        return k_folds(len(dataset), folds, seed=seed, labels=labels, groups=groups)
    return [(np.union1d(parts.train, parts.validation), parts.test) for parts in given]
