"""A Hamiltonian in which each node's label sets a local field.

qgt correlate DATA --angles 0.3,0.7,0.2 --hamiltonian fields:strength=0.2
"""

from qgt_core import Graph, InputError, PauliSum


def ising_with_fields(graph: Graph, strength: float = 0.1) -> PauliSum:
    """H = sum over edges of w_ij Z_i Z_j + strength * sum over nodes of label_i Z_i."""
    if graph.node_labels is None or graph.node_labels.dtype.kind != "i":
        raise InputError(f"The fields come from whole-number node labels, and {graph} has none.")
    couplings = [(w, "ZZ", edge) for w, edge in zip(graph.couplings, graph.edges, strict=True)]
    fields = [(strength * label, "Z", [node]) for node, label in enumerate(graph.node_labels)]
    return PauliSum(graph.n, couplings + fields)
