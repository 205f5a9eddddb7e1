"""What a network knows about each pair of nodes: correlators, or a classical control."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from qgt_core import Array, Graph
from qgt_core.runs.resources import available_memory
from qgt_gtqc.quantum.correlators import QuantumStates, pairs_first
from qgt_gtqc.quantum.tensors import pad_pairs

WALK_STEPS = 8
RADII = np.linspace(0.8, 6.0, 27)
_STORE_BYTES = 2_500_000_000
_CHUNK_PAIRS = 2**19


def walk_features(graph: Graph) -> Array:
    """The coupling, and the chance that a random walk from i is at j after 1 to 8 steps."""
    adjacency = graph.adjacency().astype(np.float32)
    step = np.abs(adjacency)
    step /= np.maximum(step.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    powers = [adjacency, step]
    for _ in range(WALK_STEPS - 1):
        powers.append(powers[-1] @ step)
    return np.stack(powers, axis=-1)


def radial_features(graph: Graph) -> Array:
    """The coupling, and Gaussians of the distance centred every 0.2 from 0.8 to 6 Angstrom."""
    assert graph.positions is not None
    distances = np.linalg.norm(graph.positions[:, None] - graph.positions, axis=-1)
    offsets = (distances[..., None] - RADII).astype(np.float32) / np.float32(RADII[1] - RADII[0])
    gaussians = np.exp(-np.minimum(offsets**2, 50) / 2)
    return np.concatenate([graph.adjacency()[..., None], gaussians], axis=-1, dtype=np.float32)


def coupling_features(graph: Graph) -> Array:
    """The weighted adjacency matrix alone, for message passing."""
    return graph.adjacency().astype(np.float32)[..., None]


CLASSICAL = {
    "walks": (walk_features, 1 + WALK_STEPS),
    "radial": (radial_features, 1 + len(RADII)),
    "couplings": (coupling_features, 1),
}


class PairStore:
    """The pair features of a list of graphs, as padded batches of shape (graphs, N, N, channels).

    Features are kept while they fit a memory budget and recomputed for each batch beyond it.
    What a remote or sampling backend returns is always kept.
    """

    def __init__(
        self, graphs: Sequence[Graph], source: QuantumStates | str, *, symmetric: bool = False
    ) -> None:
        self.graphs, self.source, self.symmetric = graphs, source, symmetric
        self.methods: set[tuple[str, str, str]] = set()
        if isinstance(source, str):
            self.channels, self.remote, self.keep_all = CLASSICAL[source][1], False, False
        else:
            self.channels, self.remote = 9 * len(source.angles), source.remote
            self.keep_all = self.remote or source.job.shots is not None
        self.kept: dict[int, Array] = {}
        self.budget = min(_STORE_BYTES, available_memory() // 4)
        self.forget()

    def check(self) -> None:
        """Refuse now, not in mid-run, a graph that the backend cannot take."""
        if not isinstance(self.source, str):
            self.source.check(self.graphs)

    def forget(self) -> None:
        """Drop what was computed, because the angles have moved."""
        self.kept.clear()
        self.room = self.budget

    def _compute(self, indices: Sequence[int]) -> list[Array]:
        graphs = [self.graphs[k] for k in indices]
        if isinstance(self.source, str):
            blocks = [CLASSICAL[self.source][0](graph) for graph in graphs]
        else:
            results = self.source.measure(graphs)
            self.methods.update((r.backend, r.method, r.precision) for r in results)
            blocks = [pairs_first(result.values) for result in results]
        for index, block in zip(indices, blocks, strict=True):
            if self.keep_all or block.nbytes <= self.room:
                self.kept[index] = block
                self.room -= block.nbytes
        return blocks

    def prefetch(self, indices: Array) -> None:
        """Compute all that will be kept in large calls, so that a paid job is priced whole."""
        missing = np.array([k for k in indices.tolist() if k not in self.kept], dtype=int)
        pairs = np.cumsum([self.graphs[k].n ** 2 for k in missing])
        if not self.keep_all:
            missing = missing[pairs * self.channels * 4 <= self.room]
        chunk_of = pairs[: len(missing)] // (np.inf if self.remote else _CHUNK_PAIRS)
        for chunk in np.unique(chunk_of):
            self._compute(missing[chunk_of == chunk].tolist())

    def batch(self, indices: Array, *, differentiable: bool = False) -> Tensor:
        """The features of these graphs; with ``differentiable``, tied to the angles."""
        if differentiable:
            assert not isinstance(self.source, str)
            padded = self.source([self.graphs[k] for k in indices])
        else:
            wanted = indices.tolist()
            missing = [k for k in wanted if k not in self.kept]
            fresh = dict(zip(missing, self._compute(missing), strict=True)) if missing else {}
            padded = pad_pairs([fresh[k] if k in fresh else self.kept[k] for k in wanted])
        if self.symmetric:
            padded = (padded + padded.transpose(-1, -2)) / 2
        return padded.flatten(3)
