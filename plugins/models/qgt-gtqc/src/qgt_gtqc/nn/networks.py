"""Whole networks: node inputs, a body that mixes nodes, and a readout."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from qgt_gtqc.inputs.batching import Batch
from qgt_gtqc.nn.bodies import Body, MessagePassingBody, PairAttentionBody, PaperBody
from qgt_gtqc.nn.shapes import Sizes
from qgt_gtqc.nn.whitening import WhitenedLinear
from qgt_gtqc.settings import ResolvedSettings

FEW_LABELS = 256
_BODIES = {"attention": PairAttentionBody, "neighbours": MessagePassingBody, "paper": PaperBody}


class Readout(nn.Module):
    """Outputs for each node, or for each graph from pooled states and its descriptors."""

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__()
        width, self.sizes, self.dropout = settings.width, sizes, settings.dropout
        self.norm = nn.LayerNorm(width)
        self.node_hidden = nn.Linear(width, width)
        self.node_out = nn.Linear(width, sizes.outputs)
        if not sizes.per_node:
            self.graph_hidden = nn.Linear(2 * width + sizes.descriptors, width)
            self.graph_out = nn.Linear(width, sizes.outputs)

    def embeddings(self, nodes: Tensor, batch: Batch) -> Tensor:
        """Each node's last state; or for each graph, their scaled sum and their maximum."""
        hidden, mask = silu(self.node_hidden(self.norm(nodes))), batch.mask
        if self.sizes.per_node:
            return hidden
        total = (mask[:, None].to(hidden.dtype) @ hidden)[:, 0] / self.sizes.mean_nodes
        total = (
            total / (mask.sum(dim=1, keepdim=True) / self.sizes.mean_nodes) ** self.sizes.pooling
        )
        peak = hidden.masked_fill(~mask[..., None], -1.0).max(dim=1).values
        return torch.cat([total, peak], dim=-1)

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        states = self.embeddings(nodes, batch)
        if self.sizes.per_node:
            return self.node_out(states)
        additive = self.node_out(states.chunk(2, dim=-1)[0]) * self.sizes.mean_nodes**0.5
        if batch.descriptors is not None:
            states = torch.cat([states, batch.descriptors], dim=-1)
        if batch.noise is not None:
            states = batch.noise.dropped(states, self.dropout)
        return additive + self.graph_out(silu(self.graph_hidden(states)))


class LinearReadout(nn.Module):
    """A linear map of each node's state, or of their sum."""

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.out = nn.Linear(settings.width, sizes.outputs)

    def embeddings(self, nodes: Tensor, batch: Batch) -> Tensor:
        if self.sizes.per_node:
            return nodes
        return (nodes * batch.mask[..., None]).sum(dim=1) / self.sizes.mean_nodes

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        return self.out(self.embeddings(nodes, batch))


def _summaries(batch: Batch) -> Tensor:
    """For each node, its pair features with itself, and their sum over all nodes."""
    rows = batch.mask[:, None].to(batch.pairs.dtype) @ batch.pairs.flatten(2)
    totals = rows.view(*batch.mask.shape, -1)
    return torch.cat([batch.pairs.diagonal(dim1=1, dim2=2).mT, totals / 4], dim=-1)


class Network(nn.Module):
    """The network of a preset. All presets but the paper's differ in their body alone."""

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__()
        recipe, width = settings.recipe, settings.width
        self.embedding = nn.Embedding(sizes.labels + 1, width)
        if sizes.labels > FEW_LABELS:  # Rare labels must start silent, or their noise is learned.
            nn.init.zeros_(self.embedding.weight)
        self.projection = nn.Linear(sizes.features, width) if sizes.features else None
        self.summaries = WhitenedLinear(2 * sizes.channels, width) if sizes.summaries else None
        self.body: Body
        if recipe.from_pyg:
            from qgt_gtqc.nn.baselines import PygBody

            self.body = PygBody(settings, sizes.channels)
        else:
            self.body = _BODIES[recipe.body](settings, sizes)
        self.readout = (LinearReadout if recipe.as_published else Readout)(settings, sizes)

    def calibrate(self, batches: list[Batch], noise: float) -> None:
        """Fix the statistics of pair features, which will have noise of this deviation."""
        self.body.calibrate(batches, noise)
        if self.summaries is not None:
            self.summaries.calibrate(torch.cat([_summaries(b)[b.mask] for b in batches]), noise)

    def node_states(self, batch: Batch, *, mixed_precision: bool = False) -> Tensor:
        """(graphs, N, width), after the body."""
        nodes = self.embedding(batch.labels)
        if self.projection is not None:
            nodes = nodes + self.projection(batch.features)
        if self.summaries is not None:
            nodes = nodes + self.summaries(_summaries(batch))
        if not mixed_precision:
            return self.body(nodes, batch)
        with torch.autocast("cpu", torch.bfloat16):
            return self.body(nodes, batch)

    def forward(self, batch: Batch, *, mixed_precision: bool = False) -> Tensor:
        """(graphs, outputs), or (graphs, N, outputs) for a node-level task."""
        return self.readout(self.node_states(batch, mixed_precision=mixed_precision), batch)
