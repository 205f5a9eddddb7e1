"""A table with a row for each node: its features, its target and its part of a split."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError
from qgt_data.dataset import Split
from qgt_data.files.cells import MISSING, categories, is_number, number, numbers
from qgt_data.files.opening import File
from qgt_data.files.tables import columns_under, find_column, is_identifier, read_rows
from qgt_data.labels.arrays import splits_of_masks
from qgt_data.labels.parts import names_parts, split_of_column
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Records

Columns = dict[str, list[str]]

_LABELS = ("node_label", "element", "symbol", "atomic_number", "type")

_KEYS = ("node", "node_id", "node_name", "vertex", "id", "name", "index", "column 1 index")
_TARGETS = ("labels", "label", "class", "target", "y")
_MASKS = (
    ("train_mask", "train"),
    ("val_mask", "valid_mask", "val", "valid"),
    ("test_mask", "test"),
)
_TRUTHS = {"true": 1, "false": 0, "": 0}
_NOTES_ON_NUMBERING = re.compile(r"wide gaps|no line mentions")


def _first(names: Sequence[str], columns: Columns) -> str | None:
    return next(filter(None, (find_column(name, columns) for name in names)), None)


def _column(file: File, wanted: str, columns: Columns) -> str:
    known = ", ".join(list(columns)[:30])
    return find_column(wanted, columns) or file.fail(f"it has no column {wanted!r}, but: {known}.")


def _target(columns: Columns, reading: Reading, alone: bool) -> str | None:
    """The named column; for one graph, by default one with a target's heading and repeats."""
    if reading.node_target not in (None, "labels"):
        return find_column(str(reading.node_target), columns)
    name = _first(_TARGETS[: -1 if find_column("x", columns) else None], columns)
    if name is None or reading.node_target:
        return name
    cells = columns[name]
    return name if alone and (len(set(cells)) < len(cells) or is_number(cells[0])) else None


def _key(columns: Columns, records: Records) -> str | None:
    """Of the columns with a key's heading, the one that names the most nodes."""
    names = {_plain(name) for own in records.node_names[:1] for name in own[:1000].tolist()}
    keys = [key for name in _KEYS if (key := find_column(name, columns))]
    keys += [name for name in columns if is_identifier(name) and name.casefold() != "graph"]
    found = {key: len(names.intersection(map(_plain, columns[key]))) for key in keys}
    if (first := next(iter(columns))) not in found and names <= set(map(_plain, columns[first])):
        found[first] = len(names)
    return max(found, key=found.__getitem__, default=None)


def _plain(name: Any) -> Any:
    """7, 7.0 and 007 are one node."""
    if isinstance(name, str) and name[:1].isdigit() and (value := number(name)).is_integer():
        return int(name) if name.isdecimal() and len(name) < 100 else int(value)
    return name


def _in_table_order(
    graph: Graph, names: Array, keys: list[str], place: Callable[[int], str], table: str
) -> Graph:
    """The graph with a node for each row. An unused number that the table lacks is no node."""
    row_of: dict[Any, int] = {}
    for k, key in enumerate(keys):
        if not key or row_of.setdefault(_plain(key), k) != k:
            raise InputError(f"{place(k)}: {f'{key!r} is listed twice' if key else 'no node'}.")
    rows = np.array([row_of.get(_plain(name), -1) for name in names.tolist()])
    for node in np.flatnonzero((rows < 0) & ((graph.degrees > 0) | (names.dtype.kind != "i")))[:1]:
        raise InputError(f"The node {names[node]} of {graph.name} has no row in {table}. Add one.")
    per_node = [
        key
        for key in ("features", "node_labels", "node_categories", "positions")
        if getattr(graph, key) is not None
    ]
    if per_node and not (len(keys) == graph.n and rows.min() >= 0):
        raise InputError(f"{table} must have one row for each node of {graph.name}.")
    moved = {key: getattr(graph, key)[np.argsort(rows)] for key in per_node}
    return graph.replace(n=len(keys), edges=rows[graph.edges], **moved)


def _take_splits(columns: Columns, order: Array, place: Callable[[int], str]) -> tuple[Split, ...]:
    """From a column of train, valid and test, or from masks. ``order`` is each node's row."""
    parts = (name for name, cells in columns.items() if names_parts(cells[:1000]))
    if name := find_column("split", columns) or next(parts, None):
        cells = np.array(columns.pop(name), dtype=object)[order].tolist()
        split = split_of_column(name, cells, lambda k: place(order[k]), may_be_empty=True)
        return (split,) if any(cells) else ()
    if not (found := [_first(names, columns) for names in _MASKS])[0]:
        return ()

    def mask(cells: list[str]) -> Array:
        return np.array([_TRUTHS.get(cell.casefold(), number(cell)) for cell in cells])[order]

    masks = [None if name is None else mask(columns.pop(name)) for name in found]
    return splits_of_masks(masks, np.ones(len(order), bool))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    given = [cell for cell in cells[:1000] if cell.casefold() not in MISSING]
    return 2 * sum(map(is_number, given)) >= max(1, len(given))


