import csv
import platform
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import psutil
import pytest
import torch

from qgt_core import (
    Aggregator,
    Graph,
    InputError,
    LabelledNodes,
    NeighbourMean,
    QgtWarning,
    TooLargeError,
    correlations,
    hookimpl,
    listening,
    registry,
)
from qgt_core.cache import using_cache
from qgt_core.runs import checkpoints
from qgt_data import Dataset, Split
from qgt_gtqc import GraphModel, QuantumAggregator, Settings, train
from qgt_gtqc.nodes.sparse import Pattern, SparseMatrix
from qgt_gtqc.nodes.structure import common_neighbours, quantum_structure, state_angles
from qgt_gtqc.training.memory import reusing_memory
from support import qgt, qgt_error, qgt_json, random_graph

N = 240
QUICK = Settings(epochs=30, width=16, layers=2)
SPLIT = Split(*map(np.sort, np.split(np.random.default_rng(0).permutation(N), [100, 160])))


def communities(within, between):
    """Three classes, and features too noisy to tell them without the neighbours'."""
    chances = np.where(np.eye(3), within, between).tolist()
    edges = nx.stochastic_block_model([N // 3] * 3, chances, seed=0).edges
    y = np.repeat(range(3), N // 3)
    features = np.eye(3)[y] + 0.9 * np.random.default_rng(0).normal(size=(N, 3))
    return Graph.from_edges(N, edges, features=features), np.array(["a", "b", "c"])[y]


ALIKE, UNLIKE = communities(0.15, 0.005), communities(0.0, 0.15)


def fitted(graph, y, settings=QUICK, task="classification", split=SPLIT, **options):
    return train(Dataset((graph,), task=task, node_targets=(y,)), settings, split=split, **options)


def test_sparse_products_and_their_gradients():
    rows, columns = np.array([2, 0, 2, 3]), np.array([1, 2, 0, 1])
    pattern = Pattern(rows, columns, (5, 3))
    entries, values = (torch.randn(s, dtype=torch.double, requires_grad=True) for s in (4, (3, 2)))

    def product(entries, values):
        return SparseMatrix(pattern, entries[pattern.order]) @ values

    dense = (
        torch.zeros(5, 3)
        .double()
        .index_put(tuple(torch.tensor(np.stack([rows, columns]))), entries)
    )
    torch.testing.assert_close(product(entries, values), dense @ values)
    assert torch.autograd.gradcheck(product, (entries, values))


@pytest.mark.parametrize("density", [0, 0.1, 0.6])
def test_common_neighbours_are_entries_of_the_squared_adjacency_matrix(density):
    graph = random_graph(25, density)
    square = np.linalg.matrix_power(graph.adjacency(), 2)
    np.testing.assert_array_equal(common_neighbours(graph), square[tuple(graph.edges.T)])


def test_edge_features_are_the_correlation_coefficients_of_the_state():
    edges = nx.lollipop_graph(4, 2).edges
    graph = Graph.from_edges(7, edges, np.linspace(0.5, 1.5, len(edges)))  # Node 6 has no edge.
    angles = state_angles([graph], 1, 1)
    found = quantum_structure(
        graph,
        angles,
        1e-9,
        QUICK.resolved("regression", 1).replace(hamiltonian="ising", anisotropy=0.5),
        None,
    )
    (blocks,) = correlations(graph, angles, backend="numpy")
    turn = 2 * (angles[0, 0] + angles[0, 2])
    spins = blocks[:6, 6] @ [0, -np.sin(turn), np.cos(turn)]
    spread = np.sqrt(1 - (spins**2).sum(axis=1))
    for table, (i, j) in ((found.forward, graph.edges.T), (found.backward, graph.edges.T[::-1])):
        connected = blocks[i, j] - spins[i, :, None] * spins[j, None]
        expected = connected.reshape(-1, 9) / (spread[i] * spread[j])[:, None]
        np.testing.assert_allclose(table[:, :9], expected, atol=1e-5)


def test_defaults_adapt_to_neighbours_that_are_alike_or_unlike():
    alike, unlike = fitted(*ALIKE).record, fitted(*UNLIKE, Settings(epochs=100)).record
    assert alike["homophily"] > 0.7 and set(alike["validation_scores"]) == {"diffusion", "iterated"}
    assert unlike["homophily"] < -0.3 and list(unlike["validation_scores"]) == ["iterated"]
    assert alike["test"]["error"] < 0.1 and unlike["test"]["error"] < 0.1


def test_test_labels_change_nothing_and_outputs_follow_a_relabelling():
    graph, y = ALIKE
    changed, short = y.copy(), QUICK.replace(epochs=6)
    changed[SPLIT.test] = "unseen"
    model = fitted(graph, y, short)
    chances = model.probabilities([graph])
    np.testing.assert_array_equal(fitted(graph, changed, short).probabilities([graph]), chances)
    order = np.random.default_rng(1).permutation(N)
    together = model.probabilities([graph.relabel(order), UNLIKE[0]])
    np.testing.assert_allclose(together[:N], chances[order], atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "classical"},
        {"preset": "paper", "softmax": True, "angle_period": 2},
        {"preset": "gcn"},
        {"preset": "gat"},
        {"preset": "gps"},
        {"preset": "mpnn"},
        {"aggregator": "quantum-attention"},
    ],
    ids=str,
)
def test_every_preset_learns_and_predicts_the_same_from_its_run_folder(options, tmp_path):
    if options.get("preset") in ("gat", "gps"):
        pytest.importorskip("torch_geometric")
    model = fitted(*ALIKE, QUICK.replace(epochs=12, learning_rate=0.03, **options))
    losses = [epoch["train_loss"] for epoch in model.record["history"]]
    assert losses[-1] < 0.9 * losses[0]
    model.save(tmp_path / "run")
    loaded = GraphModel.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.probabilities(ALIKE[:1]), model.probabilities(ALIKE[:1]))


