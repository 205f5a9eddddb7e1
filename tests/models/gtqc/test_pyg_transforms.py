import numpy as np
import pytest
import scipy.linalg
import torch

from qgt_core import Graph, InputError, TooLargeError, get_backend
from support import golden, golden_graph, random_graph

pytest.importorskip("torch_geometric")

from torch_geometric import transforms
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_dense_adj

from qgt_gtqc.pyg_transforms import AddQuantumEncodings

KINDS = ["correlators", "amplitudes", "walk", "pair-walk"]
GRAPHS = [
    random_graph(5, weighted=True),
    Graph.from_edges(1, [], []),
    Graph.from_edges(3, [], []),
    Graph.from_edges(4, [(1, 2)], [0.7]),
]


def as_data(graph):
    edges = torch.tensor(graph.edges).T
    return Data(
        edge_index=torch.cat([edges, edges.flip(0)], 1),
        edge_weight=torch.tensor(graph.couplings).repeat(2),
        num_nodes=graph.n,
    )


def dense(data):
    return to_dense_adj(data.quantum_pair_index, data.batch, data.quantum_pair_attr).numpy()


def test_correlators_are_the_golden_ones():
    case = min((c for c in golden("correlators")["cases"] if c["n"] > 2), key=lambda c: c["n"])
    state = {key: case[key] for key in ("angles", "hamiltonian")}
    data, n = AddQuantumEncodings(**state)(as_data(golden_graph(case))), case["n"]
    expected = np.reshape(case["correlators"], (n, n, 9))
    np.testing.assert_allclose(dense(data)[0], expected, atol=1e-6)
    np.testing.assert_allclose(data.quantum_pe[0], expected[0, 1:].mean(axis=0), atol=1e-6)


def test_a_walk_is_the_exponential_of_twice_the_adjacency_matrix():
    data = AddQuantumEncodings("walk", times=[0.3, 1.1])(as_data(GRAPHS[0]))
    for channel, time in enumerate([0.3, 1.1]):
        expected = np.abs(scipy.linalg.expm(-2j * time * GRAPHS[0].adjacency())) ** 2
        np.testing.assert_allclose(dense(data)[0, ..., channel], expected, atol=1e-6)
        np.testing.assert_allclose(data.quantum_pe[:, channel], expected.diagonal(), atol=1e-6)


def test_amplitudes_are_the_exponential_of_the_adjacency_matrix():
    data = AddQuantumEncodings("amplitudes", times=[0.4])(as_data(GRAPHS[0]))
    expected = scipy.linalg.expm(-0.4j * GRAPHS[0].adjacency())
    np.testing.assert_allclose(dense(data)[0] @ [1, 1j], expected, atol=1e-6)
    np.testing.assert_allclose(data.quantum_pe.numpy() @ [1, 1j], expected.diagonal(), atol=1e-6)


