"""Which backend runs a job."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from qgt_core.errors import CapabilityError, PluginError, QgtWarning
from qgt_core.execution.canonical import canonical_job
from qgt_core.execution.light_cones.splits import needed_split
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import StateEvolver
from qgt_core.plugins.registry import registry, split_options
from qgt_core.program.programs import Program

Backend = str | StateEvolver | None
"""A backend's name, a configured instance, or None for the best exact local one."""


def get_backend(name: str, /, **options: Any) -> StateEvolver:
    """A configured backend: ``get_backend("cirq", noise=0.01)``."""
    backend = registry.create("backend", name, **options)
    if not isinstance(backend, StateEvolver):
        raise PluginError(f"The backend {name!r} is broken: it is no qgt_core.StateEvolver.")
    backend.name = split_options(name)[0]
    return backend


def _implicit_backends(device: str | None) -> Iterator[StateEvolver]:
    """Installed backends that are exact, noiseless, local and free, best first."""
    for name in dict.fromkeys(registry.ranked_backends()):
        try:
            backend = get_backend(name)
        except PluginError as error:
            warnings.warn(f"Trying another backend. {error}", QgtWarning, stacklevel=2)
            continue
        able = backend.capabilities
        if able.exact and able.local and not (able.paid or able.noisy or able.approximate):
            if device not in (None, "cpu") and str(device).partition(":")[0] in able.devices:
                yield get_backend(name, device=device)
            yield backend


def choose_backend(
    backend: Backend,
    programs: Sequence[Program] = (),
    observables: Sequence[Observable] = (),
    shots: int | None = None,
    *,
    device: str | None = None,
) -> StateEvolver:
    """The backend that will run this job, after checking that it can, whole or as light cones.

    With no backend named, one that can run the job on ``device``, such as "cuda:1", does so.
    """
    return backend_for(backend, *canonical_job(programs, observables), shots, device)


def backend_for(
    backend: Backend,
    programs: Sequence[Program],
    observables: Sequence[Observable],
    shots: int | None,
    device: str | None = None,
) -> StateEvolver:
    """:func:`choose_backend` for a job that is already canonical."""
    if backend is None:
        candidates = _implicit_backends(device)
    else:
        candidates = iter([get_backend(backend) if isinstance(backend, str) else backend])
    refusals = []
    for candidate in candidates:
        candidate.name = candidate.name or type(candidate).__name__
        try:
            for program, observable in zip(programs, observables, strict=True):
                needed_split(candidate, program, observable, shots)
        except CapabilityError as refusal:
            refusals.append(refusal)
        else:
            return candidate
    if refusals:
        raise refusals[0]
    raise PluginError('No exact local backend is installed. Run pip install "." in the qgt folder.')
