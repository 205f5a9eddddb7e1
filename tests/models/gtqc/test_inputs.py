import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from numpy.polynomial import chebyshev
from scipy.linalg import expm

import qgt_data
from qgt_core import Aggregator, Graph, InputError, QgtWarning, TooLargeError
from qgt_gtqc import GraphModel, GTQCClassifier, Settings, train
from qgt_gtqc.inputs import classical
from qgt_gtqc.inputs.batching import MAX_BATCH_PAIRS, padded_together, shuffled_batches
from qgt_gtqc.inputs.encoding import Coders
from qgt_gtqc.inputs.neighbourhoods import NeighbourhoodCounts
from qgt_gtqc.training import devices
from qgt_gtqc.training.trainer import build_trainer
from support import qgt_error, qgt_json, random_graph

SMALL = Settings(width=16, layers=1, epochs=2)


def test_path_counts_equal_networkx():
    graph = random_graph(7, seed=3)
    counts, twin = np.expm1(classical.paths(graph, 6, 1.0)), nx.Graph(graph.edges.tolist())
    for i, j in itertools.combinations(twin, 2):
        lengths = [len(path) - 2 for path in nx.all_simple_paths(twin, i, j, 6)]
        np.testing.assert_allclose(
            counts[i, j, 1:], np.bincount(lengths, minlength=6)[1:], atol=1e-4
        )
    for i in twin:  # Each cycle is walked in both directions.
        lengths = [len(cycle) - 1 for cycle in nx.simple_cycles(twin, 6) if i in cycle]
        np.testing.assert_allclose(counts[i, i], 2 * np.bincount(lengths, minlength=6), atol=1e-4)
    with pytest.raises(TooLargeError, match="too many paths"):
        classical.paths(random_graph(200, 0.9), 8, 1.0)


def test_polynomials_are_chebyshev():
    graph = Graph.from_edges(4, [(0, 1), (1, 2), (2, 3)])
    levels, modes = np.linalg.eigh(graph.adjacency() / 3)
    wanted = np.einsum("ik,kc,jk->ijc", modes, chebyshev.chebvander(levels, 5)[:, 2:], modes)
    np.testing.assert_allclose(classical.polynomials(graph, 5, 1.0)[..., 1:], wanted, atol=1e-6)


def test_atoms_set_fields_and_bonds_set_couplings():
    graph = Graph.from_edges(3, [(0, 1), (1, 2)], [1.0, 2.0])
    graph = graph.replace(node_labels=["N", "C", "N"], edge_labels=["single", "double"])
    data = qgt_data.as_dataset([graph, graph.replace(weights=[2.0, 1.0])], [0, 1])
    model = build_trainer(data, SMALL, validation=0, test=0).model
    model.walk.fields[:] = torch.tensor([0, 0.25, -0.5])  # Unknown, then the labels in order.
    model.walk.couplings[:] = torch.tensor([1, 1.5, 0.75])
    unit = model.description.time_unit
    matrix = np.array([[-0.5, 0.75 * unit, 0], [0.75 * unit, 0.25, 3 * unit], [0, 3 * unit, -0.5]])
    pairs = model.batch(model.prepare([graph]), np.array([0])).pairs[0].numpy()
    np.testing.assert_allclose(pairs[..., 1] + 1j * pairs[..., 9], expm(-1j * matrix), atol=1e-5)


def test_a_training_graph_does_not_count_its_own_neighbourhoods():
    path, star = Graph.from_edges(2, [(0, 1)]), Graph.from_edges(4, [(0, 1), (0, 2), (0, 3)])
    graphs = [path, path, star]
    tables = Coders.fit(graphs, None, edges=True, categories=True).encode(graphs, warn=False)
    coder = NeighbourhoodCounts.fit(tables.nodes, tables.edges)
    for trained_on, own in ((None, 1), (np.arange(3), 0)):
        counts = np.expm1(3 * (coder.encode(tables.nodes, tables.edges, trained_on)[:, 1] + 1.5))
        np.testing.assert_allclose(counts, [1 + own] * 4 + [own] * 4, atol=1e-5)


