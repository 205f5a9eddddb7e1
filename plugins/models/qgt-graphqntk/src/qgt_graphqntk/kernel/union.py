"""Many graphs as one: their disjoint union, with the matrix that mixes its nodes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import block_diag, csr_array

from qgt_core import (
    Aggregator,
    Array,
    Graph,
    InputError,
    NeighbourMean,
    NeighbourSum,
    TooLargeError,
    get_aggregator,
)
from qgt_core.runs.resources import require_memory
from qgt_graphqntk.kernel.categories import edge_ends, scramble, surroundings
from qgt_graphqntk.settings import MAX_CIRCUIT_NODES, Settings

_GRAPHS_AT_ONCE = 256
_SEEDING_FIELDS = ("weights", "features", "node_labels", "edge_labels", "positions")


def _neighbour_matrix(graphs: Sequence[Graph], starts: Array, scale: str) -> csr_array:
    (near, far), nodes = edge_ends(graphs), np.arange(starts[-1])
    rows, columns = np.concatenate([near, nodes]), np.concatenate([far, nodes])
    values = np.ones(len(rows))
    if scale == "degree":
        values /= np.bincount(rows)[rows]
    elif scale == "weighted":
        values[: len(near)] = np.tile(np.concatenate([graph.couplings for graph in graphs]), 2)
    return csr_array((values, (rows, columns)), shape=(len(nodes), len(nodes)))


def _plugin_matrix(graphs: Sequence[Graph], aggregator: Aggregator) -> csr_array:
    need = 48 * sum(graph.n**2 for graph in graphs)
    require_memory(need, "An aggregator's dense matrices", "Use fewer or smaller graphs.")
    blocks = []
    for first in range(0, len(graphs), _GRAPHS_AT_ONCE):
        part = graphs[first : first + _GRAPHS_AT_ONCE]
        for graph, given in zip(part, aggregator.matrices(part), strict=True):
            matrix = np.asarray(given)
            if matrix.shape != (graph.n,) * 2 or not np.all(
                np.isfinite(matrix) & np.isreal(matrix)
            ):
                raise InputError(
                    f"{type(aggregator).__name__} must give a finite, real {graph.n} x {graph.n} "
                    f"matrix for {graph}; it gave {matrix.dtype} of shape {matrix.shape}."
                )
            blocks.append(csr_array(matrix.real.astype(float)))
    return csr_array(block_diag(blocks, format="csr"))


def _aggregation(graphs: Sequence[Graph], starts: Array, settings: Settings) -> csr_array:
    aggregator = None if settings.aggregator is None else get_aggregator(settings.aggregator)
    # By exact type: a subclass may give another matrix.
    built_in: dict[type, str] = {NeighbourSum: "uniform", NeighbourMean: "degree"}
    if aggregator is not None and type(aggregator) not in built_in:
        return _plugin_matrix(graphs, aggregator)
    return _neighbour_matrix(graphs, starts, built_in.get(type(aggregator), settings.scale))


def places(starts: Array) -> Array:
    """Each node's number within its graph."""
    return (np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))).astype(np.uint64)


def _keys(graphs: Sequence[Graph], inputs: Array, starts: Array, seed: int) -> tuple[Array, Array]:
    """What seeds the measurements. With codes, a molecule gets the same in any atom order."""
    if inputs.dtype == np.uint64:
        node_keys = surroundings(graphs, inputs)
        return scramble(np.add.reduceat(node_keys, starts[:-1]) + np.uint64(seed)), node_keys
    digests = []
    for graph in graphs:
        seen = {name: getattr(graph, name) for name in _SEEDING_FIELDS}
        text = f"{seed} {Graph.from_canonical(graph.n, graph.edges, **seen).content_hash}"
        digests.append(hashlib.sha256(text.encode()).digest()[:8])
    return np.frombuffer(b"".join(digests), "<u8"), places(starts)


@dataclass(frozen=True)
class GraphUnion:
    """Graphs side by side. Graph g has the nodes ``starts[g]`` to ``starts[g + 1]``.

    Attributes:
        inputs: Each node's label or codes, or its vector divided by the longest one of its graph.
        log_lengths: For each graph, the logarithm of that length.
        aggregation: The block-diagonal matrix that mixes nodes.
        keys, node_keys: For each graph and each node, the number that seeds its measurements.
    """

    starts: Array
    inputs: Array
    log_lengths: Array
    aggregation: csr_array
    keys: Array
    node_keys: Array

    @classmethod
    def of(cls, graphs: Sequence[Graph], inputs: Array, settings: Settings) -> "GraphUnion":
        sizes = [graph.n for graph in graphs]
        starts, log_lengths = np.cumsum([0, *sizes]), np.zeros(len(graphs))
        if inputs.dtype.kind == "f":
            for order in (np.inf, 2):  # The largest entry goes first, or squares could overflow.
                longest = np.maximum.reduceat(np.linalg.norm(inputs, order, axis=1), starts[:-1])
                longest[longest == 0] = 1
                inputs = inputs / np.repeat(longest, sizes)[:, None]
                log_lengths += np.log(longest)
        aggregation = _aggregation(graphs, starts, settings)
        keys = np.zeros(len(graphs), np.uint64), np.zeros(len(inputs), np.uint64)
        if settings.quantum is not None:
            if np.any(aggregation.data < 0):
                raise InputError(
                    "The quantum algorithm loads aggregation weights as probabilities, but some "
                    "are negative. Use the classical kernel, which takes any matrix."
                )
            if settings.quantum.backend is not None and starts[-1] > MAX_CIRCUIT_NODES:
                raise TooLargeError(
                    f"A backend runs circuits for every pair of nodes, so it takes "
                    f"{MAX_CIRCUIT_NODES} nodes in all, not {starts[-1]:,}. Leave it out to "
                    "emulate the same kernel."
                )
            keys = _keys(graphs, inputs, starts, settings.quantum.seed)
        return cls(starts, inputs, log_lengths, aggregation, *keys)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def identity(self) -> list[Array]:
        """All that a kernel depends on. An aggregator counts through the matrix that it gave."""
        matrix = self.aggregation
        arrays = [self.starts, self.inputs, self.log_lengths, self.keys, self.node_keys]
        return [*arrays, matrix.data, matrix.indices, matrix.indptr]

    @property
    def has_vectors(self) -> bool:
        """Whether the inputs are vectors, and not labels or codes."""
        return self.inputs.dtype.kind == "f"

    @cached_property
    def owners(self) -> Array:
        """The graph of each node."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def pooling(self) -> csr_array:
        """The (graphs, nodes) matrix that sums each graph's nodes."""
        nodes = len(self.inputs)
        return csr_array((np.ones(nodes), np.arange(nodes), self.starts), shape=(len(self), nodes))

    def take(self, graphs: Array) -> "GraphUnion":
        """Some of the graphs, in the order given."""
        if np.array_equal(graphs, np.arange(len(self))):
            return self
        sizes = np.diff(self.starts)[graphs]
        starts = np.append(0, np.cumsum(sizes))
        shifts = np.repeat(self.starts[graphs] - starts[:-1], sizes)
        nodes = np.arange(starts[-1]) + shifts
        rows = self.aggregation[nodes]
        columns = rows.indices - np.repeat(shifts, np.diff(rows.indptr))
        block = csr_array((rows.data, columns, rows.indptr), shape=(len(nodes), len(nodes)))
        keys = self.keys[graphs], self.node_keys[nodes]
        return GraphUnion(starts, self.inputs[nodes], self.log_lengths[graphs], block, *keys)
