"""Model: what learns from graphs.

A plugin of kind "model" is a class, called as ``cls(task=..., seed=..., **options)``, where
``task`` is "classification" or "regression" and the options come from ``name:key=value``.
``qgt compare``, ``qgt train`` and ``qgt predict`` also pass ``backend`` and ``shots`` to a class
that takes them. It raises CapabilityError for data that it cannot serve.

These class attributes are optional:

    tasks        The tasks that it serves. Both by default.
    multi_task   True if ``y`` may have several 0/1 columns, and NaN for an empty cell. Otherwise
                 such data gets one model for each column, fitted on the rows that have a value.
    needs        "molecules", if comparisons of other graphs should leave it out.
    strong       True for a control that the field trusts. A comparison that lacks one that is
                 installed and suits the data declares no quantum model the winner.
    cacheable    True promises that results depend only on its package, its options and the data.
                 Only then are its folds and checkpoints stored.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, Self

from numpy.typing import ArrayLike

from qgt_core.errors import CapabilityError
from qgt_core.graph import Array, Graph


class Model(Protocol):
    """A model of whole graphs. ``fit`` and ``predict`` are enough for ``qgt compare``.

    It may also offer ``attention(graph)``, an (n, n) matrix to draw, and ``embeddings(graphs)``,
    a row of numbers for each graph.
    """

    quantum: ClassVar[bool]
    """False for a classical control."""

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        """Learn ``y``, of shape (graphs,) or (graphs, k). Any selection happens in here."""

    def predict(self, graphs: Sequence[Graph]) -> Array:
        """Predictions in the labels, units and shape of ``y``."""

    def probabilities(self, graphs: Sequence[Graph]) -> Array:
        """A column for each sorted training label; or, for each 0/1 target, the chance of 1."""
        raise CapabilityError("This model gives no probabilities.")

    def save(self, folder: Path) -> None:
        """Write what was learned into an existing folder, as JSON, npz or safetensors."""
        raise CapabilityError("This model cannot be saved.")

    def load(self, folder: Path) -> Self:
        """Take up what :meth:`save` wrote, in an instance with the same task, seed and options."""
        raise CapabilityError("This model cannot be loaded.")


class LabelledNodes(NamedTuple):
    """Numbers of nodes, and their targets."""

    nodes: Array
    y: Array


class NodeModel(Protocol):
    """A model of the nodes of one partly labelled graph. One class may also be a Model."""

    quantum: ClassVar[bool]

    def fit_nodes(self, graph: Graph, train: LabelledNodes, validation: LabelledNodes) -> Self:
        """Learn from ``train`` and select on ``validation``. No other target is given."""

    def predict_nodes(self, graph: Graph) -> Array:
        """A prediction for every node."""

    def node_probabilities(self, graph: Graph) -> Array:
        """A row for every node, and a column for each sorted training label."""
        raise CapabilityError("This model gives no probabilities.")
