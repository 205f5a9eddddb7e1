"""The paper's attention and update rule as plain torch modules, on padded batches."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from qgt_core import InputError


def normalise_scores(scores: Tensor, mask: Tensor, *, softmax: bool) -> Tensor:
    """(graphs, heads, N, N) scores with padded columns at zero, after a row softmax if asked."""
    present = mask[:, None, None, :]
    return scores.masked_fill(~present, -torch.inf).softmax(-1) if softmax else scores * present


class QuantumAttention(nn.Module):
    """A_ij = gamma . C_ij (eq. 8), or its softmax over each row (eq. 9), for each head."""

    def __init__(self, heads: int = 1, *, softmax: bool = False) -> None:
        super().__init__()
        self.softmax = softmax
        self.gamma = nn.Parameter(torch.randn(heads, 3, 3) / 9)

    def forward(self, correlators: Tensor, mask: Tensor) -> Tensor:
        """(graphs, N, N, heads, 3, 3) and the (graphs, N) node mask give (graphs, heads, N, N)."""
        scores = torch.einsum("gijhab,hab->ghij", correlators, self.gamma)
        return normalise_scores(scores, mask, softmax=self.softmax)


class GTQCLayer(nn.Module):
    """H <- activation((A H || H) W) for each head (eq. 10), side by side (eq. 11).

    ``out_features`` counts all heads. A may come from :class:`QuantumAttention` or from any
    :class:`qgt_core.Aggregator`.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        heads: int = 1,
        activation: Callable[[Tensor], Tensor] | None = torch.relu,
    ) -> None:
        super().__init__()
        if out_features % heads:
            raise InputError(f"The width, {out_features}, must be a multiple of {heads} heads.")
        self.heads, self.activation = heads, activation
        self.mixed = nn.Linear(in_features, out_features, bias=False)
        self.own = nn.Linear(in_features, out_features)

    def forward(self, nodes: Tensor, attention: Tensor) -> Tensor:
        """(graphs, N, in_features) and (graphs, heads, N, N) give (graphs, N, out_features)."""
        values = self.mixed(nodes).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        updated = (attention @ values).transpose(1, 2).flatten(2) + self.own(nodes)
        return updated if self.activation is None else self.activation(updated)
