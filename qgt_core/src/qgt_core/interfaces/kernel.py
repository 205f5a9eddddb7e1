"""Kernel: the similarity of two graphs.

A plugin of kind "kernel" is a class whose options are keyword arguments. ``qgt compare`` runs it
under one shared SVM and ridge search.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from qgt_core.graph import Array, Graph


class Kernel(ABC):
    """A graph kernel. Its matrices suit ``SVC(kernel="precomputed")``."""

    quantum: ClassVar[bool] = False
    """True if it comes from a quantum state or algorithm. Otherwise it counts as a control."""
    cacheable: ClassVar[bool] = False
    """True promises that results depend only on this class's package and the instance's options."""

    @abstractmethod
    def fit(self, graphs: Sequence[Graph], y: ArrayLike | None = None) -> Self:
        """Remember the training graphs."""

    @abstractmethod
    def transform(self, graphs: Sequence[Graph]) -> Array:
        """The (len(graphs), training graphs) matrix of kernel values."""

    def fit_transform(self, graphs: Sequence[Graph], y: ArrayLike | None = None) -> Array:
        """The Gram matrix of the training graphs."""
        return self.fit(graphs, y).transform(graphs)
