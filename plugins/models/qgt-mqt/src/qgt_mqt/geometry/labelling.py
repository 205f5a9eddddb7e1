"""Which of a frame's like atoms is which, so that exchanging them changes nothing.

Of all labellings, a model takes one that puts the frame inside its training range, and of those
the nearest to its middle. The choice depends on the frame's shape alone.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from qgt_core import Array
from qgt_mqt.geometry.alignment import centre, pattern, through_alignment, turns
from qgt_mqt.geometry.distances import shape_coordinates
from qgt_mqt.geometry.domain import Domain

_ALL_LABELLINGS = 120  # With more than these, the best few are searched for.
_BEAM = 32
_SYMMETRIC = 1e-6


@cache
def _every_labelling(numbers: tuple[int, ...]) -> Array:
    groups = [np.flatnonzero(np.equal(numbers, z)) for z in set(numbers)]
    choices = itertools.product(*map(itertools.permutations, groups))
    return np.array([np.concatenate(c) for c in choices])[:, np.argsort(np.concatenate(groups))]


def _log_distances(bohr: Array) -> Array:
    return np.log(np.linalg.norm(bohr[:, None] - bohr, axis=-1) + 0.5)


def _likely_labellings(bohr: Array, domain: Domain) -> Array:
    """A beam search, atom by atom, for the best matches to the most similar training geometry."""
    unlike = np.square(domain.sorted_shapes - np.sort(shape_coordinates(bohr[None]))).sum(axis=1)
    given, wanted = _log_distances(bohr), _log_distances(domain.geometries[unlike.argmin()])
    alone = np.square(np.sort(wanted)[:, None] - np.sort(given)).sum(axis=-1)
    alone[domain.weights[:, None] != domain.weights] = np.inf
    orders, costs = np.zeros((1, 0), dtype=int), np.zeros(1)
    for place in range(len(bohr)):
        misfit = np.square(given[orders] - wanted[place, :place, None]).sum(axis=1)
        total = costs[:, None] + alone[place] + misfit
        np.put_along_axis(total, orders, np.inf, axis=1)
        best = np.argsort(total, axis=None)[:_BEAM]
        earlier, atom = np.divmod(best[np.isfinite(total.flat[best])], len(bohr))
        orders, costs = np.column_stack([orders[earlier], atom]), total[earlier, atom]
    return orders


def _labellings(bohr: Array, domain: Domain) -> Array:
    numbers = tuple(map(int, domain.weights))
    if math.prod(map(math.factorial, Counter(numbers).values())) <= _ALL_LABELLINGS:
        return _every_labelling(numbers)
    return _likely_labellings(bohr, domain)


@dataclass(frozen=True)
class Placement:
    """A frame as the model sees it, and the way back to the user's pose and atom order.

    Attributes:
        orders, turns: ``aligned`` is the centred ``frame[order] @ turn``. A symmetric frame has
            several of each.
    """

    domain: Domain
    aligned: Array
    orders: Array
    turns: Array
    outside: bool

    @classmethod
    def of(cls, bohr: Array, domain: Domain, *, relabel: bool = True) -> "Placement":
        orders = _labellings(bohr, domain) if relabel else np.arange(len(bohr))[None]
        centred = centre(bohr, domain.weights)[orders]
        turned = turns(centred, domain.target, domain.weights)
        aligned, shapes = centred @ turned, shape_coordinates(centred)
        outside = domain.outside(aligned)
        # The pattern keeps a symmetric middle from being equally near to several labellings.
        middle = shape_coordinates(domain.target[None]) + 0.01 * pattern(shapes.shape[1])
        cost = np.square(shapes - middle).sum(axis=1)
        if outside.all():
            cost = 1e-3 * cost + domain.remoteness(shapes)
        else:
            cost[outside] = np.inf
        best = cost.argmin()
        same = np.abs(aligned - aligned[best]).max(axis=(1, 2)) < _SYMMETRIC
        return cls(domain, aligned[best], orders[same], turned[same], bool(outside[best]))

    def gradient(self, by_aligned: Array) -> Array:
        """The gradient by the user's positions, from that by the aligned ones."""
        weights = self.domain.weights[:, None]
        found = through_alignment(by_aligned, self.aligned, weights * self.domain.target)
        found -= weights / weights.sum() * found.sum(axis=0)
        # Symmetry leaves no force off the line or plane of the atoms, and makes like atoms' alike.
        _, thickness, axes = np.linalg.svd(self.aligned, full_matrices=False)
        axes = axes[thickness > _SYMMETRIC]
        found = found @ axes.T @ axes
        ways_back = zip(self.orders, self.turns, strict=True)
        return np.mean([(found @ turn.T)[np.argsort(order)] for order, turn in ways_back], axis=0)

    def vector(self, in_aligned_axes: Array) -> Array:
        """A vector, such as a dipole, in the user's axes."""
        return self.turns[0] @ in_aligned_axes
