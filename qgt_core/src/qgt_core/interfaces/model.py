"""Model: what learns from graphs."""

from collections.abc import Sequence
from typing import ClassVar, Protocol, Self

from numpy.typing import ArrayLike

from qgt_core.graph import Array, Graph


class Model(Protocol):
    """A plugin of kind "model", which ``qgt compare`` runs beside the others.

    The plugin is a class, called with ``task`` ("classification" or "regression") and ``seed``.
    It raises CapabilityError for a task or data that it cannot serve. Any selection happens
    inside ``fit``. It may offer ``attention(graph)``, an (n, n) matrix to draw.
    """

    quantum: ClassVar[bool]
    """False for a classical control."""

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        """Learn class labels of shape (graphs,), or targets of shape (graphs,) or (graphs, k)."""

    def predict(self, graphs: Sequence[Graph]) -> Array:
        """Predictions in the labels, units and shape of ``y``."""
