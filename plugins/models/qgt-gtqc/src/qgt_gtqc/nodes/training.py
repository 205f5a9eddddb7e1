"""Training on the labelled nodes of a large graph, with selection on validation nodes alone."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qgt_core import Array, Backend, Graph, InputError, LabelledNodes, Progress, hooks
from qgt_core.runs.checkpoints import Checkpoint
from qgt_core.runs.resources import thread_count
from qgt_data import Dataset, Split
from qgt_data.learning import training_record
from qgt_gtqc.inputs.targets import ClassCoder, target_coder_type
from qgt_gtqc.nodes.attention import SPARSE_FROM_NODES
from qgt_gtqc.nodes.inputs import InputCoder, Inputs
from qgt_gtqc.nodes.model import Description, LargeGraphModel
from qgt_gtqc.nodes.networks import Diffusion, Noise, PaperNetwork, Sizes
from qgt_gtqc.nodes.recipes import homophily, mixing_kind, recipes, resolved
from qgt_gtqc.nodes.structure import state_angles
from qgt_gtqc.quantum.angles import time_unit
from qgt_gtqc.settings import Settings
from qgt_gtqc.training.devices import choose_device, torch_threads
from qgt_gtqc.training.memory import reusing_memory
from qgt_gtqc.training.optimiser import Optimiser
from qgt_gtqc.training.setup import examples_of

_VALIDATIONS = 40
_MEMORY = 0.2
_EXACT_FLOOR = 1e-6
_SHARPNESSES = np.geomspace(0.5, 4, 19)


def is_large(data: Dataset) -> bool:
    """Whether this is a node task that :func:`train_large` serves."""
    return data.node_targets is not None and max(graph.n for graph in data) >= SPARSE_FROM_NODES


@dataclass(frozen=True)
class Goals:
    """What the outputs should be: a row for each training node, then for each validation node."""

    train: LabelledNodes
    validation: LabelledNodes
    values: Tensor
    weights: Tensor


@dataclass
class _Course:
    """One network's training, in a form that a checkpoint can hold."""

    model: LargeGraphModel
    inputs: Inputs
    goals: Goals
    history: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.network, self.settings = network, settings = self.model.network, self.model.settings
        decay = 0.0 if isinstance(network, Diffusion) else settings.weight_decay  # Or its penalty.
        self.optimiser = Optimiser(network, settings.replace(weight_decay=decay))
        self.noise, self.fixed = Noise(settings.seed), None
        agreeing = isinstance(network, Diffusion) and isinstance(
            self.model.target_coder, ClassCoder
        )
        shape = len(self.inputs.numbers) * agreeing, network.sizes.outputs
        self.recent = self.inputs.numbers.new_full(shape, 1 / shape[1])

    def _moves_mixing(self, epoch: int) -> bool:
        return self.network.period is not None and epoch % self.network.period == 0

    def _mixing(self, epoch: int | None = None) -> Any:
        """Differentiable in an epoch that trains it, and otherwise computed once."""
        if epoch is not None and self._moves_mixing(epoch):
            self.fixed = None
            return self.network.mixing(self.inputs)
        if self.fixed is None:
            with torch.no_grad():
                self.fixed = self.network.mixing(self.inputs)
        return self.fixed

    def spins(self) -> list[Array]:
        """The paper's first spins. In a checkpoint's key they stand for the backend's options."""
        measured = self._mixing() if isinstance(self.network, PaperNetwork) else []
        return [near.spins.cpu().numpy() for near in measured]

    def _disagreement(self, outputs: Tensor) -> Tensor:
        """How far all nodes are from their recent chances, sharpened (Feng et al., 2020).

        It needs no labels, and so draws on the many nodes that have none.
        """
        chances = outputs.softmax(dim=1)
        sharper = self.recent.lerp_(chances.detach(), _MEMORY).square()
        return (chances - sharper / sharper.sum(dim=1, keepdim=True)).square().sum(dim=1).mean()

    def step(self, epoch: int) -> float:
        """One pass over the whole graph. Returns the training nodes' mean loss."""
        network, goals, count = self.network.train(), self.goals, len(self.goals.train.nodes)
        self.noise.rng = np.random.default_rng([self.settings.seed, epoch])
        if isinstance(network, PaperNetwork):
            network.states.rng = self.noise.rng.spawn(1)[0]
        progress = (epoch + 0.5) / self.settings.epochs
        outputs = network.head(network(self.inputs, self._mixing(epoch), self.noise))
        total = loss = self.model.target_coder.losses(
            outputs[goals.train.nodes], goals.values[:count], goals.weights[:count]
        ).mean()
        if len(self.recent):
            total = total + min(1.0, 2 * progress) * self._disagreement(outputs)
        if isinstance(network, Diffusion):
            total = total + network.penalty(moving_attention=self._moves_mixing(epoch))
        if not math.isfinite(total.item()):
            raise InputError(f"Training diverged in epoch {epoch + 1}. Lower --learning-rate.")
        total.backward()
        self.optimiser.step(progress)
        return loss.item()

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """The score is ROC-AUC for 0/1 targets, accuracy for more classes, or minus the loss."""
        model, (nodes, y) = self.model, self.goals.validation
        outputs = self.network.head(model.hidden(self.inputs, self._mixing())[nodes])
        loss = validation_loss(model, self.goals, outputs)
        scores = model.decode(outputs).score(model.description.task, y)
        ranked = model.description.several or outputs.shape[1] == 2
        found = (scores.get("roc_auc") if ranked else None), scores.get("accuracy"), -loss
        return {
            "validation_loss": loss,
            "validation_score": next(s for s in found if s is not None),
        }

    @property
    def best_epoch(self) -> int:
        """From 1: the last one with the highest validation score."""
        scores = np.array([epoch.get("validation_score", -np.inf) for epoch in self.history])
        return len(scores) - int(scores[::-1].argmax())

    def _tensors(self) -> dict[str, Tensor]:
        parts = {
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.tensors(),
            "best": self.best,
            "recent": {"": self.recent},
        }
        return {f"{part}:{k}": v for part, tensors in parts.items() for k, v in tensors.items()}

    def _state(self) -> dict[str, Array]:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self._tensors().items()}
        return arrays | {"history": np.array(json.dumps(self.history))}

    def _keep_best(self) -> None:
        self.best = {name: value.clone() for name, value in self.network.state_dict().items()}

    def run(self, checkpoint: Checkpoint, progress: Progress) -> None:
        """Train to the last epoch, and leave the network at the one that validation chose."""
        epochs = self.settings.epochs
        self._keep_best()
        if (stored := checkpoint.load()) is not None:
            self.history = json.loads(stored["history"].item())
            for name, tensor in self._tensors().items():
                tensor.copy_(torch.from_numpy(stored[name]))
        progress.advance(len(self.history))
        for epoch in range(len(self.history), epochs):
            start, metrics = time.perf_counter(), {"train_loss": self.step(epoch)}
            due = (epochs - 1 - epoch) % math.ceil(epochs / _VALIDATIONS) == 0
            if due and len(self.goals.validation.nodes):
                metrics |= self.validate()
            self.history.append(metrics | {"seconds": time.perf_counter() - start})
            if due and self.best_epoch == epoch + 1:
                self._keep_best()
            hooks().qgt_epoch_finished(model="gtqc", epoch=epoch + 1, metrics=self.history[-1])
            checkpoint.save(self._state, now=epoch + 1 == epochs)
            progress.advance(note=f"loss {metrics['train_loss']:.3g}")
        self.network.load_state_dict(self.best)


