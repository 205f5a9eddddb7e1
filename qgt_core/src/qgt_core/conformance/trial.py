"""Running one check's jobs on a backend, and judging them by what its capabilities allow."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from qgt_core.conformance.reference import expected
from qgt_core.errors import CapabilityError
from qgt_core.execution.graph_states import graph_programs
from qgt_core.execution.jobs import execute
from qgt_core.graph import Array, Graph
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import Result, StateEvolver
from qgt_core.plugins.registry import registry
from qgt_core.program.correlators import Correlators
from qgt_core.program.observables import Expectation
from qgt_core.program.programs import Program

TOLERANCE = 1e-5
FALSE_ALARM = 1e-7
"""The chance that a correct sampler fails one comparison."""


class NotApplicable(Exception):
    """The check asks for something that the backend does not claim."""


def sampling_bound(shots: int, count: int) -> float:
    """Hoeffding's bound on the worst of ``count`` means of ``shots`` outcomes in [-1, 1]."""
    return math.sqrt(2 * math.log(2 * count / FALSE_ALARM) / shots)


def require(condition: object, problem: str) -> None:
    """Fail the check unless the condition holds."""
    if not condition:
        raise AssertionError(problem)


class Trial:
    """A backend under one check. Values are exact if it offers that, and otherwise sampled."""

    def __init__(self, backend: StateEvolver, shots: int) -> None:
        self.backend, self.able, self.shots = backend, backend.capabilities, shots
        self.usual_shots = None if self.able.exact else shots
        self.closest = (-1.0, "")
        """The comparison that used most of its bound."""

    def needs(self, claimed: object, what: str) -> None:
        """Skip the check unless the backend claims this."""
        if not claimed:
            raise NotApplicable(f"needs {what}")

    def accepts(self, program: Program, observable: Observable) -> bool:
        """Whether to run the job. A backend with gates must run all that its steps cover."""
        limit = self.able.max_qubits or math.inf
        if not program.needs <= self.able.steps or program.without_resets().n_qubits > limit:
            return False
        if "gate" not in self.able.steps:
            try:
                self.backend.check(program, observable, self.usual_shots)
            except CapabilityError:
                return False
        return True

    def graph_states(self, graph: Graph, angles: ArrayLike) -> dict[str, Program]:
        """The graph's state under each Hamiltonian that the backend is to run."""
        names = ["ising", "xy", "xxz"]
        if "gate" not in self.able.steps and "pulse" in self.able.steps:
            names = registry.names("hamiltonian")  # An analog device brings its own.
        programs = {name: graph_programs([graph], angles, name)[0] for name in names}
        kept = {name: p for name, p in programs.items() if self.accepts(p, Correlators())}
        self.needs(kept, "a graph state that the backend runs")
        return kept

    def run(
        self,
        programs: Sequence[Program],
        observable: Observable,
        *,
        sampled: bool = False,
        seed: int = 0,
        precision: str = "double",
    ) -> list[Result]:
        for program in programs:
            self.needs(
                self.accepts(program, observable), f"{', '.join(sorted(program.needs))} steps"
            )
        shots = self.shots if sampled else self.usual_shots
        return execute(
            programs, observable, backend=self.backend, shots=shots, seed=seed, precision=precision
        )

    def visible(self, values: Array, observable: Observable) -> Array:
        """The part of the values that the backend claims to measure."""
        if isinstance(observable, Correlators) and not self.able.all_correlators:
            return (values + values.swapaxes(-1, -2)) / 2
        return values

    def bound(
        self, result: Result, observable: Observable, *, sampled: bool = False
    ) -> Array | float:
        """How far values may lie from the truth. An approximate backend states that itself."""
        scale = observable.operator.norm_bound if isinstance(observable, Expectation) else 1.0
        if self.able.approximate and not sampled and self.able.exact:
            stated = result.errors
            if (
                stated is None
                or stated.shape != result.values.shape
                or not np.isfinite(stated).all()
            ):
                raise AssertionError("each approximate value needs a finite error estimate")
            return stated + TOLERANCE * scale
        if self.able.exact and not sampled:
            return TOLERANCE * scale
        # An off-diagonal entry of a symmetric block combines three settings.
        spread = 1.0 if self.able.all_correlators else math.sqrt(1.5)
        noise = spread * sampling_bound(self.shots, result.values.size)
        bias = 0.1 / math.sqrt(self.shots) + np.max(result.details.get("pulse_error", 0.0))
        return float(scale * (noise + bias))

    def close(self, what: str, got: Array, wanted: ArrayLike, bounds: Array | float) -> None:
        """Fail the check unless every entry is within the bound."""
        wanted = np.asarray(wanted)
        require(got.shape == wanted.shape, f"{what}: shape {got.shape}, expected {wanted.shape}")
        gaps = np.nan_to_num(np.abs(got - wanted), nan=np.inf)
        at = tuple(map(int, np.unravel_index(np.argmax(gaps / bounds), gaps.shape)))
        bound = float(np.broadcast_to(bounds, gaps.shape)[at])
        require(
            gaps[at] <= bound,
            f"{what}: entry {list(at)} is {got[at]:.6g}, expected {wanted[at]:.6g} +- {bound:.1g}",
        )
        self.closest = max(
            self.closest, (gaps[at] / bound, f"off by {gaps[at]:.1e} <= {bound:.1e}")
        )

    def agrees(
        self,
        what: str,
        program: Program,
        observable: Observable,
        wanted: ArrayLike | None = None,
        *,
        sampled: bool = False,
        precision: str = "double",
    ) -> Result:
        """Compare a job with ``wanted``, or else with explicit matrices."""
        self.needs(not self.able.noisy, "a backend without noise")
        (result,) = self.run([program], observable, sampled=sampled, precision=precision)
        truth = expected(program, observable) if wanted is None else np.asarray(wanted)
        bound = self.bound(result, observable, sampled=sampled)
        self.close(what, result.values, self.visible(truth, observable), bound)
        return result
