"""The models ``gntk`` and ``graphqntk``, for ``qgt compare`` and ``qgt train``.

They are models and not kernels, because one pass of the recursion gives every depth to choose
from. Their options are the fields of Search and of Quantum.
"""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from qgt_core import Array, CapabilityError, Graph, InputError, Model, get_aggregator
from qgt_core.runs.files import to_json
from qgt_graphqntk.learning.model import KernelModel
from qgt_graphqntk.learning.search import Search
from qgt_graphqntk.settings import Quantum

_DEFAULTS: dict[str, Any] = {"blocks": (1, 3), "inner_folds": 4, "sample": 1000}
_RECORD = "kernel.json"


class ClassicalModel(Model):
    """The classical kernel, with depth, scale and C chosen on the training graphs."""

    quantum: ClassVar[bool] = False
    multi_task = True
    cacheable = True

    def __init__(self, task: str, seed: int = 0, **options: Any) -> None:
        known = [field.name for field in fields(Search) if field.name != "quantum"]
        if unknown := options.keys() - set(known):
            raise InputError(
                f"There is no option {min(unknown)!r}. Choose from: {', '.join(known)}."
            )
        self.task = task
        self.options: dict[str, Any] = _DEFAULTS | options | {"seed": seed}
        aggregator = Search(**self.options).aggregator
        if aggregator is not None and getattr(get_aggregator(aggregator), "quantum", False):
            vars(self)["quantum"] = True  # It is then no classical control.

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        self.model = KernelModel.train(graphs, y, self.task, Search(**self.options))
        return self

    def predict(self, graphs: Sequence[Graph]) -> Array:
        return self.model.predict(graphs)

    def probabilities(self, graphs: Sequence[Graph]) -> Array:
        return self.model.probabilities(graphs)

    def save(self, folder: Path) -> None:
        (folder / _RECORD).write_text(to_json(self.model.manifest(), 1), "utf-8")
        self.model.write(folder)

    def load(self, folder: Path) -> Self:
        self.model = KernelModel.read(folder, json.loads((folder / _RECORD).read_bytes()))
        return self


class QuantumModel(ClassicalModel):
    """The same search, on the kernel that the quantum algorithm measures.

    Args:
        most_nodes: It refuses more training nodes, since it measures every pair of them.
    """

    quantum = True

    def __init__(
        self,
        task: str,
        seed: int = 0,
        aggregation: str = Quantum.aggregation,
        bits: int | None = Quantum.bits,
        runs: int = Quantum.runs,
        backend: Any = None,
        most_nodes: int = 30_000,
        **options: Any,
    ) -> None:
        super().__init__(task, seed, **options)
        self.options["quantum"] = Quantum(aggregation, bits, runs, seed, backend)
        self.most_nodes = most_nodes

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        if (nodes := sum(graph.n for graph in graphs)) > self.most_nodes:
            raise CapabilityError(
                f"It measures every pair of nodes, and takes {self.most_nodes:,} training nodes, "
                f"not {nodes:,}. Use --limit, or graphqntk:most_nodes={nodes}."
            )
        return super().fit(graphs, y)
