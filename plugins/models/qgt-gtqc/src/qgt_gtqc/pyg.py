"""Quantum attention and quantum encodings for PyTorch Geometric."""

from typing import Any

import torch
from torch import Tensor

from qgt_core import Graph, InputError
from qgt_gtqc.drop_in import BatchedLayer, as_array, split_batch


def _graphs(
    n: int, edge_index: Tensor, batch: Tensor | None, weights: Tensor | None
) -> list[Graph]:
    if batch is not None and bool((batch.diff() < 0).any()):
        raise InputError("batch must be sorted, as a PyG DataLoader gives it.")
    return split_batch([n] if batch is None else batch.bincount().tolist(), edge_index, weights)


class QuantumConv(BatchedLayer):
    """``layer(x, edge_index, batch, edge_weight=None)``, like PyG's GPSConv.

    Attention is global, so it needs ``batch``; pass None for a single graph.
    """

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        return self.mix(x, _graphs(len(x), edge_index, batch, edge_weight))


def from_pyg(data: Any) -> list[Graph]:
    """The graphs of a PyG Data or Batch, with ``x``, ``z``, ``pos`` and ``edge_weight``."""
    edges = torch.empty(2, 0) if data.edge_index is None else data.edge_index
    weights = None if data.edge_weight is None else data.edge_weight.detach()
    bare = _graphs(data.num_nodes, edges, data.batch, weights)
    keys = {"features": "x", "node_labels": "z", "positions": "pos"}
    sizes = [graph.n for graph in bare]
    parts = {name: data[key].split(sizes) for name, key in keys.items() if key in data}
    return [g.replace(**{n: as_array(p[k]) for n, p in parts.items()}) for k, g in enumerate(bare)]
