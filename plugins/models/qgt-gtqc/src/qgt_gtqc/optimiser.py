"""Parameter updates: orthogonalised momentum for hidden matrices, AdamW for the rest."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from qgt_gtqc.settings import ResolvedSettings

_WARM_UP = 0.05
_MOMENTUM = 0.9
_SMALLEST_MATRIX = 16


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push all singular values of a stack of wide matrices towards 1, by Newton-Schulz steps."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024). Unlike torch's, it steps all matrices of one shape at once,
    in float32, which makes it cheap beside a small network's own step on a CPU."""

    def __init__(self, matrices: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": same} for same in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            slopes = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(slopes)
            ahead = slopes.lerp_(state["momentum"].lerp_(slopes, 1 - _MOMENTUM), _MOMENTUM)
            rows, columns = ahead.shape[1:]
            steps = _orthogonalise(ahead) if rows <= columns else _orthogonalise(ahead.mT).mT
            size = 0.2 * math.sqrt(max(rows, columns))  # The size of a typical AdamW step.
            for matrix, step in zip(matrices, steps, strict=True):
                matrix.mul_(1 - rate * group["weight_decay"]).sub_(step, alpha=rate * size)


class Optimiser:
    """All parameters under one schedule: a short warm-up, then a straight fall to zero.

    The paper's preset is plain Adam at a constant rate.
    """

    def __init__(self, model: nn.Module, settings: ResolvedSettings) -> None:
        self.rate, self.plain = settings.learning_rate, settings.preset == "paper"
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        matrices, decayed, others = [], [], []
        for name, parameter in model.named_parameters():
            if not parameter.requires_grad:
                continue
            if parameter.ndim != 2 or name.endswith("angles"):
                others.append(parameter)
            elif self.plain or "embedding" in name or min(parameter.shape) < _SMALLEST_MATRIX:
                decayed.append(parameter)
            else:
                matrices.append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": decayed},
            {"params": others, "weight_decay": 0.0},
        ]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, self.rate, weight_decay=settings.weight_decay, fused=True)
        ]
        if matrices:
            self.parts.append(Muon(matrices, self.rate, settings.weight_decay))

    def step(self, progress: float) -> None:
        """Apply and clear the gradients. ``progress`` runs from 0 to 1 over the whole run."""
        factor = 1.0 if self.plain else min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = self.rate * factor
            part.step()
        for parameter in self.parameters:
            parameter.grad = None

    def tensors(self) -> dict[str, Tensor]:
        """The state, flat, for a checkpoint."""
        return {
            f"{k}.{index}.{name}": value
            for k, part in enumerate(self.parts)
            for index, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Undo :meth:`tensors`."""
        states = [part.state_dict() for part in self.parts]
        for key, value in tensors.items():
            k, index, name = key.split(".")
            states[int(k)]["state"].setdefault(int(index), {})[name] = value
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
