import csv
import importlib
import json
import sys
import warnings
from html.parser import HTMLParser

import numpy as np
import pytest
import scipy.stats

from qgt_core import CapabilityError, Graph, InputError, QgtWarning, registry
from qgt_core.cache import using_cache
from qgt_data import Dataset, Split, load
from qgt_data.learning import Predictions
from support import qgt, qgt_error, qgt_json, random_graph

qgt_compare = pytest.importorskip("qgt_compare")

from qgt_compare.scores import Scorer, bootstrap_interval, paired_interval  # noqa: E402

SEEN = []


class Triangles:
    """Counts <b>triangles</b>."""

    quantum = True

    def __init__(self, task, seed):
        pass

    def fit(self, graphs, y):
        SEEN.append(({graph.name for graph in graphs}, set()))
        self.label = dict(zip(map(self.has_one, graphs), y, strict=True))
        return self

    def predict(self, graphs):
        SEEN[-1][1].update(graph.name for graph in graphs)
        return [self.label[self.has_one(graph)] for graph in graphs]

    def has_one(self, graph):
        return bool(np.trace(np.linalg.matrix_power(graph.adjacency(), 3)))

    def attention(self, graph):
        return graph.adjacency()


class Unable(Triangles):
    def fit(self, graphs, y):
        raise CapabilityError("It needs positions.")


class Faulty(Triangles):
    def predict(self, graphs):
        return [1 / 0]


class Inventive(Triangles):
    def predict(self, graphs):
        return ["other"] * len(graphs)


@pytest.fixture
def strangers(monkeypatch):
    """Four models of a stranger, where no pack but qgt-compare is installed."""
    own = [plugin for plugin in registry.plugins() if plugin.distribution == "qgt-compare"]
    others = [plugin for plugin in registry.plugins() if plugin.kind not in ("model", "kernel")]
    monkeypatch.setattr(registry, "_installed", list({*own, *others}))
    models = {model.__name__.lower(): model for model in (Triangles, Unable, Faulty, Inventive)}
    for name, model in models.items():
        registry.register("model", name, model)
    SEEN.clear()
    yield list(models)
    for name in models:
        registry.unregister("model", name)


def test_a_model_that_sees_past_weisfeiler_lehman_wins(strangers):
    data = load("demo", limit=90)
    result = qgt_compare.compare(data, ["majority", "weisfeiler-lehman", "triangles"], folds=5)
    winner, best, _ = result.rows
    assert (winner.model, winner.scores) == ("triangles", [1] * 5)
    assert best.mean < 0.65
    assert (result.best_classical, best.interval) == (best.model, None)
    assert winner.difference == pytest.approx(1 - best.mean)
    assert result.verdict.startswith("On this data, triangles beat")
    names = {graph.name for graph in data}
    assert all(train == names - test for train, test in SEEN)
    assert set().union(*(test for _, test in SEEN)) == names


def test_shuffled_labels_score_chance(strangers):
    result = qgt_compare.compare(load("demo"), ["majority", "triangles"], shuffle_labels=True)
    assert all(abs(row.mean - 0.5) < 3 * 0.5 / 300**0.5 for row in result.rows)
    assert "no evidence" in result.verdict


def test_there_is_no_win_without_the_strong_controls(strangers):
    result = qgt_compare.compare(load("demo", limit=60), ["majority", "triangles"], folds=3)
    assert result.rows[0].interval[0] > 0
    assert result.verdict.startswith("No verdict")
    assert "beat" not in result.verdict
    assert result.missing_controls == ["weisfeiler-lehman"]


def test_copies_share_a_fold_however_they_are_numbered():
    rng = np.random.default_rng(0)
    graphs = [random_graph(9, seed=k, weighted=True) for k in range(20)]
    graphs += [graph.relabel(rng.permutation(9)) for graph in graphs]
    result = qgt_compare.compare(graphs, ["mean"], y=np.tile(rng.random(20), 2), folds=4)
    assert len(result.folds) == 4
    assert not any(set(train % 20) & set(test % 20) for train, test in result.folds)