def test_batches_hold_each_graph_once_and_groups_fit_in_memory():
    rng = np.random.default_rng(0)
    sizes = np.ceil(rng.lognormal(3, 1, 700)).astype(int)
    batches = shuffled_batches(np.arange(700), sizes, 32, rng)
    groups = [group for batch in batches for group in padded_together(batch, sizes)]
    assert sorted(np.concatenate(groups)) == list(range(700))
    assert all(len(g) == 1 or len(g) * sizes[g].max() ** 2 <= MAX_BATCH_PAIRS for g in groups)


def test_network_gradients_match_finite_differences():
    trainer = build_trainer(qgt_data.load("tiny"), Settings(width=4, layers=1))
    model, batch = trainer.model.double(), trainer.model.batch(trainer.inputs, np.arange(2))
    edges = batch.edges._replace(features=batch.edges.features.double())
    batch = batch._replace(edges=edges, features=batch.features.double())
    pairs = (batch.pairs.double() + 0.01 * torch.rand(batch.pairs.shape)).requires_grad_()
    assert torch.autograd.gradcheck(lambda p: model(batch._replace(pairs=p)), pairs, fast_mode=True)


class Triangles(Aggregator):
    def matrix(self, graph):
        return graph.adjacency() * (graph.adjacency() @ graph.adjacency())


def test_an_aggregator_replaces_the_quantum_features(tmp_path):
    data = qgt_data.load("demo")[:100]
    estimator = GTQCClassifier(aggregator=Triangles(), width=16, layers=1, epochs=12)
    model = estimator.fit(data.graphs[:70], data.targets[:70]).model_
    pairs = model.batch(model.prepare(data.graphs), np.array([5])).pairs
    np.testing.assert_array_equal(pairs[0, :, :, 0], Triangles().matrix(data[5]))
    assert model.dynamics is None
    assert estimator.score(data.graphs[70:], data.targets[70:]) > 0.95
    model.save(tmp_path / "run")
    with pytest.raises(InputError, match="needs its Triangles"):
        GraphModel.load(tmp_path / "run")
    again = GraphModel.load(tmp_path / "run", aggregator=Triangles())
    np.testing.assert_array_equal(again.probabilities(data), model.probabilities(data))


def test_an_aggregator_goes_by_name_in_the_command(tmp_path):
    command = (
        "gtqc",
        "train",
        "tiny",
        "--epochs",
        1,
        "--aggregator",
        "quantum-attention:softmax=true",
    )
    assert qgt_json(*command, "--out", tmp_path / "run")["description"]["pairs"] == "aggregator"
    assert qgt_json("gtqc", "predict", tmp_path / "run", "tiny")["predictions"]
    assert "--shots" in qgt_error(*command, "--shots", 5, "--out", tmp_path / "other")


@pytest.mark.parametrize("option", [{"hamiltonian": "ising"}, {"depth": 1}, {"heads": 4}])
def test_an_option_of_correlators_chooses_them(option):
    assert Settings().resolved("regression", 9).pairs == "amplitudes"
    assert Settings(**option).resolved("regression", 9).pairs == "correlators"


def test_the_default_model_survives_the_shots_it_asks_for_and_warns_below(tmp_path):
    data = qgt_data.load("demo")
    model = train(data, Settings(epochs=6))
    model.save(tmp_path / "run")
    assert model.record["shots_needed"] <= 1000
    sampled = GraphModel.load(tmp_path / "run", shots=1000)
    assert np.mean(sampled.predict(data) == data.targets) >= 0.95
    assert np.any(sampled.probabilities(data[:3]) != model.probabilities(data[:3]))
    with pytest.warns(QgtWarning, match="needs about"):
        GraphModel.load(tmp_path / "run", shots=10).predict(data[:3])


def test_gpus_are_shared_and_checked_against_their_own_memory(monkeypatch):
    stand_ins = {"is_available": True, "device_count": 1, "mem_get_info": (10**6, 10**9)}
    for name, value in (stand_ins | {"memory_reserved": 0, "memory_allocated": 0}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert devices.choose_device(None) == torch.device("cuda", 0)
    with pytest.raises(TooLargeError, match="on cuda:0"):
        devices.require_device_memory(torch.device("cuda", 0), 10**7, "This", "")
    with pytest.raises(InputError, match="cpu and cuda only"):
        devices.choose_device("mps")
