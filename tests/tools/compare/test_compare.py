import csv
import json
import warnings
from html.parser import HTMLParser

import networkx as nx
import numpy as np
import pytest
import scipy.stats

from qgt_core import CapabilityError, Graph, InputError, QgtWarning, registry
from qgt_data import Dataset, load
from support import qgt, qgt_error, qgt_json, random_graph

qgt_compare = pytest.importorskip("qgt_compare")

from qgt_compare.scores import paired_interval  # noqa: E402
from qgt_compare.weisfeiler_lehman import WeisfeilerLehman, subtree_counts  # noqa: E402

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
def strangers():
    models = {model.__name__.lower(): model for model in (Triangles, Unable, Faulty, Inventive)}
    for name, model in models.items():
        registry.register("model", name, model)
    SEEN.clear()
    yield list(models)
    for name in models:
        registry.unregister("model", name)


def test_a_model_that_sees_past_weisfeiler_lehman_wins(strangers):
    data = load("demo", limit=90)
    result = qgt_compare.compare(data, ["majority", "weisfeiler-lehman", "triangles"], folds=3)
    winner, best, _ = result.rows
    assert (winner.model, winner.scores) == ("triangles", [1, 1, 1])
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


@pytest.mark.filterwarnings("ignore:The hashes produced")
def test_subtree_counts_match_networkx():
    rng, graphs, bags = np.random.default_rng(0), [], []
    for seed in range(12):
        graph = random_graph(6, 0.3, seed=seed)
        labels, kinds = rng.integers(2, size=6), rng.integers(2, size=len(graph.edges))
        graphs.append(
            graph.replace(node_labels=labels, edge_labels=kinds).relabel(rng.permutation(6))
        )
        network = nx.Graph()
        network.add_nodes_from((k, {"a": "xy"[label]}) for k, label in enumerate(labels))
        network.add_edges_from(
            (*e, {"b": "pq"[k]}) for e, k in zip(graph.edges, kinds, strict=True)
        )
        hashes = nx.weisfeiler_lehman_subgraph_hashes(network, "b", "a", 2, 16, True)
        bags.append([pair for own in hashes.values() for pair in enumerate(own)])
    counts = subtree_counts(graphs, 2).toarray()
    expected = [[sum(map(left.count, right)) for right in bags] for left in bags]
    assert (counts @ counts.T).tolist() == expected


def sized(count):
    rng = np.random.default_rng(0)
    graphs = [random_graph(int(n), seed=k) for k, n in enumerate(rng.integers(1, 9, count))]
    graphs = [graph.replace(node_labels=rng.integers(3, size=graph.n)) for graph in graphs]
    return tuple(graphs), np.array([[g.node_labels.sum(), 1000.0 * g.n] for g in graphs])


def test_weisfeiler_lehman_learns_sums_and_ignores_unseen_labels():
    graphs, y = sized(60)
    model = WeisfeilerLehman("regression").fit(graphs[:40], y[:40])
    np.testing.assert_allclose(model.predict(graphs[40:]), y[40:], rtol=0.01, atol=0.01)
    strange = Graph.from_edges(1, [], node_labels=[-7])
    np.testing.assert_allclose(
        model.predict([strange, graphs[41]])[1], model.predict(graphs[41:42])[0]
    )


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
    edges = [(n, u, v) for k, n in enumerate(names) for u, v in ("01", "12", "20")[: 2 + k % 2]]
    labels = [(name, ("<img src=x>", "@SUM(1)")[k % 2]) for k, name in enumerate(names)]
    for file, rows in (("g", [("graph", "from", "to"), *edges]), ("y", [("id", "-y"), *labels])):
        with (tmp_path / f"{file}.csv").open("w", newline="") as stream:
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
    with (out / "predictions.csv").open() as stream:
        cells = {cell for row in csv.reader(stream) for cell in row}
    assert {"'" + names[1], "'@SUM(1)", "'-y", names[0]} <= cells
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert "--overwrite" in qgt_error(*job, "--out", out)


def test_the_default_folder_is_always_new(tmp_path, monkeypatch, strangers):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert "best classical" in qgt("compare", "tiny", "--models", "majority").stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["compare-tiny", "compare-tiny-2"]


def test_larger_data_gets_five_folds():
    for nodes, folds in ((70, 10), (71, 5)):
        data = Dataset((Graph.from_edges(nodes, []),) * 20, np.arange(20) % 2, "classification")
        assert len(qgt_compare.compare(data, ["majority"]).folds) == folds


def test_warnings_of_one_kind_become_one_note(strangers, monkeypatch):
    def predict(self, graphs):
        warnings.warn(f"{len(SEEN)} odd node(s).", QgtWarning, stacklevel=1)
        return ["tree"] * len(graphs)

    monkeypatch.setattr(Triangles, "predict", predict)
    notes = qgt_compare.compare(load("tiny"), ["triangles"], folds=3).notes
    assert notes[1:] == ["From triangles, 3 time(s), first as: 1 odd node(s)."]
