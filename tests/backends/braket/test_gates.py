import numpy as np
import pytest
from braket.devices import LocalSimulator

from qgt_braket import BraketEvolver
from qgt_braket.gates.circuits import braket_circuit
from qgt_core import (
    Expectation,
    Gate,
    InputError,
    PauliSum,
    Program,
    correlations,
    execute,
    get_backend,
)
from qgt_core.conformance import assert_conforms
from qgt_core.operations import Circuit, Operation
from qgt_core.states import apply_matrix
from support import golden, golden_graph

PLAIN = [
    *(Operation("ry", (q,), 0.4 + q) for q in (0, 1, 3)),
    *(Operation(name, (1,)) for name in "xhyz"),
    *(Operation(name, (3,), 0.7) for name in ("rx", "rz", "phase")),
    *(Operation(name, (3, 0), 0.3 + k) for k, name in enumerate(("rxx", "ryy", "rzz", "rxy"))),
    Operation("swap", (0, 1)),
    Operation("x", (1,), controls={3: 1}),
]
CONTROLLED = [
    *(Operation(name, (1,), controls={3: 0, 0: 1}) for name in "xhyz"),
    *(Operation(name, (0,), 0.7, {3: 1}) for name in ("rx", "ry", "rz", "phase")),
    *(Operation(name, (3, 0), 0.5, {1: 0}) for name in ("rxx", "ryy", "rzz")),
    Operation("swap", (0, 3), controls={1: 1}),
    Operation("x", (0,), controls={1: 0}),
]


def by_matrices(circuit):
    state = np.eye(1, 2**circuit.n_qubits).ravel()
    for gate in circuit.gates:
        state = apply_matrix(state, gate.matrix, gate.qubits, gate.controls)
    return state


@pytest.mark.parametrize("case", golden("correlators")["cases"])
def test_golden(case):
    values = correlations(golden_graph(case), case["angles"], case["hamiltonian"], backend="braket")
    np.testing.assert_allclose(values, case["correlators"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_conforms(noise):
    assert_conforms(get_backend("braket", noise=noise))


def assert_same_state(state, circuit):
    assert abs(np.vdot(state, by_matrices(circuit))) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("n", [5, 11])  # The simulator changes kernels above ten qubits.
def test_every_gate_with_idle_qubits(n):
    circuit, backend = Circuit(n, PLAIN + CONTROLLED), BraketEvolver()
    assert_same_state(backend.state(circuit), circuit)
    (native,) = LocalSimulator().run(backend.native(circuit).state_vector()).result().values
    assert_same_state(native, circuit)


def test_gates_with_many_controls():
    spread = [Operation("ry", (q,), 0.5 + 0.2 * q) for q in range(9)]
    controls = {q: q % 2 for q in (8, 2, 4, 5, 6, 7)}
    many = [gate._replace(controls={**controls, **gate.controls}) for gate in CONTROLLED]
    circuit = Circuit(9, spread + many)
    assert_same_state(BraketEvolver().state(circuit), circuit)


def test_density_matrix_with_every_gate():
    circuit = Circuit(4, PLAIN + CONTROLLED)
    pure = by_matrices(circuit)
    mixed = BraketEvolver("braket_dm").state(circuit)
    np.testing.assert_allclose(mixed, np.outer(pure, pure.conj()), atol=1e-12)


def test_gates_that_a_device_lacks_are_rewritten():
    circuit, offered = Circuit(5, PLAIN + CONTROLLED), {"rx", "ry", "rz", "cnot"}
    native = braket_circuit(circuit, offered=offered)
    assert {step.operator.name.lower() for step in native.instructions} == offered
    assert_same_state(native.to_unitary()[:, 0], circuit)


def test_noise_shrinks_a_qubit_by_four_thirds_p_for_each_gate():
    program = Program(2, [Gate("rx", (0,), 0.4), Gate("rx", (0,), 0.3)])
    z, backend = Expectation(PauliSum(1, [(1, "Z", (0,))])), get_backend("braket", noise=0.06)
    expected = np.cos(0.7) * (1 - 4 / 3 * 0.06) ** 2
    assert execute([program], z, backend=backend)[0].values == pytest.approx(expected)
    (sampled,) = execute([program], z, backend=backend, shots=10_000, seed=0)
    assert abs(sampled.values - expected) < 4 * sampled.errors


def test_the_native_circuit_has_the_same_noise():
    circuit, backend = Circuit(4, PLAIN), BraketEvolver(noise=0.05)
    task = LocalSimulator("braket_dm").run(backend.native(circuit).density_matrix())
    np.testing.assert_allclose(backend.state(circuit), task.result().values[0], atol=1e-12)


@pytest.mark.parametrize(
    "options", [{"device": "sv1"}, {"noise": 0.8}, {"device": "braket_sv", "noise": 0.1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=f"^{list(options)[-1]} "):
        get_backend("braket", **options)
