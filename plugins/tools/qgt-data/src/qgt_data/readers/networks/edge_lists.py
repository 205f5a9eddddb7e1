"""Edge lists: two nodes and an optional weight on each line. A lone node is an isolated one."""

import io
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from qgt_core import Array, Graph
from qgt_data.files.cells import categories, is_number, number, numbers
from qgt_data.files.opening import File
from qgt_data.files.tables import columns_under, is_identifier, read_rows
from qgt_data.readers.networks.edge_columns import ROLES, SUFFIXES, find_header, roles_of
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records

_NETWORKX_DATA = re.compile(r"(?<=[\s,])\{('.*)?\}\s*$")
_NETWORKX_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^\s,)}]+)\)?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])(?!\w)")
_PLAIN_TOP = re.compile(
    r"(?:[#%].*\n)*+(?:(?P<header>[A-Za-z][\w, \t]*)\n)?"
    r"(?P<edge>[0-9]+[, \t][0-9]+(?P<weight>[, \t][-+.0-9eE]+)?)$",
    re.MULTILINE,
)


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
            if line.rstrip().endswith("}") and (data := _NETWORKX_DATA.search(line)):
                weight = _NETWORKX_WEIGHT.search(data[0])
                others = _NETWORKX_WEIGHT.sub("", data[1] or "")
                records.counts["Used no attribute but the weight of {:,} edge(s)."] += bool(others)
                line = line[: data.start()] + (weight[1] if weight else "")
            yield line


def _whole(name: str) -> int | None:
    """The node number that is spelt 7, 7.0 or 7E+00."""
    if name.isdecimal():
        return int(name) if len(name) <= 18 else None
    return int(value) if 0 <= (value := number(name)) < 2**53 and value.is_integer() else None


def _ranks(values: Array, first: int, records: Records) -> Array:
    """Numbers from ``first`` keep their places, unless most of those would be empty.

    The number of each node is appended to ``records.node_names``.
    """
    present, ranks = np.unique(values, return_inverse=True)
    if present[-1] - first > 2 * len(present) + 10:
        records.warn("Node numbers have wide gaps, so they were taken as names, in rising order.")
        records.node_names.append(present)
        return ranks
    records.node_names.append(np.arange(first, present[-1] + 1))
    sentence = "Took {:,} node number(s) that no line mentions as isolated nodes."
    records.counts[sentence] += len(records.node_names[-1]) - len(present)
    return values - first


def _node_indices(nodes: dict[str, int | None], first: int, records: Records) -> dict[str, int]:
    """From each name's number, if any, its index. Names that are not all numbers go in order."""
    if None not in (values := list(nodes.values())):
        return dict(zip(nodes, _ranks(np.array(values), first, records).tolist(), strict=True))
    if len({name.casefold() for name in nodes}) < len(nodes):
        records.warn("Some node names differ only in letter case. They are separate nodes.")
    if 2 * sum(map(is_number, nodes)) > len(nodes):
        odd = list(nodes)[values.index(None)]
        records.warn(f"Took node numbers as names, since {odd[:60]!r} is among them.")
    records.node_names.append(np.array(list(nodes), dtype=object))
    return {name: k for k, name in enumerate(nodes)}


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
        if roles_of(top["header"].split(separator)) != roles:
            return None
    records = Records()
    try:
        lines = io.BytesIO(text[top.start("edge") :].encode("ascii"))
        table = np.loadtxt(lines, columns, comments=None, delimiter=separator, ndmin=1)
        if (least := table["ends"].min()) < 0:
            return None
        pairs = _ranks(table["ends"].ravel(), min(least, 1), records).reshape(-1, 2)
        n, weights = int(pairs.max()) + 1, table["weight"] if top["weight"] else None
        distinct = records.merge_edges(n, pairs, weights, str)
    except ValueError:  # The rules find the line and say what is wrong with it.
        return None
    weights = None if weights is None else weights[distinct.rows]
    graph = Graph.from_canonical(n, distinct.edges, weights=weights, name=file.path)
    records.add(graph, file.place(text.count("\n", 0, top.start("edge")) + 1), {})
    return records


