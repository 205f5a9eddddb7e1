"""A table of targets beside the graphs. Its rows go to the graphs that they name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from qgt_data.files.cells import is_number, number
from qgt_data.files.opening import File
from qgt_data.files.tables import Row, columns_under, find_column, is_identifier, read_rows
from qgt_data.labels.targets import USUAL_NAMES, likely_targets
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Records

Order = Sequence[int | None]
"""For each graph, its row of the table, or None."""

_KEY_HEADING = re.compile(r"graph.*|key|mol(ecule)?|compound|sample|structure|title|path|frame")
_UNNAMED = re.compile(r"column \d+ index|unnamed: \d+", re.IGNORECASE)
_BY_POSITION = re.compile(r"\d+ of .+|")


def _path(name: str) -> str:
    return name.casefold().replace("\\", "/").removeprefix("./")


def _without_suffix(name: str) -> str:
    return re.sub(r"(\.[a-z][a-z0-9]*)?(\.(gz|bz2|xz))?$", "", _path(name), count=1)


def _stem(name: str) -> str:
    stem = _without_suffix(name).rpartition("/")[2]
    return repr(number(stem)) if len(stem) < 16 and is_number(stem) and "," not in stem else stem


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, _path, _without_suffix, _stem)


def _match(cells: Sequence[str], names: Sequence[str], *, exact: bool = False) -> Order:
    """Exact names first; then in any letter case, without a suffix, and without folders."""
    if list(cells) == list(names):
        return list(range(len(names)))
    order: list[int | None] = [None] * len(names)
    for spelt in _SPELLINGS[: 1 if exact else None]:
        if None not in order:
            break
        taken = set(order)
        row_of = {spelt(cell): row for row, cell in enumerate(cells) if cell and row not in taken}
        order = [
            row_of.get(spelt(name)) if row is None else row
            for row, name in zip(order, names, strict=True)
        ]
    return order


def _names(records: Records) -> list[str]:
    return [graph.name or "" for graph in records.graphs]


def names_graphs(file: File, records: Records) -> bool:
    """Whether a table's first lines name one of the graphs."""
    words = set(re.split(r'[\s,;"]+', _path(file.head)))
    paths = map(_path, filter(None, _names(records)))
    return any(path in words or path.rpartition("/")[2] in words for path in paths)


def _table(file: File, records: Records) -> tuple[dict[str, list[str]], list[Row], bool]:
    """The columns, the rows of data, and whether there is no header."""
    if not (rows := read_rows(file)):
        file.fail("the label file is empty.")
    words = [cell for row in rows for cell in row.cells]
    if (
        len(rows[0].cells) == 1
        and len(rows) == len(records.graphs) + 1
        and not any(map(is_number, words))
        and all(row is None for row in _match(words, _names(records)))
    ):  # One column, whose classes are phrases.
        rows = [Row(row.line, [" ".join(row.cells)]) for row in rows]
    width = max(len(row.cells) for row in rows)
    titles = next(k for k, row in enumerate(rows) if len(row.cells) >= min(width, 2))
    if titles:
        records.warn(f"Took what is above {file.place(rows[titles].line)} as a title.")
    first, rows = rows[titles].cells, rows[titles:]
    if not first[0] or any(cell.casefold() in (*USUAL_NAMES, "graph") for cell in first):
        headless = False
    elif width == 1:
        headless = is_number(first[0]) or any(row.cells == first for row in rows[1:])
        headless = headless or len(rows) == len(records.graphs) == 1
    else:
        named = any(row is not None for row in _match(first, _names(records)))
        headless = named or any(map(is_number, first))
    header = [str(k + 1) for k in range(width)] if headless else rows.pop(0).cells
    return columns_under(file, header, rows), rows, headless


def _key_columns(columns: dict[str, list[str]], reading: Reading, headless: bool) -> list[str]:
    """Those whose headings say that they identify a graph; then others that could."""
    asked = [reading.target] if isinstance(reading.target, str) else reading.target
    targets = {find_column(name, columns) for name in (*asked, *USUAL_NAMES)}
    free = [name for name in columns if name not in targets and len(columns) > 1]
    said = [n for n in free if is_identifier(n) or _KEY_HEADING.fullmatch(n.casefold())]
    said = [name for name in said if not re.search("label|class|target", name.casefold())]
    words = [name for name in free if not any(map(is_number, columns[name]))]
    first = [name for name in free[:1] if headless or name == next(iter(columns))]
    keys = dict.fromkeys(said + words + first)
    return sorted(keys, key=lambda name: _UNNAMED.fullmatch(name) is not None)


