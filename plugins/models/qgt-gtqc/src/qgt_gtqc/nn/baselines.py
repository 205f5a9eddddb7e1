"""GCN, SAGE, GAT and GraphGPS from PyTorch Geometric, as bodies for the same trainer."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from qgt_core import PluginError
from qgt_gtqc.inputs.batching import Batch
from qgt_gtqc.nn.bodies import Body
from qgt_gtqc.settings import ResolvedSettings

try:
    from torch_geometric import nn as pyg
except ImportError as error:
    raise PluginError('This baseline needs PyTorch Geometric: pip install ".[pyg]".') from error

_HEADS = 4


class PygBody(Body):
    """Residual layers over the weighted adjacency matrix, which is pair channel 0.

    GraphGPS also gets random-walk return probabilities as its structural encoding.
    """

    def __init__(self, settings: ResolvedSettings, channels: int) -> None:
        super().__init__()
        width, self.gps = settings.width, settings.recipe.body == "gps"
        heads = _HEADS if width % _HEADS == 0 else 1

        def local() -> nn.Module:
            update = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            return pyg.GINEConv(update, edge_dim=1)

        build = {
            "gcn": lambda: pyg.DenseGCNConv(width, width),
            "sage": lambda: pyg.DenseSAGEConv(width, width),
            "gat": lambda: pyg.DenseGATConv(width, width // heads, heads),
            "gps": lambda: pyg.GPSConv(
                width, local(), heads, norm="layer_norm", norm_kwargs={"mode": "node"}
            ),
        }[settings.recipe.body]
        self.layers = nn.ModuleList(build() for _ in range(settings.layers))
        if self.gps:
            self.encoding = nn.Linear(channels, width)

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        adjacency = batch.pairs[..., 0]
        if not self.gps:
            for layer in self.layers:
                nodes = nodes + silu(layer(nodes, adjacency.abs(), batch.mask))
            return nodes
        flat = (nodes + self.encoding(batch.pairs.diagonal(dim1=1, dim2=2).mT))[batch.mask]
        number = batch.mask.flatten().cumsum(0).view_as(batch.mask) - 1
        graph, i, j = adjacency.nonzero(as_tuple=True)
        edges = torch.stack([number[graph, i], number[graph, j]])
        for layer in self.layers:
            weights = adjacency[graph, i, j, None]
            flat = layer(flat, edges, batch.mask.nonzero()[:, 0], edge_attr=weights)
        return torch.zeros_like(nodes).masked_scatter(batch.mask[..., None], flat)
