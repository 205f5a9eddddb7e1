"""Columns that say which rows train, validate and test."""

from collections.abc import Callable, Sequence

import numpy as np

from qgt_core import InputError
from qgt_data.dataset import Split

PART_OF = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("valid", "validation", "val", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}


def names_parts(cells: Sequence[str]) -> bool:
    """Whether a column holds words such as train and test."""
    return {0, 2} <= {PART_OF.get(cell.casefold()) for cell in set(cells)}


def split_of_column(
    name: str, cells: Sequence[str], place: Callable[[int], str], *, may_be_empty: bool = False
) -> Split:
    """The rows that a column puts in each part."""
    for k, cell in enumerate(cells):
        if cell.casefold() not in PART_OF and (cell or not may_be_empty):
            raise InputError(
                f"{place(k)}: {name!r} must be train, valid or test, not {cell[:60]!r}."
            )
    parts = np.array([PART_OF.get(cell.casefold(), -1) for cell in cells])
    return Split(*(np.flatnonzero(parts == k) for k in range(3)))
