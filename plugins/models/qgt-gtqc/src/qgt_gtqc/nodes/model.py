"""A network for a large graph with everything that prediction needs, and its run folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from qgt_core import Array, Backend, CapabilityError, Graph, get_aggregator
from qgt_core.runs.folders import writing_run
from qgt_data import as_dataset
from qgt_data.learning import Predictions
from qgt_gtqc.inputs.targets import TargetCoder, target_coder_type
from qgt_gtqc.nodes.inputs import InputCoder, Inputs
from qgt_gtqc.nodes.networks import Diffusion, Iterated, NodeNetwork, Noise, PaperNetwork, Sizes
from qgt_gtqc.nodes.recipes import Recipe
from qgt_gtqc.nodes.structure import (
    Structure,
    aggregator_structure,
    classical_structure,
    quantum_structure,
)
from qgt_gtqc.quantum.correlators import QuantumStates
from qgt_gtqc.settings import ResolvedSettings
from qgt_gtqc.training.devices import require_device_memory

RECORD_KEY = "large_graph"
"""The entry of run.json that marks this kind of model, and holds its network's sizes."""
_ARRAYS_PER_LAYER = 5


@dataclass(frozen=True)
class Description:
    """What a model took from its training data, apart from arrays.

    Attributes:
        kind: What mixes the nodes; see :class:`NodeNetwork`.
        several: Whether there are several 0/1 targets.
        angles, floor: Of :func:`quantum_structure`.
        time_unit: Of the paper's states.
        sharpness: The factor on logits that suited the validation nodes best.
    """

    task: str
    kind: str
    several: bool
    angles: Sequence[Sequence[float]] = ()
    floor: float = 0.0
    time_unit: float = 1.0
    network: str = ""
    sharpness: float = 1.0


