"""From columns of text to what is learned, and label files that supply such columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qgt_core import Array, InputError
from qgt_data.dataset import Task
from qgt_data.files import File
from qgt_data.reading import Reading
from qgt_data.records import Records
from qgt_data.tables import (
    MISSING,
    columns_under,
    find_column,
    is_identifier,
    is_number,
    numbers,
    read_rows,
)

MOST_NUMBERED_CLASSES = 10
_USUAL_NAMES = ("label", "target", "class", "y")


class Targets(NamedTuple):
    values: Array
    task: Task
    names: tuple[str, ...]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:30])) + (" and more" if names[30:] else "")


def _learnable(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The likeliest targets: never identifiers, and text that never repeats only at a pinch."""
    names = [name for name, cells in columns.items() if any(cells) and not is_identifier(name)]
    usual = [name for name in names if name.casefold() in _USUAL_NAMES]
    values = [
        name
        for name in names
        if any(map(is_number, columns[name])) or len(set(columns[name])) < len(columns[name])
    ]
    return usual or values or names


def target_names(records: Records, reading: Reading, source: str) -> tuple[str, ...]:
    """The columns that the user named, else the format's own, else the only one possible."""
    available = list(records.columns)
    if not available:
        raise InputError(f"{source} has no labels or target values. Give a table with --labels.")
    asked = [reading.target] if isinstance(reading.target, str) else reading.target
    names = []
    for text in asked:
        for wanted in [text] if find_column(text, available) else text.split(","):
            if (name := find_column(wanted, available)) is None:
                raise InputError(
                    f"{source} has no column {wanted!r}. Choose --target from {_listed(available)}."
                )
            names.append(name)
    if names or records.targets:
        return tuple(dict.fromkeys(names)) or records.targets
    possible = _learnable(records.columns)
    if len(possible) != 1:
        raise InputError(f"Say what to learn from {source}: --target, one of {_listed(available)}.")
    return tuple(possible)


def _class_words(cells: Sequence[str], records: Records) -> Array:
    """Words that differ only in letter case are one class, spelt as it first appears."""
    spelling: dict[str, str] = {}
    words = [spelling.setdefault(cell.casefold(), cell) for cell in cells]
    changed = sum(word != cell for word, cell in zip(words, cells, strict=True))
    records.counts["Matched {:,} label(s) to a class spelt in another letter case."] += changed
    return np.array(words, dtype=str)


def take_targets(records: Records, names: tuple[str, ...], reading: Reading) -> Targets:
    """Convert the columns. With ``skip_bad_rows``, rows without a value leave ``records``."""
    columns = [records.columns[name] for name in names]
    values = np.stack([numbers(c, records.places.__getitem__, reading.decimal) for c in columns], 1)
    bad = ~np.isfinite(values)
    task = reading.task or (records.task if names == records.targets else None)
    if len(names) > 1 and task == "classification":
        raise InputError(f"Classification takes one --target, not {_listed(names)}.")
    words = False
    if len(names) == 1 and task != "regression" and bad.any():
        missing = np.array([cell.casefold() in MISSING for cell in columns[0]])
        text = bad[:, 0] & ~missing
        words = text.any() and (task == "classification" or text.sum() >= (~bad).sum())
        if words:
            bad = np.array([[cell.casefold() in MISSING - {"-"}] for cell in columns[0]])
    rows = np.flatnonzero(~bad.any(axis=1))
    for row in np.flatnonzero(bad.any(axis=1)):
        column = int(np.argmax(bad[row]))
        cell = columns[column][row]
        problem = f"is {cell!r}, which is no usable value" if cell else "is empty"
        records.bad_row(records.places[row], f"the target {names[column]!r} {problem}.", reading)
    if not len(rows):
        raise InputError(f"No row has a value for {_listed(names)}.")
    if len(rows) < len(values):
        records.keep(rows.tolist())
    values = values[rows]
    if words:
        return Targets(_class_words(records.columns[names[0]], records), "classification", names)
    whole = len(names) == 1 and bool(np.all((values % 1 == 0) & (np.abs(values) < 2**53)))
    if task is None and whole and len(np.unique(values)) <= MOST_NUMBERED_CLASSES:
        task = "classification"
    if task == "classification":
        return Targets(values[:, 0].astype(np.int64 if whole else str), "classification", names)
    return Targets(values, "regression", names)


