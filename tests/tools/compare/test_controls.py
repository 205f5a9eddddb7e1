import csv

import networkx as nx
import numpy as np
import pytest

import qgt_data
from qgt_core import registry
from support import qgt_json, random_graph

qgt_compare = pytest.importorskip("qgt_compare")

RINGS = ["c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CCOC1", "c1ccsc1", "C1CC1"]
MOLECULES = [f"{group}{'C' * k}{ring}" for ring in RINGS for group in "ONF" for k in (1, 2)]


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
    kernel = qgt_compare.WeisfeilerLehman(2, normalize=False)
    expected = [[sum(map(left.count, right)) for right in bags] for left in bags]
    assert kernel.fit_transform(graphs).tolist() == expected
    lengths = np.sqrt(np.diag(expected))
    unseen = qgt_compare.WeisfeilerLehman(2).fit(graphs[:8]).transform(graphs[8:])
    np.testing.assert_allclose(unseen, (expected / np.outer(lengths, lengths))[8:, :8])


def test_weisfeiler_lehman_sees_bonds():
    pytest.importorskip("rdkit")
    bare = [g.replace(node_categories=None) for g in qgt_data.as_dataset(RINGS[:2])]
    assert qgt_compare.WeisfeilerLehman(1).fit_transform(bare)[0, 1] == pytest.approx(0.5)


def test_tanimoto_equals_rdkit():
    rdkit = pytest.importorskip("rdkit.Chem.AllChem")
    morgan = rdkit.GetMorganGenerator(radius=2, fpSize=2048)
    smiles = [*MOLECULES[::5], "C" * 30]
    prints = [morgan.GetCountFingerprint(rdkit.MolFromSmiles(text)) for text in smiles]
    expected = [rdkit.DataStructs.BulkTanimotoSimilarity(own, prints[:4]) for own in prints]
    graphs = qgt_data.as_dataset(smiles).graphs
    found = registry.create("kernel", "tanimoto").fit(graphs[:4]).transform(graphs)
    np.testing.assert_allclose(found, expected)


def test_sums_over_nodes_are_learned():
    rng = np.random.default_rng(0)
    graphs = [random_graph(int(n), seed=k) for k, n in enumerate(rng.integers(4, 9, 60))]
    graphs = [graph.replace(node_labels=rng.integers(3, size=graph.n)) for graph in graphs]
    y = [[graph.node_labels.sum(), 1000.0 * graph.n] for graph in graphs]
    models = ["weisfeiler-lehman", "graph-statistics:trees=20", "mean"]
    result = qgt_compare.compare(graphs, models, y=y, folds=2)
    assert [row.model for row in result.rows] == models
    assert result.rows[0].mean < 0.01


def test_several_targets_with_empty_cells_on_scaffold_folds(tmp_path):
    pytest.importorskip("rdkit")
    rows = [
        f"{smiles},{int(smiles[0] == 'N')},{int(smiles[0] == 'F') if k % 5 else ''}"
        for k, smiles in enumerate(MOLECULES)
    ]
    (tmp_path / "m.csv").write_text("\n".join(["smiles,amine,fluoride", *rows]))
    job = ("compare", tmp_path / "m.csv", "--split", "scaffold", "--folds", 2, "--threads", 1)
    printed = qgt_json(
        *job, "--models", "majority,forest:trees=20,tanimoto", "--out", tmp_path / "o"
    )
    assert printed["metric"] == "roc-auc"
    assert [row["mean"] > 0.9 for row in printed["rows"]] == [True, True, False]
    with (tmp_path / "o/predictions.csv").open() as file:
        table = list(csv.DictReader(file))
    assert len(table) == 2 * len(MOLECULES)
    assert sum(row["truth"] == "" for row in table) == 8
    assert len({(int(row["graph"]) // 6, row["fold"]) for row in table}) == len(RINGS)


def test_a_column_gives_one_split(tmp_path):
    pytest.importorskip("rdkit")
    parts = ["train", "valid", "test"] * 12
    rows = [f"{s},{len(s) / 2},{part}" for s, part in zip(MOLECULES, parts, strict=True)]
    (tmp_path / "m.csv").write_text("\n".join(["smiles,y,part", *rows]))
    data = qgt_data.load(tmp_path / "m.csv")
    result = qgt_compare.compare(data, ["mean", "graph-size"], split="part", metric="rmse")
    y = data.targets.ravel()
    errors = y[2::3] - np.delete(y, np.s_[2::3]).mean()
    assert result.rows[1].scores == pytest.approx([np.sqrt(np.mean(errors**2))])
    assert result.rows[1].interval[0] > 0
