"""Parameter updates: orthogonalised momentum for hidden matrices, AdamW for the rest."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from qgt_gtqc.settings import ResolvedSettings

_WARM_UP = 0.05
_MOMENTUM = 0.9
_SMALLEST_MATRIX = 16
_WORTH_BFLOAT16 = 2**14


def _orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push all singular values of a stack of wide matrices towards 1, by Newton-Schulz steps."""
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.float()


class Muon:
    """Muon (Jordan et al., 2024) on matrices of one shape. Unlike torch's, it steps them all at
    once, which makes it cheap beside a small network's own step on a CPU."""

    def __init__(self, matrices: list[Tensor], decay: float, dtype: torch.dtype) -> None:
        self.matrices, self.decay, self.dtype = matrices, decay, dtype
        self.state = [torch.zeros_like(torch.stack(matrices))]

    def step(self, rate: float) -> None:
        slopes = torch.stack([matrix.grad for matrix in self.matrices])  # type: ignore[misc]
        ahead = slopes.lerp_(self.state[0].lerp_(slopes, 1 - _MOMENTUM), _MOMENTUM)
        rows, columns = ahead.shape[1:]
        wide = _orthogonalise(ahead if rows <= columns else ahead.mT, self.dtype)
        steps = wide if rows <= columns else wide.mT.contiguous()
        size = 0.2 * math.sqrt(max(rows, columns))  # The size of a typical AdamW step.
        torch._foreach_mul_(self.matrices, 1 - rate * self.decay)
        torch._foreach_sub_(self.matrices, steps.unbind(), alpha=rate * size)


class AdamW:
    """torch's fused AdamW, without its Optimizer class, whose import of a compiler takes 1 s."""

    def __init__(self, parameters: list[Tensor], decay: float) -> None:
        self.slots = [
            (p, torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device))
            for p in parameters
        ]
        self.state = [tensor for _, *moments in self.slots for tensor in moments]
        self.decay = decay

    def step(self, rate: float) -> None:
        rows = [(p, p.grad, *moments) for p, *moments in self.slots if p.grad is not None]
        parameters, slopes, means, squares, counts = map(list, zip(*rows, strict=True))
        adamw(
            parameters, slopes, means, squares, [], counts, fused=True, amsgrad=False, beta1=0.9,
            beta2=0.999, lr=rate, weight_decay=self.decay, eps=1e-8, maximize=False,
        )  # fmt: skip


class Optimiser:
    """All parameters under one schedule: a short warm-up, then a straight fall to zero.

    The paper's preset is plain Adam at a constant rate.
    """

    def __init__(
        self, model: nn.Module, settings: ResolvedSettings, *, mixed_precision: bool = False
    ) -> None:
        self.rate, self.plain = settings.learning_rate, settings.recipe.as_published
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        decayed: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in model.named_parameters():
            if not parameter.requires_grad:
                continue
            if parameter.ndim != 2 or name.endswith("angles"):
                others.append(parameter)
            elif self.plain or "embedding" in name or min(parameter.shape) < _SMALLEST_MATRIX:
                decayed.append(parameter)
            else:
                by_shape[parameter.shape].append(parameter)
        self.parts: list[AdamW | Muon] = [AdamW(decayed, settings.weight_decay), AdamW(others, 0.0)]
        for shape, same in by_shape.items():
            halved = mixed_precision and len(same) * shape.numel() >= _WORTH_BFLOAT16
            dtype = torch.bfloat16 if halved else torch.float32
            self.parts.append(Muon(same, settings.weight_decay, dtype))

    @torch.no_grad()
    def step(self, progress: float) -> None:
        """Apply and clear the gradients. ``progress`` runs from 0 to 1 over the whole run."""
        factor = 1.0 if self.plain else min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        for part in self.parts:
            part.step(self.rate * factor)
        for parameter in self.parameters:
            parameter.grad = None

    def tensors(self) -> dict[str, Tensor]:
        """The state, flat, for a checkpoint."""
        return {str(k): t for k, t in enumerate(t for part in self.parts for t in part.state)}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Undo :meth:`tensors`."""
        for key, own in self.tensors().items():
            own.copy_(tensors[key])
