"""The kernels and their predictors for scikit-learn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from qgt_core import Aggregator, Array, Backend, Graph, Kernel
from qgt_data import Task, as_dataset
from qgt_graphqntk.gram import Prepared, require_result
from qgt_graphqntk.kernel.features import Encoder, graph_list
from qgt_graphqntk.kernel.union import GraphUnion
from qgt_graphqntk.learning.model import KernelModel
from qgt_graphqntk.learning.search import Search
from qgt_graphqntk.quantum.costs import quantum_costs
from qgt_graphqntk.settings import Quantum, Settings, check_choice


class GraphNTK(Kernel, TransformerMixin, BaseEstimator):
    """The tangent kernel of an infinitely wide graph network, with or without attention.

    Args:
        blocks: Rounds of aggregation: the reference programs' L - 1.
        mlp_layers: ReLU layers in a block.
        scale: "uniform" sums a node and its neighbours, "degree" averages them, and "weighted"
            sums them with the edge weights.
        jumping_knowledge: Read out the input and every block, and not only the last.
        attention: None, "diagonal" (eq. 13), "diagonal-eq14", "matrix" (eq. 12) or "released"
            (the authors' program). It follows every block but the last.
        normalize: Divide by the roots of the two graphs' own values. Finite at any depth.
        features: "categories" (labels with the chemistry of atoms and bonds), "labels" alone as in
            the paper, "degrees", "attributes", or "standardized" attributes. "auto" takes the
            first that the graphs have of attributes, categories, labels and degrees.
        aggregator: An Aggregator, or its name with any options, in place of ``scale``.

    Attributes:
        log_diagonal_: The logarithm of each training graph's raw kernel with itself.
    """

    def __init__(
        self,
        blocks: int = 3,
        mlp_layers: int = 2,
        scale: str = "uniform",
        jumping_knowledge: bool = True,
        attention: str | None = None,
        normalize: bool = True,
        features: str = "auto",
        aggregator: Aggregator | str | None = None,
    ) -> None:
        self.blocks, self.mlp_layers, self.scale = blocks, mlp_layers, scale
        self.jumping_knowledge, self.attention = jumping_knowledge, attention
        self.normalize, self.features, self.aggregator = normalize, features, aggregator

    def _settings(self) -> Settings:
        check_choice("normalize", self.normalize, (True, False))
        shared = self.scale, self.jumping_knowledge, self.attention, self.aggregator
        return Settings((self.blocks,), self.mlp_layers, *shared)

    def fit(self, graphs: Sequence[Graph], y: ArrayLike | None = None) -> Self:
        graphs, settings = graph_list(graphs), self._settings()
        self.encoder_ = Encoder.fit(self.features, graphs)
        self.prepared_ = Prepared.from_graphs(graphs, self.encoder_, settings)
        self.log_diagonal_ = self.prepared_.log_diagonal[0]
        return self

    def transform(self, graphs: Sequence[Graph]) -> Array:
        check_is_fitted(self)
        new = Prepared.from_graphs(graph_list(graphs), self.encoder_, self.prepared_.settings)
        return new.kernel(self.prepared_, normalize=self.normalize)[0]

    def fit_transform(self, graphs: Sequence[Graph], y: ArrayLike | None = None) -> Array:
        graphs = graph_list(graphs)
        require_result(len(graphs), len(graphs))
        return self.fit(graphs).prepared_.kernel(normalize=self.normalize)[0]

    def grams(self, graphs: Sequence[Graph], blocks: Sequence[int]) -> Array:
        """The Gram matrix for each number of blocks, from one pass to the deepest."""
        graphs, settings = graph_list(graphs), replace(self._settings(), blocks=tuple(blocks))
        require_result(len(graphs), len(graphs), len(blocks))
        prepared = Prepared.from_graphs(graphs, Encoder.fit(self.features, graphs), settings)
        return prepared.kernel(normalize=self.normalize)


class GraphQNTK(GraphNTK):
    """The kernel that the quantum algorithm measures. It takes the arguments of GraphNTK, and:

    Args:
        aggregation: "roots" is eq. 19. "exact" measures the flag alone and has no bias. "auto"
            takes roots for labels and degrees, and exact for attributes, which may be negative.
        bits: Counting qubits of amplitude estimation, or None for exact probabilities.
        runs: Runs of amplitude estimation, whose median is kept.
        seed: Fixes every measurement.
        backend: None emulates the circuits. A gate simulator runs them, for tiny graphs.
    """

    quantum = True

    def __init__(
        self,
        blocks: int = 3,
        mlp_layers: int = 2,
        scale: str = "uniform",
        jumping_knowledge: bool = True,
        attention: str | None = None,
        normalize: bool = True,
        features: str = "auto",
        aggregator: Aggregator | str | None = None,
        aggregation: str = Quantum.aggregation,
        bits: int | None = Quantum.bits,
        runs: int = Quantum.runs,
        seed: int = 0,
        backend: Backend = None,
    ) -> None:
        super().__init__(
            blocks, mlp_layers, scale, jumping_knowledge, attention, normalize, features, aggregator
        )
        self.aggregation, self.bits, self.runs = aggregation, bits, runs
        self.seed, self.backend = seed, backend

    def _settings(self) -> Settings:
        quantum = Quantum(self.aggregation, self.bits, self.runs, self.seed, self.backend)
        return replace(super()._settings(), quantum=quantum)

    def costs(self, graphs: Sequence[Graph]) -> dict[str, Any] | None:
        """The estimates, oracle queries and qubits that the Gram matrix of ``graphs`` needs."""
        graphs, settings = graph_list(graphs), self._settings()
        inputs = Encoder.fit(self.features, graphs)(graphs)
        return quantum_costs(GraphUnion.of(graphs, inputs, settings), settings)


class _Predictor(BaseEstimator):
    task: ClassVar[Task]

    def __init__(self, search: Search | None = None) -> None:
        self.search = search

    def fit(self, graphs: Sequence[Graph], y: ArrayLike | None = None) -> Self:
        """Choose among the kernels of ``search`` by cross-validation, and train on all graphs.

        Without ``y``, the targets are those that a qgt, PyG or DGL data set carries.
        """
        if y is None:
            dataset = as_dataset(graphs, task=self.task)
            graphs, y = dataset.graphs, dataset.require_targets()
        self.model_ = KernelModel.train(graphs, y, self.task, self.search)
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        check_is_fitted(self)
        return self.model_.predict(graphs)


class GraphKernelClassifier(ClassifierMixin, _Predictor):
    """Graph classification: one column of classes, or several of 0, 1 and NaN for empty."""

    task = "classification"

    @property
    def classes_(self) -> Array:
        return self.model_.machine.outputs.labels

    def predict_proba(self, graphs: Sequence[Graph]) -> Array:
        """A column for each of ``classes_``; or, for each 0/1 target, the chance of 1."""
        check_is_fitted(self)
        return self.model_.probabilities(graphs)


class GraphKernelRegressor(RegressorMixin, _Predictor):
    """Kernel ridge regression on one or several targets. ``X`` is a list of graphs."""

    task = "regression"
