import networkx as nx
import numpy as np
import pytest
import torch

from qgt_core import Graph, InputError
from qgt_gtqc import dgl as our_dgl
from qgt_gtqc import pyg as our_pyg
from support import random_graph

GRAPHS = [
    random_graph(5, weighted=True),
    Graph.from_edges(1, [], []),
    random_graph(4, 0.3, seed=2, weighted=True),
]
FEATURES = [torch.randn(g.n, 3, generator=torch.Generator().manual_seed(g.n)) for g in GRAPHS]


def both_ways(graph):
    edges = torch.tensor(graph.edges).T
    return torch.cat([edges, edges.flip(0)], 1), torch.tensor(graph.weights).repeat(2)


def alone(layer):
    rows = []
    for graph, x in zip(GRAPHS, FEATURES, strict=True):
        attention = layer.attention(layer.states([graph]), torch.ones(1, graph.n, dtype=torch.bool))
        rows.append(layer.update(x[None], attention)[0])
    return torch.cat(rows)


def expected_graphs():
    return [g.replace(features=x.numpy()) for g, x in zip(GRAPHS, FEATURES, strict=True)]


@pytest.mark.parametrize("softmax", [False, True])
def test_pyg_batch(softmax):
    pyg = pytest.importorskip("torch_geometric.data")
    items = [
        pyg.Data(x, both_ways(g)[0], edge_weight=both_ways(g)[1])
        for g, x in zip(GRAPHS, FEATURES, strict=True)
    ]
    batch, layer = pyg.Batch.from_data_list(items), our_pyg.QuantumConv(3, 4, 2, softmax=softmax)
    output = layer(batch.x, batch.edge_index, batch.batch, batch.edge_weight)
    torch.testing.assert_close(output, alone(layer))
    output.square().sum().backward()
    assert layer.states.angles.grad.abs().min() > 0
    assert our_pyg.from_pyg(batch) == expected_graphs()
    with pytest.raises(InputError, match="sorted"):
        layer(batch.x, batch.edge_index, batch.batch.flip(0))


def test_dgl_batch_with_self_loops(monkeypatch):
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    dgl = pytest.importorskip("dgl")
    items = []
    for graph, x in zip(GRAPHS, FEATURES, strict=True):
        edges, weights = both_ways(graph)
        item = dgl.graph(tuple(edges), num_nodes=graph.n)
        item.ndata["x"], item.edata["w"] = x, weights
        items.append(dgl.add_self_loop(item))
    batch, layer = dgl.batch(items), our_dgl.QuantumConv(3, 4, 2)
    torch.testing.assert_close(layer(batch, batch.ndata["x"], batch.edata["w"]), alone(layer))
    assert our_dgl.from_dgl(batch, features="x", weights="w") == expected_graphs()


def test_from_networkx():
    from qgt_data import from_networkx

    source = nx.les_miserables_graph()
    np.testing.assert_array_equal(from_networkx(source).adjacency(), nx.to_numpy_array(source))
