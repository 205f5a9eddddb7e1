"""The plain install, from a git URL and outside the checkout."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from support import ROOT

pytestmark = pytest.mark.skipif(
    not (shutil.which("git") and find_spec("pip") and (ROOT / ".git").exists()),
    reason="needs git, pip and a clone",
)


def test_plain_install_correlates_without_torch_and_uninstalls(tmp_path):
    def call(*args):
        done = subprocess.run(args, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    call(sys.executable, "-m", "venv", "--without-pip", "env")
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python")
    qgt = tmp_path / "env/bin/qgt"
    call(*pip, "install", "--no-cache-dir", "--no-compile", f"qgt @ git+file://localhost{ROOT}")
    installed = {package["name"] for package in json.loads(call(*pip, "list", "--format=json"))}
    assert not installed & {"torch", "numba", "cirq-core", "pennylane"}

    (tmp_path / "edge.txt").write_text("0 1\n")
    call(qgt, "correlate", "edge.txt", "--angles", "0.3,0.7,0", "--out", "edge.npz")
    assert np.load(tmp_path / "edge.npz")["values_0"][0, 1, 2, 2] == pytest.approx(np.cos(0.6) ** 2)

    assert "qgt-numpy" in call(qgt, "plugins")
    call(*pip, "uninstall", "--yes", "qgt-numpy")
    assert "qgt-numpy" not in call(qgt, "plugins")
