"""Plugins of kind "model" for the nodes of one graph: GTQC's part of that, and its controls."""

from typing import Any, ClassVar, Self

from qgt_core import Array, Graph, LabelledNodes
from qgt_gtqc.nodes.training import fit_nodes
from qgt_gtqc.settings import Settings


class NodeLearner:
    """A :class:`qgt_core.NodeModel`. ``options`` are fields of Settings, backend and device."""

    task: str
    options: dict[str, Any]
    kind: ClassVar[str | None] = None

    def fit_nodes(self, graph: Graph, train: LabelledNodes, validation: LabelledNodes) -> Self:
        given = {name: value for name, value in self.options.items() if name != "validation"}
        where = {name: given.pop(name, None) for name in ("backend", "device")}
        self.node_model = fit_nodes(
            [graph], self.task, train, validation, Settings(**given), kind=self.kind, **where
        )
        return self

    def predict_nodes(self, graph: Graph) -> Array:
        return self.node_model.predict([graph])

    def node_probabilities(self, graph: Graph) -> Array:
        return self.node_model.probabilities([graph])


class GCN(NodeLearner):
    """GTQC's networks for nodes and their tuning, with GCN's sum in place of attention."""

    quantum: ClassVar[bool] = False
    strong: ClassVar[bool] = True
    cacheable: ClassVar[bool] = True
    kind = "gcn"

    def __init__(
        self,
        task: str,
        seed: int = 0,
        *,
        width: int | None = None,
        layers: int | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        dropout: float | None = None,
    ) -> None:
        self.task = task
        self.options = {"width": width, "layers": layers, "epochs": epochs, "dropout": dropout}
        self.options |= {"preset": "gcn", "seed": seed, "learning_rate": learning_rate}
        Settings(**self.options)


class SAGE(GCN):
    """GTQC's networks for nodes and their tuning, with SAGE's mean in place of attention."""

    kind = "sage"


class MLP(GCN):
    """GTQC's networks for nodes and their tuning, on each node's own inputs alone."""

    strong = False
    kind = "none"
