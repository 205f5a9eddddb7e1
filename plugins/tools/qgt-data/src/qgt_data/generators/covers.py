"""Graph covers: different graphs that the 1-WL test cannot tell apart."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from qgt_core import Graph, InputError, TooLargeError
from qgt_data.graphs.colours import closed_walks

MAX_COVER_CHOICES = 200_000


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
    return list(map(tuple, closed_walks(graph).tolist()))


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
