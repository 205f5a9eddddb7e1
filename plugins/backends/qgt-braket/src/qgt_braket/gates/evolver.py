"""The ``braket`` backend: gates on Braket's local simulators, or on a device given by its ARN."""

import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from qgt_braket.aws.device import DeviceError, Job, PaidDevice
from qgt_braket.gates.circuits import braket_circuit, simulator_operations
from qgt_core import (
    Array,
    Capabilities,
    CapabilityError,
    InputError,
    Observable,
    Program,
    QgtWarning,
)
from qgt_core.gate_evolver import GateEvolver, checked_noise
from qgt_core.operations import Circuit
from qgt_core.runs.files import to_json

_LOCAL_QUBITS = {"braket_sv": 26, "braket_dm": 13}
_QASM = "braket.ir.openqasm.program"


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
        device: "local", "braket_sv", "braket_dm" or a device's ARN.
        noise: On local simulators, the probability of depolarising each qubit of each gate.
        tolerance: See :class:`qgt_core.gate_evolver.GateEvolver`.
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
    ) -> None:
        super().__init__(tolerance)
        self.noise, self.remote = checked_noise(noise), None
        self.device = ("braket_dm" if noise else "braket_sv") if device == "local" else str(device)
        if self.device.startswith("arn:"):
            self.remote = PaidDevice(device, budget, ledger, s3, task_price, retry_failed, session)
            self.capabilities = Capabilities(
                exact=False, noisy="/qpu/" in device, local=False, paid=True
            )
        elif self.device in _LOCAL_QUBITS:
            self.capabilities = Capabilities(
                noisy=bool(noise), max_qubits=_LOCAL_QUBITS[self.device]
            )
        else:
            raise InputError(
                f"device must be local, braket_sv, braket_dm or a device ARN, not {device!r}."
            )
        if noise and self.device != "braket_dm":
            raise InputError("noise is simulated only by braket_dm. Leave out noise or device.")

    @cached_property
    def _offered(self) -> set[str]:
        """The gates that the device takes."""
        assert self.remote is not None
        if (action := self.remote.properties.action.get(_QASM)) is None:
            raise InputError(f"{self.device} runs no gates. For atoms, use the braket-ahs backend.")
        return {name.lower() for name in action.supportedOperations}

    @property
    def uses_sampler(self) -> bool:
        """Locally, core draws from the state: the simulators' own sampling cannot be seeded."""
        return self.remote is not None

    def memory(self, n_qubits: int, shots: int | None) -> int:
        if self.device == "braket_dm":
            return 16 * 6 << 2 * n_qubits
        return super().memory(n_qubits, shots)

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        super().check(program, observable, shots)
        if self.remote is not None and self._offered:
            most = self.remote.properties.paradigm.qubitCount
            if program.without_resets().n_qubits > most:
                raise CapabilityError(f"{self.device} cannot run {program}: it has {most} qubits.")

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
        jobs = []
        for circuit in circuits:
            gates = [(g.name, g.qubits, g.angle, [*g.controls.items()]) for g in circuit.gates]
            read = partial(_measured, n=circuit.n_qubits)
            jobs.append(Job(self.native(circuit), to_json([circuit.n_qubits, gates]), read))
        samples = self.remote.sample(jobs, shots, seed)
        if (missing := shots * len(jobs) - sum(map(len, samples))) > 0:
            message = f"The device returned {missing:,} fewer shots than the {shots * len(jobs):,}"
            warnings.warn(f"{message} asked for.", QgtWarning, stacklevel=2)
        return samples
