"""Quantum attention for DGL models. It works on the DGL that the user has, and imports none."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qgt_data import from_dgl
from qgt_gtqc.conv import QuantumConvBase

__all__ = ["QuantumConv", "from_dgl"]


class QuantumConv(QuantumConvBase):
    """``layer(graph, feat, edge_weight=None, edge_feat=None)``, like DGL's own convolutions."""

    def forward(
        self,
        graph: Any,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        edge_feat: Tensor | None = None,
    ) -> Tensor:
        sizes = graph.batch_num_nodes().tolist()
        owners = np.repeat(np.arange(len(sizes)), sizes)
        return self.mix(feat, owners, torch.stack(graph.edges()), edge_weight, edge_feat)
