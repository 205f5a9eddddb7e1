"""Training under ``torchrun``: each rank takes a share of every batch, and gradients are summed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

from qgt_core import Array


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


@contextmanager
def torchrun_group() -> Iterator[None]:
    """Join the other ranks inside the block, if torchrun started this process."""
    joining = distributed.is_torchelastic_launched() and not distributed.is_initialized()
    if joining:
        distributed.init_process_group("gloo")
    try:
        yield
    finally:
        if joining:
            distributed.destroy_process_group()


def own_share(indices: Array) -> Array:
    """The graphs of a batch that this rank works on."""
    return indices[rank() :: world_size()]


def sum_gradients(parameters: Sequence[Tensor]) -> None:
    """Give every rank the gradient of the whole batch, in one exchange."""
    if world_size() == 1:
        return
    own = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = torch.cat([gradient.flatten() for gradient in own])
    distributed.all_reduce(flat)
    for parameter, total in zip(parameters, flat.split([g.numel() for g in own]), strict=True):
        parameter.grad = total.view_as(parameter).clone()


def gather[Value](value: Value) -> list[Value]:
    """Every rank's value, in the order of the ranks."""
    values = [value] * world_size()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values