def take_node_targets(records: Records, reading: Reading, source: str) -> Targets:
    """The values of all nodes of all graphs, end to end."""
    name = str(reading.node_target)
    if len(records.node_values) != len(records.graphs):
        raise InputError(f"Not every graph of {source} has the node attribute {name!r}.")
    places = [
        f"{place}, node {k}"
        for place, graph in zip(records.places, records.graphs, strict=True)
        for k in range(graph.n)
    ]
    cells = [cell for own in records.node_values for cell in own]
    task = "classification" if name == "labels" else None
    nodes = Records([], places, {name: cells}, (name,), task, counts=records.counts)
    return take_targets(nodes, (name,), replace(reading, skip_bad_rows=False))


def _aliases(name: str) -> list[str]:
    name = name.casefold().replace("\\", "/")
    base = name.rpartition("/")[2]
    return [name, base, name.rpartition(".")[0] or name, base.rpartition(".")[0] or base]


def names_graphs(file: File, records: Records) -> bool:
    """Whether a table's first lines name one of the graphs."""
    words = set(file.head.casefold().replace(",", " ").replace(";", " ").replace('"', " ").split())
    return any(
        alias in words for graph in records.graphs for alias in _aliases(graph.name or "")[:2]
    )


def _match(cells: Sequence[str], records: Records) -> list[int | None]:
    """For each graph, the row that names it."""
    row_of = {cell.casefold().replace("\\", "/"): row for row, cell in enumerate(cells) if cell}
    return [
        next((row_of[alias] for alias in _aliases(graph.name or "") if alias in row_of), None)
        for graph in records.graphs
    ]


def attach_labels(records: Records, file: File, reading: Reading, *, by_row: bool) -> None:
    """Add a table's columns: by the graphs' names, or by row if allowed and none is named."""
    rows = read_rows(file)
    if not rows:
        file.fail("the label file is empty.")
    width = max(len(row.cells) for row in rows)
    titles = next(k for k, row in enumerate(rows) if len(row.cells) >= min(width, 2))
    if width == 1:
        titles = 0
    rows = rows[titles:]
    first = rows[0].cells
    headless = any(map(is_number, first)) or any(row is not None for row in _match(first, records))
    if width == 1 and not headless:
        headless = any(row.cells == first for row in rows[1:])
    header = [str(k + 1) for k in range(width)] if headless else rows.pop(0).cells
    columns = columns_under(file, header, rows)
    keys = [name for k, name in enumerate(columns) if width > 1 and (not k or is_identifier(name))]
    matches = {name: _match(columns[name], records) for name in keys}
    key = min(matches, key=lambda name: matches[name].count(None), default=None)
    order: Sequence[int | None]
    if key is not None and any(row is not None for row in matches[key]):
        order, names = matches[key], columns.pop(key)
        seen: set[str] = set()
        for row, name in zip(rows, names, strict=True):
            if name.casefold() in seen:
                file.fail(f"{name!r} is listed twice.", row.line)
            seen.add(name.casefold())
        used = [row for row in order if row is not None]
        if len(set(used)) < len(used):
            file.fail("one row fits several graphs. Give each graph its own name or path.")
        for unused in sorted(set(range(len(rows))) - set(used)):
            problem = f"there is no graph named {names[unused]!r}."
            records.bad_row(file.place(rows[unused].line), problem, reading)
    elif not by_row:
        file.fail(f"its first column must name the graphs, such as {records.graphs[0].name!r}.")
    elif len(rows) != len(records.graphs):
        file.fail(
            f"{len(rows)} row(s) of labels for {len(records.graphs)} graph(s). Give one row for "
            "each graph, or start each row with its graph's name."
        )
    else:
        order = range(len(rows))
    for name, cells in columns.items():
        records.columns[name] = ["" if row is None else cells[row] for row in order]
    records.places = [
        f"{place} (not in {file.shown})" if row is None else file.place(rows[row].line)
        for place, row in zip(records.places, order, strict=True)
    ]
    possible = _learnable(columns)
    records.targets = tuple(possible[:1]) if headless or len(possible) == 1 else ()
    records.task = None
