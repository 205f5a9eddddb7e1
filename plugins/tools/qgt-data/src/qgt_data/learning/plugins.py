"""Plugins of kind "model", made ready to fit any targets, and to resume."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import (
    Array,
    CapabilityError,
    Graph,
    InputError,
    Model,
    NodeModel,
    PluginError,
    Progress,
    registry,
    split_options,
)
from qgt_core.runs.checkpoints import Checkpoint
from qgt_data.learning.predictions import Predictions

_EPOCHS_DONE = "epochs done"


def offers(model: Any, method: str) -> bool:
    """Whether a model, or its class, has an optional method of its own."""
    own = getattr(model if isinstance(model, type) else type(model), method, None)
    return own not in (None, getattr(Model, method, None), getattr(NodeModel, method, None))


def checked_options(name: str, plugin: type, shared: Mapping[str, Any]) -> dict[str, Any]:
    """The options in ``name:key=value``, over those of ``shared`` that a quantum plugin names."""
    bare, written = split_options(name)
    parameters = inspect.signature(plugin).parameters
    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    known = [key for key, p in parameters.items() if key != "task" and p.kind is not p.VAR_KEYWORD]
    for key in written:
        if key == "task" or not (open_ended or key in known):
            listed = ", ".join(known) or "none"
            raise InputError(f"{bare!r} has no option {key!r}. Its options: {listed}.")
    taken = known if getattr(plugin, "quantum", False) is True else []
    return {key: v for key, v in shared.items() if key in taken and v is not None} | written


def resumable_epochs(
    model: Any, arrays: dict[str, Array], epochs: int, *inputs: object
) -> Iterator[int]:
    """``range(epochs)`` for a loop that updates ``arrays``, with progress and checkpoints.

    After a killed run it puts the saved arrays back, and continues from their epoch. The model's
    class must be ``cacheable``, and any randomness a function of the seed and the epoch.

    Args:
        inputs: Whatever else decides the loop's course: data, options and the seed.
    """
    checkpoint = Checkpoint(type(model), arrays, epochs, inputs)
    arrays.update(checkpoint.load() or {})
    done = int(arrays.pop(_EPOCHS_DONE, 0))
    with Progress("epochs", epochs) as progress:
        progress.advance(done)
        for epoch in range(done, epochs):
            yield epoch
            checkpoint.save(lambda: arrays | {_EPOCHS_DONE: np.array(epoch + 1)})  # noqa: B023
            progress.advance()
    checkpoint.discard()


@dataclass(frozen=True)
class TargetForm:
    """The shape of one row of targets, and the sorted labels where it is one class."""

    shape: tuple[int, ...]
    classes: Array | None

    @classmethod
    def of(cls, task: str, y: Array) -> Self:
        return cls(y.shape[1:], np.unique(y) if task == "classification" and y.ndim == 1 else None)


def checked_predictions(
    values: ArrayLike, probabilities: ArrayLike | None, count: int, like: TargetForm
) -> Predictions:
    """What a plugin returned for ``count`` rows, or an error that says what is wrong with it."""
    values = np.asarray(values)
    if values.size != count * np.prod(like.shape):
        raise PluginError(f"It predicted shape {values.shape} for {count} rows.")
    values = values.reshape(count, *like.shape)
    if like.classes is None:
        if not np.isfinite(values := values.astype(float)).all():
            raise PluginError("It predicted values that are not finite.")
    elif set(values.tolist()) <= set(like.classes.tolist()):
        values = values.astype(like.classes.dtype)
    else:
        raise PluginError("It predicted labels that are not among those it was given.")
    if probabilities is None:
        return Predictions(values, None, like.classes)
    chances = np.asarray(probabilities, dtype=float)
    shape = (count, *like.shape) if like.classes is None else (count, len(like.classes))
    if chances.shape != shape or not np.all((chances > -1e-6) & (chances < 1 + 1e-6)):
        raise PluginError(f"Its probabilities must lie from 0 to 1, and have shape {shape}.")
    return Predictions(values, chances, like.classes)


@dataclass
class PluginModel:
    """A :class:`qgt_core.Model`, with its outputs checked, as a :class:`Trained` model.

    Several 0/1 targets, or targets with empty cells, get a model each unless it is ``multi_task``.

    Attributes:
        make: Gives a new model.
    """

    make: Callable[[], Any]
    task: str
    options: Mapping[str, Any] = field(default_factory=dict)
    parts: list[tuple[Any, TargetForm]] = field(default_factory=list, repr=False)

    @classmethod
    def named(cls, name: str, task: str, seed: int, **shared: Any) -> Self:
        """From ``name:key=value``. ``shared`` holds ``backend`` and ``shots``."""
        plugin = registry.load("model", split_options(name)[0])
        options = {"seed": seed} | checked_options(name, plugin, shared)
        stored = {key: value for key, value in options.items() if key not in shared}
        return cls(lambda: plugin(task=task, **options), task, stored)

    def _fitted(self, graphs: Sequence[Graph], y: Array) -> tuple[Any, TargetForm]:
        """A new model, fitted on the rows that have a value."""
        empty = np.isnan(y) if y.dtype.kind == "f" else np.zeros(y.shape, bool)
        if not len(rows := np.flatnonzero(~empty.reshape(len(y), -1).all(axis=1))):
            raise InputError("A target has no value among the training graphs.")
        model = self.make()
        model.fit([graphs[k] for k in rows.tolist()], y[rows])
        return model, TargetForm.of(self.task, y[rows])

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        y = np.asarray(y)
        y = y.ravel() if y.size == len(y) else y
        plain = y.ndim == 1 or (self.task == "regression" and not np.isnan(y).any())
        columns = [y] if plain or getattr(self.make(), "multi_task", False) else y.T
        self.parts = [self._fitted(graphs, column) for column in columns]
        return self

    def predictions(self, graphs: Sequence[Graph]) -> Predictions:
        each = []
        for model, form in self.parts:
            ranks = self.task == "classification" and offers(model, "probabilities")
            chances = None
            with suppress(CapabilityError):
                chances = model.probabilities(graphs) if ranks else None
            each.append(checked_predictions(model.predict(graphs), chances, len(graphs), form))
        if len(each) == 1:
            return each[0]
        values = np.column_stack([one.values for one in each]).astype(float)
        if any(one.probabilities is None for one in each):
            return Predictions(values)
        ones = [np.dot(np.asarray(one.probabilities), np.asarray(one.classes) == 1) for one in each]
        return Predictions(values, np.column_stack(ones))

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return self.predictions(graphs).values

    def embeddings(self, graphs: Sequence[Graph]) -> Array:
        if not offers(self.parts[0][0], "embeddings"):
            raise InputError("This model has no embeddings. Leave out --embeddings.")
        return np.hstack([model.embeddings(graphs) for model, _ in self.parts])

    def manifest(self) -> dict[str, Any]:
        forms = [vars(form) for _, form in self.parts]
        return {"options": self.options, "target_forms": forms}

    def _folders(self, folder: Path, count: int) -> list[Path]:
        return [folder] if count == 1 else [folder / f"target-{k + 1}" for k in range(count)]

    def write(self, folder: Path) -> None:
        for (model, _), own in zip(self.parts, self._folders(folder, len(self.parts)), strict=True):
            own.mkdir(exist_ok=True)
            model.save(own)

    def read(self, folder: Path, record: Mapping[str, Any]) -> Self:
        """Take up what :meth:`write` and :meth:`manifest` gave."""
        forms, self.parts = record["target_forms"], []
        for form, own in zip(forms, self._folders(folder, len(forms)), strict=True):
            model = self.make()
            model.load(own)
            classes = form["classes"] and np.array(form["classes"])
            self.parts.append((model, TargetForm(tuple(form["shape"]), classes)))
        return self
