"""``qgt estimate``. Expected prices are worked out by hand from the published rates."""

import numpy as np
import pytest
from backends.braket.atom_cases import chain
from backends.braket.fake_aws import IONQ, QPU

from qgt_braket import BudgetError
from qgt_core import Correlators, Graph, device_names, get_backend, get_device, graph_programs
from qgt_core.walks import estimate_amplitudes, walk_amplitudes
from support import qgt, qgt_error, qgt_json


@pytest.fixture
def graphs(tmp_path):
    """A path of 3, a path of 25, and a star of 22 that no layout or small device can hold."""
    pytest.importorskip("qgt_data")
    edges = {
        "short": chain(3).edges,
        "long": chain(25).edges,
        "star": [(0, k) for k in range(1, 22)],
    }
    rows = [f"{name},{i},{j}" for name, own in edges.items() for i, j in own]
    (tmp_path / "graphs.csv").write_text("\n".join(["graph,source,target", *rows]))
    return tmp_path / "graphs.csv"


def test_every_device_offline(aws, graphs):
    found = qgt_json("estimate", graphs, "--heads", 2, "--shots", 1500, "--times", "0.5,1")
    assert not aws.calls
    assert list(found["devices"]) == list(device_names())
    atoms, garnet = found["devices"]["aquila"]["correlators"], found["devices"]["garnet"]
    assert [graph.get("faithful") for graph in atoms["graphs"]][:2] == [True, True]
    assert atoms["faithful"] == 2
    assert atoms["usd"] == pytest.approx(atoms["accepted"] * 2 * 6 * (2 * 0.3 + 15))
    states = garnet["correlators"]
    assert [graph["method"] for graph in states["graphs"]] == ["whole", "light cones", "refused"]
    assert states["usd"] == pytest.approx(2 * (9 + 42) * (0.3 + 1500 * 0.00145), abs=0.01)
    assert (states["qubits"], states["two_qubit_gates"]) == (5, 4)
    assert garnet["amplitudes"]["tasks"] == 3 * 2 * 2


def test_the_table_names_its_source_and_what_is_refused(graphs):
    text = qgt("estimate", graphs, "--device", "Garnet", "--features", "correlators").stdout
    assert "1 whole and 6 light cones" in text
    assert "5 May 2026" in text
    assert "refuses the correlators of 1: star" in text


def test_mistakes(graphs):
    assert "Known devices: aquila" in qgt_error("estimate", graphs, "--device", "forte")
    other = ("--backend", "braket", "-O", "device=arn:aws:braket:::device/qpu/new/One")
    assert "published figures" in qgt_error("estimate", graphs, *other)


def test_amplitudes_are_priced_as_they_are_quoted(device):
    apart = Graph.from_edges(7, [(0, 1), (1, 2), (3, 4), (5, 6)])
    job = [chain(3), apart], [0.2, 0.4]
    total = estimate_amplitudes(*job, backend=device(IONQ), shots=100).total
    with pytest.raises(BudgetError, match=f"{total.tasks} new tasks.*USD {total.usd:,.2f}"):
        walk_amplitudes(*job, backend=device(IONQ), shots=100)


@pytest.mark.parametrize(("hamiltonian", "slack"), [("ising", 0), ("xy", 0.4)])
def test_gates_are_counted_as_they_are_sent(device, hamiltonian, slack):
    (program,) = graph_programs([chain(4)], [0.3, 0.9, 0.2], hamiltonian)
    for backend in (device(QPU), device(IONQ)):
        circuit = backend.lowering(program, Correlators(), 1000).circuit(program.rows[0])
        sent = backend.native(circuit.measured_in("XXXX")).instructions
        counted = backend.resources(program, Correlators(), 1000)
        wanted = len(sent), sum(len(step.target) == 2 for step in sent)
        np.testing.assert_allclose((counted.gates, counted.two_qubit_gates), wanted, rtol=slack)


def test_a_named_device_is_paid_and_a_simulator_is_free():
    assert all(get_device(name).capabilities.paid for name in device_names())
    (program,) = graph_programs([chain(3)], [0.3, 0.9, 0.2])
    assert get_backend("braket").cost(program, Correlators(), 100).usd == 0
    garnet = get_device("garnet").offline()
    assert garnet.cost(program, Correlators(), 100).usd == pytest.approx(9 * (0.3 + 0.145))
