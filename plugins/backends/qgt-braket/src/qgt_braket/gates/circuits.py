"""Core's gates in Braket's terms: as a Circuit, and as operations of its local simulators.

Neither form uses control modifiers. Devices do not take them, and the local simulators can return
a wrong state for them without complaint.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from qgt_core import CapabilityError, TooLargeError
from qgt_core.gate_evolver import Tally
from qgt_core.operations import Circuit, Operation, turn_to_z
from qgt_core.states import apply_matrix

MAX_CONTROLS = 16
_DENSE_QUBITS = 6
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
_EVERYTHING = frozenset({"i", "cnot", *(method for method, _, _ in _GATES.values())})


def _angles(gate: Operation) -> list[float]:
    factor = _GATES[gate.name][2]
    return [factor * gate.angle] if factor else []


def _method(gate: Operation) -> str | None:
    """The method of Circuit that adds the gate, if there is one."""
    if gate.controls:
        return "cnot" if gate.name == "x" and list(gate.controls.values()) == [1] else None
    return _GATES[gate.name][0]


def _cnot(control: int, target: int) -> Operation:
    return Operation("x", (target,), controls={control: 1})


def _between(outer: list[Operation], inner: Operation) -> list[Operation]:
    """``outer``, ``inner``, then the inverse of ``outer``, whose gates need no controls."""
    return [*outer, inner, *(gate._replace(angle=-gate.angle) for gate in reversed(outer))]


def _simpler(gate: Operation) -> list[Operation]:
    """The gate, up to a global phase, one step nearer to rx, ry, rz and CNOT."""
    name, first, last, angle = gate.name, gate.qubits[0], gate.qubits[-1], gate.angle
    if _method(gate) in ("rx", "ry", "rz", "cnot"):
        raise CapabilityError(f"The device offers no {_method(gate)} gate. Use another device.")
    if name == "rxy":
        return [gate._replace(name="rxx"), gate._replace(name="ryy")]
    if name == "swap":
        flip = Operation("x", (first,), controls={**gate.controls, last: 1})
        return _between([_cnot(first, last)], flip)
    if name == "h":
        return _between([Operation("ry", (last,), -math.pi / 4)], gate._replace(name="z"))
    if name in ("x", "y", "z"):
        return _between(turn_to_z(name.upper(), last), gate._replace(name="phase", angle=math.pi))
    if name in ("rx", "rxx", "ryy", "rzz"):
        turns = [turn for q in gate.qubits for turn in turn_to_z(name[1].upper(), q)]
        parity = [_cnot(first, last)] if first != last else []
        return _between(turns + parity, gate._replace(name="rz", qubits=(last,)))
    if not gate.controls:
        return [gate._replace(name="rz")]
    (control, value), *others = gate.controls.items()
    half = Operation(name, gate.qubits, angle / 2, dict(others))
    if name == "phase":  # It is rz times a phase, which is no longer global under a control.
        flips = [] if value else [Operation("x", (control,))]
        return [gate._replace(name="rz"), *_between(flips, half._replace(qubits=(control,)))]
    # Between CNOTs the second half of the turn is reversed where the control is 1.
    second = half._replace(angle=-half.angle if value else half.angle)
    return [half, *_between([_cnot(control, last)], second)]


def _rewritten(gate: Operation, accepted: Callable[[Operation], bool]) -> Iterator[Operation]:
    if len(gate.controls) > MAX_CONTROLS:
        raise TooLargeError(
            f"A gate has {len(gate.controls)} controls. On Braket each doubles its cost, and the "
            f"limit is {MAX_CONTROLS}. Use the numpy backend."
        )
    if accepted(gate):
        yield gate
    else:
        for part in _simpler(gate):
            yield from _rewritten(part, accepted)


def rewritten_tally(tally: Tally, n_qubits: int, offered: Collection[str]) -> Tally:
    """The gates of :func:`braket_circuit`, without building it. One stands for all of a kind."""
    kinds, counts, idle = {}, Counter[Any](), set(range(n_qubits))
    for gate, count in tally:
        kinds[kind := (gate.name, *gate.controls.values())] = gate
        counts[kind] += count
        idle.difference_update(gate.controls, gate.qubits)
    return [(Operation("rx", (qubit,)), 1) for qubit in idle] + [
        (gate, count)
        for kind, count in counts.items()
        for gate in _rewritten(kinds[kind], lambda gate: _method(gate) in offered)
    ]


def braket_circuit(
    circuit: Circuit, noise: float = 0.0, offered: Collection[str] = _EVERYTHING
) -> Any:
    """A ``braket.circuits.Circuit`` of the gates ``offered``, on every qubit."""
    from braket import circuits

    built = circuits.Circuit()
    for whole in circuit.gates:
        for gate in _rewritten(whole, lambda gate: _method(gate) in offered):
            getattr(built, str(_method(gate)))(*gate.controls, *gate.qubits, *_angles(gate))
        if noise:
            built.depolarizing([*whole.controls, *whole.qubits], noise)
    for idle in sorted(set(range(circuit.n_qubits)) - set(built.qubits)):  # Braket drops them.
        _ = built.i(idle) if "i" in offered else built.rx(idle, 0.0)
    return built


def simulator_operations(circuit: Circuit, noise: float) -> list[Any]:
    """What the local simulators run, without LocalSimulator's detour through OpenQASM text."""
    from braket.default_simulator import gate_operations, noise_operations

    def translated(gate: Operation) -> Any:
        if not gate.controls:
            return getattr(gate_operations, _GATES[gate.name][1])(gate.qubits, *_angles(gate))
        qubits, controls = [*gate.controls, *gate.qubits], dict(enumerate(gate.controls.values()))
        targets = range(len(controls), len(qubits))
        matrix = apply_matrix(np.eye(2 ** len(qubits)), gate.matrix, targets, controls)
        return gate_operations.Unitary(qubits, matrix)

    def small(gate: Operation) -> bool:
        return len(gate.controls) + len(gate.qubits) <= _DENSE_QUBITS

    operations: list[Any] = []
    for gate in circuit.gates:
        operations += map(translated, _rewritten(gate, small))
        if noise:
            touched = (*gate.controls, *gate.qubits)
            operations += [noise_operations.Depolarizing([qubit], noise) for qubit in touched]
    return operations