def _columns(file: File, records: Records) -> tuple[dict[str, list[str]], list[int]]:
    """The cells under each role, and the line of each row."""
    if not (rows := read_rows(file, _data_lines(file, records))):
        return {"source": [], "target": []}, []
    roles, start = find_header(file, rows, records)
    table = columns_under(file, roles, rows := rows[start:])
    for name, cells in list(table.items()):  # Gephi's Type is a direction, not a label.
        kinds = Counter(map(str.casefold, cells)) if name.casefold() in ("label", "type") else {}
        if kinds and kinds.keys() <= {"directed", "undirected"}:
            records.counts["Read {:,} directed edge(s) as undirected."] += kinds.get("directed", 0)
            del table[name]
    others = [name for name in table if name not in ROLES and not is_identifier(name)]
    if unused := [name for name in others if any(table[name])]:
        records.warn(f"Did not use the column(s) {', '.join(unused)}. Weights go under 'weight'.")
    return table, [row.line for row in rows]


def _first_numbers(groups: Iterable[list[int | None]]) -> list[int]:
    """Each graph's first node number: 0 or 1 for all, or its least if the numbers run on."""
    spans = [(min(own), max(own)) if None not in own else (0, -1) for own in groups]  # type: ignore[type-var]
    ordered = sorted(span for span in spans if span != (0, -1))
    if ordered[1:] and all(a[1] < b[0] for a, b in itertools.pairwise(ordered)):  # type: ignore[operator]
        return [low or 0 for low, _ in spans]
    return [min(1, ordered[0][0] or 0) if ordered else 0] * len(spans)


def _read(file: File, reading: Reading) -> Records:
    if reading.decimal is None and (plain := _read_plain(file)) is not None:
        return plain
    records = Records()
    table, lines = _columns(file, records)
    sources, targets = table["source"], table["target"]
    members = defaultdict(list)
    for k, name in enumerate(table.get("graph") or [file.path] * len(lines)):
        if not sources[k] or not name:
            file.fail(f"the {'source' if name else 'graph'} is empty.", lines[k])
        if not targets[k] and table.get("weight", targets)[k]:
            file.fail("the target is empty.", lines[k])
        members[name].append(k)
    if len(set(map(str.casefold, members))) < len(members):
        records.warn("Some graph names differ only in letter case. They are separate graphs.")
    joined = [k for k, target in enumerate(targets) if target]
    lone = len(lines) - len(joined)
    records.counts["Took {:,} line(s) with one node as declaring that node."] += lone
    weights = labels = None
    if any(table.get("weight", ())):
        weights = np.zeros(len(lines))
        cells = [table["weight"][k] for k in joined]
        weights[joined] = _weights(file, cells, [lines[k] for k in joined], reading)
    if any(table.get("label", ())):
        labels = categories([cell if targets[k] else "0" for k, cell in enumerate(table["label"])])
    nodes = [
        {
            end: _whole(end)
            for end in dict.fromkeys(e for k in own for e in (sources[k], targets[k]) if e)
        }
        for own in members.values()
    ]
    firsts = _first_numbers([list(own.values()) for own in nodes])
    for (name, own), numbered, first in zip(members.items(), nodes, firsts, strict=True):
        index = _node_indices(numbered, first, records)
        listed = np.array([k for k in own if targets[k]], dtype=int)
        ends = [index[end] for k in listed.tolist() for end in (sources[k], targets[k])]
        n, pairs = len(records.node_names[-1]), np.array(ends, dtype=np.int64).reshape(-1, 2)
        distinct = records.merge_edges(
            n,
            pairs,
            None if weights is None else weights[listed],
            lambda k, listed=listed: file.place(lines[listed[k]]),  # type: ignore[misc]
        )
        per_edge = {} if weights is None else {"weights": weights[listed[distinct.rows]]}
        if labels is not None:
            per_edge["edge_labels"] = records.first_listings(
                labels[listed], pairs, distinct, "label"
            )
        graph = Graph.from_canonical(n, distinct.edges, name=name, **per_edge)
        records.add(graph, file.place(lines[own[0]]), {})
    return records


edges = Reader(_read, SUFFIXES)
