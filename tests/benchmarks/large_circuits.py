"""The fast backend on large circuits: checks published answers, then prints CPU times.

    python tests/benchmarks/large_circuits.py [SECTION ...]

With no section named, all run, on one thread and after compilation. Every timed call builds its
program anew, so planning is on the clock. The exit status is 1 if a target is missed.
"""

import os
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["QGT_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

import networkx as nx
import numpy as np
from backends.fast.published import cut, kicked_ising, qaoa, regular_tree
from correlators import MISSED, agree, judge

from qgt_core import (
    Correlators,
    Graph,
    TooLargeError,
    correlations,
    execute,
    gradients,
    graph_programs,
)
from support import golden

ANGLES = (0.3, 0.7, 0.2, 0.5, 0.1)


def timed(call, repeats=1):
    times = []
    for _ in range(repeats):
        start, result = time.process_time(), call()
        times.append(time.process_time() - start)
    return min(times), result


def value(program, observable, backend="fast"):
    return execute([program], observable, backend=backend)[0].values


def kicked():
    """The four five-step cases of the 127-qubit experiment, at all 17 angles."""
    for case in golden("kicked-ising")["cases"][:4]:
        try:
            job = kicked_ising(case, np.arange(17) * np.pi / 32)
            seconds, found = timed(lambda job=job: value(*job))
        except TooLargeError:
            print(f"{case['name']}: refused")
            continue
        judge(
            f"{case['name']}, off by {agree(case['name'], found, case['values'], 1e-6):.0e}",
            seconds,
            "s",
        )


def quimb():
    """Z on qubit 62 after five steps. Only quimb's circuit is built outside the clock."""
    from quimb.tensor import Circuit

    def peer():
        circuit = Circuit(127)
        for _ in range(5):
            circuit.apply_gates([("RX", np.pi / 4, q) for q in range(127)])
            circuit.apply_gates([("RZZ", -np.pi / 2, *e) for e in golden("kicked-ising")["edges"]])
        z = np.diag([1.0, -1.0])
        return timed(lambda: circuit.local_expectation(z, 62, optimize="greedy").real)

    case = {"steps": 5, "word": "Z", "qubits": [62]}
    own, found = timed(lambda: value(*kicked_ising(case, np.pi / 4)), 5)
    other, wanted = min(peer() for _ in range(3))
    agree("quimb", found, wanted, 1e-10)
    judge(f"Z62: {1e3 * own:.3g} ms, quimb {other:.3g} s", other / own, "x", least=20)


def maxcut():
    for depth, case in golden("qaoa")["depths"].items():
        tree = regular_tree(int(depth))
        job = qaoa(tree, case["gamma"], case["beta"]), cut(tree, 1)
        seconds, found = timed(lambda job=job: value(*job))
        judge(
            f"QAOA, depth {depth}, off by {agree('QAOA', found, case['cut'], 1e-9):.0e}",
            seconds,
            "s",
        )
    graph = Graph.from_edges(1000, nx.random_regular_graph(3, 1000, seed=0).edges)
    case = golden("qaoa")["depths"]["3"]
    seconds, _ = timed(
        lambda: gradients(
            [qaoa(graph, case["gamma"], case["beta"])],
            cut(graph, 1500),
            [np.ones(())],
            backend="fast",
        ),
        3,
    )
    judge("QAOA gradient, 1,000 nodes, depth 3", seconds, "s", most=1)


def noise():
    """Two noisy Ising layers."""
    graph = Graph.from_edges(8, nx.newman_watts_strogatz_graph(8, 2, 0.3, seed=1).edges)
    found, wanted = (
        correlations(graph, ANGLES, backend=f"{b}:noise=0.01") for b in ("fast", "cirq")
    )
    print(f"noise, 8 nodes: within {agree('cirq', found, wanted, 1e-10):.0e} of Cirq")
    graph = Graph.from_edges(127, golden("kicked-ising")["edges"])
    seconds, _ = timed(lambda: correlations(graph, ANGLES, backend="fast:noise=0.01"))
    judge("noise, all pairs of 127 nodes", seconds, "s")


def unfamiliar():
    """The large data set of timings.py, at depth 2."""
    sizes = np.random.default_rng(7).integers(20, 61, 1000).tolist()
    graphs = [
        Graph.from_edges(
            n, nx.newman_watts_strogatz_graph(n, 2, 0.15 + 0.15 * (k % 2), seed=k).edges
        )
        for k, n in enumerate(sizes)
    ]
    seconds, _ = timed(lambda: correlations(graphs, ANGLES, backend="fast"))
    judge("1,000 unfamiliar graphs, depth 2", seconds, "s", most=2)


def lattice():
    """All 3 million edges of a triangular lattice."""
    nodes = np.arange(10**6).reshape(1000, 1000)
    ends = [np.roll(nodes, shift, (0, 1)) for shift in ((1, 0), (0, 1), (1, 1))]
    graph = Graph.from_edges(10**6, np.stack([np.tile(nodes.ravel(), 3), np.ravel(ends)], axis=1))
    job = graph_programs([graph], ANGLES[:3]), Correlators(graph.edges)
    seconds, (result,) = timed(lambda: execute(*job, backend="fast"))
    judge("one layer, 3 million edges", seconds, "s", most=10)
    judge("  its gradient", timed(lambda: gradients(*job, [result.values], backend="fast"))[0], "s")
    judge("  two layers", timed(lambda: value(*graph_programs([graph], ANGLES), job[1]))[0], "s")


def compile_kernels():
    ring = Graph.from_edges(40, [(q, (q + 1) % 40) for q in range(40)])
    for angles in (ANGLES[:3], ANGLES):
        for observable in (Correlators(), Correlators(ring.edges), cut(ring, 1)):
            job = graph_programs([ring], angles), observable
            gradients(*job, [execute(*job, backend="fast")[0].values], backend="fast")
    value(qaoa(regular_tree(1), [0.1], [0.2]), cut(regular_tree(1), 1))  # By state vector.
    value(*kicked_ising(golden("kicked-ising")["cases"][2], 0.1))  # With slices.


if __name__ == "__main__":
    sections = {f.__name__: f for f in (kicked, quimb, maxcut, noise, unfamiliar, lattice)}
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"no section {', '.join(unknown)}; choose from {', '.join(sections)}")
    compile_kernels()
    for name in sys.argv[1:] or sections:
        sections[name]()
    sys.exit(bool(MISSED))
