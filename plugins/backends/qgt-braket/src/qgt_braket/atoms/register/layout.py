"""A graph as a register of atoms: neighbours stand one spacing apart, and the rest further."""

import math
import warnings
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgt_braket.atoms.limits import AQUILA, C6
from qgt_core import Array, CapabilityError, Graph, InputError, QgtWarning, TooLargeError
from qgt_core.graph import real_array

SPACING = 12.0
_MISSING_BELOW = 0.5
_EXTRA_FROM = 0.25
_GOOD_ENOUGH = 0.15  # The diagonal of a square has 1/8 of the coupling of its side.


def checked_spacing(spacing: Any) -> float:
    """The length of an edge of weight 1, in um."""
    if isinstance(spacing, bool) or not isinstance(spacing, int | float) or not 1 <= spacing <= 100:
        raise InputError(f"spacing must be a number of micrometres, 1 to 100, not {spacing!r}.")
    return float(spacing)


def distances(sites: Array) -> Array:
    """The (n, n) distances between atoms; infinite from an atom to itself."""
    return np.linalg.norm(sites[:, None] - sites, axis=2) + np.diag(np.full(len(sites), np.inf))


class Layout:
    """The atom of each node, at ``sites`` (n, 2) in um, and how well they stand for the graph."""

    def __init__(self, graph: Graph, sites: ArrayLike, spacing: float = SPACING) -> None:
        self.graph, self.spacing = graph, checked_spacing(spacing)
        self.sites = real_array("sites", sites)
        if self.sites.shape != (graph.n, 2):
            raise InputError(f"sites must have shape ({graph.n}, 2), not {self.sites.shape}.")
        if not np.isfinite(self.sites).all() or not distances(self.sites).all():
            raise InputError("sites must be finite and distinct.")

    @property
    def strength(self) -> float:
        """V, the interaction of two atoms one spacing apart, in rad/us."""
        return C6 / self.spacing**6

    @cached_property
    def couplings(self) -> Array:
        """The (n, n) weights that the atoms really have: (spacing / distance)^6."""
        return (self.spacing / distances(self.sites)) ** 6

    @property
    def coupling_error(self) -> float:
        """The largest difference between a pair's coupling and its weight in the graph."""
        return float(np.abs(self.couplings - self.graph.adjacency()).max())

    @property
    def missing_edges(self) -> list[list[int]]:
        """Edges that got less than half of their weight."""
        weak = self.couplings < _MISSING_BELOW * self.graph.adjacency()
        return np.argwhere(np.triu(weak)).tolist()

    @property
    def extra_edges(self) -> list[list[int]]:
        """Pairs without an edge that got a quarter of the mean edge weight, or more."""
        weights = self.graph.adjacency()
        typical = weights[weights > 0].mean() if weights.any() else 1.0
        strong = (weights == 0) & (self.couplings >= _EXTRA_FROM * typical)
        return np.argwhere(np.triu(strong)).tolist()

    def summary(self) -> dict[str, Any]:
        """The facts above, ready for JSON."""
        return {
            "spacing_um": self.spacing,
            "sites_um": self.sites.tolist(),
            "missing_edges": self.missing_edges,
            "extra_edges": self.extra_edges,
            "coupling_error": self.coupling_error,
        }

    def patch(self, size: int) -> "Layout":
        """The ``size`` atoms nearest to the most strongly coupled one, with their edges."""
        if self.graph.n <= size:
            return self
        centre = self.sites[self.couplings.sum(axis=1).argmax()]
        kept = np.argsort(np.linalg.norm(self.sites - centre, axis=1))[:size]
        weights = np.triu(self.graph.adjacency()[np.ix_(kept, kept)])
        graph = Graph.from_edges(size, np.argwhere(weights), weights[weights != 0])
        return Layout(graph, self.sites[kept], self.spacing)


@lru_cache(maxsize=8192)
def _best_sites(graph: Graph, spacing: float) -> Array:
    """The most faithful arrangement found; of equally faithful ones, one that fits the device."""
    from qgt_braket.atoms.register.placement import Search

    box = np.array([AQUILA.width, AQUILA.height])
    # A margin on the row gap keeps it legal on a device with a coarser grid.
    search = Search(graph.adjacency(), box / spacing, (AQUILA.row_gap + 0.1) / spacing)
    best, best_score = np.empty(0), (math.inf, True, math.inf)
    for points in search.candidates():
        sites = ((points - points.min(axis=0)) * spacing).round(2)
        if not (closest := distances(sites).min()):
            continue
        layout = Layout(graph, sites, spacing)
        faults = len(layout.missing_edges) + len(layout.extra_edges)
        misfit = bool((sites > box).any() or closest < AQUILA.distance)
        if (score := (faults, misfit, layout.coupling_error)) < best_score:
            best, best_score = sites, score
        if not faults and not misfit and layout.coupling_error < _GOOD_ENOUGH:
            break
    if not best.size:
        raise CapabilityError("its weights put atoms on top of each other")
    return best


def find_layout(graph: Graph, spacing: float = SPACING) -> Layout:
    """:func:`lay_out` without its warning."""
    from qgt_braket.atoms.register.placement import canonical_order

    spacing = checked_spacing(spacing)
    if graph.n > AQUILA.atoms:
        raise TooLargeError(f"Cannot lay out {graph}: a register holds {AQUILA.atoms} atoms.")
    if (graph.couplings < 0).any():
        raise CapabilityError(
            f"Cannot lay out {graph}: it has a negative weight, and excited atoms only repel. "
            "Use positive weights, or a gate backend."
        )
    if graph.n == 1:
        return Layout(graph, [[0, 0]], spacing)
    order = canonical_order(graph.adjacency())
    shape = Graph.from_edges(graph.n, np.argsort(order)[graph.edges], graph.couplings)
    try:
        return Layout(graph, _best_sites(shape, spacing)[np.argsort(order)], spacing)
    except CapabilityError as error:
        raise CapabilityError(f"Cannot lay out {graph}: {error}. Scale them to near 1.") from None


def lay_out(graph: Graph, spacing: float = SPACING) -> Layout:
    """Place the atoms so that an edge of weight w is ``spacing`` / w^(1/6) um long.

    Few graphs can be drawn so exactly. A warning names any missing or extra edges.
    """
    layout = find_layout(graph, spacing)
    faults = [
        f"{len(pairs)} {kind} edge(s) ({', '.join(f'{i}-{j}' for i, j in pairs[:5])}"
        f"{', ...' if pairs[5:] else ''})"
        for kind, pairs in (("missing", layout.missing_edges), ("extra", layout.extra_edges))
        if pairs
    ]
    if faults:
        message = f"The atoms of {graph} have {' and '.join(faults)}."
        warnings.warn(message, QgtWarning, stacklevel=2)
    return layout
