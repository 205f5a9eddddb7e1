"""GTQC trains on every backend."""

import json

import pytest
from gate_backends import SHIFT_RULE_TRAINING, assert_learnt

from qgt_core import registry
from support import qgt_json

pytest.importorskip("qgt_gtqc")


def needs(backend):
    if backend not in registry.names("backend"):
        pytest.skip(f"{backend} is not installed")


@pytest.mark.parametrize("backend", ["numpy", "fast", "cirq", "qsim", "pennylane", "braket"])
def test_the_loss_falls_with_shots_and_shift_rules(backend, tmp_path):
    needs(backend)
    qgt_json(*SHIFT_RULE_TRAINING, "--backend", backend, "--out", tmp_path / "run")
    assert_learnt(tmp_path / "run", backend)


def test_the_loss_falls_on_the_six_correlators_of_atoms(tmp_path):
    """The angles are frozen, since Braket's analog simulator takes seconds for one gradient."""
    needs("braket-ahs")
    options = "--max-nodes 3 --limit 3 --validation 0 --test 0 --heads 1 --layers 1 --epochs 10"
    atoms = "--backend braket-ahs --hamiltonian rydberg --shots 100"
    run = qgt_json(*f"gtqc train tiny {options} {atoms} --out".split(), tmp_path / "run")
    assert [used["method"] for used in run["correlators"]] == ["sampled pulses"]
    history = json.loads((tmp_path / "run/run.json").read_text())["history"]
    assert history[-1]["train_loss"] < history[0]["train_loss"]
