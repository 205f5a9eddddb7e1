"""What a job would take on a device, worked out without running it or going online."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from numpy.typing import ArrayLike

from qgt_core.errors import CapabilityError, InputError, QgtWarning, TooLargeError
from qgt_core.execution.backends import get_backend
from qgt_core.execution.jobs import check_arguments
from qgt_core.execution.light_cones.splits import needed_split
from qgt_core.execution.light_cones.workload import plan_workload
from qgt_core.graph import Graph
from qgt_core.interfaces.state_evolver import Resources, StateEvolver
from qgt_core.plugins.events import Progress
from qgt_core.plugins.registry import registry
from qgt_core.program.correlators import Correlators
from qgt_core.program.hamiltonians import hamiltonian_builder
from qgt_core.program.programs import Program, checked_angles


@dataclass(frozen=True)
class Estimate:
    """What measuring all correlators of some graphs takes.

    Attributes:
        total: The qubits and gates of the largest circuit, and the tasks, shots and USD of all.
        light_cones: How many distinct light cones are run.
        graphs: For each graph, its ``method``: "whole", "light cones" or "refused". Then the
            ``problem`` if refused, or else ``qubits``, ``gates`` and what the backend adds.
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


def estimate_correlations(
    graphs: Iterable[Graph],
    angles: ArrayLike,
    hamiltonian: str | None = None,
    anisotropy: float = 0.5,
    *,
    backend: StateEvolver | str,
    shots: int,
) -> Estimate:
    """What :func:`measure_correlations` would submit. Graphs that it would refuse are left out.

    The Hamiltonian is by default the one that suits the backend.
    """
    check_arguments(shots, None, "double")
    device = (get_backend(backend) if isinstance(backend, str) else backend).offline()
    build = hamiltonian_builder(hamiltonian or device.native_hamiltonian, anisotropy)
    graphs, checked, observable = list(graphs), checked_angles(angles), Correlators()
    rows: list[dict[str, Any]] = [{"name": graph.name, "nodes": graph.n} for graph in graphs]
    accepted: list[tuple[dict[str, Any], Program]] = []
    with warnings.catch_warnings(), Progress("estimate", len(graphs)) as progress:
        warnings.simplefilter("ignore", QgtWarning)  # The rows say the same, for each graph.
        for row, graph in zip(rows, graphs, strict=True):
            try:
                program = build(graph).layered(checked).canonical()
                needed_split(device, program, observable, shots)
            except (CapabilityError, TooLargeError) as refusal:
                row |= {"method": "refused", "problem": str(refusal)}
            else:
                accepted.append((row, program))
            progress.advance()
        programs = [program for _, program in accepted]
        workload = plan_workload(device, programs, [observable] * len(programs), shots)
        job = zip(workload.programs, workload.observables, strict=True)
        parts = [device.resources(program, own, shots) for program, own in job]
    for (row, _), split, sources in zip(accepted, workload.splits, workload.sources, strict=True):
        own = _total([parts[source] for source in sources])
        row["method"] = "light cones" if split else "whole"
        row |= {"qubits": own.qubits, "gates": own.gates, **parts[sources[0]].details}
    return Estimate(_total(parts), len(workload.cones), rows)