def _by_key(heading: str, cells: list[str], records: Records) -> Order:
    """A key is compared with the graphs' names, and with their own column of that name."""
    own = find_column(heading, records.columns)
    if own is not None and (own in records.identifiers or is_identifier(own)):
        order = _match(cells, records.columns[own], exact=own in records.identifiers)
        if any(row is not None for row in order):
            return order
    return _match(cells, _names(records))


def _by_position(
    file: File, columns: dict[str, list[str]], keys: list[str], records: Records
) -> tuple[str | None, Order]:
    """No key names a graph: rows go by a column that numbers the graphs, or else in order."""
    names, count = _names(records), len(records.graphs)
    structures = [records.columns[name] for name in records.identifiers]
    named = count > 1 and len(set(names)) == count and names not in structures
    named = named and not any(map(_BY_POSITION.fullmatch, names))
    for key in keys:
        cells, unnamed = columns[key], _UNNAMED.fullmatch(key)
        said = is_identifier(key) or _KEY_HEADING.fullmatch(key.casefold())
        places = [number(cell) for cell in cells]
        start = min(places, default=None)
        if (
            said
            and start in (0, 1)
            and sorted(places) == list(range(int(start), int(start) + count))
        ):
            if places != sorted(places) and (unnamed or named):
                file.fail(f"is {key!r} the place of each graph in its file? Give their names.")
            return key, sorted(range(count), key=places.__getitem__)
        distinct = key == next(iter(columns)) and len(set(cells)) == len(cells) > 2
        if named and not unnamed and (said or (distinct and not any(map(is_number, cells)))):
            file.fail(
                f"the column {key!r} names no graph, such as {names[0]!r}. Correct it, or "
                "remove it if the rows are in the graphs' order."
            )
    if len(rows := next(iter(columns.values()))) != count:
        file.fail(
            f"{len(rows)} row(s) of labels for {count} graph(s). Give one row for each graph, or "
            "a column named graph with each graph's name. Labels of nodes go in --nodes."
        )
    return None, range(count)


def _check_pairing(
    file: File, rows: list[Row], cells: list[str], order: Order, records: Records, reading: Reading
) -> None:
    if list(order) == list(range(len(rows))):
        return
    seen: set[str] = set()
    for row, cell in zip(rows, cells, strict=True):
        if cell in seen:
            file.fail(f"{cell!r} is listed twice.", row.line)
        seen.add(cell)
    uses = Counter(row for row in order if row is not None)
    for shared in (row for row, count in uses.items() if count > 1):
        file.fail("this fits several graphs. Give each its own name or path.", rows[shared].line)
    for unused in sorted(set(range(len(rows))) - uses.keys()):
        problem = f"there is no graph named {cells[unused]!r}."
        records.bad_row(file.place(rows[unused].line), problem, reading)


def attach_labels(records: Records, file: File, reading: Reading, *, by_row: bool) -> None:
    """Add a table's columns. Rows may go by position only if ``by_row``, and no key contradicts."""
    columns, rows, headless = _table(file, records)
    keys = _key_columns(columns, reading, headless)
    orders = {name: _by_key(name, columns[name], records) for name in keys}
    said = [n for n in keys if _KEY_HEADING.fullmatch(n.casefold()) or is_identifier(n)]
    said = [name for name in said if not _UNNAMED.fullmatch(name)]
    # Numbers fit numbered graphs by chance, so they count only under a key's heading, or alone.
    fitting = [
        name
        for name in keys
        if any(row is not None for row in orders[name])
        and (name in said or not said or not any(map(is_number, columns[name])))
    ]
    key: str | None
    if fitting:
        key = min(fitting, key=lambda name: orders[name].count(None))
        order = orders[key]
        _check_pairing(file, rows, columns[key], order, records, reading)
    elif by_row:
        key, order = _by_position(file, columns, keys, records)
    else:
        file.fail(f"one of its columns must name the graphs, such as {records.graphs[0].name!r}.")
    if key is not None:
        del columns[key]
    for name, cells in columns.items():
        if name not in records.identifiers:
            records.columns[name] = ["" if row is None else cells[row] for row in order]
    records.places = [
        place
        if k in records.problems
        else f"{place} (not in {file.shown})"
        if row is None
        else file.place(rows[row].line)
        for k, (place, row) in enumerate(zip(records.places, order, strict=True))
    ]
    possible = likely_targets(columns, records.identifiers)
    records.targets = tuple(possible[:1]) if headless or len(possible) == 1 else ()
    records.task = None
