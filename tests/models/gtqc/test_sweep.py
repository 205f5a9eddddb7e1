import json

import numpy as np
import pytest

from qgt_core import Correlators, Graph, execute, graph_programs
from qgt_core.walks import walk_amplitudes
from qgt_gtqc.sweep.emulation import Misreading
from support import qgt, qgt_error, qgt_json

SMALL = ("--epochs", 3, "--layers", 1, "--width", 8, "--test", 0.25)


def train(folder, *options):
    qgt_json("gtqc", "train", "tiny", *SMALL, *options, "--out", folder)
    return json.loads((folder / "run.json").read_text())


def test_points_are_what_predict_gives_and_prices_what_estimate_would(tmp_path):
    pytest.importorskip("qgt_braket")
    import qgt_data

    run, grid = tmp_path / "run", ("--shots", "1,1000000", "--noise", "0,0.5", "--repeats", 2)
    record = train(run)
    found = qgt_json("gtqc", "sweep", run, "tiny", *grid, "--price-on", "garnet")
    exact = qgt_json("gtqc", "predict", run, "tiny")["test"]
    assert found["exact"] == {key: pytest.approx(exact[key]) for key in ("accuracy", "roc_auc")}
    assert found["points"][2]["roc_auc"] == pytest.approx(exact["roc_auc"], abs=0.05)
    graphs = qgt_data.load("tiny").graphs
    settings = sum(graphs[k].n for k in record["split"]["test"]) * 8 * 2
    assert found["points"][0]["usd"] == pytest.approx(settings * (0.3 + 0.00145), abs=0.01)
    assert found["points"][3]["usd"] == pytest.approx(settings * (50 * 0.3 + 1450), abs=0.01)
    assert (tmp_path / "run-sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in qgt_error("gtqc", "sweep", run, "tiny")


def test_correlators_on_a_noisy_simulator(tmp_path):
    pytest.importorskip("qgt_cirq")
    pytest.importorskip("qgt_braket")
    run, grid = tmp_path / "run", ("--shots", 100, "--noise", 0.02, "--repeats", 1)
    train(run, "--heads", 1, "--limit", 12)
    command = ("gtqc", "sweep", run, "tiny", "--limit", 12, *grid, "--out", tmp_path / "a.svg")
    text = qgt(*command, "--backend", "cirq").stdout
    assert "rows (test). Prices are for one pass on garnet" in text
    assert "misread bits" in qgt(*command, "--overwrite").stdout
    assert "only simulates" in qgt_error(
        *command, "--backend", "braket:device=garnet", "--noise", 0
    )
    assert "Its options" in qgt_error(*command, "--backend", "numpy")


def test_a_classical_run_is_refused(tmp_path):
    train(tmp_path / "run", "--preset", "classical", "--limit", 8)
    assert "measures nothing" in qgt_error("gtqc", "sweep", tmp_path / "run", "tiny")


def test_misread_bits_have_the_mean_and_spread_of_real_flips():
    pair, backend, rows = Graph.from_edges(2, [(0, 1)]), Misreading(0.1), 600
    programs = graph_programs([pair], np.zeros((rows, 1)))
    (result,) = execute(programs, Correlators(), backend=backend, shots=100, seed=0)
    zz = result.values[:, 0, 1, 2, 2]  # Both bits are 0, and agree unless just one is flipped.
    agree = 0.9**2 + 0.1**2
    assert zz.mean() == pytest.approx(2 * agree - 1, abs=0.012)
    assert zz.std() == pytest.approx(2 * np.sqrt(agree * (1 - agree) / 100), rel=0.1)
    np.testing.assert_array_equal(zz, result.values[:, 1, 0, 2, 2])
    (walk,) = walk_amplitudes([pair], [0.7], backend=backend)
    assert walk.values[0, 0, 0, 0] == pytest.approx(0.8 * np.cos(0.7))
