"""The networks for a large graph: two that mix neighbours, and the paper's.

Each has ``mixing(inputs)``, which is costly and changes seldom, and ``forward``, which uses it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from qgt_core import Array, CapabilityError, PluginError
from qgt_gtqc.nn.layers import GTQCLayer, QuantumAttention
from qgt_gtqc.nodes.attention import NearPairs, NearValues, near_pairs
from qgt_gtqc.nodes.inputs import Inputs
from qgt_gtqc.nodes.sparse import SparseMatrix
from qgt_gtqc.quantum.correlators import QuantumStates
from qgt_gtqc.settings import ResolvedSettings

Mix = Callable[[Tensor], Tensor]

ATTENTION_PERIOD = 8
"""Attention's weights cost several products' time to differentiate, so they move this seldom."""
_LARGEST_SCORE = 15.0
_RESTART = 0.1
_ATTENTION_DECAY = 0.5
_WINDOWS = 2**18


class Sizes(NamedTuple):
    """The widths of :class:`Inputs` and of the output."""

    numbers: int
    structure: int
    words: int
    pairs: int
    outputs: int


class Noise:
    """Dropout and Gaussian noise, cut at a random place from numbers that are drawn once.

    Drawing afresh would take longer than the rest of a layer. With no ``rng`` nothing is changed.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.rng: np.random.Generator | None = None
        self._drawn: dict[tuple[float | None, int], Tensor] = {}

    def _window(self, like: Tensor, rate: float | None) -> Tensor:
        assert self.rng is not None
        size = like.numel()
        if (rate, size) not in self._drawn:
            rng, count = np.random.default_rng([self.seed, size]), size + _WINDOWS
            if rate is None:
                drawn: Array = rng.standard_normal(count, np.float32)
            else:
                drawn = (rng.random(count, np.float32) >= rate) / np.float32(1 - rate)
            self._drawn[rate, size] = torch.as_tensor(drawn).to(like)
        start = int(self.rng.integers(_WINDOWS))
        return self._drawn[rate, size][start : start + size].view(like.shape)

    def drop(self, values: Tensor, rate: float) -> Tensor:
        return values * self._window(values, rate) if self.rng and rate else values

    def blur(self, values: Tensor, spread: Tensor) -> Tensor:
        return values.addcmul(self._window(values, None), spread) if self.rng else values


class NodeNetwork(nn.Module):
    """An embedding of each node's inputs, a body, and a linear ``head``.

    Args:
        kind: What mixes neighbours: "attention", "gcn", "sage", "gat", "gps" or "none".
    """

    gamma_unit = 3.0
    """Sets how far attention moves in one of its steps."""

    def __init__(self, settings: ResolvedSettings, sizes: Sizes, kind: str) -> None:
        super().__init__()
        self.settings, self.sizes, self.kind = settings, sizes, kind
        width, numbers = settings.width, max(sizes.numbers, 1)
        self.embedding = nn.Parameter(torch.randn(sizes.numbers, width) / (3 * numbers) ** 0.5)
        self.word_embedding = nn.Parameter(0.1 * torch.randn(sizes.words, width))
        self.bias = nn.Parameter(0.1 * torch.randn(width))
        self.head = nn.Linear(width, sizes.outputs)
        self.period = ATTENTION_PERIOD if kind == "attention" else None
        """The mixing's parameters train in one epoch of this many; None if it has none."""
        if kind == "attention":
            self.gamma = nn.Parameter(torch.zeros(sizes.pairs))

    def embed(self, numbers: Tensor, words: SparseMatrix, noise: Noise) -> Tensor:
        nodes = torch.addmm(self.bias, numbers, self.embedding)
        if self.sizes.words:
            kept = noise.drop(words.entries, self.settings.dropout)
            nodes = nodes + SparseMatrix(words.pattern, kept) @ self.word_embedding
        return nodes

    def neighbour_weights(self, inputs: Inputs, *, symmetric: bool) -> Mix:
        """GCN's D^-1/2 (A + I) D^-1/2, or SAGE's mean D^-1 A.

        Attention moves weight among a row's edges by the softmax of gamma . pair features (eq. 9).
        """
        edges, entries = inputs.edges, inputs.strengths
        degrees = (edges.row_sums(entries) + symmetric).clamp(min=1e-20)
        scale = degrees.rsqrt()
        entries = entries * scale[edges.rows] * scale[edges.columns if symmetric else edges.rows]
        if self.kind == "attention":
            scores = inputs.pairs @ (self.gamma_unit * self.gamma)
            moved = entries * scores.clamp(-_LARGEST_SCORE, _LARGEST_SCORE).exp()
            factors = edges.row_sums(entries) / edges.row_sums(moved).clamp(min=1e-15)
            entries = moved * factors.index_select(0, edges.rows)
        matrix = SparseMatrix(edges, entries)
        if symmetric:
            return lambda nodes: (matrix @ nodes).addcdiv(nodes, degrees[:, None])
        return matrix.__matmul__

    def mixing(self, inputs: Inputs) -> Any:
        raise NotImplementedError


