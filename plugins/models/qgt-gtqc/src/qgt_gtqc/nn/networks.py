"""Whole networks: node inputs, a body that mixes nodes, and a readout."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from qgt_gtqc.inputs.batching import Batch
from qgt_gtqc.nn.layers import GTQCLayer, QuantumAttention, normalise_scores
from qgt_gtqc.settings import PYG_PRESETS, ResolvedSettings

ATTENTION_MAPS = 8
_PAIR_WIDTH = 32
_WHITENING_FLOOR = 1e-3
_FEW_LABELS = 256


@dataclass(frozen=True)
class Sizes:
    """What the data fixes about a network."""

    labels: int
    features: int
    channels: int
    outputs: int
    per_node: bool
    mean_nodes: float


def _off_diagonal(mask: Tensor) -> Tensor:
    same = torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)
    return mask[:, :, None] & mask[:, None, :] & ~same


class Body(nn.Module):
    """Maps (graphs, N, width) node states to new ones."""

    def calibrate(self, batches: list[Batch]) -> None:
        """Take fixed statistics from a sample of training data."""

    def attention(self, batch: Batch) -> list[Tensor]:
        """For each layer, the (graphs, maps, N, N) matrices that mix the nodes."""
        return [batch.pairs[:, None, :, :, 0]]


class PaperBody(Body):
    """Eq. 8 to 11 as written: every head of every layer has its own state and gamma."""

    def __init__(self, settings: ResolvedSettings) -> None:
        super().__init__()
        width, heads, layers = settings.width, settings.heads, settings.layers
        self.scores = QuantumAttention(layers * heads, softmax=settings.softmax)
        self.layers = nn.ModuleList(GTQCLayer(width, width, heads) for _ in range(layers))

    def attention(self, batch: Batch) -> list[Tensor]:
        matrices = self.scores(batch.pairs.unflatten(-1, (-1, 3, 3)), batch.mask)
        return list(matrices.chunk(len(self.layers), dim=1))

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        for layer, matrices in zip(self.layers, self.attention(batch), strict=True):
            nodes = layer(nodes, matrices)
        return nodes


class GatedBlock(nn.Module):
    """Eq. 10 in a normalised residual branch, with a gate as its activation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.values = nn.Linear(width, width)
        self.gate = nn.Linear(2 * width, width)
        self.signal = nn.Linear(2 * width, width)
        self.out = nn.Linear(width, width)

    def forward(self, nodes: Tensor, attention: Tensor) -> Tensor:
        own = self.norm(nodes)
        values = self.values(own).unflatten(-1, (attention.shape[1], -1)).permute(2, 0, 1, 3)
        mixed = (attention.transpose(0, 1) @ values).permute(1, 2, 0, 3).flatten(2)
        both = torch.cat([mixed, own], dim=-1)
        return nodes + self.out(silu(self.gate(both)) * self.signal(both))


class MessagePassingBody(Body):
    """Gated blocks over the weighted adjacency matrix."""

    gain: Tensor

    def __init__(self, settings: ResolvedSettings) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(GatedBlock(settings.width) for _ in range(settings.layers))
        self.register_buffer("gain", torch.ones(()))

    def calibrate(self, batches: list[Batch]) -> None:
        strengths = torch.cat([b.pairs.abs().sum(dim=(2, 3))[b.mask] for b in batches])
        self.gain = 1 / strengths.mean() if strengths.any() else self.gain

    def attention(self, batch: Batch) -> list[Tensor]:
        return [self.gain * batch.pairs[:, None, :, :, 0]] * len(self.blocks)

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        for block, matrices in zip(self.blocks, self.attention(batch), strict=True):
            nodes = block(nodes, matrices)
        return nodes


