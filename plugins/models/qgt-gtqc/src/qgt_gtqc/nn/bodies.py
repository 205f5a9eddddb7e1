"""The part of a network that mixes nodes: (graphs, N, width) states in, new ones out."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from qgt_gtqc.inputs.batching import Batch
from qgt_gtqc.nn.layers import GTQCLayer, QuantumAttention, normalise_scores
from qgt_gtqc.nn.messages import EdgeStates, Messages
from qgt_gtqc.nn.shapes import Sizes
from qgt_gtqc.nn.whitening import whitened_linear, whitening
from qgt_gtqc.settings import ResolvedSettings

ATTENTION_MAPS = 8
_PAIR_WIDTH = 32


def off_diagonal(mask: Tensor) -> Tensor:
    """Which of the (graphs, N, N) pairs are of two different, real nodes."""
    same = torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)
    return mask[:, :, None] & mask[:, None, :] & ~same


class Body(nn.Module):
    """Called as ``body(nodes, batch)``."""

    def calibrate(self, batches: list[Batch], noise: float) -> None:
        """Take fixed statistics from a sample of training data."""

    def attention(self, batch: Batch) -> list[Tensor]:
        """For each layer, the (graphs, maps, N, N) matrices that mix the nodes."""
        return [batch.pairs[:, None, :, :, 0]]


class PaperBody(Body):
    """Eq. 8 to 11 as written: every head of every layer has its own state and gamma."""

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__()
        width, heads, layers = settings.width, settings.heads or 1, settings.layers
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
    """Eq. 10 in a normalised residual branch, with a gate as its activation:

    x = (A V h || h || messages),    h <- h + O (silu(G x) * S x).
    """

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__()
        width, self.dropout = settings.width, settings.dropout
        self.norm = nn.LayerNorm(width)
        self.values = nn.Linear(width, width)
        self.messages = Messages(width, sizes) if sizes.edge_features else None
        inputs = width * (3 if sizes.edge_features else 2)
        self.gate, self.signal = nn.Linear(inputs, width), nn.Linear(inputs, width)
        self.out = nn.Linear(width, width)

    def forward(
        self, nodes: Tensor, attention: Tensor, edge_states: Tensor | None, batch: Batch
    ) -> Tensor:
        own = self.norm(nodes)
        if torch.is_autocast_enabled(nodes.device.type):  # Once, not in each of the layers below.
            own = own.to(torch.get_autocast_dtype(nodes.device.type))
        values = self.values(own).unflatten(-1, (attention.shape[1], -1)).permute(2, 0, 1, 3)
        parts = [(attention.transpose(0, 1) @ values).permute(1, 2, 0, 3).flatten(2), own]
        if self.messages is not None:
            parts.append(self.messages(own, edge_states, batch.edges))
        joined = torch.cat(parts, dim=-1)
        hidden = silu(self.gate(joined)) * self.signal(joined)
        if batch.noise is not None:
            hidden = batch.noise.dropped(hidden, self.dropout)
        return nodes + self.out(hidden)


class MessagePassingBody(Body):
    """Gated blocks whose attention is the weighted adjacency matrix."""

    gain: Tensor

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(GatedBlock(settings, sizes) for _ in range(settings.layers))
        self.edge_states = EdgeStates(sizes) if sizes.edge_features else None
        self.register_buffer("gain", torch.ones(()))

    def _calibrate_attention(self, batches: list[Batch], noise: float) -> None:
        strengths = torch.cat([b.pairs[..., 0].abs().sum(dim=2)[b.mask] for b in batches])
        self.gain = 1 / strengths.mean() if strengths.any() else self.gain

    def calibrate(self, batches: list[Batch], noise: float) -> None:
        self._calibrate_attention(batches, noise)
        if self.edge_states is not None:
            self.edge_states.calibrate(batches, noise)

    def attention(self, batch: Batch) -> list[Tensor]:
        return [self.gain * batch.pairs[:, None, :, :, 0]] * len(self.blocks)

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        edge_states = None if self.edge_states is None else self.edge_states(batch)
        for block, matrices in zip(self.blocks, self.attention(batch), strict=True):
            nodes = block(nodes, matrices, edge_states, batch)
        return nodes


class PairAttentionBody(MessagePassingBody):
    """Gated blocks whose attention is a small network of all the whitened features of a pair."""

    centre: Tensor
    whitening: Tensor

    def __init__(self, settings: ResolvedSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.softmax, self.sizes = settings.softmax, sizes
        self.maps = max(k for k in range(1, ATTENTION_MAPS + 1) if settings.width % k == 0)
        self.pair_hidden = nn.Linear(sizes.channels, _PAIR_WIDTH)
        self.pair_out = nn.Linear(_PAIR_WIDTH, settings.layers * self.maps)
        self.gain = torch.tensor(sizes.mean_nodes**-0.5)
        self.register_buffer("centre", torch.zeros(sizes.channels))
        self.register_buffer("whitening", torch.eye(sizes.channels))

    def _calibrate_attention(self, batches: list[Batch], noise: float) -> None:
        pairs = torch.cat([b.pairs[off_diagonal(b.mask)] for b in batches])
        self.centre[:], self.whitening[:] = whitening(pairs, noise)

    def attention(self, batch: Batch) -> list[Tensor]:
        pairs = batch.pairs.flatten(0, 2)
        hidden = silu(whitened_linear(self.pair_hidden, self.centre, self.whitening, pairs))
        # Each map lies whole in memory, so that the blocks multiply by it without a copy.
        scores = torch.addmm(self.pair_out.bias[:, None], self.pair_out.weight, hidden.T)
        scores = scores.unflatten(1, batch.pairs.shape[:3])
        if self.softmax:
            scores = normalise_scores(scores.transpose(0, 1), batch.mask, softmax=True)
            return list(scores.chunk(len(self.blocks), dim=1))
        gain = self.gain
        if self.sizes.pooling:  # Sums over a very large graph would drown each node's own state.
            relative_size = batch.mask.sum(dim=1) / self.sizes.mean_nodes
            gain = gain / relative_size.clamp(min=1)[:, None, None]
        scores = scores * (gain * off_diagonal(batch.mask)).to(scores.dtype)
        return [maps.transpose(0, 1) for maps in scores.chunk(len(self.blocks))]
