"""Attention over all pairs of nodes (eq. 8 and 9), as a sparse matrix plus one of rank 3.

If a Hamiltonian's terms commute, each of its p layers spreads an operator by one edge. So nodes
more than 2p edges apart are uncorrelated: C_ij = m_i m_j^T, where m_i is node i's spin. Then

    A_ij = gamma . C_ij = m_i^T gamma m_j + S_ij,    S_ij = gamma . (C_ij - m_i m_j^T),

where S is zero outside the near pairs, and A V = m gamma (m^T V) + S V takes linear time.

Under the softmax the first part is exp(m_i^T gamma m_j). That is dot-product attention in three
dimensions, which torch evaluates in blocks: in linear memory, but in quadratic time.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array, triu
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad, scaled_dot_product_attention

from qgt_core import (
    Array,
    Correlators,
    Graph,
    GraphHamiltonian,
    LayeredProgram,
    Observable,
    Program,
    Spins,
    checked_angles,
    execute,
    gradients,
    graph_programs,
)
from qgt_core.runs.resources import require_memory
from qgt_gtqc.nodes.sparse import Pattern, SparseMatrix
from qgt_gtqc.quantum.correlators import QuantumStates
from qgt_gtqc.quantum.tensors import as_numbers

SPARSE_FROM_NODES = 200
_BLOCK_ENTRIES = 2**24
_BYTES_PER_PAIR = 150
_NUMBERS_PER_PAIR_AND_HEAD = 50


def adjacency(n: int, edges: Array) -> csr_array:
    """The symmetric boolean matrix of some edges."""
    both = np.concatenate([edges, edges[:, ::-1]])
    return csr_array((np.ones(len(both), bool), tuple(both.T)), (n, n))


def _program(states: QuantumStates, graph: Graph, angles: Tensor) -> Program:
    job = states.job
    return graph_programs([graph], as_numbers(angles), job.hamiltonian, job.anisotropy)[0]


def _interactions(program: Program) -> Array | None:
    """The pairs of qubits that share a term, or None if the program has no light cone."""
    if not isinstance(program, LayeredProgram) or not program.hamiltonian.diagonal:
        return None
    hamiltonian = program.hamiltonian
    if isinstance(hamiltonian, GraphHamiltonian):
        return hamiltonian.graph.edges
    pairs = [
        pair for term in hamiltonian.terms() for pair in itertools.combinations(term.qubits, 2)
    ]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def near_pairs(
    states: QuantumStates, graph: Graph, max_degree: int | None = None, *, way_out: str = ""
) -> Array | None:
    """The pairs i < j that these states can correlate; None if they have no light cone.

    With ``max_degree``, paths through a node with more neighbours than that do not count.
    """
    if (edges := _interactions(_program(states, graph, states.angles))) is None:
        return None
    n, (heads, angles) = graph.n, states.angles.shape
    joined = onward = adjacency(n, edges)
    if max_degree is not None:
        onward = csr_array(joined.multiply((np.diff(joined.indptr) <= max_degree)[:, None]))
    onward = onward + eye_array(n, dtype=bool, format="csr")
    # Walks bound the length of each row, so that blocks stay small and a refusal comes early.
    walks = np.ones(n)
    for _ in range(angles - 2):
        walks = onward @ walks
    blocks = np.minimum(joined @ walks, n).cumsum() // _BLOCK_ENTRIES
    bounds = [0, *np.flatnonzero(np.diff(blocks)) + 1, n]
    size = _BYTES_PER_PAIR + _NUMBERS_PER_PAIR_AND_HEAD * heads * states.angles.element_size()
    found: list[Array] = []
    for first, last in itertools.pairwise(bounds):
        reached = joined[first:last]
        for _ in range(angles - 2):
            reached = reached @ onward
        upper = triu(reached, k=first + 1)
        found.append(np.stack([upper.row + first, upper.col], axis=1).astype(np.int64))
        count = sum(map(len, found))
        require_memory(size * count, f"Attention to {count:,} near pairs of {graph}", way_out)
    return np.concatenate(found)


class _Measured(torch.autograd.Function):
    """A job's values as a function of its angles."""

    @staticmethod
    def forward(
        ctx: Any, angles: Tensor, values: Array, job: tuple[list[Program], Observable, Any]
    ) -> Tensor:
        ctx.job = job
        return torch.from_numpy(values).to(angles)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None, None]:
        programs, observable, options = ctx.job
        fresh = options | {"seed": options["seed"] + 1}  # Shared shots would bias the gradient.
        (slopes,) = gradients(programs, observable, [as_numbers(cotangent)], **fresh)
        return torch.as_tensor(slopes).to(cotangent), None, None


