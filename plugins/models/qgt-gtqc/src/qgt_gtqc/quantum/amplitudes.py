"""The amplitudes of one particle walking on a graph, as differentiable torch tensors.

M holds the couplings of an XY model off its diagonal and the local fields on it. A backend
measures U(t) = exp(-i t M): see :mod:`qgt_core.walks`. With M = V diag(l) V^T, a change dM gives

    dU = V (D * (V^T dM V)) V^T,    D_ab = -i t exp(-i t (l_a + l_b) / 2) sinc(t (l_a - l_b) / 2),

which stays finite where eigenvalues coincide. Derivatives come from this formula on every
backend, so they are exact and cost no shots.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from qgt_core import Array, Backend, InputError, Result
from qgt_core.walks import walk_amplitudes
from qgt_gtqc.quantum.tensors import as_numbers, is_remote, pad_pairs

TIMES = 8
TIME_STEP = 0.5


def channels_last(values: Array) -> Array:
    """A backend's (times, n, n, 2) amplitudes as (n, n, 2 times): real parts, then imaginary."""
    return values.transpose(1, 2, 3, 0).reshape(*values.shape[1:3], -1)


class _Amplitudes(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, matrices: Tensor, times: Tensor, sizes: Sequence[int], options: dict[str, Any]
    ) -> Tensor:
        ctx.save_for_backward(matrices, times)
        walks = [matrix[:n, :n] for matrix, n in zip(as_numbers(matrices), sizes, strict=True)]
        precision = "double" if matrices.dtype == torch.float64 else "single"
        results = walk_amplitudes(walks, as_numbers(times), precision=precision, **options)
        blocks = [channels_last(result.values) for result in results]
        return pad_pairs(blocks, matrices.shape[1]).to(matrices)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, Tensor, None, None]:
        real = torch.promote_types(cotangent.dtype, torch.float32)
        matrices, times = (tensor.to(real) for tensor in ctx.saved_tensors)
        graphs, n = matrices.shape[:2]
        with torch.autocast(matrices.device.type, enabled=False):
            levels, modes = torch.linalg.eigh(matrices)
            # V^T G V for each channel G of the cotangent. Only its symmetric part matters.
            half = (modes.mT @ cotangent.to(real).flatten(2)).view(graphs, n, n, -1)
            turned = modes.mT @ half.transpose(1, 2).flatten(2)
            of_real, of_imaginary = turned.view(graphs, n, n, 2, -1).permute(3, 4, 0, 1, 2)
            t = times[:, None, None, None]
            mean = t * (levels[:, :, None] + levels[:, None]) / 2
            gap = (t * (levels[:, :, None] - levels[:, None]) / 2).abs().clamp(min=1e-12)
            slopes = -(of_real * mean.sin() + of_imaginary * mean.cos())
            by_matrix = modes @ (t * slopes * gap.sin() / gap).sum(dim=0) @ modes.mT
            by_time = (slopes.diagonal(dim1=2, dim2=3) * levels).sum(dim=(1, 2))
        return (by_matrix + by_matrix.mT) / 2, by_time, None, None


def quantum_amplitudes(
    matrices: Tensor,
    times: Tensor,
    sizes: Sequence[int] | None = None,
    *,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
) -> Tensor:
    """exp(-i t M), differentiable once in the symmetric (graphs, N, N) ``matrices`` and ``times``.

    The result is (graphs, N, N, 2 times), real parts first, with the dtype and device of
    ``matrices``. ``sizes`` gives each graph's node count where matrices are padded with zeros.
    """
    if matrices.ndim != 3 or times.ndim != 1:
        raise InputError("matrices must have shape (graphs, N, N), and times (times,).")
    options = {"backend": backend, "shots": shots, "seed": seed}
    if sizes is None:
        sizes = [matrices.shape[1]] * len(matrices)
    amplitudes: Tensor = _Amplitudes.apply(matrices, times, sizes, options)
    return amplitudes


class QuantumWalk(nn.Module):
    """Walk amplitudes with times, a field for each kind of node and a coupling for each kind of
    edge, all of which can train:

        M_ij = time_unit * weight_ij * couplings[kind of edge ij],    M_ii = fields[kind of node i].

    At first M is the weighted adjacency matrix times ``time_unit``, and the times are 0.5, 1, ...
    With ``seed``, all shots are repeatable.
    """

    def __init__(
        self,
        times: int = TIMES,
        node_kinds: int = 1,
        edge_kinds: int = 1,
        *,
        backend: Backend = None,
        shots: int | None = None,
        trainable: bool = True,
        time_unit: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        if not 0 < time_unit < math.inf or min(times, node_kinds, edge_kinds) < 1:
            raise InputError("A walk's time_unit and its counts must be positive.")
        self.backend, self.shots, self.time_unit, self.seed = backend, shots, time_unit, seed
        self.rng = np.random.default_rng(int(torch.randint(2**62, ())) if seed is None else seed)
        self.times = nn.Parameter(TIME_STEP * torch.arange(1.0, times + 1))
        self.fields = nn.Parameter(torch.zeros(node_kinds))
        self.couplings = nn.Parameter(torch.ones(edge_kinds))
        self.requires_grad_(trainable)

    @property
    def channels(self) -> int:
        """The numbers that each pair of nodes gets."""
        return 2 * len(self.times)

    @property
    def remote(self) -> bool:
        """Whether measuring sends work to another machine, or costs money."""
        return is_remote(self.backend)

    def matrices(
        self,
        sizes: Sequence[int],
        edges: Tensor,
        weights: Tensor | None = None,
        node_kinds: Tensor | None = None,
        edge_kinds: Tensor | None = None,
    ) -> Tensor:
        """M for each graph, padded with zeros to (graphs, N, N).

        Args:
            sizes: Each graph's node count.
            edges: (edges, 3) rows of graph, i and j, in one direction or both.
            weights: (edges,), 1 by default.
            node_kinds: (graphs, N) positions in ``fields``, 0 by default.
            edge_kinds: (edges,) positions in ``couplings``, 0 by default.
        """
        n, device = max(sizes), self.times.device
        graph, i, j = edges.T
        values = self.time_unit * self.couplings[graph * 0 if edge_kinds is None else edge_kinds]
        values = values if weights is None else values * weights.to(values)
        # Both directions of an edge land on one cell, where they are averaged.
        cells = (graph * n + i.minimum(j)) * n + i.maximum(j)
        upper = values.new_zeros(len(sizes) * n * n)
        upper = upper.scatter_reduce(0, cells, values, "mean", include_self=False).view(-1, n, n)
        present = torch.arange(n, device=device) < torch.tensor(sizes, device=device)[:, None]
        fields = self.fields[0 if node_kinds is None else node_kinds] * present
        return upper + upper.triu(1).mT + torch.diag_embed(fields)

    def forward(self, matrices: Tensor, sizes: Sequence[int]) -> Tensor:
        """Zero-padded amplitudes (graphs, N, N, channels) of these :meth:`matrices`, or others."""
        seed = int(self.rng.integers(2**62))
        return quantum_amplitudes(
            matrices, self.times, sizes, backend=self.backend, shots=self.shots, seed=seed
        )

    def measure(self, matrices: Sequence[Array]) -> list[Result]:
        """Full results for unpadded matrices at the present times, with no gradient."""
        seed = int(self.rng.integers(2**31)) if self.shots else self.seed
        options: dict[str, Any] = {"backend": self.backend, "shots": self.shots, "seed": seed}
        return walk_amplitudes(matrices, as_numbers(self.times), precision="single", **options)
