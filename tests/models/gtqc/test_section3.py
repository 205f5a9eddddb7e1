import itertools

import networkx as nx
import numpy as np
import pytest
import torch

from qgt_core import Graph, InputError
from qgt_gtqc import Settings
from qgt_gtqc.distinguish import wl_classes
from qgt_gtqc.reproduce import covers, gcn, lattices, patches, walks
from qgt_gtqc.reproduce.ground_states import ground_states
from qgt_gtqc.reproduce.twins import SIX_NODES, STRONGLY_REGULAR
from support import qgt_error, qgt_json, random_graph


def theirs(graph):
    return nx.from_numpy_array(graph.adjacency())


def reproduce(study, out, seeds=1):
    found = qgt_json("gtqc", "reproduce", "--only", study, "--out", out, "--seeds", seeds)
    assert (out / f"{study}.png").stat().st_size > 5000
    return found["pages"][study]


@pytest.mark.parametrize("pair", [SIX_NODES, STRONGLY_REGULAR])
def test_twins_are_wl_equivalent_and_not_isomorphic(pair):
    assert wl_classes(pair) == [0, 0] and not nx.is_isomorphic(*map(theirs, pair))


def test_ground_states_match_a_plain_search():
    graph = random_graph(7, weighted=True)
    energies = {
        bits: graph.couplings @ np.prod(1 - 2 * np.array(bits)[graph.edges], axis=1)
        for bits in itertools.product((0, 1), repeat=7)
    }
    energy, states = ground_states(graph)
    assert energy == pytest.approx(min(energies.values()))
    assert set(map(tuple, states)) == {bits for bits, e in energies.items() if e < energy + 1e-9}


def test_the_ground_state_study_matches_the_papers_caption(tmp_path):
    pytest.importorskip("qgt_fast")
    page = reproduce("ground-states", tmp_path)
    assert "| two squares | 6 | -7 | 2 | 3: 2 |" in page
    # Each triangle has 3 of its 6 ground states for a given end of the bridge: 2 x 3 x 3 in all.
    assert "| two triangles | 6 | -3 | 18 | 2: 4, 3: 10, 4: 4 |" in page


def test_placements_on_a_complete_graph_form_a_johnson_graph():
    complete = Graph.from_edges(5, itertools.combinations(range(5), 2))
    hops = theirs(walks.placement_graph(complete, 2))
    assert nx.is_isomorphic(hops, nx.complement(nx.petersen_graph()))
    graph = random_graph(5, weighted=True)
    assert walks.placement_graph(graph, 1) == graph


def test_classical_walkers_on_an_edge_even_out():
    stay = walks.classical_walk(Graph.from_edges(2, [(0, 1)]), 1, np.array([0.3]))[0, 0, 0]
    assert stay == pytest.approx((1 + np.exp(-4 * 0.3)) / 2)


def test_the_walk_study_needs_two_particles_for_strongly_regular_graphs(tmp_path, monkeypatch):
    pytest.importorskip("qgt_fast")
    monkeypatch.setattr(walks, "PARTICLES", (1, 2))
    lines = reproduce("walks", tmp_path).splitlines()[2:]
    mismatch, quantum, classical = np.array([line.split("|")[4:7] for line in lines], float).T
    assert mismatch.max() < 1e-12
    assert (quantum > 1e-12).tolist() == (classical > 1e-12).tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("name", "degree"), [("square", 4), ("triangular", 6), ("honeycomb", 3), ("kagome", 4)]
)
def test_lattice_labels_are_a_ground_state_that_every_symmetry_keeps(name, degree):
    graph, _, labels = patches.LATTICES[name]()
    lattice = theirs(graph)
    assert graph.degrees.max() == degree and nx.is_biconnected(lattice)
    # Every triangle has an edge with equal ends, so edge-disjoint triangles bound the energy.
    triangles = sum(nx.triangles(lattice).values()) // 3
    disjoint = {"triangular": 12 * 13 // 2, "kagome": triangles}.get(name, 0)
    assert np.count_nonzero(np.diff(labels[graph.edges]) == 0) == disjoint
    for symmetry in nx.vf2pp_all_isomorphisms(lattice, lattice):
        assert all(labels[node] == labels[image] for node, image in symmetry.items())


def test_the_gcn_is_pygs_and_respects_its_ceiling():
    layer = pytest.importorskip("torch_geometric.nn").GCNConv
    patch, generator = patches.square(), torch.Generator().manual_seed(0)
    convs = [layer(1, 8), layer(8, 2)]
    for parameter in itertools.chain(*(conv.parameters() for conv in convs)):
        torch.nn.init.normal_(parameter, generator=generator)
    edges, nodes = torch.tensor(patch.graph.adjacency()).nonzero().T, torch.ones(patch.graph.n, 1)
    layers = [(conv.lin.weight.T[None], conv.bias) for conv in convs]
    found = gcn.outputs(gcn.mixing_matrix(patch.graph), nodes, layers)[0]
    torch.testing.assert_close(found, convs[1](convs[0](nodes, edges).relu(), edges))
    colours = lattices.gcn_colours(patch, 2)
    torch.testing.assert_close(found, found[np.unique(colours, return_index=True)[1][colours]])
    assert lattices.ceiling(np.array([0, 0, 0, 1, 1]), np.array([1, 1, 0, 0, 0])) == 0.8


def test_a_seed_of_the_gcn_does_not_depend_on_the_others():
    (graph, _, labels), network = patches.triangular(6), gcn.Gcn(3, epochs=40)
    one, three = (gcn.accuracies(graph, labels, network, seeds) for seeds in (1, 3))
    assert one == three[:1]


def test_the_lattice_study_learns_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(lattices, "LATTICES", {"square": lambda: patches.square(4)})
    monkeypatch.setattr(lattices, "MODELS", {"gtqc": Settings(epochs=80)})
    monkeypatch.setattr(lattices, "GCNS", {"GCN": gcn.Gcn(20, epochs=100)})
    monkeypatch.setattr(lattices, "SWEEP", [gcn.Gcn(0, epochs=5)])
    page = reproduce("lattices", tmp_path)
    assert "| `gtqc` | 100.0 (" in page and "| GCN | 100.0 |" in page
    monkeypatch.setattr("qgt_gtqc.training.trainer.train", None)
    monkeypatch.setattr(gcn, "accuracies", None)
    assert reproduce("lattices", tmp_path) == page
    monkeypatch.setattr(lattices, "MODELS", {"gtqc": Settings(epochs=81)})
    with pytest.raises(InputError, match="other data or settings"):
        lattices.study(tmp_path, 1)


def test_covers_are_fitted_by_gtqc_and_not_by_message_passing(tmp_path, monkeypatch):
    models = {"gtqc": Settings(epochs=100), "mpnn": Settings(preset="mpnn", epochs=5)}
    monkeypatch.setattr(covers, "MODELS", models)
    page = reproduce("covers", tmp_path)
    assert "| `gtqc` | 100.0 (" in page and "| `mpnn` | 33.3 (" in page


@pytest.mark.parametrize("name", ["walks.md", "walks.png"])
def test_a_users_file_in_the_folder_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert name in qgt_error("gtqc", "reproduce", "--only", "walks", "--out", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
