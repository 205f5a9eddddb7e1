"""Files of bare numbers that run on across graphs, as the benchmark layouts have them."""

import io
import itertools
import re
import warnings
from collections.abc import Mapping

import numpy as np

from qgt_core import Array, Graph
from qgt_data.files.opening import File


def line_of(file: File, row: int) -> int:
    """The line that holds a row, counted from 0."""
    return file.lines()[row][0]


def refuse(file: File, bad: Array | np.bool_, problem: str) -> None:
    """Name the line of the first bad row, if there is one."""
    if bad.any():
        file.fail(problem, line_of(file, int(np.argmax(bad))))


def matrix(file: File, kind: type, width: int | None = None) -> Array:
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


def one_line_each(file: File, values: Array, count: int, of: str) -> Array:
    """``values``, if the file has a row for each of ``count`` nodes, edges or graphs."""
    if len(values) != count:
        file.fail(
            f"{len(values):,} line(s) for {count:,} {of}. Give one line for each.",
            line_of(file, count) if len(values) > count else None,
        )
    return values


def cut_into_graphs(
    name: str,
    sizes: Array,
    edges: Array,
    per_node: Mapping[str, Array | None],
    per_edge: Mapping[str, Array | None],
) -> list[Graph]:
    """The graphs, from distinct sorted edges and attributes named as ``Graph`` names them."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    edge_starts = np.searchsorted(edges[:, 0], starts)
    local = edges - np.repeat(starts[:-1], np.diff(edge_starts))[:, None]
    of_nodes = [(key, values) for key, values in per_node.items() if values is not None]
    of_edges = [(key, values) for key, values in per_edge.items() if values is not None]
    bounds = zip(
        itertools.pairwise(starts.tolist()), itertools.pairwise(edge_starts.tolist()), strict=True
    )
    return [
        Graph.from_canonical(
            end - start,
            local[first:last],
            name=f"{k} of {name}",
            **{key: values[start:end] for key, values in of_nodes},
            **{key: values[first:last] for key, values in of_edges},
        )
        for k, ((start, end), (first, last)) in enumerate(bounds, 1)
    ]