class PairAttentionBody(MessagePassingBody):
    """Gated blocks whose attention is a small network of all the whitened features of a pair."""

    centre: Tensor
    whitening: Tensor

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__(settings)
        self.softmax = settings.softmax
        self.maps = max(k for k in range(1, ATTENTION_MAPS + 1) if settings.width % k == 0)
        self.pair_hidden = nn.Linear(sizes.channels, _PAIR_WIDTH)
        self.pair_out = nn.Linear(_PAIR_WIDTH, settings.layers * self.maps)
        self.gain = torch.tensor(sizes.mean_nodes**-0.5)
        self.register_buffer("centre", torch.zeros(sizes.channels))
        self.register_buffer("whitening", torch.eye(sizes.channels))

    def calibrate(self, batches: list[Batch]) -> None:
        """Correlators are nearly collinear, and the graph shows in their small directions."""
        pairs = torch.cat([b.pairs[_off_diagonal(b.mask)] for b in batches]).double()
        if len(pairs) < 2:
            return
        self.centre = pairs.mean(dim=0).float()
        variances, axes = torch.linalg.eigh(pairs.T.cov())
        if variances[-1] > 1e-10:
            spread = (variances.clamp(min=0) + _WHITENING_FLOOR * variances[-1]).sqrt()
            self.whitening = (axes / spread @ axes.T).float()

    def attention(self, batch: Batch) -> list[Tensor]:
        weight = self.pair_hidden.weight @ self.whitening
        bias = self.pair_hidden.bias - weight @ self.centre
        hidden = silu(nn.functional.linear(batch.pairs.flatten(0, 2), weight, bias))
        # Each map lies whole in memory, so that the blocks multiply by it without a copy.
        scores = torch.addmm(self.pair_out.bias[:, None], self.pair_out.weight, hidden.T)
        scores = scores.unflatten(1, batch.pairs.shape[:3])
        if self.softmax:
            scores = normalise_scores(scores.transpose(0, 1), batch.mask, softmax=True)
            return list(scores.chunk(len(self.blocks), dim=1))
        scores = scores * (self.gain * _off_diagonal(batch.mask))
        return [maps.transpose(0, 1) for maps in scores.chunk(len(self.blocks))]


class Readout(nn.Module):
    """Outputs for each node, or for each graph from their sum and from pooled states."""

    def __init__(self, width: int, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.norm = nn.LayerNorm(width)
        self.node_hidden = nn.Linear(width, width)
        self.node_out = nn.Linear(width, sizes.outputs)
        if not sizes.per_node:
            self.graph_hidden = nn.Linear(2 * width, width)
            self.graph_out = nn.Linear(width, sizes.outputs)

    def forward(self, nodes: Tensor, mask: Tensor) -> Tensor:
        hidden = silu(self.node_hidden(self.norm(nodes)))
        if self.sizes.per_node:
            return self.node_out(hidden)
        total = (mask[:, None].to(hidden.dtype) @ hidden)[:, 0] / self.sizes.mean_nodes
        peak = hidden.masked_fill(~mask[..., None], -1.0).max(dim=1).values
        pooled = silu(self.graph_hidden(torch.cat([total, peak], dim=-1)))
        return self.node_out(total) * self.sizes.mean_nodes**0.5 + self.graph_out(pooled)


class LinearReadout(nn.Module):
    """A linear map of each node's state, or of their sum."""

    def __init__(self, width: int, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.out = nn.Linear(width, sizes.outputs)

    def forward(self, nodes: Tensor, mask: Tensor) -> Tensor:
        if self.sizes.per_node:
            return self.out(nodes)
        return self.out((nodes * mask[..., None]).sum(dim=1) / self.sizes.mean_nodes)


class Network(nn.Module):
    """The network of a preset. All presets but the paper's differ in their body alone."""

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.labels + 1, settings.width)
        if sizes.labels > _FEW_LABELS:  # Rare labels must start silent, or their noise is learned.
            nn.init.zeros_(self.embedding.weight)
        self.projection = nn.Linear(sizes.features, settings.width) if sizes.features else None
        self.body: Body
        if settings.preset in PYG_PRESETS:
            from qgt_gtqc.nn.baselines import PygBody

            self.body = PygBody(settings, sizes.channels)
        elif settings.preset == "paper":
            self.body = PaperBody(settings)
        elif settings.preset == "mpnn":
            self.body = MessagePassingBody(settings)
        else:
            self.body = PairAttentionBody(settings, sizes)
        readout = LinearReadout if settings.preset == "paper" else Readout
        self.readout = readout(settings.width, sizes)

    def forward(self, batch: Batch) -> Tensor:
        """(graphs, outputs), or (graphs, N, outputs) for a node-level task."""
        nodes = self.embedding(batch.labels)
        if self.projection is not None:
            nodes = nodes + self.projection(batch.features)
        return self.readout(self.body(nodes, batch), batch.mask)
