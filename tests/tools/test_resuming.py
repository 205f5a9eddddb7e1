"""Real commands that are killed, or whose disk fills."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from qgt_core.cache import cache_folder
from support import qgt_json, qgt_process

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and resource limits")

CORRELATE = "correlate demo --max-nodes 10 --angles 0.3,0.4,0.5 --backend numpy --shots 20"
JOBS = {
    "qgt_data": CORRELATE,
    "qgt_compare": "compare tiny --models graph-size,weisfeiler-lehman --folds 6",
    "qgt_gtqc": "gtqc train tiny --epochs 40 --width 16 --layers 1",
}
EAGER_CHECKPOINTS = "import qgt_core.runs.checkpoints as c; c.SECONDS_BETWEEN = 0"


def outcome(out):
    if out.is_file():
        with np.load(out) as saved:
            return dict(saved)
    if (out / "predictions.csv").exists():
        return (out / "predictions.csv").read_text()
    return (out / "weights.safetensors").read_bytes(), json.loads((out / "run.json").read_text())[
        "test"
    ]


def stored():
    return list(cache_folder().glob("results/*/*.npz"))


@pytest.mark.parametrize("package", JOBS)
def test_a_killed_run_resumes_to_the_same_result(tmp_path, package):
    pytest.importorskip(package)
    job = [*JOBS[package].split(), "--out"]
    setup = EAGER_CHECKPOINTS if package == "qgt_gtqc" else "pass"
    script = f"{setup}; from qgt_core.cli import main; main()"
    threads = "2" if package == "qgt_compare" else "1"
    command = [sys.executable, "-c", script, *job, tmp_path / "out", "--threads", threads]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while process.poll() is None and not stored():
            time.sleep(0.002)
        process.kill()
        process.communicate(timeout=600)  # Ends once no worker process holds the pipe.
    assert stored()
    for name, *more in (["out", "--overwrite"], ["fresh", "--no-cache"]):
        qgt_json(*job, tmp_path / name, "--threads", 1, *more)
    np.testing.assert_equal(outcome(tmp_path / "out"), outcome(tmp_path / "fresh"))
    assert not list(tmp_path.glob(".out*"))


def test_a_full_disk_leaves_earlier_results_whole(tmp_path):
    def fill_the_disk():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    job = [*CORRELATE.split(), "--out", tmp_path / "c.npz", "--overwrite"]
    qgt_json(*job, "--limit", 5)
    before = {path: path.read_bytes() for path in (tmp_path / "c.npz", *stored())}
    failed = qgt_process(*job, "--limit", 10, preexec_fn=fill_the_disk)
    assert failed.returncode == 1
    assert "Cannot write to the cache" in failed.stderr
    assert f"File too large: '{tmp_path / 'c.npz'}'" in failed.stderr
    assert {path: path.read_bytes() for path in (*tmp_path.iterdir(), *stored())} == before
