"""The base class of backends that run gates. It leaves a subclass only the simulation itself."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from qgt_core.errors import CapabilityError, InputError, PluginError
from qgt_core.gate_evolver.lowering import DEFAULT_TOLERANCE, Lowering, Tally, checked_tolerance
from qgt_core.gate_evolver.sampling import require_shot_memory, sample_state
from qgt_core.graph import Array
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import Cost, Resources, Result, StateEvolver
from qgt_core.operations import Circuit
from qgt_core.program.observables import Expectation
from qgt_core.program.programs import Program
from qgt_core.runs.resources import require_memory

_Row = tuple[Array, Array | None]

# Rough figures for a simulator that is driven from Python, and for a task in a device's queue.
_SECONDS_PER_CIRCUIT, _SECONDS_PER_AMPLITUDE, _SECONDS_PER_TASK = 1e-3, 2e-8, 1.0


def checked_noise(noise: float) -> float:
    """The ``noise`` option: the chance of an X, Y or Z error on each qubit that a gate touches."""
    if not isinstance(noise, int | float) or not 0 <= noise <= 0.75:
        raise InputError(f"noise must be a probability from 0 to 0.75, not {noise!r}.")
    return float(noise)


def _details(circuit: Circuit) -> dict[str, Any]:
    return {"gates": len(circuit.gates), **circuit.details}


def _result(
    program: Program, rows: Sequence[_Row], details: Sequence[dict[str, Any]], method: str
) -> Result:
    """One result from a sweep's rows. It describes the longest circuit and the worst error."""
    values, errors = zip(*rows, strict=True)
    shape = program.sweep_shape + values[0].shape
    summary = max(details, key=lambda row: row["gates"])
    if "trotter" in summary:
        summary["error_bound"] = max(row["error_bound"] for row in details)
        method += ", product formula"
    spread = None if errors[0] is None else np.reshape(errors, shape)
    return Result(np.reshape(values, shape), method, spread, summary)


