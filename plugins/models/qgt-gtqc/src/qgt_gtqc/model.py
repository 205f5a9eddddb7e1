"""A network with everything around it that prediction needs, and its run folder."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from qgt_core import Array, Backend, Graph, InputError, choose_backend
from qgt_core.runs.folders import read_run, writing_run
from qgt_core.runs.resources import require_memory
from qgt_gtqc.inputs.batching import Batch, collate, node_rows, sorted_batches
from qgt_gtqc.inputs.nodes import NodeCoder, NodeTable
from qgt_gtqc.inputs.pairs import CLASSICAL, PairStore
from qgt_gtqc.inputs.targets import CODERS, TargetCoder, composition
from qgt_gtqc.nn.networks import ATTENTION_MAPS, Network, Sizes
from qgt_gtqc.quantum.angles import time_unit
from qgt_gtqc.quantum.correlators import QuantumStates
from qgt_gtqc.settings import ResolvedSettings
from qgt_gtqc.training.ranks import choose_device

_CALIBRATION_GRAPHS = 512
_CALIBRATION_PAIRS = 2**20


@dataclass(frozen=True)
class Description:
    """What a model took from its training data, apart from arrays."""

    task: str
    per_node: bool
    target_names: Sequence[str]
    pairs: str
    symmetric: bool
    mean_nodes: float
    time_unit: float

    @classmethod
    def of(
        cls,
        graphs: Sequence[Graph],
        settings: ResolvedSettings,
        backend: Backend,
        task: str,
        per_node: bool,
        target_names: Sequence[str],
    ) -> Self:
        pairs = "correlators" if settings.quantum else "couplings"
        if settings.preset in ("classical", "gps"):
            molecules = all(g.positions is not None and g.weights is not None for g in graphs)
            pairs = "radial" if molecules and settings.preset == "classical" else "walks"
        six = backend is not None and not choose_backend(backend).capabilities.all_correlators
        unit = time_unit(graphs)
        mean_nodes = float(np.mean([graph.n for graph in graphs]))
        return cls(task, per_node, target_names, pairs, six and settings.quantum, mean_nodes, unit)


@dataclass(frozen=True)
class Inputs:
    """Graphs made ready for one model."""

    nodes: NodeTable
    pairs: PairStore
    design: Array

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.nodes.starts)


class GraphModel(nn.Module):
    """What :func:`qgt_gtqc.train` returns and a run folder holds."""

    def __init__(
        self,
        settings: ResolvedSettings,
        description: Description,
        node_coder: NodeCoder,
        target_coder: TargetCoder,
        backend: Backend = None,
    ) -> None:
        super().__init__()
        self.settings, self.description = settings, description
        self.node_coder, self.target_coder = node_coder, target_coder
        self.record: dict[str, Any] = {}
        self.states = None
        if settings.quantum:
            self.states = QuantumStates(
                settings.heads * (settings.layers if settings.preset == "paper" else 1),
                settings.depth,
                hamiltonian=settings.hamiltonian,
                anisotropy=settings.anisotropy,
                backend=backend,
                shots=settings.shots,
                trainable=settings.train_angles != "frozen",
                time_unit=description.time_unit,
                seed=settings.seed,
            )
        sizes = Sizes(
            len(node_coder.node_labels),
            node_coder.feature_count,
            9 * len(self.states.angles) if self.states else CLASSICAL[description.pairs][1],
            target_coder.outputs,
            description.per_node,
            description.mean_nodes,
        )
        weights = settings.width * (sizes.labels + 8 * settings.width * settings.layers)
        require_memory(24 * weights, "Training this network", "Lower --width or --layers.")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.network = Network(settings, sizes)

    @property
    def device(self) -> torch.device:
        return self.network.embedding.weight.device

    def prepare(self, graphs: Sequence[Graph], *, warn: bool = True) -> Inputs:
        """Encode graphs, after checking that the largest fits in memory."""
        about = self.description
        if about.pairs == "radial" and (flat := [g for g in graphs if g.positions is None]):
            raise InputError(f"The model needs atom positions, and {flat[0]} has none.")
        store = PairStore(graphs, self.states or about.pairs, symmetric=about.symmetric)
        largest = max(graphs, key=lambda graph: graph.n)
        per_pair = 4 * (4 * store.channels + 100 + 4 * ATTENTION_MAPS * self.settings.layers)
        require_memory(
            per_pair * largest.n**2,
            f"Attention over all pairs of {largest}",
            "Use fewer --heads or --layers, or cut the graph into parts.",
        )
        nodes = self.node_coder.encode(graphs, warn=warn)
        labels = len(self.node_coder.node_labels)
        return Inputs(nodes, store, composition(nodes, labels, per_node=about.per_node))

    def batch(self, inputs: Inputs, indices: Array) -> Batch:
        return collate(inputs.nodes, indices, inputs.pairs.batch(indices), self.device)

    def calibrate(self, inputs: Inputs, indices: Array) -> None:
        """Fix the network's input statistics on a sample of the training graphs."""
        rng = np.random.default_rng(self.settings.seed)
        sample = rng.permutation(indices)[:_CALIBRATION_GRAPHS]
        fitting = np.count_nonzero(np.cumsum(inputs.sizes[sample] ** 2) <= _CALIBRATION_PAIRS)
        batches = sorted_batches(sample[: max(1, fitting)], inputs.sizes)
        self.network.body.calibrate([self.batch(inputs, batch) for batch in batches])

    def forward(self, batch: Batch) -> torch.Tensor:
        """The network's outputs, one row for each entry of :meth:`items`."""
        outputs = self.network(batch)
        return outputs[batch.mask] if self.description.per_node else outputs

    def items(self, inputs: Inputs, indices: Array) -> Array:
        """What these graphs give predictions for: themselves, or their rows in the node table."""
        if not self.description.per_node:
            return indices
        rows, mask = node_rows(inputs.nodes, indices)
        return rows[mask]

    @torch.no_grad()
    def outputs(self, inputs: Inputs, indices: Array) -> Array:
        """Raw outputs for all items; zero for those outside the graphs ``indices``."""
        outputs = np.zeros((len(inputs.design), self.target_coder.outputs), dtype=np.float32)
        inputs.pairs.prefetch(indices)
        for chunk in sorted_batches(indices, inputs.sizes):
            values = self(self.batch(inputs, chunk))
            outputs[self.items(inputs, chunk)] = values.cpu().numpy()
        return outputs

    def _whole(self, graphs: Iterable[Graph]) -> tuple[Inputs, Array]:
        graphs = list(graphs)
        if not graphs:
            raise InputError("There are no graphs to predict.")
        inputs = self.prepare(graphs)
        return inputs, self.outputs(inputs, np.arange(len(graphs)))

    def predict(self, graphs: Iterable[Graph]) -> Array:
        """Labels or values as in training: one for each graph, or for each node of each graph.

        Several targets give one column each.
        """
        inputs, outputs = self._whole(graphs)
        predicted = self.target_coder.decode(outputs, inputs.design)
        return predicted[:, 0] if predicted.shape[1:] == (1,) else predicted

    def probabilities(self, graphs: Iterable[Graph]) -> Array:
        """Class probabilities, in the order of the sorted training labels."""
        return torch.from_numpy(self._whole(graphs)[1]).double().softmax(dim=1).numpy()

    @torch.no_grad()
    def attention(self, graph: Graph) -> Array:
        """The learned (layers, maps, n, n) attention on one graph."""
        batch = self.batch(self.prepare([graph], warn=False), np.array([0]))
        return torch.cat(self.network.body.attention(batch)).cpu().numpy()

    def write(self, folder: Path) -> None:
        """Put the arrays into a run folder that is being written."""
        weights = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        (folder / "weights.safetensors").write_bytes(save(weights))
        np.savez(folder / "nodes.npz", allow_pickle=False, **asdict(self.node_coder))
        np.savez(folder / "targets.npz", allow_pickle=False, **asdict(self.target_coder))

    def manifest(self) -> Mapping[str, Any]:
        """The content of run.json."""
        parts = {"settings": asdict(self.settings), "description": asdict(self.description)}
        return {**self.record, **parts, "seed": self.settings.seed}

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder."""
        with writing_run(path, "gtqc", self.manifest(), overwrite=overwrite) as folder:
            self.write(folder)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        backend: Backend = None,
        device: str | None = None,
        shots: int | None = None,
        seed: int = 0,
    ) -> Self:
        """Open a run folder. Whatever trained it, correlators are exact unless given ``shots``."""
        path, record = Path(path), read_run(path, "gtqc")
        try:
            description = Description(**record["description"])
            with np.load(path / "nodes.npz") as nodes, np.load(path / "targets.npz") as targets:
                coders = NodeCoder(**nodes), CODERS[description.task](**targets)
            settings = ResolvedSettings(**(record["settings"] | {"shots": shots}))
            model = cls(settings, description, *coders, backend)
            model.load_state_dict(load_file(path / "weights.safetensors"))
        except InputError:
            raise
        except (
            OSError,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
            SafetensorError,
            zipfile.BadZipFile,
        ) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it or train again.") from None
        model.record = record
        if model.states is not None:
            model.states.job = replace(model.states.job, seed=seed)
        return model.to(choose_device(device))
