"""The cache, and correlators that go through it and through executors."""

import errno
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from qgt_core import (
    Correlators,
    Graph,
    InputError,
    QgtWarning,
    TooLargeError,
    cache,
    correlations,
    execute,
    get_backend,
    graph_programs,
    measure_correlations,
    stream_correlations,
)
from qgt_core.cache import Cache, content_key, source_hash, using_cache
from qgt_core.executors import Executor, resumable_map, using_executor
from support import random_graph

ANGLES = [0.3, 0.4, 0.5]
ENTRY = {"a": np.arange(5000.0), "b": np.array(["x"])}
GRAPHS = [random_graph(2 + k % 2, 0.8, seed=k, weighted=True) for k in range(70)]
BATCHES = []


class Counting(type(get_backend("numpy"))):
    cacheable = True

    def __init__(self, gain=1.0, **able):
        self.gain, self.capabilities = gain, replace(self.capabilities, **able)

    def run(self, programs, observables, **options):
        BATCHES.append(len(programs))
        results = super().run(programs, observables, **options)
        return [replace(r, values=self.gain * r.values, details={"k": 1}) for r in results]


class Backwards(Executor):
    """Runs copies of the pieces, last first."""

    workers, pieces = 3, 0

    def map(self, function, items):
        self.pieces += len(items)
        function, items = pickle.loads(pickle.dumps((function, items)))
        return reversed([function(item) for item in reversed(items)])


