"""The scaffold, under a model that is simple enough to work out by hand."""

import csv
import json

import click
import numpy as np
import pytest

from qgt_core import Model, QgtWarning, registry
from qgt_data.learning import PredictJob, predict_run
from support import ROOT, qgt, qgt_error, qgt_json

pytest.importorskip("rdkit")


class Atoms(Model):
    """A line through the number of atoms; for classes, the commonest for each number."""

    quantum = False

    def __init__(self, task, seed, shift=0.0):
        self.task, self.shift = task, shift * seed

    def embeddings(self, graphs):
        return np.array([[graph.n, 1] for graph in graphs])

    def fit(self, graphs, y):
        self.classes = np.unique(y)
        wanted = y if self.task == "regression" else y[:, None] == self.classes
        self.weights = np.linalg.lstsq(self.embeddings(graphs), wanted)[0]
        return self

    def probabilities(self, graphs):
        odds = np.exp(self.embeddings(graphs) @ self.weights)
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, graphs):
        outputs = self.embeddings(graphs) @ self.weights
        return (
            outputs + self.shift if self.task == "regression" else self.classes[outputs.argmax(1)]
        )

    def save(self, folder):
        np.savez(folder / "line.npz", weights=self.weights, classes=self.classes)

    def load(self, folder):
        with np.load(folder / "line.npz") as arrays:
            self.weights, self.classes = arrays["weights"], arrays["classes"]
        return self


@pytest.fixture(autouse=True)
def atoms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    registry.register("model", "atoms", Atoms)
    yield
    registry.unregister("model", "atoms")


def write(name, *rows):
    with open(name, "w", newline="", encoding="utf-8") as file:  # noqa: PTH123
        csv.writer(file).writerows(rows)


def read(name):
    with open(name, newline="", encoding="utf-8") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def chains(*targets):
    """Chains of 1 to 40 carbons. Of each four, two train, one validates and one tests."""
    parts = ("train", "train", "valid", "test")
    return [("C" * n, *(target(n) for target in targets), parts[n % 4]) for n in range(1, 41)]


def train_line(*more):
    """Training lies on y = 2 n. Validation errors are 0.02, 0.06 ... 0.38; test errors are 0.3."""
    error = {2: lambda n: n / 100, 3: lambda n: 0.3}
    write(
        "a.csv",
        ("smiles", "y", "part"),
        *chains(lambda n: 2 * n + error.get(n % 4, lambda n: 0)(n)),
    )
    return qgt_json("train", *(more or ["atoms"]), "a.csv", "--split", "part", "--out", "run")


def test_only_the_training_part_is_fitted_and_validation_sets_the_interval():
    printed = train_line()
    assert printed["train"]["mae"] == pytest.approx(0, abs=1e-9)
    assert printed["test"]["rmse"] == pytest.approx(0.3)
    assert printed["intervals"]["90"] == pytest.approx([0.38])
    assert printed["test"]["interval_coverage"] == 1


def test_the_table_has_every_input_row_and_keeps_text_as_text():
    train_line()
    rows = [("=1+1", "CC", "4.5"), ("007", "no", "1"), ("毒\nb", "[H]C([H])([H])[H]", "")]
    write("new.csv", ("Compound ID", "SMILES", "y"), *rows)
    printed = qgt_json("predict", "run", "new.csv", "--out", "p.csv", "--coverage", 50)
    first, bad, methane = read("p.csv")
    assert [row["Compound ID"] for row in (first, bad, methane)] == ["'=1+1", "007", "毒\nb"]
    ends = [float(first[f"y_{name}"]) for name in ("prediction", "lower_50", "upper_50")]
    assert ends == pytest.approx([4, 3.78, 4.22])
    assert (bad["SMILES"], bad["y_prediction"], first["problem"]) == ("no", "", "")
    assert "SMILES" in bad["problem"]
    assert float(methane["y_prediction"]) == pytest.approx(2)
    assert (printed["rows"], printed["scores"]["count"]) == ([0, 2], 1)
    assert printed["scores"]["mae"] == pytest.approx(0.5)
    assert "input" in qgt_error("predict", "run", "new.csv", "--out", "new.csv", "--overwrite")
    assert "--skip-bad-rows" in qgt_error("predict", "run", "new.csv")


