import pickle
import tracemalloc

import numpy as np
import pytest
from plain_gntk import PlainKernel, one_hot
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import qgt_data
from qgt_core import Aggregator, Graph, InputError, Kernel, NeighbourMean, QgtWarning, TooLargeError
from qgt_graphqntk import GraphNTK, sparsify
from support import golden, random_graph

ATTENTIONS = [None, "diagonal", "diagonal-eq14", "matrix", "released"]


def golden_graphs(group):
    return [Graph.from_edges(**graph) for graph in group["graphs"]]


def inputs(graphs):
    if graphs[0].features is not None:
        return [graph.features for graph in graphs]
    return one_hot([graph.node_labels for graph in graphs])


def assert_close(got, expected):
    size = np.sqrt(np.where(expected.diagonal() > 0, expected.diagonal(), 1))
    np.testing.assert_allclose(
        got / size / size[:, None], expected / size / size[:, None], atol=1e-6
    )


@pytest.mark.parametrize("group", golden("gntk")["sets"], ids=lambda group: group["name"])
def test_matches_the_authors_programs(group):
    for case in group["cases"]:
        attention, factor = (None, 2) if case["variant"] == "gntk" else ("released", 1)
        kernel = GraphNTK(
            case["L"] - 1, case["R"], case["scale"], bool(case["jk"]), attention, False
        )
        got = factor * kernel.fit_transform(golden_graphs(group))
        np.testing.assert_allclose(got, case["gram"], rtol=1e-6)


def test_matches_the_authors_sparsifier():
    reference = golden("gntk")
    kernel = GraphNTK(2, 2, "degree", attention="released", normalize=False)
    gram = kernel.fit_transform(golden_graphs(reference["sets"][0]))
    case = reference["sparsify"]
    np.testing.assert_allclose(sparsify(gram, np.array(case["mask"])), case["gram"], rtol=1e-6)


@pytest.mark.parametrize("attention", ATTENTIONS)
@pytest.mark.parametrize("kind", ["graphs", "vector_graphs"])
@pytest.mark.parametrize(("scale", "jumping"), [("uniform", True), ("degree", False)])
def test_matches_the_plain_kernel(request, small_tiles, kind, attention, scale, jumping):
    graphs, settings = request.getfixturevalue(kind), (3, 2, scale, jumping, attention)
    expected = PlainKernel(*settings).gram(graphs, inputs(graphs))
    assert_close(GraphNTK(*settings, normalize=False).fit_transform(graphs), expected)


def test_weighted_scale_uses_signed_edge_weights():
    graphs = [random_graph(6, seed=seed, weighted=True) for seed in range(4)]
    expected = PlainKernel(scale="weighted").gram(graphs, one_hot([g.degrees for g in graphs]))
    assert_close(GraphNTK(scale="weighted", normalize=False).fit_transform(graphs), expected)


def test_one_node_by_hand():
    """S stays 1 and each ReLU layer adds 1 to T, so the readouts are 1, 3 and 5."""
    gram = GraphNTK(2, 2, normalize=False).fit_transform([Graph.from_edges(1, [])])
    assert gram == pytest.approx(np.array([[9.0]]))


@pytest.mark.parametrize("attention", ATTENTIONS)
@pytest.mark.parametrize("blocks", [8, 60])
def test_normalised_values_stay_finite_at_any_depth(graphs, attention, blocks):
    gram = GraphNTK(blocks, attention=attention).fit_transform(graphs)
    np.testing.assert_allclose(gram.diagonal(), 1)
    np.testing.assert_allclose(gram[1], gram[-1], atol=1e-6)
    assert np.isfinite(gram).all()
    if attention != "released":
        assert np.linalg.eigvalsh(gram).min() > -1e-6


def test_raw_overflow_is_an_error(graphs):
    with pytest.raises(InputError, match="beyond double precision"):
        GraphNTK(7, 3, attention="released", normalize=False).fit_transform(graphs)


def test_a_graph_of_zero_vectors_has_a_zero_row(vector_graphs):
    gram = GraphNTK().fit_transform(vector_graphs)
    assert not gram[5].any()
    np.testing.assert_allclose(np.delete(gram.diagonal(), 5), 1)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_the_unit_of_features_does_not_matter(vector_graphs, size):
    scaled = [graph.replace(features=graph.features * size) for graph in vector_graphs]
    for kernel in (GraphNTK(), GraphNTK(features="standardized")):
        assert_close(kernel.fit_transform(scaled), kernel.fit_transform(vector_graphs))