def validation_loss(model: LargeGraphModel, goals: Goals, outputs: Tensor) -> float:
    rows = slice(len(goals.train.nodes), None)
    return model.target_coder.losses(outputs, goals.values[rows], goals.weights[rows]).mean().item()


def _untrained(
    graphs: Sequence[Graph], y: Array, task: str, settings: Settings, **options: Any
) -> LargeGraphModel:
    kind, filled = options["kind"] or mixing_kind(settings), resolved(settings, task)
    about = Description(task, kind, several=task == "classification" and y.ndim == 2)
    if kind == "paper":
        about = replace(about, time_unit=time_unit(graphs))
    elif settings.quantum:
        angles = state_angles(graphs, filled.heads or 1, filled.depth or 1)
        floor = settings.shots**-0.5 if settings.shots else _EXACT_FLOOR
        about = replace(about, angles=angles.tolist(), floor=floor)
    coder = target_coder_type(task, several=about.several).fit(y, np.ones((len(y), 1)))
    device = choose_device(options["device"])
    return LargeGraphModel(filled, about, InputCoder.fit(graphs), coder, options["backend"], device)


def _fit(model: LargeGraphModel, inputs: Inputs, goals: Goals, settings: Settings) -> None:
    """Train each recipe, and leave the model with the network that validation prefers."""
    about, train, validation = model.description, goals.train, goals.validation
    labelled = np.concatenate([train.nodes, validation.nodes])
    alike = homophily(inputs, labelled, goals.values.cpu().numpy())
    tried = recipes(settings, about.task, about.kind, inputs, alike, len(train.nodes))
    tried = tried if len(validation.nodes) else tried[:1]
    widths = inputs.numbers.shape[1], inputs.structure, inputs.words.pattern.shape[1]
    sizes = Sizes(*widths, inputs.pairs.shape[1], model.target_coder.outputs)
    seen = [tensor.cpu().numpy() for tensor in (inputs.pairs, goals.values, goals.weights)]
    job = [graph.content_hash for graph in inputs.graphs], labelled, len(train.nodes), seen
    whole = Checkpoint(LargeGraphModel, vars(about), job)
    courses, checkpoints = [], []
    with Progress("epochs", sum(recipe.settings.epochs for recipe in tried)) as progress:
        for recipe in tried:
            model.build(recipe, sizes, len(inputs.numbers))
            course = _Course(model, inputs, goals)
            stage = recipe.network, recipe.settings.as_json(), course.spins()
            checkpoints.append(whole.then(*stage))
            with reusing_memory(4 * len(inputs.numbers) * recipe.settings.width):
                course.run(checkpoints[-1], progress)
            courses.append(course)
    scores = [c.history[c.best_epoch - 1].get("validation_score", 0.0) for c in courses]
    best = courses[winner := int(np.argmax(scores))]
    model.settings, model.network = best.settings, best.network
    model.description = replace(about, network=tried[winner].network)
    model.record = {
        "network": tried[winner].network,
        "homophily": alike,
        "validation_scores": {r.network: score for r, score in zip(tried, scores, strict=True)},
        "best_epoch": best.best_epoch,
        "history": best.history,
    }
    for checkpoint in checkpoints:
        checkpoint.discard()


