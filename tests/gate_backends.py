"""What the tests of gate backends share."""

import json
import pickle
import runpy

import numpy as np
import pytest

from qgt_core import (
    Correlators,
    Expectation,
    Gate,
    Param,
    PauliSum,
    Probabilities,
    Program,
    TooLargeError,
    correlations,
    execute,
    gradients,
    graph_programs,
)
from qgt_core.program.circuits import prepare
from support import ROOT, golden, golden_graph, random_graph

EXAMPLE = ROOT / "examples/qgt-tensor"
TensorEvolver = runpy.run_path(str(EXAMPLE / "qgt_tensor.py"))["TensorEvolver"]
SHIFT_RULE_TRAINING = [
    *("gtqc", "train", "tiny", "--limit", 8, "--validation", 0, "--test", 0, "--heads", 1),
    *("--layers", 1, "--shots", 400, "--train-angles", "always", "--epochs", 5),
]


def assert_learnt(folder, backend):
    """A run of SHIFT_RULE_TRAINING sampled on the backend, moved its angles and cut its loss."""
    from qgt_gtqc import GraphModel
    from qgt_gtqc.quantum.correlators import QuantumStates

    run = json.loads((folder / "run.json").read_text())
    assert {used["backend"] for used in run["correlators"]} == {backend}
    assert run["history"][-1]["train_loss"] < run["history"][0]["train_loss"]
    moved = GraphModel.load(folder).states.angles - QuantumStates(1, seed=0).angles
    assert 1e-4 < moved.abs().min() < 0.2


def assert_matches_golden(backend):
    for case in golden("correlators")["cases"]:
        got = correlations(golden_graph(case), case["angles"], case["hamiltonian"], backend=backend)
        np.testing.assert_allclose(got, case["correlators"], atol=1e-5, rtol=0)


def assert_depolarises(backend, noise, shots=None):
    """Each noisy gate shrinks the Bloch vector of each of its qubits by 1 - 4 noise / 3."""
    program = Program(3, [Gate("rx", (0,), 0.7), Gate("rzz", (0, 1), 0.3)])
    measured = Expectation(PauliSum(3, [(1.0, "ZZZ", (0, 1, 2))]))
    (result,) = execute([program], measured, backend=backend, shots=shots, seed=0)
    bound = 1e-12 if shots is None else 5 / np.sqrt(shots)
    assert result.values == pytest.approx(np.cos(0.7) * (1 - 4 * noise / 3) ** 3, abs=bound)


def assert_runs_wide_programs(backend, n, tolerance):
    """A prepared state, then a rotation under n - 1 controls, which mixes two amplitudes."""
    vector = np.random.default_rng(0).normal(size=2**n)
    vector[2:4] = 30, -20
    vector /= np.linalg.norm(vector)
    controls = dict.fromkeys(range(n - 2), 0) | {n - 2: 1}
    steps = [*prepare(vector, range(n)), Gate("ry", (n - 1,), Param(0, 2.0), controls)]
    program, outcomes = Program(n, steps, [0.4]), Probabilities(range(n))
    vector[2:4] = [[np.cos(0.4), -np.sin(0.4)], [np.sin(0.4), np.cos(0.4)]] @ vector[2:4]
    (result,) = execute([program], outcomes, backend=backend)
    np.testing.assert_allclose(result.values, vector**2, atol=tolerance, rtol=0)
    (slope,) = gradients([program], outcomes, [np.eye(1, 2**n, 3)[0]], backend=backend)
    assert slope == pytest.approx(2 * vector[2] * vector[3], abs=10 * tolerance)


def assert_refuses_large_graphs(backend):
    with pytest.raises(TooLargeError, match=r"graph big \(60 nodes.*memory"):
        correlations(random_graph(60, 0.6).replace(name="big"), [0.1, 0.2, 0.3], backend=backend)


def assert_survives_pickling(backend):
    programs = graph_programs([random_graph(3, 1)], [0.3, 0.7, 0.2])
    before, after = (
        execute(programs, Correlators(), backend=b, shots=50, seed=1)[0].values
        for b in (backend, pickle.loads(pickle.dumps(backend)))
    )
    np.testing.assert_array_equal(before, after)
