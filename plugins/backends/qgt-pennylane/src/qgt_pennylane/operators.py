"""qgt's gates as PennyLane operators on wires 0..n-1."""

import pennylane as qml

from qgt_core.operations import Circuit, Operation

_FIXED = {"x": qml.X, "y": qml.Y, "z": qml.Z, "h": qml.H, "swap": qml.SWAP}
_ROTATIONS = {
    "rx": qml.RX,
    "ry": qml.RY,
    "rz": qml.RZ,
    "rxx": qml.IsingXX,
    "ryy": qml.IsingYY,
    "rzz": qml.IsingZZ,
    "rxy": qml.IsingXY,
    "phase": qml.PhaseShift,
}


def angle_scale(gate: Operation) -> float:
    """PennyLane's angle over ours: IsingXY(a) is exp(+i a (XX + YY) / 4)."""
    return -2.0 if gate.name == "rxy" else 1.0


def _operators(gate: Operation, noise: float) -> list[qml.operation.Operator]:
    if gate.name in _FIXED:
        native = _FIXED[gate.name](wires=gate.qubits)
    else:
        native = _ROTATIONS[gate.name](angle_scale(gate) * gate.angle, wires=gate.qubits)
    if gate.controls:
        native = qml.ctrl(native, list(gate.controls), [*map(bool, gate.controls.values())])
    return [native, *(qml.DepolarizingChannel(noise, wire) for wire in native.wires if noise)]


def to_operators(circuit: Circuit, noise: float = 0.0) -> list[qml.operation.Operator]:
    """An operator for each gate, and with ``noise`` a depolarising channel on its wires."""
    # A product formula repeats the same few gate objects, so each is translated once.
    distinct = {id(gate): gate for gate in circuit.gates}
    with qml.QueuingManager.stop_recording():
        translated = {key: _operators(gate, noise) for key, gate in distinct.items()}
    return [operator for gate in circuit.gates for operator in translated[id(gate)]]
