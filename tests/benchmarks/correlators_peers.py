"""The jobs of correlators.py, written for other simulators.

Each function builds its circuit and observables once, outside the clock, and returns the call to
time. Values come in the order of ``upper``. With ``measures`` = k the simulator itself measures
every k-th product, and with 0 it returns its state.
"""

import itertools

import numpy as np

from qgt_core import Correlators

COMPLEX = {"single": np.complex64, "double": np.complex128}


def upper(values):
    return values[np.triu_indices(len(values), 1)].ravel()


def products(n):
    return [
        (i, a, j, b)
        for i, j in itertools.combinations(range(n), 2)
        for a, b in itertools.product("XYZ", repeat=2)
    ]


def gates(graph, angles):
    """(index of the angle, qubits, its factor) for each rx and rzz."""
    for k in range(len(angles)):
        if k % 2:
            yield from (
                (k, e, 2 * w) for e, w in zip(graph.edges.tolist(), graph.couplings, strict=True)
            )
        else:
            yield from ((k, [q], 2) for q in range(graph.n))


def from_state(state):
    """One blocked BLAS product of the 3n vectors P|state>: quicker than the peers' own sums."""
    return upper(Correlators().from_state(state))


def qsim(graph, angles, precision, measures):
    import cirq
    import qsimcirq

    line = cirq.LineQubit.range(graph.n)
    circuit = cirq.Circuit(
        (cirq.ZZ ** (f * angles[k] / np.pi) if k % 2 else cirq.rx(f * angles[k])).on(
            *(line[q] for q in qubits)
        )
        for k, qubits, f in gates(graph, angles)
    )
    fused = 4 if graph.n >= 16 else 2
    simulator = qsimcirq.QSimSimulator(
        qsimcirq.QSimOptions(max_fused_gate_size=fused, cpu_threads=1),
        circuit_memoization_size=1,
    )
    if not measures:
        return lambda: from_state(simulator.simulate(circuit).final_state_vector)
    words = [cirq.PauliString({line[i]: a, line[j]: b}) for i, a, j, b in products(graph.n)]
    return lambda: np.real(simulator.simulate_expectation_values(circuit, words[::measures]))


def qulacs(graph, angles, precision, measures):
    import qulacs

    top, circuit = graph.n - 1, qulacs.QuantumCircuit(graph.n)
    for k, qubits, f in gates(graph, angles):
        if k % 2:
            circuit.add_multi_Pauli_rotation_gate([top - q for q in qubits], [3, 3], -f * angles[k])
        else:
            circuit.add_RX_gate(top - qubits[0], -f * angles[k])
    state = qulacs.QuantumState(graph.n)
    words = [
        qulacs.PauliOperator(f"{a} {top - i} {b} {top - j}", 1) for i, a, j, b in products(graph.n)
    ]

    def run():
        state.set_zero_state()
        circuit.update_quantum_state(state)
        if measures:
            return np.real([word.get_expectation_value(state) for word in words[::measures]])
        return from_state(state.get_vector())

    return run


def _lightning_parts(graph, angles, precision):
    import pennylane as qml

    device = qml.device("lightning.qubit", wires=graph.n, c_dtype=COMPLEX[precision])
    steps = [
        (qml.IsingZZ if k % 2 else qml.RX)(f * angles[k], q) for k, q, f in gates(graph, angles)
    ]
    words = [getattr(qml, a)(i) @ getattr(qml, b)(j) for i, a, j, b in products(graph.n)]
    return qml, device, steps, words


def lightning(graph, angles, precision, measures):
    qml, device, steps, words = _lightning_parts(graph, angles, precision)
    wanted = [*map(qml.expval, words[::measures])] if measures else [qml.state()]
    tape = qml.tape.QuantumScript(steps, wanted)
    finish = np.array if measures else from_state
    return lambda: finish(device.execute(tape))


def lightning_adjoint(graph, angles, precision, weights):
    """The value of one weighted sum of all correlators, then its gradient."""
    qml, device, steps, words = _lightning_parts(graph, angles, precision)
    total = qml.expval(qml.Hamiltonian(upper(weights).tolist(), words))
    tape = qml.tape.QuantumScript(steps, [total], trainable_params=range(len(steps)))
    owners, _, factors = zip(*gates(graph, angles), strict=True)

    def run():
        (value,), (slopes,) = device.execute_and_compute_derivatives([tape])
        return np.array([value, *np.bincount(owners, np.array(slopes) * factors)])

    return run


def torch_autograd(graph, angles, weights, device):
    """The same sum and gradient in single precision, one gate at a time."""
    import torch

    n = graph.n
    bits = (
        torch.arange(1 << n, device=device) >> torch.arange(n - 1, -1, -1, device=device)[:, None]
    )
    signs, weights = 1.0 - 2 * (bits & 1), torch.tensor(weights, device=device).float()

    def flipped(state, q):
        return state.view(1 << q, 2, -1).flip(1).flatten()

    def run():
        free = torch.tensor(angles, device=device, requires_grad=True)
        state = torch.eye(1, 1 << n, dtype=torch.complex64, device=device)[0]
        for k, qubits, f in gates(graph, angles):
            acted = (
                signs[qubits[0]] * signs[qubits[1]] * state if k % 2 else flipped(state, *qubits)
            )
            state = torch.cos(f / 2 * free[k]) * state - 1j * torch.sin(f / 2 * free[k]) * acted
        x = torch.stack([flipped(state, q) for q in range(n)])
        rows = torch.view_as_real(torch.stack([x, -1j * signs * x, signs * state], 1)).view(
            3 * n, -1
        )
        value = ((rows @ rows.T).view(n, 3, n, 3).transpose(1, 2) * weights).sum()
        value.backward()
        return np.array([value.item(), *free.grad.tolist()])

    return run


def expm_multiply(graph, angles, zz):
    """One XY or XXZ layer on the first mixer's state. The matrix is built outside the clock."""
    from scipy import sparse
    from scipy.sparse.linalg import expm_multiply

    indices = np.arange(1 << graph.n, dtype=np.int32)
    diagonal, rows, columns = np.zeros(len(indices)), [], []
    for i, j in graph.n - 1 - graph.edges:
        differ = (indices >> i ^ indices >> j) & 1
        diagonal += zz * (1 - 2 * differ)
        rows.append(indices[differ == 1])
        columns.append(rows[-1] ^ np.int32(1 << i | 1 << j))
    places = np.concatenate(rows), np.concatenate(columns)
    hops = sparse.csr_array((np.full(len(places[0]), 2.0), places), shape=(len(indices),) * 2)
    matrix = (-1j * angles[1] * (hops + sparse.diags_array(diagonal))).tocsr()
    count = np.bitwise_count(indices).astype(int)
    start = np.cos(angles[0]) ** (graph.n - count) * (-1j * np.sin(angles[0])) ** count
    return lambda: expm_multiply(matrix, start, traceA=0)
