import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import torch

from qgt_core import (
    CapabilityError,
    Graph,
    InputError,
    PauliSum,
    QgtWarning,
    TooLargeError,
    registry,
)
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
    with pytest.raises(InputError, match="joins two graphs"):
        layer(batch.x, batch.edge_index, torch.arange(len(batch.x)))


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
    with pytest.warns(QgtWarning, match="self loop"):
        assert our_dgl.from_dgl(batch, features="x", weights="w") == expected_graphs()


def test_from_networkx():
    from qgt_data import from_networkx

    source = nx.les_miserables_graph()
    np.testing.assert_array_equal(from_networkx(source).adjacency(), nx.to_numpy_array(source))


def from_nx(source, weighted=True):
    source = nx.convert_node_labels_to_integers(source)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(source.edges))
    return Graph.from_edges(len(source), source.edges, weights if weighted else weights * 0 + 1)


def double_layer(*sizes, **options):
    torch.manual_seed(0)
    return our_pyg.QuantumConv(*sizes, **options).double()


def inputs_of(graph, width=3):
    x = torch.tensor(np.random.default_rng(1).normal(size=(graph.n, width)), requires_grad=True)
    edges, weights = both_ways(graph)
    return x, edges, torch.zeros(graph.n, dtype=torch.long), weights


def values_and_gradients(layer, graph):
    x, *rest = inputs_of(graph)
    output = layer(x, *rest)
    return output, *torch.autograd.grad(output.sin().sum(), [x, *layer.parameters()])


SPARSE_CASES = {
    "hubs": (from_nx(nx.barabasi_albert_graph(40, 2, seed=0)), {}),
    "parts": (from_nx(nx.disjoint_union(nx.path_graph(9), nx.empty_graph(2))), {}),
    "no edges": (Graph.from_edges(3, [], []), {}),
    "two layers": (from_nx(nx.lollipop_graph(3, 8)), {"depth": 2}),
    "another backend": (from_nx(nx.path_graph(6)), {"backend": "numpy"}),
}


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize("case", SPARSE_CASES)
def test_the_sparse_form_equals_the_dense_one_with_all_gradients(case, softmax):
    graph, options = SPARSE_CASES[case]
    sparse, dense = (
        values_and_gradients(double_layer(3, 4, 2, softmax=softmax, sparse=form, **options), graph)
        for form in (True, False)
    )
    torch.testing.assert_close(sparse, dense, atol=1e-10, rtol=0)


def test_a_plugins_own_terms_decide_which_pairs_are_near():
    def ends_coupled(graph):
        pairs = [*graph.edges.tolist(), (0, graph.n - 1)]
        return PauliSum(graph.n, [(1.0, "ZZ", pair) for pair in pairs])

    registry.register("hamiltonian", "ends-coupled", ends_coupled)
    try:
        layers = [double_layer(3, 2, sparse=s, hamiltonian="ends-coupled") for s in (True, False)]
        sparse, dense = (layer(*inputs_of(from_nx(nx.path_graph(7)))) for layer in layers)
    finally:
        registry.unregister("hamiltonian", "ends-coupled")
    torch.testing.assert_close(sparse, dense, atol=1e-10, rtol=0)
    with pytest.raises(CapabilityError, match="Z terms"):
        double_layer(3, 2, sparse=True, hamiltonian="xy")(*inputs_of(from_nx(nx.path_graph(3))))


def test_a_large_graph_goes_sparse_by_itself_beside_small_ones(monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "0.05")  # A dense matrix of the ring would take 6 GB.
    ring, small = from_nx(nx.cycle_graph(5000)), from_nx(nx.path_graph(4))
    layer = double_layer(3, 2)
    (x, edges, _, weights), (y, others, _, more) = inputs_of(ring), inputs_of(small)
    together = layer(
        torch.cat([y, x]), torch.cat([others, edges + 4], 1), edge_weight=torch.cat([more, weights])
    )
    torch.testing.assert_close(together[:4], layer(*inputs_of(small)))
    torch.testing.assert_close(together[4:], layer(*inputs_of(ring)))


