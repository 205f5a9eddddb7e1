"""Training a model on a data set, with selection on validation data alone."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

import qgt_data
from qgt_core import Array, Backend, InputError, Progress, hooks
from qgt_core.executors import thread_map
from qgt_core.runs.checkpoints import Checkpoint
from qgt_core.runs.resources import thread_count
from qgt_data import Dataset, Split
from qgt_data.learning import calibrate, coverage, training_record
from qgt_gtqc.inputs.batching import GRAPH_MULTIPLE, padded_together, shuffled_batches
from qgt_gtqc.inputs.encoding import Inputs
from qgt_gtqc.inputs.noise import Noise, with_hidden_labels
from qgt_gtqc.inputs.targets import ValueCoder, linear_part
from qgt_gtqc.model import GraphModel
from qgt_gtqc.nn.similarity import Similarity
from qgt_gtqc.nodes.training import is_large, train_large
from qgt_gtqc.settings import Settings
from qgt_gtqc.training import checkpoints, devices, ranks
from qgt_gtqc.training.optimiser import Optimiser
from qgt_gtqc.training.setup import Examples, examples_of, untrained_model
from qgt_gtqc.training.shots import shots_needed

_SHARES = (0.0, 0.25, 0.5, 0.75)
_RIDGE = {"regression": 0.1, "classification": 0.7}
_FEWEST_TO_JUDGE = 20
_USUAL_NODES = 64  # Larger graphs differ too much in size to repay compiling for each.


class Trainer:
    """One model, its data and its optimiser."""

    def __init__(self, model: GraphModel, inputs: Inputs, examples: Examples) -> None:
        self.model, self.inputs, self.examples = model, inputs, examples
        settings, train = model.settings, examples.split.train
        self.mixed_precision = bool(settings.mixed_precision) and devices.has_bfloat16(model.device)
        self.optimiser = Optimiser(model, settings, mixed_precision=self.mixed_precision)
        coded = model.target_coder.goals(examples.y, inputs.design, train, balance=settings.balance)
        self.goals, self.weights = (torch.from_numpy(a.astype(np.float32)) for a in coded)
        self.in_training = np.isin(np.arange(len(examples.y)), train)
        self.graphs = examples.graphs(train)
        self.dynamics = list(model.dynamics.parameters()) if model.dynamics else []

    def _losses(self, outputs: Tensor, items: Array) -> Tensor:
        goals, weights = (table[items].to(outputs.device) for table in (self.goals, self.weights))
        return self.model.target_coder.losses(outputs, goals, weights)

    def _summed_loss(
        self, inputs: Inputs, group: Array, pairs: Tensor, noise: Noise | None
    ) -> Tensor:
        model, settings, items = self.model, self.model.settings, self.model.items(inputs, group)
        if noise is not None:
            pairs = noise.added(pairs, settings.pair_noise)
        batch = inputs.collate(group, pairs, model.device, noise)
        if noise is not None:
            batch = batch._replace(features=noise.added(batch.features, settings.input_noise))
        usual = len(group) % GRAPH_MULTIPLE == 0 and batch.mask.shape[1] <= _USUAL_NODES
        losses = self._losses(model(batch, mixed_precision=self.mixed_precision and usual), items)
        return (
            losses[torch.from_numpy(self.in_training[items])].sum()
            if model.per_node
            else losses.sum()
        )

    def backward(
        self,
        inputs: Inputs,
        indices: Array,
        *,
        move_angles: bool,
        shares: int = 1,
        rng: np.random.Generator | None = None,
    ) -> float:
        """Set the gradients of a batch's mean loss. Returns this rank's part of the summed loss.

        With ``rng``, inputs and hidden states get the noise that regularises them.
        """
        still = set() if move_angles else set(map(id, self.dynamics))
        moving: list[Tensor] = [p for p in self.optimiser.parameters if id(p) not in still]
        count = int(np.count_nonzero(self.in_training[self.model.items(inputs, indices)]))
        own = ranks.own_share(indices[np.argsort(inputs.sizes[indices], kind="stable")])
        groups = padded_together(own, inputs.sizes) if len(own) else []
        if len(groups) < shares:
            groups = [share for share in np.array_split(own, shares) if len(share)]
        noises = [None] * len(groups) if rng is None else map(Noise, rng.spawn(len(groups)))
        pairs_of = inputs.pairs.differentiable if move_angles else inputs.pairs.batch

        def differentiate(
            part: tuple[Array, Noise | None],
        ) -> tuple[float, Sequence[Tensor | None]]:
            total = self._summed_loss(inputs, part[0], pairs_of(part[0]), part[1])
            return total.item(), torch.autograd.grad(total / count, moving, allow_unused=True)

        loss = 0.0
        for total, slopes in thread_map(
            differentiate, list(zip(groups, noises, strict=True)), shares
        ):
            loss += total
            for parameter, slope in zip(moving, slopes, strict=True):
                slope = torch.zeros_like(parameter) if slope is None else slope.contiguous()
                parameter.grad = slope if parameter.grad is None else parameter.grad + slope
        ranks.sum_gradients(moving)
        return loss

    def epoch(self, epoch: int) -> float:
        """One pass over the training graphs. Returns their mean loss."""
        model, settings, sizes = self.model, self.model.settings, self.inputs.sizes
        rng = np.random.default_rng([settings.seed, epoch])
        own_rng = np.random.default_rng([settings.seed, epoch, 1 + ranks.rank()])
        move_angles = settings.train_angles == "always" or (
            settings.train_angles == "periodic" and epoch % settings.angle_period == 0
        )
        if model.dynamics is not None:
            model.dynamics.rng = own_rng
        if move_angles:
            self.inputs.pairs.forget()
        else:
            self.inputs.pairs.prefetch(self.graphs)
        labels = self.inputs.nodes.labels.copy()
        seen = np.repeat(np.isin(np.arange(len(sizes)), self.graphs), sizes)
        labels[seen] = with_hidden_labels(labels[seen], settings.input_noise, rng)
        inputs = replace(self.inputs, nodes=self.inputs.nodes._replace(labels=labels))
        batches = shuffled_batches(self.graphs, sizes, settings.batch_size, rng)
        threads = devices.useful_threads(sizes[self.graphs].sum() / len(batches), settings.width)
        whole = move_angles or model.device.type != "cpu"
        shares = 1 if whole else devices.share_count(threads, len(self.graphs) / len(batches))
        total = 0.0
        with (
            devices.torch_threads(threads // shares),
            Progress("batches", len(batches)) as progress,
        ):
            for k, batch in enumerate(batches):
                total += self.backward(
                    inputs, batch, move_angles=move_angles, shares=shares, rng=own_rng
                )
                self.optimiser.step((epoch + (k + 0.5) / len(batches)) / settings.epochs)
                progress.advance()
        loss = sum(ranks.gather(total)) / len(self.examples.split.train)
        if not math.isfinite(loss):
            raise InputError(f"Training diverged in epoch {epoch + 1}. Lower --learning-rate.")
        return loss

    def evaluate(self, items: Array) -> tuple[Array, dict[str, float]]:
        """The outputs on some items; and their mean loss, with its standard error."""
        graphs = self.examples.graphs(items)
        outputs = self.model.outputs(self.inputs, graphs)[items]
        losses = self._losses(torch.from_numpy(outputs), items).numpy()
        error = float(losses.std() / math.sqrt(len(items)))
        return outputs, {"loss": float(losses.mean()), "loss_error": error}

    def run(self, checkpoint: Checkpoint) -> checkpoints.RunState:
        """Train to the last epoch, and leave the model at the one that validation chose."""
        model, validation, first = self.model, self.examples.split.validation, not ranks.rank()
        saved = ranks.gather(checkpoint.load() if first else None)[0]
        state = checkpoints.restored(saved, model, self.optimiser)
        if saved is not None and model.settings.train_angles != "frozen":
            self.inputs.pairs.forget()
        with Progress("epochs", model.settings.epochs) as progress:
            progress.advance(len(state.history))
            for epoch in range(len(state.history), model.settings.epochs):
                start = time.perf_counter()
                metrics = {"train_loss": self.epoch(epoch)}
                note = f"loss {metrics['train_loss']:.3g}"
                if len(validation):
                    scores = self.evaluate(validation)[1]
                    metrics |= {f"validation_{key}": value for key, value in scores.items()}
                    note += f", on validation {scores['loss']:.3g}"
                state.history.append(metrics | {"seconds": time.perf_counter() - start})
                if state.best_epoch == epoch + 1:
                    state.best = {k: v.clone() for k, v in model.state_dict().items()}
                hooks().qgt_epoch_finished(model="gtqc", epoch=epoch + 1, metrics=state.history[-1])
                if first:
                    checkpoint.save(lambda: checkpoints.packed(state, model, self.optimiser))
                progress.advance(note=note)
        model.load_state_dict(state.best)
        if model.settings.train_angles != "frozen":
            self.inputs.pairs.forget()
        return state

    def add_similarity(self) -> None:
        """Give molecules a second estimate. It gets half of each prediction, unless validation
        prefers another share by more than a standard error."""
        model, inputs, (train, validation, _) = self.model, self.inputs, self.examples.split
        molecules = inputs.descriptors is not None and inputs.edges is not None
        if not molecules or len(validation) < _FEWEST_TO_JUDGE or model.settings.balance:
            return
        linear = linear_part(model.target_coder, inputs.design)  # The kernel does better with it.
        goals, known = self.goals.numpy() + linear, self.weights.expand_as(self.goals).numpy() > 0
        fitted = Similarity.fit(
            inputs, train, goals, known, _RIDGE[model.task], model.settings.seed
        )
        estimates = fitted.estimates(inputs) - linear
        own, other = self.evaluate(validation)[0], estimates[validation]
        both = torch.from_numpy(own), torch.from_numpy(other).float()
        losses = {s: self._losses(model.target_coder.mixed(*both, s), validation) for s in _SHARES}
        best = min(losses, key=lambda share: losses[share].mean())
        gains = losses[0.5] - losses[best]
        share = best if gains.mean() > gains.std() / len(gains) ** 0.5 else 0.5
        if share:
            model.similarity = replace(fitted, share=np.array(share))
            self.inputs = replace(inputs, estimates=estimates)

    def scores(self) -> dict[str, Any]:
        """Each part's metrics, the intervals and the shots needed, from the features at hand."""
        model, split, record = self.model, self.examples.split, dict[str, Any]()
        coder = model.target_coder
        for part, items in split._asdict().items():
            if not len(items):
                continue
            (outputs, losses), y = self.evaluate(items), self.examples.y[items]
            found = coder.decode(outputs, self.inputs.design[items])
            record[part] = scores = found.score(model.task, y) | losses
            if isinstance(coder, ValueCoder):
                errors = np.array(scores["mae_by_target"], float)
                scores["standardised_mae_sum"] = float(np.nansum(errors / coder.target_scale))
                if part == "validation":
                    record["intervals"] = calibrate(y, found.values)
                elif "intervals" in record:
                    scores["interval_coverage"] = coverage(
                        y, found.values, record["intervals"]["90"]
                    )
        if model.dynamics is not None:
            part = "validation" if len(split.validation) else "train"
            rmse = record[part].get("rmse_by_target")
            rmse = None if rmse is None else np.array(rmse, float).clip(min=1e-300)
            graphs = self.examples.graphs(getattr(split, part))
            record["shots_needed"] = shots_needed(model, self.inputs, graphs, rmse)
        return record