@dataclass(eq=False, repr=False)
class LargeGraphModel:
    """What :func:`qgt_gtqc.train` returns for the nodes of a large graph.

    Each method gives a row for every node of every graph, end to end.
    """

    cacheable: ClassVar[bool] = True
    per_node: ClassVar[bool] = True

    settings: ResolvedSettings
    description: Description
    input_coder: InputCoder
    target_coder: TargetCoder
    backend: Backend
    device: torch.device
    record: dict[str, Any] = field(default_factory=dict)
    network: NodeNetwork = field(init=False)
    _inputs: Inputs | None = None

    def __repr__(self) -> str:
        about = self.description
        return f"<GTQC for nodes: preset {self.settings.preset}, {about.network}, {about.task}>"

    @property
    def task(self) -> str:
        return self.description.task

    @property
    def classes(self) -> Array | None:
        """The sorted training labels, where the target is one column of classes."""
        return getattr(self.target_coder, "classes", None)

    def _structure(self, graph: Graph) -> Structure:
        about, settings = self.description, self.settings
        if settings.aggregator is not None:
            return aggregator_structure(graph, get_aggregator(settings.aggregator))
        if not settings.quantum:
            return classical_structure(graph)
        return quantum_structure(graph, np.array(about.angles), about.floor, settings, self.backend)

    def prepare(self, graphs: Iterable[Graph]) -> Inputs:
        """Encode graphs. The last ones are kept, so that nothing is measured twice."""
        graphs = as_dataset([graphs] if isinstance(graphs, Graph) else graphs).graphs
        if self._inputs is None or list(map(id, graphs)) != list(map(id, self._inputs.graphs)):
            attending = graphs if self.description.kind == "attention" else []
            structures = [self._structure(graph) for graph in attending]
            self._inputs = self.input_coder.encode(graphs, structures, self.device)
        return self._inputs

    def build(self, recipe: Recipe, sizes: Sizes, nodes: int = 0) -> None:
        """Take a new, untrained network, after checking that it could train on so many nodes."""
        self.settings = settings = recipe.settings
        self.description = about = replace(self.description, network=recipe.network)
        rows = (settings.layers + 2) * (_ARRAYS_PER_LAYER * nodes + 12 * settings.width)
        need = 4 * settings.width * (rows + 6 * (sizes.words + sizes.numbers))
        require_device_memory(
            self.device, need, "Training this network", "Lower --width or --layers."
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            if recipe.network == "paper":
                self.network = PaperNetwork(settings, sizes, self._paper_states())
            else:
                body = Iterated if recipe.network == "iterated" else Diffusion
                self.network = body(settings, sizes, about.kind)
        self.network.to(self.device, torch.float32)

    def _paper_states(self) -> QuantumStates:
        settings: Any = self.settings
        shared = ("hamiltonian", "anisotropy", "shots", "seed")
        return QuantumStates(
            settings.heads * settings.layers,
            settings.depth,
            backend=self.backend,
            trainable=settings.train_angles != "frozen",
            time_unit=self.description.time_unit,
            **{name: getattr(settings, name) for name in shared},
        )

    @torch.no_grad()
    def hidden(self, inputs: Inputs, mixing: Any = None) -> Tensor:
        """The last layer's state of each node, without noise."""
        self.network.eval()
        mixing = self.network.mixing(inputs) if mixing is None else mixing
        nodes: Tensor = self.network(inputs, mixing, Noise())
        return nodes

    def decode(self, outputs: Tensor) -> Predictions:
        numbers = outputs.detach().cpu().numpy() * self.description.sharpness
        return self.target_coder.decode(numbers, np.ones((len(numbers), 1)))

    def predictions(self, graphs: Iterable[Graph]) -> Predictions:
        return self.decode(self.network.head(self.hidden(self.prepare(graphs))))

    def predict(self, graphs: Iterable[Graph]) -> Array:
        """Labels or values as in training."""
        return self.predictions(graphs).values

    def probabilities(self, graphs: Iterable[Graph]) -> Array:
        """A column for each sorted training label; or, for each 0/1 target, the chance of 1."""
        if (chances := self.predictions(graphs).probabilities) is None:
            raise CapabilityError("A regression gives no probabilities.")
        return chances

    def embeddings(self, graphs: Iterable[Graph]) -> Array:
        """What the last, linear layer reads."""
        return self.hidden(self.prepare(graphs)).cpu().numpy()

    def manifest(self) -> Mapping[str, Any]:
        """The content of run.json."""
        parts = {"settings": self.settings.as_json(), "description": vars(self.description)}
        sizes = self.network.sizes._asdict()
        return self.record | parts | {"seed": self.settings.seed, RECORD_KEY: sizes}

    def write(self, folder: Path) -> None:
        """Put the arrays into a run folder that is being written."""
        weights = {k: v.cpu().clone() for k, v in self.network.state_dict().items()}
        (folder / "weights.safetensors").write_bytes(save(weights))
        np.savez(folder / "inputs.npz", allow_pickle=False, **self.input_coder.arrays)
        np.savez(folder / "targets.npz", allow_pickle=False, **vars(self.target_coder))

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder, which ``GraphModel.load`` opens."""
        with writing_run(path, "gtqc", self.manifest(), overwrite=overwrite) as folder:
            self.write(folder)

    @classmethod
    def read(
        cls,
        folder: Path,
        record: dict[str, Any],
        settings: ResolvedSettings,
        backend: Backend,
        device: torch.device,
    ) -> Self:
        """The model of a run folder that is open."""
        sizes, about = Sizes(**record[RECORD_KEY]), Description(**record["description"])
        with np.load(folder / "inputs.npz") as inputs, np.load(folder / "targets.npz") as targets:
            target_coder = target_coder_type(about.task, several=about.several)(**targets)
            model = cls(settings, about, InputCoder(dict(inputs)), target_coder, backend, device)
        model.record = record
        model.build(Recipe(about.network, settings), sizes)
        model.network.load_state_dict(load_file(folder / "weights.safetensors"))
        return model
