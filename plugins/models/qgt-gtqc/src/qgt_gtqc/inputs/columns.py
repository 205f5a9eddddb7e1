"""Labels, categories and features of many graphs as numbers, by statistics of training graphs."""

import warnings
from collections.abc import Sequence

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning

UNKNOWN = 0
MAX_CATEGORIES = 256


def joined(graphs: Sequence[Graph], attribute: str) -> Array | None:
    """One attribute of all graphs, end to end; None if no graph has it."""
    if attribute.startswith("edge_"):  # A graph without edges says nothing about them.
        graphs = [graph for graph in graphs if len(graph.edges)]
    parts = [getattr(graph, attribute) for graph in graphs]
    if all(part is None for part in parts):
        return None
    shapes = [None if part is None else part.shape[1:] for part in parts]
    for graph, shape in zip(graphs, shapes, strict=True):
        if shape != shapes[0]:
            what = attribute.replace("_", " ")
            raise InputError(f"{graph} and {graphs[0]} do not have the same kind of {what}.")
    return np.concatenate(parts)


def required(graphs: Sequence[Graph], attribute: str, columns: int | None = None) -> Array:
    """:func:`joined`, for an attribute that the model was trained with."""
    given, what = joined(graphs, attribute), attribute.replace("_", " ")
    if given is None:
        raise InputError(f"The model needs {what}, and {graphs[0]} has none.")
    if columns is not None and given.shape[1] != columns:
        raise InputError(f"The model takes {columns} {what}, and {graphs[0]} has {given.shape[1]}.")
    return given


def _warn_unseen(count: int, what: str, kind: str) -> None:
    if count:
        message = f"{count} {what}(s) have a {kind} that training never saw, and count as unknown."
        warnings.warn(message, QgtWarning, stacklevel=1)


def label_codes(values: Array, known: Array, what: str, *, warn: bool) -> Array:
    """1 + the position of each value in the sorted ``known``, or UNKNOWN."""
    distinct, inverse = np.unique(values, return_inverse=True)
    position = {str(label): k + 1 for k, label in enumerate(known.tolist())}
    codes = np.array([position.get(str(v), UNKNOWN) for v in distinct.tolist()], int)[inverse]
    _warn_unseen(warn * int(np.count_nonzero(codes == UNKNOWN)), what, "label")
    return codes


def commonest(values: Array, most: int, what: str) -> Array:
    """The sorted distinct values, or with a warning only the commonest ``most``."""
    kinds, counts = np.unique(values, return_counts=True)
    if len(kinds) <= most:
        return kinds
    warnings.warn(f"Using the {most} commonest of {len(kinds)} {what}.", QgtWarning, stacklevel=1)
    return np.sort(kinds[np.argsort(-counts, kind="stable")[:most]])


def seen_categories(table: Array | None) -> Array:
    """A row of (column, value) for each value that occurs in a table of categories."""
    columns = () if table is None else table.T
    seen = [commonest(column, MAX_CATEGORIES, "values of a category") for column in columns]
    pairs = [(k, value) for k, values in enumerate(seen) for value in values]
    return np.array(pairs, np.int64).reshape(-1, 2)


def indicators(graphs: Sequence[Graph], what: str, seen: Array, *, warn: bool) -> Array:
    """For each node or edge, whether it has each of the :func:`seen_categories`."""
    table = required(graphs, f"{what}_categories", seen[-1, 0] + 1)
    hits = np.column_stack([table[:, column] == value for column, value in seen])
    _warn_unseen(warn * int(np.count_nonzero(hits.sum(axis=1) < table.shape[1])), what, "category")
    return hits


def mean_and_scale(table: Array | None) -> tuple[Array, Array]:
    """What standardises each column. A constant column is only shifted."""
    table = np.zeros((1, 0)) if table is None else table
    return table.mean(axis=0), np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1.0)
