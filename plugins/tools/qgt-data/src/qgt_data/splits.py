"""Seeded, shuffled splits, stratified when class labels are given."""

from typing import NamedTuple

import numpy as np

from qgt_core import Array, InputError


class Split(NamedTuple):
    """Sorted indices of the three parts."""

    train: Array
    validation: Array
    test: Array


def _dealing_order(count: int, seed: int, labels: Array | None) -> Array:
    """A shuffle in which each class is contiguous, so that evenly spaced picks are stratified."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(count)
    if labels is None:
        return order
    classes, codes = np.unique(labels, return_inverse=True)
    return order[np.argsort(rng.permutation(len(classes))[codes[order]], kind="stable")]


def split(
    count: int,
    *,
    seed: int,
    labels: Array | None = None,
    validation: float = 0.1,
    test: float = 0.1,
) -> Split:
    """Split ``count`` items by fractions. A part with a positive fraction gets at least one."""
    if not (validation >= 0 and test >= 0 and validation + test < 1):
        raise InputError("The validation and test fractions must be 0 or more, and sum below 1.")
    sizes = [max(1, round(count * part)) if part else 0 for part in (test, validation)]
    if sum(sizes) >= count:
        raise InputError(f"{count} graph(s) are too few to hold out validation and test data.")
    rest, parts = _dealing_order(count, seed, labels), []
    for size in sizes:
        picks = ((np.arange(size) + 0.5) * len(rest) / max(size, 1)).astype(int)
        parts.append(np.sort(rest[picks]))
        rest = np.delete(rest, picks)
    return Split(np.sort(rest), parts[1], parts[0])


def k_folds(
    count: int, folds: int, *, seed: int, labels: Array | None = None
) -> list[tuple[Array, Array]]:
    """(train, test) indices of each fold. Every item is tested once."""
    if not 2 <= folds <= count:
        raise InputError(f"Cannot cut {count} graph(s) into {folds} folds.")
    fold_of = np.empty(count, dtype=int)
    fold_of[_dealing_order(count, seed, labels)] = np.arange(count) % folds
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(folds)]
