"""Messages along edges:  m_i = sum over neighbours j of silu(R h_i + S h_j + E e_ij).

Attention weighs a pair by its features alone. These messages let a bond's type and both of its
atoms act together.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, silu

from qgt_gtqc.inputs.batching import Batch, Edges, Ends
from qgt_gtqc.nn.shapes import Sizes
from qgt_gtqc.nn.whitening import WhitenedLinear

EDGE_WIDTH = 32


def _summed(edge_states: Tensor, ends: Ends) -> Tensor:
    return embedding_bag(ends.order, edge_states.detach().contiguous(), ends.offsets, mode="sum")


class _ToEdges(torch.autograd.Function):
    """This and _ToNodes are each other's derivative. torch's own, ``index_add``, is far slower on
    a CPU, and on a GPU it is not repeatable."""

    @staticmethod
    def forward(ctx: Any, node_states: Tensor, ends: Ends) -> Tensor:
        ctx.ends = ends
        return node_states.index_select(0, ends.nodes)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None]:
        return _summed(cotangent, ctx.ends), None


class _ToNodes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edge_states: Tensor, ends: Ends) -> Tensor:
        ctx.ends = ends
        return _summed(edge_states, ends)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None]:
        slopes = cotangent.contiguous().index_select(0, ctx.ends.nodes)
        slopes[len(ctx.ends.order) :] = 0
        return slopes, None


class EdgeStates(nn.Module):
    """e_ij, from an edge's own features and the pair features of its ends."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.own = nn.Linear(sizes.edge_features, EDGE_WIDTH, bias=False)
        nn.init.normal_(self.own.weight, std=0.7)
        self.pairs = WhitenedLinear(sizes.channels, EDGE_WIDTH)

    @staticmethod
    def _on_edges(batch: Batch) -> tuple[Tensor, Edges]:
        assert batch.edges is not None
        return batch.pairs.flatten(0, 2).index_select(0, batch.edges.cells), batch.edges

    def calibrate(self, batches: list[Batch], noise: float) -> None:
        real = [rows[: len(edges.senders.order)] for rows, edges in map(self._on_edges, batches)]
        self.pairs.calibrate(torch.cat(real), noise)

    def forward(self, batch: Batch) -> Tensor:
        pairs, edges = self._on_edges(batch)
        own = self.own(edges.features)
        return silu(self.pairs(pairs).to(own.dtype) + own)


class Messages(nn.Module):
    """m_i, scaled so that dense graphs give messages as large as molecules do."""

    def __init__(self, width: int, sizes: Sizes) -> None:
        super().__init__()
        self.receiver = nn.Linear(width, width, bias=False)
        self.sender = nn.Linear(width, width, bias=False)
        self.edge = nn.Linear(EDGE_WIDTH, width)
        self.gain = min(1.0, 3 / max(sizes.mean_degree, 1))

    def forward(self, nodes: Tensor, edge_states: Tensor, edges: Edges) -> Tensor:
        flat = nodes.flatten(0, 1)
        total = self.edge(edge_states) + _ToEdges.apply(self.receiver(flat), edges.receivers)
        total += _ToEdges.apply(self.sender(flat), edges.senders)
        summed: Tensor = _ToNodes.apply(silu(total), edges.receivers).view(nodes.shape)
        return summed if self.gain == 1 else summed * self.gain
