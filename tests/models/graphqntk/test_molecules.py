import csv

import networkx as nx
import numpy as np
import pytest
from plain_gntk import PlainKernel
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

import qgt_data
from qgt_core import Graph, InputError
from qgt_graphqntk import GraphKernelClassifier, GraphKernelRegressor, GraphNTK, GraphQNTK, Search
from support import qgt, qgt_json

Chem = pytest.importorskip("rdkit.Chem")

QUICK = Search((1, 2), scales=("degree",), inner_folds=3)
FEW = ("--blocks", 1, "--scale", "degree")
TWINS = [
    ("CC(=O)[O-]", "CC(=O)O"),
    (r"OC(=O)/C=C\C(=O)O", "OC(=O)/C=C/C(=O)O"),
    ("c1ccccc1", "C1CCCCC1"),
    ("C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O"),
]
CORES = ["c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CCOC1", "c1ccsc1", "C1CC1", "C1CCNCC1", "C1CCC1"]
HEADS = ["O", "N", "Cl", "OC(=O)", "[O-]C(=O)", "O=C/C=C/", "N#C"]
SMILES = [head + "C" * k + core for core in CORES for head in HEADS for k in (1, 3)]


@pytest.fixture
def table(tmp_path):
    """Two 0/1 targets with empty cells, and a quantity."""
    lines = ["id,smiles,nitrogen,acid,size"]
    for k, smiles in enumerate(SMILES):
        nitrogen, acid = int("n" in smiles.lower()), int("C(=O)" in smiles)
        size = Chem.MolFromSmiles(smiles).GetNumAtoms() + np.sin(k) / 10
        lines.append(f"m{k},{smiles},{nitrogen if k % 5 else ''},{acid if k % 3 else ''},{size}")
    (tmp_path / "table.csv").write_text("\n".join(lines) + "\n")
    return tmp_path / "table.csv"


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("pair", TWINS)
def test_chemistry_counts_and_the_papers_kernel_stays(pair):
    assert GraphNTK().fit_transform(pair)[0, 1] < 0.999
    assert GraphQNTK(bits=None).fit_transform(pair)[0, 1] < 0.9999
    assert GraphNTK(features="labels").fit_transform(pair)[0, 1] == pytest.approx(1)


def test_codes_are_the_documented_inner_product():
    """Two paths C-C-O, whose first bonds differ."""
    paths = [
        Graph.from_edges(3, [(0, 1), (1, 2)], node_labels=[6, 6, 8], edge_labels=[bond, "single"])
        for bond in ("single", "double")
    ]
    # Codes 1 and 2 go by element. Codes 3 and 4 agree only between the two oxygens.
    element, bonded = np.eye(2)[[0, 0, 1, 0, 0, 1]], np.eye(5)[[0, 1, 2, 3, 4, 2]]
    vectors = np.hstack([element, element, bonded, bonded]) / 2
    expected = PlainKernel().gram(paths, [vectors[:3], vectors[3:]])
    np.testing.assert_allclose(GraphNTK(normalize=False).fit_transform(paths), expected, rtol=1e-6)
    on_circuits = GraphQNTK(1, bits=None, backend="numpy").fit_transform(paths)
    np.testing.assert_allclose(on_circuits, GraphQNTK(1, bits=None).fit_transform(paths))


def test_edge_features_count():
    ends = [Graph.from_edges(2, [(0, 1)], features=[1, 1], edge_features=[x]) for x in (0, 2)]
    vectors = [np.array([[1.0, x], [1, x]]) for x in (0, 2)]
    expected = PlainKernel().gram(ends, vectors)
    np.testing.assert_allclose(GraphNTK(normalize=False).fit_transform(ends), expected, rtol=1e-6)


def test_graphs_without_the_chemistry_of_training_are_refused():
    bare = Graph.from_edges(2, [(0, 1)], node_labels=[6, 8])
    kernel = GraphNTK().fit(["CO", "CCO"])
    assert kernel.transform(["C"]).shape == (1, 2)
    with pytest.raises(InputError, match="node categories"):
        kernel.transform([bare])


