"""A graph as the kernels read it."""

from typing import NamedTuple

import numpy as np

from qgt_core import Array, Graph


class Neighbours(NamedTuple):
    """Node k's arcs, an edge in one direction each, are starts[k]..starts[k + 1] - 1.

    Their far ``ends`` ascend.
    """

    starts: Array
    ends: Array
    weights: Array


def neighbours(graph: Graph, extra_nodes: int = 0) -> Neighbours:
    """The graph's arcs, with some nodes that have none added at the end."""
    low, high = graph.edges.T
    tails = np.concatenate([high, low])
    order = np.argsort(tails, kind="stable")
    starts = np.zeros(graph.n + extra_nodes + 1, np.int64)
    np.cumsum(np.bincount(tails, minlength=len(starts) - 1), out=starts[1:])
    weights = np.ones(len(order)) if graph.weights is None else graph.weights[order % len(low)]
    return Neighbours(starts, np.concatenate([low, high])[order], weights)
