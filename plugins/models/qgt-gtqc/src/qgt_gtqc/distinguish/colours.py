"""The 1-WL test: colour refinement, run until no colour splits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from qgt_core import Array, Graph
from qgt_gtqc.distinguish.classes import numbered


def refine(graphs: Sequence[Graph], rounds: int | None = None) -> Array:
    """The colours of all the graphs' nodes, end to end, after some rounds or once they are stable.

    A node's new colour is its old one with its multiset of (neighbour's colour, weight). Multisets
    are sums of random 64-bit numbers, so two of them are confused about once in 2**64.
    """
    starts = np.cumsum([0, *(graph.n for graph in graphs)])
    edges = np.concatenate([graph.edges + at for graph, at in zip(graphs, starts, strict=False)])
    near, far = np.concatenate([edges, edges[:, ::-1]]).T
    weights, kinds = np.unique(np.concatenate([g.couplings for g in graphs]), return_inverse=True)
    rng = np.random.default_rng(0)
    factors = np.tile(rng.integers(2**64, size=len(weights), dtype=np.uint64)[kinds] | 1, 2)
    colours, count = np.zeros(starts[-1], int), 1
    for _ in range(starts[-1] if rounds is None else rounds):
        own, seen = rng.integers(2**64, size=(2, count), dtype=np.uint64)
        sums = own[colours]
        np.add.at(sums, near, seen[colours[far]] * factors)
        distinct, colours = np.unique(sums, return_inverse=True)
        if len(distinct) == count:
            break
        count = len(distinct)
    return colours


def wl_classes(graphs: Iterable[Graph]) -> list[int]:
    """Each graph's class under 1-WL, which here sees what the walks see: edges and weights."""
    graphs, sizes = list(graphs), defaultdict(list)
    for k, graph in enumerate(graphs):
        sizes[graph.n, len(graph.edges)].append(k)
    keys = {}
    for size, members in sizes.items():
        colours = refine([graphs[k] for k in members], None if members[1:] else 0)
        histograms = np.sort(colours.reshape(len(members), -1))
        keys.update({k: (size, row.tobytes()) for k, row in zip(members, histograms, strict=True)})
    return numbered(keys[k] for k in range(len(graphs)))
