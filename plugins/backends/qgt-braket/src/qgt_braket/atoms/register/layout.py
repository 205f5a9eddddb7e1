"""A graph as a register of atoms: neighbours stand one spacing apart, and the rest further."""

import math
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgt_braket.atoms.limits import AQUILA, C6
from qgt_core import Array, CapabilityError, Graph, InputError, QgtWarning, TooLargeError
from qgt_core.graph import real_array

SPACING = 12.0
_MISSING_BELOW, _STRONG_ABOVE = 0.5, 1.5
_EXTRA_FROM = 0.25
_GOOD_ENOUGH = 0.15  # The diagonal of a square has 1/8 of the coupling of its side.
_POLISH = 10  # How many more swings may improve on a good layout.
_AREA = np.array([AQUILA.width, AQUILA.height])


def checked_spacing(spacing: Any) -> float:
    """The length of an edge of weight 1, in um."""
    if isinstance(spacing, bool) or not isinstance(spacing, int | float) or not 1 <= spacing <= 100:
        raise InputError(f"spacing must be a number of micrometres, 1 to 100, not {spacing!r}.")
    return float(spacing)


def distances(sites: Array) -> Array:
    """The (n, n) distances between atoms; infinite from an atom to itself."""
    dx, dy = (sites[:, None] - sites).T
    return np.sqrt(dx * dx + dy * dy) + np.diag(np.full(len(sites), np.inf))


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
        ratio = self.spacing / distances(self.sites)
        cube = ratio * ratio * ratio  # Unlike a power, this is the same on every processor.
        return cube * cube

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
    def strong_edges(self) -> list[list[int]]:
        """Edges that got more than one and a half times their weight."""
        weights = self.graph.adjacency()
        strong = (weights > 0) & (self.couplings > _STRONG_ABOVE * weights)
        return np.argwhere(np.triu(strong)).tolist()

    @property
    def extra_edges(self) -> list[list[int]]:
        """Pairs without an edge that got a quarter of the mean edge weight, or more."""
        weights = self.graph.adjacency()
        typical = math.fsum(self.graph.couplings) / (
            int(np.count_nonzero(self.graph.couplings)) or 1
        )
        typical = typical or 1.0
        strong = (weights == 0) & (self.couplings >= _EXTRA_FROM * typical)
        return np.argwhere(np.triu(strong)).tolist()

    @property
    def faults(self) -> dict[str, list[list[int]]]:
        """The three lists above, by their names. A layout without any is faithful."""
        names = ("missing_edges", "strong_edges", "extra_edges")
        return {name: getattr(self, name) for name in names}

    def summary(self) -> dict[str, Any]:
        """The facts above, ready for JSON."""
        return {
            "spacing_um": self.spacing,
            "sites_um": self.sites.tolist(),
            **self.faults,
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


def _search(graph: Graph, spacing: float, box: Array) -> Iterator[tuple[int, bool, float, Array]]:
    """Ever better arrangements: their faults, whether they are too large, their error and sites."""
    from qgt_braket.atoms.register.placement import Search

    # Margins on the area and the row gap keep them legal on a device with a coarser grid.
    search = Search(graph.adjacency(), (box - 0.1) / spacing, (AQUILA.row_gap + 0.1) / spacing)
    best, patience = (math.inf, True, math.inf), math.inf
    for swing, points in enumerate(search.candidates()):
        if swing > patience:
            return
        if points is None:
            continue
        sites = ((points - points.min(axis=0)) * spacing).round(2)
        if not distances(sites).min():
            continue
        layout = Layout(graph, sites, spacing)
        faults = sum(map(len, layout.faults.values()))
        misfit = bool((sites > _AREA).any())
        if (score := (faults, misfit, layout.coupling_error)) < best:
            best = score
            yield *score, sites
            if not faults:
                patience = swing + (
                    _POLISH if layout.coupling_error < _GOOD_ENOUGH else 8 * _POLISH
                )


@lru_cache(maxsize=8192)
def _best_sites(graph: Graph, spacing: float, format_1: bool) -> Array:
    """The most faithful arrangement found; of equally faithful ones, one that fits the device."""
    if format_1:
        from qgt_braket.atoms.register.format_1 import best_sites

        if (sites := best_sites(graph.adjacency(), spacing)) is not None:
            return sites
    roomy = graph.n < np.prod(_AREA / spacing + 1)
    found = [*_search(graph, spacing, _AREA)] if roomy else []
    if not found or found[-1][0]:
        found += _search(graph, spacing, np.full(2, 10.0 * spacing * graph.n))
    if not found:
        raise CapabilityError("its weights put atoms on top of each other")
    return min(found, key=lambda arrangement: arrangement[:3])[3]


def find_layout(graph: Graph, spacing: float = SPACING, *, format_1: bool = False) -> Layout:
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
        return Layout(graph, _best_sites(shape, spacing, format_1)[np.argsort(order)], spacing)
    except CapabilityError as error:
        raise CapabilityError(f"Cannot lay out {graph}: {error}. Scale them to near 1.") from None


def lay_out(graph: Graph, spacing: float = SPACING, *, format_1: bool = False) -> Layout:
    """Place the atoms so that an edge of weight w is ``spacing`` / w^(1/6) um long.

    Few graphs can be drawn so exactly. A warning names any missing, strong or extra edges.
    ``format_1`` gives the layouts that run folders of that format were trained on.
    """
    layout = find_layout(graph, spacing, format_1=format_1)
    faults = [
        f"{len(pairs)} {kind.removesuffix('_edges')} edge(s) "
        f"({', '.join(f'{i}-{j}' for i, j in pairs[:5])}"
        f"{', ...' if pairs[5:] else ''})"
        for kind, pairs in layout.faults.items()
        if pairs
    ]
    if faults:
        message = f"The atoms of {graph} have {' and '.join(faults)}."
        warnings.warn(message, QgtWarning, stacklevel=2)
    return layout
