"""Coordinates and shades for drawing attention on a graph. The template turns them into SVG."""

from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_data import SYMBOLS
from qgt_data.drawing import layout

_SIDE = 200
_MARGIN = 12
_MOST_NUMBERED = 30


def _captions(graph: Graph) -> list[tuple[str, str]]:
    """What is written on each node, and what its tooltip says. Carbon is bare, as in a formula."""
    labels = [None] * graph.n if graph.node_labels is None else graph.node_labels.tolist()
    if (graph.smiles or graph.positions is not None) and set(labels) <= SYMBOLS.keys():
        symbols = [SYMBOLS[label] for label in labels]  # type: ignore[index]
        return [(s * (s != "C"), f"node {k}: {s}") for k, s in enumerate(symbols)]
    return [
        (str(k) * (graph.n <= _MOST_NUMBERED), f"node {k}" + f": {label}" * (label is not None))
        for k, label in enumerate(labels)
    ]


def picture(graph: Graph, attention: Array) -> dict[str, Any]:
    """The graph with its strongest pairs, and the whole matrix, in a square of side 200 each."""
    points = (_SIDE / 2 + layout(graph) * (_SIDE / 2 - _MARGIN)).round(1).tolist()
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
