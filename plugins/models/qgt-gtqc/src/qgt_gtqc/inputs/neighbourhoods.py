"""How common each node's neighbourhood is among the training graphs.

A neighbourhood of radius r is named by a hash of the labels of the nodes and edges within r steps,
as in a Morgan fingerprint. Its count tells a network how far to trust what it learned there, and
marks unusual chemistry. No target enters it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qgt_core import Array
from qgt_gtqc.inputs.edges import EdgeTable
from qgt_gtqc.inputs.nodes import NodeTable

RADII = 3


def _scrambled(values: Array) -> Array:
    """SplitMix64's output function. Stored models depend on it, so it must never change."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def neighbourhood_names(nodes: NodeTable, edges: EdgeTable) -> Array:
    """(nodes, RADII) names, which mean the same in any graphs that one model encodes."""
    names = [_scrambled(nodes.labels.astype(np.uint64) + np.uint64(1))]
    bonds = edges.labels.astype(np.uint64)[:, None] + np.uint64(2)
    for _ in range(RADII):
        total = _scrambled(names[-1] + np.uint64(1))
        np.add.at(
            total, edges.ends.ravel(), _scrambled(names[-1][edges.ends[:, ::-1]] + bonds).ravel()
        )
        names.append(_scrambled(total))
    return np.column_stack(names[1:])


@dataclass(frozen=True)
class NeighbourhoodCounts:
    """The sorted names of neighbourhoods, and the number of training graphs that have each."""

    names: Array
    counts: Array

    @classmethod
    def fit(cls, nodes: NodeTable, edges: EdgeTable) -> Self:
        names, which = np.unique(neighbourhood_names(nodes, edges).ravel(), return_inverse=True)
        graph_of = np.repeat(np.arange(len(nodes.starts) - 1), RADII * np.diff(nodes.starts))
        once_a_graph = np.unique(graph_of * len(names) + which) % len(names)
        return cls(names, np.bincount(once_a_graph).astype(np.int32))

    def encode(self, nodes: NodeTable, edges: EdgeTable, trained_on: Array | None) -> Array:
        """(nodes, RADII) logarithms of counts, near unit scale.

        The graphs ``trained_on`` do not count themselves, so that they look as new graphs will.
        """
        names = neighbourhood_names(nodes, edges)
        places = np.searchsorted(self.names, names).clip(max=len(self.names) - 1)
        counts = np.where(self.names[places] == names, self.counts[places], 0)
        if trained_on is not None:
            counted = np.isin(np.arange(len(nodes.starts) - 1), trained_on)
            counts -= np.repeat(counted, np.diff(nodes.starts))[:, None]
        return (np.log1p(counts) / 3 - 1.5).astype(np.float32)
