"""Splits, folds, and the colours and copies that they rest on."""

import itertools

import networkx as nx
import numpy as np
import pytest

from qgt_core import Graph, InputError, QgtWarning
from qgt_data import Dataset, as_dataset, choose_folds, choose_split, copies, load, refine_colours
from support import random_graph


@pytest.mark.parametrize("name", ["esol", "bace"])
def test_the_scaffold_split_is_ogbs(data_dir, name):
    data = load(data_dir / f"molecules/{name}.csv")
    with pytest.warns(QgtWarning, match="'split' is not used"):
        parts = choose_split(data, "scaffold")
    column = np.array(data.column("split"))
    for rows, word in zip(parts, ("train", "valid", "test"), strict=True):
        assert rows.tolist() == np.flatnonzero(column == word).tolist()


def test_own_folds_and_splits_come_first(data_dir):
    mutag = load(data_dir / "gin/MUTAG.zip")
    parts = choose_split(mutag)
    assert sorted([*parts.train, *parts.validation]) == sorted(mutag.folds[0][0])
    assert (set(parts.test), len(parts.validation)) == (set(mutag.folds[0][1]), 17)
    assert set(choose_split(mutag, "3").test) == set(choose_folds(mutag)[3][1])
    assert set(choose_split(mutag, "random").test) != set(parts.test)
    zinc = choose_split(load(data_dir / "molecules/ZINC12k.zip"))
    assert [(part[0], len(part)) for part in zinc] == [(0, 10000), (10000, 1000), (11000, 1000)]


def test_files_named_as_parts(tmp_path):
    for name, text in (("train", "A_\nA?\n"), ("test", "B?\n")):
        (tmp_path / f"{name}.g6").write_text(text)
    ((train, test),) = choose_folds(load(tmp_path), "split")
    assert (train.tolist(), test.tolist()) == ([1, 2], [0])
    with pytest.raises(InputError, match=r"random, scaffold or a column .*'split'"):
        choose_split(load(tmp_path), "time")


def test_scaffolds_share_a_fold():
    pytest.importorskip("rdkit")
    rings = ["C1CC1", "C1CCC1", "c1ccccc1", "C1CCOC1"]
    data = as_dataset(["C" * k + ring for ring in rings for k in range(3)])
    tests = sorted(test.tolist() for _, test in choose_folds(data, "scaffold", folds=4))
    assert tests == np.arange(12).reshape(4, 3).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_renumbered_copies_stay_together_and_classes_are_spread(seed):
    rng = np.random.default_rng(seed)
    original = rng.integers(100, size=200)
    graphs = tuple(random_graph(9, seed=k).relabel(rng.permutation(9)) for k in original)
    data = Dataset(graphs, original % 4 == 0, "classification")
    parts, folds = choose_split(data, seed=seed), choose_folds(data, folds=5, seed=seed)
    for cut in (parts, [test for _, test in folds]):
        assert sorted(np.concatenate(cut)) == list(range(200))
        for first, second in itertools.combinations(cut, 2):
            assert not set(original[first]) & set(original[second])
    for _, test in folds:
        assert abs(len(test) - 40) <= 2
        assert abs(data.targets[test].sum() - data.targets.sum() / 5) <= 2


def test_a_rare_class_among_several_reaches_every_part():
    targets = np.zeros((100, 2))
    targets[:50, 0] = targets[:10, 1] = 1
    data = Dataset(
        tuple(Graph.from_edges(n + 1, []) for n in range(100)), targets, "classification"
    )
    assert [targets[part, 1].sum() for part in choose_split(data)] == [8, 1, 1]


def test_copies_are_the_isomorphic_graphs_even_if_regular():
    atlas = [graph for graph in nx.graph_atlas_g() if len(graph) == 6]
    graphs = [Graph.from_edges(6, graph.edges) for graph in atlas]
    again = [graph.relabel([3, 5, 0, 2, 1, 4]) for graph in graphs]
    assert copies(graphs + again).tolist() == list(range(156)) * 2
    assert copies(load("covers")).tolist() == list(range(6))


@pytest.mark.parametrize("rounds", [1, 2, None])
def test_colours_are_networkxs(rounds):
    network = nx.gnm_random_graph(40, 45, seed=1)
    nx.set_node_attributes(network, {node: str(node % 2) for node in network}, "label")
    hashes = nx.weisfeiler_lehman_subgraph_hashes(network, None, "label", rounds or 40)
    graph = Graph.from_edges(40, network.edges, node_labels=np.arange(40) % 2)
    colours, expected = refine_colours([graph], rounds), [hashes[node][-1] for node in network]
    assert len(set(colours)) == len(set(expected)) == len(set(zip(colours, expected, strict=True)))
