"""StateEvolver: the backend contract."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qgt_core.errors import CapabilityError
from qgt_core.graph import Array
from qgt_core.interfaces.observable import Observable
from qgt_core.program.programs import Program

REAL_TYPES: dict[str, type[np.floating[Any]]] = {"double": np.float64, "single": np.float32}


@dataclass(frozen=True)
class Capabilities:
    """What a backend can do, as plain data. Jobs are checked against it before any work.

    Attributes:
        steps: The kinds of step it runs, among "evolve", "gate", "reset" and "pulse".
        exact: It gives expectation values without shots.
        shots: It can sample.
        gradients: It implements ``vjp``. Otherwise core uses shift rules.
        noisy: Its values include noise, simulated or real.
        local: It runs on this machine.
        paid: Running it costs money.
        precisions: "double", "single" or both. The first serves when the other is asked for.
        devices: The values that its ``device`` option takes, if "cuda" is among them.
        max_qubits: The largest register, or None where only memory limits it.
        all_correlators: False if it sees only the symmetric part of each 3 x 3 block.
        approximate: Even without shots its values have an error, which ``Result.errors``
            estimates. Such a backend is never chosen implicitly.
    """

    steps: frozenset[str] = frozenset({"evolve", "gate", "reset"})
    exact: bool = True
    shots: bool = True
    gradients: bool = False
    noisy: bool = False
    local: bool = True
    paid: bool = False
    precisions: tuple[str, ...] = ("double",)
    devices: tuple[str, ...] = ("cpu",)
    max_qubits: int | None = None
    all_correlators: bool = True
    approximate: bool = False


class Cost(NamedTuple):
    """What one program costs: roughly how long it takes on one core, and its price."""

    seconds: float
    usd: float = 0.0


class Resources(NamedTuple):
    """What one program takes on a device. None stands for what is unknown or does not apply.

    Attributes:
        gates, two_qubit_gates: Those of the longest circuit, as it is submitted.
        source: Where the price and the limits come from, and their date.
        details: JSON-ready facts. ``faithful`` says whether a layout has just the graph's edges.
    """

    qubits: int
    gates: int | None
    two_qubit_gates: int | None
    tasks: int
    shots: int
    usd: float | None
    source: str = ""
    details: Mapping[str, Any] = {}


@dataclass
class Result:
    """One program's outcome.

    Attributes:
        values: Shape ``program.sweep_shape + observable.shape(n)``.
        method: How they were computed, such as "closed form".
        errors: Standard errors of sampled values, error estimates of approximate ones,
            otherwise None.
        details: JSON-ready facts about the run, such as Trotter steps or dropped shots.
        backend, precision: What ran it; filled in by :func:`qgt_core.execute`.
    """

    values: Array
    method: str
    errors: Array | None = None
    details: dict[str, Any] = field(default_factory=dict)
    backend: str = ""
    precision: str = ""


class StateEvolver(ABC):
    """A backend: a simulator, a closed form or a device. Only :meth:`run` is required.

    The unit of work is a batch, so that a backend can share work between programs and price a
    whole job before it starts. Options are keyword arguments of ``__init__``. Call backends
    through :func:`qgt_core.execute`, which validates first. Qubit 0 is the most significant.
    """

    capabilities = Capabilities()
    name = ""
    """The registered name; set by :func:`qgt_core.get_backend`."""
    cacheable: ClassVar[bool] = False
    """True promises that results depend only on this class's package and the instance's options."""
    light_cones = "never"
    """With "auto", core hands over a program's light cones if it is refused or costs more whole.
    With "always" it does so wherever they are smaller."""
    native_hamiltonian = "ising"
    """The Hamiltonian that a job is estimated for when none is named."""

    def cost(self, program: Program, observable: Observable, shots: int | None) -> Cost:
        """By default that of a state vector. It decides how a job is cut up, cached and spread."""
        n = program.n_qubits
        return Cost(1e-3 + (max(program.parameters.size, 1) * n << min(n, 40)) / 2**27)

    def resources(self, program: Program, observable: Observable, shots: int) -> Resources:
        """What an accepted program takes. Unlike :meth:`cost`, this may build its circuits."""
        tasks = len(program.rows) * len(observable.settings(program.n_qubits))
        usd = self.cost(program, observable, shots).usd
        known = usd or not self.capabilities.paid
        return Resources(program.n_qubits, None, None, tasks, tasks * shots, usd if known else None)

    def offline(self) -> "StateEvolver":
        """A copy that checks and prices from published figures, if this one would ask a service."""
        return self

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        """Raise CapabilityError unless this backend can run the job. Extend it as needed."""
        able, problem = self.capabilities, ""
        if shots is None and not able.exact:
            problem = "it only samples; give a number of shots"
        elif shots is not None and not able.shots:
            problem = "it does not sample; leave out shots"
        elif not program.needs <= able.steps:
            problem = f"it runs no {' or '.join(sorted(program.needs - able.steps))} steps"
        elif able.max_qubits is not None and program.n_qubits > able.max_qubits:
            problem = f"it holds at most {able.max_qubits} qubits"
        if problem:
            raise CapabilityError(f"Backend {self.name!r} cannot run {program}: {problem}.")

    @abstractmethod
    def run(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        """Measure ``observables[k]`` after ``programs[k]``, with ``shots`` for each setting."""

    def vjp(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        cotangents: Sequence[Array],
        *,
        precision: str,
    ) -> list[Array]:
        """For each program, the gradient of sum(cotangent * values) by its parameters.

        Optional. Raising NotImplementedError hands the job to core's shift rules.
        """
        raise NotImplementedError

    def walk_amplitudes(
        self,
        matrices: Sequence[Array],
        times: Array,
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        """What :func:`qgt_core.walks.walk_amplitudes` returns, for symmetric (n, n) matrices.

        Optional. Raising NotImplementedError has core run the walks as ordinary programs.
        """
        raise NotImplementedError
