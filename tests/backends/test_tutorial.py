"""The tutorial's backend, installed as a stranger would install it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from gate_backends import EXAMPLE, SHIFT_RULE_TRAINING, assert_learnt

from support import ROOT, qgt_process


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a process that has the package. Installing it uses no network."""
    folder = tmp_path_factory.mktemp("tutorial")
    source, site = shutil.copytree(EXAMPLE, folder / "qgt-tensor"), folder / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", *offline]
    subprocess.run([*pip, "--target", site, source], check=True)
    shutil.rmtree(source)
    paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": paths, "XDG_CACHE_HOME": str(folder)}


def qgt_with(installed, *arguments):
    done = qgt_process(*arguments, "--json", env=os.environ | installed)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", ["qgt_tensor.py", "pyproject.toml"])
def test_the_tutorial_shows_the_example_as_it_is(name):
    page = (ROOT / "docs/writing-a-backend.md").read_text("utf-8")
    assert (EXAMPLE / name).read_text("utf-8") in page


def test_it_is_listed(installed):
    listed = qgt_with(installed, "plugins")["plugins"]
    found = {(plugin["name"], plugin["kind"], plugin["distribution"]) for plugin in listed}
    assert ("tensor", "backend", "qgt-tensor") in found


def test_it_conforms(installed):
    assert qgt_with(installed, "check-backend", "tensor")["conforms"]


def test_gtqc_trains_on_it(installed, tmp_path):
    pytest.importorskip("qgt_gtqc")
    qgt_with(installed, *SHIFT_RULE_TRAINING, "--backend", "tensor", "--out", tmp_path / "run")
    assert_learnt(tmp_path / "run", "tensor")
