"""Running programs: choose a backend, check the job against it, run, and record what ran."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from qgt_core.errors import CapabilityError, InputError, PluginError, QgtWarning
from qgt_core.evolver import REAL_TYPES, Result, StateEvolver
from qgt_core.graph import Array
from qgt_core.observables import Observable
from qgt_core.program import Program
from qgt_core.registry import registry
from qgt_core.resources import require_memory

Backend = str | StateEvolver | None
"""A backend's name, a configured instance, or None for the best exact local one."""

_PREFERRED = ("fast", "numpy")


def get_backend(name: str, /, **options: Any) -> StateEvolver:
    """A configured backend: ``get_backend("cirq", noise=0.01)``."""
    backend = registry.create("backend", name, **options)
    if not isinstance(backend, StateEvolver):
        raise PluginError(f"The backend {name!r} is broken: it is no qgt_core.StateEvolver.")
    backend.name = name
    return backend


def _implicit_backends() -> Iterator[StateEvolver]:
    """Installed backends that are exact, noiseless, local and free, best first."""
    installed = registry.names("backend")
    for name in dict.fromkeys([*(best for best in _PREFERRED if best in installed), *installed]):
        try:
            backend = get_backend(name)
        except PluginError as error:
            warnings.warn(f"Trying another backend. {error}", QgtWarning, stacklevel=2)
            continue
        able = backend.capabilities
        if able.exact and able.local and not able.paid and not able.noisy:
            yield backend


def choose_backend(
    backend: Backend,
    programs: Sequence[Program] = (),
    observables: Sequence[Observable] = (),
    shots: int | None = None,
) -> StateEvolver:
    """The backend that will run this job, after checking that it can."""
    if backend is None:
        candidates = _implicit_backends()
    else:
        candidates = iter([get_backend(backend) if isinstance(backend, str) else backend])
    refusals = []
    for candidate in candidates:
        candidate.name = candidate.name or type(candidate).__name__
        try:
            for program, observable in zip(programs, observables, strict=True):
                candidate.check(program, observable, shots)
        except CapabilityError as refusal:
            refusals.append(refusal)
        else:
            return candidate
    if refusals:
        raise refusals[0]
    raise PluginError('No exact local backend is installed. Run pip install "." in the qgt folder.')


def _prepare(
    programs: Sequence[Program],
    observables: Observable | Sequence[Observable],
    backend: Backend,
    shots: int | None,
    seed: int | None,
    precision: str,
) -> tuple[StateEvolver, Sequence[Observable], list[tuple[int, ...]], str]:
    """Validate a job. Returns its backend, observables, value shapes and actual precision."""
    if precision not in REAL_TYPES:
        raise InputError(f'precision must be "double" or "single", not {precision!r}.')
    for name, value, least in (("shots", shots, 1), ("seed", seed, 0)):
        if value is not None and (not isinstance(value, int | np.integer) or value < least):
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if isinstance(observables, Observable):
        observables = [observables] * len(programs)
    if len(observables) != len(programs):
        raise InputError(f"Got {len(observables)} observables for {len(programs)} programs.")
    pairs = zip(programs, observables, strict=True)
    shapes = [program.sweep_shape + o.shape(program.n_qubits) for program, o in pairs]
    chosen = choose_backend(backend, programs, observables, shots)
    offered = chosen.capabilities.precisions
    return chosen, observables, shapes, precision if precision in offered else offered[0]


def execute(
    programs: Sequence[Program],
    observables: Observable | Sequence[Observable],
    *,
    backend: Backend = None,
    shots: int | None = None,
    seed: int | None = None,
    precision: str = "double",
) -> list[Result]:
    """Run each program and measure its observable, or one observable for all.

    ``shots`` counts measurements for each setting; None asks for exact values.
    """
    chosen, observables, shapes, used = _prepare(
        programs, observables, backend, shots, seed, precision
    )
    if not programs:
        return []
    sizes = [math.prod(shape) for shape in shapes]
    need = sum(sizes) * (8 if used == "double" else 4) * (2 if shots else 1)
    largest = programs[sizes.index(max(sizes))]
    require_memory(
        need,
        f"The result for {largest}" + (f" and {len(sizes) - 1:,} more" if sizes[1:] else ""),
        "Run fewer or smaller graphs at a time, or use single precision.",
    )
    results = chosen.run(programs, observables, shots=shots, seed=seed, precision=used)
    if [result.values.shape for result in results] != shapes:
        raise PluginError(f"Backend {chosen.name!r} returned values of the wrong shape.")
    for result in results:
        result.backend, result.precision = chosen.name, used
        result.values = result.values.astype(REAL_TYPES[precision], copy=False)
    return results


def gradients(
    programs: Sequence[Program],
    observables: Observable | Sequence[Observable],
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
    chosen, observables, shapes, used = _prepare(
        programs, observables, backend, shots, seed, precision
    )
    cotangents = [np.asarray(cotangent) for cotangent in cotangents]
    if (given := [cotangent.shape for cotangent in cotangents]) != shapes:
        raise InputError(f"cotangents must have the shapes {shapes}, not {given}.")
    if not programs:
        return []
    if shots is None and chosen.capabilities.gradients:
        with suppress(NotImplementedError):
            return chosen.vjp(programs, observables, cotangents, precision=used)
    from qgt_core.shift_rules import shift_gradients

    return shift_gradients(
        chosen, programs, observables, cotangents, shots=shots, seed=seed, precision=used
    )
