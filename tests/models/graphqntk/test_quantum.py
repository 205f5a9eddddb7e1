import numpy as np
import pytest
from plain_gntk import PlainKernel, one_hot

import qgt_data
from qgt_core import Graph, InputError, QgtWarning
from qgt_graphqntk import GraphNTK, GraphQNTK, Quantum, Search, evaluate


@pytest.mark.parametrize("attention", [None, "diagonal", "diagonal-eq14"])
@pytest.mark.parametrize("scale", ["uniform", "degree"])
def test_noiseless_roots_match_the_plain_kernel(graphs, small_tiles, scale, attention):
    plain = PlainKernel(scale=scale, attention=attention, roots=True)
    expected = plain.gram(graphs, one_hot([graph.node_labels for graph in graphs]))
    kernel = GraphQNTK(scale=scale, attention=attention, bits=None, normalize=False)
    np.testing.assert_allclose(kernel.fit_transform(graphs), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["graphs", "vector_graphs"])
def test_exact_aggregation_converges_to_the_classical_kernel(request, kind):
    graphs = request.getfixturevalue(kind)
    classical = GraphNTK(2).fit_transform(graphs)
    errors = [
        np.abs(GraphQNTK(2, aggregation="exact", bits=b).fit_transform(graphs) - classical).max()
        for b in (4, 7, 10, None)
    ]
    assert errors == sorted(errors, reverse=True)
    assert errors[2] < 0.02
    assert errors[3] < 1e-12


@pytest.mark.parametrize("attention", [None, "diagonal"])
def test_roots_converge_to_their_noiseless_kernel(graphs, attention):
    noiseless, measured = (
        GraphQNTK(2, attention=attention, bits=bits).fit_transform(graphs) for bits in (None, 10)
    )
    assert 0 < np.abs(measured - noiseless).max() < 0.03


def test_draws_depend_on_the_seed_and_the_pair_alone(graphs, request):
    kernel = GraphQNTK(bits=7)
    gram = kernel.fit_transform(graphs)
    np.testing.assert_allclose(gram.diagonal(), 1)
    np.testing.assert_allclose(gram[1], gram[-1], atol=1e-9)
    request.getfixturevalue("small_tiles")
    part = kernel.fit(graphs[:4]).transform(graphs[::-1])
    np.testing.assert_allclose(part[::-1], gram[:, :4], atol=1e-9)
    assert np.abs(kernel.set_params(seed=1).fit_transform(graphs) - gram).max() > 1e-3


@pytest.mark.filterwarnings("ignore:Some entries are negative")
@pytest.mark.parametrize("aggregation", ["roots", "exact"])
@pytest.mark.parametrize("attention", [None, "diagonal", "diagonal-eq14"])
@pytest.mark.parametrize("bits", [1, 4, 10, None])
def test_measured_values_stay_finite(vector_graphs, aggregation, attention, bits):
    kernel = GraphQNTK(40, attention=attention, aggregation=aggregation, bits=bits)
    assert np.isfinite(kernel.fit_transform(vector_graphs)).all()


@pytest.mark.parametrize("bits", [None, 7])
def test_negative_entries_are_clamped_with_a_warning(vector_graphs, bits):
    with pytest.warns(QgtWarning, match="no square root"):
        GraphQNTK(aggregation="roots", bits=bits).fit_transform(vector_graphs)


def test_the_default_keeps_negative_entries(vector_graphs):
    classical = GraphNTK().fit_transform(vector_graphs)
    np.testing.assert_allclose(GraphQNTK(bits=None).fit_transform(vector_graphs), classical)


def test_costs_by_hand():
    graphs = [Graph.from_edges(3, [(0, 1)]), Graph.from_edges(2, [])]
    costs = GraphQNTK(blocks=2, bits=4, runs=3).costs(graphs)
    assert costs["estimates"] == 3 * 15 + 3 * 3  # S, then S and T; three readouts.
    assert costs["grover_steps"] == 54 * 3 * 15
    assert costs["oracle_queries"] == 54 * 3 * 31
    assert costs["qubits"] == 1 + 2 + 2 + 4


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"runs": 4}, "odd"),
        ({"bits": 40}, "bits must be"),
        ({"attention": "matrix"}, "no circuit"),
        ({"scale": "weighted"}, "negative"),
    ],
)
def test_bad_options_are_named(option, message):
    with pytest.raises(InputError, match=message):
        GraphQNTK(**option).fit([Graph.from_edges(2, [(0, 1)], [-1.0])])


def test_the_default_is_useful_and_the_papers_mask_is_not(data_dir):
    mutag = qgt_data.load(data_dir / "gin/MUTAG.zip")
    shared = {"blocks": (1,), "scales": ("uniform",), "quantum": Quantum(), "inner_folds": 3}
    assert evaluate(mutag, Search(**shared)).mean > 0.8
    masked = Search(**shared, mask="random", conditioner="gershgorin", by_accuracy=True)
    assert evaluate(mutag, masked).mean < 0.72
