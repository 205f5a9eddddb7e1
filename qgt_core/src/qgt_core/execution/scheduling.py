"""Cutting a long job into pieces that the cache keeps and an executor spreads."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from qgt_core.cache import Arrays, current_cache
from qgt_core.execution.backends import Backend, choose_backend, get_backend
from qgt_core.execution.canonical import canonical_job
from qgt_core.execution.jobs import check_arguments, execute, get_observable, is_quick
from qgt_core.execution.keys import job_key, piece_key
from qgt_core.execution.light_cones.splits import seconds
from qgt_core.executors import InProcess, current_executor, resumable_map
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import REAL_TYPES, Result
from qgt_core.plugins.events import Progress
from qgt_core.program.programs import Program
from qgt_core.runs.files import to_json
from qgt_core.runs.resources import require_memory

# A piece ends at whichever of these it reaches first.
_PIECE_PROGRAMS = 64
_PIECE_SECONDS = 1.0
_QUICK_PIECE_VALUES = 9 * 2**19


def _pieces(shares: Iterable[float]) -> list[slice]:
    """Runs of items whose shares add up to about 1. They depend on the job, not on the workers."""
    ends, spent = [0], 0.0
    for end, share in enumerate(shares, 1):
        if not spent:
            ends.append(end)
        ends[-1], spent = end, spent + share if spent + share < 1 else 0.0
    return list(map(slice, ends, ends[1:]))


def _shape(program: Program, observable: Observable) -> tuple[int, ...]:
    return program.sweep_shape + observable.shape(program.n_qubits)


def _run_piece(
    piece: tuple[Sequence[Program], int | None], observable: Observable, **options: Any
) -> Arrays:
    results = execute(piece[0], observable, seed=piece[1], **options)
    facts = [[r.method, r.details, r.backend, r.precision, r.errors is not None] for r in results]
    parts = [part.ravel() for r in results for part in (r.values, r.errors) if part is not None]
    return {
        "numbers": np.concatenate(parts, dtype=results[0].values.dtype),
        "facts": np.frombuffer(to_json(facts).encode(), np.uint8),
    }


def _unpack(
    arrays: Arrays, programs: Sequence[Program], observable: Observable
) -> Iterator[Result]:
    rest = arrays["numbers"]
    for program, facts in zip(programs, json.loads(arrays["facts"].tobytes()), strict=True):
        method, details, backend, precision, has_errors = facts
        shape = (1 + has_errors, *_shape(program, observable))
        parts, rest = rest[: math.prod(shape)].reshape(shape), rest[math.prod(shape) :]
        errors = parts[1, ...] if has_errors else None
        yield Result(parts[0, ...], method, errors, details, backend, precision)


def stream(
    programs: Sequence[Program],
    observable: Observable | str,
    *,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> Iterator[Result]:
    """:func:`measure`, one program at a time, for results too large to hold."""
    check_arguments(shots, seed, precision)
    backend = get_backend(backend) if isinstance(backend, str) else backend
    programs, observables = canonical_job(programs, [get_observable(observable)] * len(programs))
    if not programs:
        return
    observable, chosen = observables[0], choose_backend(backend, programs, observables, shots)
    able = chosen.capabilities
    options: dict[str, Any] = {"backend": chosen, "shots": shots, "precision": precision}
    with Progress("correlators", len(programs)) as progress:
        if all(is_quick(chosen, program, observable, shots) for program in programs):
            sizes = (math.prod(_shape(program, observable)) for program in programs)
            for piece in _pieces(size / _QUICK_PIECE_VALUES for size in sizes):
                yield from execute(programs[piece], observable, **options)
                progress.advance(piece.stop - piece.start)
            return
        whole = able.paid or not able.local  # A device prices and submits a job in one piece.
        times = (seconds(chosen, program, observable, shots) for program in programs)
        shares = (1 / _PIECE_PROGRAMS + time / _PIECE_SECONDS for time in times)
        pieces = [slice(0, len(programs))] if whole else _pieces(shares)
        random, seeds = bool(shots or able.noisy), [seed] * len(pieces)
        if seed is not None and random:
            seeds[1:] = np.random.default_rng(seed).integers(2**31, size=len(pieces) - 1).tolist()
        job = None
        if current_cache().folder is not None and (shots is None or seed is not None):
            job = job_key(chosen, observable, shots, precision, seed if random else None)
        keys = [job and piece_key(job, programs[p], p.start if shots else 0) for p in pieces]
        items = [(programs[piece], own) for piece, own in zip(pieces, seeds, strict=True)]
        run = partial(_run_piece, observable=observable, **options)
        executor = InProcess() if whole else current_executor()
        done = resumable_map(run, items, "correlators", keys, executor)
        for (own_programs, _), arrays in zip(items, done, strict=True):
            yield from _unpack(arrays, own_programs, observable)
            progress.advance(len(own_programs))


def measure(
    programs: Sequence[Program],
    observable: Observable | str,
    *,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> list[Result]:
    """:func:`execute` through the current cache and executor, which change no value.

    Samples are cached only if they have a seed. A paid or remote backend gets the whole job at
    once, from this process.
    """
    if (
        shots is None
        and current_cache().folder is None
        and isinstance(current_executor(), InProcess)
    ):
        return execute(programs, observable, backend=backend, seed=seed, precision=precision)
    check_arguments(shots, seed, precision)
    observable = get_observable(observable)
    backend = get_backend(backend) if isinstance(backend, str) else backend
    options: dict[str, Any] = {"backend": backend, "seed": seed, "precision": precision}
    if shots is None and programs:
        first = choose_backend(backend, programs[:1], [observable])
        if all(is_quick(first, program.canonical(), observable, None) for program in programs):
            return execute(programs, observable, **options)
    values = sum(math.prod(_shape(program, observable)) for program in programs)
    require_memory(
        values * np.dtype(REAL_TYPES[precision]).itemsize * (2 if shots else 1),
        f"The result for {len(programs):,} graph(s)",
        "Run fewer or smaller graphs at a time, or use single precision.",
    )
    return list(stream(programs, observable, shots=shots, **options))