class GateEvolver(StateEvolver):
    """A backend made from :meth:`state`, from :meth:`sample` or :meth:`sample_batch`, or both.

    Lowering, resets, sweeps, observables, errors, gradients and light cones come from core.

    Args:
        tolerance: The largest error that a product formula may cause in a value. The default
            is 1e-5, or with shots a tenth of the standard error, 0.1 / sqrt(shots).
        light_cones: When to run a program as its light cones: "auto" if it is too large, slower
            or dearer whole; or "always", or "never".
    """

    tolerance: float | None = None
    light_cones = "auto"
    state_copies = 4
    """How many complex128 states the simulator holds at once, for the memory check."""

    def __init__(self, tolerance: float | None = None, light_cones: str | None = None) -> None:
        if light_cones not in (None, "auto", "always", "never"):
            raise InputError(f"light_cones must be auto, always or never, not {light_cones!r}.")
        self.light_cones = light_cones or self.light_cones
        self.tolerance = None if tolerance is None else checked_tolerance(tolerance)

    def __init_subclass__(cls) -> None:
        if cls.capabilities is StateEvolver.capabilities and cls._has("sample", "sample_batch"):
            cls.capabilities = replace(cls.capabilities, exact=cls._has("state"))

    @classmethod
    def _has(cls, *methods: str) -> bool:
        return any(getattr(cls, name) is not getattr(GateEvolver, name) for name in methods)

    def state(self, circuit: Circuit) -> Array:
        """The final state, of shape (2**n,), or its density matrix, of shape (2**n, 2**n)."""
        raise PluginError(f"Backend {self.name!r} must define state, sample or sample_batch.")

    def sample(self, circuit: Circuit, shots: int, seed: int) -> Array:
        """The (shots, n) bits from measuring every qubit in Z after the circuit."""
        raise NotImplementedError

    def sample_batch(
        self, circuits: Sequence[Circuit], shots: int, seed: int | None
    ) -> Iterable[Array]:
        """:meth:`sample` for every circuit of a job, in one call: the place to price it.

        A circuit may come back with fewer shots than were asked for, but not with none.
        """
        seeds = np.random.default_rng(seed).integers(2**31, size=len(circuits)).tolist()
        return (self.sample(c, shots, s) for c, s in zip(circuits, seeds, strict=True))

    def native(self, circuit: Circuit) -> Any:
        """The circuit as an object of the backend's SDK. Optional."""
        raise CapabilityError(f"Backend {self.name!r} has no native form of a circuit.")

    def draw(self, native: Any) -> str:
        """A native circuit as text."""
        return str(native)

    @property
    def uses_sampler(self) -> bool:
        """Whether shots come from :meth:`sample_batch`. If not, core draws them from the state."""
        return self._has("sample", "sample_batch")

    def memory(self, n_qubits: int, shots: int | None) -> int:
        """The bytes of this machine's memory that one circuit needs."""
        if not self.capabilities.local:
            return 0
        return 16 * self.state_copies << n_qubits * (2 if self.capabilities.noisy else 1)

    def lowering(
        self, program: Program, observable: Observable | None = None, shots: int | None = None
    ) -> Lowering:
        """The lowering that meets this backend's tolerance on the observable's values."""
        default = max(DEFAULT_TOLERANCE, 0.1 / math.sqrt(shots or math.inf))
        measured = observable.operator if isinstance(observable, Expectation) else observable
        norm = getattr(measured, "norm_bound", 1.0)
        return Lowering(program, self.tolerance or default, max(norm, 1.0))

    def for_gradients(self) -> Self:
        """A copy with a thousandth of the tolerance: derivatives magnify a formula's error."""
        finer = copy.copy(self)
        finer.tolerance = (self.tolerance or DEFAULT_TOLERANCE) / 1000
        return finer

    def native_circuits(self, program: Program) -> list[Any]:
        """The SDK's own circuit for each row of the program's parameters, without measurements."""
        lowering = self.lowering(program)
        return [self.native(lowering.circuit(row)) for row in program.rows]

    def cost(self, program: Program, observable: Observable, shots: int | None) -> Cost:
        n, rows, able = program.n_qubits, len(program.rows), self.capabilities
        if able.paid or not able.local:
            return Cost(_SECONDS_PER_TASK * rows * len(observable.settings(n)))
        amplitudes = 2 ** min(n * (2 if able.noisy else 1), 100)
        return Cost(rows * (_SECONDS_PER_CIRCUIT + _SECONDS_PER_AMPLITUDE * n * amplitudes))

    def submitted_gates(self, tally: Tally, n_qubits: int) -> Tally:
        """The gates that are sent in place of these, if the backend rewrites them."""
        return tally

    def resources(self, program: Program, observable: Observable, shots: int) -> Resources:
        lowering = self.lowering(program, observable, shots)
        most_turns = min(observable.settings(program.n_qubits), key=lambda axes: axes.count("Z"))
        turns = Circuit(lowering.n_qubits, []).measured_in(most_turns).gates
        tally = [*lowering.tally(), *((turn, 1) for turn in turns)]
        tally = [*self.submitted_gates(tally, lowering.n_qubits)]
        return (
            super()
            .resources(program, observable, shots)
            ._replace(
                qubits=lowering.n_qubits,
                gates=sum(count for _, count in tally),
                two_qubit_gates=sum(c for g, c in tally if len(g.qubits) + len(g.controls) > 1),
            )
        )

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        super().check(program, observable, shots)
        n, limit = program.without_resets().n_qubits, self.capabilities.max_qubits
        if limit is not None and n > limit:
            raise CapabilityError(
                f"Backend {self.name!r} cannot run {program}: with one more for each reset it "
                f"needs {n} qubits, and the backend holds {limit}."
            )
        noisy = self.capabilities.noisy
        require_memory(
            self.memory(n, shots),
            f"The {'noisy state' if noisy else 'state vector'} of {program}",
            "Use a smaller graph, or no noise."
            if noisy
            else 'The fast backend (pip install ".[fast]") runs Ising graphs far larger than this.',
        )
        if shots is not None:
            require_shot_memory(shots, n, len(observable.settings(program.n_qubits)))
        if "evolve" in program.needs:
            self.lowering(program, observable, shots).check()

    def run(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        jobs = list(zip(programs, observables, strict=True))
        if shots is not None and self.uses_sampler:
            return self._run_sampler(jobs, shots, seed)
        rng, results = np.random.default_rng(seed), []
        for program, observable in jobs:
            lowering = self.lowering(program, observable, shots)
            rows: list[_Row] = []
            details: list[dict[str, Any]] = []
            for row in program.rows:
                circuit = lowering.circuit(row)
                state, form = self._measurable(circuit, program.n_qubits)
                details.append(_details(circuit))
                if shots is None:
                    rows.append((observable.from_state(state), None))
                else:
                    rows.append(sample_state(state, observable, shots, rng))
            results.append(_result(program, rows, details, f"sampled {form}" if shots else form))
        return results

    def _measurable(self, circuit: Circuit, n: int) -> tuple[Array, str]:
        """The state as observables take it, with shape (2**n, r), and what it was made from."""
        state, size = np.asarray(self.state(circuit)), 1 << circuit.n_qubits
        if state.shape == (size,):
            form = "state vector"
        elif state.shape == (size, size):
            weights, vectors = np.linalg.eigh(state.astype(complex, copy=False))
            kept = weights > 1e-16
            state, form = vectors[:, kept] * np.sqrt(weights[kept]), "density matrix"
        else:
            raise PluginError(
                f"Backend {self.name!r} returned a state of shape {state.shape} for "
                f"{circuit.n_qubits} qubits. It must keep every qubit, idle ones too."
            )
        if state.dtype == np.complex64:  # Single precision lets the norm drift.
            weight = np.sum(state.real**2 + state.imag**2, dtype=float)
            state = state * np.float32(weight**-0.5)
        return state.reshape(1 << n, -1), form

    def _run_sampler(
        self, jobs: Sequence[tuple[Program, Observable]], shots: int, seed: int | None
    ) -> list[Result]:
        plans, batch = [], []
        for program, observable in jobs:
            lowering = self.lowering(program, observable, shots)
            circuits = [lowering.circuit(row) for row in program.rows]
            settings = observable.settings(program.n_qubits)
            batch += [circuit.measured_in(setting) for circuit in circuits for setting in settings]
            plans.append((circuits, len(settings)))
        drawn, results = iter(self.sample_batch(batch, shots, seed)), []
        for (program, observable), (circuits, count) in zip(jobs, plans, strict=True):
            rows, missing = [], 0
            for circuit in circuits:
                samples = [self._bits(next(drawn, ()), circuit, program) for _ in range(count)]
                missing += sum(shots - len(bits) for bits in samples)
                rows.append(observable.estimate(samples))
            results.append(_result(program, rows, [*map(_details, circuits)], "sampled circuits"))
            results[-1].details |= {"circuits": count * len(circuits), "missing_shots": missing}
        return results

    def _bits(self, sample: Any, circuit: Circuit, program: Program) -> Array:
        bits = np.asarray(sample, dtype=np.uint8)
        if bits.shape[1:] != (circuit.n_qubits,) or not len(bits):
            raise PluginError(
                f"Backend {self.name!r} returned samples of shape {bits.shape} for {program}. "
                f"They must have shape (shots, {circuit.n_qubits}), idle qubits included."
            )
        return bits[:, : program.n_qubits]
