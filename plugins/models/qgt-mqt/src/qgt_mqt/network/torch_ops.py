"""The operations of ``numpy_ops``, with gradients, for training in torch."""

import torch
from torch import Tensor
from torch.nn import functional

from qgt_core import Array

library = torch
detached = Tensor.detach
lerp = torch.lerp
gelu = functional.gelu


def constant(values: Array, like: Tensor) -> Tensor:
    return torch.as_tensor(values, dtype=like.dtype, device=like.device)


class _Permute(torch.autograd.Function):
    """Reorders rows. Knowing the inverse spares the backward pass a scattered sum."""

    @staticmethod
    def forward(ctx: torch.autograd.function.BackwardCFunction, *args: Tensor) -> Tensor:
        rows, gather, scatter = args
        ctx.save_for_backward(scatter)
        return rows.index_select(0, gather)

    @staticmethod
    def backward(ctx: torch.autograd.function.BackwardCFunction, *grads: Tensor) -> tuple:
        return grads[0].index_select(0, ctx.saved_tensors[0]), None, None


def permuted(rows: Tensor, gather: Array, scatter: Array) -> Tensor:
    return _Permute.apply(rows, torch.from_numpy(gather), torch.from_numpy(scatter))


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)
