"""Splitting graphs into classes with ever stronger walks, until each class holds one graph."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qgt_core import Array, Backend, Graph, Progress, QgtWarning, StateEvolver
from qgt_core.cache import content_key, current_cache, pinned_source, source_hash
from qgt_core.executors import resumable_map
from qgt_gtqc.distinguish.invariants import WALKS, invariants, rescaled, walk_backend

MAX_AMPLITUDES = 4_000_000
_PIECE_GRAPHS = 256
_PIECE_AMPLITUDES = 2**20

Group = list[Graph]


@dataclass
class Stage:
    """What one walk did.

    Attributes:
        graphs: Distinct graphs that it ran on.
        skipped: Distinct graphs that it left undecided for their size.
        classes: Classes after it.
        tolerance: The largest sum of two error bounds.
        spread: The largest difference between two graphs that it left in one class.
    """

    walk: str
    graphs: int = 0
    skipped: int = 0
    classes: int = 0
    tolerance: float = 0.0
    spread: float = 0.0


@dataclass(frozen=True)
class Verdict:
    """Each graph's class, numbered in order of appearance, and the walks that were needed."""

    class_of: list[int]
    stages: list[Stage]

    @property
    def classes(self) -> int:
        return len(set(self.class_of))


def numbered(keys: Iterable[Hashable]) -> list[int]:
    """Equal keys get one number, in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def separate(values: Array, errors: Array) -> Iterator[Array]:
    """Sets of rows, cut only where some column has a gap that no row's error interval covers.

    Rows with the same exact values have overlapping intervals, so no gap lies between them.
    Rounding to a grid would not do: any grid line can fall between two close numbers.
    """
    pending = [np.arange(len(values))]
    while pending:
        rows = pending.pop()
        if len(rows) == 1:
            yield rows
            continue
        low, high = values[rows] - errors[rows, None], values[rows] + errors[rows, None]
        order = np.argsort(low, axis=0)
        reach = np.maximum.accumulate(np.take_along_axis(high, order, axis=0))
        gaps = np.take_along_axis(low, order, axis=0)[1:] > reach[:-1]
        if gaps.any():
            column = gaps.sum(axis=0).argmax()
            pending += np.split(rows[order[:, column]], 1 + np.flatnonzero(gaps[:, column]))
        else:
            yield np.sort(rows)


def _shared_key(backend: StateEvolver) -> str | None:
    """The code and options behind the invariants, or None if they must not be cached."""
    code = [source_hash(invariants), pinned_source(type(backend))]
    options = vars(backend) | {"capabilities": None}
    plain = all(isinstance(value, str | int | float | None) for value in options.values())
    stored = current_cache().folder is not None and plain and None not in code
    return content_key(code, options) if stored else None


def _measure(
    groups: Sequence[Group], number: int, backend: StateEvolver
) -> Iterator[tuple[Array, Array]]:
    """Each group's invariants and error bounds, through the current cache and executor."""
    walk, pieces = WALKS[number], []
    for group in groups:
        size = min(_PIECE_GRAPHS, 1 + _PIECE_AMPLITUDES // walk.amplitudes(group[0]))
        pieces.append([(group[k : k + size], number) for k in range(0, len(group), size)])
    jobs = list(itertools.chain.from_iterable(pieces))
    shared = _shared_key(backend)
    keys = [shared and content_key(shared, job) for job in jobs]
    found = resumable_map(partial(invariants, backend=backend), jobs, "invariants", keys)
    with Progress(walk.name, sum(map(len, groups))) as progress:
        for own in pieces:
            parts = []
            for arrays in itertools.islice(found, len(own)):
                parts.append((arrays["values"], arrays["errors"]))
                progress.advance(len(arrays["errors"]))
            values, errors = map(np.concatenate, zip(*parts, strict=True))
            yield values, errors


def _refine(
    groups: Sequence[Group], number: int, backend: StateEvolver, limit: int
) -> tuple[list[Group], Stage]:
    walk, refined, undecided = WALKS[number], [], []
    stage = Stage(walk.name)
    for group in groups:
        if len(group) == 1:
            refined.append(group)
        elif walk.amplitudes(group[0]) > limit:
            refined.append(group)
            stage.skipped += len(group)
        else:
            undecided.append(group)
    for group, (values, errors) in zip(
        undecided, _measure(undecided, number, backend), strict=True
    ):
        stage.graphs += len(group)
        stage.tolerance = max(stage.tolerance, 2 * float(errors.max()))
        for rows in separate(values, errors):
            refined.append([group[row] for row in rows])
            if len(rows) > 1:
                stage.spread = max(stage.spread, float(np.ptp(values[rows], axis=0).max()))
    stage.classes = len(refined)
    return refined, stage


def walk_classes(
    graphs: Iterable[Graph], *, max_amplitudes: int = MAX_AMPLITUDES, backend: Backend = None
) -> Verdict:
    """Group graphs that no walk tells apart. Graphs in different classes are not isomorphic.

    Edges and weights count; labels, features and positions do not. Graphs start apart if they
    differ in nodes, edges or the power of two nearest their largest weight.

    Args:
        max_amplitudes: A walk is skipped, with a warning, on graphs where it has more than this
            many amplitudes over all its starts.
        backend: One that reports an ``error_bound`` for walks. None takes the best local one.
    """
    chosen = walk_backend(backend)
    scaled = [rescaled(graph) for graph in graphs]
    sizes: dict[tuple[int, int, int], Group] = defaultdict(list)
    first = {pair: pair[1] for pair in reversed(scaled)}  # Equal graphs become one object.
    for (exponent, _), graph in reversed(first.items()):
        sizes[graph.n, len(graph.edges), exponent].append(graph)
    groups, stages = list(sizes.values()), []
    for number in range(len(WALKS)):
        if all(len(group) == 1 for group in groups):
            break
        groups, stage = _refine(groups, number, chosen, max_amplitudes)
        stages.append(stage)
    alike = [group for group in groups if len(group) > 1]
    needs = [(max(w.amplitudes(group[0]) for w in WALKS), len(group)) for group in alike]
    if over := [(need, count) for need, count in needs if need > max_amplitudes]:
        warnings.warn(
            f"{sum(count for _, count in over):,} graphs that share a class were too large for "
            f"some walks. --max-amplitudes {max(over)[0]} would run them all.",
            QgtWarning,
            stacklevel=2,
        )
    group_of = {id(graph): k for k, group in enumerate(groups) for graph in group}
    return Verdict(numbered(group_of[id(first[pair])] for pair in scaled), stages)