@pytest.mark.parametrize(
    "options",
    [{}, {"preset": "paper"}, {"preset": "gcn"}, {"aggregator": NeighbourMean()}],
    ids=str,
)
def test_no_square_array_is_needed(options, monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "0.1")  # One n x n array of floats would take 1.6 GB.
    n = 20_000
    ring = Graph.from_edges(n, nx.cycle_graph(n).edges, node_labels=np.arange(n) % 2)
    settings = Settings(epochs=5, width=8, layers=1, learning_rate=0.1, **options)
    assert fitted(ring, np.arange(n) % 2, settings).record["test"]["count"] == len(SPLIT.test)


def test_an_aggregator_without_entries_is_refused_before_memory_is_taken(monkeypatch):
    class Dense(Aggregator):
        def matrix(self, graph):
            return np.eye(graph.n)

    monkeypatch.setenv("QGT_MEMORY_GB", "0.1")
    with pytest.raises(TooLargeError, match="entries"):
        fitted(Graph.from_edges(10**4, []), np.arange(10**4) % 2, QUICK.replace(aggregator=Dense()))


def test_structure_alone_gives_degrees_and_triangles():
    source = nx.powerlaw_cluster_graph(N, 3, 0.6, seed=0)
    y = np.array([[np.log(source.degree[k]), nx.clustering(source, k)] for k in range(N)])
    y[SPLIT.train[::5], 0] = np.nan
    model = fitted(Graph.from_edges(N, source.edges), y, QUICK.replace(epochs=80), "regression")
    assert min(model.record["test"]["r2_by_target"]) > 0.7


