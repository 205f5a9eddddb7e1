"""XYZ, extended XYZ and QM9's own layout, with any number of frames."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array, Graph, InputError
from qgt_data.chemistry.elements import ATOMIC_NUMBERS
from qgt_data.files.cells import is_number, number
from qgt_data.files.opening import File, open_files
from qgt_data.files.tables import find_column, is_identifier
from qgt_data.readers.molecules.comments import (
    QM9_COMMENT,
    QM9_TARGETS,
    comment_columns,
    in_lower_case,
)
from qgt_data.readers.reading import ANGSTROM_PER_UNIT, Reading
from qgt_data.readers.records import Reader, Records, changed

_ATOM = np.dtype([("symbol", "S8"), ("position", float, 3)])
_LAYOUT = re.compile(r'properties\s*=\s*"?(\w+:[\w:.-]*)')
_PLAIN = "species:S:1:pos:R:3"
_NO_TARGET = re.compile(r"charge|spin|multiplicity|time|step|frame|i|value\d+")
_LINES_AT_ONCE = 50_000
_QM9_FOOTER_LINES = 3


class Frame(NamedTuple):
    """Atomic numbers (n,), positions (n, 3) in Angstrom, and the comment's key=value pairs."""

    numbers: Array
    positions: Array
    info: dict[str, Any]


class _Text(NamedTuple):
    line: int
    comment: str
    layout: str
    atoms: list[str]


def _split_frames(file: File, records: Records) -> Iterator[_Text]:
    stream, line, title, found = file.stream(), 0, None, False
    for text in stream:
        line += 1
        if not (count := text.strip(' \t\n\xa0,;"')):
            continue
        if not (count.isdecimal() and len(count) < 10 and int(count)):
            if found or sum(map(is_number, count.split()[1:4])) == 3:
                file.fail(
                    f"expected the number of atoms that follow, not {count[:60]!r}. "
                    "Check the count above the atoms.",
                    line,
                )
            title = title or line
            continue
        found, n, comment = True, int(count), next(stream, "")
        if len(atoms := list(itertools.islice(stream, n))) < n:
            file.fail(
                f"{n} atoms are announced, but {len(atoms)} follow the comment line, which must "
                "be there even if it is empty.",
                line,
            )
        footer = []
        if "gdb" in comment and QM9_COMMENT.fullmatch(comment):
            footer = list(itertools.islice(stream, _QM9_FOOTER_LINES))
            if footer and not footer[-1].startswith("InChI="):
                file.fail(
                    "QM9's atoms are followed by frequencies, SMILES and InChI.", line + n + 2
                )
            comment = " ".join([comment.strip(), *"".join(footer[1:2]).split()[:1]])
            records.targets = QM9_TARGETS
        layout = _LAYOUT.search(comment.lower())
        yield _Text(line, comment, layout[1] if layout else _PLAIN, atoms)
        line += 1 + n + len(footer)
    if title:
        records.warn(f"Took {file.place(title)} as a title.")


def _columns(file: File, frame: _Text) -> tuple[int, ...]:
    """Where the element and the coordinates are, by the frame's Properties."""
    parts = frame.layout.lower().split(":")
    try:
        starts = itertools.accumulate(map(int, parts[2::3]), initial=0)
        start = dict(zip(parts[::3], starts, strict=False))
        element, x = start.pop("species" if "species" in start else "z"), start.pop("pos")
    except (KeyError, ValueError):
        element = x = -1
    if not (0 <= element < 10_000 and 0 <= x < 10_000):
        file.fail(f"Properties must name species and pos, as in {_PLAIN}.", frame.line + 1)
    return element, x, x + 1, x + 2


def _atom(file: File, text: str, columns: tuple[int, ...], line: int) -> tuple[int, list[float]]:
    """One line in any spelling: commas or semicolons between cells, decimal commas, C1 for C."""
    cells = text.replace(";", " ").replace('"', " ").split()
    if len(cells) < 4:
        cells = text.replace(",", " ").split()
    try:
        symbol, *spelt = (cells[k].rstrip(",") for k in columns)
        position = [number(cell.replace(",", ".")) for cell in spelt]
    except IndexError:
        position = [np.nan]
    if not np.isfinite(position).all():
        file.fail(f"expected an element and three coordinates, not {text.strip()[:60]!r}.", line)
    if (element := ATOMIC_NUMBERS.get(re.sub(r"(?<=[a-z])_?\d+$", "", symbol.lower()))) is None:
        file.fail(f"{symbol!r} is no element.", line)
    return element, position