def test_standardized_features_use_the_training_columns(vector_graphs):
    known = np.concatenate([graph.features for graph in vector_graphs[:4]])
    tables = [(graph.features - known.mean(0)) / known.std(0) for graph in vector_graphs]
    tables = [table / np.linalg.norm(table, axis=1, keepdims=True) for table in tables]
    kernel = GraphNTK(features="standardized", normalize=False).fit(vector_graphs[:4])
    expected = PlainKernel().gram(vector_graphs, tables)[4:, :4]
    np.testing.assert_allclose(kernel.transform(vector_graphs[4:]), expected, rtol=1e-6)


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_relabelling_and_splitting_change_nothing(graphs, attention):
    rng, kernel = np.random.default_rng(1), GraphNTK(attention=attention)
    moved = [graph.relabel(rng.permutation(graph.n)) for graph in graphs]
    expected = kernel.fit_transform(graphs)[:, :4]
    np.testing.assert_allclose(kernel.fit(graphs[:4]).transform(moved), expected, atol=1e-6)


@pytest.mark.parametrize("jumping", [True, False])
def test_one_pass_serves_every_depth(graphs, jumping):
    kernel = GraphNTK(jumping_knowledge=jumping, attention="matrix")
    for depth, gram in zip([4, 1, 2], kernel.grams(graphs, [4, 1, 2]), strict=True):
        assert_close(gram, kernel.set_params(blocks=depth).fit_transform(graphs))


def test_an_unseen_label_matches_only_itself(graphs):
    new = graphs[0].replace(node_labels=[0, 1, 7, 7, 8])
    both = [*graphs[:3], new]
    with pytest.warns(QgtWarning, match="3 node"):
        got = GraphNTK(normalize=False).fit(graphs[:3]).transform([new])
    np.testing.assert_allclose(got[0], PlainKernel().gram(both, inputs(both))[3, :3], rtol=1e-6)


class TwoHops(Aggregator):
    def matrix(self, graph):
        return np.eye(graph.n) - 0.3 * graph.adjacency() @ graph.adjacency()


def test_an_aggregator_gives_a_new_kernel(graphs):
    expected = PlainKernel(aggregator=TwoHops()).gram(graphs, inputs(graphs))
    assert_close(GraphNTK(aggregator=TwoHops(), normalize=False).fit_transform(graphs), expected)
    mean = GraphNTK(aggregator=NeighbourMean()).fit_transform(graphs)
    assert_close(mean, GraphNTK(scale="degree").fit_transform(graphs))


def test_quantum_attention_separates_what_neighbour_sums_cannot():
    pytest.importorskip("qgt_gtqc")
    hexagon = Graph.from_edges(6, [(k, (k + 1) % 6) for k in range(6)])
    triangles = Graph.from_edges(6, [(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5)])
    for aggregator, differs in ((None, False), ("quantum-attention", True)):
        gram = GraphNTK(aggregator=aggregator, normalize=False).fit_transform([hexagon, triangles])
        assert (np.ptp(gram) > 1e-3 * gram.max()) == differs


def test_works_in_a_grid_search(shapes):
    pipeline = make_pipeline(GraphNTK(), SVC(kernel="precomputed", C=1e3))
    grid = {"graphntk__blocks": [1, 2], "graphntk__attention": [None, "diagonal"]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(list(shapes), shapes.targets)
    assert search.best_score_ > 0.9
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert copy.score(list(shapes), shapes.targets) == 1
    assert isinstance(copy[0], Kernel)
    with pytest.raises(NotFittedError):
        clone(copy[0]).transform(list(shapes))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"blocks": 0}, "blocks must be"),
        ({"mlp_layers": 1.5}, "mlp_layers must be"),
        ({"scale": "mean"}, "scale must be one of"),
        ({"attention": True}, "attention must be one of"),
        ({"features": "attributes"}, "has no features"),
        ({"aggregator": np.eye}, "must be a qgt_core.Aggregator"),
    ],
)
def test_bad_options_are_named(graphs, option, message):
    with pytest.raises(InputError, match=message):
        GraphNTK(**option).fit(graphs)


@pytest.mark.parametrize("given", [[], np.eye(3), 7])
def test_only_sequences_of_graphs_are_taken(given):
    with pytest.raises(InputError, match=r"Expected|no graphs"):
        GraphNTK().fit(given)


def test_too_much_is_refused_before_memory_is_taken(graphs, monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "0.1")
    with pytest.raises(TooLargeError, match="4,500 x 4,500"):
        GraphNTK().fit_transform(graphs * 500)
    with pytest.raises(TooLargeError, match="3,000 distinguishable nodes"):
        GraphNTK().fit([Graph.from_edges(3000, [], node_labels=np.arange(3000))])


def test_the_largest_protein_needs_only_tiles(data_dir):
    largest = sorted(qgt_data.load(data_dir / "gin/PROTEINS.zip"), key=lambda g: -g.n)[:12]
    kernel = GraphNTK(attention="diagonal")
    kernel.fit_transform(largest[-1:])
    tracemalloc.start()
    kernel.fit_transform(largest)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert largest[0].n == 620
    assert peak < 16 * 8 * 640**2 < 8 * sum(graph.n for graph in largest) ** 2
