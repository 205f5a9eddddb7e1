"""Quantum attention for PyTorch Geometric. It works on the user's PyG, and imports none."""

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from qgt_core import Array, InputError
from qgt_core.graph import distinct_edges
from qgt_data import from_pyg
from qgt_gtqc.conv import QuantumConvBase
from qgt_gtqc.nodes.attention import adjacency

__all__ = ["QuantumConv", "from_pyg"]


def _role(tensor: Tensor) -> str:
    if tensor.ndim > 1:
        return "edge_attr"
    return "edge_weight" if tensor.is_floating_point() else "batch"


def _owners(n: int, edge_index: Tensor, batch: Tensor | None) -> Array:
    if batch is None:
        edges = distinct_edges(n, edge_index.long().cpu().numpy().T).edges
        return connected_components(adjacency(n, edges), directed=False)[1]
    if batch.shape != (n,) or batch.is_floating_point() or bool((batch < 0).any()):
        raise InputError(
            f"batch must hold a graph's number for each of {n} nodes. If these are attributes of "
            "edges, pass them as edge_attr=..."
        )
    return batch.cpu().numpy()


class QuantumConv(QuantumConvBase):
    """``layer(x, edge_index, batch=None, edge_weight=None, edge_attr=None)``.

    Attention spans each graph of ``batch``. Without ``batch``, as inside PyG's GPSConv, it spans
    each connected component, so graphs never mix.

    PyG's layers differ in their third argument, and this one stands in for any of them: a vector
    of integers there is ``batch``, one of real numbers ``edge_weight``, and a table ``edge_attr``.
    """

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        *others: Tensor | None,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        given = {"batch": batch, "edge_weight": edge_weight, "edge_attr": edge_attr}
        for place, tensor in enumerate(others):
            if tensor is None:
                continue
            role = _role(tensor)
            after_batch = place == 1 and (others[0] is None or _role(others[0]) == "batch")
            if after_batch and (role == "batch" or self.edge_dim is None):
                role = "edge_weight"  # The order of the signature.
            if given[role] is not None:
                raise InputError(f"{role} was given twice. Pass each argument by its name.")
            given[role] = tensor
        batch, edge_weight, edge_attr = given.values()
        if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
            raise InputError("QuantumConv needs an edge_index. Leave out ToSparseTensor.")
        return self.mix(x, _owners(len(x), edge_index, batch), edge_index, edge_weight, edge_attr)
