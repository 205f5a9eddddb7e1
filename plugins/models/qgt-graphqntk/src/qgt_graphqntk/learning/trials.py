"""Running some work on every candidate kernel and fold, through the cache."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array, Graph, InputError, Progress, QgtWarning
from qgt_core.cache import Arrays, content_key, current_cache, source_hash
from qgt_core.runs.resources import require_memory, thread_count
from qgt_data.learning.kernel_search import MATRICES_PER_FIT, KernelSearch, submatrix
from qgt_graphqntk.gram import Prepared, require_result
from qgt_graphqntk.kernel.features import Encoder
from qgt_graphqntk.kernel.union import GraphUnion
from qgt_graphqntk.learning.search import Candidate, Search

_WIDEST_RAW_RANGE = np.log(1e12)


class Matrix(NamedTuple):
    """A candidate's normalised Gram matrix of all graphs, and the logs of its raw diagonal.

    Raw values are divided by exp(log_mean), and then by ``smallest``.
    """

    normalised: Array
    logs: Array
    scaling: str
    log_mean: float = 0.0
    smallest: float = 1.0

    def in_units_of(self, members: Array) -> "Matrix":
        """With the mean raw diagonal of these graphs as the unit, or their smallest value."""
        alive = self.logs[members][np.isfinite(self.logs[members])]
        if self.scaling == "normalized" or not len(alive):
            return self
        scaled = self._replace(log_mean=alive.max() + np.log(np.exp(alive - alive.max()).mean()))
        if self.scaling == "raw":
            return scaled
        smallest = scaled.part(members, members).min()
        return scaled._replace(smallest=smallest if smallest > np.exp(-_WIDEST_RAW_RANGE) else 1.0)

    def part(self, rows: Array, columns: Array) -> Array:
        """Some of the values that a machine sees."""
        values = submatrix(self.normalised, rows, columns)
        if self.scaling != "normalized":
            rescale(values, self.logs[rows], self.logs[columns], self.log_mean)
            values /= self.smallest
        return values

    @property
    def usable(self) -> bool:
        """False for raw values that are all zero, or too far apart for any solver."""
        alive = self.logs[np.isfinite(self.logs)]
        return self.scaling == "normalized" or (
            len(alive) > 0 and np.ptp(alive) <= _WIDEST_RAW_RANGE
        )


def rescale(normalised: Array, row_logs: Array, column_logs: Array, log_unit: float) -> None:
    """Turn normalised kernel values into raw ones, in units of exp(log_unit)."""
    normalised *= np.exp((row_logs - log_unit) / 2)[:, None]
    normalised *= np.exp((column_logs - log_unit) / 2)


Work = Callable[[Matrix, list[int]], Arrays]


def _one_pass(
    union: GraphUnion, candidates: list[Candidate], work: Callable[[Matrix], Arrays], key: Any
) -> Iterator[Arrays]:
    """The results of candidates that differ only in depth and scaling; {} for an unusable one."""
    cache, shared = current_cache(), content_key(union.identity(), key, source_hash(KernelSearch))
    identities = [(c.settings.identity(), c.scaling) for c in candidates]
    keys = [identity[0] and content_key(shared, identity) for identity in identities]
    results = [cache.get("qntk-scores", key) if key else None for key in keys]
    missing = [c for c, found in zip(candidates, results, strict=True) if found is None]
    if depths := tuple({c.settings.depth: None for c in missing}):
        prepared = Prepared.of(union, replace(missing[0].settings, blocks=depths))
        grams, logs = prepared.kernel(), prepared.log_diagonal
    for candidate, own_key, result in zip(candidates, keys, results, strict=True):
        if result is None:
            k = depths.index(candidate.settings.depth)
            matrix = Matrix(grams[k], logs[k], candidate.scaling)
            result = work(matrix) if matrix.usable else {}
            if own_key:
                cache.put("qntk-scores", own_key, result)
        yield result


def try_candidates(
    graphs: Sequence[Graph], search: Search, trainings: Sequence[Array], work: Work, work_key: Any
) -> list[tuple[Candidate, Arrays]]:
    """``work(matrix, numbers of folds)`` for each candidate, joined along the arrays' first axis.

    Standardized attributes give each fold a kernel of its own, from the statistics of its
    training graphs. Otherwise all folds share one. Raw matrices whose diagonals span more than
    twelve orders of magnitude are left out, with a warning.

    Args:
        trainings: For each fold, the graphs that it may learn from.
        work_key: All that ``work`` depends on.
    """
    count, passes = len(graphs), search.passes(graphs)
    require_result(count, count, len(search.blocks))
    need = 8 * count**2 * (len(search.blocks) + 1 + MATRICES_PER_FIT * min(thread_count(), 10))
    require_memory(need, f"A search on {count:,} graphs", "Use fewer graphs, depths or threads.")
    apart = len({training.tobytes() for training in trainings}) > 1
    every, found = list(range(len(trainings))), dict[Candidate, list[Arrays]]()
    jobs = [
        (kind, settings, folds)
        for kind, settings in passes
        for folds in ([[k] for k in every] if kind == "standardized" and apart else [every])
    ]
    with Progress("kernels", len(jobs) * len(search.blocks) * len(search.scalings)) as progress:
        for kind, settings, folds in jobs:
            known = [graphs[k] for k in trainings[folds[0]]] if kind == "standardized" else graphs
            union = GraphUnion.of(graphs, Encoder.fit(kind, known)(graphs), settings)
            candidates = [
                Candidate(kind, replace(settings, blocks=(depth,)), scaling)
                for depth in sorted(settings.blocks)
                for scaling in search.scalings
            ]
            results = _one_pass(union, candidates, lambda m: work(m, folds), [work_key, folds])  # noqa: B023
            for candidate, result in zip(candidates, results, strict=True):
                found.setdefault(candidate, []).append(result)
                progress.advance()
    tried = [
        (candidate, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
        for candidate, parts in found.items()
        if all(parts)
    ]
    problem = "raw kernel(s) span over twelve orders of magnitude, or are zero"
    if not tried:
        raise InputError(f"All {len(found)} {problem}. Use the normalized scaling.")
    if skipped := len(found) - len(tried):
        warnings.warn(
            f"{skipped} {problem}, and were tried only normalised.", QgtWarning, stacklevel=2
        )
    return tried
