import numpy as np
import pytest

from qgt_core import Graph
from qgt_data import Dataset
from qgt_graphqntk.kernel import colours
from support import random_graph


def labelled(n, seed, density=0.4):
    labels = np.random.default_rng(seed).integers(3, size=n)
    return random_graph(n, density, seed=seed).replace(node_labels=labels)


@pytest.fixture(scope="session")
def graphs():
    """Random labelled graphs, then: one node, no edges, a complete graph and a duplicate."""
    usual = [labelled(n, seed) for seed, n in enumerate([5, 9, 7, 12, 6])]
    return [*usual, labelled(1, 5), labelled(3, 6, 0), labelled(4, 7, 1), usual[1]]


@pytest.fixture(scope="session")
def vector_graphs(graphs):
    """The same with signed features. Each graph's first vector is zero."""
    rng = np.random.default_rng(0)
    tables = [rng.normal(size=(g.n, 3)) * (np.arange(g.n) > 0)[:, None] for g in graphs]
    return [g.replace(features=table) for g, table in zip(graphs, tables, strict=True)]


@pytest.fixture(scope="session")
def shapes():
    """Paths, stars and rings of many sizes, named by their shape."""
    edges = {
        "path": lambda n: [(k, k + 1) for k in range(n - 1)],
        "star": lambda n: [(0, k) for k in range(1, n)],
        "ring": lambda n: [(k, (k + 1) % n) for k in range(n)],
    }
    members = [
        (Graph.from_edges(n, make(n)), name) for name, make in edges.items() for n in range(4, 16)
    ]
    made, names = zip(*members, strict=True)
    return Dataset(made, np.array(names), "classification")


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(colours, "MERGED_TILE", 10)
    monkeypatch.setattr(colours, "PLAIN_TILE", 10)
