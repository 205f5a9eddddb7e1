"""The methods for Correlators and Spins of graph states under a GraphHamiltonian, and for walks."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from qgt_core import Array, Observable, Result, Spins
from qgt_core.runs.resources import require_memory
from qgt_core.walks import frequencies
from qgt_fast import blocks
from qgt_fast.chebyshev import check_phase
from qgt_fast.planning import all_pairs
from qgt_fast.planning.chosen_pairs import Selection, select
from qgt_fast.planning.components import Plan, plan, state_seconds
from qgt_fast.planning.method import BEYOND_EXACT, Method, Settings
from qgt_fast.state_vector.graph_states import GraphStates

_ALWAYS_FITS = 14  # Qubits.
_PLANNED_UNCHECKED = 200  # Planning all pairs of more nodes than this takes memory itself.


class _GraphMethod(Method):
    def __init__(self, programs: Sequence[Any], observable: Observable, settings: Settings) -> None:
        super().__init__(programs, observable, settings)
        self.graphs = [program.hamiltonian.graph for program in programs]
        self.angles, self.dtype = programs[0].rows, settings.device.dtype
        self.xy, self.zz = programs[0].hamiltonian.xy, programs[0].hamiltonian.zz
        self.pairs: Any = getattr(observable, "pairs", None)

    @staticmethod
    def key(program: Any) -> Hashable:
        return program.hamiltonian.xy, program.hamiltonian.zz


class ClosedForm(_GraphMethod):
    """No layer, or one Ising layer."""

    def _angles(self) -> Array:
        if self.angles.shape[1] == 1:
            return np.pad(self.angles, ((0, 0), (0, 2)))
        return self.angles if self.zz == 1 else self.angles * (1, self.zz, 1)

    def seconds(self) -> float:
        n, edges, heads = self.graphs[0].n, len(self.graphs[0].edges), len(self.angles)
        if self.pairs is None and not isinstance(self.observable, Spins):
            return heads * n**2 * (1e-8 + 1e-10 * min(n, 18 * edges / n))
        count = n if self.pairs is None else len(self.pairs) * (1 + edges / n / 4)
        return 5e-8 * (edges + count * (1 + heads // 8) * 2)

    def run(self, rng: np.random.Generator) -> list[Result]:
        angles = self._angles()
        if self.pairs is None and not isinstance(self.observable, Spins):
            from qgt_fast.closed_form.all_pairs import values

            found = values(self.graphs, angles, self.dtype)
        else:
            from qgt_fast.closed_form import chosen_pairs

            if isinstance(self.observable, Spins):
                axes = blocks.spin_axes(self.observable)
                found = [chosen_pairs.spins(g, angles, self.dtype) @ axes for g in self.graphs]
            else:
                found = [
                    chosen_pairs.values(g, self.pairs, angles, self.dtype) for g in self.graphs
                ]
        return [Result(own, "closed form") for own in found]

    def gradients(self, cotangents: Sequence[Array]) -> Array:
        from qgt_fast.closed_form import chosen_pairs
        from qgt_fast.closed_form.all_pairs import gradients

        angles, each = self._angles(), zip(self.graphs, cotangents, strict=True)
        slopes: Any
        if isinstance(self.observable, Spins):
            axes = blocks.spin_axes(self.observable).T
            slopes = [chosen_pairs.spin_gradient(g, angles, c @ axes, self.dtype) for g, c in each]
        elif self.pairs is not None:
            slopes = [chosen_pairs.gradient(g, self.pairs, angles, c, self.dtype) for g, c in each]
        else:
            slopes = gradients(self.graphs, angles, cotangents, self.dtype)
        return (np.asarray(slopes) * (1, self.zz, 1))[..., : self.angles.shape[1]]


class AllPairs(_GraphMethod):
    """All correlators after any layers, by components, light cones and state vectors."""

    def __init__(self, programs: Sequence[Any], observable: Observable, settings: Settings) -> None:
        super().__init__(programs, observable, settings)
        self.states = GraphStates(self.xy, self.zz, self.angles, settings.device)
        self.ising_depth = None if self.xy else self.angles.shape[1] // 2

    @cached_property
    def plans(self) -> list[Plan]:
        """One for each program."""
        return [plan(graph, self.ising_depth, self.settings.most_seconds) for graph in self.graphs]

    def seconds(self) -> float:
        """A guess, since core asks before it looks in its cache, and planning takes time."""
        graph, depth = self.graphs[0], self.angles.shape[1] // 2
        by_state = state_seconds(min(graph.n, 40), depth) * (10 if self.xy else 1)
        width = min((depth - 1) * (2 + 2 * len(graph.edges) / graph.n), 40)
        wanted = math.prod(self.observable.shape(graph.n)) / 9
        by_cones = math.inf if self.xy else wanted * (1e-6 + 1e-8 * 2**width)
        return 1e-4 + len(self.angles) * min(by_state, by_cones)

    def _check_assembly(self) -> None:
        largest = max(self.programs, key=lambda program: program.n_qubits)
        if largest.n_qubits > _PLANNED_UNCHECKED:
            require_memory(
                18 * len(self.angles) * largest.n_qubits**2 * np.dtype(self.dtype).itemsize,
                f"Assembling the correlators of {largest}",
                "Use a smaller graph, fewer heads, single precision or Correlators(pairs=...).",
            )

    def check(self, *, gradient: bool = False) -> None:
        if self.xy:
            rate = np.abs(self.angles[:, 1::2]).max(initial=0) * (2 * abs(self.xy) + abs(self.zz))
            for graph in self.graphs:
                check_phase(rate * np.abs(graph.couplings).sum(), graph)
        if max(graph.n for graph in self.graphs) <= _ALWAYS_FITS:
            return
        self._check_assembly()
        qubits, k = max((own.qubits, k) for k, own in enumerate(self.plans))
        if qubits > _ALWAYS_FITS:
            smaller = "" if self.dtype == np.float32 else "single precision, "
            way_out = (
                f"Use {smaller}a smaller graph, or the Ising Hamiltonian, which has no such limit "
                "at depth 1, nor deeper on sparse graphs."
                if self.xy
                else f"Its light cones are too dense, or would take over max_hours. Use {smaller}"
                "fewer edges or fewer layers: depth 1 has no such limit."
            )
            self.settings.device.require(
                self.settings.device.memory(qubits, self.states.planes(gradient=gradient)),
                f"The {qubits}-qubit state vector of {self.programs[k]}",
                f"{way_out} {BEYOND_EXACT}",
            )

    def _values(self) -> list[Array]:
        return all_pairs.values(self.plans, self.states)

    def run(self, rng: np.random.Generator) -> list[Result]:
        found = zip(self.plans, self._values(), strict=True)
        return [Result(values, own.method, None, own.details) for own, values in found]

    def gradients(self, cotangents: Sequence[Array]) -> Array:
        return all_pairs.gradients(self.plans, self.states, cotangents)


class ChosenPairs(AllPairs):
    """The same for chosen pairs, or for spins."""

    @cached_property
    def selections(self) -> list[Selection]:
        """One for each program."""
        limit = self.settings.most_seconds
        return [select(graph, self.pairs, self.ising_depth, limit) for graph in self.graphs]

    @cached_property
    def plans(self) -> list[Plan]:
        return [own.plan for own in self.selections]

    def _check_assembly(self) -> None:
        """Nothing larger than the result is assembled."""

    def _values(self) -> list[Array]:
        found = [own.values(self.states) for own in self.selections]
        if isinstance(self.observable, Spins):
            return [spins @ blocks.spin_axes(self.observable) for spins in found]
        return found

    def gradients(self, cotangents: Sequence[Array]) -> Array:
        if isinstance(self.observable, Spins):
            cotangents = [own @ blocks.spin_axes(self.observable).T for own in cotangents]
        each = zip(self.selections, cotangents, strict=True)
        return np.array([own.gradient(self.states, cotangent) for own, cotangent in each])


class Walk(_GraphMethod):
    """Walks on one graph, among the C(n, k) placements of their particles."""

    @staticmethod
    def key(program: Any) -> Hashable:
        return id(program.hamiltonian), program.particles

    def seconds(self) -> float:
        return 1e-4 + 2e-7 * len(self.angles) * min(
            self.observable.shape(self.graphs[0].n)[0], 2**80
        )

    def run(self, rng: np.random.Generator) -> list[Result]:
        from qgt_fast.walks.particles import Walks

        walks, method, shots = Walks(self.programs), "fixed excitations", self.settings.shots
        found = walks.probabilities(np.float64 if shots else self.dtype)
        if shots is None:
            return [Result(values, method, None, dict(walks.details)) for values in found]
        counts = rng.multinomial(shots, found / found.sum(axis=-1, keepdims=True))
        pairs = zip(*frequencies(counts, shots), strict=True)
        return [Result(values, f"sampled {method}", errors) for values, errors in pairs]

    def gradients(self, cotangents: Sequence[Array]) -> Array:
        from qgt_fast.walks.particles import Walks

        return Walks(self.programs).gradients(np.array(cotangents))[..., None]
