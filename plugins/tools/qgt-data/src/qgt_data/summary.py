"""Sizes, labels and oddities of a data set, and what runs on it would need."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_core.runs.resources import available_memory
from qgt_data.dataset import Dataset

_BYTES_PER_AMPLITUDE = 16
_WORKING_STATES = 4


def _spread(values: Array) -> dict[str, Any]:
    return {"min": values.min(), "mean": values.mean(), "max": values.max()}


def _distinct(labels: list[Array | None]) -> int:
    return len({value for own in labels if own is not None for value in own.tolist()})


def _disconnected(graphs: Sequence[Graph]) -> list[Graph]:
    """Those in several pieces. A graph with nearly every possible edge cannot be."""
    sparse = [graph for graph in graphs if 2 * len(graph.edges) <= (graph.n - 1) * (graph.n - 2)]
    if not sparse:
        return []
    from scipy.sparse import coo_array, csgraph

    starts = np.cumsum([0, *(graph.n for graph in sparse)])
    ends = np.concatenate([g.edges + at for g, at in zip(sparse, starts, strict=False)])
    joined = coo_array((np.ones(len(ends), bool), tuple(ends.T)), shape=(starts[-1],) * 2)
    piece = csgraph.connected_components(joined, directed=False)[1]
    several = np.maximum.reduceat(piece, starts[:-1]) > np.minimum.reduceat(piece, starts[:-1])
    return [graph for graph, split in zip(sparse, several, strict=True) if split and graph.n > 1]


def _oddities(dataset: Dataset) -> dict[str, int]:
    split = _disconnected(dataset.graphs)
    hashes = [graph.smiles or graph.content_hash for graph in dataset]
    conflicts = 0
    if dataset.targets is not None and dataset.targets.ndim == 1:
        labelled = set(zip(hashes, dataset.targets.tolist(), strict=True))
        conflicts = sum(count > 1 for count in Counter(key for key, _ in labelled).values())
    return {
        "graphs_without_edges": sum(not len(graph.edges) for graph in dataset),
        "disconnected_graphs": len(split),
        "isolated_nodes": sum(int(np.sum(graph.degrees == 0)) for graph in split)
        + sum(graph.n == 1 for graph in dataset),
        "repeated_graphs": len(hashes) - len(set(hashes)),
        "graphs_repeated_with_another_label": conflicts,
    }


def _cost(nodes: Array) -> dict[str, Any]:
    qubits = (available_memory() // (_BYTES_PER_AMPLITUDE * _WORKING_STATES)).bit_length() - 1
    pairs = sum(n * n for n in nodes.tolist())
    return {
        "node_pairs": pairs,
        "correlator_bytes": 72 * pairs,
        "gram_bytes": 8 * len(nodes) ** 2,
        "kernel_node_pairs": int(nodes.sum()) ** 2 // 2,
        "state_vector_max_nodes": qubits,
        "graphs_too_large_for_a_state_vector": int(np.sum(nodes > qubits)),
    }


def summarise(dataset: Dataset) -> dict[str, Any]:
    """What ``qgt data info --json`` prints."""
    nodes = np.array([graph.n for graph in dataset])
    edges = np.array([len(graph.edges) for graph in dataset])
    values = np.concatenate(dataset.node_targets) if dataset.node_targets else dataset.targets
    classes, targets = {}, {}
    if values is not None and values.ndim == 1:
        labels, counts = np.unique(values[dataset.has_target], return_counts=True)
        classes = dict(zip(map(str, labels), counts.tolist(), strict=True))
    elif values is not None:
        for name, column in zip(dataset.target_names, values.T, strict=True):
            known = column[~np.isnan(column)]
            spread = _spread(known) | {"std": known.std()} if len(known) else {}
            targets[name] = spread | {"empty": len(column) - len(known)}
    return {
        "name": dataset.name,
        "graphs": len(dataset),
        "nodes": int(nodes.sum()),
        "edges": int(edges.sum()),
        "nodes_per_graph": _spread(nodes),
        "edges_per_graph": _spread(edges),
        "node_labels": _distinct([graph.node_labels for graph in dataset]),
        "node_categories": max(
            0 if g.node_categories is None else g.node_categories.shape[1] for g in dataset
        ),
        "edge_labels": _distinct([graph.edge_labels for graph in dataset]),
        "features": max(0 if g.features is None else g.features.shape[1] for g in dataset),
        "weighted": any(graph.weights is not None for graph in dataset),
        "task": dataset.task,
        "target_names": dataset.target_names,
        "classes": classes,
        "targets": targets,
        "columns": dataset.columns,
        "target_problem": dataset.target_problem,
        "folds": len(dataset.folds),
        "splits": [list(map(len, own)) for own in (dataset.split, *dataset.node_splits) if own],
        "input_rows": len(dataset.rows),
        "oddities": _oddities(dataset),
        "notes": dataset.notes,
        "cost": _cost(nodes),
    }
