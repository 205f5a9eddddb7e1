"""An aggregator that mixes node features as heat spreads over the graph.

qgt gtqc train DATA --aggregator heat:time=2
qgt qntk gram DATA --aggregator heat:time=2 --out gram.npy
"""

from dataclasses import dataclass

import numpy as np

from qgt_core import Aggregator, Array, Graph


@dataclass(frozen=True)
class HeatKernel(Aggregator):
    """A = exp(-time L), where L is the graph's Laplacian."""

    time: float = 1.0

    def matrix(self, graph: Graph) -> Array:
        adjacency = graph.adjacency(weighted=False)
        rates, modes = np.linalg.eigh(np.diag(graph.degrees) - adjacency)
        return (modes * np.exp(-self.time * rates)) @ modes.T
