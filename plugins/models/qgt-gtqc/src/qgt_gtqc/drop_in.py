"""What the DGL and PyTorch Geometric layers share: their batches are one disjoint graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qgt_core import Array, Graph, InputError
from qgt_core.graph import distinct_edges
from qgt_core.runs.resources import require_memory
from qgt_gtqc.nn.layers import GTQCLayer, QuantumAttention
from qgt_gtqc.quantum.correlators import QuantumStates


def as_array(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else tensor.detach().cpu().numpy()


def split_batch(sizes: Sequence[int], edge_index: Tensor, weights: Tensor | None) -> list[Graph]:
    """The graphs of a batch. Self loops add only a constant to a Hamiltonian, and are skipped."""
    if weights is not None and weights.requires_grad:
        raise InputError("Edge weights are couplings, and get no gradient. Detach them first.")
    if weights is not None and weights.numel() != edge_index.shape[1]:
        raise InputError(f"Give one weight for each edge, not shape {tuple(weights.shape)}.")
    starts = np.cumsum([0, *sizes])
    couplings = None if weights is None else weights.double().flatten().cpu().numpy()
    edges, rows, _ = distinct_edges(int(starts[-1]), edge_index.long().cpu().numpy().T, couplings)
    owners = np.searchsorted(starts, edges, side="right") - 1
    if np.any(owners[:, 0] != owners[:, 1]):
        raise InputError("An edge joins two graphs of the batch.")
    cuts = np.searchsorted(owners[:, 0], np.arange(len(starts)))
    local = edges - starts[owners]
    return [
        Graph.from_canonical(
            n, local[a:b], weights=None if couplings is None else couplings[rows[a:b]]
        )
        for n, a, b in zip(sizes, cuts, cuts[1:], strict=False)
        if n
    ]


class BatchedLayer(nn.Module):
    """Eq. 7 to 11 in one module: quantum states, attention and the update.

    Args:
        in_features, out_features: Widths; ``out_features`` counts all heads.
        softmax: Normalise each row of attention (eq. 9).
        activation: Applied to the output. None by default, as in both libraries' own layers.
        states: Options of :class:`QuantumStates`: depth, hamiltonian, backend, shots,
            trainable, time_unit, seed.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        heads: int = 1,
        *,
        softmax: bool = False,
        activation: Callable[[Tensor], Tensor] | None = None,
        **states: Any,
    ) -> None:
        super().__init__()
        self.states = QuantumStates(heads, **states)
        self.attention = QuantumAttention(heads, softmax=softmax)
        self.update = GTQCLayer(in_features, out_features, heads, activation)

    def mix(self, nodes: Tensor, graphs: Sequence[Graph]) -> Tensor:
        """(all nodes, in_features) to (all nodes, out_features), attending within each graph."""
        sizes = torch.tensor([graph.n for graph in graphs], device=nodes.device)
        largest = max(graphs, key=lambda graph: graph.n)
        require_memory(
            len(graphs) * largest.n**2 * self.update.heads * 30 * nodes.element_size(),
            f"Attention for {len(graphs)} graph(s) padded to {largest}",
            "Use smaller batches.",
        )
        mask = torch.arange(largest.n, device=nodes.device) < sizes[:, None]
        padded = nodes.new_zeros(*mask.shape, nodes.shape[-1]).index_put((mask,), nodes)
        return self.update(padded, self.attention(self.states(graphs), mask))[mask]
