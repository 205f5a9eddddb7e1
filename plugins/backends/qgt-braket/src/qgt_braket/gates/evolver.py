"""The ``braket`` backend: gates on Braket's local simulators, or on a device given by its ARN."""

import copy
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from qgt_braket.aws.device import PaidDevice
from qgt_braket.aws.offers import PUBLISHED, device_arn
from qgt_braket.aws.service import DeviceError, Task
from qgt_braket.gates.circuits import braket_circuit, rewritten_tally, simulator_operations
from qgt_core import (
    Array,
    Capabilities,
    CapabilityError,
    Cost,
    InputError,
    Observable,
    Program,
    QgtWarning,
    Resources,
)
from qgt_core.gate_evolver import GateEvolver, Tally, checked_noise
from qgt_core.operations import Circuit
from qgt_core.runs.files import to_json

_LOCAL_QUBITS = {"braket_sv": 26, "braket_dm": 13}


def _measured(result: Any, n: int) -> Array:
    """The bits of a result, whose columns follow the device's order, in the order of the qubits."""
    if sorted(result.measured_qubits) != list(range(n)):
        raise DeviceError(
            f"Task {result.task_metadata.id} measured the qubits {result.measured_qubits}, not "
            f"0..{n - 1}."
        )
    return result.measurements[:, np.argsort(result.measured_qubits)].astype(np.uint8)


