"""Edge lists: two nodes and an optional weight on each line. A lone node is an isolated one."""

import io
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qgt_core import Array, Graph
from qgt_data.files.cells import categories, is_number, number, numbers
from qgt_data.files.opening import File
from qgt_data.files.tables import Row, columns_under, read_rows
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records

_HEADINGS = {
    "source": r"(source|src|from|start)(_?node)?(_?id)?|(node|vertex|id)_?[1ai]",
    "target": r"(target|dst|dest|destination|to|end)(_?node)?(_?id)?|(node|vertex|id)_?[2bj]",
    "weight": r"w|(edge_?)?weights?|couplings?|value|strength",
    "label": r"(edge_?|bond_?)?(label|type)",
    "graph": r"graph_?(id|name)?",
}
_NETWORKX_DATA = re.compile(r"\{(?:'weight': (?:np\.\w+\()?([^\s,)}]+)\)?)?\}\s*$")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])(?!\w)")
_PLAIN_TOP = re.compile(
    r"(?:[#%].*\n)*+(?:(?P<header>[A-Za-z][\w, \t]*)\n)?"
    r"(?P<edge>[0-9]+[, \t][0-9]+(?P<weight>[, \t][-+.0-9eE]+)?)$",
    re.MULTILINE,
)
_MOST_TITLE_ROWS = 10


def _data_lines(file: File, records: Records) -> Iterator[str]:
    """The lines without comments. Those among the data are counted, as they may be edges."""
    started = False
    for place, line in enumerate(file.stream(), 1):
        if (text := line.lstrip(' \t"')).startswith(("#", "%")):
            if error := _SPREADSHEET_ERROR.match(text):
                file.fail(f"{error[0]} is a spreadsheet's error, not a node. Correct it.", place)
            sentence = "Took {:,} line(s) among the edges as comments, as they start with # or %."
            records.counts[sentence] += started
            yield "\n"
        else:
            started = started or bool(text.strip())
            line = line.partition(" #")[0] if " # " in line else line
            yield _NETWORKX_DATA.sub(r"\1", line) if "{" in line else line


def _roles(cells: Sequence[str]) -> list[str]:
    """What each heading means, or the heading itself."""
    plain = [cell.casefold().replace(" ", "_") for cell in cells]
    return [
        next((role for role, names in _HEADINGS.items() if re.fullmatch(names, word)), cell)
        for word, cell in zip(plain, cells, strict=True)
    ]


def _numbered(row: Row) -> bool:
    return all(map(is_number, row.cells[:2]))


def _mostly_numbered(rows: Sequence[Row]) -> bool:
    return 2 * sum(map(_numbered, rows[:1000])) > len(rows[:1000])


def _refuse_strays(file: File, rows: Iterable[Row]) -> None:
    for row in itertools.filterfalse(_numbered, rows):
        file.fail(
            f"{' '.join(row.cells)[:60]!r} stands among numbered nodes. Remove it, or, if it is "
            "an edge between named nodes, add the header source,target.",
            row.line,
        )


def _numbered_start(file: File, rows: list[Row], records: Records) -> int:
    """Where the data starts in a list of numbered nodes. Only titles may stand above it."""
    start = next(k for k, row in enumerate(rows) if _numbered(row))
    for row in rows[:start]:
        if len(row.cells) <= len(rows[start].cells) and any(map(is_number, row.cells[:2])):
            file.fail("is this an edge or a title? Start a title with #.", row.line)
        records.warn(f"Took {file.place(row.line)} as a title or header.")
    _refuse_strays(file, rows[start:])
    return start


def _named_start(file: File, rows: list[Row], records: Records) -> int:
    """Where the data starts in a list of named nodes, whose first row could be a header."""
    first, pairs = rows[0].cells, [row.cells for row in rows[1:] if row.cells[1:]]
    table = pairs and all(not is_number(u) and is_number(v) for u, v, *_ in pairs)
    if table or not (pairs or first[1:]):
        file.fail(
            "this does not look like an edge list. If it is one, add the header "
            "source,target. If it holds molecules, name their column with --smiles-column."
        )
    if not pairs or any(cell in first[:2] for pair in pairs for cell in pair[:2]):
        return 0
    if len(first) != 3:
        file.fail(
            f"is {' '.join(first)[:60]!r} a title, a header or data? Start a title with #, or "
            "put the header source,target above the data.",
            rows[0].line,
        )
    if is_number(first[2]):
        return 0
    records.warn(f"Took {file.place(rows[0].line)} as a title or header.")
    return 1


def _header(file: File, rows: list[Row], records: Records) -> tuple[list[str], int]:
    """The role of each column, and the index of the first row of data."""
    for k, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if {"source", "target"} <= set(roles := _roles(row.cells)):
            if any(len(above.cells) > 1 and _numbered(above) for above in rows[:k]):
                file.fail("this header stands below some edges. Move it to the top.", row.line)
            if k:
                records.warn(f"Took what is above the header of {file.place(row.line)} as a title.")
            if _mostly_numbered(rows[k + 1 :]):
                _refuse_strays(file, (row for row in rows[k + 1 :] if len(row.cells) == 1))
            return roles, k + 1
    numbered = _numbered(rows[-1]) or _mostly_numbered(rows)
    start = (_numbered_start if numbered else _named_start)(file, rows, records)
    for row in rows[start:]:
        if len(row.cells) > 3:
            file.fail(
                f"expected two nodes and perhaps a weight, not {len(row.cells)} cells. For more "
                "columns, add a header with source and target.",
                row.line,
            )
    return ["source", "target", "weight"], start


