"""The layer behind the QuantumConv of PyTorch Geometric and of DGL.

In both libraries a batch is one disjoint graph. Small graphs are padded and attend through dense
matrices; large ones attend through :mod:`qgt_gtqc.nodes.attention`, which gives the same result.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from qgt_core import Array, CapabilityError, Graph, InputError
from qgt_core.graph import distinct_edges
from qgt_gtqc.nn.layers import GTQCLayer, QuantumAttention, normalise_scores
from qgt_gtqc.nodes.attention import SPARSE_FROM_NODES, NearPairs, near_pairs
from qgt_gtqc.quantum.amplitudes import QuantumWalk
from qgt_gtqc.quantum.angles import random_angles
from qgt_gtqc.quantum.correlators import QuantumStates
from qgt_gtqc.training.devices import require_device_memory

KINDS = ("correlators", "amplitudes")
_PADDING_FREE_PAIRS = 2**17
_WAY_OUT = "Give the layer a max_degree, or fewer heads."


class Parts(NamedTuple):
    """The graphs of a batch.

    Attributes:
        nodes: For each graph, the batch's number of each of its nodes.
        edges: For each graph, the column of ``edge_index`` that gave each of its edges.
    """

    graphs: list[Graph]
    nodes: list[Array]
    edges: list[Array]

    @classmethod
    def of(cls, owners: Array, edge_index: Tensor, weights: Tensor | None) -> Self:
        """``owners`` numbers each node's graph. Self loops add only a constant, and are skipped."""
        if weights is not None and weights.numel() != edge_index.shape[1]:
            raise InputError(f"Give one weight for each edge, not shape {tuple(weights.shape)}.")
        couplings = None if weights is None else weights.detach().double().flatten().cpu().numpy()
        pairs, columns, _ = distinct_edges(
            len(owners), edge_index.long().cpu().numpy().T, couplings
        )
        first, second = owners[pairs].T
        if np.any(first != second):
            raise InputError("An edge joins two graphs of the batch.")
        sizes, by_node = np.bincount(owners), np.argsort(owners, kind="stable")
        starts, by_edge = np.cumsum([0, *sizes]), np.argsort(first, kind="stable")
        local = np.argsort(by_node) - starts[owners]
        pairs, columns = local[pairs[by_edge]], columns[by_edge]
        cuts = np.searchsorted(first[by_edge], np.arange(len(starts)))
        parts = cls([], [], [])
        for k in np.flatnonzero(sizes):
            own = slice(cuts[k], cuts[k + 1])
            given = None if couplings is None else couplings[columns[own]]
            parts.graphs.append(Graph.from_canonical(int(sizes[k]), pairs[own], weights=given))
            parts.nodes.append(by_node[starts[k] : starts[k + 1]])
            parts.edges.append(columns[own])
        return parts

    def take(self, chosen: Sequence[int] | Array) -> Self:
        return type(self)(*([each[k] for k in chosen] for each in self))  # type: ignore[arg-type]


def _padding_groups(sizes: Array) -> list[Array]:
    """All graphs together, or where that would be mostly padding, those of about one size."""
    if len(sizes) * sizes.max() ** 2 <= _PADDING_FREE_PAIRS + 8 * (sizes @ sizes):
        return [np.arange(len(sizes))]
    octaves = np.log2(sizes).astype(int)
    return [np.flatnonzero(octaves == octave) for octave in np.unique(octaves)]


