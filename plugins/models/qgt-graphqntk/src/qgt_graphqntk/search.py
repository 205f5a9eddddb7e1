"""The grid of kernels that evaluation and training choose from, and the choice of C."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Aggregator, Array, Graph, InputError, Progress, QgtWarning
from qgt_core.cache import Arrays, content_key, current_cache
from qgt_core.graph import real_array
from qgt_core.runs.resources import require_memory, thread_count
from qgt_data import k_folds
from qgt_graphqntk.batch import Batch
from qgt_graphqntk.features import Encoder, available_features
from qgt_graphqntk.gram import Prepared, require_result
from qgt_graphqntk.learning import Learner, block
from qgt_graphqntk.settings import SCALINGS, Quantum, Settings, check_choice, check_whole

_WIDEST_RAW_RANGE = np.log(1e12)
MATRICES_PER_FIT = 5


def log_grid(count: int, largest: float = 1e4) -> tuple[float, ...]:
    """``count`` values of C from 0.01 up, evenly spaced in their logarithm."""
    return tuple(np.geomspace(1e-2, largest, count).tolist())


@dataclass(frozen=True)
class Search:
    """Every combination of the tuples is a candidate. Fields are those of GraphNTK, and:

    Attributes:
        scales: None tries "uniform" and "degree", and "weighted" if edges have weights.
        features: "auto" tries standardized attributes and labels, whichever the graphs have.
        scalings: "normalized"; "raw", over its mean diagonal; "raw-by-smallest", the authors'.
        strengths: Values of C. None gives 13 up to 1e4 for the SVM, and 11 up to 1e8 for ridge.
        predictor: "svm", "ridge" (its penalty is 1 / C) or "inverse" (eq. 23). None goes by task.
        mask, conditioner: See :func:`sparsify` and :func:`condition`.
        inner_folds: How many folds of the training graphs score each candidate.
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

    def __post_init__(self) -> None:
        for name in ("blocks", "mlp_layers", "scales", "scalings", "strengths"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(dict.fromkeys(np.ravel(values).tolist())))
                if not getattr(self, name):
                    raise InputError(f"{name} needs at least one value.")
        for scaling in self.scalings:
            check_choice("scaling", scaling, SCALINGS)
        check_whole("inner_folds", self.inner_folds, 2, 1000)
        if not all(1e-12 <= strength <= 1e12 for strength in self.strengths or ()):
            raise InputError(f"Values of C must be from 1e-12 to 1e12, not {self.strengths}.")

    @classmethod
    def authors(cls, **changes: Any) -> "Search":
        """The grid of the paper: 24 kernels, raw and normalised, with 120 values of C."""
        grid = cls((1, 3, 5, 7), (1, 2, 3), ("uniform", "degree"), strengths=log_grid(120))
        return replace(grid, **{"scalings": ("normalized", "raw-by-smallest"), **changes})

    def learner(self, classes: int) -> tuple[Learner, Array]:
        """The learner for so many classes (0 for regression), and its values of C in order."""
        predictor = self.predictor or ("svm" if classes else "ridge")
        learner = Learner(classes, predictor, self.mask, self.conditioner, self.seed)
        default = log_grid(13) if predictor == "svm" else log_grid(11, 1e8)
        return learner, np.ones(1) if predictor == "inverse" else np.sort(self.strengths or default)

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


def rescaled(normalised: Array, row_logs: Array, column_logs: Array, log_unit: float) -> Array:
    """Raw kernel values, in units of exp(log_unit)."""
    rows, columns = np.exp((row_logs - log_unit) / 2), np.exp((column_logs - log_unit) / 2)
    return normalised * rows[:, None] * columns


def _scaled(gram: Array, logs: Array, scaling: str) -> tuple[Array, float] | None:
    """The matrix that the learner sees and the logarithm of its unit, unless it is unusable."""
    if scaling == "normalized":
        return gram, 0.0
    alive = logs[np.isfinite(logs)]
    if not len(alive) or np.ptp(alive) > _WIDEST_RAW_RANGE:
        return None
    log_unit = alive.max() + np.log(np.exp(alive - alive.max()).mean())
    raw = rescaled(gram, logs, logs, log_unit)
    if scaling == "raw-by-smallest" and (smallest := raw.min()) > np.exp(-_WIDEST_RAW_RANGE):
        return raw / smallest, log_unit + np.log(smallest)
    return raw, log_unit


