"""Whitening that does not amplify noise.

Quantum features are nearly collinear, and much of the graph shows in their small directions. A
principal direction of variance v is scaled by sqrt(v) / (v + floor): to unit variance well above
the floor, and towards zero below it, where a device would return mostly noise.
"""

import torch
from torch import Tensor, nn

_RELATIVE_FLOOR = 1e-3


def whitening(samples: Tensor, noise: float) -> tuple[Tensor, Tensor]:
    """The centre and the symmetric matrix for rows of samples with noise of this deviation."""
    samples, identity = samples.cpu().double(), torch.eye(samples.shape[1])
    if len(samples) < 2:
        return torch.zeros(len(identity)), identity
    variances, axes = torch.linalg.eigh(torch.atleast_2d(samples.T.cov()))
    if variances[-1] < 1e-10:
        return samples.mean(dim=0).float(), identity
    variances = variances.clamp(min=0)
    gains = variances.sqrt() / (variances + _RELATIVE_FLOOR * variances[-1] + noise**2)
    return samples.mean(dim=0).float(), (axes * gains @ axes.T).float()


def whitened_linear(layer: nn.Linear, centre: Tensor, matrix: Tensor, inputs: Tensor) -> Tensor:
    """``layer((inputs - centre) @ matrix)`` in one pass over the inputs."""
    with torch.autocast(inputs.device.type, enabled=False):
        weight = layer.weight @ matrix
        bias = layer.bias - weight @ centre
    return nn.functional.linear(inputs, weight, bias)


class WhitenedLinear(nn.Module):
    """A linear layer on whitened inputs."""

    centre: Tensor
    whitening: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.layer = nn.Linear(inputs, outputs)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("whitening", torch.eye(inputs))

    def calibrate(self, samples: Tensor, noise: float) -> None:
        self.centre[:], self.whitening[:] = whitening(samples, noise)

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return whitened_linear(self.layer, self.centre, self.whitening, inputs)
