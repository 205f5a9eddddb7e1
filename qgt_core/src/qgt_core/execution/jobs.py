"""Running programs: choose a backend, check the job against it, run, and record what ran."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from qgt_core.errors import InputError, PluginError
from qgt_core.execution.backends import Backend, backend_for
from qgt_core.execution.canonical import canonical_job
from qgt_core.execution.light_cones.workload import Workload, plan_workload
from qgt_core.graph import Array
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import REAL_TYPES, Result, StateEvolver
from qgt_core.plugins.registry import registry
from qgt_core.program.programs import Program
from qgt_core.runs.resources import require_memory
from qgt_core.shift_rules.rules import shift_derivatives

Observables = Observable | str | Sequence[Observable]
"""One observable for all programs, or its plugin's name, or one for each program."""

_BYTES_PER_SECOND = 1e9
_SMALL_BYTES = 2**16


class _Job(NamedTuple):
    """A checked job, with the shapes of its values and the precision that the backend will use."""

    backend: StateEvolver
    programs: list[Program]
    observables: list[Observable]
    shapes: list[tuple[int, ...]]
    precision: str


def check_arguments(shots: int | None, seed: int | None, precision: str) -> None:
    """Refuse a wrong number of shots, seed or precision."""
    if precision not in REAL_TYPES:
        raise InputError(f'precision must be "double" or "single", not {precision!r}.')
    for name, value, least in (("shots", shots, 1), ("seed", seed, 0)):
        if value is not None and (not isinstance(value, int | np.integer) or value < least):
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def get_observable(observable: Observable | str) -> Observable:
    """The observable itself, or the one named ``name`` or ``name:key=value``."""
    return registry.create("observable", observable) if isinstance(observable, str) else observable


def is_quick(
    backend: StateEvolver, program: Program, observable: Observable, shots: int | None
) -> bool:
    """Whether the values come faster than a disk or a network could deliver them."""
    size = 8 * len(program.rows) * math.prod(observable.shape(program.n_qubits))
    return (
        shots is None and backend.cost(program, observable, None).seconds < size / _BYTES_PER_SECOND
    )


def _shapes(
    programs: Sequence[Program], observables: Sequence[Observable]
) -> list[tuple[int, ...]]:
    pairs = zip(programs, observables, strict=True)
    return [program.sweep_shape + o.shape(program.n_qubits) for program, o in pairs]


def _run(
    backend: StateEvolver,
    programs: Sequence[Program],
    observables: Sequence[Observable],
    shots: int | None,
    seed: int | None,
    precision: str,
    shapes: list[tuple[int, ...]],
) -> list[Result]:
    results = backend.run(programs, observables, shots=shots, seed=seed, precision=precision)
    if [result.values.shape for result in results] != shapes:
        raise PluginError(f"Backend {backend.name!r} returned values of the wrong shape.")
    return results


def _prepare(
    programs: Sequence[Program],
    observables: Observables,
    backend: Backend,
    shots: int | None,
    seed: int | None,
    precision: str,
) -> _Job:
    check_arguments(shots, seed, precision)
    if isinstance(observables, Observable | str):
        observables = [get_observable(observables)] * len(programs)
    if len(observables) != len(programs):
        raise InputError(f"Got {len(observables)} observables for {len(programs)} programs.")
    programs, observables = canonical_job(programs, observables)
    shapes = _shapes(programs, observables)
    chosen = backend_for(backend, programs, observables, shots)
    offered = chosen.capabilities.precisions
    used = precision if precision in offered else offered[0]
    return _Job(chosen, programs, observables, shapes, used)


def execute(
    programs: Sequence[Program],
    observables: Observables,
    *,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> list[Result]:
    """Run each program and measure its observable, or one observable for all.

    ``shots`` counts measurements for each setting; None asks for exact values.
    """
    chosen, programs, observables, shapes, used = _prepare(
        programs, observables, backend, shots, seed, precision
    )
    if not programs:
        return []
    sizes = [math.prod(shape) for shape in shapes]
    need = sum(sizes) * (8 if used == "double" else 4) * (2 if shots else 1)
    largest = programs[sizes.index(max(sizes))]
    small = need < _SMALL_BYTES
    if not small:
        require_memory(
            need,
            f"The result for {largest}" + (f" and {len(sizes) - 1:,} more" if sizes[1:] else ""),
            "Run fewer or smaller graphs at a time, or use single precision.",
        )
    if chosen.light_cones == "never":
        results = _run(chosen, programs, observables, shots, seed, used, shapes)
    else:
        workload = plan_workload(chosen, programs, observables, shots)
        job = workload.programs, workload.observables
        results = list(workload.results(_run(chosen, *job, shots, seed, used, _shapes(*job))))
    # A pass over the values would double a closed form's time, and bounded angles keep it finite.
    if small or not is_quick(chosen, largest, observables[sizes.index(max(sizes))], shots):
        for program, result in zip(programs, results, strict=True):
            if not np.isfinite(result.values).all():
                raise InputError(f"The values of {program} overflowed. Rescale its coefficients.")
    for result in results:
        result.backend, result.precision = chosen.name, used
        result.values = result.values.astype(REAL_TYPES[precision], copy=False)
    return results


def gradients(
    programs: Sequence[Program],
    observables: Observables,
    cotangents: Sequence[Array],
    *,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> list[Array]:
    """For each program, the gradient of sum(cotangent * values), shaped like its parameters.

    Exact jobs use the backend's own method where it has one; all others use shift rules.
    """
    chosen, programs, observables, shapes, used = _prepare(
        programs, observables, backend, shots, seed, precision
    )
    cotangents = [np.asarray(cotangent) for cotangent in cotangents]
    if (given := [cotangent.shape for cotangent in cotangents]) != shapes:
        raise InputError(f"cotangents must have the shapes {shapes}, not {given}.")
    if not programs:
        return []
    if shots is None and chosen.capabilities.gradients:
        with suppress(NotImplementedError):
            if chosen.light_cones == "never":
                return chosen.vjp(programs, observables, cotangents, precision=used)
            workload = plan_workload(chosen, programs, observables, None)
            return _own_gradients(chosen, workload, cotangents, used)
    workload = plan_workload(chosen, programs, observables, shots)
    job = workload.programs, workload.observables, workload.cones
    values, jacobians = shift_derivatives(chosen, *job, shots=shots, seed=seed, precision=used)
    totals = [np.zeros(program.rows.shape) for program in programs]
    for k, source, cotangent in workload.pull_back(cotangents, values):
        totals[k] += (jacobians[source] @ cotangent.reshape(len(totals[k]), -1, 1))[..., 0]
    return [total.reshape(p.parameters.shape) for total, p in zip(totals, programs, strict=True)]


def _own_gradients(
    backend: StateEvolver, workload: Workload, cotangents: Sequence[Array], precision: str
) -> list[Array]:
    """Gradients by the backend's own method. Products of cones need the cones' values first."""

    def job(sources: Sequence[int]) -> tuple[list[Program], list[Observable]]:
        return [workload.programs[s] for s in sources], [workload.observables[s] for s in sources]

    cones = sorted(workload.cones)
    results = backend.run(*job(cones), shots=None, seed=None, precision=precision) if cones else []
    values = {cone: result.values for cone, result in zip(cones, results, strict=True)}
    owners, sources, weights = zip(*workload.pull_back(cotangents, values), strict=True)
    totals: list[Any] = [0.0] * len(cotangents)
    for k, part in zip(
        owners, backend.vjp(*job(sources), weights, precision=precision), strict=True
    ):
        totals[k] = totals[k] + part
    return totals
