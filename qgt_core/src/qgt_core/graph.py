"""The immutable graph that every reader produces and every model consumes."""

import hashlib
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qgt_core.errors import InputError, QgtWarning, TooLargeError

__all__ = [
    "MAX_NODES",
    "Array",
    "DistinctEdges",
    "EdgeError",
    "Graph",
    "distinct_edges",
    "node_pairs",
    "real_array",
]

Array = NDArray[Any]

MAX_NODES = 10_000_000


class EdgeError(InputError):
    """A bad edge. ``row`` is its position in the input, so that a reader can name the line."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class DistinctEdges(NamedTuple):
    """Sorted pairs with i < j, the input row each came from, and the self loops left out."""

    edges: Array
    rows: Array
    self_loops: int


def distinct_edges(n: int, edges: Array, weights: Array | None = None) -> DistinctEdges:
    """Merge reversed and repeated pairs of an (m, 2) integer array, and leave out self loops.

    Raises EdgeError for a missing node, a weight that is not finite, or two weights for one edge.
    """

    def refuse(rows: Array, problem: str) -> None:
        if len(rows):
            row = int(rows[0])
            raise EdgeError(f"edge ({edges[row, 0]}, {edges[row, 1]}) {problem}", row)

    low, high = np.minimum(*edges.T), np.maximum(*edges.T)
    refuse(np.flatnonzero((low < 0) | (high >= n)), f"names a node outside 0..{n - 1}.")
    proper = np.flatnonzero(low != high)
    _, first, group = np.unique((low * n + high)[proper], return_index=True, return_inverse=True)
    rows = proper[first]
    if weights is not None:
        refuse(np.flatnonzero(~np.isfinite(weights)), "has a weight that is not finite.")
        refuse(
            proper[weights[proper] != weights[rows][group]],
            "is listed again with another weight. Edges are undirected: give each one weight.",
        )
    return DistinctEdges(np.stack([low[rows], high[rows]], axis=1), rows, len(edges) - len(proper))


def real_array(name: str, values: ArrayLike) -> Array:
    """A float64 copy of ``values``, or an error that names the argument."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}.") from None


def _table(name: str, values: ArrayLike | None, n: int) -> Array | None:
    if values is None:
        return None
    table = real_array(name, values)
    if table.ndim not in (1, 2) or len(table) != n:
        raise InputError(f"{name} must have shape ({n},) or ({n}, d), not {table.shape}.")
    if not np.isfinite(table).all():
        raise InputError(f"{name} must be finite.")
    return table if table.ndim == 2 else table[:, None]


def _labels(name: str, values: ArrayLike | None, count: int) -> Array | None:
    if values is None:
        return None
    labels = np.array(values)
    if labels.shape != (count,):
        raise InputError(f"{name} must have shape ({count},), not {labels.shape}.")
    if labels.dtype.kind in "iubf" and np.all(labels % 1 == 0):
        return labels.astype(np.int64)
    return labels.astype(str)


def _categories(name: str, values: ArrayLike | None, count: int) -> Array | None:
    table = _table(name, values, count)
    if table is not None and not np.all((table % 1 == 0) & (np.abs(table) < 2**53)):
        raise InputError(f"{name} must hold whole numbers.")
    return None if table is None else table.astype(np.int64)


