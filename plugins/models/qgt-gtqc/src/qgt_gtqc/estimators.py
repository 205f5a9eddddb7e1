"""GTQC for scikit-learn, and as a plugin of kind "model" for ``qgt compare``."""

import inspect
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

import qgt_data
from qgt_core import Array, Graph, InputError
from qgt_data.dataset import Task
from qgt_gtqc.model import GraphModel
from qgt_gtqc.nodes.plugins import NodeLearner
from qgt_gtqc.settings import Settings
from qgt_gtqc.training.trainer import train

_TRAIN_OPTIONS = {"backend": None, "device": None, "validation": 0.1}
_PARAMETERS = {setting.name: setting.default for setting in fields(Settings)} | _TRAIN_OPTIONS


def _signature(**defaults: Any) -> inspect.Signature:
    """scikit-learn and ``qgt compare`` read a class's options from the signature of __init__."""
    kind = inspect.Parameter
    options = [kind(name, kind.KEYWORD_ONLY, default=value) for name, value in defaults.items()]
    return inspect.Signature([kind("self", kind.POSITIONAL_OR_KEYWORD), *options])


def _trained(graphs: Any, y: ArrayLike | None, task: Task, given: dict[str, Any]) -> GraphModel:
    settings = Settings(**{name: v for name, v in given.items() if name not in _TRAIN_OPTIONS})
    options = {name: value for name, value in given.items() if name in _TRAIN_OPTIONS}
    return train(
        qgt_data.as_dataset(graphs, y, task), settings, split="random", test=0.0, **options
    )


class _Estimator(BaseEstimator):
    """Takes the fields of :class:`Settings`, and the options of :func:`train`."""

    task: ClassVar[Task]

    def __init__(self, **given: Any) -> None:
        _signature(**_PARAMETERS).bind(self, **given)
        self.__dict__.update(_PARAMETERS | given)

    __init__.__signature__ = _signature(**_PARAMETERS)  # type: ignore[attr-defined]

    def fit(self, graphs: Any, y: ArrayLike | None = None) -> Self:
        """Train, holding out the ``validation`` fraction to choose the epoch.

        ``graphs`` may be qgt's, PyG's, DGL's or NetworkX's, or SMILES. ``y`` defaults to theirs.
        """
        self.model_ = _trained(graphs, y, self.task, self.get_params(deep=False))
        self.target_shape_ = None if y is None else np.shape(y)[1:]
        return self

    def predict(self, graphs: Any) -> Array:
        check_is_fitted(self)
        values = self.model_.predict(graphs)
        return values if self.target_shape_ is None else values.reshape(-1, *self.target_shape_)

    def embeddings(self, graphs: Any) -> Array:
        """The vector from which each prediction is made."""
        check_is_fitted(self)
        return self.model_.embeddings(graphs)


class GTQCClassifier(ClassifierMixin, _Estimator):
    """Graph classification. ``X`` is a list of graphs; ``y`` has labels, or 0/1 columns."""

    task = "classification"

    @property
    def classes_(self) -> Array:
        classes = self.model_.classes
        return np.arange(self.model_.target_coder.outputs) if classes is None else classes

    def predict_proba(self, graphs: Any) -> Array:
        check_is_fitted(self)
        return self.model_.probabilities(graphs)


class GTQCRegressor(RegressorMixin, _Estimator):
    """Graph regression on one or several targets. ``X`` is a list of graphs."""

    task = "regression"


class QuantumModel(NodeLearner):
    """A graph transformer whose attention comes from the amplitudes of a quantum walk."""

    quantum: ClassVar[bool] = True
    multi_task: ClassVar[bool] = True
    cacheable: ClassVar[bool] = True
    preset: ClassVar[str] = "default"

    def __init__(self, task: Task, seed: int = 0, **options: Any) -> None:
        _signature(**_PARAMETERS).bind(self, **options)
        self.task: Task = task
        self.options: dict[str, Any] = {"preset": self.preset, "seed": seed, **options}
        if Settings(**{k: v for k, v in self.options.items() if k not in _TRAIN_OPTIONS}).quantum:
            return
        if self.quantum and not options.get("aggregator"):
            raise InputError("For a classical preset, name the model gtqc-classical.")

    __init__.__signature__ = _signature(task=None, **_PARAMETERS)  # type: ignore[attr-defined]

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        self.model = _trained(graphs, y, self.task, self.options)
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return self.model.predict(graphs)

    def probabilities(self, graphs: Sequence[Graph]) -> Array:
        return self.model.probabilities(graphs)

    def embeddings(self, graphs: Sequence[Graph]) -> Array:
        return self.model.embeddings(graphs)

    def attention(self, graph: Graph) -> Array:
        """The strength of attention between nodes: its root mean square over layers and maps."""
        return np.sqrt(np.mean(self.model.attention(graph) ** 2, axis=(0, 1)))

    def save(self, folder: Path) -> None:
        self.model.save(folder / "gtqc")

    def load(self, folder: Path) -> Self:
        options: Any = {name: self.options.get(name) for name in ("backend", "device", "shots")}
        self.model = GraphModel.load(folder / "gtqc", **options)
        return self


class ClassicalPairsModel(QuantumModel):
    """GTQC's network, with classical random walks in place of the quantum walk."""

    quantum = False
    preset = "classical"


class PolynomialModel(ClassicalPairsModel):
    """GTQC's network, with polynomials of the adjacency matrix in place of the quantum walk."""

    strong: ClassVar[bool] = True
    preset = "polynomials"
    fit_nodes = None  # type: ignore[assignment]  # On nodes it would repeat gtqc-classical.


class MessagePassingModel(ClassicalPairsModel):
    """GTQC's layers, mixing neighbours only."""

    preset = "mpnn"
    fit_nodes = None  # type: ignore[assignment]  # On nodes it would repeat sage.
