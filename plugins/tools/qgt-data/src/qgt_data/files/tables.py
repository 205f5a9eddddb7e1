"""Delimited text as people save it."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qgt_core.runs.resources import require_memory
from qgt_data.files.opening import File

_SPACED_WITH_DECIMAL_COMMA = re.compile(r"[^\s,]+\s+[^\s,]+\s+[-+]?\d+,\d+([eE][-+]?\d+)?")
_CELLS_THAT_ALWAYS_FIT = 10**7
_BYTES_PER_CELL = 16
_IDENTIFIER = re.compile(
    r"(.*[ _.-])?(id|name|index|idx|smiles|inchi|inchikey|file|filename)|cid|folder|graph|"
    r"|unnamed: \d+"
)


class Row(NamedTuple):
    """A row's line number and its cells, stripped, without the empty ones at the end."""

    line: int
    cells: list[str]


def _separator(file: File, lines: Sequence[str]) -> str | None:
    """The mark that cuts the most lines into equally many cells, or None for spaces."""
    name = file.name.lower()
    sample = [text for line in lines[:1000] if (text := line.strip(" \n")) and text[0] not in "#%"]
    sample = [re.sub(r'"[^"]*"', "_", text) for text in sample]
    if name.endswith(".ncol") or not sample:
        return None
    if any(map(_SPACED_WITH_DECIMAL_COMMA.fullmatch, sample)) and not any(";" in s for s in sample):
        return "\t" if all("\t" in text for text in sample[-3:]) else None
    counts = {mark: Counter(filter(None, (s.count(mark) for s in sample))) for mark in ";\t,|"}
    best = max(counts, key=lambda mark: max(counts[mark].values(), default=0))
    if 2 * counts[best].total() >= len(sample):
        return best
    return "," if any(re.search("[^\\d\\s],", text) for text in sample[-3:]) else None


def require_cells(rows: int, columns: int, where: str) -> None:
    """Refuse a table whose cells, even if mostly empty, would not fit in memory."""
    if rows * columns > _CELLS_THAT_ALWAYS_FIT:
        what = f"The table of {columns:,} columns at {where}"
        require_memory(rows * columns * _BYTES_PER_CELL, what, "Leave out columns or rows.")


def read_rows(file: File, lines: Iterable[str] | None = None, *, header: str = "") -> list[Row]:
    """The rows that are not empty, split at semicolons, tabs, bars, commas or else spaces.

    Where the ``header`` line is known, it alone shows which.
    """
    lines = list(file.stream() if lines is None else lines)
    if lines and re.fullmatch(r'"?sep=."?', lines[0].strip(), re.IGNORECASE):
        lines[0] = ""
    separator = _separator(file, [header] if header else lines)
    if separator is None:
        lines = [line.replace("\t", " ").replace("\xa0", " ").strip() for line in lines]
    if not all(map(str.isascii, lines)):
        lines = [unicodedata.normalize("NFC", line) for line in lines]
    reader = csv.reader(lines, delimiter=separator or " ", skipinitialspace=True)
    rows, line = [], 1
    try:
        for record in reader:
            if reader.line_num > line and "".join(lines[line - 1 : reader.line_num]).count('"') % 2:
                file.fail("a quotation mark is never closed.", line)
            cells = list(map(str.strip, record))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        file.fail(f"this is no table ({error}).", line)
    if rows and not any(row.cells[0] for row in rows):
        margin = min(next(k for k, cell in enumerate(row.cells) if cell) for row in rows)
        rows = [Row(row.line, row.cells[margin:]) for row in rows]
    return rows


def columns_under(file: File, header: Sequence[str], rows: Sequence[Row]) -> dict[str, list[str]]:
    """The cells under each heading. A row may be short, as its last cells may be empty."""
    for row in rows:
        if len(row.cells) > len(header):
            file.fail(
                f"{len(row.cells)} cells, but the header has {len(header)}. Name every column, "
                "and quote cells that contain the separator.",
                row.line,
            )
    names = [name or f"column {k + 1} index" for k, name in enumerate(header)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        file.fail(f"two columns are named {twice[0]!r}. Rename one.")
    require_cells(len(rows), len(names), file.shown)
    filled = itertools.zip_longest(names, *(row.cells for row in rows), fillvalue="")
    return {name: cells for name, *cells in filled}


def find_column(wanted: str, names: Iterable[str]) -> str | None:
    """The column of that name; failing that, the only one that differs in case or spacing."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_-]+", "", name.casefold())

    names = list(names)
    close = [name for name in names if plain(name) == plain(wanted)]
    return wanted if wanted in names else close[0] if len(close) == 1 else None


def is_identifier(name: str) -> bool:
    """Whether a column's name says that it identifies rows, and so is nothing to learn."""
    return _IDENTIFIER.fullmatch(name.casefold()) is not None