def test_new_data_is_read_as_the_training_data_was():
    write("a.csv", ("smiles", "y", "part"), *chains(lambda n: 3 * n + 2.5))
    qgt_json("train", "atoms", "a.csv", "--hydrogens", "add", "--out", "run")
    write("new.csv", ("smiles",), ("O",))
    assert qgt_json("predict", "run", "new.csv")["predictions"] == pytest.approx([3.5])


def test_classes_get_a_probability_each_and_are_scored_in_any_letter_case():
    write("a.csv", ("smiles", "size", "part"), *chains(lambda n: "big" if n > 20 else "small"))
    assert qgt_json("train", "atoms", "a.csv", "--out", "run")["test"]["roc_auc"] == 1
    write("new.csv", ("smiles", "Size"), ("C", "SMALL"), ("C" * 39, "Big"), ("CC", ""))
    printed = qgt_json("predict", "run", "new.csv", "--out", "p.csv", "--embeddings")
    assert (printed["scores"]["error"], printed["scores"]["count"]) == (0, 2)
    row = read("p.csv")[1]
    assert (row["size_prediction"], row["embedding_0"]) == ("big", "39")
    assert float(row["size_probability_big"]) == pytest.approx(
        1 - float(row["size_probability_small"])
    )
    assert len(qgt("predict", "run", "new.csv").stdout.splitlines()) == 4
    write("other.csv", ("smiles", "size"), ("C", 0), ("CC", 1))
    assert qgt_json("predict", "run", "other.csv")["scores"] is None


def test_several_targets_with_empty_cells_get_a_model_each():
    targets = lambda n: int(n > 20), lambda n: int(n < 15) if n % 3 else ""
    write("a.csv", ("smiles", "long", "short", "part"), *chains(*targets))
    printed = qgt_json("train", "atoms", "a.csv", "--split", "part", "--out", "run")
    assert (printed["train"]["count"], printed["test"]["roc_auc_by_target"]) == (20, [1, 1])
    assert qgt_json("predict", "run", "a.csv", "--out", "p.csv")["test"] == printed["test"]
    row = read("p.csv")[0]
    assert float(row["long_probability"]) < 0.5 < float(row["short_probability"])


def test_an_ensemble_averages_its_seeds(tmp_path):
    printed = train_line("atoms:shift=0.1", "--ensemble", 3)
    assert printed["train"]["mae"] == pytest.approx(0.1)
    qgt_json("predict", "run", "a.csv", "--out", "p.csv")
    row = read("p.csv")[0]
    assert [float(row["y_prediction"]), float(row["y_spread"])] == pytest.approx([2.1, 0.1])
    (tmp_path / "run/member-2/line.npz").write_bytes(b"")
    assert "damaged" in qgt_error("predict", "run", "a.csv")


def test_a_format_1_run_of_a_node_task_gives_a_row_for_each_named_node(tmp_path):
    class Degrees:
        task, target_names, per_node = "regression", ["degree"], True

        def predict(self, graphs):
            return np.concatenate([graph.adjacency().sum(axis=1) for graph in graphs])

    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text(json.dumps({"format_version": 1, "model": "old"}))
    np.savez("g.npz", edges=[(0, 1), (1, 2)], node_names=["Ann", "Bo", "Cy"])
    job = PredictJob(tmp_path / "run", "g.npz", tmp_path / "p.csv")
    with click.Context(click.Command("predict")), pytest.warns(QgtWarning, match="intervals"):
        predict_run(job, "old", lambda folder: Degrees())
    found = {row["node"]: float(row["degree_prediction"]) for row in read("p.csv")}
    assert found == {"Ann": 1, "Bo": 2, "Cy": 1}


def test_a_packs_own_run_goes_to_its_own_command():
    pytest.importorskip("qgt_graphqntk")
    run = ROOT / "tests/models/graphqntk/first_release"
    assert qgt_json("predict", run, "tiny") == qgt_json("qntk", "predict", run, "tiny")


def test_mistakes_are_named_before_any_work():
    assert "shift" in qgt_error("train", "atoms:shfit=1", "tiny")
    assert "--shots" in qgt_error("train", "atoms", "tiny", "--shots", 5)
    assert "not a run folder" in qgt_error("predict", ".", "tiny")
