import os
import socket
import time
import warnings

import numpy as np
import pytest
from loopback_cluster import LOOPBACK, loopback_cluster

from qgt_core import InputError, PluginError, QgtError, QgtWarning, stream_correlations
from qgt_core.executors import using_executor
from support import qgt_json, random_graph

qgt_dask = pytest.importorskip("qgt_dask")


@pytest.fixture(scope="module")
def address():
    with loopback_cluster(2) as (address, _):
        yield address


@pytest.fixture
def executor(address):
    with using_executor(qgt_dask.DaskExecutor(address, timeout=200)) as executor:
        yield executor


def test_pieces_come_back_in_order_from_both_workers(executor):
    table = np.arange(50_000)  # Large enough to be sent once and shared.

    def look_up(item):
        time.sleep(0.05)
        return table[item[1]], os.getpid()

    values, pids = zip(*executor.map(look_up, [(len, k) for k in range(30)]), strict=True)
    assert values == tuple(range(30))
    assert len(set(pids) - {os.getpid()}) == executor.workers == 2


def test_errors_and_warnings_reach_the_caller(executor):
    def complain(item):
        if item:
            raise InputError("a bad piece")
        warnings.warn("an odd piece", QgtWarning, stacklevel=1)

    with pytest.warns(QgtWarning, match="an odd piece"), pytest.raises(InputError, match="a bad"):
        list(executor.map(complain, [0, 1]))


def test_another_version_on_a_worker_is_refused(executor, monkeypatch):
    monkeypatch.setattr(qgt_dask.executor, "_versions", lambda: {"qgt-core": "0.0.1"})
    with pytest.raises(PluginError, match="same version"):
        list(executor.map(abs, [1]))


def test_correlate_equals_the_local_run(address, tmp_path):
    job = ("correlate", "demo", "--max-nodes", 10, "--angles", "0.3,0.4,0.5", "--backend", "numpy")
    job += ("--shots", 10, "--no-cache", "--out")
    qgt_json(*job, tmp_path / "here.npz")
    qgt_json(*job, tmp_path / "there.npz", "--scheduler", address)
    with np.load(tmp_path / "here.npz") as here, np.load(tmp_path / "there.npz") as there:
        np.testing.assert_equal(dict(there), dict(here))


def test_compare_equals_the_local_run(address, tmp_path):
    pytest.importorskip("qgt_compare")
    job = ("compare", "tiny", "--models", "graph-size", "--folds", 4, "--no-cache", "--out")
    here = qgt_json(*job, tmp_path / "here", "--threads", 1)
    there = qgt_json(*job, tmp_path / "there", "--scheduler", address)
    assert there["rows"][0]["scores"] == here["rows"][0]["scores"]


def test_kernel_tiles_equal_the_local_run(address, tmp_path):
    pytest.importorskip("qgt_graphqntk")
    job = ("qntk", "gram", "demo", "--no-cache", "--out")
    qgt_json(*job, tmp_path / "here.npy")
    qgt_json(*job, tmp_path / "there.npy", "--scheduler", address)
    np.testing.assert_array_equal(np.load(tmp_path / "there.npy"), np.load(tmp_path / "here.npy"))


def test_results_survive_a_killed_worker():
    graphs = [random_graph(2, 1, seed=k, weighted=True) for k in range(64 * 12)]
    job = {"graphs": graphs, "angles": [0.3, 0.4, 0.5], "backend": "numpy"}
    local = [result.values for result in stream_correlations(**job)]
    with (
        loopback_cluster(2) as (address, workers),
        using_executor(qgt_dask.DaskExecutor(address, 200)),
    ):
        results = stream_correlations(**job)
        first = next(results)
        workers[0].kill()
        np.testing.assert_array_equal([result.values for result in (first, *results)], local)


def test_no_scheduler_no_workers_and_a_lost_scheduler():
    with socket.socket() as reserved:
        reserved.bind((LOOPBACK, 0))
        with pytest.raises(QgtError, match="Cannot reach"):
            qgt_dask.DaskExecutor(f"tcp://{LOOPBACK}:{reserved.getsockname()[1]}", timeout=0.2)
    with loopback_cluster(0) as (address, _), pytest.raises(QgtError, match="dask"):
        qgt_dask.DaskExecutor(address, timeout=1)
    with loopback_cluster(1) as (address, _):
        executor = qgt_dask.DaskExecutor(address, timeout=5)
        pieces = executor.map(time.sleep, [0, 60])
        next(pieces)
    with using_executor(executor), pytest.raises(QgtError, match="Lost the scheduler"):
        next(pieces)
