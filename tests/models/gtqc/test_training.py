import json
import subprocess
import sys
import warnings

import networkx
import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, cross_val_score

import qgt_data
from qgt_core import Graph, InputError, QgtWarning, TooLargeError, hookimpl, listening
from qgt_core.cache import using_cache
from qgt_core.runs import checkpoints
from qgt_data import Dataset, Split
from qgt_gtqc import GraphModel, GTQCClassifier, GTQCRegressor, Settings, train
from qgt_gtqc.picture import draw_attention, example_graphs
from qgt_gtqc.presets import PRESETS, PYG_PRESETS
from qgt_gtqc.training.devices import has_bfloat16
from qgt_gtqc.training.trainer import build_trainer
from support import ROOT, qgt, qgt_error, qgt_json, random_graph

SMALL = Settings(width=16, layers=2, epochs=3)


def labelled_graphs(count, seed=0):
    rng = np.random.default_rng(seed)
    graphs = [random_graph(int(n), seed=k) for k, n in enumerate(rng.integers(1, 8, count))]
    return tuple(
        g.replace(
            node_labels=rng.choice(["C", "N"], g.n),
            features=rng.normal(size=(g.n, 2)),
            edge_labels=rng.integers(2, size=len(g.edges)),
        )
        for g in graphs
    )


@pytest.fixture(scope="module")
def data():
    graphs = labelled_graphs(40)
    return Dataset(graphs, np.array([-1 if g.n < 4 else 7 for g in graphs]), "classification")


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_is_invariant_and_reloads(preset, data, tmp_path):
    if preset in PYG_PRESETS:
        pytest.importorskip("torch_geometric")
    model = train(data, SMALL.replace(preset=preset))
    expected = model.probabilities(data)
    rng = np.random.default_rng(0)
    moved = [graph.relabel(rng.permutation(graph.n)) for graph in data]
    np.testing.assert_allclose(model.probabilities(moved), expected, atol=1e-4)
    alone = [model.probabilities([graph])[0] for graph in data.graphs[:6]]
    np.testing.assert_allclose(alone, expected[:6], atol=1e-4)
    model.save(tmp_path / "run")
    np.testing.assert_array_equal(GraphModel.load(tmp_path / "run").probabilities(data), expected)
    assert set(model.predict(data)) <= {-1, 7}


@pytest.mark.parametrize("preset", ["default", "correlators"])
@pytest.mark.parametrize(("mode", "moves"), [("frozen", 0), ("periodic", 2), ("always", 4)])
def test_the_three_ways_to_train_the_dynamics(preset, mode, moves, data):
    settings = SMALL.replace(preset=preset, train_angles=mode, angle_period=2, epochs=4)
    trainer, seen = build_trainer(data, settings), []
    for epoch in range(5):
        seen.append([p.detach().clone() for p in trainer.model.dynamics.parameters()])
        if epoch < 4:
            trainer.epoch(epoch)
    for values in zip(*seen, strict=True):  # The times, fields and couplings; or the angles.
        assert np.count_nonzero(np.diff(values, axis=0).reshape(4, -1).any(axis=1)) == moves
    indices = np.arange(3)
    fresh = trainer.inputs.pairs.differentiable(indices)
    torch.testing.assert_close(trainer.inputs.pairs.batch(indices), fresh)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_test_data_never_touches_the_model(task, data):
    data = qgt_data.as_dataset(data.graphs, data.targets, task)
    first = train(data, SMALL)
    split = Split(**{part: np.array(rows) for part, rows in first.record["split"].items()})
    targets, graphs = data.targets.copy(), list(data.graphs)
    targets[split.test] = 6 - targets[split.test]
    for k in split.test:
        graphs[k] = graphs[k].replace(
            features=100 + graphs[k].features, node_labels=["S"] * graphs[k].n
        )
    second = train(Dataset(tuple(graphs), targets, task), SMALL, split=split)
    assert second.record["test"] != first.record["test"]
    assert second.record["validation"] == first.record["validation"]
    np.testing.assert_array_equal(second.predict(data), first.predict(data))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


def test_streaming_gives_the_same_model(data, monkeypatch):
    kept = train(data, SMALL)
    monkeypatch.setattr("qgt_gtqc.inputs.pairs._STORE_BYTES", 5000)
    torch.testing.assert_close(train(data, SMALL).state_dict(), kept.state_dict())


