"""Coordinates and shades for drawing attention on a graph. The template turns them into SVG."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path

from qgt_core import Array, Graph
from qgt_data import SYMBOLS

_SIDE = 200
_MARGIN = 12
_MOST_NUMBERED = 30
_BONDS = {"single", "double", "triple", "aromatic"}


def _layout(graph: Graph) -> Array:
    """Points whose distances follow the graph's: classical scaling, then stress majorisation."""
    if graph.positions is not None:
        distances = np.linalg.norm(graph.positions[:, None] - graph.positions, axis=2)
    else:
        distances = shortest_path(graph.adjacency(weighted=False), unweighted=True)
        distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    centring = np.eye(graph.n) - 1 / graph.n
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    points = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]))
    points += np.random.default_rng(0).normal(scale=0.01, size=points.shape)
    weights = (1 - np.eye(graph.n)) / np.maximum(distances, 0.1) ** 2
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    for _ in range(100):
        gaps = np.linalg.norm(points[:, None] - points, axis=2)
        pulls = weights * distances / np.maximum(gaps, 1e-9)
        points = inverse @ (np.diag(pulls.sum(axis=1)) - pulls) @ points
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return _SIDE / 2 + points * (_SIDE / 2 - _MARGIN) / max(np.abs(points).max(), 1e-9)


def _captions(graph: Graph) -> list[tuple[str, str]]:
    """What is written on each node, and what its tooltip says. Carbon is bare, as in a formula."""
    labels = [None] * graph.n if graph.node_labels is None else graph.node_labels.tolist()
    kinds = set() if graph.edge_labels is None else set(graph.edge_labels.tolist())
    if (kinds & _BONDS or graph.positions is not None) and set(labels) <= SYMBOLS.keys():
        symbols = [SYMBOLS[label] for label in labels]  # type: ignore[index]
        return [(s * (s != "C"), f"node {k}: {s}") for k, s in enumerate(symbols)]
    return [
        (str(k) * (graph.n <= _MOST_NUMBERED), f"node {k}" + f": {label}" * (label is not None))
        for k, label in enumerate(labels)
    ]


def picture(graph: Graph, attention: Array) -> dict[str, Any]:
    """The graph with its strongest pairs, and the whole matrix, in a square of side 200 each."""
    points = _layout(graph).round(1).tolist()
    sizes = np.abs(np.nan_to_num(attention))
    i, j = np.triu_indices(graph.n, 1)
    mutual = (sizes + sizes.T)[i, j]
    strongest = np.argsort(-mutual, kind="stable")[: graph.n]
    strengths = (mutual / (mutual.max() or 1)).round(2)
    complete = graph.n > 4 and len(graph.edges) == len(i)
    return {
        "nodes": list(zip(points, _captions(graph), strict=True)),
        "edges": [] if complete else [(points[u], points[v]) for u, v in graph.edges.tolist()],
        "pairs": [(points[i[k]], points[j[k]], strengths[k]) for k in strongest],
        "shades": (sizes / (sizes.max() or 1)).round(2).tolist(),
        "largest": sizes.max(),
    }