def test_two_particles_on_a_path_of_three_are_one_hole():
    path = Graph.from_edges(3, [(0, 1), (1, 2)])
    data = AddQuantumEncodings("pair-walk", times=0.4)(as_data(path))
    hole = np.abs(scipy.linalg.expm(-0.8j * path.adjacency()) @ [1, 0, 1]) ** 2 / 2
    np.testing.assert_allclose(data.quantum_pe[:, 0], 1 - hole, atol=1e-6)
    np.testing.assert_allclose(dense(data)[0, [1, 2, 0], [2, 0, 1], 0], hole, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loader_batches_pairs_and_a_batch_transforms_like_its_graphs(kind):
    transform, plain = AddQuantumEncodings(kind), [as_data(graph) for graph in GRAPHS]
    alone = [transform(data) for data in plain]
    (batch,) = DataLoader(alone, batch_size=len(alone))
    assert batch.quantum_pe.shape == (13, transform.channels) and "quantum_pe" not in plain[0]
    for padded, data in zip(dense(batch), alone, strict=True):
        n = data.num_nodes
        np.testing.assert_array_equal(padded[:n, :n], dense(data)[0])
        assert not padded[n:].any() and not padded[:, n:].any()
    whole = transform(Batch.from_data_list(plain))
    for key in ("quantum_pe", "quantum_pair_index", "quantum_pair_attr"):
        torch.testing.assert_close(whole[key], batch[key])


@pytest.mark.parametrize("kind", KINDS)
def test_encodings_follow_a_relabelling(kind):
    order, transform = [3, 0, 4, 1, 2], AddQuantumEncodings(kind)
    before, after = (transform(as_data(g)) for g in (GRAPHS[0], GRAPHS[0].relabel(order)))
    torch.testing.assert_close(after.quantum_pe, before.quantum_pe[order])
    np.testing.assert_allclose(dense(after)[0], dense(before)[0][order][:, order], atol=1e-6)


def test_edge_rows_follow_edge_index_with_self_loops():
    batch = transforms.AddSelfLoops()(Batch.from_data_list([as_data(g) for g in GRAPHS]))
    data = transforms.Compose([AddQuantumEncodings(), AddQuantumEncodings(pairs="edges")])(batch)
    full = to_dense_adj(data.quantum_pair_index, edge_attr=data.quantum_pair_attr)[0]
    torch.testing.assert_close(data.quantum_edge_attr, full[tuple(data.edge_index)])


def test_names_and_weights_are_the_users_choice():
    data = as_data(GRAPHS[0])
    found = AddQuantumEncodings(pairs=None, prefix="q", weight_attr=None)(data)
    assert set(found.keys()) - set(data.keys()) == {"q_pe"}
    unweighted = AddQuantumEncodings()(as_data(GRAPHS[0].replace(weights=None)))
    torch.testing.assert_close(found.q_pe, unweighted.quantum_pe)
    empty = Data(edge_index=torch.empty(2, 0, dtype=torch.long), num_nodes=0)
    assert AddQuantumEncodings()(empty).quantum_pe.shape == (0, 36)


def test_every_parameter_shows_in_the_repr():
    pytest.importorskip("qgt_numpy")
    choices = [
        *({"kind": kind} for kind in KINDS),
        {"angles": [0.3, 0.7, 0.2]},
        {"angles": [0.3, 0.7, 0.2 + 1e-12]},
        {"kind": "walk", "times": [1]},
        {"pairs": None},
        {"prefix": "q"},
        {"weight_attr": None},
        {"hamiltonian": "xxz"},
        {"anisotropy": 0.1},
        {"backend": "numpy"},
        {"backend": get_backend("numpy")},
        {"shots": 10},
        {"seed": 1},
    ]
    texts = [repr(AddQuantumEncodings(**options)) for options in choices]
    assert len(set(texts)) == len(choices) and "<" not in "".join(texts)
    assert repr(AddQuantumEncodings()) == texts[0]


def test_pyg_stores_the_encodings_and_spots_a_stale_data_set(tmp_path):
    class Stored(InMemoryDataset):
        processed_file_names = ("data.pt",)

        def process(self):
            self.save([self.pre_transform(as_data(g)) for g in GRAPHS], self.processed_paths[0])

    stored = Stored(tmp_path, pre_transform=AddQuantumEncodings(), log=False)
    stored.load(stored.processed_paths[0])
    np.testing.assert_array_equal(
        dense(stored[3]), dense(AddQuantumEncodings()(as_data(GRAPHS[3])))
    )
    with pytest.warns(UserWarning, match="pre_transform"):
        Stored(tmp_path, pre_transform=AddQuantumEncodings(seed=1), log=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "walks"}, "kind must be"),
        ({"pairs": True}, "pairs must be"),
        ({"prefix": "my_index"}, "PyG shifts"),
        ({"times": [1]}, "times to the walks"),
        ({"kind": "walk", "times": []}, "time"),
        ({"kind": "walk", "times": [np.nan]}, "finite"),
        ({"angles": [0.1, 0.2]}, "angles"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        AddQuantumEncodings(**options)


def test_bad_data_is_refused():
    for data in (Data(x=torch.ones(3, 1)), HeteroData()):
        with pytest.raises(InputError, match="edge_index"):
            AddQuantumEncodings()(data)
    with pytest.raises(TooLargeError, match="1,000,000 nodes"):
        AddQuantumEncodings()(as_data(Graph.from_edges(10**6, [(0, 1)])))
