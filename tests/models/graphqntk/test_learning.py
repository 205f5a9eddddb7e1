from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import qgt_data
from qgt_core import Aggregator, InputError, registry
from qgt_core.cache import using_cache
from qgt_graphqntk import (
    GraphKernelClassifier,
    GraphKernelRegressor,
    GraphNTK,
    KernelModel,
    Search,
    condition,
    evaluate,
    sparsify,
)
from support import random_graph

QUICK = Search((1, 2), scales=("uniform",), inner_folds=3)


def points(count, classes, seed=0, width=0.3):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=count)
    x = rng.normal(size=(count, 3)) + np.eye(3)[y]
    return np.exp(-width * ((x[:, None] - x) ** 2).sum(axis=2)), y


def test_equation_23():
    gram, y = points(200, 2, width=2)
    signs = gram[100:, :100] @ np.linalg.solve(gram[:100, :100], 2.0 * y[:100] - 1)
    search = Search(predictor="inverse", by_accuracy=True).of_targets(
        y[:100], "classification", [None] * 100
    )
    np.testing.assert_array_equal(search.fit(gram[:100, :100]).predict(gram[100:, :100]), signs > 0)


@pytest.mark.parametrize("mask", ["random", "nearest"])
def test_masks_are_sparse_and_gershgorin_bounds_the_condition_number(mask):
    gram, _ = points(300, 2)
    sparse = sparsify(gram, mask)
    np.testing.assert_array_equal(sparse, sparse.T)
    assert np.all((sparse == 0) | (sparse == gram))
    assert 1.8 * np.log(300) < np.count_nonzero(sparse) / 300 - 1 < 4 * np.log(300)
    values = np.linalg.eigvalsh(condition(sparse))
    assert 0 < values[-1] <= 3 * values[0]
    assert np.linalg.eigvalsh(condition(sparse, "psd"))[0] > -1e-12


@pytest.fixture(scope="module")
def noise():
    graphs = tuple(random_graph(8, seed=seed) for seed in range(160))
    return qgt_data.Dataset(graphs, np.random.default_rng(0).permutation(160) % 2, "classification")


@pytest.mark.parametrize("mask", [None, "random", "nearest"])
def test_shuffled_labels_score_chance(noise, mask):
    found = evaluate(noise, replace(QUICK, mask=mask), folds=5)
    assert abs(found.mean - 0.5) < 3 * 0.5 / np.sqrt(160)


def test_test_labels_cannot_change_the_nested_choice(noise):
    fold = (np.arange(100), np.arange(100, 160))
    flipped = np.where(np.arange(160) < 100, noise.targets, 1 - noise.targets)
    first, second = (
        evaluate(replace(noise, targets=y, folds=(fold,)), replace(QUICK, mask="nearest"))
        for y in (noise.targets, flipped)
    )
    assert first.chosen == second.chosen
    assert first.mean + second.mean == pytest.approx(1)


def test_the_authors_protocol_takes_the_best_mean_test_score(noise):
    folds = qgt_data.k_folds(160, 4, seed=0)
    search = replace(QUICK, scalings=("normalized",), strengths=(10, 100))
    scores = [
        cross_val_score(SVC(kernel="precomputed", C=c), gram, noise.targets, cv=folds).mean()
        for gram in GraphNTK().grams(noise, [1, 2])
        for c in (10, 100)
    ]
    found = evaluate(replace(noise, folds=folds), search, protocol="authors")
    assert found.mean == pytest.approx(max(scores))


def test_mutag_reaches_the_published_figure(data_dir):
    search = Search.authors(blocks=(1,), mlp_layers=(2,))
    found = evaluate(qgt_data.load(data_dir / "gin/MUTAG.zip"), search, protocol="authors")
    assert (found.mean, found.std) == pytest.approx((0.900, 0.085), abs=1e-3)


@pytest.mark.parametrize("predictor", ["svm", "ridge", "inverse"])
def test_the_classifier_uses_the_given_labels(shapes, predictor):
    classifier = GraphKernelClassifier(replace(QUICK, predictor=predictor))
    assert cross_val_score(classifier, list(shapes), shapes.targets, cv=2).mean() > 0.85


@pytest.mark.parametrize("scaling", ["normalized", "raw"])
def test_a_model_predicts_what_evaluation_scores(noise, scaling):
    search = Search((1,), scales=("degree",), scalings=(scaling,), strengths=(10,), mask="nearest")
    model = KernelModel.train(noise.graphs[:100], noise.targets[:100], "classification", search)
    found = evaluate(replace(noise, folds=((np.arange(100), np.arange(100, 160)),)), search)
    assert np.mean(model.predict(noise.graphs[100:]) == noise.targets[100:]) == found.mean


