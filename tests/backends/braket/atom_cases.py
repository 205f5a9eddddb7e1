"""Graphs and comparisons that the tests of the atom backend share."""

import numpy as np

from qgt_core import Correlators, Graph, correlations, execute, graph_programs

ANGLES = [0.55, 0.6, 0.3]
PAIR = Graph.from_edges(2, [(0, 1)])
PATH_AND_ONE = Graph.from_edges(4, [(0, 2), (2, 3)])


def chain(n):
    return Graph.from_edges(n, [(k, k + 1) for k in range(n - 1)], name="chain")


def ring(n):
    return Graph.from_edges(n, [(k, (k + 1) % n) for k in range(n)])


def symmetric(graph, angles, hamiltonian="rydberg"):
    values = correlations(graph, angles, hamiltonian, backend="numpy")
    return (values + values.swapaxes(-1, -2)) / 2


def measure(backend, graph=PAIR, angles=ANGLES, hamiltonian="rydberg", shots=100, seed=0):
    programs = graph_programs([graph], angles, hamiltonian)
    return execute(programs, Correlators(), backend=backend, shots=shots, seed=seed)[0]


def assert_within_sampling_error(result, expected, bias=0.0):
    assert np.all(np.abs(result.values - expected) <= 4.5 * result.errors + bias + 1e-12)
