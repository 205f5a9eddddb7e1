"""The circuits behind tests/golden/kicked-ising.json and qaoa.json."""

import numpy as np

from qgt_core import Evolve, Expectation, Gate, Graph, Mixer, Param, PauliSum, Program, ising
from support import golden


def kicked_ising(case, thetas):
    """The program, as a sweep over ``thetas``, and the observable."""
    coupling = ising(Graph.from_edges(127, golden("kicked-ising")["edges"]))
    kick = Evolve(Mixer(127), Param(0, 0.5))
    steps = [kick, Evolve(coupling, -np.pi / 4)] * case["steps"]
    steps += [kick] if case.get("final_x_layer") else []
    mean = [(1 / 127, "Z", (q,)) for q in range(127)]
    terms = [(1, case["word"], case["qubits"])] if "word" in case else mean
    return Program(127, steps, np.reshape(thetas, (-1, 1))), Expectation(PauliSum(127, terms))


def regular_tree(depth):
    """All of a 3-regular tree within ``depth`` steps of the edge (0, 1)."""
    n = 2 ** (depth + 2) - 2
    return Graph.from_edges(n, [(0, 1), *((k // 2 - 1, k) for k in range(2, n))])


def qaoa(graph, gammas, betas):
    steps, depth = [Gate("h", (q,)) for q in range(graph.n)], len(gammas)
    for k in range(depth):
        steps += [Evolve(ising(graph), -Param(k)), Evolve(Mixer(graph.n), Param(depth + k))]
    return Program(graph.n, steps, [*gammas, *betas])


def cut(graph, count):
    """The expected number of the first ``count`` edges that are cut."""
    terms = [(-0.5, "ZZ", edge) for edge in graph.edges[:count]]
    return Expectation(PauliSum(graph.n, [(count / 2, "", ()), *terms]))