def test_a_rare_class_does_not_flatter_the_majority(strangers):
    graphs = [random_graph(8, seed=k, weighted=True) for k in range(40)]
    job = {"y": np.arange(40) < 4, "task": "classification", "folds": 4}
    result = qgt_compare.compare(graphs, ["majority"], **job)
    assert (result.metric, result.rows[0].mean) == ("roc-auc", 0.5)
    assert result.rows[0].metrics["accuracy"] == pytest.approx(0.9)
    assert result.rows[0].metrics["pr-auc"] == pytest.approx(0.1)
    # One model without probabilities would be ranked unfairly.
    assert (
        qgt_compare.compare(load("tiny"), ["majority", "triangles"]).metric == "balanced-accuracy"
    )


def test_a_model_gets_its_options_and_a_quantum_one_the_backend(tmp_path):
    built = []

    class Tunable(Triangles):
        def __init__(self, task, seed, sizes=(), classical=False, backend=None, **shots):
            self.quantum = not classical
            built.append((tuple(sizes), backend and backend.name, *shots))

    registry.register("model", "tunable", Tunable)
    try:
        job = ("compare", "tiny", "--folds", 2, "--backend", "numpy", "--shots", 7, "--models")
        printed = qgt_json(*job, "tunable:sizes=[1,2],tunable:classical=true", "--out", tmp_path)
        assert "trees" in qgt_error(*job, "graph-size:tress=3", "--out", tmp_path / "b")
    finally:
        registry.unregister("model", "tunable")
    assert set(built) == {((1, 2), "numpy"), ((), "numpy")}
    assert printed["best_classical"] == "tunable:classical=true"
    assert "tunable:sizes=[1,2] takes no --shots, and ran without it." in printed["notes"]


HELPED = """
import compare_helper

class Helped:
    quantum = False
    {promise}

    def __init__(self, task, seed): ...

    def fit(self, graphs, y):
        compare_helper.time.sleep(0.03)
        compare_helper.FITS += 1

    def predict(self, graphs):
        return [compare_helper.ANSWER] * len(graphs)
"""


@pytest.mark.parametrize(("promise", "fits"), [("", 4), ("cacheable = True", 2)])
def test_only_a_model_that_promises_is_served_from_the_cache(tmp_path, monkeypatch, promise, fits):
    (tmp_path / "compare_helper.py").write_text("import time\nFITS, ANSWER = 0, 'tree'")
    (tmp_path / f"helped_{fits}.py").write_text(HELPED.format(promise=promise))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(f"helped_{fits}")
    registry.register("model", "helped", module.Helped)
    try:
        with using_cache():
            qgt_compare.compare(load("tiny"), ["helped"], folds=2)
            module.compare_helper.ANSWER = "cycle"
            again = qgt_compare.compare(load("tiny"), ["helped"], folds=2)
    finally:
        registry.unregister("model", "helped")
        del sys.modules["compare_helper"]
    assert fits == module.compare_helper.FITS
    assert again.predictions["helped"][0][0] == ("tree" if promise else "cycle")


class Neighbours:
    """Gives a node the commonest training label among its neighbours."""

    quantum = False

    def __init__(self, task, seed):
        pass

    def fit_nodes(self, graph, train, validation):
        SEEN.append({*train.nodes, *validation.nodes})
        self.votes = graph.adjacency()[:, train.nodes] @ (2 * train.y - 1)

    def predict_nodes(self, graph):
        return 1 * (self.votes > 0)


