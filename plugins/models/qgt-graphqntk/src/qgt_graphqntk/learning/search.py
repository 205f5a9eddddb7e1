"""The grid of kernels that evaluation and training choose from."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qgt_core import Aggregator, Graph, InputError
from qgt_data import copies
from qgt_data.learning.kernel_search import KernelSearch, log_grid
from qgt_graphqntk.kernel.features import available_features
from qgt_graphqntk.learning.masks import Masking
from qgt_graphqntk.settings import SCALINGS, Quantum, Settings, check_choice, check_whole


@dataclass(frozen=True)
class Search:
    """Every combination of the tuples is a candidate. Fields are those of GraphNTK, and:

    Attributes:
        scales: None tries "uniform" and "degree", and "weighted" if edges have weights.
        features: "auto" tries standardized attributes, and categories or else labels.
        scalings: "normalized"; "raw", over its mean diagonal; "raw-by-smallest", the authors'.
        strengths: Values of C. None gives 13 up to 1e4 for the SVM, and 11 up to 1e8 for ridge.
        predictor: "svm", "ridge" (its penalty is 1 / C) or "inverse" (eq. 23). None goes by task.
        mask, conditioner: See :func:`sparsify` and :func:`condition`.
        inner_folds: How many folds of the training graphs score each candidate.
        sample: The most training graphs on which candidates are scored. None takes all.
        by_accuracy: Classify as the paper does: choose by accuracy, with no class weights and no
            probabilities. By default classes are balanced, and log loss chooses.
    """

    blocks: tuple[int, ...] = (1, 3, 5)
    mlp_layers: tuple[int, ...] = (2,)
    scales: tuple[str, ...] | None = None
    jumping_knowledge: bool = True
    attention: str | None = None
    aggregator: Aggregator | str | None = None
    quantum: Quantum | None = None
    features: str = "auto"
    scalings: tuple[str, ...] = ("normalized", "raw")
    strengths: tuple[float, ...] | None = None
    predictor: str | None = None
    mask: str | None = None
    conditioner: str | None = None
    inner_folds: int = 5
    seed: int = 0
    sample: int | None = 2000
    by_accuracy: bool = False

    def __post_init__(self) -> None:
        for name in ("blocks", "mlp_layers", "scales", "scalings", "strengths"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(dict.fromkeys(np.ravel(values).tolist())))
                if not getattr(self, name):
                    raise InputError(f"{name} needs at least one value.")
        for scaling in self.scalings:
            check_choice("scaling", scaling, SCALINGS)
        check_whole("inner_folds", self.inner_folds, 2, 1000)
        if self.sample is not None:
            check_whole("sample", self.sample, 2, 10**9)
        if not all(1e-12 <= strength <= 1e12 for strength in self.strengths or ()):
            raise InputError(f"Values of C must be from 1e-12 to 1e12, not {self.strengths}.")

    @classmethod
    def authors(cls, **changes: Any) -> "Search":
        """The grid of the paper: 24 kernels, raw and normalised, with 120 values of C."""
        grid = cls((1, 3, 5, 7), (1, 2, 3), ("uniform", "degree"), strengths=log_grid(120))
        grid = replace(grid, scalings=("normalized", "raw-by-smallest"), by_accuracy=True)
        return replace(replace(grid, sample=None), **changes)

    @property
    def masking(self) -> Masking:
        return Masking(self.mask, self.conditioner, self.seed)

    def of_targets(self, y: ArrayLike, task: str, graphs: Sequence[Graph]) -> KernelSearch:
        """The search for C, on the targets of some graphs."""
        if np.shape(y)[:1] != (count := len(graphs),):
            raise InputError(f"{count} graph(s) need a target each, not shape {np.shape(y)}.")
        names = ("predictor", "strengths", "by_accuracy", "inner_folds", "seed")
        fields = {name: getattr(self, name) for name in names}
        groups = None if self.by_accuracy else copies(graphs)
        return KernelSearch.of(y, task, matrix_filter=self.masking, groups=groups, **fields)

    def passes(self, graphs: Sequence[Graph]) -> list[tuple[str, Settings]]:
        """The features and settings of each pass of the recursion. One pass serves all depths."""
        kinds = [self.features]
        if self.features == "auto":
            kinds = [k.replace("attributes", "standardized") for k in available_features(graphs)]
        weighted = self.quantum is None or all(np.all(g.couplings >= 0) for g in graphs)
        weighted &= any(graph.weights is not None for graph in graphs)
        scales = self.scales or ("uniform", "degree", "weighted")[: 2 + weighted]
        shared = self.jumping_knowledge, self.attention, self.aggregator, self.quantum
        grid = itertools.product(kinds, scales[: 1 if self.aggregator else None], self.mlp_layers)
        return [(kind, Settings(self.blocks, r, scale, *shared)) for kind, scale, r in grid]


class Candidate(NamedTuple):
    """One kernel of a search."""

    features: str
    settings: Settings
    scaling: str

    def describe(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "features": self.features,
            "blocks": settings.depth,
            "mlp_layers": settings.mlp_layers,
            "scale": None if settings.aggregator else settings.scale,
            "scaling": self.scaling,
        }
