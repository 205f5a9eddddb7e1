"""From a table of numbers, or a column of words, to a task and its targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array, InputError
from qgt_data.dataset import Split, Task

MOST_NUMBERED_CLASSES = 10


class Targets(NamedTuple):
    """``values`` as ``Dataset.targets`` holds them, and which rows have any."""

    values: Array
    task: Task
    names: tuple[str, ...]
    known: Array


def one_class_column(values: Array, known: Array, names: tuple[str, ...]) -> Targets:
    """Unknown rows take a class that exists, so that they add none."""
    if known.any():
        values = np.where(known, values, values[np.argmax(known)])
    return Targets(values, "classification", names, known)


def targets_of_numbers(
    values: Array, task: str | None, names: tuple[str, ...], *, of_nodes: bool = False
) -> Targets:
    """``values`` is float64 (rows, len(names)), with NaN for an empty cell.

    Where nodes' classes count from 0 and no cell is empty, -1 stands for unknown.
    """
    known, seen = np.asarray(~np.isnan(values).all(axis=1)), np.unique(values[~np.isnan(values)])
    if len(names) > 1:
        binary = bool(np.isin(seen, (0, 1)).all())
        if task == "classification" and not binary:
            raise InputError(f"Several classes at once must be 0 or 1: {', '.join(names[:30])}.")
        if task is None and not binary and len(seen) == 2 and not np.any(seen % 1):
            raise InputError(
                f"The targets hold only {seen[0]:g} and {seen[1]:g}. Write classes as 0 and 1, or "
                "pass --task regression."
            )
        binary = binary and task != "regression"
        return Targets(values, "classification" if binary else "regression", names, known)
    whole = bool(np.all((seen % 1 == 0) & (np.abs(seen) < 2**53)))
    numbered = of_nodes and np.array_equal(seen[seen != -1], np.arange(np.sum(seen != -1)))
    said = numbered and names[0].casefold() in ("label", "labels", "class", "y")
    # Values such as -150 and -140, each seen once, are measurements that happen to be whole.
    codes = np.abs(seen).max(initial=0) <= MOST_NUMBERED_CLASSES or len(seen) < known.sum()
    if task is None and whole and (said or (codes and len(seen) <= MOST_NUMBERED_CLASSES)):
        task = "classification"
    if task != "classification":
        return Targets(values, "regression", names, known)
    if numbered and 0 in seen and known.all():
        known &= values[:, 0] != -1
    column = np.nan_to_num(values[:, 0])
    return one_class_column(column.astype(np.int64 if whole else str), known, names)


def targets_of_array(
    values: Array, task: str | None, names: Sequence[Any] | None, *, of_nodes: bool = False
) -> Targets:
    """Targets that were never text: shape (rows,) or (rows, k), of any type."""
    table = values.reshape(len(values), -1)
    width = table.shape[1]
    if names is None:
        names = ["y"] if width == 1 else [f"y{k + 1}" for k in range(width)]
    names = tuple(map(str, names))
    if table.dtype.kind == "b" and width == 1 and task != "regression":
        return one_class_column(table[:, 0], np.ones(len(table), bool), names)
    if table.dtype.kind in "OUS" and any(isinstance(cell, str | bytes) for cell in table.flat):
        if width > 1 or task == "regression":
            raise InputError("Words can be the classes of one target only. Give numbers.")
        known = np.array([cell is not None and cell == cell and cell != "" for cell in table.flat])
        return one_class_column(table[:, 0].astype(str), known, names)
    try:
        numbers = table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Targets must be numbers or words: {error}.") from None
    if np.isinf(numbers).any():
        raise InputError("Targets must be finite. Use NaN for an empty cell.")
    return targets_of_numbers(numbers, task, names, of_nodes=of_nodes)


def splits_of_masks(masks: Sequence[Array | None], known: Array) -> tuple[Split, ...]:
    """Training, validation and test masks of shape (nodes,), (splits, nodes) or (nodes, splits)."""
    n, tables = len(known), []
    for mask in masks:
        table = np.zeros((1, n), bool) if mask is None else np.atleast_2d(mask)
        table = table if table.shape[-1] == n else table.T
        if table.shape[1:] != (n,) or not table.size or not np.isin(table, (0, 1)).all():
            raise InputError(f"A mask must hold True or False for each of the {n:,} nodes.")
        tables.append(table.astype(bool))
    if len({len(table) for table in tables} - {1}) > 1:
        raise InputError(
            "The training, validation and test masks differ in their number of splits."
        )
    stacked = np.stack(np.broadcast_arrays(*tables), axis=1)
    for number, node in np.argwhere(stacked.sum(axis=1) > 1)[:1]:
        raise InputError(f"The masks of split {number} put node {node} in two parts.")
    return tuple(Split(*(np.flatnonzero(part & known) for part in parts)) for parts in stacked)