@pytest.fixture(autouse=True)
def store_everything(monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_STORING_SECONDS", 0)
    monkeypatch.setattr(cache, "_DISK_BYTES_PER_SECOND", np.inf)
    BATCHES.clear()


def test_keys_see_content_type_and_shape():
    graph, zeros = GRAPHS[1], np.zeros(4)
    parts = [
        graph,
        graph.replace(weights=None),
        zeros,
        zeros.astype(int),
        zeros.reshape(2, 2),
        "1",
        1,
    ]
    assert len({content_key(part) for part in parts}) == len(parts)
    assert content_key({"a": 1, "b": graph}) == content_key({"b": graph.replace(name="g"), "a": 1})
    assert source_hash(Cache) is not None
    assert source_hash(lambda: 0) is None


def test_damage_is_never_returned(tmp_path):
    store = Cache(tmp_path)
    store.put("kind", "k", ENTRY)
    (path,) = tmp_path.rglob("*.npz")
    whole = path.read_bytes()
    for place in [*range(0, 250, 3), 20_000, *range(len(whole) - 150, len(whole), 3)]:
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            np.testing.assert_equal(store.memo("kind", "k", lambda: ENTRY), ENTRY)


def test_a_full_disk_costs_only_a_warning(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = Cache(tmp_path)
    store.put("kind", "k", ENTRY)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(QgtWarning, match="No space left"):
        store.put("kind", "k", {"a": np.ones(1)})
    np.testing.assert_equal(store.get("kind", "k"), ENTRY)
    assert len(store.entries()) == 1


def test_concurrent_writers_and_readers(tmp_path):
    def work(k):
        Cache(tmp_path).put("kind", "k", {"a": np.full(50_000, k)})
        return np.ptp(Cache(tmp_path).get("kind", "k")["a"])

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(work, range(20)))


def test_the_least_recently_used_and_the_abandoned_go(tmp_path, monkeypatch):
    monkeypatch.setenv("QGT_CACHE_GB", "0.00015")
    store, folder = Cache(tmp_path), tmp_path / "results/kind"
    for age, key in ((9, "a"), (8, "b"), (7, "c")):
        store.put("kind", key, ENTRY)
        os.utime(folder / f"{key}.npz", (time.time() - age,) * 2)
    for name in (".old.npz.1.qgt-partial", ".new.npz.1.qgt-partial"):
        (folder / name).touch()
    os.utime(folder / ".old.npz.1.qgt-partial", (0, 0))
    store.get("kind", "a")
    store.put("kind", "d", ENTRY)
    assert {path.name for path in folder.iterdir()} == {
        "a.npz",
        "c.npz",
        "d.npz",
        ".new.npz.1.qgt-partial",
    }


def test_an_interrupted_map_resumes(tmp_path):
    def square(k):
        BATCHES.append(k)
        return {"a": np.array(k * k)}

    with using_cache(tmp_path):
        pieces = resumable_map(square, range(4), "kind", "abcd")
        next(pieces), next(pieces)
        (tmp_path / "results/kind/a.npz").write_bytes(b"PK")
        assert [p["a"] for p in resumable_map(square, range(4), "kind", "abcd")] == [0, 1, 4, 9]
    assert BATCHES == [0, 1, 0, 2, 3]


@pytest.mark.parametrize("options", [{}, {"shots": 20, "seed": 3, "precision": "single"}])
def test_cache_and_executor_change_nothing(tmp_path, options):
    def measured():
        return [
            vars(r) for r in measure_correlations(GRAPHS, [ANGLES], backend=Counting(), **options)
        ]

    plain = measured()
    with using_cache(tmp_path), using_executor(Backwards()) as executor:
        np.testing.assert_equal(measured(), plain)
        np.testing.assert_equal(measured(), plain)
    assert executor.pieces == 2
    assert plain[1]["values"].shape == (1, 3, 3, 3, 3)


def test_equal_chunks_get_independent_samples(tmp_path):
    with using_cache(tmp_path):
        found = correlations([GRAPHS[1]] * 128, ANGLES, backend="numpy", shots=20, seed=0)
    assert len({values.tobytes() for values in found}) == 128


def test_the_key_holds_everything_that_matters(tmp_path):
    job = {"graphs": GRAPHS[:2], "angles": ANGLES, "hamiltonian": "xxz", "backend": Counting()}
    changes = [
        {},
        {"graphs": [GRAPHS[0], GRAPHS[1].replace(weights=None)]},
        {"angles": [0.3, 0.4, 0.5 + 1e-12]},
        {"angles": [ANGLES]},
        {"hamiltonian": "xy"},
        {"anisotropy": 0.25},
        {"backend": Counting(gain=0.5)},
        {"precision": "single"},
        {"shots": 10, "seed": 0},
        {"shots": 10, "seed": 1},
        {"shots": 11, "seed": 1},
    ]
    with using_cache(tmp_path):
        for change in [*changes, *changes, {"seed": 5}]:
            measure_correlations(**job | change)
    assert len(BATCHES) == len(changes)


def test_unseeded_samples_and_unknown_code_are_never_cached(tmp_path):
    class Local(Counting):
        pass

    with using_cache(tmp_path) as store:
        correlations(GRAPHS[1], ANGLES, backend=Counting(), shots=10)
        correlations(GRAPHS[1], ANGLES, backend=Local())
    assert store.entries() == []


def test_a_paid_backend_gets_one_call_here():
    job = {"backend": Counting(paid=True), "shots": 5, "seed": 7}
    with using_executor(Backwards()) as executor:
        found = correlations(GRAPHS, ANGLES, **job)
    assert (BATCHES, executor.pieces) == ([70], 0)
    direct = execute(graph_programs(GRAPHS, ANGLES), Correlators(), **job)
    np.testing.assert_equal(found, [result.values for result in direct])


def test_jobs_are_refused_before_any_work(tmp_path):
    with using_cache(tmp_path):
        with pytest.raises(TooLargeError, match="60 nodes"):
            correlations([*GRAPHS, random_graph(60)], ANGLES, backend=Counting())
        with pytest.raises(InputError, match="seed"):
            correlations(GRAPHS, ANGLES, backend=Counting(), shots=5, seed=-1)
        assert correlations([], ANGLES) == []
    assert BATCHES == []


def test_the_closed_form_skips_disk_and_network(tmp_path):
    pytest.importorskip("qgt_fast")
    graphs = [random_graph(300, 0.01, seed=k) for k in range(7)]
    with using_cache(tmp_path) as store, using_executor(Backwards()) as executor:
        streamed = [result.values for result in stream_correlations(graphs, ANGLES)]
        np.testing.assert_allclose(streamed, correlations(graphs, ANGLES), atol=1e-14)
    assert (store.entries(), executor.pieces) == ([], 0)


def test_light_cones_of_sparse_graphs_share_a_piece():
    pytest.importorskip("qgt_fast")
    rings = [Graph.from_edges(n, [(k, (k + 1) % n) for k in range(n)]) for n in range(40, 50)]
    with using_executor(Backwards()) as executor:
        found = correlations(rings, [*ANGLES, 0.2, 0.1])
    assert executor.pieces == 1
    np.testing.assert_allclose(found[9], correlations(rings[9], [*ANGLES, 0.2, 0.1]), atol=1e-13)
