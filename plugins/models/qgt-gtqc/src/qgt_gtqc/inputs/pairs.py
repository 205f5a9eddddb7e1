"""What a network knows about each pair of nodes, from a backend or from a classical control."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qgt_core import Aggregator, Array, Graph, PluginError, Progress, Result
from qgt_core.runs.resources import available_memory
from qgt_gtqc.inputs.batching import edge_rows, node_rows, sorted_batches
from qgt_gtqc.inputs.classical import CLASSICAL
from qgt_gtqc.inputs.edges import EdgeTable
from qgt_gtqc.inputs.nodes import NodeTable
from qgt_gtqc.quantum.amplitudes import QuantumWalk, channels_last
from qgt_gtqc.quantum.correlators import QuantumStates, pairs_first
from qgt_gtqc.quantum.tensors import as_numbers, pad_pairs

_STORE_BYTES = 3_000_000_000
_CHUNK_PAIRS = 2**19


class PairStore(ABC):
    """The pair features of a list of graphs, as padded batches of shape (graphs, N, N, channels).

    Features are kept while they fit a memory budget and recomputed for each batch beyond it.
    Those that are ``sampled``, or come from a ``remote`` backend, are always kept.
    """

    def __init__(
        self, graphs: Sequence[Graph], channels: int, *, remote: bool = False, sampled: bool = False
    ) -> None:
        self.graphs, self.channels = graphs, channels
        self.remote, self.keep_all = remote, remote or sampled
        self.methods: set[tuple[str, str, str]] = set()
        self.kept: dict[int, Array] = {}
        self.budget = min(_STORE_BYTES, available_memory() // 4)
        self.forget()

    @abstractmethod
    def blocks(self, indices: Array) -> list[Array]:
        """The float32 (n, n, channels) features of each of these graphs."""

    def differentiable(self, indices: Array) -> Tensor:
        """A batch that is tied to the parameters of the quantum dynamics, if there are any."""
        return self.batch(indices)

    def check(self) -> None:  # noqa: B027
        """Refuse now, not in mid-run, a graph that the backend cannot take."""

    def forget(self) -> None:
        """Drop what was computed, because the parameters have moved."""
        self.kept.clear()
        self.room = self.budget

    def _values(self, results: Sequence[Result]) -> list[Array]:
        self.methods.update((r.backend, r.method, r.precision) for r in results)
        return [result.values.astype(np.float32, copy=False) for result in results]

    def _compute(self, indices: Array) -> dict[int, Array]:
        blocks = dict(zip(indices.tolist(), self.blocks(indices), strict=True))
        for index, block in blocks.items():
            if self.keep_all or block.nbytes <= self.room:
                self.kept[index] = block
                self.room -= block.nbytes
        return blocks

    def _missing(self, indices: Array) -> Array:
        return np.array([k for k in indices.tolist() if k not in self.kept], dtype=int)

    def prefetch(self, indices: Array) -> None:
        """Compute all that will be kept in large calls, so that a paid job is priced whole."""
        missing = self._missing(indices)
        pairs = np.cumsum([self.graphs[k].n ** 2 for k in missing])
        if not self.keep_all:
            missing = missing[pairs * self.channels * 4 <= self.room]
        if not len(missing):
            return
        chunk_of = pairs[: len(missing)] // (np.inf if self.remote else _CHUNK_PAIRS)
        with Progress("pair features", len(missing)) as progress:
            for chunk in np.unique(chunk_of):
                progress.advance(len(self._compute(missing[chunk_of == chunk])))

    def batch(self, indices: Array) -> Tensor:
        """The features of these graphs."""
        fresh = self._compute(missing) if len(missing := self._missing(indices)) else {}
        return pad_pairs([fresh[k] if k in fresh else self.kept[k] for k in indices.tolist()])


class Amplitudes(PairStore):
    """Walk amplitudes. Labels of nodes choose the fields, and labels of edges the couplings."""

    def __init__(
        self, graphs: Sequence[Graph], walk: QuantumWalk, nodes: NodeTable, edges: EdgeTable | None
    ) -> None:
        super().__init__(graphs, walk.channels, remote=walk.remote, sampled=bool(walk.shots))
        self.walk, self.nodes, self.edges = walk, nodes, edges
        self.node_kinds = nodes.labels if len(walk.fields) > 1 else np.zeros_like(nodes.labels)

    def _matrices(self, indices: Array) -> tuple[Tensor, list[int]]:
        graphs = [self.graphs[k] for k in indices]
        sizes, edges = [graph.n for graph in graphs], [graph.edges for graph in graphs]
        owners = np.repeat(np.arange(len(graphs)), [len(own) for own in edges])
        edge_kinds = np.zeros_like(owners)
        if self.edges is not None:
            edge_kinds = self.edges.labels[edge_rows(self.edges, self.nodes, indices)[0]]
        arrays = (
            np.column_stack([owners, np.concatenate(edges)]),
            np.concatenate([graph.couplings for graph in graphs], dtype=np.float32),
            self.node_kinds[node_rows(self.nodes, indices)[0]],
            edge_kinds,
        )
        tensors = (torch.from_numpy(array).to(self.walk.times.device) for array in arrays)
        return self.walk.matrices(sizes, *tensors), sizes

    @torch.no_grad()
    def matrices(self, indices: Array) -> list[Array]:
        """Each graph's matrix M of couplings and fields."""
        found: dict[int, Array] = {}
        for group in sorted_batches(indices, np.diff(self.nodes.starts)):
            padded, sizes = self._matrices(group)
            for k, matrix, n in zip(group.tolist(), as_numbers(padded), sizes, strict=True):
                found[k] = matrix[:n, :n]
        return [found[k] for k in indices.tolist()]

    def blocks(self, indices: Array) -> list[Array]:
        blocks = map(channels_last, self._values(self.walk.measure(self.matrices(indices))))
        if not self.keep_all:
            return list(blocks)
        # U_ij equals U_ji but is measured apart from it, so their mean has half the variance.
        return [(block + block.swapaxes(0, 1)) / 2 for block in blocks]

    def differentiable(self, indices: Array) -> Tensor:
        amplitudes: Tensor = self.walk(*self._matrices(indices))
        return (amplitudes + amplitudes.transpose(1, 2)) / 2 if self.keep_all else amplitudes


