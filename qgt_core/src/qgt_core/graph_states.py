"""Correlators of graph states: the call that most users need."""

import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from qgt_core.cache import Arrays, content_key, current_cache, source_hash
from qgt_core.errors import InputError
from qgt_core.evolver import Result, StateEvolver
from qgt_core.execution import Backend, choose_backend, execute, get_backend
from qgt_core.executors import InProcess, current_executor, resumable_map
from qgt_core.graph import Array, Graph
from qgt_core.hooks import Progress
from qgt_core.observables import Correlators
from qgt_core.program import LayeredProgram, Program, checked_angles
from qgt_core.registry import registry
from qgt_core.resources import require_memory
from qgt_core.storage import to_json

_CHUNK_GRAPHS = 64
_CHUNK_AMPLITUDE_UPDATES = 2**27
_CHUNK_CLOSED_FORM_PAIRS = 2**19


def graph_programs(
    graphs: Iterable[Graph], angles: ArrayLike, hamiltonian: str = "ising", anisotropy: float = 0.5
) -> list[Program]:
    """The program of each graph's state. Pass them to :func:`execute` for full results."""
    build, checked = registry.load("hamiltonian", hamiltonian), checked_angles(angles)
    programs = []
    for graph in graphs:
        if not isinstance(graph, Graph):
            raise InputError(f"Expected a qgt_core.Graph, not {type(graph).__name__}.")
        programs.append(build(graph, anisotropy).layered(checked))
    return programs


def _stateless_depth(backend: StateEvolver, program: Program, shots: int | None) -> int | None:
    """The number of layers, if the backend can do without a whole state vector."""
    if backend.name != "fast" or shots is not None or not isinstance(program, LayeredProgram):
        return None
    return program.depth if program.hamiltonian.diagonal else None


def _closed_form(backend: StateEvolver, programs: Sequence[Program], shots: int | None) -> bool:
    """Whether the values come faster than a disk or a network could deliver them."""
    return _stateless_depth(backend, programs[0], shots) in (0, 1)


def _chunks(costs: Iterable[float]) -> list[slice]:
    """Runs of items that cost about 1 in all. They depend on the job alone, not on the workers."""
    ends, spent = [0], 0.0
    for end, cost in enumerate(costs, 1):
        if not spent:
            ends.append(end)
        ends[-1], spent = end, spent + cost if spent + cost < 1 else 0.0
    return list(map(slice, ends, ends[1:]))


def _simulation_cost(program: Program, graph: Graph, stateless_depth: int | None) -> float:
    """A rough share of a chunk. Light cones grow with degree and depth, not with the graph."""
    qubits = program.n_qubits
    if stateless_depth is not None:
        qubits = min(qubits, 2 + stateless_depth * int(graph.degrees.max()))
    updates = program.parameters.size * program.n_qubits << min(qubits, 40)
    return 1 / _CHUNK_GRAPHS + updates / _CHUNK_AMPLITUDE_UPDATES