@torch.no_grad()
def _calibrate(model: LargeGraphModel, inputs: Inputs, goals: Goals) -> None:
    """Scale the logits so that probabilities match the validation nodes (temperature scaling)."""
    if model.description.task == "classification" and len(goals.validation.nodes):
        outputs = model.network.head(model.hidden(inputs)[goals.validation.nodes])
        losses = [validation_loss(model, goals, factor * outputs) for factor in _SHARPNESSES]
        sharpness = float(_SHARPNESSES[np.argmin(losses)])
        model.description = replace(model.description, sharpness=sharpness)


def fit_nodes(
    graphs: Sequence[Graph],
    task: str,
    train: LabelledNodes,
    validation: LabelledNodes,
    settings: Settings,
    *,
    backend: Backend = None,
    device: str | None = None,
    kind: str | None = None,
) -> LargeGraphModel:
    """Learn some nodes' targets. Nodes count through the graphs, end to end.

    ``kind`` replaces what the preset mixes nodes with.
    """
    start, cpu_start = time.perf_counter(), time.process_time()
    y, count = np.concatenate([train.y, validation.y]), len(train.nodes)
    y = y.reshape(len(y), -1).astype(float) if task == "regression" else y
    with torch_threads(thread_count()):
        options = {"backend": backend, "device": device, "kind": kind}
        model = _untrained(graphs, y[:count], task, settings, **options)
        hooks().qgt_run_started(model="gtqc", settings=settings.as_json())
        inputs = model.prepare(graphs)
        coded = model.target_coder.goals(
            y, np.ones((len(y), 1)), np.arange(count), balance=settings.balance
        )
        tensors = (torch.as_tensor(a, dtype=torch.float32, device=model.device) for a in coded)
        goals = Goals(train, validation, *tensors)
        _fit(model, inputs, goals, settings)
        _calibrate(model, inputs, goals)
    names = "backend", "method", "precision"
    model.record |= {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "correlators": [dict(zip(names, m, strict=True)) for m in sorted(inputs.methods)],
    }
    return model


def train_large(
    data: Dataset,
    settings: Settings,
    *,
    split: Split | str | None = None,
    validation: float = 0.1,
    test: float = 0.1,
    **options: Any,
) -> LargeGraphModel:
    """:func:`fit_nodes` on a data set, and the scores. Graphs with only test nodes stay unseen."""
    examples = examples_of(data, split, settings.seed, validation, test)
    y, owner, split = examples.y, examples.graph_of, examples.split
    used = np.unique(owner[np.concatenate([split.train, split.validation])])
    number = np.isin(owner, used).cumsum() - 1
    known = (LabelledNodes(number[nodes], y[nodes]) for nodes in (split.train, split.validation))
    graphs = [data.graphs[k] for k in used]
    model = fit_nodes(graphs, str(data.task), next(known), next(known), settings, **options)
    model.record = training_record(model, data, split, model.record)
    scores = {part: model.record[part] for part in Split._fields if part in model.record}
    hooks().qgt_run_finished(model="gtqc", metrics=scores)
    return model
