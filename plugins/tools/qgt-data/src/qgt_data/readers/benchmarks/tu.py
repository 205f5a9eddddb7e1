"""The TUDataset layout: NAME_A.txt, with a file beside it for each kind of attribute."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qgt_core import Array
from qgt_data.dataset import Split
from qgt_data.files.cells import categories
from qgt_data.files.opening import File
from qgt_data.readers.benchmarks.numbers import cut_into_graphs, matrix, one_line_each, refuse
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records

_PUBLISHED_PARTS = {("zinc12k", 12_000): (10_000, 11_000)}
"""Where validation and test graphs start, in sets that are stored in the order of their split."""

_reals = partial(matrix, kind=float)


def _labels(file: File) -> Array:
    """One label a line. Words, or several columns taken together, become text."""
    text = file.stream().read()
    if re.fullmatch(r"[-0-9\n]*", text):
        return categories(text.split())
    lines = file.lines()
    for number, line in lines:
        if (width := line.count(",") + 1) != (first := lines[0][1].count(",") + 1):
            file.fail(f"{width} label(s), but the first line has {first}.", number)
    return categories([line for _, line in lines])


def _owners(file: File, name: str) -> Array:
    if (indicator := file.beside(f"{name}_graph_indicator.txt")) is None:
        file.fail(f"{name}_graph_indicator.txt is missing. Pass the whole folder or zip.")
    owner = matrix(indicator, int, 1)[:, 0]
    if not len(owner):
        indicator.fail("it lists no nodes.")
    steps = np.diff(owner, prepend=0 if owner[0] else -1)
    refuse(indicator, (steps < 0) | (steps > 1), "graph numbers must run 1, 2, 3... without gaps.")
    return owner - owner[0]


def _add_targets(records: Records, values: Array | None, labels: Array | None) -> None:
    if values is not None:
        columns = enumerate(values.T.astype(str).tolist(), 1)
        records.columns = {f"attribute{k}": cells for k, cells in columns}
        records.targets, records.task = tuple(records.columns), "regression"
    if labels is not None:
        rows = [map(str.strip, text.split(",")) for text in labels.astype(str).tolist()]
        table = [list(cells) for cells in zip(*rows, strict=True)]
        names = [f"label{k + 1}" for k in range(len(table))] if table[1:] else ["label"]
        records.columns |= dict(zip(names, table, strict=True))
        whole = not table[1:] and not any("." in label for label in table[0])
        records.targets, records.task = tuple(names), "classification" if whole else None


def _read(file: File, reading: Reading) -> Records:
    name, records = file.name[: -len("_A.txt")], Records(conventions={"own_codes": True})

    def part(kind: str, read: Callable[[File], Array], count: int) -> Any:
        found = file.beside(f"{name}_{kind}.txt")
        return found and one_line_each(found, read(found), count, f"{kind.partition('_')[0]}s")

    owner = _owners(file, name)
    pairs, nodes = matrix(file, int, 2) - 1, len(owner)
    outside = ((pairs < 0) | (pairs >= nodes)).any(axis=1)
    refuse(file, outside, f"this edge names a node outside 1..{nodes}.")
    refuse(file, owner[pairs[:, 0]] != owner[pairs[:, 1]], "this edge joins two graphs.")
    distinct = records.merge_edges(nodes, pairs, None, str)
    per_edge = {
        key: records.first_listings(values, pairs, distinct, what)
        for key, kind, what, read in (
            ("edge_labels", "edge_labels", "label", _labels),
            ("edge_features", "edge_attributes", "attributes", _reals),
        )
        if (values := part(kind, read, len(pairs))) is not None
    }
    per_node = {
        "node_labels": part("node_labels", _labels, nodes),
        "features": part("node_attributes", _reals, nodes),
    }
    records.graphs = cut_into_graphs(name, np.bincount(owner), distinct.edges, per_node, per_edge)
    count = len(records.graphs)
    records.places = [f"{name}, graph {k + 1}" for k in range(count)]
    _add_targets(
        records, part("graph_attributes", _reals, count), part("graph_labels", _labels, count)
    )
    if starts := _PUBLISHED_PARTS.get((name.lower(), count)):
        records.split = Split(*np.split(np.arange(count), starts))
    return records


def _recognises(file: File, reading: Reading) -> bool:
    stem = file.name.lower().removesuffix("_a.txt")
    return any(file.beside(f"{stem}_graph_{part}.txt") for part in ("indicator", "labels"))


tu = Reader(_read, recognises=_recognises, whole_set=True)