def test_several_targets_in_their_own_units():
    graphs = labelled_graphs(200)
    y = np.array([[1e4 - 300 * np.sum(g.node_labels == "N"), len(g.edges) / 100] for g in graphs])
    model = GTQCRegressor(width=32, epochs=25).fit(graphs[:170], y[:170])
    errors = np.abs(model.predict(graphs[170:]) - y[170:]).mean(axis=0)
    assert np.all(errors < 0.2 * y.std(axis=0))


def test_node_level_task_generalises():
    graphs = tuple(random_graph(9, 0.25, seed=k) for k in range(60))
    kinds = tuple(np.where(g.degrees > 1, "hub", "leaf") for g in graphs)
    model = train(
        Dataset(graphs, task="classification", node_targets=kinds), SMALL.replace(epochs=40)
    )
    assert model.record["test"]["error"] < 0.05
    assert np.mean(model.predict(graphs[:5]) == np.concatenate(kinds[:5])) > 0.9


def test_grid_search(data):
    search = GridSearchCV(GTQCClassifier(width=16, epochs=12), {"heads": [1, 2]}, cv=2)
    search.fit(list(data), data.targets)
    assert search.best_score_ > 0.6
    assert search.predict_proba(list(data)).shape == (40, 2)


def test_unseen_labels_are_counted_and_wrong_inputs_named(data):
    model, graph = train(data, SMALL), next(g for g in data if g.n == 3)
    with pytest.warns(QgtWarning, match="2 node"):
        assert np.isfinite(model.probabilities([graph.replace(node_labels=["C", "S", "P"])])).all()
    with pytest.raises(InputError, match="takes 2 node feature"):
        model.predict([graph.replace(features=None)])
    with pytest.raises(TooLargeError, match="graph huge"):
        model.predict([Graph.from_edges(10**6, [], name="huge")])


def test_an_interrupted_run_resumes_to_the_same_result(data, tmp_path, monkeypatch):
    class Interrupt:
        epochs = ()

        @hookimpl
        def qgt_epoch_finished(self, epoch):
            self.epochs += (epoch,)
            if self.epochs == (1, 2, 3):
                raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    settings, interrupt = SMALL.replace(epochs=5, train_angles="always"), Interrupt()
    with using_cache(tmp_path), listening(interrupt):
        with pytest.raises(KeyboardInterrupt):
            train(data, settings)
        resumed = train(data, settings)
    assert interrupt.epochs == (1, 2, 3, 3, 4, 5)
    torch.testing.assert_close(
        resumed.state_dict(), train(data, settings).state_dict(), atol=0, rtol=0
    )


def test_two_ranks_match_one_process(tmp_path):
    script = ROOT / "tests/models/gtqc/first_gradients.py"
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([sys.executable, *launcher, script, tmp_path / "two"], check=True)
    subprocess.run([sys.executable, script, tmp_path / "one"], check=True)
    one, two = (torch.load(tmp_path / name) for name in ("one", "two"))
    assert one["walk.fields"].abs().max() > 0
    torch.testing.assert_close(two, one, atol=1e-5, rtol=1e-3)


def test_command_trains_draws_and_predicts(tmp_path):
    run = tmp_path / "run"
    result = qgt_json("gtqc", "train", "demo", "--epochs", 8, "--width", 32, "--out", run)
    assert result["test"]["error"] <= 0.1
    assert (run / "attention.png").read_bytes().startswith(b"\x89PNG")
    predictions = np.array(qgt_json("gtqc", "predict", run, "demo")["predictions"])
    held = json.loads((run / "run.json").read_text())["split"]["test"]
    assert np.mean((predictions != qgt_data.load("demo").targets)[held]) == result["test"]["error"]
    assert "triangle-free" in qgt("gtqc", "predict", run, "demo").stdout
    assert "--overwrite" in qgt_error("gtqc", "train", "demo", "--out", run)
    (run / "weights.safetensors").write_bytes(b"cut")
    assert "damaged" in qgt_error("gtqc", "predict", run, "demo")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--epochs", 0], "--epochs must be at least 1"),
        (["--learning-rate", "nan"], "--learning-rate"),
        (["--preset", "mpnn", "--shots", 5], "classical"),
        (["--preset", "paper", "--heads", 3], "multiple of 3"),
        (["--validation", 0.6, "--test", 0.6], "sum below 1"),
        (["--device", "abacus"], "--device cpu"),
    ],
)
def test_bad_options(options, message, tmp_path):
    assert message in qgt_error("gtqc", "train", "tiny", "--out", tmp_path / "run", *options)


