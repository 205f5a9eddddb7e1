"""What a job would take on a device, worked out without running it or going online."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Any

from numpy.typing import ArrayLike

from qgt_core.errors import CapabilityError, InputError, QgtWarning, TooLargeError
from qgt_core.execution.backends import get_backend
from qgt_core.execution.canonical import canonical_job
from qgt_core.execution.jobs import check_arguments, get_observable
from qgt_core.execution.light_cones.splits import needed_split, optional_split
from qgt_core.execution.light_cones.workload import plan_workload
from qgt_core.graph import Graph
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import Resources, StateEvolver
from qgt_core.plugins.events import Progress
from qgt_core.plugins.registry import registry
from qgt_core.program.correlators import Correlators
from qgt_core.program.hamiltonians import hamiltonian_builder
from qgt_core.program.programs import Program, checked_angles


@dataclass(frozen=True)
class Estimate:
    """What a job takes. Graphs that would be refused are left out of the total.

    Attributes:
        total: The qubits and gates of the largest circuit, and the tasks, shots and USD of all.
        light_cones: How many distinct light cones are run.
        graphs: For each graph or program, its ``method``: "whole", "light cones" or "refused".
            Then the ``problem``, or else ``qubits``, ``gates`` and what the backend adds.
    """

    total: Resources
    light_cones: int
    graphs: list[dict[str, Any]]


def device_names() -> dict[str, str]:
    """The devices that installed backends know offline, each with its backend's name.

    A device is the name of an entry point in ``qgt.devices`` that has its backend's target.
    """
    backends = {plugin.target: plugin.name for plugin in registry.plugins("backend")}
    points = sorted(metadata.entry_points(group="qgt.devices"), key=lambda point: point.name)
    return {point.name: backends[point.value] for point in points if point.value in backends}


def get_device(name: str, /, **options: Any) -> StateEvolver:
    """The backend for a named device, such as ``get_device("garnet", budget=100)``."""
    known = device_names()
    if name.lower() not in known:
        raise InputError(
            f"No device is named {name!r}. Known devices: {', '.join(known) or 'none'}. "
            'pip install ".[braket]" adds those on AWS.'
        )
    return get_backend(known[name.lower()], **(options | {"device": name.lower()}))


def _total(parts: list[Resources]) -> Resources:
    def joined(join: Callable[[list[Any]], Any], key: str) -> Any:
        values = [getattr(part, key) for part in parts]
        return None if None in values else join(values or [0])

    largest = (joined(max, key) for key in ("qubits", "gates", "two_qubit_gates"))
    usd = joined(lambda prices: round(math.fsum(prices), 2), "usd")
    source = parts[0].source if parts else ""
    return Resources(*largest, joined(sum, "tasks"), joined(sum, "shots"), usd, source)  # type: ignore[call-arg]


def estimate_groups(
    groups: Sequence[Callable[[], Sequence[Program]]],
    observable: Observable,
    backend: StateEvolver | str,
    shots: int,
) -> Estimate:
    """The estimate for groups of programs, each built on demand. A group's programs are alike."""
    check_arguments(shots, None, "double")
    device = (get_backend(backend) if isinstance(backend, str) else backend).offline()
    rows: list[dict[str, Any]] = []
    accepted: list[tuple[dict[str, Any], Program, int]] = []
    with warnings.catch_warnings(), Progress("estimate", len(groups)) as progress:
        warnings.simplefilter("ignore", QgtWarning)  # The rows say the same, for each graph.
        for build in groups:
            rows.append(row := dict[str, Any]())
            try:
                programs, (observable,) = canonical_job(build(), [observable])
                job = (device, programs[0], observable, shots)
                if not needed_split(*job) and programs[1:] and not optional_split(*job):
                    accepted.append((row, programs[0], len(programs)))  # One stands for all.
                else:
                    accepted += [(row, program, 1) for program in programs]
            except (CapabilityError, TooLargeError) as refusal:
                row |= {"method": "refused", "problem": str(refusal)}
            progress.advance()
        programs = [program for _, program, _ in accepted]
        workload = plan_workload(device, programs, [observable] * len(programs), shots)
        both = zip(workload.programs, workload.observables, strict=True)
        parts = [device.resources(program, own, shots) for program, own in both]
    repeated = []
    for (row, _, count), split, sources in zip(
        accepted, workload.splits, workload.sources, strict=True
    ):
        own = _total([parts[source] for source in sources])
        repeated += [parts[sources[0]]] * (count - 1)
        row["method"] = "light cones" if split else "whole"
        row |= {"qubits": own.qubits, "gates": own.gates, **parts[sources[0]].details}
    return Estimate(_total(parts + repeated), len(workload.cones), rows)


def estimate(
    programs: Sequence[Program],
    observable: Observable | str,
    *,
    backend: StateEvolver | str,
    shots: int,
) -> Estimate:
    """What :func:`execute` would submit."""
    groups = [[program].copy for program in programs]
    return estimate_groups(groups, get_observable(observable), backend, shots)


def estimate_correlations(
    graphs: Iterable[Graph],
    angles: ArrayLike,
    hamiltonian: str | None = None,
    anisotropy: float = 0.5,
    *,
    backend: StateEvolver | str,
    shots: int,
) -> Estimate:
    """What :func:`correlations` would submit; by default, for the backend's native Hamiltonian."""
    device = get_backend(backend) if isinstance(backend, str) else backend
    build = hamiltonian_builder(hamiltonian or device.native_hamiltonian, anisotropy)
    checked = checked_angles(angles)

    def programs(graph: Graph) -> list[Program]:
        return [build(graph).layered(checked)]

    return estimate_groups([partial(programs, g) for g in graphs], Correlators(), device, shots)