def _table(file: File, records: Records) -> tuple[Columns, list[int]]:
    """The columns, and the line of each row. Narrower rows above the header are titles."""
    rows = read_rows(file)
    widest = max(range(len(rows[:20])), key=lambda k: len(rows[k].cells), default=0)
    if (
        widest
        and not any(map(is_number, rows[widest].cells))
        and not any(find_column(key, rows[0].cells) for key in _KEYS)
    ):
        records.warn(
            f"Took what is above the header of {file.place(rows[widest].line)} as a title."
        )
        rows = rows[widest:]
    if len(rows) < 2 or all(map(is_number, rows[0].cells)):
        file.fail("a table of nodes needs a header, with a column named node, and a row for each.")
    return columns_under(file, rows[0].cells, rows[1:]), [row.line for row in rows[1:]]


def _features(
    file: File, columns: Columns, lines: list[int], reading: Reading
) -> tuple[list[str], Array | None]:
    """The named columns, or else all that hold numbers."""
    names = [_column(file, name, columns) for name in reading.node_features] or [
        name
        for name, cells in columns.items()
        if not is_identifier(name) and _mostly_numbers(cells)
    ]
    table = []
    for name in names:
        table.append(numbers(columns[name], lambda k: file.place(lines[k]), reading.decimal))
        for k in np.flatnonzero(~np.isfinite(table[-1]))[:1]:
            file.fail(
                f"{name} is {columns[name][k]!r}, no finite number. Correct it, or choose the "
                "inputs with --node-features and the target with --node-target.",
                lines[k],
            )
    return names, np.stack(table, axis=1) if table else None


def attach_nodes(records: Records, file: File, reading: Reading) -> None:
    """Give the nodes their rows, by name. The table's order becomes the order of the nodes."""
    columns, lines = _table(file, records)
    if len(records.node_names) != len(records.graphs):
        records.node_names = [np.arange(graph.n) for graph in records.graphs]
    members = defaultdict(list)
    if owner := _first(("graph", "graph_id", "graph_name"), columns):
        for k, name in enumerate(columns.pop(owner)):
            members[name].append(k)
    elif len(records.graphs) == 1:
        members[str(records.graphs[0].name)] = list(range(len(lines)))
    if unmatched := members.keys() ^ {str(graph.name) for graph in records.graphs}:
        file.fail(
            f"its column graph must name all the graphs and no other: see {min(unmatched)!r}."
        )
    target = _target(columns, reading, len(records.graphs) == 1)
    values = None if target is None else columns.pop(target)
    if not columns or (key := _key(columns, records)) is None:
        file.fail("one of its columns must name the nodes. Call it node.")
    keys, parts = columns.pop(key), [members[str(graph.name)] for graph in records.graphs]
    splits = _take_splits(columns, np.concatenate(parts), lambda k: file.place(lines[k]))
    if records.node_splits or any(map(len, records.node_values)):
        file.fail("the graph's own file has node labels or masks already. Leave out this table.")
    records.node_splits = splits
    label = _first(_LABELS, columns)
    label = _column(file, reading.node_label, columns) if reading.node_label else label
    inputs = {} if label is None else {"node_labels": categories(columns.pop(label))}
    used, features = _features(file, columns, lines, reading)
    inputs |= {} if features is None else {"features": features}
    if unused := [name for name in columns if name not in used and not is_identifier(name)]:
        records.warn(f"Did not use the column(s) {', '.join(unused[:30])} of {file.shown}.")
    for k, own in enumerate(parts):
        names = [keys[row] for row in own]
        graph = _in_table_order(
            records.graphs[k],
            records.node_names[k],
            names,
            lambda row, own=own: file.place(lines[own[row]]),  # type: ignore[misc]
            file.shown,
        )
        records.graphs[k] = graph.replace(**{name: table[own] for name, table in inputs.items()})
        records.node_names[k] = np.array(names, dtype=object)
    records.node_values = [] if values is None else [[values[k] for k in own] for own in parts]
    settled = {"node_target": target, "node_label": label, "node_features": used}
    records.conventions |= {name: value for name, value in settled.items() if value}
    for sentence in list(filter(_NOTES_ON_NUMBERING.search, records.counts)):
        del records.counts[sentence]