def _pyg_layer(kind: str, width: int) -> nn.Module:
    try:
        from torch_geometric import nn as pyg
    except ImportError as error:
        raise PluginError('This baseline needs PyTorch Geometric: pip install ".[pyg]".') from error
    if kind == "gat":
        return pyg.GATConv(width, width)
    return pyg.GPSConv(width, pyg.SAGEConv(width, width), attn_type="performer", norm="layer_norm")


class Iterated(NodeNetwork):
    """H <- relu(norm(H_0 + H U + A H V)), with two pairs of U and V taken in turn.

    Shared weights make the layers steps of one solver. So it can be deep on few labels, and
    nothing in it assumes that neighbours are alike.
    """

    def __init__(self, settings: ResolvedSettings, sizes: Sizes, kind: str) -> None:
        super().__init__(settings, sizes, kind)
        width, distinct = settings.width, min(2, settings.layers)

        def matrices(count: int) -> nn.ParameterList:
            return nn.ParameterList(
                torch.randn(width, width) / (6 * width) ** 0.5 for _ in range(count)
            )

        self.own, self.mixed = matrices(distinct), matrices(distinct * (kind != "none"))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(settings.layers))
        if kind in ("gat", "gps"):
            self.layer = _pyg_layer(kind, width)

    def mixing(self, inputs: Inputs) -> Mix | None:
        if self.kind in ("gat", "gps"):
            edges = torch.stack([inputs.edges.columns, inputs.edges.rows])
            sizes = torch.tensor([graph.n for graph in inputs.graphs], device=edges.device)
            batch = [torch.repeat_interleave(sizes)] if self.kind == "gps" else []
            return lambda nodes: self.layer(nodes, edges, *batch)
        if self.kind == "none":
            return None
        return self.neighbour_weights(inputs, symmetric=self.kind == "gcn")

    def forward(self, inputs: Inputs, mix: Mix | None, noise: Noise) -> Tensor:
        numbers = noise.blur(inputs.numbers, self.settings.input_noise * inputs.continuous)
        nodes = first = self.embed(numbers, inputs.words, noise)
        for layer, norm in enumerate(self.norms):
            summed = torch.addmm(first, nodes, self.own[layer % 2])
            if mix is not None:
                summed = summed.addmm_(mix(nodes), self.mixed[layer % 2])
            nodes = noise.drop(norm(summed).relu_(), self.settings.dropout)
        return nodes


