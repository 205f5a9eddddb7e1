import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which are never committed."""
    if not os.environ.get("QGT_DATA"):
        pytest.skip("set QGT_DATA to the folder of real data sets")
    return Path(os.environ["QGT_DATA"])


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The environment of a process that has the packages in examples/, installed offline."""
    folder = tmp_path_factory.mktemp("examples")
    sources = shutil.copytree(Path(__file__).parents[1] / "examples", folder / "sources")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", *offline]
    subprocess.run([*pip, "--target", folder / "site", *sources.iterdir()], check=True)
    shutil.rmtree(sources)
    paths = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": paths, "XDG_CACHE_HOME": str(folder)}


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("QGT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
