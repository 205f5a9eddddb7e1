import os
import subprocess
import sys

import numpy as np
import pytest
from backends.braket.atom_cases import ANGLES, chain, measure, ring

from qgt_braket import Layout, lay_out
from qgt_core import (
    CapabilityError,
    Graph,
    InputError,
    QgtWarning,
    TooLargeError,
    correlations,
    graph_programs,
)
from support import qgt_error, qgt_json, random_graph

NAPHTHALENE = Graph.from_edges(10, [*ring(10).edges, (0, 5)])
TREE = Graph.from_edges(7, [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (2, 6)])  # No symmetry.


@pytest.mark.parametrize(
    "graph", [chain(2), chain(12), ring(3), ring(5), ring(6), NAPHTHALENE, TREE]
)
def test_edges_are_one_spacing_long_and_the_register_is_legal(graph):
    layout = lay_out(graph)
    i, j = graph.edges.T
    np.testing.assert_allclose(np.hypot(*(layout.sites[i] - layout.sites[j]).T), 12, atol=0.1)
    assert layout.coupling_error < 0.14
    assert layout.missing_edges == layout.extra_edges == []
    assert np.diff(np.unique(layout.sites[:, 1])).min(initial=4) >= 4
    assert np.all(np.ptp(layout.sites, axis=0) <= [75, 76])


def test_weights_set_the_lengths():
    layout = lay_out(Graph.from_edges(3, [(0, 1), (1, 2)], [2.0, 0.5]), spacing=10)
    lengths = np.hypot(*np.diff(layout.sites, axis=0).T)
    np.testing.assert_allclose(lengths, [10 / 2 ** (1 / 6), 10 * 2 ** (1 / 6)], atol=0.03)


def test_missing_and_extra_edges_are_named():
    triangle = [[0, 0], [12, 0], [6, 10.39], [60, 0]]
    layout = Layout(chain(4), triangle)
    assert (layout.missing_edges, layout.extra_edges) == ([[2, 3]], [[0, 2]])
    star = Graph.from_edges(8, [(0, k) for k in range(1, 8)], name="star")
    with pytest.warns(QgtWarning, match=r"graph star .* \d+ extra edge"):
        lay_out(star)  # Seven atoms do not fit round one without touching.


def test_relabelling_moves_the_atoms_with_their_nodes():
    order = np.random.default_rng(0).permutation(7)
    np.testing.assert_array_equal(lay_out(TREE.relabel(order)).sites, lay_out(TREE).sites[order])


@pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")
@pytest.mark.parametrize("seed", range(6))
def test_relabelling_keeps_the_register(seed):
    graph, order = random_graph(8, 0.3, seed=seed), np.random.default_rng(seed).permutation(8)
    before, after = (sorted(lay_out(g).sites.tolist()) for g in (graph, graph.relabel(order)))
    assert before == after


def test_one_node_and_no_edges():
    for n in (1, 3):
        graph = Graph.from_edges(n, [])
        exact = correlations(graph, ANGLES, "ising", backend="numpy")
        atoms = correlations(graph, ANGLES, "rydberg", backend="numpy")
        np.testing.assert_allclose(atoms, exact, atol=1e-3)


def test_refusals_name_the_graph_and_the_limit():
    with pytest.raises(CapabilityError, match="negative weight"):
        lay_out(Graph.from_edges(2, [(0, 1)], [-1]))
    with pytest.raises(TooLargeError, match=r"graph chain .* 256 atoms"):
        lay_out(chain(257))
    with pytest.raises(InputError, match="distinct"):
        Layout(chain(2), [[0, 0], [0, 0]])
    with pytest.raises(CapabilityError, match="at most 16 qubits"):
        measure("braket-ahs", chain(17))
    message = qgt_error("braket", "preview", ",".join(f"{i}-{j}" for i, j in chain(70).edges))
    assert "70 nodes" in message
    assert "limit is 75 x 76 um. Use a smaller spacing" in message


def test_preview():
    facts = qgt_json("braket", "preview", "0-1, 1-2:0.5", "--nodes", 4, "--shots", 1500)
    assert (facts["tasks"], facts["shots"], facts["usd"]) == (12, 9000, 12 * 0.3 + 90)
    assert len(facts["layout"]["sites_um"]) == 4
    assert "is not an edge" in qgt_error("braket", "preview", "graphs.csv")


def test_a_molecule_longer_than_the_device_is_folded_into_it():
    layout = lay_out(chain(30))
    assert not any(layout.faults.values())
    assert np.all(layout.sites <= [75, 76])


def test_the_hamiltonian_takes_its_spacing():
    (program,) = graph_programs([chain(2)], ANGLES, "rydberg:spacing=9")
    assert np.hypot(*np.ptp(program.hamiltonian.layout.sites, axis=0)) == pytest.approx(9, abs=0.02)


_REGISTERS = """
import hashlib
from qgt_braket import AtomEvolver
from qgt_core import Graph, graph_programs
ring = [(k, (k + 1) % 6) for k in range(6)]
fused = [*ring, (0, 6), (6, 7), (7, 8), (8, 1), *((k, k + 1) for k in range(8, 21)), (12, 22)]
graphs = [Graph.from_edges(6, ring, [1, 1.3, 0.8] * 2), Graph.from_edges(24, fused)]
digest, backend = hashlib.sha256(), AtomEvolver("aquila").offline()
for program in graph_programs(graphs, [0.55, 0.6, 0.3], "rydberg"):
    for schedule in backend.experiments(program)[0].schedules:
        digest.update(backend._task(schedule).text.encode())
print(digest.hexdigest()[:16])
"""


def test_a_job_and_a_model_keep_their_layout_on_any_processor():
    """Code for the oldest processors, in BLAS, numpy and numba, must agree with this one's.

    The digest is pinned as well: if it moves, saved models see other couplings, and jobs in a
    ledger are paid for again.
    """
    features = " ".join(np._core._multiarray_umath.__cpu_dispatch__)
    old = {"OPENBLAS_CORETYPE": "Prescott", "NPY_DISABLE_CPU_FEATURES": features}
    old["NUMBA_CPU_NAME"] = "generic"
    for changes in ({}, old):
        done = subprocess.run(
            [sys.executable, "-c", _REGISTERS],
            env=os.environ | changes,
            capture_output=True,
            text=True,
        )
        assert done.stdout.strip() == "e74afc0b78f41dcd", done.stderr
