"""Seeded, shuffled splits: stratified when class labels are given, and keeping groups whole."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, InputError
from qgt_data.dataset import Split


def _dealing_order(count: int, seed: int, labels: Array | None) -> Array:
    """A shuffle in which each class is contiguous, so that evenly spaced picks are stratified."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(count)
    if labels is None:
        return order
    classes, codes = np.unique(labels, return_inverse=True)
    return order[np.argsort(rng.permutation(len(classes))[codes[order]], kind="stable")]


def _shared(groups: ArrayLike | None) -> Array | None:
    """Groups numbered from 0, or None if every item is alone."""
    if groups is None:
        return None
    distinct, codes = np.unique(groups, return_inverse=True)
    return codes if len(distinct) < len(codes) else None


def _deal_groups(groups: Array, shares: Sequence[float], seed: int, labels: Array | None) -> Array:
    """The part of each item. Groups go, largest first, where their class is most lacking."""
    sizes = np.bincount(groups)
    parts = [k for k, share in enumerate(shares) if share]
    if len(sizes) < len(parts):
        raise InputError(
            f"The graphs form {len(sizes)} group(s) that must stay together, such as copies or "
            f"scaffolds: too few for {len(parts)} parts. Use fewer folds, or more data."
        )
    codes = np.zeros(len(groups), int) if labels is None else np.unique_inverse(labels)[1]
    held: list[Counter[int]] = [Counter() for _ in sizes]
    for group, code in zip(groups.tolist(), codes.tolist(), strict=True):
        held[group][code] += 1
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")].tolist()
    filled: list[Counter[int]] = [Counter() for _ in shares]
    totals, part_of = [0] * len(shares), np.empty(len(sizes), int)
    for left, group in zip(range(len(order), 0, -1), order, strict=True):
        size, commonest = held[group].total(), max(sorted(held[group]), key=held[group].__getitem__)
        empty = [k for k in parts if not totals[k]]
        _, _, part = min(
            ((filled[k][commonest] + size / 2) / shares[k], totals[k] / shares[k], k)
            for k in (empty if len(empty) == left else parts)
        )
        part_of[group] = part
        totals[part] += size
        filled[part].update(held[group])
    return part_of[groups]


def check_fractions(validation: float, test: float) -> None:
    """Refuse fractions that leave nothing to train on."""
    if not (validation >= 0 and test >= 0 and validation + test < 1):
        raise InputError("The validation and test fractions must be 0 or more, and sum below 1.")


def split(
    count: int,
    *,
    seed: int,
    labels: Array | None = None,
    validation: float = 0.1,
    test: float = 0.1,
    groups: ArrayLike | None = None,
) -> Split:
    """Split ``count`` items by fractions. A part with a positive fraction gets at least one.

    Items with the same value in ``groups`` stay together.
    """
    check_fractions(validation, test)
    sizes = [max(1, round(count * part)) if part else 0 for part in (test, validation)]
    if sum(sizes) >= count:
        raise InputError(f"{count} graph(s) are too few to hold out validation and test data.")
    if (shared := _shared(groups)) is not None:
        part_of = _deal_groups(shared, (1 - validation - test, validation, test), seed, labels)
        return Split(*(np.flatnonzero(part_of == k) for k in range(3)))
    rest, parts = _dealing_order(count, seed, labels), []
    for size in sizes:
        picks = ((np.arange(size) + 0.5) * len(rest) / max(size, 1)).astype(int)
        parts.append(np.sort(rest[picks]))
        rest = np.delete(rest, picks)
    return Split(np.sort(rest), parts[1], parts[0])


def split_by_size(groups: Sequence[str], validation: float, test: float) -> Split:
    """OGB's rule for scaffolds: the largest groups train, so the rarest are tested.

    Among groups of one size, that whose first item is later goes first. Each goes to training if
    it fits there, else to validation if it fits there, else to the test part.
    """
    check_fractions(validation, test)
    _, first, codes, sizes = np.unique_all(groups)
    room = np.array([1 - validation - test, 1 - test]) * len(groups) + 1e-9
    part_of, totals = np.empty(len(sizes), int), [0, 0, 0]
    for group in np.lexsort((first, sizes))[::-1].tolist():
        size = sizes[group]
        if totals[0] + size <= room[0]:
            part = 0
        else:
            part = 1 if validation and (not test or sum(totals[:2]) + size <= room[1]) else 2
        part_of[group] = part
        totals[part] += size
    return Split(*(np.flatnonzero(part_of[codes] == k) for k in range(3)))


def k_folds(
    count: int,
    folds: int,
    *,
    seed: int,
    labels: Array | None = None,
    groups: ArrayLike | None = None,
) -> list[tuple[Array, Array]]:
    """(train, test) indices of each fold. Every item is tested once.

    Items with the same value in ``groups`` share a fold.
    """
    if not 2 <= folds <= count:
        raise InputError(f"Cannot cut {count} graph(s) into {folds} folds.")
    if (shared := _shared(groups)) is not None:
        fold_of = _deal_groups(shared, [1] * folds, seed, labels)
    else:
        fold_of = np.empty(count, dtype=int)
        fold_of[_dealing_order(count, seed, labels)] = np.arange(count) % folds
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(folds)]