@pytest.mark.parametrize("options", [[], ["--quantum"]])
def test_a_molecule_has_one_prediction_in_any_format_and_order(table, tmp_path, options):
    run, rng = tmp_path / "run", np.random.default_rng(0)
    qgt_json("qntk", "train", table, "--target", "size", "--out", run, *FEW, *options)
    smiles = [one for pair in TWINS[:3] for one in pair]
    (tmp_path / "new.smi").write_text("\n".join(smiles))
    expected = np.ravel(qgt_json("qntk", "predict", run, tmp_path / "new.smi")["predictions"])
    assert np.abs(expected[::2] - expected[1::2]).min() > 1e-6
    for name, change in (("bare.sdf", Chem.Mol), ("full.sdf", Chem.AddHs)):
        with Chem.SDWriter(str(tmp_path / name)) as writer:
            for molecule in (change(Chem.MolFromSmiles(one)) for one in smiles):
                order = rng.permutation(molecule.GetNumAtoms()).tolist()
                writer.write(Chem.RenumberAtoms(molecule, order))
        found = qgt_json("qntk", "predict", run, tmp_path / name)["predictions"]
        np.testing.assert_allclose(np.ravel(found), expected, atol=1e-5)


def test_several_tasks_on_a_scaffold_split(table, tmp_path):
    run, out = tmp_path / "run", tmp_path / "out.csv"
    targets = ("--target", "nitrogen", "--target", "acid", "--split", "scaffold", *FEW)
    assert qgt_json("qntk", "train", table, *targets, "--out", run)["test"]["roc_auc"] > 0.9
    assert "ROC-AUC acid" in qgt("qntk", "evaluate", table, *targets, "--folds", 3).stdout
    (tmp_path / "new.csv").write_text("id,smiles\na,NCCC\nb,C1CC\nc,OC(=O)CCC\n")
    qgt_json("qntk", "predict", run, tmp_path / "new.csv", "--out", out)
    amine, bad, acid = rows_of(out)
    assert (amine["id"], bad["nitrogen_probability"], bool(bad["problem"])) == ("a", "", True)
    assert float(amine["nitrogen_probability"]) > 0.5 > float(amine["acid_probability"])
    assert float(acid["acid_probability"]) > 0.5 > float(acid["nitrogen_probability"])


@pytest.mark.parametrize(
    "options", [[], ["--sample", 40], ["--split", "random", "--validation", 0.3]]
)
def test_intervals_cover_new_molecules(table, tmp_path, options):
    header, *lines = table.read_text().splitlines()
    order = np.random.default_rng(0).permutation(lines)
    for name, part in (("old.csv", order[:72]), ("new.csv", order[72:])):
        (tmp_path / name).write_text("\n".join([header, *part]))
    run, out = tmp_path / "run", tmp_path / "out.csv"
    qgt_json(
        "qntk", "train", tmp_path / "old.csv", "--target", "size", "--out", run, *FEW, *options
    )
    qgt_json("qntk", "predict", run, tmp_path / "new.csv", "--out", out)
    low, high = np.array([(r["size_lower_90"], r["size_upper_90"]) for r in rows_of(out)], float).T
    truth = np.array([line.split(",")[-1] for line in order[72:]], float)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.75
    assert (high - low).max() < truth.std()


def test_scikit_learn_can_score_probabilities():
    data = qgt_data.as_dataset(SMILES, ["Cl" in smiles for smiles in SMILES])
    folds = qgt_data.k_folds(len(data), 2, seed=0, labels=data.targets)
    classifier = GraphKernelClassifier(QUICK)
    assert cross_val_score(classifier, data, data.targets, cv=folds, scoring="roc_auc").min() > 0.95
    assert roc_auc_score(data.targets, classifier.fit(data).predict_proba(data)[:, 1]) == 1


def test_graphs_of_other_libraries_go_straight_in():
    networks = [nx.path_graph(n) for n in range(3, 15)]
    sizes = np.arange(3.0, 15)
    expected = GraphKernelRegressor(QUICK).fit(networks, sizes).predict(networks)
    np.testing.assert_allclose(expected, sizes, atol=0.1)
    pyg = pytest.importorskip("torch_geometric.utils")
    tensors = [pyg.from_networkx(network) for network in networks]
    for data, size in zip(tensors, sizes, strict=True):
        data.y = size
    found = GraphKernelRegressor(QUICK).fit(tensors).predict(tensors)
    np.testing.assert_allclose(found.ravel(), expected)
