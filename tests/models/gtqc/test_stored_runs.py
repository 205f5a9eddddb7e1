import shutil
from pathlib import Path

import numpy as np
import pytest

import qgt_data
from qgt_core import Graph, correlations
from qgt_gtqc import GraphModel, Settings
from qgt_gtqc.reproduce import benchmark
from support import qgt_error, qgt_json


def test_a_run_folder_of_the_first_release_still_predicts():
    model, data = GraphModel.load(Path(__file__).with_name("first_release")), qgt_data.load("tiny")
    np.testing.assert_array_equal(model.predict(data), data.targets)
    as_released = [0.055334, 0.950153, 0.040567]
    np.testing.assert_allclose(model.probabilities(data)[:3, 0], as_released, atol=1e-5)


def test_a_run_folder_of_format_2_still_predicts():
    pytest.importorskip("rdkit")
    model = GraphModel.load(Path(__file__).with_name("second_format"))
    as_saved = [3.22193, 3.64235]
    np.testing.assert_allclose(model.predict(["OCCc1ccccc1", "CC(=O)O"]), as_saved, atol=1e-3)


def test_reproduce_trains_only_the_missing_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark, "locate", lambda name, folder: "tiny")
    monkeypatch.setitem(benchmark.MODELS, "gtqc", Settings(width=8, layers=1, epochs=2))
    command = ("gtqc", "reproduce", "--only", "Letter-med", "--model", "gtqc", "--seeds", 2)
    (first,) = qgt_json(*command, "--out", tmp_path)["rows"]
    kept, lost = (tmp_path / "runs/Letter-med" / f"gtqc-{seed}/run.json" for seed in (0, 1))
    record = kept.read_text()
    shutil.rmtree(lost.parent)
    (second,) = qgt_json(*command, "--out", tmp_path)["rows"]
    assert (second["scores"], kept.read_text(), lost.exists()) == (first["scores"], record, True)
    assert "| paper: GTQC | 0.66 |" in (tmp_path / "benchmark.md").read_text()

    monkeypatch.setitem(benchmark.MODELS, "gtqc", Settings(width=8, layers=1, epochs=3))
    assert "other data or settings" in qgt_error(*command, "--out", tmp_path)


def test_a_rydberg_model_of_the_first_release_keeps_its_atom_layouts():
    pytest.importorskip("qgt_braket")
    model = GraphModel.load(Path(__file__).with_name("first_release_rydberg"))
    tree = Graph.from_edges(6, [(0, 1), (1, 2), (2, 3), (1, 4), (4, 5)])
    np.testing.assert_allclose(model.probabilities([tree]), [[0.250547, 0.749453]], atol=1e-3)
    pairs = correlations(tree, [0.5, 0.4, 0.3], model.settings.hamiltonian)
    assert pairs[0, 2, 2, 2] == pytest.approx(0.085287, abs=1e-3)
