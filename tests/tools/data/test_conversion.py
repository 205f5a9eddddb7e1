"""The graphs of other libraries as a Dataset."""

import networkx as nx
import numpy as np
import pytest

from qgt_core import Graph, InputError
from qgt_data import as_dataset, from_dgl, from_pyg, load
from qgt_data.chemistry import to_rdkit


def test_networkx_graphs_and_targets():
    networks = [nx.path_graph(3), nx.cycle_graph(4)]
    data = as_dataset(networks, ["path", "ring"])
    assert data.graphs == tuple(Graph.from_edges(len(g), g.edges) for g in networks)
    assert (data.task, data.targets.tolist()) == ("classification", ["path", "ring"])
    assert as_dataset(networks, [1, 2], "regression").targets.tolist() == [[1], [2]]
    assert as_dataset(networks, [[0, 1], [np.nan, 0]]).task == "classification"
    assert as_dataset(list(zip(networks, [0.5, 2], strict=True))).targets.tolist() == [[0.5], [2]]
    assert as_dataset(data) is data
    with pytest.raises(InputError, match="a row for each of the 2 graph"):
        as_dataset(networks, [1, 2, 3])
    with pytest.raises(InputError, match="item 0 is ndarray"):
        as_dataset(np.eye(3))


def test_scikit_learn_can_cut_a_dataset():
    selection, dummy = (pytest.importorskip(f"sklearn.{n}") for n in ("model_selection", "dummy"))
    data = load("tiny")
    scores = selection.cross_val_score(dummy.DummyClassifier(), data, data.targets, cv=3)
    assert scores.tolist() == [0.5] * 3


def test_pyg_molecules_keep_their_codes():
    pyg, torch = pytest.importorskip("torch_geometric"), pytest.importorskip("torch")
    pytest.importorskip("rdkit")
    items = [pyg.utils.from_smiles(text) for text in ("OC=O", "c1ccccc1", "C")]
    for k, item in enumerate(items):
        item.y = torch.tensor([[k % 2, np.nan]])
    data, batch = as_dataset(items), pyg.data.Batch.from_data_list(items)
    acid = data[0]
    assert (acid.node_labels.tolist(), acid.features) == ([8, 6, 8], None)
    assert acid.node_categories.tolist() == items[0].x[:, 1:].tolist()
    assert (acid.edge_labels.tolist(), acid.edge_categories.shape) == ([1, 2], (2, 2))
    assert (data.task, data.targets[:, 0].tolist()) == ("classification", [0, 1, 0])
    assert tuple(from_pyg(batch)) == data.graphs
    assert as_dataset(batch).content_hash == data.content_hash
    assert [atom.GetTotalNumHs() for atom in to_rdkit(acid).GetAtoms()] == [1, 1, 0]


def test_a_pyg_node_task():
    pyg, torch = pytest.importorskip("torch_geometric"), pytest.importorskip("torch")
    train = torch.tensor([True, False, False])
    item = pyg.data.Data(
        torch.eye(3),
        torch.tensor([[0, 1], [1, 0]]),
        torch.tensor([0.5, 0.5]),
        torch.tensor([0, 1, 1]),
        train_mask=train,
        test_mask=~train,
    )
    data = as_dataset(item)
    assert (data[0].edge_features.tolist(), data[0].features.shape) == ([[0.5]], (3, 3))
    assert data.node_targets[0].tolist() == [0, 1, 1]
    assert [part.tolist() for part in data.node_splits[0]] == [[0], [], [1, 2]]


def test_dgl(monkeypatch):
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    dgl, torch = pytest.importorskip("dgl"), pytest.importorskip("torch")
    graph = dgl.graph(([0, 1], [1, 0]), num_nodes=3)
    graph.ndata["feat"], graph.edata["feat"] = torch.tensor([6, 8, 6]), torch.tensor([2, 2])
    expected = Graph.from_edges(3, [(0, 1)], node_labels=[6, 8, 6], edge_labels=[2])
    data = as_dataset([(graph, torch.tensor(1)), (graph, torch.tensor(0))])
    assert (data.graphs, data.targets.tolist()) == ((expected,) * 2, [1, 0])
    assert from_dgl(dgl.batch([graph] * 2), features="feat", edge_features="feat") == [expected] * 2
