"""Training a model on a data set, with selection on validation data alone."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

import qgt_data
from qgt_core import Array, Backend, InputError, Progress, hooks
from qgt_core.runs.resources import thread_count
from qgt_data import Dataset, Split
from qgt_gtqc.inputs.batching import collate, shuffled_batches, with_noise
from qgt_gtqc.inputs.nodes import NodeCoder, NodeTable
from qgt_gtqc.inputs.targets import CODERS, composition
from qgt_gtqc.model import Description, GraphModel, Inputs
from qgt_gtqc.settings import Settings
from qgt_gtqc.training import ranks
from qgt_gtqc.training.checkpoints import Checkpoints, RunState
from qgt_gtqc.training.optimiser import Optimiser
from qgt_gtqc.training.threads import cut_shares, share_count, torch_threads, useful_threads

_FEWEST_GRAPHS_TO_SPLIT = 10


@dataclass(frozen=True)
class Problem:
    """Targets for items (graphs, or nodes), each item's graph, and the split of the items."""

    y: Array
    graph_of: Array
    split: Split

    def graphs(self, items: Array) -> Array:
        return np.unique(self.graph_of[items])


def _problem(data: Dataset, seed: int, validation: float, test: float) -> Problem:
    if data.node_targets is None:
        data.require_targets()
    graph_of = np.arange(len(data))
    y = data.targets
    if data.node_targets is not None:
        graph_of = np.repeat(graph_of, [graph.n for graph in data])
        y = np.concatenate(data.node_targets)
    assert y is not None
    if len(y) != len(graph_of):
        raise InputError(f"There are {len(y)} targets, but {len(graph_of)} are needed.")
    if data.task == "regression":
        y = y.reshape(len(y), -1).astype(float)
        if len(bad := np.flatnonzero(~np.isfinite(y).all(axis=1))):
            raise InputError(f"A target of {data.graphs[graph_of[bad[0]]]} is missing or infinite.")
    fractions: dict[str, Any] = {"seed": seed, "validation": validation, "test": test}
    if data.node_targets is not None and len(data) >= _FEWEST_GRAPHS_TO_SPLIT:
        parts = qgt_data.split(len(data), **fractions)
        return Problem(y, graph_of, Split(*(np.flatnonzero(np.isin(graph_of, p)) for p in parts)))
    labels = y if data.task == "classification" else None
    return Problem(y, graph_of, qgt_data.split(len(y), labels=labels, **fractions))


def _losses(outputs: Tensor, goals: Tensor) -> Tensor:
    if goals.is_floating_point():
        return (outputs - goals).abs().mean(dim=1)
    return cross_entropy(outputs, goals, reduction="none", label_smoothing=0.1, ignore_index=-1)


