"""Encoders: from a geometry to the features of which the state is a linear function."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from qgt_core import Array
from qgt_mqt.alignment import principal_axes, shape_coordinates
from qgt_mqt.attention import VALUE_LAYERS, attend, rotation_matrices
from qgt_mqt.domain import Domain
from qgt_mqt.settings import Settings

_HEAVIEST_ATOM = 118
_STRONGEST_CHARGE = 4.0
_AMPLITUDES_AT_ONCE = 2**20


class QuantumLayers(nn.Module):
    """x <- LayerNorm(x + attention(charge * arccos(tanh x))), with one norm for all layers."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.randn(layers, VALUE_LAYERS, width, 3) * math.pi / 3)
        self.score = nn.Parameter(torch.randn(layers, 4, width) * math.pi / 3)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, charges: Tensor) -> Tensor:
        for weights in zip(*rotation_matrices(self.value), self.score, strict=True):
            arccos_tanh = math.pi / 2 - 2 * torch.atan(torch.tanh(x / 2))  # Has no infinite slope.
            x = self.norm(x + attend(charges * arccos_tanh, *weights))
        return x


class ClassicalLayers(nn.Module):
    """The control: ordinary one-head transformer blocks."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 1, 4 * width, 0.0, "gelu", batch_first=True)
            for _ in range(layers)
        )

    def forward(self, x: Tensor, charges: Tensor) -> Tensor:
        sequences = x.flatten(0, -3)
        for block in self.blocks:
            sequences = block(sequences * charges)
        return sequences.view(x.shape)


def _tree(x: Tensor, merge: nn.Module) -> Tensor:
    """Merge neighbours along the second-last axis until one is left."""
    while x.shape[-2] > 1:
        padded = nn.functional.pad(x, (0, 0, 0, x.shape[-2] % 2))
        x = merge(padded.unflatten(-2, (-1, 2)).flatten(-2))
    return x.squeeze(-2)


class Transformer(nn.Module):
    """The paper's network without its last layer. Its weights fit every molecule."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.width, features = settings.width, settings.feature_count
        self.offsets = nn.Parameter(torch.randn(_HEAVIEST_ATOM, 3))
        self.embedding = nn.Linear(4, self.width)
        kind = QuantumLayers if settings.preset == "default" else ClassicalLayers
        self.layers = kind(self.width, settings.layers)
        self.gain = nn.Parameter(torch.zeros(()), requires_grad=kind is QuantumLayers)
        self.widening = nn.Linear(self.width, features)
        self.merges = nn.ModuleList(nn.Linear(2 * features, features, bias=False) for _ in "ne")
        self.norm = nn.LayerNorm(features)

    def forward(self, bohr: Tensor, numbers: Sequence[int]) -> Tensor:
        """Features (geometries, features) of nuclei at (geometries, atoms, 3)."""
        owners = [atom for atom, z in enumerate(numbers) for _ in range(z)]
        electrons = bohr[:, owners] + self.offsets[[k for z in numbers for k in range(z)]]
        vectors = electrons[:, :, None] - bohr[:, None]
        distances = vectors.norm(dim=-1, keepdim=True)
        # Angles of 8 or 17 times pi would make the features oscillate with the geometry.
        charges = bohr.new_tensor(numbers)[:, None] * min(1, _STRONGEST_CHARGE / max(numbers))
        x = self.layers(self.embedding(torch.cat([vectors, distances], -1)), charges)

        reach = x @ torch.linalg.pinv(self.embedding.weight.detach())[-1:].T
        tokens = (1, 2, 3)
        reach_variance, reach_mean = torch.var_mean(reach, tokens, correction=0, keepdim=True)
        variance, mean = torch.var_mean(distances, tokens, correction=0, keepdim=True)
        scale = ((variance + 1e-8) / (reach_variance + 1e-8)).sqrt()
        weights = torch.exp(-(reach - reach_mean) * scale - mean)
        x = self.widening(self.gain.exp() * weights * charges * x)
        for merge in self.merges:  # First the nuclei, then the electrons.
            weights = weights.mean(-2)
            x = weights * self.norm(x.mean(-2) + _tree(x, merge))
        return x

    @torch.no_grad()
    def encode(self, bohr: Array, numbers: Sequence[int]) -> Array:
        """The features of any number of geometries. The weights must be in double precision."""
        step = max(1, (_AMPLITUDES_AT_ONCE >> self.width) // (sum(numbers) * len(numbers)))
        return torch.cat([self(part, numbers) for part in torch.tensor(bohr).split(step)]).numpy()


def chebyshev_features(domain: Domain, bohr: Array, count: int) -> Array:
    """The control with no network: polynomials of lowest degree in the logarithms of distances."""
    if not domain.dimension:
        return np.zeros((len(bohr), count))
    seen = shape_coordinates(domain.inputs(domain.geometries))
    axes = principal_axes(seen)[: domain.dimension]
    low, high = (seen @ axes.T).min(axis=0), (seen @ axes.T).max(axis=0)
    scaled = (2 * shape_coordinates(bohr) @ axes.T - low - high) / np.maximum(high - low, 1e-9)
    products = itertools.chain.from_iterable(
        itertools.combinations_with_replacement(range(len(axes)), degree)
        for degree in itertools.count(1)
    )
    powers = np.array(
        [np.bincount(p, minlength=len(axes)) for p in itertools.islice(products, count)]
    )
    terms = np.polynomial.chebyshev.chebvander(scaled, powers.max())
    return terms[:, np.arange(len(axes)), powers].prod(axis=-1)