class Correlations(PairStore):
    """The nine correlators of each state; their ``symmetric`` part if a device sees no more."""

    def __init__(self, graphs: Sequence[Graph], states: QuantumStates, *, symmetric: bool) -> None:
        sampled = states.job.shots is not None
        super().__init__(graphs, 9 * len(states.angles), remote=states.remote, sampled=sampled)
        self.states, self.symmetric = states, symmetric

    def check(self) -> None:
        self.states.check(self.graphs)

    def blocks(self, indices: Array) -> list[Array]:
        values = self._values(self.states.measure([self.graphs[k] for k in indices]))
        blocks = [pairs_first(own) for own in values]
        if self.symmetric:
            blocks = [(block + block.swapaxes(-1, -2)) / 2 for block in blocks]
        return [block.reshape(*block.shape[:2], -1) for block in blocks]

    def differentiable(self, indices: Array) -> Tensor:
        padded: Tensor = self.states([self.graphs[k] for k in indices])
        return ((padded + padded.mT) / 2 if self.symmetric else padded).flatten(3)


class Aggregated(PairStore):
    """An aggregator's matrix. It may be costly or random, so it is computed once."""

    def __init__(self, graphs: Sequence[Graph], aggregator: Aggregator) -> None:
        super().__init__(graphs, 1, sampled=True)
        self.aggregator = aggregator

    def blocks(self, indices: Array) -> list[Array]:
        graphs = [self.graphs[k] for k in indices]
        matrices = [np.asarray(m, np.float32) for m in self.aggregator.matrices(graphs)]
        for graph, matrix in zip(graphs, matrices, strict=True):
            if matrix.shape != (graph.n, graph.n) or not np.isfinite(matrix).all():
                name = type(self.aggregator).__name__
                raise PluginError(f"{name} must give a finite n x n matrix for {graph}.")
        return [matrix[..., None] for matrix in matrices]


class Classical(PairStore):
    """One of the controls in :mod:`qgt_gtqc.inputs.classical`."""

    def __init__(self, graphs: Sequence[Graph], kind: str, channels: int, unit: float) -> None:
        super().__init__(graphs, channels)
        self.function, self.unit = CLASSICAL[kind][0], unit

    def blocks(self, indices: Array) -> list[Array]:
        return [self.function(self.graphs[k], self.channels, self.unit) for k in indices]
