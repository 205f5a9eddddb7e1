"""Between a backend's arrays and padded torch tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qgt_core import Array, Backend, choose_backend


def is_remote(backend: Backend) -> bool:
    """Whether measuring sends work to another machine, or costs money."""
    if backend is None:
        return False
    able = choose_backend(backend).capabilities
    return able.paid or not able.local


def as_numbers(tensor: Tensor) -> Array:
    """A tensor's values on the CPU, in single precision at least."""
    return tensor.detach().to("cpu", torch.promote_types(tensor.dtype, torch.float32)).numpy()


def pad_pairs(blocks: Sequence[Array], nodes: int | None = None) -> Tensor:
    """Arrays of shape (n, n, ...), zero-padded to (graphs, N, N, ...)."""
    nodes = nodes or max(map(len, blocks))
    padded = np.empty((len(blocks), nodes, nodes, *blocks[0].shape[2:]), blocks[0].dtype)
    for slot, block in zip(padded, blocks, strict=True):
        n = len(block)
        slot[:n, :n], slot[:n, n:], slot[n:] = block, 0, 0
    return torch.from_numpy(padded)
