"""The randomness that regularises training. All of it follows from the seed and the epoch."""

import functools

import numpy as np
import torch
from torch import Tensor

from qgt_core import Array
from qgt_gtqc.inputs.columns import UNKNOWN

_POOL = 2**20


@functools.cache
def _pool(dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.randn(_POOL, generator=torch.Generator().manual_seed(0)).to(device, dtype)


class Noise:
    """Standard normal numbers, as random stretches of one fixed list.

    Drawing fresh ones would take a CPU as long as the layers that they disturb.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def like(self, tensor: Tensor) -> Tensor:
        pool, size = _pool(tensor.dtype, tensor.device), tensor.numel()
        lengths = np.diff([*range(0, size, _POOL // 2), size]).tolist() or [0]
        parts = [pool[self.rng.integers(_POOL // 2) :][:length] for length in lengths]
        return (torch.cat(parts) if parts[1:] else parts[0]).view(tensor.shape)

    def added(self, tensor: Tensor, deviation: float) -> Tensor:
        return tensor.add(self.like(tensor), alpha=deviation) if deviation else tensor

    def dropped(self, tensor: Tensor, rate: float) -> Tensor:
        """Gaussian dropout: a random factor with the mean and variance of dropout at this rate."""
        if not rate:
            return tensor
        return tensor * self.like(tensor).mul((rate / (1 - rate)) ** 0.5).add_(1)


def with_hidden_labels(labels: Array, strength: float, rng: np.random.Generator) -> Array:
    """A label is hidden the more often the rarer it is, which also teaches the unknown label."""
    if not strength:
        return labels
    chance = np.sqrt(strength) / (1 + np.bincount(labels) / 100)
    return np.where(rng.random(len(labels)) < chance[labels], UNKNOWN, labels)
