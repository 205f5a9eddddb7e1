"""Batches of programs that share a method and their angles. numba loads only when one runs."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from qgt_core import Array, Correlators, Observable, Result, Spins
from qgt_core.runs.resources import require_memory
from qgt_core.walks import WalkProgram, frequencies
from qgt_fast.chebyshev import check_phase
from qgt_fast.planning import assembly
from qgt_fast.planning.planner import Plan, plan
from qgt_fast.state_vector.vectors import Vectors, require_whole_state

_ALWAYS_FITS = 14  # Qubits.
_PLANNED_UNCHECKED = 200  # Planning a graph with more nodes than this takes memory itself.


class Job(ABC):
    """Values and cotangents always have a leading axis of heads here."""

    def __init__(
        self, programs: Sequence[Any], observable: Observable, dtype: Any, device: str
    ) -> None:
        self.programs, self.observable, self.dtype = programs, observable, dtype
        self.graphs = [program.hamiltonian.graph for program in programs]
        self.angles, self.device = programs[0].rows, device
        self.xy, self.zz = programs[0].hamiltonian.xy, programs[0].hamiltonian.zz

    @staticmethod
    def key(program: Any) -> Hashable:
        """Equal for the programs that may share a job."""
        return program.hamiltonian.xy, program.hamiltonian.zz

    def check(self, *, gradient: bool = False) -> None:  # noqa: B027
        """Refuse what is too large, before allocating."""

    @abstractmethod
    def run(self, shots: int | None, rng: Any) -> list[Result]:
        """One result for each program."""

    @abstractmethod
    def gradients(self, cotangents: Sequence[Array]) -> Sequence[Array] | Array:
        """One (heads, parameters) gradient for each program."""


class ClosedFormJob(Job):
    """Exact correlators after no layer, or one Ising layer."""

    def _angles(self) -> Array:
        if self.angles.shape[1] == 1:
            return np.pad(self.angles, ((0, 0), (0, 2)))
        return self.angles if self.zz == 1 else self.angles * (1, self.zz, 1)

    def run(self, shots: int | None, rng: Any) -> list[Result]:
        from qgt_fast.closed_form import all_pairs, chosen_pairs

        wanted, angles = self.observable, self._angles()
        if isinstance(wanted, Spins):
            axes = ["XYZ".index(axis) for axis in wanted.axes]
            found = [chosen_pairs.spins(g, angles, self.dtype)[..., axes] for g in self.graphs]
        elif wanted.pairs is not None:
            found = [chosen_pairs.values(g, wanted.pairs, angles, self.dtype) for g in self.graphs]
        else:
            found = all_pairs.values(self.graphs, angles, self.dtype)
        return [Result(values, "closed form") for values in found]

    def gradients(self, cotangents: Sequence[Array]) -> Array:
        from qgt_fast.closed_form import all_pairs, chosen_pairs

        wanted, angles = self.observable, self._angles()
        each = zip(self.graphs, cotangents, strict=True)
        if isinstance(wanted, Spins):
            axes = np.eye(3)[["XYZ".index(axis) for axis in wanted.axes]]
            slopes = np.array(
                [chosen_pairs.spin_gradient(g, angles, c @ axes, self.dtype) for g, c in each]
            )
        elif wanted.pairs is not None:
            slopes = np.array(
                [chosen_pairs.gradient(g, wanted.pairs, angles, c, self.dtype) for g, c in each]
            )
        else:
            slopes = all_pairs.gradients(self.graphs, angles, cotangents, self.dtype)
        return (slopes * (1, self.zz, 1))[..., : self.angles.shape[1]]


class _LayersJob(Job):
    def _vectors(self) -> Vectors:
        return Vectors(self.xy, self.zz, self.angles, self.dtype, self.device)

    def _check_phase(self) -> None:
        if self.xy:
            rate = np.abs(self.angles[:, 1::2]).max(initial=0) * (2 * abs(self.xy) + abs(self.zz))
            for graph in self.graphs:
                check_phase(rate * np.abs(graph.couplings).sum(), graph)


class PlannedJob(_LayersJob):
    """Exact correlators after any layers, by components, light cones and state vectors."""

    @cached_property
    def plans(self) -> list[Plan]:
        """One for each program."""
        depth = None if self.xy else self.angles.shape[1] // 2
        return [plan(graph, depth) for graph in self.graphs]

    def check(self, *, gradient: bool = False) -> None:
        self._check_phase()
        largest = max(self.programs, key=lambda program: program.n_qubits)
        if largest.n_qubits > _PLANNED_UNCHECKED:
            entries = 9 * len(self.angles) * largest.n_qubits**2
            require_memory(
                2 * entries * np.dtype(self.dtype).itemsize,
                f"Assembling the correlators of {largest}",
                "Use a smaller graph, fewer heads or single precision.",
            )
        qubits, k = max((own.qubits, k) for k, own in enumerate(self.plans))
        if qubits > _ALWAYS_FITS:
            smaller = "" if self.dtype == np.float32 else "single precision, "
            self._vectors().require(
                qubits,
                f"The {qubits}-qubit state vector of {self.programs[k]}",
                f"Use {smaller}a smaller graph, or the Ising Hamiltonian, which has no such limit "
                "at depth 1, nor deeper on sparse graphs."
                if self.xy
                else f"Its light cones are too dense to help. Use {smaller}fewer edges or fewer "
                "layers: depth 1 has no such limit.",
                gradient=gradient,
            )
        memory, k = max((own.cone_memory, k) for k, own in enumerate(self.plans))
        if memory:
            require_memory(
                memory * (1 + gradient),
                f"The largest light cone of {self.programs[k]}",
                "Use fewer edges or fewer layers: depth 1 has no such limit.",
            )

    def run(self, shots: int | None, rng: Any) -> list[Result]:
        found = zip(self.plans, assembly.values(self.plans, self._vectors()), strict=True)
        return [Result(values, own.method, None, own.details) for own, values in found]

    def gradients(self, cotangents: Sequence[Array]) -> Array:
        return assembly.gradients(self.plans, self._vectors(), cotangents)


class WholeStateJob(_LayersJob):
    """Shots, and observables other than correlators, which core takes from the whole state."""

    def check(self, *, gradient: bool = False) -> None:
        self._check_phase()
        largest = max(self.programs, key=lambda program: program.n_qubits)
        what = f"The state vector of {largest}"
        way_out = "Use a smaller graph. Correlators without shots need far less."
        require_whole_state(largest.n_qubits, what, way_out)
        self._vectors().require(largest.n_qubits, what, way_out, gradient=gradient)

    def run(self, shots: int | None, rng: Any) -> list[Result]:
        method = "sampled state vector" if shots else "state vector"
        found = (self._vectors().observe(g, self.observable, shots, rng) for g in self.graphs)
        return [Result(values, method, errors) for values, errors in found]

    def gradients(self, cotangents: Sequence[Array]) -> list[Array]:
        pairs = zip(self.graphs, cotangents, strict=True)
        return [self._vectors().observed_gradient(g, self.observable, c) for g, c in pairs]


class WalkJob(Job):
    """Walks on one graph, among the C(n, k) placements of their particles."""

    @staticmethod
    def key(program: Any) -> Hashable:
        return id(program.hamiltonian), program.particles

    def run(self, shots: int | None, rng: Any) -> list[Result]:
        from qgt_fast.walks.particles import Walks

        walks, method = Walks(self.programs), "fixed excitations"
        found = walks.probabilities(np.float64 if shots else self.dtype)
        if shots is None:
            return [Result(values, method, None, dict(walks.details)) for values in found]
        counts = rng.multinomial(shots, found / found.sum(axis=-1, keepdims=True))
        pairs = zip(*frequencies(counts, shots), strict=True)
        return [Result(values, f"sampled {method}", errors) for values, errors in pairs]

    def gradients(self, cotangents: Sequence[Array]) -> Array:
        from qgt_fast.walks.particles import Walks

        return Walks(self.programs).gradients(np.array(cotangents))[..., None]


def job_type(program: Any, observable: Observable, shots: int | None) -> type[Job]:
    """The kind of job that runs a program which the backend has accepted."""
    if isinstance(program, WalkProgram):
        return WalkJob
    width = program.parameters.shape[-1]
    one_layer = width == 1 or (width == 3 and not program.hamiltonian.xy)
    if shots is None and one_layer and isinstance(observable, Correlators | Spins):
        return ClosedFormJob
    if shots is None and isinstance(observable, Correlators) and observable.pairs is None:
        return PlannedJob
    return WholeStateJob
