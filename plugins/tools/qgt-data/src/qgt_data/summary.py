"""Sizes, labels and oddities of a data set, and what runs on it would need."""

from collections import Counter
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


def _components(graph: Graph) -> int:
    """The number of connected pieces, by hooking each root under a smaller neighbouring root."""
    if 2 * len(graph.edges) > (graph.n - 1) * (graph.n - 2):
        return 1
    root, ends = np.arange(graph.n), graph.edges
    while len(ends := ends[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(root, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(root, above := root[root]):
            root = above
        ends = root[ends]
    return int(np.sum(root == np.arange(graph.n)))


def _oddities(dataset: Dataset) -> dict[str, int]:
    split = [graph for graph in dataset if _components(graph) > 1]
    hashes = [graph.content_hash for graph in dataset]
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
        "oddities": _oddities(dataset),
        "notes": dataset.notes,
        "cost": _cost(nodes),
    }
