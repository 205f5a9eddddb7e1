"""Any Kernel as a Model."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Array, Graph, Kernel, PluginError
from qgt_core.runs.resources import require_memory
from qgt_data.graphs.colours import copies
from qgt_data.learning.kernel_search.search import MATRICES_PER_FIT, KernelSearch, first_best

_VALUES_AT_ONCE = 2**24


def _checked(kernel: Kernel, values: Any, shape: tuple[int, int]) -> Array:
    values = np.asarray(values, dtype=float)
    if values.shape != shape or not np.isfinite(values).all():
        raise PluginError(
            f"{type(kernel).__name__} must give a finite matrix of shape {shape}; "
            f"it gave one of shape {values.shape}."
        )
    return values


def _unit_gram(kernel: Kernel, graphs: Sequence[Graph]) -> tuple[Array, float]:
    """The Gram matrix over its mean diagonal, and that mean. The kernel sees no target."""
    gram = _checked(kernel, kernel.fit_transform(graphs), (len(graphs),) * 2)
    unit = float(np.abs(gram.diagonal()).mean()) or 1.0
    return gram / unit, unit


class KernelLearner:
    """Chooses one of ``kernels`` and C by inner folds, and fits all training graphs with them.

    Args:
        sample: The most graphs on which that choice is made. None takes all.
        options: Those of :meth:`KernelSearch.of`, such as ``inner_folds`` and ``strengths``.

    Attributes:
        kernel, choice, machine: What :meth:`fit` found.
    """

    multi_task = True

    def __init__(
        self,
        kernels: Kernel | Sequence[Kernel],
        task: str,
        seed: int = 0,
        sample: int | None = 1000,
        **options: Any,
    ) -> None:
        self.kernels = list(kernels) if isinstance(kernels, Sequence) else [kernels]
        self.task, self.seed, self.sample, self.options = task, seed, sample, options

    def fit(self, graphs: Sequence[Graph], y: ArrayLike) -> Self:
        search = KernelSearch.of(
            y, self.task, seed=self.seed, groups=copies(graphs), **self.options
        )
        self._count = count = len(graphs)
        need = 8 * MATRICES_PER_FIT * count**2
        require_memory(need, f"The kernel of {count:,} graphs", "Use --limit.")
        some, choices = search.sample(self.sample), []
        for kernel in self.kernels:
            gram, self._unit = _unit_gram(kernel, [graphs[k] for k in some])
            choices.append(search.subset(some).choose(gram))
        best = first_best([choice.merit for choice in choices])
        self.kernel, self.choice = self.kernels[best], choices[best]
        if len(some) < count or best < len(choices) - 1:
            gram, self._unit = _unit_gram(self.kernel, list(graphs))
        if len(some) < count and self.choice.calibration is not None:
            self.choice = search.recalibrated(gram, self.choice)
        self.machine = search.fit(gram, self.choice)
        return self

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the probabilities."""
        return self.machine.outputs.labels

    def _each_part(self, method: Any, graphs: Sequence[Graph]) -> Array:
        graphs, step, parts = list(graphs), max(1024, _VALUES_AT_ONCE // self._count), []
        for first in range(0, len(graphs), step):
            part = graphs[first : first + step]
            rows = _checked(self.kernel, self.kernel.transform(part), (len(part), self._count))
            parts.append(method(rows / self._unit))
        return np.concatenate(parts)

    def predict(self, graphs: Sequence[Graph]) -> Array:
        """Predictions in the labels, units and shape of ``y``."""
        return self._each_part(self.machine.predict, graphs)

    def probabilities(self, graphs: Sequence[Graph]) -> Array:
        """(graphs, classes); for several 0/1 tasks, (graphs, tasks) chances of a 1."""
        return self._each_part(self.machine.probabilities, graphs)