def _setting(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    try:
        return to_json(value)
    except (TypeError, ValueError):
        return np.frombuffer(pickle.dumps(value), np.uint8)  # Only hashed, never loaded.


def _job_key(backend: StateEvolver, hamiltonian: str, *settings: Any) -> str | None:
    """A hash of the code and options behind a job, or None if they cannot be pinned down."""
    code = [type(backend), registry.load("hamiltonian", hamiltonian), execute]
    sources = [source_hash(part) for part in code]
    try:
        options = vars(backend) | {"capabilities": None}
        described = [
            {k: _setting(v) for k, v in part.items()}
            for part in (options, asdict(backend.capabilities))
        ]
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return None if None in sources else content_key(sources, described, hamiltonian, settings)


def _run_chunk(chunk: tuple[Sequence[Program], int | None], **options: Any) -> Arrays:
    results = execute(chunk[0], Correlators(), seed=chunk[1], **options)
    facts = [[r.method, r.details, r.backend, r.precision, r.errors is not None] for r in results]
    parts = [part.ravel() for r in results for part in (r.values, r.errors) if part is not None]
    return {
        "numbers": np.concatenate(parts, dtype=results[0].values.dtype),
        "facts": np.frombuffer(to_json(facts).encode(), np.uint8),
    }


def _unpack(arrays: Arrays, programs: Sequence[Program]) -> Iterator[Result]:
    rest = arrays["numbers"]
    for program, facts in zip(programs, json.loads(arrays["facts"].tobytes()), strict=True):
        method, details, backend, precision, sampled = facts
        size = (1 + sampled) * len(program.rows) * 9 * program.n_qubits**2
        parts = rest[:size].reshape(
            -1, *program.sweep_shape, *Correlators().shape(program.n_qubits)
        )
        rest = rest[size:]
        yield Result(parts[0], method, parts[1] if sampled else None, details, backend, precision)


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
    graphs = list(graphs)
    programs = graph_programs(graphs, angles, hamiltonian, anisotropy)
    backend = get_backend(backend) if isinstance(backend, str) else backend
    options: dict[str, Any] = {"shots": shots, "precision": precision}
    execute([], Correlators(), backend=backend, seed=seed, **options)  # Checks the arguments.
    if not programs:
        return
    chosen = choose_backend(backend, programs, [Correlators()] * len(programs), shots)
    able, options["backend"] = chosen.capabilities, chosen
    with Progress("correlators", len(programs)) as progress:
        if _closed_form(chosen, programs, shots):
            pairs = (len(p.rows) * p.n_qubits**2 / _CHUNK_CLOSED_FORM_PAIRS for p in programs)
            for chunk in _chunks(pairs):
                yield from execute(programs[chunk], Correlators(), **options)
                progress.advance(chunk.stop - chunk.start)
            return
        whole = able.paid or not able.local  # A device prices and submits a job in one piece.
        depth = _stateless_depth(chosen, programs[0], shots)
        costs = (_simulation_cost(p, g, depth) for p, g in zip(programs, graphs, strict=True))
        chunks = [slice(0, len(programs))] if whole else _chunks(costs)
        seeds = [seed] * len(chunks)
        if seed is not None and (shots or able.noisy):
            seeds[1:] = np.random.default_rng(seed).integers(2**31, size=len(chunks) - 1).tolist()
        job = None
        if current_cache().folder is not None and (shots is None or seed is not None):
            settings = (checked_angles(angles), anisotropy, shots, precision)
            job = _job_key(chosen, hamiltonian, *settings, seed if shots or able.noisy else None)
        keys = [job and content_key(job, graphs[c], c.start if shots else 0) for c in chunks]
        items = [(programs[chunk], own) for chunk, own in zip(chunks, seeds, strict=True)]
        executor = InProcess() if whole else current_executor()
        pieces = resumable_map(partial(_run_chunk, **options), items, "correlators", keys, executor)
        for (own_programs, _), arrays in zip(items, pieces, strict=True):
            yield from _unpack(arrays, own_programs)
            progress.advance(len(own_programs))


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
    graphs = list(graphs)
    programs = graph_programs(graphs, angles, hamiltonian, anisotropy)
    backend = get_backend(backend) if isinstance(backend, str) else backend
    plain = current_cache().folder is None and isinstance(current_executor(), InProcess)
    if (
        shots is None
        and programs
        and (plain or _closed_form(choose_backend(backend), programs, shots))
    ):
        return execute(programs, Correlators(), backend=backend, seed=seed, precision=precision)
    pairs = sum(len(program.rows) * program.n_qubits**2 for program in programs)
    require_memory(
        pairs * (36 if precision == "single" else 72) * (2 if shots else 1),
        f"The result for {len(graphs):,} graph(s)",
        "Run fewer or smaller graphs at a time, or use single precision.",
    )
    arguments = (angles, hamiltonian, anisotropy, backend, shots, seed, precision)
    return list(stream_correlations(graphs, *arguments))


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
        hamiltonian: "ising", "xy", "xxz" or a plugin's.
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