def test_hubs_are_refused_or_capped_on_request_but_never_cut_in_silence(monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "0.05")
    star = inputs_of(from_nx(nx.star_graph(1500)))
    with pytest.raises(TooLargeError, match="max_degree"):
        double_layer(3, 2)(*star)
    assert double_layer(3, 2, max_degree=100)(*star).isfinite().all()
    lollipop = inputs_of(from_nx(nx.lollipop_graph(4, 3)))
    exact, roomy, tight = (double_layer(3, 2, max_degree=d)(*lollipop) for d in (None, 4, 3))
    torch.testing.assert_close(roomy, exact)
    assert (tight - exact).abs().max() > 1e-4


@pytest.mark.parametrize("kind", ["correlators", "amplitudes"])
def test_graphs_never_mix_inside_gpsconv(kind):
    pyg = pytest.importorskip("torch_geometric")
    graphs = [from_nx(nx.cycle_graph(6)), from_nx(nx.star_graph(3))]
    items = [
        pyg.data.Data(torch.randn(g.n, 9), both_ways(g)[0], torch.randn(2 * len(g.edges), 2))
        for g in graphs
    ]
    layer = pyg.nn.GPSConv(9, our_pyg.QuantumConv(9, 9, kind=kind, edge_dim=2)).eval()
    one, both = (pyg.data.Batch.from_data_list(chosen) for chosen in (items[:1], items))
    outputs = [layer(b.x, b.edge_index, b.batch, edge_attr=b.edge_attr) for b in (one, both)]
    torch.testing.assert_close(outputs[0], outputs[1][:6])


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"kind": "amplitudes"}])
def test_outputs_follow_a_relabelling_that_interleaves_components(options):
    graph = from_nx(nx.disjoint_union(nx.lollipop_graph(3, 3), nx.path_graph(4)))
    x, edges, _, weights = inputs_of(graph)
    layer, attributes = double_layer(3, 4, 2, edge_dim=2, **options), torch.randn(len(weights), 2)
    order = torch.randperm(graph.n)
    moved = layer(x[order], order.argsort()[edges], weights, attributes)
    torch.testing.assert_close(moved, layer(x, edges, attributes, edge_weight=weights)[order])
    assert (moved - layer(x, edges, -attributes, edge_weight=weights)[order]).abs().max() > 0.01


def test_amplitudes_attend_by_the_matrix_exponential_and_train():
    graph, layer = from_nx(nx.lollipop_graph(3, 2)), double_layer(3, 2, kind="amplitudes", times=2)
    x, edges, batch, weights = inputs_of(graph)
    walks = np.stack([scipy.linalg.expm(-1j * t * graph.adjacency()) for t in (0.5, 1)], axis=2)
    attention = torch.tensor(np.concatenate([walks.real, walks.imag], axis=2)) @ layer.gamma[0]
    output = layer(x, edges, batch, weights)
    torch.testing.assert_close(output, attention @ layer.update.mixed(x) + layer.update.own(x))
    output.square().sum().backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in layer.parameters())


@pytest.mark.parametrize("kind", ["correlators", "amplitudes"])
def test_pygs_conventions(kind):
    layer = our_pyg.QuantumConv(in_channels=-1, out_channels=4, heads=2, kind=kind, edge_dim=-1)
    layer.reset_parameters()
    x, edges = torch.randn(3, 5), torch.tensor([[0, 1], [1, 2]])
    codes = torch.tensor([[1, 0], [2, 1]])
    assert layer(x, edges, codes).shape == (3, 4)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.fill_(7)
    layer.reset_parameters()
    assert all((parameter != 7).all() for parameter in layer.parameters())
    assert repr(our_pyg.QuantumConv(8, 32, heads=4)) == "QuantumConv(8, 32, heads=4)"
    with pytest.raises(InputError, match="edge_dim"):
        our_pyg.QuantumConv(5, 4)(x, edges, edge_attr=codes)
    with pytest.raises(InputError, match="edge_attr="):
        layer(x, edges, codes[:, 0])


@pytest.mark.parametrize("options", [{}, {"sparse": True, "softmax": True}, {"kind": "amplitudes"}])
def test_autocast(options):
    layer = our_pyg.QuantumConv(3, 4, 2, edge_dim=1, **options)
    edges, weights = both_ways(GRAPHS[0])
    arguments = FEATURES[0], edges, weights[:, None]
    with torch.autocast("cpu", torch.bfloat16):
        rough = layer(*arguments)
    rough.sum().backward()
    torch.testing.assert_close(rough.float(), layer(*arguments), atol=0.1, rtol=0.05)
