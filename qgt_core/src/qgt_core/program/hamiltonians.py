"""The built-in Hamiltonians of a graph, and building any Hamiltonian by its name."""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qgt_core.errors import InputError, PluginError
from qgt_core.graph import Graph
from qgt_core.interfaces.hamiltonian import Hamiltonian, PauliSum, PauliTerm
from qgt_core.plugins.registry import check_options, registry, split_options
from qgt_core.program.steps import LARGEST_ANGLE

DEFAULT_ANISOTROPY = 0.5
_PASSING: dict[tuple[str, tuple[str, ...]], tuple[Any, str | None]] = {}


@dataclass(frozen=True)
class GraphHamiltonian(Hamiltonian):
    """The sum over edges of w_ij (xy (XX + YY) + zz ZZ)."""

    graph: Graph
    xy: float
    zz: float

    def __post_init__(self) -> None:
        weights = self.graph.weights
        if weights is not None and weights.size and np.abs(weights).max() > LARGEST_ANGLE:
            raise InputError(
                f"{self.graph} has a weight above {LARGEST_ANGLE:g}, where a phase has no correct "
                "digit left. Rescale the weights."
            )

    @property
    def n_qubits(self) -> int:
        return self.graph.n

    @property
    def diagonal(self) -> bool:
        return self.xy == 0 if self._has_own_terms() else super().diagonal

    @property
    def conserves_number(self) -> bool:
        return self._has_own_terms() or super().conserves_number

    def _has_own_terms(self) -> bool:
        return type(self).terms is GraphHamiltonian.terms

    def canonical(self) -> Hamiltonian:
        if type(self) is GraphHamiltonian:
            return self
        if self._has_own_terms():
            return GraphHamiltonian(self.graph, self.xy, self.zz)
        return PauliSum(self.n_qubits, self.terms())

    def terms(self) -> Iterator[PauliTerm]:
        strengths = (("XX", self.xy), ("YY", self.xy), ("ZZ", self.zz))
        for (i, j), w in zip(self.graph.edges.tolist(), self.graph.couplings.tolist(), strict=True):
            yield from (PauliTerm(w * s, word, (i, j)) for word, s in strengths if s)

    def __str__(self) -> str:
        return str(self.graph)


def ising(graph: Graph, anisotropy: float = 0.5) -> GraphHamiltonian:
    """The sum of w ZZ. Of the built-in Hamiltonians, only xxz reads ``anisotropy``."""
    return GraphHamiltonian(graph, xy=0.0, zz=1.0)


def xy(graph: Graph, anisotropy: float = 0.5) -> GraphHamiltonian:
    """The sum of w (XX + YY)."""
    return GraphHamiltonian(graph, xy=1.0, zz=0.0)


def xxz(graph: Graph, anisotropy: float = 0.5) -> GraphHamiltonian:
    """The sum of w (XX + YY + anisotropy ZZ). At anisotropy 1 the graph state ignores the graph."""
    if not math.isfinite(anisotropy):
        raise InputError(f"anisotropy must be finite, not {anisotropy}.")
    return GraphHamiltonian(graph, xy=1.0, zz=float(anisotropy))


def hamiltonian_builder(
    name: str, anisotropy: float = DEFAULT_ANISOTROPY
) -> Callable[[Graph], Hamiltonian]:
    """The function from a graph to the Hamiltonian ``name``, or ``name:key=value:key=value``."""
    name, options = split_options(name)
    plugin = registry.load("hamiltonian", name)
    anisotropy = options.pop("anisotropy", anisotropy)
    passing = _anisotropy_passing(name, plugin, tuple(options))
    if passing is None and anisotropy != DEFAULT_ANISOTROPY:
        raise InputError(f"The hamiltonian {name!r} has no argument named anisotropy.")
    positional = (anisotropy,) if passing == "position" else ()
    options |= {"anisotropy": anisotropy} if passing == "name" else {}

    def build(graph: Graph) -> Hamiltonian:
        built = plugin(graph, *positional, **options)
        if not isinstance(built, Hamiltonian):
            raise PluginError(f"The hamiltonian {name!r} returned no qgt_core.Hamiltonian.")
        return built

    return build


def _anisotropy_passing(name: str, plugin: Any, options: tuple[str, ...]) -> str | None:
    """Whether the plugin takes the anisotropy by "name", by "position" or not at all.

    It also checks the options. Reading a signature takes longer than a small graph's state.
    """
    known = _PASSING.get((name, options))
    if known is not None and known[0] is plugin:
        return known[1]
    _, *arguments = inspect.signature(plugin).parameters.values()
    passing, given = None, dict.fromkeys(options)
    if any(argument.name == "anisotropy" for argument in arguments):
        passing, given = "name", given | {"anisotropy": None}
    elif arguments and (second := arguments[0]).name not in options:
        by_position = second.kind not in (second.KEYWORD_ONLY, second.VAR_KEYWORD)
        passing = "position" if by_position and second.default is second.empty else None
    leading = [None] * (2 if passing == "position" else 1)
    check_options("hamiltonian", name, partial(plugin, *leading), given)
    _PASSING[name, options] = plugin, passing
    return passing