@pytest.mark.parametrize(
    ("file", "metric", "bound"),
    [("tu/Letter-med.zip", "error", 0.2), ("qm/qm7.tar.bz2", "mae", 12)],
)
def test_real_data(file, metric, bound, data_dir):
    data = qgt_data.load(data_dir / file, limit=1000)
    assert train(data, Settings(epochs=4)).record["test"][metric] < bound


@pytest.mark.parametrize("shares", [2, 3, 20])
def test_shares_of_a_batch_give_the_gradients_of_the_whole(shares):
    found = []
    for count in (1, shares):
        trainer = build_trainer(qgt_data.load("tiny"), Settings())
        batch = trainer.graphs[:9]
        loss = trainer.backward(trainer.inputs, batch, move_angles=False, shares=count)
        found.append([loss, *(p.grad for p in trainer.optimiser.parameters)])
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


def test_numpy_seeds_and_data_sets_work_with_scikit_learn(data, tmp_path):
    estimator = GTQCClassifier(width=8, layers=1, epochs=np.int64(1), seed=np.int64(2))
    assert len(cross_val_score(estimator, data, data.targets, cv=2, scoring="roc_auc")) == 2
    estimator.fit(data).model_.save(tmp_path / "run")
    assert GraphModel.load(tmp_path / "run").settings.seed == 2


def test_other_libraries_graphs_go_straight_in():
    pyg = pytest.importorskip("torch_geometric.utils")
    graphs, y = [networkx.cycle_graph(n) for n in range(3, 11)], np.arange(8) % 2
    converted = [pyg.from_networkx(graph) for graph in graphs]
    for graph, label in zip(converted, y, strict=True):
        graph.y = torch.tensor([label])
    first = GTQCClassifier(width=16, layers=2, epochs=3, validation=0).fit(graphs, y)
    second = train(converted, SMALL, validation=0, test=0)
    np.testing.assert_allclose(
        second.probabilities(graphs), first.predict_proba(converted), atol=1e-6
    )


def test_huge_targets_are_refused(data):
    with pytest.raises(InputError, match="too large"):
        GTQCRegressor().fit(data.graphs, 1e200 * np.arange(40))


def test_labels_in_any_script_are_drawn_without_warnings(data, tmp_path):
    named = Dataset(data.graphs, np.where(data.targets > 0, "有毒\n", "无毒 $"), "classification")
    model = train(named, SMALL.replace(epochs=1))
    with warnings.catch_warnings(action="error"):
        draw_attention(model, example_graphs(model, named), tmp_path / "picture.png")
    assert (tmp_path / "picture.png").stat().st_size > 10_000


def test_mixed_precision_changes_gradients_only_slightly():
    if not has_bfloat16(torch.device("cpu")):
        pytest.skip("this processor has no bfloat16")
    found = []
    for mixed in (False, True):
        trainer = build_trainer(qgt_data.load("tiny"), Settings(mixed_precision=mixed))
        trainer.backward(trainer.inputs, trainer.graphs[:8], move_angles=False)
        found.append(torch.cat([p.grad.flatten() for p in trainer.optimiser.parameters]))
    assert 0 < (found[0] - found[1]).norm() < 0.1 * found[0].norm()


@pytest.mark.filterwarnings("ignore:.*training never saw")
def test_an_ensemble_has_a_spread_and_intervals(tmp_path):
    rows = [f"{'C' * (1 + k % 7)}{'ON'[k % 2] * (k // 14)},{k / 7}" for k in range(42)]
    (tmp_path / "data.csv").write_text("\n".join(["smiles,y", *rows]))
    pytest.importorskip("rdkit")
    options = [
        "--width",
        "8",
        "--layers",
        "1",
        "--epochs",
        "1",
        "--ensemble",
        "2",
        "--validation",
        "0.4",
    ]
    qgt_json("gtqc", "train", tmp_path / "data.csv", *options, "--out", tmp_path / "run")
    found = qgt_json(
        "gtqc", "predict", tmp_path / "run", tmp_path / "data.csv", "--out", tmp_path / "out.csv"
    )
    data = qgt_data.load(tmp_path / "data.csv")
    each = [GraphModel.load(tmp_path / f"run/member-{k}").predict(data) for k in (1, 2)]
    assert np.any(each[0] != each[1])
    np.testing.assert_allclose(np.ravel(found["predictions"]), np.mean(each, axis=0))
    assert found["scores"]["interval_coverage"] > 0.7
