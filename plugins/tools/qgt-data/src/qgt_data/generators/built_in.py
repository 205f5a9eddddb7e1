"""Generated data: graph covers, and the built-in sets that need no download."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from qgt_core import Array, Graph, InputError, TooLargeError
from qgt_data.readers.records import Records

MAX_COVER_CHOICES = 200_000

_TWO_TRIANGLES = ((0, 1), (1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6), (5, 6))


def _neighbours(graph: Graph) -> list[list[int]]:
    return [np.flatnonzero(row).tolist() for row in graph.adjacency(weighted=False)]


def _search_order(neighbours: Sequence[Sequence[int]]) -> dict[int, int]:
    """The parent of each node that a breadth-first search from node 0 reaches, in that order."""
    parent, queue = {0: 0}, [0]
    for node in queue:
        for other in neighbours[node]:
            if other not in parent:
                parent[other] = node
                queue.append(other)
    return parent


def _walk_counts(graph: Graph) -> list[tuple[int, ...]]:
    """Closed walks of each length at each node, modulo a prime: the same under relabelling."""
    adjacency = power = graph.adjacency(weighted=False)
    counts = []
    for _ in range(min(graph.n, 24)):
        power = power @ adjacency % 1_000_003
        counts.append(power.diagonal().astype(int).tolist())
    return list(zip(*counts, strict=True))


def _isomorphic(first: Graph, second: Graph) -> bool:
    """Backtracking over connected graphs with equally many nodes and edges."""
    near, far = _neighbours(first), _neighbours(second)
    order = list(_search_order(near).items())
    colours, other_colours = _walk_counts(first), _walk_counts(second)
    partial: list[dict[int, int]] = [{}]
    while partial:
        image = partial.pop()
        if len(image) == first.n:
            return True
        node, parent = order[len(image)]
        placed = {image[other] for other in near[node] if other in image}
        for choice in set(far[image[parent]] if image else range(second.n)) - set(image.values()):
            if colours[node] == other_colours[choice] and placed <= set(far[choice]):
                partial.append(image | {node: choice})
    return False


def graph_covers(base: Graph, degree: int) -> list[Graph]:
    """Every connected cover of ``base`` with ``degree`` sheets, once each (Bamberger 2022).

    Node ``u + base.n * i`` is node u on sheet i. The 1-WL test tells no two of them apart.
    """
    parent = _search_order(_neighbours(base))
    if len(parent) < base.n or degree < 1:
        raise InputError("Covers need a connected base graph and a degree of 1 or more.")
    free = [k for k, (u, v) in enumerate(base.edges.tolist()) if u != parent[v] and v != parent[u]]
    if len(free) * math.lgamma(degree + 1) > math.log(MAX_COVER_CHOICES):
        raise TooLargeError(
            f"{len(free)} cycles at degree {degree} give over {MAX_COVER_CHOICES:,} candidate "
            "covers. Lower the degree, or take a base graph with fewer cycles."
        )
    sheets = np.tile(np.arange(degree), (len(base.edges), 1))
    starts = (base.edges[:, :1] + base.n * sheets).ravel()
    alike: dict[tuple[tuple[int, ...], ...], list[Graph]] = {}
    covers: list[Graph] = []
    for choice in itertools.product(*(itertools.permutations(range(degree)) for _ in free)):
        sheets[free] = np.reshape(choice, (len(free), degree))
        edges = np.stack([starts, (base.edges[:, 1:] + base.n * sheets).ravel()], axis=1)
        cover = Graph.from_edges(base.n * degree, edges, name=f"cover {len(covers)}")
        if len(_search_order(_neighbours(cover))) == cover.n:
            candidates = alike.setdefault(tuple(sorted(_walk_counts(cover))), [])
            if not any(_isomorphic(cover, other) for other in candidates):
                candidates.append(cover)
                covers.append(cover)
    return covers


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
