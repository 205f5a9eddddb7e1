import pickle

import numpy as np
import pytest

from qgt_core import Graph, InputError, QgtWarning, TooLargeError


def test_repeated_and_reversed_edges_are_one_edge():
    graph = Graph.from_edges(4, [(2, 1), (1, 2), (0, 3), (1, 2)], [0.5, 0.5, 2.0, 0.5])
    assert graph.edges.tolist() == [[0, 3], [1, 2]]
    assert graph.weights.tolist() == [2.0, 0.5]


def test_self_loops_are_counted():
    with pytest.warns(QgtWarning, match="2 self loop"):
        graph = Graph.from_edges(2, [(0, 0), (0, 1), (1, 1)])
    assert graph.edges.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, []), "1 or more"),
        ((2, [(0, 2)]), r"edge \(0, 2\) names a node outside 0..1"),
        ((2, [(0, -1)]), "outside"),
        ((2, [(0, 0.5)]), "whole node numbers"),
        ((3, [(0, 1, 2)]), r"shape \(m, 2\)"),
        ((2, [(0, 1)], [np.nan]), "not finite"),
        ((2, [(0, 1)], [1j]), "real numbers"),
        ((2, [(0, 1)], [1, 2]), r"weights must have shape \(1,\)"),
        ((2, [(0, 1), (1, 0)], [1, 2]), "another weight"),
        ((2, [], None, [[1.0]]), "features must have shape"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Graph.from_edges(*arguments)


def test_absurd_size_is_refused():
    with pytest.raises(TooLargeError):
        Graph.from_edges(10**12, [])


def test_identity_is_content():
    graph = Graph.from_edges(3, [(0, 1), (1, 2)], node_labels=["C", "O", "C"], name="a")
    same = Graph.from_edges(3, iter([(2, 1), (1, 0)]), node_labels=["C", "O", "C"], name="b")
    assert graph == same == pickle.loads(pickle.dumps(graph))
    assert len({graph, same, graph.replace(weights=[1, 2]), graph.replace(node_labels=None)}) == 3


def test_input_is_copied_and_frozen():
    weights = np.array([1.5])
    graph = Graph.from_edges(2, [(0, 1)], weights)
    weights[0] = 9
    assert graph.weights[0] == 1.5
    with pytest.raises(ValueError, match="read-only"):
        graph.weights[0] = 2


def test_relabel_moves_everything():
    graph = Graph.from_edges(3, [(0, 1), (1, 2)], [1, 2], [10, 20, 30], edge_labels=["a", "b"])
    order = [2, 0, 1]
    moved = graph.relabel(order)
    np.testing.assert_array_equal(moved.adjacency(), graph.adjacency()[np.ix_(order, order)])
    assert moved.features.ravel().tolist() == [30, 10, 20]
    assert moved.edge_labels.tolist() == ["b", "a"]
