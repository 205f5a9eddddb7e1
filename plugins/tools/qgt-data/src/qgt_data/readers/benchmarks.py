"""The two formats of graph-classification benchmarks: TUDataset, and GIN with its folds."""

import io
import itertools
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_data.files import File
from qgt_data.reading import Reading
from qgt_data.records import Reader, Records
from qgt_data.tables import categories


def _line(file: File, row: int) -> int:
    return file.lines()[row][0]


def _refuse(file: File, bad: Array | np.bool_, problem: str) -> None:
    if bad.any():
        file.fail(problem, _line(file, int(np.argmax(bad))))


def _matrix(file: File, kind: type, width: int | None = None) -> Array:
    """A (rows, columns) array, whatever the number of either."""

    def parse(text: str) -> Array:
        with warnings.catch_warnings(action="ignore"):
            spaced = text.replace(",", " ").replace(";", " ")
            return np.loadtxt(io.BytesIO(spaced.encode()), dtype=kind, ndmin=2, comments=None)

    text = file.stream().read()
    if not text.strip():
        return np.empty((0, width or 1), dtype=kind)
    try:
        table = parse(text)
        if width in (None, table.shape[1]) and np.isfinite(table).all():
            return table
    except ValueError:
        pass
    for number, line in file.lines():
        try:
            row: Array = np.array(re.split(r"[,;\s]+", line.strip(",; ")), dtype=kind)
        except (ValueError, OverflowError):
            row = np.empty(0)
        width = width or len(row) or 1
        if len(row) != width or not np.isfinite(row).all():
            what = "whole" if kind is int else "finite"
            file.fail(f"expected {width} {what} number(s), not {line[:60]!r}.", number)
    file.fail("expected lines of numbers, separated by commas.")