def test_the_regressor_keeps_shapes_and_units(shapes):
    y = np.array([[1000 + len(graph.edges), 7.0] for graph in shapes])
    regressor = GraphKernelRegressor(QUICK).fit(shapes.graphs[::2], y[::2])
    np.testing.assert_allclose(regressor.predict(shapes.graphs[1::2]), y[1::2], atol=1.5)
    assert regressor.fit(shapes, y[:, 1]).predict(shapes.graphs[:2]).tolist() == [7, 7]


def test_a_sample_chooses_and_all_graphs_are_fitted(shapes):
    model = KernelModel.train(shapes, [graph.n for graph in shapes], "regression", QUICK, sample=15)
    assert len(model.support.union) == 36
    np.testing.assert_allclose(model.predict(shapes), [graph.n for graph in shapes], atol=1)


def test_identical_graphs_and_rare_classes_are_learnable(graphs):
    y = np.array([0, 0, 0, 0, 1])
    assert GraphKernelClassifier().fit(graphs[:1] * 5, y).predict(graphs[:1]).tolist() == [0]
    assert set(GraphKernelClassifier().fit(graphs[:2], y[3:]).predict(graphs)) <= {0, 1}
    with pytest.raises(InputError, match="there must be two"):
        GraphKernelClassifier().fit(graphs[:3], y[:3])


@pytest.mark.parametrize("name", ["gntk", "graphqntk"])
def test_the_rows_of_compare(shapes, name):
    row, sizes = registry.load("model", name), np.array([float(graph.n) for graph in shapes])
    train, test = shapes.graphs[::2], shapes.graphs[1::2]
    guesses = row(task="classification", seed=0).fit(train, shapes.targets[::2]).predict(test)
    assert np.mean(guesses == shapes.targets[1::2]) > 0.85
    guesses = row(task="regression", seed=0).fit(train, sizes[::2]).predict(test)
    assert np.abs(guesses - sizes[1::2]).mean() < 1
    assert row.quantum == (name == "graphqntk")


@pytest.mark.parametrize("scaling", ["normalized", "raw"])
def test_a_test_graph_cannot_move_the_score_of_another(vector_graphs, scaling):
    """It could if attributes, or the unit of a raw kernel, were standardised over all graphs."""
    graphs, y = list(vector_graphs), np.arange(9.0)[:, None]
    folds = ((np.arange(6), np.array([6])), (np.arange(1, 7), np.array([0])))
    search, scores = replace(QUICK, scalings=(scaling,), strengths=(1,)), []
    for last in (graphs[8], graphs[3].replace(features=graphs[3].features + 50)):
        data = qgt_data.Dataset((*graphs[:8], last), y, "regression", ("y",), folds=folds)
        scores.append(evaluate(data, search).scores)
    np.testing.assert_allclose(*scores, rtol=1e-9)
    model = KernelModel.train(graphs[:6], y[:6], "regression", search)
    assert abs(model.predict(graphs[6:7]) - y[6]).item() == pytest.approx(scores[0][0, 0])


def test_copies_of_a_graph_share_a_fold(noise):
    twice = noise.subset(np.tile(np.arange(60), 3))
    assert evaluate(twice, QUICK, folds=4).mean < 0.7


def test_huge_targets_are_refused(shapes):
    with pytest.raises(InputError, match="Rescale"):
        GraphKernelRegressor(QUICK).fit(shapes, 1e200 * np.arange(36))


class Scaled(Aggregator):
    """Reads a global, so that only its matrices say what it does."""

    gain = 0.0

    def __init__(self, own=1.0):
        self.own = own

    def matrix(self, graph):
        return self.own * np.eye(graph.n) + Scaled.gain * graph.adjacency()


def test_an_aggregator_by_name_is_cached_by_its_matrices(noise, tmp_path, monkeypatch):
    registry.register("aggregator", "scaled", Scaled)
    search = replace(QUICK, aggregator="scaled:own=2")
    data = qgt_data.as_dataset(noise.graphs[:40], np.sin(np.arange(40)))
    try:
        with using_cache(tmp_path):
            before = evaluate(data, search, folds=2).mean
            monkeypatch.setattr(Scaled, "gain", 1.0)
            after = evaluate(data, search, folds=2).mean
    finally:
        registry.unregister("aggregator", "scaled")
    assert before != after == evaluate(data, replace(QUICK, aggregator=Scaled(2)), folds=2).mean
