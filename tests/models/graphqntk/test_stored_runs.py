from pathlib import Path

import qgt_data
from support import qgt_json


def test_a_run_folder_of_the_first_release_still_predicts():
    found = qgt_json("qntk", "predict", Path(__file__).with_name("first_release"), "tiny")
    assert found["predictions"] == qgt_data.load("tiny").targets.tolist()
