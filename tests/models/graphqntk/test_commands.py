import json
import subprocess
import sys

import numpy as np
import pytest

import qgt_data
from qgt_core import Graph, cache, hookimpl, listening
from qgt_core.executors import using_executor
from qgt_data.learning import PluginModel
from qgt_graphqntk import GraphNTK, GraphQNTK, Search, evaluate, gram
from support import qgt, qgt_error, qgt_json


@pytest.fixture
def data(tmp_path, shapes):
    """The shapes in the GIN text format, with the classes 0, 2 and 4."""
    lines = [str(len(shapes))]
    for k, graph in enumerate(shapes):
        lines.append(f"{graph.n} {k // 12 * 2}")
        for row in graph.adjacency():
            lines.append(" ".join(map(str, [0, int(row.sum()), *np.flatnonzero(row)])))
    (tmp_path / "gin/MUTAG").mkdir(parents=True)
    (tmp_path / "gin/MUTAG/MUTAG.txt").write_text("\n".join(lines) + "\n")
    return tmp_path / "gin/MUTAG"


def test_gram_writes_the_librarys_matrix(data, shapes, tmp_path):
    out = tmp_path / "gram.npy"
    qgt_json("qntk", "gram", data, "--out", out, "--raw", "--attention", "matrix")
    expected = GraphNTK(attention="matrix", normalize=False).fit_transform(shapes)
    np.testing.assert_allclose(np.load(out), expected)
    assert "--overwrite" in qgt_error("qntk", "gram", data, "--out", out)
    result = qgt_json("qntk", "gram", data, "--out", out, "--overwrite", "--quantum", "--bits", 7)
    np.testing.assert_allclose(np.load(out), GraphQNTK(bits=7).fit_transform(qgt_data.load(data)))
    assert result["quantum_costs"]["qubits"] == 1 + 4 + 4 + 7


def test_evaluate_labels_the_authors_protocol(data):
    result = qgt_json("qntk", "evaluate", data, "--folds", 3, "--blocks", 1)
    assert result["accuracy"] > 0.9
    assert not result["optimistic"]
    text = qgt("qntk", "evaluate", data, "--protocol", "authors", "-C", 10, "--blocks", 1).stdout
    assert "Optimistic" in text


@pytest.mark.parametrize(
    "options", [[], ["--quantum", "--scaling", "raw"], ["--attention", "released", "--blocks", 2]]
)
def test_train_then_predict(data, tmp_path, options):
    qgt_json("qntk", "train", data, "--out", tmp_path / "run", *options)
    guesses = qgt_json("qntk", "predict", tmp_path / "run", data)["predictions"]
    assert np.mean(np.array(guesses).astype(int) == np.repeat([0, 2, 4], 12)) > 0.9
    assert {path.name for path in (tmp_path / "run").iterdir()} == {"run.json", "model.npz"}


def test_regression(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = qgt_json("qntk", "evaluate", data, "--task", "regression", "--folds", 3)
    assert result["mae"] < result["baseline"] / 3
    qgt_json("qntk", "train", data, "--task", "regression")
    guesses = qgt_json("qntk", "predict", "runs/MUTAG-qntk-0", data)["predictions"]
    np.testing.assert_allclose(np.ravel(guesses), np.repeat([0, 2, 4], 12), atol=0.7)


def test_a_damaged_run_is_named(data, tmp_path):
    run = tmp_path / "run"
    qgt_json("qntk", "train", data, "--out", run, "--blocks", 1)
    with np.load(run / "model.npz") as stored:
        arrays = dict(stored)
    np.savez(run / "model.npz", **arrays | {"indices": arrays["indices"] + 10**6})
    assert "is damaged" in qgt_error("qntk", "predict", run, data)
    (run / "model.npz").write_bytes(b"PK")
    assert "is damaged" in qgt_error("qntk", "predict", run, data)
    assert json.loads((run / "run.json").read_text())["model"] == "qntk"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bits", 4], "--bits needs --quantum"),
        (["--quantum", "--noiseless", "--runs", 3], "Leave out"),
        (["--blocks", "0"], "blocks must be"),
        (["--folds", 99], "99 folds"),
        (["-C", "-1"], "Values of C"),
        (["--aggregator", "nonesuch"], "nonesuch"),
        (["--task", "regression", "--predictor", "svm"], "use ridge"),
    ],
)
def test_mistakes_give_one_message(data, options, message):
    assert message in qgt_error("qntk", "evaluate", data, *options)


