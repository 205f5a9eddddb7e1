"""The paper's network without its last layer. Its weights fit every molecule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qgt_core import Array
from qgt_mqt.network.attention import VALUE_LAYERS, Tensor, attend, operations, rotation_matrices
from qgt_mqt.settings import Settings

_HEAVIEST_ATOM = 118
_STRONGEST_CHARGE = 4.0
_AMPLITUDES_AT_ONCE = 2**17


def _first_weights(settings: Settings) -> dict[str, Array]:
    rng, width, features = (
        np.random.default_rng(settings.seed),
        settings.width,
        settings.feature_count,
    )
    weights = {"offsets": rng.normal(size=(_HEAVIEST_ATOM, 3)), "gain": np.zeros(())}

    def linear(name: str, inputs: int, outputs: int, *, bias: bool = True) -> None:
        weights[f"{name}weight"] = rng.uniform(-1, 1, (outputs, inputs)) / math.sqrt(inputs)
        if bias:
            weights[f"{name}bias"] = rng.uniform(-1, 1, outputs) / math.sqrt(inputs)

    def norm(name: str, size: int) -> None:
        weights[f"{name}weight"], weights[f"{name}bias"] = np.ones(size), np.zeros(size)

    linear("embedding.", 4, width)
    linear("widening.", width, features)
    linear("merges.0.", 2 * features, features, bias=False)
    linear("merges.1.", 2 * features, features, bias=False)
    norm("norm.", features)
    if settings.preset == "default":
        shapes = {"value": (VALUE_LAYERS, width, 3), "score": (4, width)}
        for name, shape in shapes.items():
            weights[f"layers.{name}"] = rng.normal(0, math.pi / 3, (settings.layers, *shape))
        norm("layers.norm.", width)
        return weights
    for block in (f"layers.blocks.{k}." for k in range(settings.layers)):
        linear(f"{block}self_attn.in_proj_", width, 3 * width)
        linear(f"{block}self_attn.out_proj.", width, width)
        linear(f"{block}linear1.", width, 4 * width)
        linear(f"{block}linear2.", 4 * width, width)
        norm(f"{block}norm1.", width)
        norm(f"{block}norm2.", width)
    return weights


@dataclass
class Transformer:
    """``weights`` are numpy arrays, or torch tensors while they are being trained."""

    settings: Settings
    weights: dict[str, Tensor]

    @classmethod
    def fresh(cls, settings: Settings) -> "Transformer":
        return cls(settings, _first_weights(settings))

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return x @ self.weights[f"{name}weight"].T + self.weights[f"{name}bias"]

    def _norm(self, name: str, x: Tensor) -> Tensor:
        weights = self.weights
        return operations(x).layer_norm(x, weights[f"{name}weight"], weights[f"{name}bias"])

    def _quantum_layers(self, x: Tensor, charges: Tensor) -> Tensor:
        """x <- LayerNorm(x + attention(charge * arccos(tanh x))), with one norm for all layers."""
        xp = operations(x).library
        value, score = self.weights["layers.value"], self.weights["layers.score"]
        for layer in zip(*rotation_matrices(value), score, strict=True):
            arccos_tanh = math.pi / 2 - 2 * xp.arctan(xp.tanh(x / 2))  # Has no infinite slope.
            x = self._norm("layers.norm.", x + attend(charges * arccos_tanh, *layer))
        return x

    def _classical_layers(self, x: Tensor, charges: Tensor) -> Tensor:
        """The control: ordinary one-head transformer blocks."""
        ops, width = operations(x), self.settings.width
        for block in (f"layers.blocks.{k}." for k in range(self.settings.layers)):
            x = x * charges
            projected = self._linear(f"{block}self_attn.in_proj_", x)
            query, key, value = (projected[..., k * width : (k + 1) * width] for k in range(3))
            mixed = ops.softmax(query @ key.swapaxes(-1, -2) / math.sqrt(width)) @ value
            x = self._norm(f"{block}norm1.", x + self._linear(f"{block}self_attn.out_proj.", mixed))
            hidden = ops.gelu(self._linear(f"{block}linear1.", x))
            x = self._norm(f"{block}norm2.", x + self._linear(f"{block}linear2.", hidden))
        return x

    def __call__(self, bohr: Tensor, numbers: Sequence[int]) -> Tensor:
        """Features (geometries, features) of nuclei at (geometries, atoms, 3)."""
        ops, weights = operations(bohr), self.weights
        xp, owners = ops.library, [atom for atom, z in enumerate(numbers) for _ in range(z)]
        electrons = bohr[:, owners] + weights["offsets"][[k for z in numbers for k in range(z)]]
        vectors = electrons[:, :, None] - bohr[:, None]
        distances = xp.sqrt((vectors * vectors).sum(-1))[..., None]
        # Angles of 8 or 17 times pi would make the features oscillate with the geometry.
        scaled = np.array(numbers)[:, None] * min(1.0, _STRONGEST_CHARGE / max(numbers))
        charges, quantum = ops.constant(scaled, bohr), self.settings.preset == "default"
        x = self._linear("embedding.", xp.concatenate([vectors, distances], -1))
        x = self._quantum_layers(x, charges) if quantum else self._classical_layers(x, charges)

        # Each token fades with the distance that it still encodes, on the scale of the true ones.
        reach = x @ xp.linalg.pinv(ops.detached(weights["embedding.weight"]))[-1:].T
        (reach_mean, reach_variance), (mean, variance) = _moments(reach), _moments(distances)
        scale = xp.sqrt((variance + 1e-8) / (reach_variance + 1e-8))
        fading = xp.exp(-(reach - reach_mean) * scale - mean)
        gain = xp.exp(weights["gain"]) if quantum else 1.0
        x = self._linear("widening.", gain * fading * charges * x)
        for merge in ("merges.0.weight", "merges.1.weight"):  # The nuclei, then the electrons.
            fading = fading.mean(-2)
            x = fading * self._norm("norm.", x.mean(-2) + _tree(x, weights[merge]))
        return x

    def encode(self, bohr: Array, numbers: Sequence[int]) -> Array:
        """The features of any number of geometries, in numpy."""
        tokens = sum(numbers) * len(numbers)
        step = max(1, (_AMPLITUDES_AT_ONCE >> self.settings.width) // tokens)
        return np.concatenate(
            [self(bohr[k : k + step], numbers) for k in range(0, len(bohr), step)]
        )


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance over each geometry's tokens."""
    mean = x.mean((1, 2, 3))[:, None, None, None]
    return mean, ((x - mean) ** 2).mean((1, 2, 3))[:, None, None, None]


def _tree(x: Tensor, merge: Tensor) -> Tensor:
    """Merge neighbours along the second-last axis until one is left."""
    xp = operations(x).library
    while x.shape[-2] > 1:
        if x.shape[-2] % 2:
            x = xp.concatenate([x, xp.zeros_like(x[..., :1, :])], -2)
        x = x.reshape(*x.shape[:-2], -1, 2 * x.shape[-1]) @ merge.T
    return x[..., 0, :]