def node_pairs(name: str, edges: ArrayLike | Iterable[Any]) -> Array:
    """An int64 (m, 2) copy of ``edges``, or an error that names the argument."""
    lazy = isinstance(edges, Iterable) and not hasattr(edges, "shape")
    pairs = real_array(name, list(edges) if lazy else edges)  # type: ignore[arg-type]
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise InputError(f"{name} must have shape (m, 2), not {pairs.shape}.")
    if not np.all((pairs == np.round(pairs)) & (np.abs(pairs) < 2**53)):
        raise InputError(f"{name} must hold whole node numbers.")
    return pairs.astype(np.int64).reshape(-1, 2)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Graph:
    """An undirected graph on nodes 0..n-1. Build one with :meth:`from_edges`.

    Attributes:
        edges: int64 (m, 2); distinct pairs with i < j, sorted.
        weights: float64 (m,) couplings, or None for all ones.
        features: float64 (n, d) continuous node attributes, or None.
        node_labels: (n,) categories, int64 or str, or None. Molecules use atomic numbers.
        edge_labels: (m,) categories, or None.
        positions: float64 (n, 2) or (n, 3) coordinates, or None. Molecules use Angstrom.
        node_categories: int64 (n, k) further categories of each node, or None. For an atom: its
            charge, hydrogens and so on. Each column has its own codes, which are not numbers.
        edge_categories: int64 (m, k), the same for each edge, such as a bond's stereo; or None.
        edge_features: float64 (m, d) continuous edge attributes, or None.
        smiles: The canonical SMILES of a molecule, or None.
        name: What messages call the graph. It is no part of its identity.
    """

    n: int
    edges: Array
    weights: Array | None = None
    features: Array | None = None
    node_labels: Array | None = None
    edge_labels: Array | None = None
    positions: Array | None = None
    name: str | None = None
    node_categories: Array | None = None
    edge_categories: Array | None = None
    edge_features: Array | None = None
    smiles: str | None = None

    @classmethod
    def from_edges(
        cls,
        n: int,
        edges: ArrayLike | Iterable[Any],
        weights: ArrayLike | None = None,
        features: ArrayLike | None = None,
        *,
        node_labels: ArrayLike | None = None,
        edge_labels: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        name: str | None = None,
        node_categories: ArrayLike | None = None,
        edge_categories: ArrayLike | None = None,
        edge_features: ArrayLike | None = None,
        smiles: str | None = None,
    ) -> Self:
        """Check and copy the input.

        An edge given in both directions, or repeatedly, is one edge. Self loops would add only
        a constant to a Hamiltonian, and are left out with a warning.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"n must be a whole number of nodes, 1 or more, not {n!r}.")
        if n > MAX_NODES:
            raise TooLargeError(f"A graph may have {MAX_NODES:,} nodes; this one has {n:,}.")
        pairs = node_pairs("edges", edges)
        couplings = None if weights is None else real_array("weights", weights)
        if couplings is not None and couplings.shape != (len(pairs),):
            raise InputError(f"weights must have shape ({len(pairs)},), not {couplings.shape}.")
        per_edge = {
            "weights": couplings,
            "edge_labels": _labels("edge_labels", edge_labels, len(pairs)),
            "edge_categories": _categories("edge_categories", edge_categories, len(pairs)),
            "edge_features": _table("edge_features", edge_features, len(pairs)),
        }
        distinct = distinct_edges(int(n), pairs, couplings)
        if distinct.self_loops:
            warnings.warn(f"Left out {distinct.self_loops} self loop(s).", QgtWarning, stacklevel=2)
        return cls.from_canonical(
            int(n),
            distinct.edges,
            features=_table("features", features, n),
            node_labels=_labels("node_labels", node_labels, n),
            node_categories=_categories("node_categories", node_categories, n),
            positions=_table("positions", positions, n),
            name=name,
            smiles=smiles,
            **{key: value[distinct.rows] for key, value in per_edge.items() if value is not None},
        )

    @classmethod
    def from_canonical(cls, n: int, edges: Array, **attributes: Any) -> Self:
        """For bulk readers: adopt arrays that already have the documented form, unchecked."""
        graph = object.__new__(cls)
        for value in (edges, *attributes.values()):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        graph.__dict__.update(attributes, n=n, edges=edges)
        return graph

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some attributes changed."""
        return self.from_edges(**(self._fields() | changes))

    def relabel(self, order: ArrayLike) -> Self:
        """The same graph with old node ``order[k]`` as node ``k``."""
        order = np.asarray(order)
        if not np.array_equal(np.sort(order), np.arange(self.n)):
            raise InputError(f"order must be a permutation of 0..{self.n - 1}.")
        keys = ("features", "node_labels", "node_categories", "positions")
        per_node = {key: getattr(self, key) for key in keys}
        moved = {key: value[order] for key, value in per_node.items() if value is not None}
        return self.replace(edges=np.argsort(order)[self.edges], **moved)

    @property
    def couplings(self) -> Array:
        """The weight of each edge: ones where the graph has none."""
        return np.ones(len(self.edges)) if self.weights is None else self.weights

    @property
    def degrees(self) -> Array:
        """The number of edges at each node."""
        return np.bincount(self.edges.ravel(), minlength=self.n)

    def adjacency(self, *, weighted: bool = True) -> Array:
        """The dense symmetric (n, n) matrix of couplings, or of ones."""
        matrix = np.zeros((self.n, self.n))
        i, j = self.edges.T
        matrix[i, j] = matrix[j, i] = self.couplings if weighted else 1.0
        return matrix

    @cached_property
    def content_hash(self) -> str:
        """SHA-256 of everything but the name; the same in every process and on every platform."""
        digest = hashlib.sha256(f"{self.n}{self.smiles or ''}".encode())
        for key, value in self._fields().items():
            if isinstance(value, np.ndarray):
                digest.update(f"{key}{value.dtype.kind}{value.shape}".encode())
                if value.dtype.kind == "U":
                    digest.update(repr(value.tolist()).encode())
                else:
                    digest.update(value.astype(f"<{value.dtype.kind}8").tobytes())
        return digest.hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.content_hash == other.content_hash

    def __hash__(self) -> int:
        return hash(self.content_hash)

    def __str__(self) -> str:
        name = "a graph" if self.name is None else f"graph {self.name}"
        return f"{name} ({self.n} nodes, {len(self.edges)} edges)"

    def __repr__(self) -> str:
        return f"<{self}>"