class QuantumConvBase(nn.Module):
    """Eq. 7 to 11 in one module: quantum states, attention and the update.

    Args:
        in_channels: The width of the input, or -1 to take it from the first call.
        out_channels: The width of the output, counting all heads.
        kind: What attention weighs: the "correlators" of a graph state, or the "amplitudes" of a
            quantum walk.
        edge_dim: The width of edge attributes, or -1 to take it from the first call. They weigh a
            message along each edge, and in a walk they also set the couplings.
        softmax: Normalise each row of attention (eq. 9).
        activation: Applied to the output. None by default, as in both libraries' own layers.
        sparse: Whether correlators attend as a sparse matrix plus one of rank 3. By default they
            do on graphs of 200 nodes or more, where few pairs are near.
        max_degree: Changes the model: two nodes count as uncorrelated if every short path between
            them passes through a node with more neighbours than this. It implies ``sparse``.
        states: Options of :class:`QuantumStates`, or for amplitudes of :class:`QuantumWalk`.
    """

    def __init__(
        self,
        in_channels: int | None = None,
        out_channels: int | None = None,
        heads: int = 1,
        *,
        kind: str = "correlators",
        edge_dim: int | None = None,
        softmax: bool = False,
        activation: Callable[[Tensor], Tensor] | None = None,
        sparse: bool | None = None,
        max_degree: int | None = None,
        in_features: int | None = None,
        out_features: int | None = None,
        **states: Any,
    ) -> None:
        super().__init__()
        in_channels, out_channels = in_channels or in_features, out_channels or out_features
        if not in_channels or not out_channels or min(out_channels, heads) < 1:
            raise InputError("Give in_channels, and positive out_channels and heads.")
        if kind not in KINDS:
            raise InputError(f"kind must be one of {KINDS}, not {kind!r}.")
        if max_degree is not None and sparse is False:
            raise InputError("max_degree belongs to the sparse form. Leave out sparse=False.")
        self.in_channels, self.out_channels, self.heads = in_channels, out_channels, heads
        self.kind, self.edge_dim, self.softmax = kind, edge_dim, softmax
        self.sparse, self.max_degree = sparse if max_degree is None else True, max_degree
        if kind == "correlators":
            self.states = QuantumStates(heads, **states)
            self.attention = QuantumAttention(heads, softmax=softmax)
        elif self.sparse:
            raise InputError("A walk reaches every node, so amplitudes have no sparse form.")
        else:
            self.walk = QuantumWalk(**states)
            self.gamma = nn.Parameter(torch.randn(heads, self.walk.channels) / self.walk.channels)
            self._first_walk = {k: v.clone() for k, v in self.walk.state_dict().items()}
        self.update = GTQCLayer(max(in_channels, 1), out_channels, heads, activation)
        if in_channels < 0:
            self.update.mixed = nn.LazyLinear(out_channels, bias=False)
            self.update.own = nn.LazyLinear(out_channels)
        if edge_dim is not None:
            width = out_channels + (kind == "amplitudes")  # The last sets the coupling.
            self.edge = nn.LazyLinear(width) if edge_dim < 0 else nn.Linear(edge_dim, width)
        self._near: dict[tuple[Graph, torch.device], NearPairs | None] = {}

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw all parameters afresh, from torch's generator. A ``seed`` fixes the angles."""
        if self.kind == "correlators":
            gamma, angles, seed = self.attention.gamma, self.states.angles, self.states.job.seed
            rng = np.random.default_rng(int(torch.randint(2**62, ())) if seed is None else seed)
            angles.copy_(torch.tensor(random_angles(self.heads, angles.shape[1] // 2, rng)))
        else:
            gamma = self.gamma
            self.walk.load_state_dict(self._first_walk)
        gamma.normal_(std=1 / gamma[0].numel())
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.reset_parameters()

    def __repr__(self) -> str:
        usual = {"kind": "correlators", "edge_dim": None, "softmax": False, "max_degree": None}
        shown = (f", {k}={getattr(self, k)!r}" for k, v in usual.items() if getattr(self, k) != v)
        sizes = f"{self.in_channels}, {self.out_channels}, heads={self.heads}"
        return f"{type(self).__name__}({sizes}{''.join(shown)})"

    def _near_pairs(self, graph: Graph, device: torch.device) -> NearPairs | None:
        """The sparse form of a graph, or None where it attends through a dense matrix."""
        if (graph, device) in self._near:
            return self._near[graph, device]
        pairs = near_pairs(self.states, graph, self.max_degree, way_out=_WAY_OUT)
        if pairs is None and self.sparse:
            raise CapabilityError('Sparse attention needs a Hamiltonian of Z terms, as "ising" is.')
        if pairs is None or not (self.sparse or 8 * len(pairs) < graph.n**2):
            return None
        return NearPairs(graph, pairs, device)

    def _walk_attention(self, parts: Parts, couplings: Tensor | None, mask: Tensor) -> Tensor:
        sizes, counts = [graph.n for graph in parts.graphs], list(map(len, parts.edges))
        owners = np.repeat(np.arange(len(sizes)), counts)
        edges = np.column_stack([owners, np.concatenate([graph.edges for graph in parts.graphs])])
        weights = None if couplings is None else couplings[np.concatenate(parts.edges)]
        matrices = self.walk.matrices(sizes, torch.as_tensor(edges, device=mask.device), weights)
        scores = torch.einsum("gijc,hc->ghij", self.walk(matrices, sizes), self.gamma)
        return normalise_scores(scores, mask, softmax=self.softmax)

    def _dense(self, parts: Parts, values: Tensor, couplings: Tensor | None) -> Tensor:
        """A times the values of these graphs' nodes, end to end."""
        largest = max(parts.graphs, key=lambda graph: graph.n)
        per_pair = 30 * self.heads if self.kind == "correlators" else 8 * self.walk.channels
        require_device_memory(
            values.device,
            len(parts.graphs) * largest.n**2 * per_pair * values.element_size(),
            f"Attention for {len(parts.graphs)} graph(s) padded to {largest}",
            'Use smaller batches. Large graphs need correlators of the "ising" Hamiltonian.',
        )
        sizes = torch.tensor([graph.n for graph in parts.graphs], device=values.device)
        mask = torch.arange(largest.n, device=values.device) < sizes[:, None]
        if self.kind == "correlators":
            attention = self.attention(self.states(parts.graphs), mask)
        else:
            attention = self._walk_attention(parts, couplings, mask)
        padded = values.new_zeros(*mask.shape, values.shape[1]).index_put((mask,), values)
        by_head = padded.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        return (attention @ by_head).transpose(1, 2).flatten(2)[mask].to(values.dtype)

    def _attend(self, parts: Parts, values: Tensor, couplings: Tensor | None) -> Tensor:
        """A times the values, within each graph."""
        fewest = {None: SPARSE_FROM_NODES, True: 1, False: np.inf}[self.sparse]
        device, known, small, pieces = values.device, {}, [], []
        for k, graph in enumerate(parts.graphs):
            near = None
            if self.kind == "correlators" and graph.n >= fewest:
                near = known[graph, device] = self._near_pairs(graph, device)
            if near is None:
                small.append(k)
                continue
            measured, own = near.measure(self.states), values[parts.nodes[k]]
            mixed = near.attend(measured, self.attention.gamma, own, softmax=self.softmax)
            pieces.append((parts.nodes[k], mixed.to(values.dtype)))
        self._near = known  # A large graph usually comes again at the next step.
        rest = parts.take(small)
        for group in _padding_groups(np.array([g.n for g in rest.graphs])) if small else ():
            chosen = rest.take(group)
            nodes = np.concatenate(chosen.nodes)
            pieces.append((nodes, self._dense(chosen, values[nodes], couplings)))
        if not pieces:
            return values
        places, results = zip(*pieces, strict=True)
        return torch.cat(results)[np.argsort(np.concatenate(places))]

    def _edge_terms(self, edges: int, attributes: Tensor | None, like: Tensor) -> Tensor | None:
        if (attributes is None) != (self.edge_dim is None):
            raise InputError(
                "Edge attributes need a layer made with edge_dim, and such a layer needs them."
            )
        if attributes is None:
            return None
        table = attributes.flatten(1) if attributes.ndim > 1 else attributes[:, None]
        if len(table) != edges or self.edge_dim not in (-1, table.shape[1]):
            raise InputError(
                f"Edge attributes must have shape ({edges}, {self.edge_dim}), not "
                f"{tuple(attributes.shape)}."
            )
        terms: Tensor = self.edge(table.to(like.dtype))
        return terms

    def mix(
        self,
        nodes: Tensor,
        owners: Array,
        edge_index: Tensor,
        weights: Tensor | None = None,
        attributes: Tensor | None = None,
    ) -> Tensor:
        """(nodes, in_channels) to (nodes, out_channels), attending among nodes of one owner."""
        if self.kind == "correlators" and weights is not None and weights.requires_grad:
            raise InputError("Edge weights are couplings, and get no gradient. Detach them first.")
        if nodes.ndim != 2 or len(nodes) != len(owners):
            raise InputError(
                f"Give a row for each of {len(owners)} nodes, not {tuple(nodes.shape)}."
            )
        parts, values = Parts.of(owners, edge_index, weights), self.update.mixed(nodes)
        updated, couplings = self.update.own(nodes), None if weights is None else weights.flatten()
        if (terms := self._edge_terms(edge_index.shape[1], attributes, nodes)) is not None:
            sources, targets = edge_index.long()
            messages = terms[:, : self.out_channels] * values[sources]
            updated = updated.index_add(0, targets, messages)
            if self.kind == "amplitudes":
                factors = 2 * _undirected(terms[:, -1], sources, targets, len(nodes)).sigmoid()
                couplings = factors if couplings is None else couplings * factors
        updated = updated + self._attend(parts, values, couplings)
        return updated if self.update.activation is None else self.update.activation(updated)


def _undirected(values: Tensor, sources: Tensor, targets: Tensor, n: int) -> Tensor:
    """Each listed edge's value, averaged over the listings of that edge in both directions."""
    codes = sources.minimum(targets) * n + sources.maximum(targets)
    _, edge, counts = codes.unique(return_inverse=True, return_counts=True)
    return (values.new_zeros(len(counts)).index_add(0, edge, values) / counts)[edge]