def build_trainer(
    data: Dataset,
    settings: Settings,
    *,
    backend: Backend = None,
    device: str | None = None,
    split: Split | str | None = None,
    validation: float = 0.1,
    test: float = 0.1,
) -> Trainer:
    """Split the data, and set up an untrained model on statistics of the training part."""
    examples = examples_of(data, split, settings.seed, validation, test)
    return Trainer(*untrained_model(data, examples, settings, backend, device), examples)


def _checkpoint(trainer: Trainer, data: Dataset) -> Checkpoint:
    model = trainer.model
    if not isinstance(model.settings.aggregator, str | None):  # An object cannot be pinned down.
        return Checkpoint(None)
    # Some features stand for the backend's options: noise changes them, a budget does not.
    probe = trainer.inputs.pairs.batch(trainer.graphs[:4]).numpy()
    start = {name: value.cpu().numpy() for name, value in model.state_dict().items()}
    job = data.content_hash, trainer.examples.split, probe, ranks.world_size()
    return Checkpoint(GraphModel, dict(model.manifest()), start, job)


def train(data: Any, settings: Settings | None = None, **options: Any) -> GraphModel:
    """Train on a data set. The model's ``record`` holds the metrics, history and split.

    ``data`` is a Dataset or anything that :func:`qgt_data.as_dataset` takes, such as PyG's.

    Options:
        backend: A name or an instance; by default the best exact local one.
        device: "cpu" or "cuda"; by default a GPU where there is one.
        split: A Split, "random", "scaffold" or a column; by default the data's own, else random.
        validation, test: The fractions held out, 0.1 each. With no validation data the last
            epoch is kept. The test part is scored once, after selection.
    """
    start, cpu_start = time.perf_counter(), time.process_time()
    data = qgt_data.as_dataset(data)
    if is_large(data):
        return cast(GraphModel, train_large(data, settings or Settings(), **options))
    with devices.torch_threads(thread_count()):
        trainer = build_trainer(data, settings or Settings(), **options)
        model, split = trainer.model, trainer.examples.split
        hooks().qgt_run_started(model="gtqc", settings=model.settings.as_json())
        checkpoint = _checkpoint(trainer, data)
        state = trainer.run(checkpoint)
        trainer.add_similarity()
        scores = trainer.scores()
    methods = sorted(trainer.inputs.pairs.methods)
    known = scores | {
        "similarity_share": float(model.similarity.share) if model.similarity else 0.0,
        "best_epoch": state.best_epoch,
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "correlators": [
            dict(zip(("backend", "method", "precision"), m, strict=True)) for m in methods
        ],
        "history": state.history,
        "split": {name: items.tolist() for name, items in split._asdict().items()},
    }
    model.record = training_record(model, data, split, known)
    checkpoint.discard()
    hooks().qgt_run_finished(
        model="gtqc", metrics={p: scores[p] for p in Split._fields if p in scores}
    )
    return model