@pytest.mark.parametrize("splits", [1, 3])
def test_nodes_are_compared_on_the_splits_that_came_with_them(tmp_path, strangers, splits):
    labels, parts = np.arange(60) % 2, (np.arange(60) // 2 + np.arange(splits)[:, None]) % 3
    edges = [(i, j) for i in range(60) for j in range(i + 2, 60, 2)]
    masks = {f"{name}_masks": parts == k for k, name in enumerate(("train", "val", "test"))}
    arrays = {"node_features": np.ones((60, 1)), "node_labels": labels, "edges": edges}
    np.savez(tmp_path / "g.npz", **arrays, **masks)
    registry.register("model", "neighbours", Neighbours)
    try:
        job = ("compare", tmp_path / "g.npz", "--node-target", "labels", "--out", tmp_path / "out")
        printed = qgt_json(*job, "--models", "majority,neighbours,triangles")
    finally:
        registry.unregister("model", "neighbours")
    assert [(row["model"], row["scores"]) for row in printed["rows"]] == [
        ("neighbours", [1] * splits),
        ("majority", [0.5] * splits),
    ]
    assert [set(np.flatnonzero(own < 2)) for own in parts] == SEEN
    assert "whole graphs" in printed["skipped"]["triangles"]


def test_one_split_takes_its_interval_from_the_test_rows():
    rng, count = np.random.default_rng(0), 400
    y, (first, second) = np.zeros(count + 2), rng.random((2, count))
    scorer = Scorer("regression", y, [Split(np.arange(2), np.arange(0), np.arange(2, count + 2))])
    samples = [scorer.resampled("mae", [Predictions(guess)]) for guess in (first, second)]
    found = bootstrap_interval(np.array([np.mean(first - second)]), np.subtract(*samples), 0.95)
    expected = scipy.stats.ttest_rel(first, second).confidence_interval(0.95)
    assert found == pytest.approx(expected, abs=0.1 * np.ptp(expected))


def test_networkx_graphs_go_straight_in_and_results_print_briefly():
    nx = pytest.importorskip("networkx")
    graphs = [nx.path_graph(n) for n in range(3, 33)]
    result = qgt_compare.compare(graphs, ["mean", "graph-size"], y=np.arange(30) / 2, folds=3)
    assert result.rows[0].metrics["r2"] > 0.8 > result.rows[1].metrics["r2"]
    assert repr(result).startswith("Comparison('', 2 models by mae, best graph-size")
    assert result._repr_html_().count("<tr>") == 3


def test_models_that_cannot_run_are_named_and_spare_the_rest(strangers):
    result = qgt_compare.compare(load("tiny"), [*strangers, "mean"], folds=2)
    assert [row.model for row in result.rows] == ["triangles"]
    causes = {"unable": "positions", "faulty": "ZeroDivision", "inventive": "labels", "mean": "no"}
    assert all(cause in result.skipped[name] for name, cause in causes.items())
    with pytest.raises(CapabilityError, match="No model could run"):
        qgt_compare.compare(load("tiny"), ["unable"])


def test_the_interval_allows_for_overlapping_folds():
    differences = np.array([0.1, -0.05, 0.2, 0.0, 0.15])
    plain = scipy.stats.ttest_1samp(differences, 0).confidence_interval(0.95)
    assert paired_interval(differences, 0, 0.95) == pytest.approx(plain)
    widening = (1 + 5 * 0.25) ** 0.5
    assert np.ptp(paired_interval(differences, 0.25, 0.95)) == pytest.approx(
        np.ptp(plain) * widening
    )


def sized(count):
    rng = np.random.default_rng(0)
    graphs = [random_graph(int(n), seed=k) for k, n in enumerate(rng.integers(1, 9, count))]
    graphs = [graph.replace(node_labels=rng.integers(3, size=graph.n)) for graph in graphs]
    return tuple(graphs), np.array([[g.node_labels.sum(), 1000.0 * g.n] for g in graphs])


@pytest.mark.parametrize("columns", [1, 2])
def test_regression_scores(tmp_path, columns):
    graphs, y = sized(30)
    y, folds = y[:, :columns], tuple((np.arange(k, 30, 2), np.arange(1 - k, 30, 2)) for k in (0, 1))
    data = Dataset(graphs, y, "regression", tuple("ab")[:columns], folds=folds)
    result = qgt_compare.compare(data, ["mean", "graph-size"])
    errors = [
        np.mean(abs(y[test] - y[train].mean(0)) / (y[train].std(0) if columns > 1 else 1))
        for train, test in folds
    ]
    assert [row.model for row in result.rows] == ["graph-size", "mean"]
    assert result.rows[1].scores == pytest.approx(errors)
    qgt_compare.write_comparison(result, tmp_path / "out")
    assert len((tmp_path / "out/predictions.csv").read_text().splitlines()) == 1 + 30 * columns


def test_hopeless_data_is_refused():
    graphs = load("tiny").graphs
    for y, message in ((None, "no targets"), (np.zeros(24), "same"), (np.arange(24), "its own")):
        with pytest.raises(InputError, match=message):
            qgt_compare.compare(Dataset(graphs, y, "classification"))
    assert "accuracy" in qgt_error("compare", "tiny", "--metric", "mae", "--threads", 1)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(tmp_path, strangers):
    names = [f'{start}{k}" onload="x' for k in range(4) for start in ("<script>", "=1+1")]
    names[2] += "\n毒"
    edges = [(n, u, u + 1) for k, n in enumerate(names) for u in range(2 + k)]
    edges += [(name, 0, 2) for name in names[1::2]]
    labels = [(name, ("<img src=x>", "@SUM(1)")[k % 2]) for k, name in enumerate(names)]
    for file, rows in (("g", [("graph", "from", "to"), *edges]), ("y", [("id", "-y"), *labels])):
        with (tmp_path / f"{file}.csv").open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows(rows)
    out, job = tmp_path / "out", ("compare", tmp_path / "g.csv", "--labels", tmp_path / "y.csv")
    printed = qgt_json(*job, "--models", "majority,triangles", "--out", out)
    assert [(r["model"], r["mean"], r["std"]) for r in printed["rows"]] == [
        ("triangles", 1, 0),
        ("majority", 0.5, 0),
    ]
    assert json.loads((out / "results.json").read_text())["rows"] == printed["rows"]
    page = Page(out / "report.html")
    assert "figure" in page.tags
    assert not page.tags & {"script", "img", "link", "b"}
    assert not page.attributes & {"onload", "src", "href"}
    assert all(text in page.text for text in ("<script>", "<img src=x>", "=1+1"))
    with (out / "predictions.csv").open(encoding="utf-8") as stream:
        cells = {cell for row in csv.reader(stream) for cell in row}
    assert {"'" + names[1], "'@SUM(1)", "'-y", names[0], names[2]} <= cells
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert "--overwrite" in qgt_error(*job, "--out", out)


def test_the_default_folder_is_always_new(tmp_path, monkeypatch, strangers):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert "best classical" in qgt("compare", "tiny", "--models", "majority").stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["compare-tiny", "compare-tiny-2"]


def test_larger_data_gets_five_folds():
    for nodes, folds in ((70, 10), (71, 5)):
        graphs = tuple(Graph.from_edges(nodes, [(0, 1)], [k + 1]) for k in range(20))
        data = Dataset(graphs, np.arange(20) % 2, "classification")
        assert len(qgt_compare.compare(data, ["majority"]).folds) == folds


def test_warnings_of_one_kind_become_one_note(strangers, monkeypatch):
    def predict(self, graphs):
        warnings.warn(f"{len(SEEN)} odd node(s).", QgtWarning, stacklevel=1)
        return ["tree"] * len(graphs)

    monkeypatch.setattr(Triangles, "predict", predict)
    notes = qgt_compare.compare(load("tiny"), ["triangles"], folds=3).notes
    assert notes[-1:] == ["From triangles, 3 time(s), first as: 1 odd node(s)."]
