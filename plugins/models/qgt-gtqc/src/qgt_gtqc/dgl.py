"""Quantum attention for DGL models. It works on the DGL that the user has, and imports none."""

from typing import Any

import torch
from torch import Tensor

from qgt_core import Graph
from qgt_gtqc.drop_in import BatchedLayer, as_array, split_batch


def _graphs(graph: Any, weights: Tensor | None) -> list[Graph]:
    return split_batch(graph.batch_num_nodes().tolist(), torch.stack(graph.edges()), weights)


class QuantumConv(BatchedLayer):
    """``layer(graph, feat, edge_weight=None)``, like DGL's own convolutions."""

    def forward(self, graph: Any, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        return self.mix(feat, _graphs(graph, edge_weight))


def from_dgl(
    graph: Any,
    *,
    features: str | None = None,
    node_labels: str | None = None,
    weights: str | None = None,
) -> list[Graph]:
    """The graphs of a DGL graph or batch. The options name entries of ``ndata`` and ``edata``."""
    keys = {"features": features, "node_labels": node_labels}
    sizes = [n for n in graph.batch_num_nodes().tolist() if n]
    parts = {name: graph.ndata[key].split(sizes) for name, key in keys.items() if key}
    bare = _graphs(graph, graph.edata[weights].detach() if weights else None)
    return [g.replace(**{n: as_array(p[k]) for n, p in parts.items()}) for k, g in enumerate(bare)]
