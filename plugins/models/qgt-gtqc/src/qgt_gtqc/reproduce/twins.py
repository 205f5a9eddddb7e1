"""Pairs of graphs that are not isomorphic, and that 1-WL cannot tell apart."""

import itertools

from qgt_core import Graph


def _on_torus(name: str, steps: list[tuple[int, int]]) -> Graph:
    cells = itertools.product(range(4), range(4), steps)
    edges = [(4 * i + j, 4 * ((i + a) % 4) + (j + b) % 4) for i, j, (a, b) in cells]
    return Graph.from_edges(16, edges, name=name)


_SQUARES = [(0, 1), (0, 2), (1, 3), (2, 3), (2, 4), (3, 5), (4, 5)]
_TRIANGLES = [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (3, 5), (4, 5)]

SIX_NODES = (
    Graph.from_edges(6, _SQUARES, name="two squares"),
    Graph.from_edges(6, _TRIANGLES, name="two triangles"),
)
"""A pair that fits the caption of the paper's figure 1."""

STRONGLY_REGULAR = (
    _on_torus("4 x 4 rook's graph", [(0, 1), (0, 2), (1, 0), (2, 0)]),
    _on_torus("Shrikhande graph", [(0, 1), (1, 0), (1, 1)]),
)
"""The smallest pair of strongly regular graphs with equal parameters."""