def test_words_and_edge_labels_reach_the_network():
    rng, y = np.random.default_rng(0), ALIKE[1]
    words = rng.random((N, 90)) < 0.02 + 0.2 * (np.arange(90) // 30 == np.arange(N)[:, None] // 80)
    assert fitted(Graph.from_edges(N, [], features=words), y).record["test"]["error"] < 0.15
    labelled = Graph.from_edges(N, nx.cycle_graph(N).edges)
    labelled = labelled.replace(edge_labels=np.where(labelled.edges[:, 0] < 80, "x", "y"))
    model = fitted(labelled, np.column_stack([y == "a", y != "a"]).astype(float))
    assert model.record["test"]["roc_auc"] > 0.95
    with pytest.warns(QgtWarning, match="never saw"):
        model.predict([labelled.replace(edge_labels=["z"] * N)])


def test_a_killed_run_resumes_to_the_same_model(tmp_path, monkeypatch):
    class Watch:
        epochs, fatal = 0, 22

        @hookimpl
        def qgt_epoch_finished(self):
            self.epochs += 1
            if self.epochs == self.fatal:
                raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    settings, watch = QUICK.replace(epochs=14), Watch()
    whole = fitted(*ALIKE, settings)
    with using_cache(tmp_path), listening(watch):
        with pytest.raises(KeyboardInterrupt):
            fitted(*ALIKE, settings)
        resumed = fitted(*ALIKE, settings)
    assert watch.epochs == 2 * 14 + 1
    assert resumed.record["validation_scores"] == whole.record["validation_scores"]
    np.testing.assert_array_equal(resumed.probabilities(ALIKE[:1]), whole.probabilities(ALIKE[:1]))


def test_options_without_a_use_are_refused():
    with pytest.raises(InputError, match="--batch-size"):
        fitted(*ALIKE, QUICK.replace(batch_size=4))
    with pytest.raises(InputError, match="--preset paper"):
        fitted(*ALIKE, QUICK.replace(train_angles="always"))


def test_the_controls_of_a_comparison_need_the_edges_or_ignore_them():
    graph, y = ALIKE
    known = [LabelledNodes(nodes, y[nodes]) for nodes in SPLIT[:2]]
    errors = {}
    for name in ("gtqc", "gtqc-classical", "gcn", "sage", "mlp"):
        model = registry.load("model", name)(task="classification", seed=0, epochs=20, layers=2)
        errors[name] = np.mean(
            (model.fit_nodes(graph, *known).predict_nodes(graph) != y)[SPLIT.test]
        )
    bare = graph.replace(edges=[])
    np.testing.assert_array_equal(model.node_probabilities(bare), model.node_probabilities(graph))
    assert errors.pop("mlp") > 0.25 and max(errors.values()) < 0.1


@pytest.mark.parametrize("softmax", [False, True])
def test_the_quantum_aggregator_needs_no_matrix(softmax):
    graph = Graph.from_edges(1001, nx.barabasi_albert_graph(1001, 1, seed=0).edges)
    rng = np.random.default_rng(0)
    aggregator = QuantumAggregator((0.3, 0.2, 0.5), rng.normal(size=9).tolist(), softmax)
    matrix, features = aggregator.matrix(graph), rng.normal(size=(graph.n, 2))
    np.testing.assert_allclose(aggregator.apply(graph, features), matrix @ features, atol=1e-10)
    pairs = np.array([(0, 1), (1, 0), (5, 5), (7, 900)])
    np.testing.assert_allclose(aggregator.entries(graph, pairs), matrix[tuple(pairs.T)], atol=1e-12)


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_an_npz_file_trains_on_its_first_masks(tmp_path):
    graph, y = ALIKE
    masks = {
        f"{name}_masks": [np.isin(range(N), nodes), np.isin(range(N), other)]
        for name, nodes, other in zip(("train", "val", "test"), SPLIT, SPLIT[::-1], strict=True)
    }
    data, run = tmp_path / "graph.npz", tmp_path / "run"
    np.savez(data, edges=graph.edges, node_features=graph.features, node_labels=y == "a", **masks)
    options = "--node-target", "labels", "--epochs", 20, "--layers", 2, "--out", run
    result = qgt_json("gtqc", "train", data, *options)
    assert [result[part]["count"] for part in Split._fields] == [100, 60, 80]
    assert result["test"]["roc_auc"] > 0.95 and {"error", "pr_auc"} <= result["test"].keys()
    assert result["correlators"][0]["method"] == "closed form"
    assert "whole graphs" in qgt_error("gtqc", "explain", run, data, "--out", tmp_path / "x.html")
    (run / "inputs.npz").write_bytes(b"")
    assert "damaged" in qgt_error("gtqc", "predict", run, data)


def test_partly_labelled_tables_give_predictions_by_node_name(tmp_path):
    graph, y = ALIKE
    edges, nodes, out = (tmp_path / name for name in ("edges.csv", "nodes.csv", "out.csv"))
    edges.write_text("source,target\n" + "".join(f"n{i},n{j}\n" for i, j in graph.edges))
    rows = [
        f"n{k},{','.join(map(str, graph.features[k]))},{y[k] if k % 2 else ''}\n"
        for k in np.random.default_rng(0).permutation(N)
    ]
    nodes.write_text("node,feature_1,feature_2,feature_3,topic\n" + "".join(rows))
    data, run = (edges, "--nodes", nodes), tmp_path / "run"
    options = "--node-target", "topic", "--epochs", 20, "--ensemble", 2, "--out", run
    trained = qgt("gtqc", "train", *data, *options)
    assert trained.exit_code == 0, trained.stderr
    predicted = qgt("gtqc", "predict", run, *data, "--out", out, "--embeddings")
    assert predicted.exit_code == 0, predicted.stderr
    found = {row["node"]: row for row in read_table(out)}
    assert len(found) == N and {"topic_probability_a", "embedding_0"} <= found["n0"].keys()
    assert np.mean([found[f"n{k}"]["topic_prediction"] == y[k] for k in range(0, N, 2)]) > 0.9


def test_a_pyg_graph_trains_on_its_masks():
    pyg, (graph, y) = pytest.importorskip("torch_geometric.data"), ALIKE
    masks = {
        f"{name}_mask": torch.tensor(np.isin(range(N), nodes))
        for name, nodes in zip(("train", "val", "test"), SPLIT, strict=True)
    }
    tensors = map(torch.tensor, (graph.features, graph.edges.T))
    data = pyg.Data(*tensors, y=torch.tensor(np.unique(y, return_inverse=True)[1]), **masks)
    model = train(data, QUICK)
    right = (model.predict(data) == data.y.numpy())[SPLIT.test]
    assert model.record["test"]["accuracy"] == right.mean() > 0.85


def test_a_small_graph_may_be_partly_labelled_too():
    graph = Graph.from_edges(30, nx.cycle_graph(30).edges, node_labels=np.arange(30) % 2)
    y, labelled = np.arange(30) % 2, np.arange(30) < 20
    data = Dataset((graph,), None, "classification", node_targets=(y * labelled,))
    model = train(replace(data, node_labelled=(labelled,)), QUICK.replace(epochs=40))
    np.testing.assert_array_equal(model.predict([graph]), y)


def test_a_stored_run_folder_still_predicts():
    model = GraphModel.load(Path(__file__).with_name("large_graph_run"))
    assert np.mean(model.predict(UNLIKE[:1]) == UNLIKE[1]) > 0.85


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc maps blocks afresh")
def test_large_tensors_reuse_their_pages_and_give_them_back():
    def resident_after_freeing():
        torch.ones(2**25)
        return psutil.Process().memory_info().rss

    with reusing_memory(2**27):
        kept = resident_after_freeing()
    assert kept - resident_after_freeing() > 2**26