class NearValues(NamedTuple):
    """Each head's spins (heads, n, 3), and its C - m m^T (heads, pairs, 3, 3) on the near pairs."""

    spins: Tensor
    connected: Tensor

    def of_heads(self, heads: slice) -> "NearValues":
        return NearValues(self.spins[heads], self.connected[heads])


def _far_softmax_sums(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """sum_j exp(q_i . k_j) values_j. One more key, of score 0, reveals the softmax's divisor."""
    n, width = values.shape
    size = max(width + 1, 3)
    values = pad(values, (0, size - width, 0, 1))
    values[n, -1] = 1
    queries, keys = pad(queries, (0, size - 3)), pad(keys, (0, size - 3, 0, 1))
    queries, keys, values = (tensor[None, None] for tensor in (queries, keys, values))
    means = scaled_dot_product_attention(queries, keys, values, scale=1.0)[0, 0]
    return means[:, :width] / means[:, -1:]


class NearPairs:
    """A graph with its :func:`near_pairs`, ready to measure and to attend."""

    def __init__(self, graph: Graph, pairs: Array, device: torch.device) -> None:
        self.graph, self.observable = graph, Correlators(pairs)
        self.methods: set[tuple[str, str, str]] = set()
        self.ends = torch.as_tensor(pairs.T.copy(), device=device)
        self.pattern = Pattern.of_pairs(graph.n, pairs, loops=True, device=device)

    def measure(self, states: QuantumStates) -> NearValues:
        """All that attention needs of the states, differentiable in their angles."""
        angles = states.angles * states.angle_units
        program = _program(states, self.graph, angles)
        options = states.job.options(angles, [program])

        def measured(observable: Observable) -> Tensor:
            own: dict[str, Any] = options | {"seed": int(states.rng.integers(2**62))}
            (result,) = execute([program], observable, **own)
            self.methods.add((result.backend, result.method, result.precision))
            values: Tensor = _Measured.apply(angles, result.values, ([program], observable, own))
            return values

        spins, correlators = measured(Spins()), measured(self.observable)
        left, right = (spins.index_select(1, nodes) for nodes in self.ends)
        return NearValues(spins, correlators - left[..., None] * right[..., None, :])

    def _corrections(self, spins: Tensor, connected: Tensor, gamma: Tensor) -> Tensor:
        """One head's S, row by row. C_ji is the transpose of C_ij, and C_ii the identity."""
        both_ways = torch.stack([gamma.flatten(), gamma.T.flatten()]) @ connected.flatten(1).T
        own = gamma.trace() - (spins @ gamma * spins).sum(dim=1)
        return torch.cat([both_ways.flatten(), own]).index_select(0, self.pattern.order)

    def attend(self, near: NearValues, gamma: Tensor, values: Tensor, *, softmax: bool) -> Tensor:
        """Each head's A times its share of the columns of the (n, width) ``values``."""
        pattern, mixed = self.pattern, []
        shares = values.to(gamma.dtype).chunk(len(gamma), dim=1)
        with torch.autocast(values.device.type, enabled=False):
            for spins, connected, weights, share in zip(*near, gamma, shares, strict=True):
                queries, entries = spins @ weights, self._corrections(spins, connected, weights)
                if not softmax:
                    far = queries @ (spins.T @ share)
                    mixed.append(far + SparseMatrix(pattern, entries) @ share)
                    continue
                products = (queries[pattern.rows] * spins[pattern.columns]).sum(dim=1)
                counted = pad(share, (0, 1), value=1.0)
                sums = SparseMatrix(pattern, products.exp() * entries.expm1()) @ counted
                sums = sums + _far_softmax_sums(queries, spins, counted)
                mixed.append(sums[:, :-1] / sums[:, -1:])
        return torch.cat(mixed, dim=1)


@torch.no_grad()
def sparse_product(
    graph: Graph,
    angles: Sequence[float],
    gamma: Array,
    features: Array,
    *,
    softmax: bool,
    **options: Any,
) -> Array | None:
    """One state's A times (n, d) features, in double precision; None if it has no light cone."""
    states = QuantumStates(1, len(angles) // 2, seed=0, **options).double()
    states.angles.copy_(torch.tensor(checked_angles(angles)))
    if (pairs := near_pairs(states, graph, way_out="Use a graph with smaller hubs.")) is None:
        return None
    near = NearPairs(graph, pairs, states.angles.device)
    weights, values = (torch.tensor(array, dtype=torch.float64) for array in (gamma, features))
    return near.attend(near.measure(states), weights[None], values, softmax=softmax).numpy()
