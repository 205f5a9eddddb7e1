"""Correlators as differentiable torch tensors, from any backend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from qgt_core import (
    Array,
    Backend,
    Correlators,
    Graph,
    InputError,
    Program,
    Result,
    choose_backend,
    execute,
    gradients,
    graph_programs,
    measure_correlations,
)
from qgt_gtqc.quantum.angles import random_angles
from qgt_gtqc.quantum.tensors import as_numbers, is_remote, pad_pairs


@dataclass(frozen=True)
class _Job:
    """How to measure, apart from the graphs and the angles."""

    hamiltonian: str
    anisotropy: float
    backend: Backend
    shots: int | None
    seed: int | None

    def options(self, angles: Tensor, programs: Sequence[Program]) -> dict[str, Any]:
        """With no backend named, the programs run on the angles' GPU if some backend can."""
        backend = self.backend
        if backend is None and angles.is_cuda:
            observables, device = [Correlators()] * len(programs), str(angles.device)
            backend = choose_backend(None, programs, observables, self.shots, device=device)
        precision = "double" if angles.dtype == torch.float64 else "single"
        return {"backend": backend, "shots": self.shots, "seed": self.seed, "precision": precision}


class _Correlate(torch.autograd.Function):
    """One (..., n, n, 3, 3) tensor for each graph, on the CPU."""

    @staticmethod
    def forward(ctx: Any, angles: Tensor, graphs: Sequence[Graph], job: _Job) -> tuple[Tensor, ...]:
        ctx.programs = graph_programs(graphs, as_numbers(angles), job.hamiltonian, job.anisotropy)
        ctx.options = job.options(angles, ctx.programs)
        ctx.like = {"device": angles.device, "dtype": angles.dtype}
        results = execute(ctx.programs, Correlators(), **ctx.options)
        return tuple(torch.from_numpy(result.values) for result in results)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor, None, None]:
        options = dict(ctx.options)
        if options["seed"] is not None:
            options["seed"] += 1  # Shots shared with the forward pass would bias the gradient.
        parts = gradients(ctx.programs, Correlators(), [c.numpy() for c in cotangents], **options)
        return torch.as_tensor(np.sum(parts, axis=0), **ctx.like), None, None


def _cells(array: Array) -> Array:
    """All but the first three axes as one opaque item, which numpy moves ten times faster."""
    flat = np.ascontiguousarray(array).reshape(*array.shape[:3], -1)
    return flat.view(f"V{flat.shape[-1] * flat.itemsize}")[..., 0]


def pairs_first(values: Array) -> Array:
    """(heads, n, n, 3, 3) correlators as a contiguous (n, n, heads, 3, 3) array."""
    moved = np.ascontiguousarray(_cells(values).transpose(1, 2, 0))
    return moved.view(values.dtype).reshape(*moved.shape, 3, 3)


class _Pad(torch.autograd.Function):
    """Autograd's own slice assignment would copy the whole batch once for each graph."""

    @staticmethod
    def forward(ctx: Any, *blocks: Tensor) -> Tensor:
        ctx.shapes = [block.shape for block in blocks]
        return pad_pairs([pairs_first(block.detach().numpy()) for block in blocks])

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, ...]:
        parts = []
        for slot, shape in zip(cotangent.contiguous().numpy(), ctx.shapes, strict=True):
            part = np.empty(shape, slot.dtype)
            _cells(part)[...] = _cells(slot)[: shape[1], : shape[1]].transpose(2, 0, 1)
            parts.append(torch.from_numpy(part))
        return tuple(parts)


@overload
def quantum_correlations(
    graph: Graph, angles: Tensor, hamiltonian: str = ..., backend: Backend = ..., **options: Any
) -> Tensor: ...


@overload
def quantum_correlations(
    graph: Iterable[Graph],
    angles: Tensor,
    hamiltonian: str = ...,
    backend: Backend = ...,
    **options: Any,
) -> list[Tensor]: ...


def quantum_correlations(  # type: ignore[misc]
    graph: Graph | Iterable[Graph],
    angles: Tensor,
    hamiltonian: str = "ising",
    backend: Backend = None,
    *,
    anisotropy: float = 0.5,
    shots: int | None = None,
    seed: int | None = None,
) -> Tensor | list[Tensor]:
    """:func:`qgt_core.correlations`, differentiable once in ``angles``.

    The result has the dtype and device of ``angles``; float64 is computed in double precision.
    """
    if not isinstance(angles, Tensor) or not angles.is_floating_point():
        raise InputError("angles must be a torch tensor of floating-point numbers.")
    graphs = list(graph) if isinstance(graph, Iterable) else [graph]
    job = _Job(hamiltonian, anisotropy, backend, shots, seed)
    values = [v.to(angles) for v in _Correlate.apply(angles, graphs, job)] if graphs else []
    return values[0] if isinstance(graph, Graph) else values


class QuantumStates(nn.Module):
    """One parameterised graph state for each head (eq. 7), and its correlators.

    The ``angles`` parameter has shape (heads, 2 depth + 1). Its times are multiplied by
    ``time_unit``. With ``seed``, the first angles and all shots are repeatable.
    """

    angle_units: Tensor

    def __init__(
        self,
        heads: int = 4,
        depth: int = 1,
        *,
        hamiltonian: str = "ising",
        anisotropy: float = 0.5,
        backend: Backend = None,
        shots: int | None = None,
        trainable: bool = True,
        time_unit: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self.job = _Job(hamiltonian, anisotropy, backend, shots, seed)
        self.rng = np.random.default_rng(int(torch.randint(2**62, ())) if seed is None else seed)
        first = torch.tensor(random_angles(heads, depth, self.rng), dtype=torch.get_default_dtype())
        self.angles = nn.Parameter(first, requires_grad=trainable)
        self.register_buffer("angle_units", torch.tensor([1.0, *[time_unit, 1.0] * depth]))

    @property
    def remote(self) -> bool:
        """Whether measuring sends work to another machine, or costs money."""
        return is_remote(self.job.backend)

    def forward(self, graphs: Sequence[Graph]) -> Tensor:
        """Zero-padded correlators of shape (graphs, N, N, heads, 3, 3)."""
        job = replace(self.job, seed=int(self.rng.integers(2**62)))
        values = _Correlate.apply(self.angles * self.angle_units, graphs, job)
        padded: Tensor = _Pad.apply(*values)
        return padded.to(self.angles)

    def check(self, graphs: Sequence[Graph]) -> None:
        """Raise the error that measuring these graphs would, without running anything."""
        job, angles = self.job, as_numbers(self.angles * self.angle_units)
        programs = graph_programs(graphs, angles, job.hamiltonian, job.anisotropy)
        choose_backend(job.backend, programs, [Correlators()] * len(programs), job.shots)

    def measure(self, graphs: Sequence[Graph]) -> list[Result]:
        """Full results at the present angles. Frozen ones use the active cache and executor."""
        job = self.job
        state = (
            graphs,
            as_numbers(self.angles * self.angle_units),
            job.hamiltonian,
            job.anisotropy,
        )
        wanted = self.angles.requires_grad or self.angles.is_cuda
        programs = graph_programs(*state) if wanted else []
        options = job.options(self.angles, programs)
        if self.angles.requires_grad:
            return execute(programs, Correlators(), **options)
        return measure_correlations(*state, **options)
