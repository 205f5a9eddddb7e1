"""Gate backends on graphs that only their light cones can serve."""

import numpy as np
import pytest

from qgt_core import Correlators, Graph, correlations, gradients, graph_programs, registry

pytest.importorskip("qgt_fast")
ANGLES = [0.4, 0.7, 0.25]
GATE_BACKENDS = [
    b for b in ("cirq", "qsim", "pennylane", "braket") if b in registry.names("backend")
]


@pytest.fixture(scope="module")
def molecules(data_dir):
    load = pytest.importorskip("qgt_data").load
    largest = sorted(load(data_dir / "tu/NCI1.zip").graphs, key=lambda graph: graph.n)[-3:]
    return [*load(data_dir / "tu/MUTAG.zip").graphs[:10], *largest]


@pytest.mark.parametrize("backend", GATE_BACKENDS)
def test_molecules_equal_the_closed_form(molecules, backend):
    found, exact = (correlations(molecules, ANGLES, backend=b) for b in (backend, "fast"))
    for got, wanted in zip(found, exact, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5, rtol=0)


@pytest.mark.parametrize("backend", GATE_BACKENDS)
def test_gradients_of_graphs_that_share_cones(backend):
    paths = [Graph.from_edges(n, [(k, k + 1) for k in range(n - 1)]) for n in (3, 40, 41)]
    weights = [np.random.default_rng(g.n).normal(size=(1, g.n, g.n, 3, 3)) / g.n for g in paths]
    job = graph_programs(paths, [ANGLES]), Correlators(), weights
    np.testing.assert_allclose(
        gradients(*job, backend=backend), gradients(*job, backend="fast"), atol=1e-4, rtol=0
    )
