"""The Open Graph Benchmark's folders: raw/, and where they exist split/ and mapping/."""

import csv
import re

import numpy as np

from qgt_core import Array
from qgt_core.graph import MAX_NODES
from qgt_data.dataset import Split
from qgt_data.files.opening import File
from qgt_data.files.tables import columns_under, read_rows
from qgt_data.graphs.tensors import attributes
from qgt_data.readers.benchmarks.numbers import cut_into_graphs, matrix, one_line_each, refuse
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records, changed

_KNOWN = re.compile(r"(edge|num-(node|edge)-list|(node|edge)-feat|(node|graph)-label)\.csv")


def _needed(file: File, name: str) -> File:
    return file.beside(name) or file.fail(f"{name}.gz is missing. Pass the whole folder.")


def _features(file: File, of: str, count: int) -> dict[str, Array]:
    if (found := file.beside(f"{of}-feat.csv")) is None:
        return {}
    kind = float if re.search(rb"[.eE]", found.bytes()) else int
    return attributes(one_line_each(found, matrix(found, kind), count, f"{of}s"), of)


def _labels(file: File, count: int, of: str) -> Array:
    """Text with a row for each line. An empty line is an empty cell."""
    try:
        rows = [row or [""] for row in csv.reader(file.stream())]
    except csv.Error as error:
        file.fail(f"this is no table ({error}).")
    if len(rows) != count:
        file.fail(f"{len(rows):,} line(s) for {count:,} {of}. Give one line for each.")
    for line, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            file.fail(f"{len(row)} label(s), but the first line has {len(rows[0])}.", line)
    return np.array(rows, dtype=object)


def _split(file: File, root: str, count: int) -> Split | None:
    pattern = re.compile(re.escape(root) + r"split/[^/]+/train\.csv")
    train = next(
        (file.others[path] for path in sorted(file.others) if pattern.fullmatch(path)), None
    )
    if train is None:
        return None
    parts: list[Array] = []
    for found in (train, _needed(train, "valid.csv"), _needed(train, "test.csv")):
        rows = matrix(found, int, 1)[:, 0]
        refuse(found, (rows < 0) | (rows >= count), f"entries are numbered 0..{count - 1}.")
        refuse(found, np.isin(rows, np.concatenate([[], *parts])), "this is in two parts.")
        parts.append(np.unique(rows))
    return Split(*parts)


def _add_molecules(records: Records, file: File) -> None:
    rows = read_rows(file)
    one_line_each(file, np.empty(len(rows)), len(records.graphs) + 1, "graphs and a header")
    columns = columns_under(file, rows[0].cells, rows[1:])
    records.columns |= {name: columns[name] for name in ("smiles", "mol_id") if name in columns}
    if "smiles" in columns:
        pairs = zip(records.graphs, columns["smiles"], strict=True)
        records.graphs = [changed(graph, smiles=text) for graph, text in pairs]


def _read(file: File, reading: Reading) -> Records:
    root = re.sub(r"(raw/)?edge\.csv$", "", file.path.lower())
    name, records = root.strip("/").rpartition("/")[2] or "OGB", Records()
    node_list, edge_list = (_needed(file, f"num-{of}-list.csv") for of in ("node", "edge"))
    sizes = matrix(node_list, int, 1)[:, 0]
    counts = one_line_each(edge_list, matrix(edge_list, int, 1)[:, 0], len(sizes), "graphs")
    pairs = matrix(file, int, 2)
    refuse(node_list, (sizes < 1) | (sizes > MAX_NODES), f"a graph has 1 to {MAX_NODES:,} nodes.")
    refuse(edge_list, (counts < 0) | (counts > len(pairs)), f"there are {len(pairs):,} edges.")
    one_line_each(file, pairs, int(counts.sum()), "edges")
    outside = ((pairs < 0) | (pairs >= np.repeat(sizes, counts)[:, None])).any(axis=1)
    refuse(file, outside, "this edge names a node outside its graph.")
    if not (nodes := int(sizes.sum())):
        return records
    pairs = pairs + np.repeat(np.cumsum(sizes) - sizes, counts)[:, None]
    distinct = records.merge_edges(nodes, pairs, None, str)
    per_edge = {
        key: records.first_listings(values, pairs, distinct, "attribute")
        for key, values in _features(file, "edge", len(pairs)).items()
    }
    per_node = _features(file, "node", nodes)
    records.graphs = cut_into_graphs(name, sizes, distinct.edges, per_node, per_edge)
    records.places = [f"{name}, graph {k + 1}" for k in range(len(sizes))]
    records.conventions["own_codes"] = True
    if found := file.beside("node-label.csv"):
        if (labels := _labels(found, nodes, "nodes")).shape[1] > 1:
            found.fail("several labels for each node cannot be read. Keep one column.")
        records.node_values = [own.tolist() for own in np.split(labels[:, 0], sizes.cumsum()[:-1])]
        records.conventions["node_target"] = "labels"
        records.node_splits = (parts,) if (parts := _split(file, root, nodes)) else ()
    else:
        records.split = _split(file, root, len(sizes))
    if found := file.beside("graph-label.csv"):
        table = _labels(found, len(sizes), "graphs").T.tolist()
        names = [f"label{k + 1}" for k in range(len(table))] if table[1:] else ["label"]
        records.columns, records.targets = dict(zip(names, table, strict=True)), tuple(names)
    if found := file.others.get(f"{root}mapping/mol.csv"):
        _add_molecules(records, found)
    for other in file.others.values():
        if file.beside(other.name) is other and not _KNOWN.fullmatch(other.name.lower()):
            records.warn(f"{other.shown} is not used.")
    return records


def _recognises(file: File, reading: Reading) -> bool:
    return file.name.lower() == "edge.csv" and file.beside("num-node-list.csv") is not None


ogb = Reader(_read, recognises=_recognises, whole_set=True)
