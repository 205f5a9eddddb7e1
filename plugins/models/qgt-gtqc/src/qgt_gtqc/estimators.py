"""GTQC for scikit-learn, and for ``qgt compare``."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from qgt_core import Array, Backend, Graph
from qgt_data import Dataset
from qgt_data.dataset import Task
from qgt_gtqc.settings import Settings
from qgt_gtqc.training.trainer import train


class _Estimator(BaseEstimator):
    """Takes the fields of :class:`Settings`, and the options of :func:`train`."""

    task: ClassVar[Task]

    def __init__(
        self,
        *,
        preset: str = "default",
        width: int | None = None,
        layers: int | None = None,
        heads: int | None = None,
        softmax: bool = False,
        hamiltonian: str = "ising",
        anisotropy: float = 0.5,
        depth: int = 1,
        shots: int | None = None,
        train_angles: str | None = None,
        angle_period: int = 10,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        input_noise: float | None = None,
        seed: int = 0,
        backend: Backend = None,
        device: str | None = None,
        validation: float = 0.1,
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in self._get_param_names()})

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        """Train, holding out the ``validation`` fraction to choose the epoch."""
        parameters = self.get_params(deep=False)
        options = {name: parameters.pop(name) for name in ("backend", "device", "validation")}
        data = Dataset(tuple(graphs), np.asarray(y), self.task)
        self.model_ = train(data, Settings(**parameters), test=0.0, **options)
        self.target_shape_ = np.shape(y)[1:]
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        check_is_fitted(self)
        return self.model_.predict(graphs).reshape(-1, *self.target_shape_)


class GTQCClassifier(ClassifierMixin, _Estimator):
    """Graph classification. ``X`` is a list of graphs."""

    task = "classification"

    @property
    def classes_(self) -> Array:
        return np.asarray(self.model_.target_coder.classes)  # type: ignore[union-attr]

    def predict_proba(self, graphs: Sequence[Graph]) -> Array:
        check_is_fitted(self)
        return self.model_.probabilities(graphs)


class GTQCRegressor(RegressorMixin, _Estimator):
    """Graph regression on one or several targets. ``X`` is a list of graphs."""

    task = "regression"


class QuantumModel:
    """A graph transformer whose attention comes from the correlators of quantum graph states."""

    quantum: ClassVar[bool] = True
    preset: ClassVar[str] = "default"

    def __init__(self, task: Task, seed: int = 0) -> None:
        kind: Any = GTQCClassifier if task == "classification" else GTQCRegressor
        self.estimator = kind(preset=self.preset, seed=seed)

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        self.estimator.fit(graphs, y)
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return np.asarray(self.estimator.predict(graphs))

    def attention(self, graph: Graph) -> Array:
        """The strength of attention between nodes: its root mean square over layers and maps."""
        return np.sqrt(np.mean(self.estimator.model_.attention(graph) ** 2, axis=(0, 1)))


class ClassicalPairsModel(QuantumModel):
    """GTQC's network, with random walks or distances in place of correlators."""

    quantum = False
    preset = "classical"


class MessagePassingModel(QuantumModel):
    """GTQC's layers, mixing neighbours only."""

    quantum = False
    preset = "mpnn"
