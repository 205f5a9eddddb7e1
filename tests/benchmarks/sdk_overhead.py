"""All correlators of an Ising state through qgt, against the same job written for each SDK.

Each SDK is used in two ways: it measures the 9 n (n - 1) / 2 Pauli products itself, or it returns
the state and numpy takes one matrix product. The target is to be no slower than either.

    python tests/benchmarks/sdk_overhead.py [--nodes 6 12 18] [--backends cirq qsim ...]
"""

import argparse
import itertools
import time
from functools import partial

import numpy as np

from qgt_core import Graph, correlations, registry

ANGLES = (0.3, 0.7, 0.5, 0.4, 0.2)
MOST_NODES_MEASURED = 14  # Past this the SDKs' own measurements take seconds, and always lose.


def sparse_graph(n):
    pairs = np.random.default_rng(n).permutation(list(itertools.combinations(range(n), 2)))
    return Graph.from_edges(n, pairs[: round(1.3 * n)])


def layers(graph, mixer, coupling):
    for k, angle in enumerate(ANGLES):
        if k % 2:
            yield from (coupling(i, j, 2 * angle) for i, j in graph.edges.tolist())
        else:
            yield from (mixer(q, 2 * angle) for q in range(graph.n))


def products(n, paulis):
    """(P, i, Q, j) for each measured product, in the order of the values."""
    pairs = itertools.combinations(range(n), 2)
    return [(a, i, b, j) for i, j in pairs for a in paulis for b in paulis]


def from_state(state, n):
    vectors = np.empty((n, 3, len(state)), dtype=state.dtype)
    for q in range(n):
        halves, out = state.reshape(2**q, 2, -1), vectors[q].reshape(3, 2**q, 2, -1)
        out[0] = halves[:, ::-1]
        np.multiply(halves[:, ::-1], np.array([[-1j], [1j]], state.dtype), out=out[1])
        np.multiply(halves, np.array([[1], [-1]], state.dtype), out=out[2])
    rows = vectors.reshape(3 * n, -1).view(state.real.dtype)
    return (rows @ rows.T).reshape(n, 3, n, 3).swapaxes(1, 2)[np.triu_indices(n, 1)]


def with_cirq(graph, measures, qsim=False):
    import cirq
    import qsimcirq

    qubits = cirq.LineQubit.range(graph.n)
    circuit = cirq.Circuit(
        layers(
            graph,
            lambda q, a: cirq.rx(a).on(qubits[q]),
            lambda i, j, a: cirq.ZZPowGate(exponent=a / np.pi).on(qubits[i], qubits[j]),
        )
    )
    if qsim:
        options = qsimcirq.QSimOptions(max_fused_gate_size=4 if graph.n >= 16 else 2)
        simulator = qsimcirq.QSimSimulator(options)
    else:
        simulator = cirq.Simulator(dtype=np.complex128)
    if not measures:
        return from_state(simulator.simulate(circuit).final_state_vector, graph.n)
    words = products(graph.n, (cirq.X, cirq.Y, cirq.Z))
    observables = [a(qubits[i]) * b(qubits[j]) for a, i, b, j in words]
    return np.real(simulator.simulate_expectation_values(circuit, observables))


def with_pennylane(graph, measures):
    import pennylane as qml

    gates = layers(graph, lambda q, a: qml.RX(a, q), lambda i, j, a: qml.IsingZZ(a, (i, j)))
    words = products(graph.n, (qml.X, qml.Y, qml.Z)) if measures else []
    wanted = [qml.expval(a(i) @ b(j)) for a, i, b, j in words] or [qml.state()]
    device = qml.device("lightning.qubit", wires=graph.n)
    (values,) = qml.execute([qml.tape.QuantumScript(gates, wanted)], device, diff_method=None)
    return values if measures else from_state(values, graph.n)


def with_braket(graph, measures):
    from braket.circuits import Circuit, Gate, Instruction, observables
    from braket.devices import LocalSimulator

    circuit = Circuit(
        layers(
            graph,
            lambda q, a: Instruction(Gate.Rx(a), q),
            lambda i, j, a: Instruction(Gate.ZZ(a), [i, j]),
        )
    )
    if measures:
        for a, i, b, j in products(graph.n, (observables.X, observables.Y, observables.Z)):
            circuit.expectation(a(i) @ b(j))
    else:
        circuit.state_vector()
    values = LocalSimulator("braket_sv").run(circuit, shots=0).result().values
    return values if measures else from_state(values[0], graph.n)


DIRECT = {
    "cirq": with_cirq,
    "qsim": partial(with_cirq, qsim=True),
    "pennylane": with_pennylane,
    "braket": with_braket,
}


def best_milliseconds(job, wanted):
    """The best of up to 30 runs in half a second, after one that checks the values."""
    np.testing.assert_allclose(np.ravel(job()), wanted, atol=1e-5, rtol=0)
    times = []
    while len(times) < 2 or (sum(times) < 0.5 and len(times) < 30):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def through_qgt(graph, backend):
    return correlations(graph, ANGLES, backend=backend)[np.triu_indices(graph.n, 1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[6, 12, 18])
    installed = [name for name in DIRECT if name in registry.names("backend")]
    parser.add_argument("--backends", nargs="+", choices=installed, default=installed)
    arguments = parser.parse_args()
    print("backend    nodes   qgt ms   SDK measures   SDK state + numpy   ratio (target <= 1)")
    for name, n in itertools.product(arguments.backends, arguments.nodes):
        graph, direct = sparse_graph(n), DIRECT[name]
        wanted = np.ravel(direct(graph, False))
        ours = best_milliseconds(partial(through_qgt, graph, name), wanted)
        state = best_milliseconds(partial(direct, graph, False), wanted)
        measured = np.nan
        if n <= MOST_NODES_MEASURED:
            measured = best_milliseconds(partial(direct, graph, True), wanted)
        ratio = ours / np.fmin(measured, state)
        row = f"{name:10} {n:5} {ours:8.2f} {measured:14.1f} {state:19.2f} {ratio:7.2f}"
        print(row.replace("nan", "  -"), "pass" if ratio <= 1 else "miss", flush=True)


if __name__ == "__main__":
    main()
