"""Patches of four lattices, each labelled with an antiferromagnetic ground state.

A network that ignores node numbers gives one answer to nodes that a symmetry exchanges, so each
shape is one whose symmetries keep its labels.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from qgt_core import Array, Graph

Site = tuple[int, int]

_SLANTED = np.array([[1, 0], [0.5, 0.75**0.5]])
_AROUND = np.array([(1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1)])


class Patch(NamedTuple):
    """A graph without node inputs, where to draw its nodes, and which of them are excited."""

    graph: Graph
    points: Array
    labels: Array


def _patch(sites: Iterable[Site], basis: Array, excited: Callable[[Array, Array], Array]) -> Patch:
    """Sites in lattice coordinates, joined where they lie one unit apart."""
    coordinates = np.array(sorted(set(sites)))
    points = coordinates @ basis
    touching = np.isclose(np.linalg.norm(points[:, None] - points, axis=-1), 1)
    graph = Graph.from_edges(len(points), np.argwhere(touching))
    return Patch(graph, points, excited(*coordinates.T).astype(int))


def _triangle(side: int) -> list[Site]:
    return [(i, j) for i in range(side + 1) for j in range(side + 1 - i)]


def _rings(centres: Array, offsets: Array) -> list[Site]:
    return [(i, j) for i, j in (centres[:, None] + offsets).reshape(-1, 2).tolist()]


def square(side: int = 8) -> Patch:
    """``side`` x ``side`` squares as a chessboard. Mirrors keep its colours if ``side`` is even."""
    sites = ((i, j) for i in range(side + 1) for j in range(side + 1))
    return _patch(sites, np.eye(2), lambda i, j: (i + j) % 2 == 0)


def triangular(side: int = 12) -> Patch:
    """A triangle of triangles, with every third node excited. ``side`` is a multiple of 3."""
    return _patch(_triangle(side), _SLANTED, lambda i, j: (i - j) % 3 == 0)


def honeycomb(side: int = 7) -> Patch:
    """A triangle of hexagons, with one sublattice of two excited."""
    centres = np.array(_triangle(side - 1)) @ [[1, 1], [-1, 2]]
    return _patch(_rings(centres, _AROUND), _SLANTED, lambda i, j: (i - j) % 3 == 1)


def kagome(side: int = 4) -> Patch:
    """A rhombus of six-pointed stars, with one corner of every triangle excited."""
    centres = 2 * np.array(list(itertools.product(range(side), repeat=2)))
    star = np.concatenate([_AROUND, _AROUND + np.roll(_AROUND, 1, axis=0)])
    return _patch(_rings(centres, star), _SLANTED, lambda i, j: i * j % 2 == 1)


LATTICES: dict[str, Callable[[], Patch]] = {
    "square": square,
    "triangular": triangular,
    "honeycomb": honeycomb,
    "kagome": kagome,
}
