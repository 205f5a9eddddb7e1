from pathlib import Path

import numpy as np
import pytest

import qgt_data
from support import qgt_json


def test_a_run_folder_of_the_first_release_still_predicts():
    found = qgt_json("qntk", "predict", Path(__file__).with_name("first_release"), "tiny")
    assert found["predictions"] == qgt_data.load("tiny").targets.tolist()


def test_a_format_2_folder_still_predicts():
    """It holds the codes of atoms and the keys of their measurements, so neither may change."""
    pytest.importorskip("rdkit")
    run = Path(__file__).with_name("format_2")
    found = qgt_json("qntk", "predict", run, run.with_suffix(".csv"))
    expected = [[0.8782, 0.1142], [0.8782, 0.1600], [0.8782, 0.8473], [0.8782, 0.1142]]
    np.testing.assert_allclose(found["probabilities"][:4], expected, atol=1e-3)
