"""qgt's gates as a Cirq circuit on ``cirq.LineQubit.range(n)``."""

import math
from collections.abc import Callable, Sequence

import cirq

from qgt_core.operations import Circuit, Operation

Noise = float | cirq.NoiseModel
"""A depolarising probability for each qubit that a gate touches, or any Cirq noise model."""

_FIXED = {"x": cirq.X, "y": cirq.Y, "z": cirq.Z, "h": cirq.H, "swap": cirq.SWAP}


def _rotation(family: Callable[..., cirq.Gate]) -> Callable[[float], cirq.Gate]:
    return lambda angle: family(exponent=math.remainder(angle / math.pi, 4), global_shift=-0.5)


# Angles are reduced to one period here, since qsim would round a large one to single precision.
_ROTATIONS: dict[str, Callable[[float], cirq.Gate]] = {
    "rx": lambda angle: cirq.rx(math.remainder(angle, 4 * math.pi)),
    "ry": lambda angle: cirq.ry(math.remainder(angle, 4 * math.pi)),
    "rz": lambda angle: cirq.rz(math.remainder(angle, 4 * math.pi)),
    "rxx": _rotation(cirq.XXPowGate),
    "ryy": _rotation(cirq.YYPowGate),
    "rzz": _rotation(cirq.ZZPowGate),
    "rxy": lambda angle: cirq.FSimGate(angle, 0.0),
    "phase": lambda angle: cirq.ZPowGate(exponent=math.remainder(angle / math.pi, 2)),
}


def _operations(
    gate: Operation, qubits: Sequence[cirq.Qid], error: cirq.Gate | None
) -> list[cirq.Operation]:
    native = _FIXED[gate.name] if gate.name in _FIXED else _ROTATIONS[gate.name](gate.angle)
    if gate.controls:
        native = native.controlled(control_values=list(gate.controls.values()))
    touched = [qubits[q] for q in (*gate.controls, *gate.qubits)]
    return [native.on(*touched), *(map(error.on, touched) if error else ())]


def to_operations(circuit: Circuit, depolarising: float = 0.0) -> list[cirq.Operation]:
    """The gates in order. An idle qubit gets an identity, or simulators would drop it."""
    qubits = cirq.LineQubit.range(circuit.n_qubits)
    error = cirq.depolarize(depolarising) if depolarising else None
    # A product formula repeats the same few gate objects, so each is translated once.
    distinct = {id(gate): gate for gate in circuit.gates}
    translated = {key: _operations(gate, qubits, error) for key, gate in distinct.items()}
    busy = {q for gate in distinct.values() for q in (*gate.controls, *gate.qubits)}
    idle = [cirq.I.on(qubit) for q, qubit in enumerate(qubits) if q not in busy]
    return idle + [operation for gate in circuit.gates for operation in translated[id(gate)]]


def to_cirq(circuit: Circuit, noise: Noise = 0.0) -> cirq.Circuit:
    """The circuit with its noise."""
    if isinstance(noise, cirq.NoiseModel):
        return cirq.Circuit(to_operations(circuit)).with_noise(noise)
    return cirq.Circuit(to_operations(circuit, noise))
