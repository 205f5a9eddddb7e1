"""Delimited text as people save it."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qgt_data.files.opening import File

_SPACED_WITH_DECIMAL_COMMA = re.compile(r"[^\s,]+\s+[^\s,]+\s+[-+]?\d+,\d+([eE][-+]?\d+)?")
_IDENTIFIER = re.compile(
    r"(.*[ _.-])?(id|name|index|idx|smiles|inchi|inchikey|file|filename)|cid|folder|graph|comment|"
    r"|unnamed: \d+"
)


class Row(NamedTuple):
    """A row's line number and its cells, stripped, without the empty ones at the end."""

    line: int
    cells: list[str]


def _separator(lines: Sequence[str]) -> str | None:
    sample = [text for line in lines[:1000] if (text := line.strip(" \n")) and text[0] not in "#%"]
    sample = [re.sub(r'"[^"]*"', "_", text) for text in sample]
    if any(map(_SPACED_WITH_DECIMAL_COMMA.fullmatch, sample)) and not any(";" in s for s in sample):
        return "\t" if all("\t" in text for text in sample[-3:]) else None
    for separator in ";\t|,":
        if 2 * sum(separator in text for text in sample) >= max(1, len(sample)):
            return separator
    return "," if any(re.search("[^\\d\\s],", text) for text in sample[-3:]) else None


def read_rows(file: File, lines: Iterable[str] | None = None) -> list[Row]:
    """The rows that are not empty, split at semicolons, tabs, bars, commas or else spaces."""
    lines = list(file.stream() if lines is None else lines)
    if lines and re.fullmatch(r'"?sep=."?', lines[0].strip(), re.IGNORECASE):
        lines[0] = ""
    separator = _separator(lines)
    if separator is None:
        lines = [line.replace("\t", " ").replace("\xa0", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator or " ", skipinitialspace=True)
    rows, line = [], 1
    try:
        for record in reader:
            if reader.line_num > line and "".join(lines[line - 1 : reader.line_num]).count('"') % 2:
                file.fail("a quotation mark is never closed.", line)
            cells = [unicodedata.normalize("NFC", cell).strip() for cell in record]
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
    if twice := [name for name in names if names.count(name) > 1]:
        file.fail(f"two columns are named {twice[0]!r}. Rename one.")
    return {
        name: [row.cells[k] if k < len(row.cells) else "" for row in rows]
        for k, name in enumerate(names)
    }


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
