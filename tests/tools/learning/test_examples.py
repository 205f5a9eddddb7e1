"""The example model and kernel, installed as a stranger would install them."""

import csv
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from qgt_core.cache import cache_folder
from support import ROOT, qgt_process

MODULES = ["qgt-spins-model/qgt_spins_model.py", "qgt-zz-kernel/qgt_zz_kernel.py"]
ON_NUMPY = ["--backend", "numpy", "--threads", "1"]
EAGER = "import qgt_core.runs.checkpoints as c; c.SECONDS_BETWEEN = 0"
EPOCHS_RUN = """
from qgt_core import hookimpl, registry

class Counter:
    @hookimpl
    def qgt_progress(self, task, done):
        if task == "epochs":
            print(done, file=__import__("sys").stderr)

registry.register("hook", "counter", Counter())
"""


def run(installed, *arguments):
    done = qgt_process(*arguments, *ON_NUMPY, "--json", env=os.environ | installed)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("module", MODULES)
def test_each_is_short_and_the_manual_shows_it_as_it_is(module):
    source = (ROOT / "examples" / module).read_text("utf-8")
    assert len(source.splitlines()) <= 60
    assert source in (ROOT / "docs/writing-a-model.md").read_text("utf-8")


def test_both_get_a_row_in_compare(installed, tmp_path):
    pytest.importorskip("qgt_compare")
    job = ("compare", "demo", "--max-nodes", 10, "--folds", 2, "--out", tmp_path / "out")
    rows = run(installed, *job, "--models", "spins:epochs=100,zz,majority")["rows"]
    assert [(row["quantum"], row["mean"] > 0.8) for row in rows] == [(True, True)] * 2 + [
        (False,) * 2
    ]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_the_model_trains_resumes_and_predicts(installed, tmp_path):
    def command(setup, *arguments):
        script = f"{setup}\nfrom qgt_core.cli import main; main()"
        return [sys.executable, "-c", script, *job, *arguments, *ON_NUMPY]

    job, environment = ["train", "spins:epochs=3000", "tiny", "--out"], os.environ | installed
    with subprocess.Popen(command(EAGER, tmp_path / "run"), env=environment) as process:
        while process.poll() is None and not list(cache_folder().glob("*/checkpoints/*.npz")):
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "run").exists()
    resumed = command(EPOCHS_RUN, tmp_path / "run")
    log = subprocess.run(resumed, env=environment, capture_output=True, text=True, check=True)
    assert 2 < sum(line.isdigit() for line in log.stderr.splitlines()) < 3002
    assert run(installed, *job, tmp_path / "fresh", "--no-cache")["train"]["error"] == 0
    with (
        np.load(tmp_path / "run/arrays.npz") as ours,
        np.load(tmp_path / "fresh/arrays.npz") as fresh,
    ):
        np.testing.assert_equal(dict(ours), dict(fresh))

    run(installed, "predict", tmp_path / "run", "tiny", "--out", tmp_path / "p.csv")
    with (tmp_path / "p.csv").open() as file:
        chances = [float(row["label_probability_cycle"]) for row in csv.DictReader(file)]
    assert np.mean(np.round(chances) == np.arange(24) % 2) > 0.8
