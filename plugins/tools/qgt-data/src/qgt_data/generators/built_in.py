"""The built-in sets, which need no download."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from qgt_core import Array, Graph
from qgt_data.generators.covers import graph_covers
from qgt_data.readers.records import Records

_TWO_TRIANGLES = ((0, 1), (1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6), (5, 6))


def _labelled(graphs: Sequence[Graph], labels: Sequence[object]) -> Records:
    places = [str(graph) for graph in graphs]
    columns = {"label": [str(label) for label in labels]}
    return Records(list(graphs), places, columns, ("label",), "classification")


def _covers() -> Records:
    graphs = graph_covers(Graph.from_edges(7, _TWO_TRIANGLES), 3)
    return _labelled(graphs, [k % 3 for k in range(len(graphs))])


def _triangles(graph: Graph) -> int:
    return round(np.trace(np.linalg.matrix_power(graph.adjacency(), 3)) / 6)


def _cubic_graphs(n: int, rng: np.random.Generator) -> Iterator[Graph]:
    """Random connected graphs with three edges at every node: a ring and a matching."""
    ring = np.stack([np.arange(n), np.roll(np.arange(n), -1)], axis=1)
    while True:
        chords: Array = rng.permutation(n).reshape(-1, 2)
        if np.all(np.abs(chords[:, 0] - chords[:, 1]) % (n - 1) > 1):
            yield Graph.from_edges(n, rng.permutation(n)[np.concatenate([ring, chords])])


def _demo() -> Records:
    """All nodes have degree 3, so 1-WL sees only the size, which says nothing about the class."""
    rng = np.random.default_rng(0)
    graphs, labels = [], []
    for k in range(300):
        wanted = k % 2 == 1
        candidates = _cubic_graphs((10, 12, 14)[k % 3], rng)
        graph = next(g for g in candidates if (_triangles(g) > 0) == wanted)
        graphs.append(Graph.from_canonical(graph.n, graph.edges, name=f"demo {k + 1}"))
        labels.append("triangles" if wanted else "triangle-free")
    return _labelled(graphs, labels)


def _tiny() -> Records:
    """Random trees of 3 to 5 nodes, every other one with an edge that closes a cycle."""
    rng = np.random.default_rng(0)
    graphs = []
    for k in range(24):
        n = 3 + k % 3
        edges = [(int(rng.integers(node)), node) for node in range(1, n)]
        absent = sorted(set(itertools.combinations(range(n), 2)) - set(edges))
        edges += [absent[rng.integers(len(absent))]] * (k % 2)
        graphs.append(Graph.from_edges(n, edges, name=f"tiny {k + 1}"))
    return _labelled(graphs, ["tree", "cycle"] * 12)


BUILT_IN: dict[str, Callable[[], Records]] = {"demo": _demo, "tiny": _tiny, "covers": _covers}
