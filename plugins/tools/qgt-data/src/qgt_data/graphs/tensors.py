"""The graphs of PyTorch Geometric and DGL. Neither library is imported.

Whole numbers are codes, as in both libraries' molecules: the first column becomes the labels and
the others the categories. Real numbers are features.
"""

import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning
from qgt_core.graph import distinct_edges
from qgt_data.readers.records import changed

MOST_CODE_COLUMNS = 32
"""A wider table of whole numbers holds counts, such as a bag of words."""


def as_array(tensor: Any) -> Array:
    """A tensor on any device, or anything else that numpy takes, as an array."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu().to_dense()
        tensor = tensor.double() if tensor.is_floating_point() else tensor
    return np.asarray(tensor)


def attributes(values: Array | None, of: str) -> dict[str, Array]:
    """The arguments of ``Graph.from_edges`` for a table about each "node" or each "edge"."""
    if values is None:
        return {}
    table = values.reshape(len(values), int(np.prod(values.shape[1:])))
    if table.dtype.kind not in "iu" or not 0 < table.shape[1] <= MOST_CODE_COLUMNS:
        return {"features" if of == "node" else "edge_features": table}
    rest = {f"{of}_categories": table[:, 1:]} if table.shape[1] > 1 else {}
    return {f"{of}_labels": table[:, 0], **rest}


def _cut(
    sizes: list[int],
    pairs: Array,
    per_node: Mapping[str, Array],
    per_edge: Mapping[str, Array],
    notes: Counter[str],
) -> list[Graph]:
    """Graphs from arrays that run on across a batch."""
    starts = np.cumsum([0, *sizes])
    distinct = distinct_edges(int(starts[-1]), pairs, per_edge.get("weights"))
    owners = np.searchsorted(starts, distinct.edges, side="right") - 1
    if np.any(owners[:, 0] != owners[:, 1]):
        raise InputError("An edge joins two graphs of the batch.")
    notes["Left out {:,} self loop(s)."] += distinct.self_loops
    if per_edge:
        last = len(pairs) - 1 - distinct_edges(int(starts[-1]), pairs[::-1]).rows
        differ = any(not np.array_equal(v[last], v[distinct.rows]) for v in per_edge.values())
        notes["{:,} graph(s) list an edge again with other attributes; the first count."] += differ
    bounds = np.searchsorted(owners[:, 0], np.arange(len(starts)))
    return [
        Graph.from_edges(
            size,
            distinct.edges[bounds[k] : bounds[k + 1]] - starts[k],
            **{key: v[starts[k] : starts[k + 1]] for key, v in per_node.items()},  # type: ignore[arg-type]
            **{key: v[distinct.rows[bounds[k] : bounds[k + 1]]] for key, v in per_edge.items()},  # type: ignore[arg-type]
        )
        for k, size in enumerate(sizes)
        if size
    ]


def warn_counts(notes: Counter[str]) -> None:
    """Raise each sentence whose count is not 0 as a warning."""
    for sentence, count in (+notes).items():
        warnings.warn(sentence.format(count), QgtWarning, stacklevel=3)


def pyg_graphs(data: Any, notes: Counter[str]) -> list[Graph]:
    """:func:`from_pyg`, adding its warnings to ``notes``."""
    if hasattr(data, "node_types"):
        raise InputError("Graphs with several types of node need data.to_homogeneous() first.")

    def given(key: str) -> Any:
        value = getattr(data, key, None)
        return None if value is None else as_array(value)

    if (pairs := given("edge_index")) is None and "adj_t" in data:
        raise InputError("This graph has adj_t and no edge_index. Leave out ToSparseTensor.")
    pairs = np.empty((0, 2), np.int64) if pairs is None else pairs.T.astype(np.int64)
    per_node, per_edge = attributes(given("x"), "node"), attributes(given("edge_attr"), "edge")
    if (numbers := given("z")) is not None:
        if "node_labels" in per_node:
            per_node["node_categories"] = given("x")
        per_node["node_labels"] = numbers
    if (positions := given("pos")) is not None:
        per_node["positions"] = positions
    if (weights := given("edge_weight")) is not None:
        per_edge["weights"] = weights.ravel()
    sizes = [data.num_nodes or 0] if (owner := given("batch")) is None else np.bincount(owner)
    if not np.sum(sizes):
        raise InputError("A PyG graph has no nodes, as after a bad SMILES. Remove it.")
    graphs = _cut([int(size) for size in sizes], pairs, per_node, per_edge, notes)
    smiles = getattr(data, "smiles", None)
    smiles = [smiles] if isinstance(smiles, str) else smiles or ()
    if len(smiles) == len(graphs):
        return [changed(g, smiles=text, name=text) for g, text in zip(graphs, smiles, strict=True)]
    return graphs


def from_pyg(data: Any) -> list[Graph]:
    """The graphs of a PyG Data or Batch, with their x, z, pos, edge_attr and edge_weight."""
    notes: Counter[str] = Counter()
    graphs = pyg_graphs(data, notes)
    warn_counts(notes)
    return graphs


def dgl_graphs(graph: Any, notes: Counter[str], **names: str | None) -> list[Graph]:
    """:func:`from_dgl`, adding its warnings to ``notes``."""

    def given(entries: Any, key: str) -> Any:
        if (name := names.get(key)) is not None and name not in entries:
            raise InputError(f"The DGL graph has no {name!r}. It has: {', '.join(entries)}.")
        return None if name is None else as_array(entries[name])

    per_node = attributes(given(graph.ndata, "features"), "node")
    per_edge = attributes(given(graph.edata, "edge_features"), "edge")
    if (labels := given(graph.ndata, "node_labels")) is not None:
        if "node_labels" in per_node:
            per_node["node_categories"] = given(graph.ndata, "features")
        per_node["node_labels"] = labels.ravel()
    if (weights := given(graph.edata, "weights")) is not None:
        per_edge["weights"] = weights.ravel()
    pairs = np.stack([as_array(ends) for ends in graph.edges()], axis=1).astype(np.int64)
    return _cut(graph.batch_num_nodes().tolist(), pairs, per_node, per_edge, notes)


def from_dgl(
    graph: Any,
    *,
    features: str | None = None,
    node_labels: str | None = None,
    weights: str | None = None,
    edge_features: str | None = None,
) -> list[Graph]:
    """The graphs of a DGL graph or batch. The options name entries of ``ndata`` and ``edata``."""
    notes: Counter[str] = Counter()
    graphs = dgl_graphs(
        graph,
        notes,
        features=features,
        node_labels=node_labels,
        weights=weights,
        edge_features=edge_features,
    )
    warn_counts(notes)
    return graphs