class Diffusion(NodeNetwork):
    """Each node's own guess Z, spread by H <- 0.9 A H + 0.1 Z (Gasteiger et al., 2019).

    It suits graphs whose neighbours are alike, above all with few labels. Structure enters through
    attention alone, unless the nodes have no other inputs.
    """

    gamma_unit = 0.5

    def penalty(self, *, moving_attention: bool) -> Tensor:
        """Weight decay as a part of the loss, which rare words need. Attention is held much more
        firmly, or it would learn to keep each training node's guess at home."""
        matrices = self.embedding, self.word_embedding, self.head.weight
        squares = torch.stack([matrix.square().sum() for matrix in matrices]).sum()
        held = _ATTENTION_DECAY * self.gamma.square().sum() if moving_attention else 0.0
        return self.settings.weight_decay / 2 * squares + held

    def mixing(self, inputs: Inputs) -> Mix | None:
        if self.kind == "none":
            return None
        return self.neighbour_weights(inputs, symmetric=self.kind != "sage")

    def forward(self, inputs: Inputs, mix: Mix | None, noise: Noise) -> Tensor:
        rate, own = self.settings.dropout, self.sizes.numbers - self.sizes.structure
        used = own if own or self.sizes.words else self.sizes.numbers
        numbers = noise.blur(inputs.numbers, self.settings.input_noise * inputs.continuous)
        numbers = numbers * (torch.arange(self.sizes.numbers, device=numbers.device) < used)
        hidden = self.embed(noise.drop(numbers / max(used, 1) ** 0.5, rate), inputs.words, noise)
        first = noise.drop(hidden.relu(), rate)
        if mix is None:
            return first
        nodes = first = first * noise.drop(first.new_ones(len(first), 1), rate)
        for _ in range(self.settings.layers):
            nodes = mix(nodes).lerp(first, _RESTART)
        return nodes


class PaperNetwork(NodeNetwork):
    """Eq. 8 to 11 over all pairs of nodes, exactly, with a state for each layer and head."""

    def __init__(self, settings: ResolvedSettings, sizes: Sizes, states: QuantumStates) -> None:
        super().__init__(settings, sizes, "paper")
        width, layers = settings.width, range(settings.layers)
        self.states, self.heads = states, len(states.angles) // settings.layers
        self.attention = nn.ModuleList(QuantumAttention(self.heads) for _ in layers)
        if not settings.softmax:  # A random start would add up all n nodes, and drown each one.
            for gamma in self.attention.parameters():
                nn.init.zeros_(gamma)
        self.layers = nn.ModuleList(GTQCLayer(width, width, self.heads) for _ in layers)
        self.period = {"always": 1, "periodic": settings.angle_period}.get(settings.train_angles)
        self._near: tuple[Inputs | None, list[NearPairs]] = None, []

    def _near_pairs(self, inputs: Inputs) -> list[NearPairs]:
        if self._near[0] is not inputs:
            way_out = "Use the default preset, which attends along edges only."
            self._near = None, []
            for graph in inputs.graphs:
                if (pairs := near_pairs(self.states, graph, way_out=way_out)) is None:
                    raise CapabilityError(f"On {graph} this preset needs --hamiltonian ising.")
                self._near[1].append(NearPairs(graph, pairs, inputs.numbers.device))
            self._near = inputs, self._near[1]
        return self._near[1]

    def mixing(self, inputs: Inputs) -> list[NearValues]:
        measured = [near.measure(self.states) for near in self._near_pairs(inputs)]
        inputs.methods = inputs.methods.union(*(near.methods for near in self._near[1]))
        return measured

    def forward(self, inputs: Inputs, measured: list[NearValues], noise: Noise) -> Tensor:
        numbers = noise.blur(inputs.numbers, self.settings.input_noise * inputs.continuous)
        nodes, sizes = self.embed(numbers, inputs.words, noise), [g.n for g in inputs.graphs]
        layer: Any
        attention: Any
        for k, (layer, attention) in enumerate(zip(self.layers, self.attention, strict=True)):
            heads, softmax = slice(k * self.heads, (k + 1) * self.heads), self.settings.softmax
            each = zip(
                self._near_pairs(inputs), measured, layer.mixed(nodes).split(sizes), strict=True
            )
            mixed = [
                near.attend(values.of_heads(heads), attention.gamma, share, softmax=softmax)
                for near, values, share in each
            ]
            nodes = noise.drop((torch.cat(mixed) + layer.own(nodes)).relu(), self.settings.dropout)
        return nodes