def _parse(file: File, frames: list[_Text], columns: tuple[int, ...]) -> tuple[Array, Array]:
    lines = [line for frame in frames for line in frame.atoms]
    if lines[0].strip():
        with suppress(ValueError, KeyError):
            atoms = np.loadtxt(lines, dtype=_ATOM, usecols=columns, ndmin=1, comments=None)
            symbols, which = np.unique(atoms["symbol"].copy().view(np.uint64), return_inverse=True)
            numbers = [ATOMIC_NUMBERS[symbol.decode().lower()] for symbol in symbols.view("S8")]
            if len(atoms) == len(lines) and np.isfinite(atoms["position"]).all():
                return np.array(numbers)[which], atoms["position"]
    slow = [
        _atom(file, text, columns, line)
        for frame in frames
        for line, text in enumerate(frame.atoms, frame.line + 2)
    ]
    return np.array([atom[0] for atom in slow]), np.array([atom[1] for atom in slow])


def _batches(file: File, records: Records) -> Iterator[list[_Text]]:
    """Runs of frames with one layout, few enough to keep as text."""
    frames = _split_frames(file, records)
    for _, run in itertools.groupby(
        frames, lambda frame: (frame.line // _LINES_AT_ONCE, frame.layout)
    ):
        yield list(run)


def _read(file: File, reading: Reading) -> Records:
    records = Records(coupling="inverse-square")
    no_edges = np.empty((0, 2), dtype=np.int64)
    for frames in _batches(file, records):
        numbers, positions = _parse(file, frames, _columns(file, frames[0]))
        positions = positions * ANGSTROM_PER_UNIT[reading.unit]
        part, end = Records(places=[file.place(frame.line + 1) for frame in frames]), 0
        part.columns = comment_columns([f.comment for f in frames], part.places.__getitem__)
        names = part.columns.get(find_column("name", part.columns) or "") or [""] * len(frames)
        if len(frames[0].atoms[0].split()) > 4 or frames[0].layout.count(":") > 5:
            records.warn("Of each atom, only the element and the position are used.")
        for k, (_, _, _, atoms) in enumerate(frames):
            start, end = end, end + len(atoms)
            own: Any = slice(start, end)
            if reading.hydrogens == "remove" and np.any(numbers[own] > 1):
                own = start + np.flatnonzero(numbers[own] > 1)
            part.graphs.append(
                Graph.from_canonical(
                    len(elements := numbers[own]),
                    no_edges,
                    node_labels=elements,
                    positions=positions[own],
                    name=names[k] or f"{len(records.graphs) + k + 1} of {file.path}",
                )
            )
        records.extend(part)
        if np.any(numbers == 1):
            records.conventions["hydrogens"] = "add"
    if len(records.graphs) == 1:
        records.graphs[0] = changed(records.graphs[0], name=file.path)
    records.columns = in_lower_case(records.columns)
    _, cells, axes = (records.columns.pop(key, []) for key in ("properties", "lattice", "pbc"))
    for place, cell, flags in itertools.zip_longest(records.places, cells, axes, fillvalue=""):
        if cell and re.search("[tT1]", flags or "T"):
            raise InputError(
                f"{place}: this frame is periodic, and a graph has no periodic images. For a "
                'molecule that merely sits whole in a box, write pbc="F F F".'
            )
    records.targets = records.targets or tuple(
        key
        for key, cells in records.columns.items()
        if any(map(is_number, cells[:100]))
        and not is_identifier(key)
        and not _NO_TARGET.fullmatch(key)
    )
    return records


def _typed(text: str) -> Any:
    if not is_number(text):
        return text
    return int(text) if re.fullmatch(r"[-+]?\d{1,100}", text) else number(text.replace(",", "."))


def read_frames(path: str | Path, *, unit: str = "angstrom") -> list[Frame]:
    """The frames of an XYZ file, whose coordinates are in ``unit``.

    Keys of ``info`` are in lower case, unless two differ only in that. Values are numbers where
    they parse as such.
    """
    with open_files(Path(path)) as files:
        if len(files) != 1:
            raise InputError(f"{path} must be one XYZ file.")
        records = _read(files[0], Reading(unit=unit))
        if not records.graphs:
            files[0].fail("there is no frame in it. An XYZ file starts with the number of atoms.")
    columns = records.columns.items()
    return [
        Frame(
            np.array(graph.node_labels),
            np.array(graph.positions),
            {key: _typed(cells[k]) for key, cells in columns if cells[k]},
        )
        for k, graph in enumerate(records.graphs)
    ]


xyz = Reader(_read, (".xyz", ".extxyz"))