def _whole(name: str) -> int | None:
    """The node number that is spelt 7, 7.0 or 7E+00."""
    if name.isdecimal():
        return int(name) if len(name) <= 18 else None
    return int(value) if 0 <= (value := number(name)) < 2**53 and value.is_integer() else None


def _ranks(values: Array, records: Records) -> Array:
    """Numbers from 0 or 1 keep their places, unless most of those would be empty."""
    present, ranks = np.unique(values, return_inverse=True)
    if present[-1] > 2 * len(present) + 10:
        records.warn("Node numbers have wide gaps, so they were taken as names, in rising order.")
        return ranks
    ranks = values - min(present[0], 1)
    sentence = "Took {:,} node number(s) that no line mentions as isolated nodes."
    records.counts[sentence] += int(ranks.max()) + 1 - len(present)
    return ranks


def _node_numbers(names: Sequence[str], records: Records) -> dict[str, int]:
    """The index of each node. Names that are not all numbers are numbered as they appear."""
    distinct = list(dict.fromkeys(names))
    if None in (values := list(map(_whole, distinct))):
        if len({name.casefold() for name in distinct}) < len(distinct):
            records.warn("Some node names differ only in letter case. They are separate nodes.")
        if 2 * sum(map(is_number, distinct)) > len(distinct):
            odd = distinct[values.index(None)]
            records.warn(f"Took node numbers as names, since {odd[:60]!r} is among them.")
        return {name: k for k, name in enumerate(distinct)}
    return dict(zip(distinct, _ranks(np.array(values), records).tolist(), strict=True))


def _weights(file: File, cells: list[str], lines: list[int], reading: Reading) -> Array:
    weights = numbers(cells, lambda k: file.place(lines[k]), reading.decimal)
    for k in np.flatnonzero(~np.isfinite(weights))[:1]:
        problem = f"the weight {cells[k]!r} is no finite number."
        file.fail(problem if cells[k] else "this edge has no weight, but others do.", lines[k])
    return weights


def _read_plain(file: File) -> Records | None:
    """Bare numbers under comments or a header, at numpy's speed. None leaves it to the rules."""
    text = file.stream().read()
    if (top := _PLAIN_TOP.match(text)) is None or _SPREADSHEET_ERROR.search(top[0]):
        return None
    separator = "," if "," in top["edge"] else None
    columns = [("ends", np.int64, 2), ("weight", float)][: 2 if top["weight"] else 1]
    if top["header"] is not None:
        roles = ["source", "target", "weight"][: 1 + len(columns)]
        if _roles(top["header"].split(separator)) != roles:
            return None
    records = Records()
    try:
        lines = io.BytesIO(text[top.start("edge") :].encode("ascii"))
        table = np.loadtxt(lines, columns, comments=None, delimiter=separator, ndmin=1)
        if table["ends"].min() < 0:
            return None
        pairs = _ranks(table["ends"].ravel(), records).reshape(-1, 2)
        n, weights = int(pairs.max()) + 1, table["weight"] if top["weight"] else None
        distinct = records.merge_edges(n, pairs, weights, str)
    except ValueError:  # The rules find the line and say what is wrong with it.
        return None
    weights = None if weights is None else weights[distinct.rows]
    graph = Graph.from_canonical(n, distinct.edges, weights=weights, name=file.path)
    records.add(graph, file.place(text.count("\n", 0, top.start("edge")) + 1), {})
    return records


def _read(file: File, reading: Reading) -> Records:
    if reading.decimal is None and (plain := _read_plain(file)) is not None:
        return plain
    records = Records()
    if not (rows := read_rows(file, _data_lines(file, records))):
        return records
    roles, start = _header(file, rows, records)
    rows = rows[start:]
    table = columns_under(file, roles, rows)
    if unused := [name for name in table if name not in _HEADINGS and any(table[name])]:
        records.warn(f"Did not use the column(s) {', '.join(unused)}. Weights go under 'weight'.")
    sources, targets = table["source"], table["target"]
    members = defaultdict(list)
    for k, name in enumerate(table.get("graph") or [file.path] * len(rows)):
        if not sources[k] or not name:
            file.fail(f"the {'source' if name else 'graph'} is empty.", rows[k].line)
        if not targets[k] and table.get("weight", targets)[k]:
            file.fail("the target is empty.", rows[k].line)
        members[name].append(k)
    joined = [k for k, target in enumerate(targets) if target]
    lone = len(rows) - len(joined)
    records.counts["Took {:,} line(s) with one node as declaring that node."] += lone
    weights = labels = None
    if any(table.get("weight", ())):
        weights = np.zeros(len(rows))
        cells = [table["weight"][k] for k in joined]
        weights[joined] = _weights(file, cells, [rows[k].line for k in joined], reading)
    if any(table.get("label", ())):
        labels = categories([cell if targets[k] else "0" for k, cell in enumerate(table["label"])])
    for name, own in members.items():
        names = [end for k in own for end in (sources[k], targets[k]) if end]
        index = _node_numbers(names, records)
        listed = np.array([k for k in own if targets[k]], dtype=int)
        ends = [index[end] for k in listed.tolist() for end in (sources[k], targets[k])]
        n = max(index.values()) + 1
        distinct = records.merge_edges(
            n,
            np.array(ends, dtype=np.int64).reshape(-1, 2),
            None if weights is None else weights[listed],
            lambda k, listed=listed: file.place(rows[listed[k]].line),  # type: ignore[misc]
        )
        kept = listed[distinct.rows]
        graph = Graph.from_canonical(
            n,
            distinct.edges,
            weights=None if weights is None else weights[kept],
            edge_labels=None if labels is None else labels[kept],
            name=name,
        )
        records.add(graph, file.place(rows[own[0]].line), {})
    return records


edges = Reader(_read, (".edges", ".edgelist", ".el", ".ncol"))