def _graphs(
    name: str,
    sizes: Array,
    edges: Array,
    edge_labels: Array | None = None,
    **per_node: Array | None,
) -> list[Graph]:
    """Cut arrays that run on across graphs, with distinct sorted edges, into graphs."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    edge_starts = np.searchsorted(edges[:, 0], starts)
    local = edges - np.repeat(starts[:-1], np.diff(edge_starts))[:, None]
    present = {key: values for key, values in per_node.items() if values is not None}
    bounds = zip(
        itertools.pairwise(starts.tolist()), itertools.pairwise(edge_starts.tolist()), strict=True
    )
    return [
        Graph.from_canonical(
            end - start,
            local[first:last],
            edge_labels=None if edge_labels is None else edge_labels[first:last],
            name=f"{k} of {name}",
            **{key: values[start:end] for key, values in present.items()},
        )
        for k, ((start, end), (first, last)) in enumerate(bounds, 1)
    ]


def _labels(file: File) -> Array:
    """One label a line. Several columns, or words, become text."""
    text = file.stream().read()
    if re.fullmatch(r"[-0-9\n]*", text):
        return categories(text.split())
    return categories([line for _, line in file.lines()])


def _read_tu(file: File, reading: Reading) -> Records:
    name = file.name[: -len("_A.txt")]

    def part(kind: str, read: Callable[[File], Array], count: int, of: str) -> Any:
        if (found := file.beside(f"{name}_{kind}.txt")) is None:
            return None
        if len(values := read(found)) != count:
            found.fail(
                f"{len(values):,} line(s) for {count:,} {of}. Give one line for each.",
                _line(found, count) if len(values) > count else None,
            )
        return values

    if (indicator := file.beside(f"{name}_graph_indicator.txt")) is None:
        file.fail(f"{name}_graph_indicator.txt is missing. Pass the whole folder or zip.")
    owner = _matrix(indicator, int, 1)[:, 0]
    if not len(owner):
        indicator.fail("it lists no nodes.")
    steps = np.diff(owner, prepend=0 if owner[0] else -1)
    _refuse(indicator, (steps < 0) | (steps > 1), "graph numbers must run 1, 2, 3... without gaps.")
    pairs, nodes = _matrix(file, int, 2) - 1, len(owner)
    outside = ((pairs < 0) | (pairs >= nodes)).any(axis=1)
    _refuse(file, outside, f"this edge names a node outside 1..{nodes}.")
    _refuse(file, owner[pairs[:, 0]] != owner[pairs[:, 1]], "this edge joins two graphs.")
    records = Records()
    distinct = records.merge_edges(nodes, pairs, None, str)
    kinds = part("edge_labels", _labels, len(pairs), "edges")
    if kinds is not None:
        keys = pairs.min(axis=1) * nodes + pairs.max(axis=1)
        proper = pairs[:, 0] != pairs[:, 1]
        first = kinds[distinct.rows][np.searchsorted(keys[distinct.rows], keys[proper])]
        sentence = "Kept the first label of an edge where {:,} later listing(s) had another."
        records.counts[sentence] += int(np.sum(first != kinds[proper]))
    if file.beside(f"{name}_edge_attributes.txt"):
        records.warn(f"{name}_edge_attributes.txt is not used.")
    records.graphs = _graphs(
        name,
        np.bincount(owner - owner[0]),
        distinct.edges,
        None if kinds is None else kinds[distinct.rows],
        node_labels=part("node_labels", _labels, nodes, "nodes"),
        features=part("node_attributes", lambda f: _matrix(f, float), nodes, "nodes"),
    )
    count = len(records.graphs)
    records.places = [f"{name}, graph {k + 1}" for k in range(count)]
    values = part("graph_attributes", lambda f: _matrix(f, float), count, "graphs")
    if values is not None:
        records.columns = {
            f"attribute{k}": c.astype(str).tolist() for k, c in enumerate(values.T, 1)
        }
        records.targets, records.task = tuple(records.columns), "regression"
    if (labels := part("graph_labels", _labels, count, "graphs")) is not None:
        records.columns["label"] = labels.astype(str).tolist()
        fractions = any("." in label for label in records.columns["label"])
        records.targets, records.task = ("label",), None if fractions else "classification"
    return records


def _folds(file: File, count: int) -> tuple[tuple[Array, Array], ...]:
    folds = []
    for k in itertools.count(1):
        train, test = (file.beside(f"10fold_idx/{part}_idx-{k}.txt") for part in ("train", "test"))
        if train is None or test is None:
            break
        indices = [_matrix(part, int, 1)[:, 0] for part in (train, test)]
        for part, rows in zip((train, test), indices, strict=True):
            _refuse(part, (rows < 0) | (rows >= count), f"graphs are numbered 0..{count - 1}.")
        _refuse(test, np.isin(indices[1], indices[0]), "this graph is also in the training fold.")
        folds.append((indices[0], indices[1]))
    return tuple(folds)


def _read_gin(file: File, reading: Reading) -> Records:
    lines = iter(file.lines())
    sizes, labels, tags, degrees, ends = [], [], [], [], []
    attributes: list[list[float]] = []
    number, text, expected, offset = 1, "", "the number of graphs", 0
    try:
        number, text = next(lines)
        for _ in range(int(text)):
            expected = "a graph's node count and label"
            number, text = next(lines)
            size, label = text.split()
            if (n := int(size)) < 1:
                raise ValueError
            expected = f"a tag, a degree and that many neighbours in 0..{n - 1}"
            for _ in range(n):
                number, text = next(lines)
                tag, degree, *rest = text.split()
                neighbours = list(map(int, rest[: int(degree)]))
                extra = list(map(float, rest[len(neighbours) :]))
                if len(neighbours) != int(degree) or not all(0 <= k < n for k in neighbours):
                    raise ValueError
                if attributes and len(extra) != len(attributes[0]):
                    raise ValueError
                tags.append(tag)
                degrees.append(len(neighbours))
                ends += [k + offset for k in neighbours]
                attributes.append(extra)
            sizes.append(n)
            labels.append(label)
            offset += n
    except ValueError:
        file.fail(f"expected {expected}, not {text[:60]!r}.", number)
    except StopIteration:
        file.fail(f"the file ends here, before {expected}.", number)
    for number, _ in lines:
        file.fail(f"the first line announces {len(sizes)} graph(s), but more follows.", number)
    features = np.array(attributes)
    if not np.isfinite(features).all():
        file.fail("node attributes must be finite.")
    name = file.name.rpartition(".")[0]
    places = [f"{name}, graph {k + 1}" for k in range(len(sizes))]
    records = Records([], places, {"label": labels}, ("label",), "classification")
    pairs = np.stack([np.repeat(np.arange(offset), degrees), np.array(ends, dtype=int)], axis=1)
    records.graphs = _graphs(
        name,
        np.array(sizes, dtype=int),
        records.merge_edges(offset, pairs, None, str).edges,
        node_labels=categories(tags),
        features=features if features.size else None,
    )
    records.folds = _folds(file, len(sizes))
    return records


def _looks_like_gin(file: File, reading: Reading) -> bool:
    """A count, then a size and a label, then node lines whose degrees fit their lengths."""
    rows = [line.split() for line in file.head.splitlines() if line.strip()]
    if [len(row) for row in rows[:2]] != [1, 2] or not all(r[0].isdecimal() for r in rows[:2]):
        return False
    nodes = rows[2 : 2 + min(int(rows[1][0]), 5)]
    fits = all(row[1:] and row[1].isdecimal() and len(row) >= 2 + int(row[1]) for row in nodes)
    return int(rows[0][0]) > 0 and bool(nodes) and fits


def _looks_like_tu(file: File, reading: Reading) -> bool:
    stem = file.name.lower().removesuffix("_a.txt")
    return any(file.beside(f"{stem}_graph_{part}.txt") for part in ("indicator", "labels"))


tu = Reader(_read_tu, recognises=_looks_like_tu, whole_set=True)
gin = Reader(_read_gin, recognises=_looks_like_gin, whole_set=True)