class BraketEvolver(GateEvolver):
    """Exact values, shots and noise on this machine; shots on a device.

    Args:
        device: "local", "braket_sv", "braket_dm", or a device's name or ARN.
        noise: On local simulators, the probability of depolarising each qubit of each gate.
        tolerance, light_cones: See :class:`qgt_core.gate_evolver.GateEvolver`.
        budget, ledger, s3, task_price, retry_failed, session: See :class:`PaidDevice`.
    """

    cacheable = True

    def __init__(
        self,
        device: str = "local",
        noise: float = 0.0,
        tolerance: float | None = None,
        budget: float | None = None,
        ledger: str | Path | None = None,
        s3: str | None = None,
        task_price: float | None = None,
        retry_failed: bool = False,
        session: Any = None,
        light_cones: str = "auto",
    ) -> None:
        super().__init__(tolerance, light_cones)
        self.noise, self.remote = checked_noise(noise), None
        self.device = ("braket_dm" if noise else "braket_sv") if device == "local" else str(device)
        if arn := device_arn(device):
            self.remote = PaidDevice(arn, budget, ledger, s3, task_price, retry_failed, session)
            self.capabilities = Capabilities(
                exact=False, noisy="/qpu/" in arn, local=False, paid=True
            )
        elif self.device in _LOCAL_QUBITS:
            self.capabilities = Capabilities(
                noisy=bool(noise), max_qubits=_LOCAL_QUBITS[self.device]
            )
        else:
            names = [*_LOCAL_QUBITS, *(name for name, offer in PUBLISHED.items() if offer.gates)]
            raise InputError(
                f"device must be local, {', '.join(names)} or a device ARN, not {device!r}."
            )
        if noise and self.device != "braket_dm":
            raise InputError("noise is simulated only by braket_dm. Leave out noise or device.")

    def offline(self) -> Self:
        published = copy.copy(self)
        published.remote = self.remote and self.remote.offline()
        return published

    @property
    def _offered(self) -> frozenset[str]:
        """The gates that the device takes."""
        assert self.remote is not None
        if (gates := self.remote.offer.gates) is None:
            raise InputError(f"{self.device} runs no gates. For atoms, use the braket-ahs backend.")
        return gates

    @property
    def uses_sampler(self) -> bool:
        """Locally, core draws from the state: the simulators' own sampling cannot be seeded."""
        return self.remote is not None

    def memory(self, n_qubits: int, shots: int | None) -> int:
        if self.device == "braket_dm":
            return 16 * 6 << 2 * n_qubits
        return super().memory(n_qubits, shots)

    def cost(self, program: Program, observable: Observable, shots: int | None) -> Cost:
        cost = super().cost(program, observable, shots)
        if self.remote is None or shots is None:
            return cost
        return cost._replace(usd=self._tasks(program, observable, shots).usd or 0.0)

    def _tasks(self, program: Program, observable: Observable, shots: int) -> Resources:
        assert self.remote is not None
        settings = len(program.rows) * len(observable.settings(program.n_qubits))
        return self.remote.resources(program.n_qubits, settings, shots)

    def submitted_gates(self, tally: Tally, n_qubits: int) -> Tally:
        return rewritten_tally(tally, n_qubits, self._offered) if self.remote else tally

    def _most_gates(self, program: Program, observable: Observable, shots: int) -> int:
        """The gates of the longest circuit that would really be sent."""
        lowering = self.lowering(program, observable, shots)
        circuits = map(lowering.circuit, program.rows if lowering.formulas else program.rows[:1])
        longest = max(circuits, key=lambda circuit: len(circuit.gates))
        most_turns = min(observable.settings(program.n_qubits), key=lambda axes: axes.count("Z"))
        tally = [(gate, 1) for gate in longest.measured_in(most_turns).gates]
        return sum(count for _, count in self.submitted_gates(tally, longest.n_qubits))

    def resources(self, program: Program, observable: Observable, shots: int) -> Resources:
        counts = super().resources(program, observable, shots)
        if self.remote is None:
            return counts
        bill = self._tasks(program, observable, shots)
        return counts._replace(tasks=bill.tasks, usd=bill.usd, source=bill.source)

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        super().check(program, observable, shots)
        if self.remote is None or shots is None or not self._offered:
            return
        offer = self.remote.offer
        offer.split(shots)
        if program.without_resets().n_qubits > offer.qubits:
            raise CapabilityError(
                f"{offer.name} cannot run {program}: it has {offer.qubits} qubits."
            )
        if offer.most_gates is None:
            return
        job = (program, observable, shots)
        gates = (self.resources(*job).gates or 0) if offer.published else self._most_gates(*job)
        if gates > offer.most_gates:
            raise CapabilityError(
                f"{offer.name} cannot run {program}: a circuit has {gates:,} gates, and the limit "
                f"is {offer.most_gates:,}. Use correlators under ising, shorter times or a larger "
                "tolerance."
            )

    def native(self, circuit: Circuit) -> Any:
        if self.remote is None:
            return braket_circuit(circuit, self.noise)
        return braket_circuit(circuit, offered=self._offered)

    def state(self, circuit: Circuit) -> Array:
        from braket.default_simulator import DensityMatrixSimulation, StateVectorSimulation

        operations = simulator_operations(circuit, self.noise)
        if self.device == "braket_dm":
            mixed = DensityMatrixSimulation(circuit.n_qubits, shots=0)
            mixed.evolve(operations)
            return mixed.density_matrix
        pure = StateVectorSimulation(circuit.n_qubits, shots=0, batch_size=1)
        pure.evolve(operations)
        return pure.state_vector

    def sample_batch(
        self, circuits: Sequence[Circuit], shots: int, seed: int | None
    ) -> list[Array]:
        assert self.remote is not None
        tasks = []
        for circuit in circuits:
            n, native = circuit.n_qubits, self.native(circuit)
            gates = [(g.name, g.qubits, g.angle, [*g.controls.items()]) for g in circuit.gates]
            size = (len(native.instructions), n)
            tasks.append(Task(native, to_json([n, gates]), partial(_measured, n=n), size))
        samples = self.remote.sample(tasks, shots, seed)
        if (missing := shots * len(tasks) - sum(map(len, samples))) > 0:
            message = f"The device returned {missing:,} fewer shots than the {shots * len(tasks):,}"
            warnings.warn(f"{message} asked for.", QgtWarning, stacklevel=2)
        return samples
