"""The 1-WL test: colour refinement, run until no colour splits."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from qgt_core import Graph
from qgt_data import refine_colours
from qgt_gtqc.distinguish.classes import numbered


def wl_classes(graphs: Iterable[Graph]) -> list[int]:
    """Each graph's class under 1-WL, which here sees what the walks see: edges and weights."""
    graphs, sizes = list(graphs), defaultdict(list)
    for k, graph in enumerate(graphs):
        sizes[graph.n, len(graph.edges)].append(k)
    keys = {}
    for size, members in sizes.items():
        alike, rounds = [graphs[k] for k in members], None if members[1:] else 0
        colours = refine_colours(alike, rounds, labels=False, weights=True)
        histograms = np.sort(colours.reshape(len(members), -1))
        keys.update({k: (size, row.tobytes()) for k, row in zip(members, histograms, strict=True)})
    return numbered(keys[k] for k in range(len(graphs)))
