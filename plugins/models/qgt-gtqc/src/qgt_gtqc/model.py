"""A network with everything around it that prediction needs."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

import qgt_data
from qgt_core import Aggregator, Array, Backend, Graph, InputError, QgtWarning, get_aggregator
from qgt_core.runs.folders import opened_run, writing_run
from qgt_data.learning import Predictions
from qgt_gtqc import stored
from qgt_gtqc.inputs import pairs
from qgt_gtqc.inputs.batching import RADII, Batch, node_rows, sorted_batches
from qgt_gtqc.inputs.encoding import Coders, Inputs, Tables
from qgt_gtqc.inputs.nodes import NodeCoder
from qgt_gtqc.inputs.targets import TargetCoder, composition, linear_part
from qgt_gtqc.nn.bodies import ATTENTION_MAPS
from qgt_gtqc.nn.networks import FEW_LABELS, Network
from qgt_gtqc.nn.shapes import Sizes
from qgt_gtqc.nn.similarity import Similarity
from qgt_gtqc.nodes.model import RECORD_KEY, LargeGraphModel
from qgt_gtqc.quantum.amplitudes import QuantumWalk
from qgt_gtqc.quantum.correlators import QuantumStates
from qgt_gtqc.settings import ResolvedSettings
from qgt_gtqc.stored import Description
from qgt_gtqc.training.devices import choose_device, require_device_memory, spread_over_threads

_CALIBRATION_GRAPHS = 512
_CALIBRATION_PAIRS = 2**19


class GraphModel(nn.Module):
    """What :func:`qgt_gtqc.train` returns and a run folder holds.

    Its quantum dynamics are ``walk`` for amplitudes or ``states`` for correlators. Graphs may be
    given as anything that :func:`qgt_data.as_dataset` takes.
    """

    cacheable: ClassVar[bool] = True

    def __init__(
        self,
        settings: ResolvedSettings,
        description: Description,
        node_coder: Coders | NodeCoder,
        target_coder: TargetCoder,
        backend: Backend = None,
    ) -> None:
        super().__init__()
        self.settings, self.description, self.target_coder = settings, description, target_coder
        self.coders = node_coder if isinstance(node_coder, Coders) else Coders(node_coder)
        self.node_coder = self.coders.nodes
        self.record: dict[str, Any] = {}
        self.walk: QuantumWalk | None = None
        self.states: QuantumStates | None = None
        self.similarity: Similarity | None = None
        self._add_dynamics(backend)
        sizes = Sizes(
            labels=len(self.node_coder.node_labels),
            features=self.coders.node_features,
            channels=description.channels + len(RADII) * description.distances,
            outputs=target_coder.outputs,
            per_node=description.per_node,
            mean_nodes=description.mean_nodes,
            summaries=description.summaries,
            edge_features=self.coders.edge_features,
            mean_degree=description.mean_degree,
            descriptors=len(self.coders.descriptors.mean) if self.coders.descriptors else 0,
            pooling=description.pooling,
        )
        weights = settings.width * (sizes.labels + 11 * settings.width * settings.layers)
        way_out = "Lower --width or --layers."
        require_device_memory(torch.device("cpu"), 24 * weights, "This network", way_out)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.network = Network(settings, sizes)

    def _add_dynamics(self, backend: Backend) -> None:
        settings, about = self.settings, self.description
        options: dict[str, Any] = {
            "backend": backend,
            "shots": settings.shots,
            "trainable": settings.train_angles != "frozen",
            "time_unit": about.time_unit,
            "seed": settings.seed,
        }
        if about.pairs == "amplitudes":
            labels, bonds = len(self.node_coder.node_labels), len(self.node_coder.edge_labels)
            fields = 1 + labels * (labels <= FEW_LABELS)  # More are names rather than kinds.
            self.walk = QuantumWalk(about.channels // 2, fields, 1 + bonds, **options)
        elif about.pairs == "correlators":
            options |= {"hamiltonian": settings.hamiltonian, "anisotropy": settings.anisotropy}
            self.states = QuantumStates(about.channels // 9, settings.depth or 1, **options)

    def __repr__(self) -> str:
        weights, about = sum(p.numel() for p in self.parameters()), self.description
        return f"<GraphModel: {about.task} from {about.pairs}, {weights:,} parameters>"

    @property
    def dynamics(self) -> QuantumWalk | QuantumStates | None:
        """Whichever of ``walk`` and ``states`` the model has."""
        return self.walk or self.states

    @property
    def device(self) -> torch.device:
        return self.network.embedding.weight.device

    @property
    def task(self) -> str:
        return self.description.task

    @property
    def target_names(self) -> Sequence[str]:
        return self.description.target_names

    @property
    def per_node(self) -> bool:
        return self.description.per_node

    @property
    def classes(self) -> Array | None:
        """The sorted training labels, where the target is one column of classes."""
        return getattr(self.target_coder, "classes", None)

    def check_fits(self, graphs: Sequence[Graph]) -> None:
        """Refuse graphs that lack positions which the model needs, or that are too large."""
        about, settings = self.description, self.settings
        if about.distances and (flat := [g for g in graphs if g.positions is None]):
            raise InputError(f"The model needs atom positions, and {flat[0]} has none.")
        per_pair = 4 * (4 * about.channels + 100 + 4 * ATTENTION_MAPS * settings.layers)
        per_edge = 32 * settings.width * settings.layers * bool(self.coders.edges)
        needs = [per_pair * graph.n**2 + per_edge * len(graph.edges) for graph in graphs]
        what = f"Attention over all pairs of {graphs[int(np.argmax(needs))]}"
        way_out = "Use fewer --layers, or cut the graph into parts."
        require_device_memory(self.device, max(needs), what, way_out)

    def prepare(
        self, graphs: Sequence[Graph], *, warn: bool = True, tables: Tables | None = None
    ) -> Inputs:
        """Encode graphs, unless their ``tables`` are at hand. Nothing is measured yet."""
        self.check_fits(graphs)
        about, tables = self.description, tables or self.coders.encode(graphs, warn=warn)
        store: pairs.PairStore
        if self.walk is not None:
            store = pairs.Amplitudes(graphs, self.walk, tables.nodes, tables.edges)
        elif self.states is not None:
            store = pairs.Correlations(graphs, self.states, symmetric=about.symmetric)
        elif self.settings.aggregator is not None:
            store = pairs.Aggregated(graphs, get_aggregator(self.settings.aggregator))
        else:
            store = pairs.Classical(graphs, about.pairs, about.channels, about.time_unit)
        labels = len(self.node_coder.node_labels)
        design = composition(tables.nodes, labels, per_node=about.per_node)
        estimates = None
        if self.similarity:
            estimates = self.similarity.estimates(tables) - linear_part(self.target_coder, design)
        shared = tables.nodes, tables.edges, tables.descriptors
        return Inputs(*shared, store, design, about.distances, estimates)

    def batch(self, inputs: Inputs, indices: Array) -> Batch:
        return inputs.collate(indices, inputs.pairs.batch(indices), self.device)

    def calibrate(self, inputs: Inputs, indices: Array) -> None:
        """Fix the network's input statistics on a sample of the training graphs."""
        rng = np.random.default_rng(self.settings.seed)
        sample = rng.permutation(indices)[:_CALIBRATION_GRAPHS]
        fitting = np.count_nonzero(np.cumsum(inputs.sizes[sample] ** 2) <= _CALIBRATION_PAIRS)
        groups = sorted_batches(sample[: max(1, fitting)], inputs.sizes)
        noise = max(self.settings.pair_noise, (self.settings.shots or np.inf) ** -0.5)
        self.network.calibrate([self.batch(inputs, group) for group in groups], noise)

    def forward(self, batch: Batch, *, mixed_precision: bool = False) -> Tensor:
        """The model's outputs, one row for each entry of :meth:`items`."""
        outputs: Tensor = self.network(batch, mixed_precision=mixed_precision)
        if self.similarity and batch.estimates is not None:
            return self.target_coder.mixed(outputs, batch.estimates, float(self.similarity.share))
        return outputs[batch.mask] if self.per_node else outputs

    def items(self, inputs: Inputs, indices: Array) -> Array:
        """What these graphs give predictions for: themselves, or their rows in the node table."""
        if not self.per_node:
            return indices
        rows, mask = node_rows(inputs.nodes, indices)
        return rows[mask]

    def outputs(
        self, inputs: Inputs, indices: Array, function: Callable[[Batch], Tensor] | None = None
    ) -> Array:
        """Raw outputs, or ``function``'s, for all items; zero outside the graphs ``indices``."""

        @torch.no_grad()
        def rows_of(group: Array) -> Array:
            return (function or self)(self.batch(inputs, group)).cpu().numpy()

        if inputs.pairs.keep_all or len(indices) <= _CALIBRATION_GRAPHS:
            inputs.pairs.prefetch(indices)
        groups = sorted_batches(indices, inputs.sizes)
        rows = np.concatenate(spread_over_threads(rows_of, groups, self.device))
        outputs = np.zeros((len(inputs.design), rows.shape[1]), dtype=np.float32)
        outputs[np.concatenate([self.items(inputs, group) for group in groups])] = rows
        return outputs

    def _prepared(self, graphs: Iterable[Graph]) -> tuple[Inputs, Array]:
        if isinstance(graphs, Sequence | qgt_data.Dataset) and not len(graphs):
            raise InputError("There are no graphs to predict.")
        listed = qgt_data.as_dataset(graphs).graphs
        shots, needed = self.settings.shots, self.record.get("shots_needed")
        if shots and needed and shots < needed:
            message = f"This model needs about {needed:,} shots. {shots:,} will cost it accuracy."
            warnings.warn(message, QgtWarning, stacklevel=1)
        inputs = self.prepare(listed)
        if not inputs.pairs.keep_all:  # Each graph is used once.
            inputs.pairs.room = 0
        return inputs, np.arange(len(listed))

    def predictions(self, graphs: Iterable[Graph]) -> Predictions:
        """Values and probabilities, from one pass."""
        inputs, indices = self._prepared(graphs)
        return self.target_coder.decode(self.outputs(inputs, indices), inputs.design)

    def predict(self, graphs: Iterable[Graph]) -> Array:
        """Labels or values as in training: one for each graph, or for each node of each graph.

        Several targets give one column each.
        """
        return self.predictions(graphs).values

    def probabilities(self, graphs: Iterable[Graph]) -> Array:
        """A column for each sorted training label; or for each 0/1 target, the chance of 1."""
        if (chances := self.predictions(graphs).probabilities) is None:
            raise InputError("A regression model gives no probabilities.")
        return chances

    def embeddings(self, graphs: Iterable[Graph]) -> Array:
        """The vector from which each prediction is made."""

        def vectors(batch: Batch) -> Tensor:
            rows = self.network.readout.embeddings(self.network.node_states(batch), batch)
            return rows[batch.mask] if self.per_node else rows

        return self.outputs(*self._prepared(graphs), vectors)

    @torch.no_grad()
    def attention(self, graph: Graph) -> Array:
        """The learned (layers, maps, n, n) attention on one graph."""
        batch = self.batch(self.prepare([graph], warn=False), np.array([0]))
        return torch.cat(self.network.body.attention(batch)).cpu().numpy()

    def write(self, folder: Path) -> None:
        """Put the arrays into a run folder that is being written."""
        weights = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        (folder / stored.WEIGHTS).write_bytes(save(weights))
        stored.write_arrays(folder, targets=self.target_coder, similarity=self.similarity)
        stored.write_arrays(folder, **vars(self.coders))

    def manifest(self) -> Mapping[str, Any]:
        """The content of run.json."""
        parts = {"settings": self.settings.as_json(), "description": vars(self.description)}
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
        aggregator: Aggregator | None = None,
    ) -> Self:
        """Open a run folder. Whatever trained it, quantum features are exact without ``shots``.

        A model that was trained with an ``aggregator`` object, not a name, needs it again.
        """
        with opened_run(path, "gtqc") as record:
            if "members" in record:
                raise InputError(f"{path} is an ensemble. Open each of {record['members']} in it.")
            settings, about = stored.upgraded(record)
            if isinstance(settings.get("aggregator"), dict):
                if aggregator is None:
                    name = settings["aggregator"]["class"]
                    raise InputError(f"{path} needs its {name}: pass GraphModel.load aggregator=.")
                settings["aggregator"] = aggregator
            settings["shots"] = shots
            resolved = ResolvedSettings(**settings)
            if RECORD_KEY in record:
                large = Path(path), record, resolved, backend, choose_device(device)
                return cast(Self, LargeGraphModel.read(*large))
            model = cls(
                resolved, Description(**about), *stored.read_coders(Path(path), record), backend
            )
            model.load_state_dict(load_file(Path(path) / stored.WEIGHTS))
            model.similarity = stored.read_similarity(Path(path), record)
        model.record = record
        if model.walk is not None:
            model.walk.seed, model.walk.rng = seed, np.random.default_rng(seed)
        if model.states is not None:
            model.states.job = replace(model.states.job, seed=seed)
        return model.to(choose_device(device))