def test_reproduce(data, tmp_path):
    (cell,) = qgt_json(
        "qntk", "reproduce", "--data", tmp_path, "--only", "MUTAG", "--model", "GraphQNTK"
    )["cells"]
    assert cell["paper"] == 88.4
    assert cell["authors"]["mean"] >= cell["nested"]["mean"] > 90
    assert "PROTEINS needs" in qgt_error("qntk", "reproduce", "--data", tmp_path)


def test_the_kernel_needs_no_torch_and_help_no_numba():
    code = (
        "import sys, qgt_graphqntk.cli.commands; assert 'numba' not in sys.modules;"
        "import qgt_graphqntk.learning.plugins;"
        "assert not {'torch', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


class Interrupter:
    @hookimpl
    def qgt_progress(self, task, done, total):
        if task == "kernel tiles" and done == 4 < total:
            raise KeyboardInterrupt


def test_an_interrupted_kernel_resumes(graphs, small_tiles, tmp_path, monkeypatch):
    expected, calls, compare = GraphNTK().fit_transform(graphs), [], gram._compare_bands
    monkeypatch.setattr(cache, "_WORTH_STORING_SECONDS", 0)
    monkeypatch.setattr(gram, "_compare_bands", lambda *job: calls.append(1) or compare(*job))
    monkeypatch.setenv("QGT_THREADS", "1")
    with cache.using_cache(tmp_path) as store:
        with listening(Interrupter()), pytest.raises(KeyboardInterrupt):
            GraphNTK().fit_transform(graphs)
        store.entries()[0].path.write_bytes(b"cut short")
        np.testing.assert_array_equal(GraphNTK().fit_transform(graphs), expected)
        assert len(calls) == len(store.entries()) + 1
        other = GraphNTK(scale="degree").fit_transform(graphs)
    np.testing.assert_array_equal(other, GraphNTK(scale="degree").fit_transform(graphs))


def tiles_and_folds(shapes):
    search = Search((2,), scales=("degree",), inner_folds=2)
    return GraphQNTK(bits=7).fit_transform(shapes), evaluate(shapes, search, folds=3).scores


def test_threads_change_nothing(shapes, small_tiles, monkeypatch):
    monkeypatch.setenv("QGT_THREADS", "1")
    expected = tiles_and_folds(shapes.subset(range(0, 36, 3)))
    monkeypatch.setenv("QGT_THREADS", "3")
    np.testing.assert_equal(tiles_and_folds(shapes.subset(range(0, 36, 3))), expected)


def test_a_cluster_changes_nothing(shapes, small_tiles):
    dask = pytest.importorskip("qgt_dask")
    from loopback_cluster import loopback_cluster

    expected = tiles_and_folds(shapes.subset(range(0, 36, 3)))
    with loopback_cluster(2) as (address, _), using_executor(dask.DaskExecutor(address, 300)):
        np.testing.assert_equal(tiles_and_folds(shapes.subset(range(0, 36, 3))), expected)


def test_gram_never_replaces_its_input(tmp_path):
    (path := tmp_path / "graphs.g6").write_text("A_\nBw\n")
    assert "input" in qgt_error("qntk", "gram", path, "--out", path, "--overwrite")
    assert path.read_text() == "A_\nBw\n"


def test_the_models_take_options_and_a_backend(tmp_path):
    paths = [Graph.from_edges(n, [(k, k + 1) for k in range(n - 1)]) for n in (1, 2, 3, 4)]
    name, y = "graphqntk:blocks=1:bits=null:scales=degree", np.arange(4.0)
    emulated, on_circuits = (
        PluginModel.named(name, "regression", 0, backend=backend).fit(paths, y)
        for backend in (None, "numpy")
    )
    assert on_circuits.parts[0][0].model.candidate.settings.quantum.backend == "numpy"
    np.testing.assert_allclose(on_circuits.predict(paths), emulated.predict(paths), atol=1e-4)
    qgt_json("train", "gntk:blocks=[1,2]", "tiny", "--out", tmp_path / "run")
    found = qgt_json("predict", tmp_path / "run", "tiny")
    assert np.mean(found["predictions"] == qgt_data.load("tiny").targets) > 0.8
    assert "no option 'depth'" in qgt_error(
        "train", "gntk:depth=2", "tiny", "--out", tmp_path / "b"
    )


def test_every_compiled_function_loads_where_numba_can_write_no_cache():
    code = (
        "import numba.core.caching as caching; caching.CacheImpl._locator_classes = [];"
        "import qgt_graphqntk.quantum.on_backend, qgt_graphqntk.learning.plugins;"
        "import qgt_data.learning.kernel_search.svm"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
