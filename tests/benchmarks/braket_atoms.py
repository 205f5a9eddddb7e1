"""How faithful the atom backend is: its pulses, and Braket's simulator.

python tests/benchmarks/braket_atoms.py
"""

import itertools

import numpy as np

from qgt_braket import AtomEvolver
from qgt_core import Correlators, Graph, execute, graph_programs

SHOTS, MOST_SIGMAS = 8000, 4.5
GRAPHS = {
    "4-path": Graph.from_edges(4, [(0, 1), (1, 2), (2, 3)]),
    "3-leaf star": Graph.from_edges(4, [(0, 1), (0, 2), (0, 3)]),
    "4-leaf star": Graph.from_edges(5, [(0, 1), (0, 2), (0, 3), (0, 4)]),
    "6-ring": Graph.from_edges(6, [(k, (k + 1) % 6) for k in range(6)]),
}
SWEEP = [(theta, t, 0.3) for theta, t in itertools.product((0.15, 0.4, 0.65), (0.2, 0.5, 0.8))]


def pulse_error(graph, hamiltonian, approximate):
    (program,) = graph_programs([graph], SWEEP, hamiltonian)
    return AtomEvolver(approximate=approximate).preview(program, SHOTS)["pulse_error"]


def sigmas(graph):
    """The simulator's largest distance from our integration of the pulses, in standard errors."""
    programs, backend = graph_programs([graph], SWEEP[-2], "rydberg"), AtomEvolver()
    (result,) = execute(programs, Correlators(), backend=backend, shots=SHOTS, seed=0)
    expected, pairs = backend.experiments(programs[0])[0].expected(), np.triu_indices(graph.n, 1)
    return np.abs((result.values - expected)[pairs] / result.errors[pairs]).max()


if __name__ == "__main__":
    print(f"graph        rydberg  ising, local  ising, echo  sigmas (target <= {MOST_SIGMAS})")
    for name, graph in GRAPHS.items():
        cases = (("rydberg", False), ("ising", "local"), ("ising", "echo"))
        native, local, echo = (pulse_error(graph, *case) for case in cases)
        worst = sigmas(graph)
        verdict = "pass" if worst <= MOST_SIGMAS else "miss"
        print(f"{name:12} {native:7.3f} {local:13.3f} {echo:12.3f} {worst:7.1f} {verdict}")
