"""A PyTorch Geometric transform that attaches quantum encodings for any graph transformer."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from qgt_core import (
    Array,
    Backend,
    Graph,
    InputError,
    PluginError,
    checked_angles,
    checked_parameters,
    choose_backend,
    correlations,
    execute,
)
from qgt_core.runs.resources import require_memory
from qgt_core.walks import Occupations, placements, walk_amplitudes, walk_programs
from qgt_gtqc.conv import Parts
from qgt_gtqc.quantum.amplitudes import TIME_STEP, TIMES, channels_last
from qgt_gtqc.quantum.angles import random_angles

try:
    from torch_geometric.data import Data
    from torch_geometric.transforms import BaseTransform
except ImportError as error:
    raise PluginError('The transform needs PyTorch Geometric: pip install ".[pyg]".') from error

_CHOICES = {
    "kind": ("correlators", "amplitudes", "walk", "pair-walk"),
    "pairs": ("all", "edges", None),
}
_TIMES = np.arange(1, 9) / 8
_AMPLITUDE_TIMES = TIME_STEP * np.arange(1, TIMES + 1)


class AddQuantumEncodings(BaseTransform):
    """Attach ``quantum_pe`` of shape (nodes, channels), and an encoding for pairs of nodes.

    Args:
        kind: "correlators": the nine of each graph state, and at a node their mean over the other
            nodes. "amplitudes": the real and imaginary parts of exp(-i t A)_ij, and at a node
            those of its own entry. "walk": the chance that a particle from i is at j, and at a
            node that it is back. "pair-walk": two particles start on all edges at once; the
            chance that they are at i and j, and at a node that one is there.
        angles: For correlators, (2 depth + 1,) or (states, 2 depth + 1). By default four states
            of depth 1, drawn with ``seed``.
        times: For amplitudes, by default 0.5, 1, ..., 4. For the walks, 1/8, 2/8, ..., 1.
        pairs: "all" attaches ``quantum_pair_index`` (2, nodes**2) and ``quantum_pair_attr``;
            "edges" attaches ``quantum_edge_attr``, a row for each column of ``edge_index``;
            None attaches neither.
        prefix: Replaces "quantum" in the attributes' names.
        weight_attr: The attribute that holds couplings, where the data has it. None ignores it.
        hamiltonian: By default "ising" for correlators and "xy" for walks.
    """

    def __init__(
        self,
        kind: str = "correlators",
        *,
        angles: ArrayLike | None = None,
        times: ArrayLike | None = None,
        pairs: str | None = "all",
        prefix: str = "quantum",
        weight_attr: str | None = "edge_weight",
        hamiltonian: str | None = None,
        anisotropy: float = 0.5,
        backend: Backend = None,
        shots: int | None = None,
        seed: int = 0,
    ) -> None:
        for name, value in (("kind", kind), ("pairs", pairs)):
            if value not in _CHOICES[name]:
                raise InputError(f"{name} must be one of {_CHOICES[name]}, not {value!r}.")
        if "index" in prefix or "batch" in prefix:
            raise InputError('prefix must not contain "index" or "batch": PyG shifts such values.')
        walking = kind != "correlators"
        if (angles if walking else times) is not None:
            raise InputError('angles belong to kind="correlators", and times to the walks.')
        self.kind, self.angles, self.times = kind, None, np.empty(0)
        if kind == "amplitudes" and hamiltonian not in (None, "xy"):
            raise InputError('Amplitudes are those of "xy". Leave out hamiltonian.')
        if walking:
            usual = _AMPLITUDE_TIMES if kind == "amplitudes" else _TIMES
            self.times = checked_parameters("times", np.ravel(usual if times is None else times))
        else:
            drawn = random_angles(4, 1, np.random.default_rng(seed))
            self.angles = np.atleast_2d(checked_angles(drawn if angles is None else angles))
        self.pairs, self.prefix, self.weight_attr = pairs, prefix, weight_attr
        self.hamiltonian = hamiltonian or ("xy" if walking else "ising")
        self.anisotropy, self.backend, self.shots, self.seed = anisotropy, backend, shots, seed
        if not self.channels:
            raise InputError("Give at least one time, or one row of angles.")

    @property
    def channels(self) -> int:
        """The width of every encoding."""
        if self.angles is not None:
            return 9 * len(self.angles)
        return len(self.times) * (2 if self.kind == "amplitudes" else 1)

    @property
    def _job(self) -> dict[str, Any]:
        return {"backend": self.backend, "shots": self.shots, "seed": self.seed}

    def _walk(self, graph: Graph, starts: Array) -> Array:
        """(starts, placements, times) probabilities."""
        programs = walk_programs(graph, starts, self.times, self.hamiltonian, self.anisotropy)
        results = execute(programs, Occupations(starts.shape[-1]), **self._job)
        return np.array([result.values for result in results]).swapaxes(1, 2)

    def _encode(self, graph: Graph) -> tuple[Array, Array]:
        """The (n, channels) and (n, n, channels) encodings."""
        n, own = graph.n, np.arange(graph.n)
        if self.angles is not None:
            state = (self.angles, self.hamiltonian, self.anisotropy)
            values = correlations(graph, *state, self.backend, self.shots, self.seed)
            pairs = np.moveaxis(values, 0, 2).reshape(n, n, -1)
            return (pairs.sum(axis=1) - pairs[own, own]) / max(n - 1, 1), pairs
        if self.kind == "amplitudes":
            pairs = channels_last(walk_amplitudes([graph], self.times, **self._job)[0].values)
        elif self.kind == "walk":
            pairs = self._walk(graph, own[:, None])
        else:
            pairs = np.zeros((n, n, self.channels))
            if len(graph.edges):
                i, j = placements(n, 2).T
                pairs[i, j] = pairs[j, i] = self._walk(graph, graph.edges[None])[0]
                pairs[own, own] = pairs.sum(axis=1)
        return pairs[own, own], pairs

    def _graphs(self, data: Data) -> list[Graph]:
        if not isinstance(data, Data) or data.edge_index is None:
            raise InputError(
                "AddQuantumEncodings needs a homogeneous Data with an edge_index. Put it after "
                "transforms that build edges, and before ToSparseTensor or ToDense."
            )
        weights = data.get(self.weight_attr) if self.weight_attr else None
        owners = np.zeros(data.num_nodes, int) if data.batch is None else data.batch.cpu().numpy()
        if np.any(np.diff(owners) < 0):
            raise InputError("batch must be sorted, as a PyG DataLoader gives it.")
        graphs = Parts.of(owners, data.edge_index, weights).graphs
        require_memory(
            sum(graph.n**2 for graph in graphs) * (28 * self.channels + 32),
            f"Encoding all pairs of {data.num_nodes:,} nodes",
            "Use fewer angles or times, or cut the graph into parts.",
        )
        return graphs

    def forward(self, data: Data) -> Data:
        graphs = self._graphs(data)
        ends = data.edge_index.cpu().numpy()
        nodes, rows = [np.empty((0, self.channels))], [np.empty((0, self.channels))]
        index, on_edges = [np.empty((2, 0), np.int64)], np.empty((ends.shape[1], self.channels))
        start = 0
        for graph in graphs:
            own, pairs = self._encode(graph)
            nodes.append(own)
            if self.pairs == "all":
                rows.append(pairs.reshape(-1, self.channels))
                index.append(start + np.indices((graph.n, graph.n)).reshape(2, -1))
            elif self.pairs == "edges":
                inside = (start <= ends[0]) & (ends[0] < start + graph.n)
                on_edges[inside] = pairs[tuple(ends[:, inside] - start)]
            start += graph.n
        found = {"pe": nodes}
        if self.pairs == "all":
            found["pair_attr"] = rows
            joined = torch.from_numpy(np.concatenate(index, axis=1))
            data[f"{self.prefix}_pair_index"] = joined.to(data.edge_index.device)
        elif self.pairs == "edges":
            found["edge_attr"] = [on_edges]
        for name, parts in found.items():
            values = torch.from_numpy(np.concatenate(parts))
            data[f"{self.prefix}_{name}"] = values.to(
                data.edge_index.device, torch.get_default_dtype()
            )
        return data

    def __repr__(self) -> str:
        """Every parameter in full, because PyG spots a stale processed data set by this text."""
        shown = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
        if not isinstance(self.backend, str | None):
            options = vars(choose_backend(self.backend)).items()
            shown["backend"] = {k: v for k, v in options if isinstance(v, str | float | int | None)}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"
