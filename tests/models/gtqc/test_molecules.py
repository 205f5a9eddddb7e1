"""A chemist's table: chemistry in the inputs, several targets, and the prediction table."""

import csv
import itertools

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

import qgt_data
from qgt_core import InputError
from qgt_gtqc import GraphModel, GTQCClassifier, GTQCRegressor, Settings, train
from support import qgt_json

Chem = pytest.importorskip("rdkit.Chem")

HEADS = ["C", "CC", "CCC", "c1ccccc1", "C1CCCCC1", "C/C=C/", "C/C=C\\", "C[C@H](F)", "C[C@@H](F)"]
TAILS = ["O", "N", "C(=O)O", "C(=O)[O-]", "Cl", "[13CH3]"]
SMILES = ["C".join(parts) for parts in itertools.product(HEADS, TAILS)]
SMALL = {"width": 16, "layers": 2}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Two 0/1 targets, with a third of the second one's cells empty."""
    folder = tmp_path_factory.mktemp("molecules")
    rows = [
        [s, int("O" in s), int("1c" in s or "1C" in s) if k % 3 else ""]
        for k, s in enumerate(SMILES)
    ]
    with (folder / "train.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["smiles", "oxygen", "ring"], *rows])
    options = "--target all --width 16 --layers 2 --epochs 25 --batch-size 16 --test 0.2"
    result = qgt_json(
        "gtqc", "train", folder / "train.csv", *options.split(), "--out", folder / "run"
    )
    return folder / "run", result


def test_several_classes_with_empty_cells_use_every_row(run):
    result = run[1]
    assert sum(result[part]["count"] for part in ("train", "validation", "test")) == len(SMILES)
    assert min(result["train"]["roc_auc_by_target"]) > 0.95
    assert result["test"]["roc_auc"] > 0.9


def test_the_table_has_a_row_for_every_input_row(run, tmp_path):
    (tmp_path / "new.csv").write_text("id,smiles\na,CCCCO\nb,C1CC\nc,c1ccccc1CCN\n")
    qgt_json(
        "gtqc",
        "predict",
        run[0],
        tmp_path / "new.csv",
        "--out",
        tmp_path / "out.csv",
        "--embeddings",
    )
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        alcohol, bad, amine = csv.DictReader(file)
    oxygen, ring = (name for name in alcohol if "probability" in name)
    assert (alcohol["id"], bad["id"], bad[oxygen]) == ("a", "b", "")
    assert float(alcohol[oxygen]) > 0.5 > float(amine[oxygen])
    assert float(amine[ring]) > float(alcohol[ring])
    assert sum(name.startswith("embedding") for name in alcohol) == 32


@pytest.mark.parametrize(
    "pair",
    [
        ("CC(=O)[O-]", "CC(=O)O"),
        ("OC(=O)/C=C\\C(=O)O", "OC(=O)/C=C/C(=O)O"),
        ("c1ccccc1", "C1CCCCC1"),
        ("C[C@H](F)CO", "C[C@@H](F)CO"),
        ("CC[13CH3]", "CCC"),
    ],
)
def test_chemistry_that_a_bare_graph_lacks_reaches_the_nodes(run, pair):
    first, second = GraphModel.load(run[0]).embeddings(pair)
    assert np.abs(first - second).max() > 1e-3


def test_one_molecule_gets_one_prediction_however_it_is_written(run, tmp_path):
    molecules = [Chem.MolFromSmiles(smiles) for smiles in SMILES[2::5]]
    rng = np.random.default_rng(0)
    shuffled = [Chem.RenumberAtoms(m, rng.permutation(m.GetNumAtoms()).tolist()) for m in molecules]
    (tmp_path / "a.smi").write_text(
        "\n".join(Chem.MolToSmiles(m, canonical=False) for m in shuffled)
    )
    for name, written in (("b.sdf", shuffled), ("c.sdf", map(Chem.AddHs, molecules))):
        with Chem.SDWriter(str(tmp_path / name)) as writer:
            for molecule in written:
                writer.write(molecule)
    wanted = GraphModel.load(run[0]).probabilities(SMILES[2::5])
    for name in ("a.smi", "b.sdf", "c.sdf"):
        found = qgt_json("gtqc", "predict", run[0], tmp_path / name)["probabilities"]
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_walk_amplitudes_tell_decalin_from_bicyclopentyl_and_one_ising_layer_does_not():
    pair = qgt_data.as_dataset(["C1CCC2CCCCC2C1", "C1CCCC1C1CCCC1"]).graphs
    bare = [g.replace(node_categories=None, edge_categories=None, smiles=None) for g in pair]
    data = qgt_data.as_dataset(bare, ["fused", "linked"])
    for preset, differs in (("default", True), ("correlators", False)):
        model = train(data, Settings(preset, epochs=1, **SMALL), validation=0, test=0)
        assert (np.ptp(model.embeddings(bare), axis=0).max() > 1e-3) == differs


def test_empty_values_are_masked_and_their_rows_kept():
    y = np.array([[s.count("C") + s.count("c"), 3.0 * s.count("O")] for s in SMILES])
    holes = y.copy()
    holes[::2, 0] = holes[1::4, 1] = np.nan
    model = GTQCRegressor(epochs=10, validation=0, **SMALL).fit(SMILES, holes)
    assert model.model_.record["train"]["count"] == len(SMILES)
    assert np.all(np.abs(model.predict(SMILES) - y).mean(axis=0) < 0.4 * y.std(axis=0))


@pytest.mark.filterwarnings("ignore:Nearly all graphs are copies")
def test_balance_moves_probabilities_from_the_base_rate_to_a_half():
    same, y = ["CCO"] * 20, np.arange(20) < 2
    for balance, chance in ((False, 0.1), (True, 0.5)):
        model = GTQCClassifier(epochs=40, validation=0, balance=balance, input_noise=0, **SMALL)
        assert model.fit(same, y).predict_proba(same[:1])[0, 1] == pytest.approx(chance, abs=0.07)


def test_a_model_of_molecules_says_what_other_graphs_lack(run):
    with pytest.raises(InputError, match="The model needs"):
        GraphModel.load(run[0]).predict(qgt_data.load("tiny"))


def test_the_kernel_is_tanimoto_ridge_regression_and_survives_saving(tmp_path):
    y = np.array([s.count("O") * s.count("C") for s in SMILES], float)
    data = qgt_data.as_dataset(SMILES, y, "regression")
    model = train(data, Settings(epochs=1, **SMALL), validation=0.4, test=0)
    kept, rows = model.similarity, model.record["split"]["train"]
    logs = np.log1p(kept.counts.astype(float))
    x = np.hstack([normalize(logs), kept.descriptors / kept.descriptors.shape[1] ** 0.5])
    lengths = (x**2).sum(axis=1)
    kernel = x @ x.T / (lengths[:, None] + lengths - x @ x.T)
    ridge = KernelRidge(0.1, kernel="precomputed").fit(kernel, y[rows] - y[rows].mean())
    model.similarity = None
    alone = model.predict(data)[rows]
    wanted = alone + kept.share * (ridge.predict(kernel) + y[rows].mean() - alone)
    model.similarity = kept
    model.save(tmp_path / "run")
    np.testing.assert_allclose(
        GraphModel.load(tmp_path / "run").predict(data)[rows], wanted, atol=1e-3
    )
