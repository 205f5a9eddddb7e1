"""The ``pennylane`` backend."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np
import pennylane as qml

from qgt_core import Array, Capabilities, CapabilityError, InputError, Observable, Program
from qgt_core.gate_evolver import GateEvolver, checked_noise
from qgt_core.operations import Circuit
from qgt_pennylane.adjoint import adjoint_gradient, stand_in
from qgt_pennylane.operators import to_operators

_LIGHTNING, _MIXED = "lightning.qubit", "default.mixed"
_OWN_FAMILIES = ("default.", "lightning.", "reference.")
_WIDEST_MATRIX = 6


def _is_narrow(operator: Any) -> bool:
    """Whether it spares a device that would build a controlled gate's whole matrix."""
    unfolded = isinstance(operator, qml.MultiControlledX | qml.StatePrep)
    return unfolded or len(operator.wires) <= _WIDEST_MATRIX


class PennyLaneEvolver(GateEvolver):
    """Any installed PennyLane device.

    A device from outside PennyLane may cost money, so it runs only with ``free`` or ``max_shots``.

    Args:
        device: Its name. The default is lightning.qubit, or with noise default.mixed.
        noise: The chance of an X, Y or Z error on each qubit that a gate touches.
        tolerance, light_cones: See :class:`qgt_core.gate_evolver.GateEvolver`.
        device_options: Further arguments of ``qml.device``.
        free: An outside device is a simulator on this machine that costs nothing.
        max_shots: All the shots that this backend may submit to any other outside device.
    """

    cacheable = True
    state_copies = 12

    def __init__(
        self,
        device: str | None = None,
        noise: float = 0.0,
        tolerance: float | None = None,
        device_options: Mapping[str, Any] | None = None,
        free: bool = False,
        max_shots: int = 0,
        light_cones: str = "auto",
    ) -> None:
        super().__init__(tolerance, light_cones)
        self.noise = checked_noise(noise)
        self.device = str(device or (_MIXED if noise else _LIGHTNING))
        if not isinstance(device_options, Mapping | None):
            raise InputError('device_options must be a JSON object, such as {"method": "mps"}.')
        if not isinstance(max_shots, int | float) or not 0 <= max_shots < np.inf:
            raise InputError(f"max_shots must be a number, 0 or more, not {max_shots!r}.")
        if not isinstance(free, bool):
            raise InputError(f"free must be true or false, not {free!r}.")
        self.device_options, self.free = dict(device_options or {}), free
        self.max_shots, self.submitted_shots = max_shots, 0
        own = self.device.startswith(_OWN_FAMILIES)
        if noise and own and self.device != _MIXED:
            raise InputError(f"{self.device} simulates no noise. Leave out the device option.")
        local = own or free
        self.capabilities = Capabilities(
            exact=local,
            gradients=self.device in (_LIGHTNING, "default.qubit"),
            noisy=bool(noise) or not local,
            local=local,
            paid=not local,
        )

    def __getstate__(self) -> dict[str, Any]:
        # A copy, on a worker say, must not spend the same budget again.
        return self.__dict__ | {"max_shots": 0}

    @property
    def uses_sampler(self) -> bool:
        return not self.device.startswith(_OWN_FAMILIES)

    def memory(self, n_qubits: int, shots: int | None) -> int:
        if self.device == _MIXED:
            return 16 * self.state_copies << 2 * n_qubits
        return 0 if shots and self.uses_sampler else super().memory(n_qubits, shots)

    def native(self, circuit: Circuit) -> qml.tape.QuantumScript:
        operators = to_operators(circuit, self.noise)
        return qml.tape.QuantumScript([qml.Identity(range(circuit.n_qubits)), *operators])

    def draw(self, native: qml.tape.QuantumScript) -> str:
        return native.draw(decimals=4)

    def _open(self, wires: int, seed: int | None = None) -> Any:
        options, plugin = dict(self.device_options), qml.plugin_devices.get(self.device)
        try:
            if seed is not None and plugin and "seed" in signature(plugin.load()).parameters:
                options["seed"] = seed
            return qml.device(self.device, wires=wires, **options)
        except (qml.exceptions.DeviceError, ImportError, TypeError, ValueError) as error:
            installed = ", ".join(sorted(qml.plugin_devices))
            raise InputError(
                f"Cannot open the PennyLane device {self.device!r}: {str(error).rstrip('.')}. "
                f"Installed devices: {installed}."
            ) from error

    def _execute(self, device: Any, tapes: Sequence[qml.tape.QuantumScript]) -> Sequence[Array]:
        if self.device == _LIGHTNING:  # It has every gate, so nothing needs decomposing.
            return device.execute(tapes)
        try:
            if not all(_is_narrow(operator) for tape in tapes for operator in tape.operations):
                tapes, _ = qml.devices.preprocess.decompose(tapes, _is_narrow)
            return qml.execute(tapes, device, diff_method=None)
        except qml.exceptions.DeviceError as error:
            raise CapabilityError(f"{self.device} cannot run this job: {error}") from error

    def _operators(self, circuit: Circuit) -> tuple[list[Any], Circuit]:
        """The operators, with a long preparation as one StatePrep, and the gates that follow it."""
        start, rest = (None, circuit) if self.noise else circuit.after_preparation()
        wires = range(circuit.n_qubits)
        first = qml.Identity(wires) if start is None else qml.StatePrep(start, wires)
        return [first, *to_operators(rest, self.noise)], rest

    def _state(self, device: Any, operators: list[Any]) -> Array:
        return self._execute(device, [qml.tape.QuantumScript(operators, [qml.state()])])[0]

    def state(self, circuit: Circuit) -> Array:
        return self._state(self._open(circuit.n_qubits), self._operators(circuit)[0])

    def _approve(self, circuits: int, shots: int) -> None:
        """Show a job for a device that may cost money, and take its shots from the budget."""
        needed, left = circuits * shots, self.max_shots - self.submitted_shots
        quote = (
            f"This job is {circuits:,} circuits and {needed:,} shots on {self.device}, whose "
            f"price qgt does not know, and {left:,} shots of the budget are left."
        )
        if needed > left:
            raise CapabilityError(
                f"{quote} None of it was submitted. Set the option max_shots, or free=true if "
                "the device is a local simulator. For AWS, the braket backend prices and resumes."
            )
        print(f"{quote} A killed job cannot resume.", file=sys.stderr, flush=True)
        self.submitted_shots += needed

    def sample_batch(
        self, circuits: Sequence[Circuit], shots: int, seed: int | None
    ) -> Iterable[Array]:
        if self.capabilities.paid:
            self._approve(len(circuits), shots)
        tapes = [
            self.native(c).copy(measurements=[qml.sample(wires=range(c.n_qubits))], shots=shots)
            for c in circuits
        ]
        drawn = self._execute(self._open(max(c.n_qubits for c in circuits), seed), tapes)
        return [np.reshape(bits, (-1, c.n_qubits)) for bits, c in zip(drawn, circuits, strict=True)]

    def vjp(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        cotangents: Sequence[Array],
        *,
        precision: str,
    ) -> list[Array]:
        finer, results = self.for_gradients(), []
        for program, observable, cotangent in zip(programs, observables, cotangents, strict=True):
            lowering, rows = finer.lowering(program, observable), []
            device = self._open(lowering.n_qubits)
            weights = cotangent if program.sweep_shape else cotangent[None]
            for row, weight in zip(program.rows, weights, strict=True):
                operators, rest = self._operators(lowering.circuit(row))
                if self.device != _LIGHTNING and not all(map(_is_narrow, operators)):
                    raise NotImplementedError
                state = np.array(self._state(device, operators), dtype=complex)
                acted = observable.apply(state.reshape(1 << program.n_qubits, -1), weight)
                matrix = stand_in(state, acted.ravel())
                rows.append(adjoint_gradient(device, operators, rest, matrix, len(row)))
            results.append(np.reshape(rows, program.parameters.shape))
        return results
