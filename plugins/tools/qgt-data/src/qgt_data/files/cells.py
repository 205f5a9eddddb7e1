"""The numbers and categories in a table's cells."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from qgt_core import Array, InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", "-", "?"})

_OTHER_EXPONENT = re.compile(r"([-+]?\d*\.\d*|[-+]?\d+(?=[dD][-+]|\*))(?:[dD]|\*\^)([-+]?\d+)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3}(?!\d))")
_BOTH_MARKS = re.compile(r"[-+]?[1-9]\d{0,2}((\.\d{3})+,|(,\d{3})+\.)\d+")


def number(text: str) -> float:
    """The value of text with a decimal point, or NaN. Fortran's 1.5D+02 and 1.5*^2 are read."""
    if other := _OTHER_EXPONENT.fullmatch(text):
        text = f"{other[1]}e{other[2]}"
    try:
        return math.nan if "_" in text else float(text.replace("\u2212", "-"))
    except ValueError:
        return math.nan


def is_number(text: str) -> bool:
    """Whether the text is a finite number, with a decimal point or comma."""
    return math.isfinite(number(text.replace(",", ".")))


def numbers(cells: Sequence[str], place: Callable[[int], str], decimal: str | None) -> Array:
    """A column as float64, with NaN for what is no number. Ambiguous commas are refused."""
    joined = "".join(cells)
    if "\xa0" in joined or "\u202f" in joined:
        cells = [_THOUSANDS_SPACE.sub("", cell) for cell in cells]
    if decimal is None and "," in joined and "." in joined:
        # 1.200,75 or 1,200.75 shows which mark is which.
        both = [cell for cell in cells if _BOTH_MARKS.fullmatch(cell)]
        marks = {"comma" if cell.rfind(",") > cell.rfind(".") else "point" for cell in both}
        decimal = marks.pop() if len(marks) == 1 else None
    if decimal is None and "," in joined:
        commas = [
            k for k, cell in enumerate(cells) if "," in cell and is_number(cell.replace(".", ""))
        ]
        points = any("." in cell and is_number(cell.replace(",", "")) for cell in cells)
        if commas and (points or all(_THOUSANDS.fullmatch(cells[k]) for k in commas)):
            raise InputError(
                f"{place(commas[0])}: the comma in {cells[commas[0]]!r} may be a decimal mark or "
                "separate thousands. Pass --decimal comma or --decimal point."
            )
        cells = [cell.replace(",", ".") for cell in cells]
    elif decimal is not None:
        mark, group = ".," if decimal == "point" else ",."
        grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{mark}]\d*)?")
        cells = [cell.replace(group, "" if grouped.fullmatch(cell) else "?") for cell in cells]
        cells = [cell.replace(",", ".") for cell in cells]
    elif "_" not in joined:
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError:
            pass
    return np.array([number(cell) for cell in cells], dtype=np.float64)


def categories(cells: Sequence[str]) -> Array:
    """Labels as int64 if all are whole numbers, otherwise as text."""
    try:
        return np.array(cells, dtype=np.int64)
    except (ValueError, OverflowError):
        return np.array(cells, dtype=str)
