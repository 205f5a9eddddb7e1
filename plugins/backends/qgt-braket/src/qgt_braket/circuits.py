"""Core's gates in Braket's terms: as a Circuit, and as operations of its local simulators."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from qgt_core import CapabilityError
from qgt_core.operations import Circuit, Operation, turn_to_z

# For each gate: the method of Circuit, the simulator's class, and Braket's angle for an angle of 1.
_GATES = {
    "x": ("x", "PauliX", 0),
    "y": ("y", "PauliY", 0),
    "z": ("z", "PauliZ", 0),
    "h": ("h", "Hadamard", 0),
    "swap": ("swap", "Swap", 0),
    "rx": ("rx", "RotX", 1),
    "ry": ("ry", "RotY", 1),
    "rz": ("rz", "RotZ", 1),
    "phase": ("phaseshift", "PhaseShift", 1),
    "rxx": ("xx", "XX", 1),
    "ryy": ("yy", "YY", 1),
    "rzz": ("zz", "ZZ", 1),
    "rxy": ("xy", "XY", -2),
}
_EVERYTHING = frozenset({"i", "cnot", "ctrl", "negctrl", *(name for name, _, _ in _GATES.values())})


def _angles(gate: Operation) -> list[float]:
    factor = _GATES[gate.name][2]
    return [factor * gate.angle] if factor else []


def _is_cnot(gate: Operation) -> bool:
    return gate.name == "x" and list(gate.controls.values()) == [1]


def _simpler(gate: Operation) -> list[Operation]:
    """A gate without controls as rotations and CNOTs, up to a global phase; else nothing."""
    name, (first, *rest), angle = gate.name, gate.qubits, gate.angle
    cnot = Operation("x", tuple(rest), controls={first: 1})
    if name == "rxy":
        return [gate._replace(name="rxx"), gate._replace(name="ryy")]
    if name in ("rxx", "ryy", "rzz"):
        turns = [turn for q in gate.qubits for turn in turn_to_z(name[1].upper(), q)]
        back = [turn._replace(angle=-turn.angle) for turn in turns]
        return [*turns, cnot, Operation("rz", tuple(rest), angle), cnot, *back]
    if name == "swap":
        return [cnot, Operation("x", (first,), controls={rest[0]: 1}), cnot]
    if name == "phase":
        return [gate._replace(name="rz")]
    return [Operation(f"r{name}", (first,), math.pi)] if name in ("x", "y", "z") else []


def _within(gate: Operation, offered: Collection[str]) -> Iterator[Operation]:
    modifiers = {"ctrl" if value else "negctrl" for value in gate.controls.values()}
    needs = {"cnot"} if _is_cnot(gate) else {_GATES[gate.name][0], *modifiers}
    if not (lacking := sorted(needs - set(offered))):
        yield gate
    elif gate.controls or not (parts := _simpler(gate)):
        raise CapabilityError(
            f"The device offers no {' or '.join(lacking)} for the program's {gate.name} gates. "
            "Use a local simulator or another device."
        )
    else:
        for part in parts:
            yield from _within(part, offered)


def braket_circuit(
    circuit: Circuit, noise: float = 0.0, offered: Collection[str] = _EVERYTHING
) -> Any:
    """A ``braket.circuits.Circuit`` of the gates and modifiers ``offered``, on every qubit."""
    from braket import circuits

    built = circuits.Circuit()
    for gate in (part for whole in circuit.gates for part in _within(whole, offered)):
        if _is_cnot(gate):
            built.cnot(*gate.controls, *gate.qubits)
        else:
            getattr(built, _GATES[gate.name][0])(
                *gate.qubits,
                *_angles(gate),
                control=list(gate.controls) or None,
                control_state=list(gate.controls.values()) or None,
            )
        if noise:
            built.depolarizing([*gate.controls, *gate.qubits], noise)
    for idle in sorted(set(range(circuit.n_qubits)) - set(built.qubits)):  # Braket drops them.
        _ = built.i(idle) if "i" in offered else built.rx(idle, 0.0)
    return built


def simulator_operations(circuit: Circuit, noise: float) -> list[Any]:
    """What ``LocalSimulator`` would get from the Circuit, without printing and parsing OpenQASM."""
    from braket.default_simulator import gate_operations, noise_operations

    operations = []
    for gate in circuit.gates:
        qubits, kind = (
            [*gate.controls, *gate.qubits],
            getattr(gate_operations, _GATES[gate.name][1]),
        )
        operations.append(kind(qubits, *_angles(gate), list(gate.controls.values())))
        if noise:
            operations += [noise_operations.Depolarizing([qubit], noise) for qubit in qubits]
    return operations
