"""Correlators of graph states: the call that most users need."""

from collections.abc import Iterable, Iterator
from typing import overload

from numpy.typing import ArrayLike

from qgt_core.errors import InputError
from qgt_core.execution.backends import Backend
from qgt_core.execution.scheduling import measure, stream
from qgt_core.graph import Array, Graph
from qgt_core.interfaces.state_evolver import Result
from qgt_core.program.correlators import Correlators
from qgt_core.program.hamiltonians import hamiltonian_builder
from qgt_core.program.programs import Program, checked_angles


def graph_programs(
    graphs: Iterable[Graph], angles: ArrayLike, hamiltonian: str = "ising", anisotropy: float = 0.5
) -> list[Program]:
    """The program of each graph's state. Pass them to :func:`execute` for full results."""
    build, checked = hamiltonian_builder(hamiltonian, anisotropy), checked_angles(angles)
    programs = []
    for graph in graphs:
        if not isinstance(graph, Graph):
            raise InputError(f"Expected a qgt_core.Graph, not {type(graph).__name__}.")
        programs.append(build(graph).layered(checked))
    return programs


def stream_correlations(
    graphs: Iterable[Graph],
    angles: ArrayLike,
    hamiltonian: str = "ising",
    anisotropy: float = 0.5,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> Iterator[Result]:
    """:func:`measure_correlations`, one graph at a time, for results too large to hold."""
    programs = graph_programs(graphs, angles, hamiltonian, anisotropy)
    return stream(
        programs, Correlators(), backend=backend, shots=shots, seed=seed, precision=precision
    )


def measure_correlations(
    graphs: Iterable[Graph],
    angles: ArrayLike,
    hamiltonian: str = "ising",
    anisotropy: float = 0.5,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> list[Result]:
    """:func:`correlations` with standard errors and the method used, for each graph.

    Work goes through the current cache and executor, which change no value. Samples are cached
    only if they have a seed. A paid or remote backend gets the whole job at once, from here.
    """
    programs = graph_programs(graphs, angles, hamiltonian, anisotropy)
    return measure(
        programs, Correlators(), backend=backend, shots=shots, seed=seed, precision=precision
    )


@overload
def correlations(
    graph: Graph,
    angles: ArrayLike,
    hamiltonian: str = ...,
    anisotropy: float = ...,
    backend: Backend = ...,
    shots: int | None = ...,
    seed: int | None = ...,
    precision: str = ...,
) -> Array: ...


@overload
def correlations(
    graph: Iterable[Graph],
    angles: ArrayLike,
    hamiltonian: str = ...,
    anisotropy: float = ...,
    backend: Backend = ...,
    shots: int | None = ...,
    seed: int | None = ...,
    precision: str = ...,
) -> list[Array]: ...


def correlations(
    graph: Graph | Iterable[Graph],
    angles: ArrayLike,
    hamiltonian: str = "ising",
    anisotropy: float = 0.5,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> Array | list[Array]:
    """C[i, j, a, b] = <P_a(i) P_b(j)>, with P = X, Y, Z, for every pair of nodes.

    The state is the all-zero state after exp(-i theta_0 sum X), exp(-i t_1 H),
    exp(-i theta_1 sum X) and so on. C[i, i] is the identity.

    Args:
        graph: One graph, or several, which gives a list.
        angles: (theta_0, t_1, theta_1, ..., t_p, theta_p). Shape (heads, 2p + 1) adds a
            leading axis to the result.
        hamiltonian: "ising", "xy", "xxz" or a plugin's, with any options as "name:key=value".
        anisotropy: The weight of ZZ in "xxz".
        backend: A name, an instance, or None for the best installed exact local one.
        shots: Measurements for each setting, or None for exact values.
        seed: Makes sampling repeatable.
        precision: "double" or "single".

    Returns:
        An array of shape (n, n, 3, 3) for each graph.
    """
    graphs = graph if isinstance(graph, Iterable) else [graph]
    results = measure_correlations(
        graphs, angles, hamiltonian, anisotropy, backend, shots, seed, precision
    )
    return results[0].values if isinstance(graph, Graph) else [r.values for r in results]
