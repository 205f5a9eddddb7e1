import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from qgt_core import Graph, InputError, Kernel, PluginError
from qgt_data.learning.kernel_search import KernelLearner, KernelSearch, log_grid, solvers
from qgt_data.learning.kernel_search.calibration import fit_sigmoids
from qgt_data.learning.kernel_search.svm import svm_path


def points(count, classes, seed=0, width=0.3, shares=None):
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, size=count, p=shares)
    x = rng.normal(size=(count, 3)) + 1.5 * np.eye(3)[y]
    return np.exp(-width * ((x[:, None] - x) ** 2).sum(axis=2)), y


def machine(gram, y, task="classification", train=100, **options):
    return KernelSearch.of(y[:train], task, **options).fit(gram[:train, :train])


@pytest.mark.parametrize("width", [1.0, 0.3, 0.003])
@pytest.mark.parametrize(("seed", "balanced"), [(0, False), (1, True), (2, True)])
def test_the_path_reaches_libsvms_optimum(width, seed, balanced):
    gram, y = points(120, 2, seed, width, (0.3, 0.7))
    twice = np.arange(140) % 120  # Duplicates, some with the other label, make it singular.
    gram, signs = gram[np.ix_(twice, twice)], np.append(2.0 * y - 1, np.ones(20))
    strengths = np.array(log_grid(6, 1e3))
    path, _, converged = svm_path(gram, signs, strengths, balanced=balanced)
    assert converged.all()
    for weights, strength in zip(path, strengths, strict=True):
        peer = SVC(kernel="precomputed", C=strength, class_weight="balanced" if balanced else None)
        best, _ = np.zeros(140), peer.fit(gram, signs)
        best[peer.support_] = peer.dual_coef_[0]
        ours, theirs = (signs @ w - w @ gram @ w / 2 for w in (weights, best))
        assert ours > theirs * (1 - 1e-5)
        assert abs(weights.sum()) < 1e-8 * strength
        bounds = strength * peer.class_weight_[(signs > 0).astype(int)] * (1 + 1e-12)
        assert np.all((signs * weights >= 0) & (signs * weights <= bounds))


def test_three_classes_vote_as_in_libsvm():
    gram, y = points(200, 3)
    peer = SVC(kernel="precomputed", C=3).fit(gram[:100, :100], y[:100])
    ours = machine(gram, y, strengths=[3], by_accuracy=True)
    np.testing.assert_array_equal(ours.predict(gram[100:, :100]), peer.predict(gram[100:, :100]))


@pytest.mark.parametrize("fewest", [0, 1000])
def test_ridge_fits_each_target_on_its_own_graphs(fewest, monkeypatch):
    monkeypatch.setattr(solvers, "_FEWEST_FOR_CHOLESKY", fewest)
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, size=(200, 20)), rng.normal(5, size=(200, 3))
    y[:30, 1] = np.nan
    found = machine(x @ x.T, y, "regression", strengths=[10]).predict(x[100:] @ x[:100].T)
    for column, first in enumerate((0, 30, 0)):
        peer = Ridge(alpha=0.1).fit(x[first:100], y[first:100, column])
        np.testing.assert_allclose(found[:, column], peer.predict(x[100:]))


def test_each_task_is_an_svm_on_its_labelled_graphs():
    gram, y = points(200, 3)
    tasks = np.eye(3)[y]
    tasks[np.random.default_rng(0).random(tasks.shape) < 0.3] = np.nan
    ours = machine(gram, tasks, strengths=[2])
    for task in range(3):
        known = np.flatnonzero(~np.isnan(tasks[:100, task]))
        peer = SVC(kernel="precomputed", C=2, class_weight="balanced")
        peer.fit(gram[np.ix_(known, known)], tasks[known, task])
        expected = peer.decision_function(gram[100:, known])
        np.testing.assert_allclose(ours.scores(gram[100:, :100])[:, task], expected, atol=5e-3)
    chances = ours.probabilities(gram[100:, :100])
    np.testing.assert_array_equal(ours.predict(gram[100:, :100]), chances > 0.5)


@pytest.mark.parametrize(("count", "share", "gap"), [(300, 0.5, 1), (900, 0.01, 4), (40, 0.3, 50)])
def test_the_sigmoid_minimises_platts_loss(count, share, gap):
    rng = np.random.default_rng(0)
    signs = np.where(rng.random(count) < share, 1.0, -1.0)
    scores = 1e-3 * (rng.normal(size=count) + gap * signs) - 1
    up, down = np.sum(signs > 0), np.sum(signs < 0)
    target = np.where(signs > 0, (up + 1) / (up + 2), 1 / (down + 2))

    def loss(odds):
        return np.mean(np.logaddexp(0, odds) - target * odds)

    best = minimize(lambda p: loss(p[0] * 1e3 * (scores + 1) + p[1]), [0, 0]).fun
    (right, reversed_), shares = fit_sigmoids(np.stack([scores, -scores]), signs)
    assert loss(right[0] * scores + right[1]) < best + 1e-6
    assert 0 < reversed_[0] * scores.std() < 0.01
    assert shares[1] == pytest.approx(1)


@pytest.mark.parametrize("predictor", ["svm", "ridge"])
@pytest.mark.parametrize("shares", [(0.93, 0.07), (0.6, 0.3, 0.1)])
def test_probabilities_are_calibrated_under_imbalance(shares, predictor):
    gram, y = points(1000, len(shares), width=0.1, shares=shares)
    ours = machine(gram, y, train=300, predictor=predictor)
    chances, rare = ours.probabilities(gram[300:, :300]), y[300:] == len(shares) - 1
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances.mean(axis=0), shares, atol=0.05)
    assert roc_auc_score(rare, chances[:, -1]) > 0.85
    assert np.mean(ours.predict(gram[300:, :300])[rare] == len(shares) - 1) > 0.2


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [
        ([1e200, 2e200, 3.0], "regression", "below 1e100"),
        ([[1, np.nan], [2, np.nan]], "regression", "no value"),
        ([[0, 2], [1, 1]], "classification", "only 0, 1"),
        (["a", "a"], "classification", "there must be two"),
    ],
)
def test_unusable_targets_are_named(y, task, message):
    with pytest.raises(InputError, match=message):
        KernelSearch.of(y, task)


class Size(Kernel):
    def __init__(self, gain):
        self.gain = gain

    def fit(self, graphs, y=None):
        self.sizes = [graph.n for graph in graphs]
        return self

    def transform(self, graphs):
        return self.gain * np.outer([graph.n for graph in graphs], self.sizes)


@pytest.mark.parametrize("sample", [None, 12])
def test_the_learner_picks_the_kernel_that_knows_something(sample):
    graphs = [Graph.from_edges(n, []) for n in range(1, 41)]
    kernels, sizes = [Size(0.0), Size(1e30), Size(0.0)], np.arange(1.0, 41)
    learner = KernelLearner(kernels, "regression", sample=sample).fit(graphs[::2], sizes[::2])
    assert learner.kernel is kernels[1]
    np.testing.assert_allclose(learner.predict(graphs), sizes, atol=1e-3)
    names = np.where(sizes > 20, "large", "small")
    learner = KernelLearner(kernels, "classification", sample=sample).fit(graphs, names)
    assert np.mean(learner.classes_[learner.probabilities(graphs).argmax(axis=1)] == names) > 0.9
    with pytest.raises(PluginError, match="finite"):
        KernelLearner(Size(np.nan), "regression").fit(graphs, sizes)