def try_candidates(
    graphs: Sequence[Graph], search: Search, work: Callable[[Array], Arrays], work_key: Any
) -> Iterator[tuple[Candidate, Arrays]]:
    """``work(gram)`` for each candidate, with ``log_unit`` added. Results are kept in the cache.

    ``work_key`` holds all that ``work`` depends on. Raw matrices whose diagonals span more than
    twelve orders of magnitude are left out, with a warning.
    """
    count, cache, passes = len(graphs), current_cache(), search.passes(graphs)
    require_result(count, count, len(search.blocks))
    need = 8 * count**2 * (len(search.blocks) + 1 + MATRICES_PER_FIT * min(thread_count(), 10))
    require_memory(need, f"A search on {count:,} graphs", "Use fewer graphs, depths or threads.")
    total, skipped = len(passes) * len(search.blocks) * len(search.scalings), 0
    with Progress("kernels", total) as progress:
        for kind, settings in passes:
            batch = Batch.of(graphs, Encoder.fit(kind, graphs)(graphs), settings)
            candidates = [
                Candidate(kind, replace(settings, blocks=(depth,)), scaling)
                for depth in sorted(settings.blocks)
                for scaling in search.scalings
            ]
            shared = content_key(batch.identity(), work_key)
            keys = [content_key(shared, c.settings.identity(), c.scaling) for c in candidates]
            results = [cache.get("qntk-scores", key) for key in keys]
            missing = [c for c, found in zip(candidates, results, strict=True) if found is None]
            depths, grams = tuple({c.settings.depth: None for c in missing}), None
            if depths:
                prepared = Prepared.of(batch, replace(settings, blocks=depths))
                grams, logs = prepared.kernel(), prepared.log_diagonal
            for candidate, key, result in zip(candidates, keys, results, strict=True):
                if result is None and grams is not None:
                    k = depths.index(candidate.settings.depth)
                    scaled = _scaled(grams[k], logs[k], candidate.scaling)
                    result = work(scaled[0]) | {"log_unit": np.array(scaled[1])} if scaled else {}
                    cache.put("qntk-scores", key, result)
                progress.advance()
                skipped += not result
                if result:
                    yield candidate, result
    problem = "raw kernel(s) span over twelve orders of magnitude, or are zero"
    if skipped == total:
        raise InputError(f"All {total} {problem}. Use the normalized scaling.")
    if skipped:
        message = f"{skipped} {problem}, and were tried only normalised."
        warnings.warn(message, QgtWarning, stacklevel=2)


@dataclass(frozen=True)
class Problem:
    """Targets with their learner: class numbers, or a (graphs, k) table of values."""

    targets: Array
    learner: Learner
    strengths: Array
    inner_folds: int

    @classmethod
    def of(cls, y: Any, task: str, count: int, search: Search) -> tuple["Problem", Array]:
        """The problem, and the distinct class labels (none for regression)."""
        check_choice("task", task, ("classification", "regression"))
        y = np.asarray(y)
        if y.shape[:1] != (count,) or y.ndim > 1 + (task == "regression") or count < 2:
            raise InputError(
                f"Learning needs two or more graphs and a target for each; got {count} graph(s) "
                f"and targets of shape {y.shape}."
            )
        if task == "classification":
            labels, y = np.unique(y.astype(str) if y.dtype.hasobject else y, return_inverse=True)
            if len(labels) < 2:
                raise InputError(f"Every graph has the class {labels[0]}; there must be two.")
        else:
            labels, y = np.empty(0), real_array("Regression targets", y).reshape(count, -1)
            if not np.isfinite(y).all():
                raise InputError("Regression targets must be finite.")
        return cls(y, *search.learner(len(labels)), search.inner_folds), labels

    def identity(self) -> list[Any]:
        return [self.targets, repr(self.learner), self.strengths, self.inner_folds]

    def folds(self, members: Array, folds: int, seed: int) -> list[tuple[Array, Array]]:
        """Shuffled folds of some graphs, stratified by class."""
        labels = self.targets[members] if self.learner.classes else None
        cuts = k_folds(len(members), folds, seed=seed, labels=labels)
        return [(members[train], members[test]) for train, test in cuts]

    def score(self, gram: Array, fold: tuple[Array, Array], most: int | None = None) -> Arrays:
        """Train with the first ``most`` values of C, and test.

        ``values`` (C, targets) holds accuracies or mean absolute errors. ``merit`` (C,) is the
        accuracy, or minus the mean error in standard deviations of the training targets.
        """
        train, test = fold
        found = self.learner.solve(
            block(gram, train, train), self.targets[train], self.strengths[:most]
        )
        rows, diagonal = block(gram, test, train), gram.diagonal()[train]
        guesses = self.learner.predict(rows, diagonal, found.weights, found.biases)
        if self.learner.classes:
            merit = (guesses == self.targets[test]).mean(axis=1)
            return {"values": merit[:, None], "merit": merit, "converged": found.converged}
        errors, spread = np.abs(guesses - self.targets[test]).mean(1), self.targets[train].std(0)
        merit = -(errors / np.where(spread > 0, spread, 1)).mean(axis=1)
        return {"values": errors, "merit": merit, "converged": found.converged}

    def merits(
        self, gram: Array, members: Array, each: Callable[..., Iterator[Any]] = map
    ) -> Array:
        """The merit of each C, by cross-validation within ``members``."""
        folds = self.folds(members, min(self.inner_folds, len(members)), self.learner.seed)
        return np.mean([s["merit"] for s in each(partial(self.score, gram), folds)], axis=0)


def first_best(merits: Array) -> int:
    """The first position of the largest value; rounding does not break a tie."""
    return int(np.argmax(merits >= merits.max() - 1e-12))
