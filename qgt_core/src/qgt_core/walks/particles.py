"""Walks of k particles: evolution from states with exactly k qubits in state 1.

XY and XXZ Hamiltonians keep that number, so a backend that knows this needs C(n, k) amplitudes
instead of 2**n. Any other runs the same programs through their ordinary steps. Under "xy" a
particle hops along an edge with amplitude 2 w, and two particles never share a node.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from qgt_core.errors import InputError
from qgt_core.graph import Array, Graph, real_array
from qgt_core.interfaces.hamiltonian import Hamiltonian
from qgt_core.interfaces.observable import Observable
from qgt_core.program.circuits import prepare
from qgt_core.program.hamiltonians import hamiltonian_builder
from qgt_core.program.programs import Program, checked_parameters
from qgt_core.program.steps import Evolve, Gate, Param, Step
from qgt_core.runs.resources import require_memory
from qgt_core.states import qubit_count


def placements(n: int, particles: int) -> Array:
    """The (C(n, k), k) sets of k nodes, in the order of ``itertools.combinations``."""
    count = math.comb(n, particles)
    require_memory(
        8 * count * particles, f"Listing {particles} particles on {n} nodes", "Use fewer particles."
    )
    nodes = itertools.chain.from_iterable(itertools.combinations(range(n), particles))
    return np.fromiter(nodes, np.int64, count * particles).reshape(count, particles)


def _basis_indices(n: int, sets: Array) -> Array:
    return (1 << (n - 1 - sets)).sum(axis=1)


class WalkProgram(Program):
    """Particles start in an equal superposition of the rows of ``start``, then evolve.

    Build these with :func:`walk_programs`, which checks the arguments and shares them between
    programs. The one parameter is the time.
    """

    needs = frozenset({"gate", "evolve"})

    def __init__(self, hamiltonian: Hamiltonian, start: Array, times: Array) -> None:
        self.hamiltonian = hamiltonian.canonical()
        self.start = start
        self.n_qubits = hamiltonian.n_qubits
        self.parameters = times

    @property
    def particles(self) -> int:
        """k, the number of qubits in state 1."""
        return self.start.shape[1]

    @cached_property
    def steps(self) -> tuple[Step, ...]:  # type: ignore[override]
        n = self.n_qubits
        if len(self.start) == 1:
            gates = [Gate("x", (node,)) for node in self.start[0].tolist()]
        else:
            require_memory(32 << n, f"Preparing {self} by gates", "Use the fast backend.")
            amplitudes = np.zeros(2**n)
            amplitudes[_basis_indices(n, self.start)] = len(self.start) ** -0.5
            gates = prepare(amplitudes, range(n))
        return (*gates, Evolve(self.hamiltonian, Param(0)))

    def canonical(self) -> Program:
        if type(self) is WalkProgram:
            return self
        return Program(self.n_qubits, self.steps, self.parameters)

    def __str__(self) -> str:
        return f"a {self.particles}-particle walk on {self.hamiltonian}"


def _checked_starts(graph: Graph, starts: ArrayLike) -> Array:
    given = real_array("starts", starts)
    if given.ndim not in (2, 3) or 0 in given.shape:
        raise InputError(
            f"starts for {graph} must have shape (walks, k) or (walks, placements, k), none of "
            f"them zero, not {given.shape}."
        )
    if not np.all((given == np.round(given)) & (given >= 0) & (given < graph.n)):
        raise InputError(f"starts for {graph} must hold node numbers in 0..{graph.n - 1}.")
    checked = np.sort(given.astype(np.int64).reshape(len(given), -1, given.shape[-1]))
    if not np.diff(checked).all():
        raise InputError("starts puts two particles on one node.")
    if checked.shape[1] > 1 and any(len(np.unique(s, axis=0)) < len(s) for s in checked):
        raise InputError("starts lists a placement twice in one superposition.")
    checked.flags.writeable = False
    return checked


def walk_programs(
    graph: Graph,
    starts: ArrayLike,
    times: ArrayLike,
    hamiltonian: str = "xy",
    anisotropy: float = 0.5,
) -> list[WalkProgram]:
    """One program for each start. Run them in one call, so that a backend can share the work.

    Args:
        graph: Where the particles walk.
        starts: (walks, k): the nodes that each walk's particles start on, such as
            ``placements(n, 2)`` for every pair. Or (walks, m, k) for equal superpositions of m
            placements: ``[graph.edges]`` is one walk that starts on all edges at once.
        times: One time, or a list of them, which adds a leading axis to the values.
        hamiltonian: The name of one that conserves the number of particles.
        anisotropy: The weight of ZZ in "xxz".
    """
    operator = hamiltonian_builder(hamiltonian, anisotropy)(graph)
    if not operator.conserves_number:
        raise InputError(f'{hamiltonian!r} does not conserve particles. Use "xy" or "xxz".')
    sweep = checked_parameters("times", real_array("times", times)[..., None])
    return [WalkProgram(operator, start, sweep) for start in _checked_starts(graph, starts)]


@dataclass(frozen=True)
class Occupations(Observable):
    """The probability that exactly the nodes of each row of :func:`placements` are occupied."""

    particles: int

    def shape(self, n: int) -> tuple[int, ...]:
        if not 0 < self.particles <= n:
            raise InputError(f"Cannot place {self.particles} particles on {n} nodes.")
        return (math.comb(n, self.particles),)

    def _indices(self, state: Array) -> Array:
        n = qubit_count(state)
        return _basis_indices(n, placements(n, self.particles))

    def from_state(self, state: Array) -> Array:
        return (np.abs(state.reshape(len(state), -1)[self._indices(state)]) ** 2).sum(axis=1)

    def apply(self, state: Array, cotangent: Array) -> Array:
        weights = np.zeros(len(state))
        weights[self._indices(state)] = cotangent
        return (weights * state.T).T

    def settings(self, n: int) -> list[str]:
        return ["Z" * n]

    def estimate(self, samples: Sequence[Array]) -> tuple[Array, Array]:
        (bits,) = samples
        n, k = bits.shape[1], self.particles
        found = np.nonzero(bits[bits.sum(axis=1) == k])[1].reshape(-1, k)
        counts = np.bincount(placement_ranks(n, found), minlength=math.comb(n, k))
        return frequencies(counts, len(bits))


def frequencies(counts: Array, shots: int) -> tuple[Array, Array]:
    """Probabilities and their standard errors, from counts of outcomes."""
    values = counts / shots
    return values, np.sqrt(values * (1 - values) / max(shots - 1, 1))


def placement_ranks(n: int, sets: Array) -> Array:
    """The row of :func:`placements` that equals each ascending row of ``sets``."""
    k = sets.shape[1]
    ranks = np.full(len(sets), math.comb(n, k) - 1)
    for slot in range(k):
        later = np.array([math.comb(n - 1 - node, k - slot) for node in range(slot, n)])
        ranks -= later[sets[:, slot] - slot]
    return ranks