@dataclass
class Trainer:
    """One model, its data and its optimiser."""

    model: GraphModel
    inputs: Inputs
    problem: Problem
    optimiser: Optimiser = field(init=False)
    pool: ThreadPoolExecutor = field(init=False, default_factory=ThreadPoolExecutor)

    def __post_init__(self) -> None:
        self.optimiser = Optimiser(self.model, self.model.settings)
        coded = self.model.target_coder.encode(self.problem.y, self.inputs.design)
        self.goals = torch.from_numpy(coded)
        self.in_training = np.isin(np.arange(len(coded)), self.problem.split.train)
        self.graphs = self.problem.graphs(self.problem.split.train)

    def _differentiate(
        self, nodes: NodeTable, share: Array, pairs: Tensor, count: int, moving: list[Tensor]
    ) -> tuple[float, Sequence[Tensor]]:
        """The summed loss on some graphs, and its gradients divided by ``count``."""
        model, items = self.model, self.model.items(self.inputs, share)
        outputs = model(collate(nodes, share, pairs, model.device))
        losses = _losses(outputs, self.goals[items].to(model.device))
        if model.description.per_node:
            losses = losses[torch.from_numpy(self.in_training[items])]
        total = losses.sum()
        return total.item(), torch.autograd.grad(total / count, moving, materialize_grads=True)

    def backward(
        self, nodes: NodeTable, indices: Array, *, move_angles: bool, shares: int = 1
    ) -> float:
        """Set the gradients of a batch's mean loss. Returns this rank's part of the summed loss."""
        angles = self.model.states and self.model.states.angles
        moving: list[Tensor] = [
            p for p in self.optimiser.parameters if move_angles or p is not angles
        ]
        count = int(np.count_nonzero(self.in_training[self.model.items(self.inputs, indices)]))
        parts = cut_shares(ranks.own_share(indices), self.inputs.sizes, shares)
        others, outcomes = [], []
        for share in parts:
            pairs = self.inputs.pairs.batch(share, differentiable=move_angles)
            if share is parts[-1]:
                outcomes.append(self._differentiate(nodes, share, pairs, count, moving))
            else:
                others.append(
                    self.pool.submit(self._differentiate, nodes, share, pairs, count, moving)
                )
        outcomes += [other.result() for other in others]
        for _, gradients in outcomes:
            for parameter, gradient in zip(moving, gradients, strict=True):
                so_far = parameter.grad
                parameter.grad = gradient.contiguous() if so_far is None else so_far + gradient
        ranks.sum_gradients(moving)
        return sum(total for total, _ in outcomes)

    def epoch(self, epoch: int) -> float:
        """One pass over the training graphs. Returns their mean loss."""
        settings, inputs = self.model.settings, self.inputs
        rng = np.random.default_rng([settings.seed, epoch])
        move_angles = settings.train_angles == "always" or (
            settings.train_angles == "periodic" and epoch % settings.angle_period == 0
        )
        if self.model.states is not None:
            self.model.states.rng = np.random.default_rng([settings.seed, epoch, 1 + ranks.rank()])
        if move_angles:
            inputs.pairs.forget()
        else:
            inputs.pairs.prefetch(self.graphs)
        nodes = with_noise(inputs.nodes, settings.input_noise, rng)
        batches = shuffled_batches(self.graphs, inputs.sizes, settings.batch_size, rng)
        total = 0.0
        threads = useful_threads(inputs.sizes[self.graphs].sum() / len(batches), settings.width)
        whole = move_angles or self.model.device.type != "cpu"
        shares = 1 if whole else share_count(threads, len(self.graphs) / len(batches))
        with torch_threads(threads // shares), Progress("batches", len(batches)) as progress:
            for k, indices in enumerate(batches):
                total += self.backward(nodes, indices, move_angles=move_angles, shares=shares)
                self.optimiser.step((epoch + (k + 0.5) / len(batches)) / settings.epochs)
                progress.advance()
        loss = sum(ranks.gather(total)) / len(self.problem.split.train)
        if not math.isfinite(loss):
            raise InputError(f"Training diverged in epoch {epoch + 1}. Lower --learning-rate.")
        return loss

    def evaluate(self, items: Array) -> dict[str, Any]:
        """The loss and the metrics on some items."""
        coder = self.model.target_coder
        outputs = self.model.outputs(self.inputs, self.problem.graphs(items))[items]
        losses = _losses(torch.from_numpy(outputs), self.goals[items]).numpy()
        predicted = coder.decode(outputs, self.inputs.design[items])
        return coder.metrics(predicted, self.problem.y[items]) | {
            "loss": float(losses.mean()),
            "loss_error": float(losses.std() / math.sqrt(len(items))),
            "count": len(items),
        }

    def run(self, checkpoints: Checkpoints) -> RunState:
        """Train to the last epoch, and leave the model at the one that validation chose."""
        state, validation = checkpoints.restore(), self.problem.split.validation
        with Progress("epochs", self.model.settings.epochs) as progress:
            progress.advance(len(state.history))
            for epoch in range(len(state.history), self.model.settings.epochs):
                start = time.perf_counter()
                metrics = {"train_loss": self.epoch(epoch)}
                note = f"loss {metrics['train_loss']:.3g}"
                if len(validation):
                    scores = self.evaluate(validation)
                    metrics |= {f"validation_{key}": scores[key] for key in ("loss", "loss_error")}
                    note += f", on validation {scores['loss']:.3g}"
                state.history.append(metrics | {"seconds": time.perf_counter() - start})
                if state.best_epoch == epoch + 1:
                    state.best = {k: v.clone() for k, v in self.model.state_dict().items()}
                hooks().qgt_epoch_finished(model="gtqc", epoch=epoch + 1, metrics=state.history[-1])
                checkpoints.offer(state)
                progress.advance(note=note)
        self.model.load_state_dict(state.best)
        if self.model.settings.train_angles != "frozen":
            self.inputs.pairs.forget()
        return state


def build_trainer(
    data: Dataset,
    settings: Settings,
    *,
    backend: Backend = None,
    device: str | None = None,
    validation: float = 0.1,
    test: float = 0.1,
) -> Trainer:
    """Split the data, and set up an untrained model on statistics of the training part."""
    problem = _problem(data, settings.seed, validation, test)
    assert data.task is not None
    train_items = problem.split.train
    indices, per_node = problem.graphs(train_items), data.node_targets is not None
    seen = [data.graphs[k] for k in indices]
    resolved = settings.resolved(data.task, len(seen))
    node_coder = NodeCoder.fit(seen)
    nodes = node_coder.encode(data.graphs, warn=False)
    design = composition(nodes, len(node_coder.node_labels), per_node=per_node)
    target_coder = CODERS[data.task].fit(problem.y[train_items], design[train_items])
    about = Description.of(seen, resolved, backend, data.task, per_node, data.target_names)
    model = GraphModel(resolved, about, node_coder, target_coder, backend)
    inputs = model.to(ranks.choose_device(device)).prepare(data.graphs, warn=False)
    inputs.pairs.check()
    if resolved.train_angles == "frozen":
        inputs.pairs.prefetch(np.arange(len(data)))
    model.calibrate(inputs, indices)
    return Trainer(model, inputs, problem)


def train(data: Dataset, settings: Settings | None = None, **options: Any) -> GraphModel:
    """Train on a data set. The model's ``record`` holds the metrics, history and split.

    Options:
        backend: A name or an instance; by default the best exact local one.
        device: "cpu" or "cuda"; by default a GPU where there is one.
        validation, test: The fractions held out, 0.1 each. With no validation data the last
            epoch is kept. The test part is scored once, after selection.
    """
    start, cpu_start = time.perf_counter(), time.process_time()
    with torch_threads(thread_count()):
        trainer = build_trainer(data, settings or Settings(), **options)
        model, split = trainer.model, trainer.problem.split
        hooks().qgt_run_started(model="gtqc", settings=asdict(model.settings))
        # Some correlators stand for the backend's options: noise changes them, a budget does not.
        probe = trainer.inputs.pairs.batch(trainer.graphs[:4]).numpy()
        checkpoints = Checkpoints(model, trainer.optimiser, data.content_hash, split, probe)
        state = trainer.run(checkpoints)
        scores = {k: trainer.evaluate(items) for k, items in split._asdict().items() if len(items)}
    methods = sorted(trainer.inputs.pairs.methods)
    model.record = {
        **scores,
        "best_epoch": state.best_epoch,
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "correlators": [
            dict(zip(("backend", "method", "precision"), m, strict=True)) for m in methods
        ],
        "data": {"name": data.name, "graphs": len(data), "hash": data.content_hash},
        "reading": dict(data.options),
        "history": state.history,
        "split": {name: items.tolist() for name, items in split._asdict().items()},
    }
    checkpoints.discard()
    hooks().qgt_run_finished(model="gtqc", metrics=scores)
    return model
