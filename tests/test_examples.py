"""The example Hamiltonian, Observable and Aggregator, installed and used from the command line."""

import json
import os

import numpy as np
import pytest
from scipy.linalg import expm

import qgt_data
from qgt_core import Correlators, Expectation, Graph, PauliSum, checked_angles, ising
from qgt_core.conformance.reference import expected
from support import qgt_process

ANGLES = checked_angles([0.3, 0.7, 0.2])
PATH = Graph.from_edges(4, [(0, 1), (1, 2), (2, 3)])
LABELS = [1, 0, 3, 2]


@pytest.fixture
def qgt(installed):
    def run(*arguments):
        done = qgt_process(*arguments, "--json", env=os.environ | installed)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def correlate(qgt, tmp_path):
    tables = {"A": PATH.edges + 1, "graph_indicator": [1] * 4, "node_labels": LABELS}
    for name, rows in (tables | {"graph_labels": [0]}).items():
        np.savetxt(tmp_path / f"P_{name}.txt", rows, "%d", ", ")
    return lambda *options: qgt("correlate", tmp_path, "--angles", "0.3,0.7,0.2", *options)


def test_a_hamiltonian_with_local_fields(correlate):
    fields = [(0.2 * label, "Z", (node,)) for node, label in enumerate(LABELS)]
    program = PauliSum(4, [*ising(PATH).terms(), *fields]).layered(ANGLES)
    values = correlate("--hamiltonian", "fields:strength=0.2")["values"]
    np.testing.assert_allclose(values, expected(program, Correlators()), atol=1e-10)


def test_an_observable(correlate):
    words = (PauliSum(4, [(1, "YYY", range(first, first + 3))]) for first in (0, 1))
    wanted = [expected(ising(PATH).layered(ANGLES), Expectation(word)) for word in words]
    values = correlate("--observable", "strings:axis=Y")["values"]
    np.testing.assert_allclose(values, wanted, atol=1e-10)


def test_an_aggregator_in_graphqntk(qgt, tmp_path):
    kernels = pytest.importorskip("qgt_graphqntk")
    from qgt_core import Aggregator

    class Heat(Aggregator):
        def matrix(self, graph):
            return expm(2 * (graph.adjacency() - np.diag(graph.degrees)))

    qgt("qntk", "gram", "tiny", "--aggregator", "heat:time=2", "--out", tmp_path / "gram.npy")
    wanted = kernels.GraphNTK(aggregator=Heat()).fit_transform(qgt_data.load("tiny").graphs)
    np.testing.assert_allclose(np.load(tmp_path / "gram.npy"), wanted, atol=1e-6)


def test_an_aggregator_in_gtqc(qgt, tmp_path):
    pytest.importorskip("qgt_gtqc")
    run = tmp_path / "run"
    trained = qgt(
        "gtqc", "train", "tiny", "--aggregator", "heat:time=2", "--epochs", 30, "--out", run
    )
    assert json.loads((run / "run.json").read_text())["settings"]["aggregator"] == "heat:time=2"
    assert trained["train"]["error"] < 0.25
