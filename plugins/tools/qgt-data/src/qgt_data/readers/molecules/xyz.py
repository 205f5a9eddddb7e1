"""XYZ and extended XYZ, with any number of frames."""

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
from qgt_data.files.tables import is_identifier
from qgt_data.readers.reading import ANGSTROM_PER_UNIT, Reading
from qgt_data.readers.records import Reader, Records, changed

_FIELD = re.compile(r"""(?<!\S)([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""")
_ATOM = np.dtype([("symbol", "S8"), ("position", float, 3)])
_LAYOUT = re.compile(r'properties\s*=\s*"?(\w+:[\w:.-]*)')
_PLAIN = "species:S:1:pos:R:3"
_SETTINGS = ("charge", "spin", "multiplicity", "time", "step", "frame", "i")
_LINES_AT_ONCE = 50_000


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
        layout = _LAYOUT.search(comment.lower())
        yield _Text(line, comment, layout[1] if layout else _PLAIN, atoms)
        line += 1 + n
    if title:
        records.warn(f"Took {file.place(title)} as a title.")


def _fields(comments: list[str]) -> dict[str, list[str]]:
    """The values of each key, in lower case. Comments shaped like the first share one pattern."""
    first = list(_FIELD.finditer(comments[0]))
    if first and comments[1:]:
        shapes = ('"([^"\n]*)"' if field[2] is not None else r"([^\s\"',;]+)" for field in first)
        parts = (
            f"{re.escape(field[1])}={shape}" for field, shape in zip(first, shapes, strict=True)
        )
        found = re.findall(f"(?m)^{' '.join(parts)}()$", "".join(comments))
        if len(found) == len(comments):
            columns = zip(first, zip(*found, strict=True), strict=False)
            return {field[1].lower(): list(cells) for field, cells in columns}
    cells = (re.sub(r'^"(.*)"$', r"\1", text.strip().rstrip(",;")) for text in comments)
    infos = [
        {key.lower(): a or b or bare.rstrip(",;") for key, a, b, bare in _FIELD.findall(cell)}
        for cell in cells
    ]
    keys = dict.fromkeys(itertools.chain.from_iterable(infos))
    return {key: [info.get(key, "") for info in infos] for key in keys}


def _columns(file: File, frame: _Text) -> tuple[int, ...]:
    """Where the element and the coordinates are, by the frame's Properties."""
    parts = frame.layout.lower().split(":")
    try:
        starts = itertools.accumulate(map(int, parts[2::3]), initial=0)
        start = dict(zip(parts[::3], starts, strict=False))
        element, x = start.pop("species" if "species" in start else "z"), start.pop("pos")
    except (KeyError, ValueError):
        file.fail(f"Properties must name species and pos, as in {_PLAIN}.", frame.line + 1)
    return element, x, x + 1, x + 2


def _atom(file: File, text: str, columns: tuple[int, ...], line: int) -> tuple[int, list[float]]:
    """One line in any spelling: commas or semicolons between cells, decimal commas, C1 for C."""
    cells = text.replace(";", " ").replace('"', " ").split()
    if len(cells) < 4:
        cells = text.replace(",", " ").split()
    try:
        symbol, *spelt = (cells[k].rstrip(",") for k in columns)
        position = [number(re.sub(r"\*\^|[dD]", "e", cell).replace(",", ".")) for cell in spelt]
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
        part, end = Records(columns=_fields([frame.comment for frame in frames])), 0
        names = part.columns.get("name") or [""] * len(frames)
        for k, (line, _, _, atoms) in enumerate(frames):
            start, end = end, end + len(atoms)
            part.places.append(file.place(line + 1))
            part.graphs.append(
                Graph.from_canonical(
                    len(atoms),
                    no_edges,
                    node_labels=numbers[start:end],
                    positions=positions[start:end],
                    name=names[k] or f"{len(records.graphs) + k + 1} of {file.path}",
                )
            )
        records.extend(part)
    if len(records.graphs) == 1:
        records.graphs[0] = changed(records.graphs[0], name=file.path)
    _, cells, axes = (records.columns.pop(key, []) for key in ("properties", "lattice", "pbc"))
    flags = itertools.zip_longest(cells, axes, fillvalue="")
    periodic = sum(bool(cell) and "t" in (own or "t").lower() for cell, own in flags)
    records.counts["Read {:,} periodic frame(s) without their periodic images."] += periodic
    records.targets = tuple(
        key
        for key, cells in records.columns.items()
        if any(map(is_number, cells[:100])) and not is_identifier(key) and key not in _SETTINGS
    )
    return records


def _typed(text: str) -> Any:
    for kind in (int, float):
        if is_number(text):
            with suppress(ValueError):
                return kind(text.replace(",", "."))
    return text


def read_frames(path: str | Path, *, unit: str = "angstrom") -> list[Frame]:
    """The frames of an XYZ file, whose coordinates are in ``unit``.

    Keys of ``info`` are in lower case, and values are numbers where they parse as such.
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
