"""The rows of ``qgt compare``."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from qgt_core import Array, CapabilityError, Graph
from qgt_graphqntk.model import KernelModel
from qgt_graphqntk.search import Search
from qgt_graphqntk.settings import Quantum

_MOST_GRAPHS_FOR_SELECTION = 1000
_MOST_MEASURED_NODES = 30_000


class ClassicalRow:
    """``gntk``: the classical kernel, with depth, scale and C chosen on the training graphs."""

    quantum: ClassVar[bool] = False

    def __init__(self, task: str, seed: int = 0) -> None:
        self.task, self.search = task, Search((1, 3), inner_folds=4, seed=seed)

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        self.model = KernelModel.train(
            graphs, y, self.task, self.search, _MOST_GRAPHS_FOR_SELECTION
        )
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return self.model.predict(graphs)


class QuantumRow(ClassicalRow):
    """``graphqntk``: the same search, on the kernel that the quantum algorithm measures."""

    quantum = True

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        if (nodes := sum(graph.n for graph in graphs)) > _MOST_MEASURED_NODES:
            raise CapabilityError(
                f"It measures every pair of nodes, and takes {_MOST_MEASURED_NODES:,} training "
                f"nodes here, not {nodes:,}. Use --limit, or `qgt qntk evaluate --quantum`."
            )
        self.search = replace(self.search, quantum=Quantum(seed=self.search.seed))
        return super().fit(graphs, y)
