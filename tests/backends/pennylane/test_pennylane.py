import copy
from importlib.metadata import EntryPoint

import gate_backends as shared
import numpy as np
import pytest

from qgt_core import (
    CapabilityError,
    Correlators,
    Graph,
    InputError,
    TooLargeError,
    correlations,
    get_backend,
    gradients,
    graph_programs,
)
from qgt_core.conformance import assert_conforms, check_backend
from support import golden, golden_graph, qgt_json, random_graph

qml = pytest.importorskip("pennylane")
pytest.importorskip("qgt_pennylane")

EDGE = Graph.from_edges(2, [(0, 1)])


@pytest.fixture
def outside_device(monkeypatch):
    """default.qubit under a vendor's name, with a list of the circuits that reach it."""
    point = EntryPoint("vendor.qpu", "pennylane.devices:DefaultQubit", "pennylane.plugins")
    monkeypatch.setitem(qml.plugin_devices, point.name, point)
    seen, execute = [], qml.devices.DefaultQubit.execute

    def recorded(device, circuits, *args, **options):
        seen.extend(circuits)
        return execute(device, circuits, *args, **options)

    monkeypatch.setattr(qml.devices.DefaultQubit, "execute", recorded)
    return seen


@pytest.mark.parametrize("device", [None, "default.qubit"])
def test_golden(device):
    shared.assert_matches_golden(get_backend("pennylane", device=device))


def test_golden_gradients():
    for case in golden("correlators")["cases"]:
        programs = graph_programs([golden_graph(case)], case["angles"], case["hamiltonian"])
        ones = np.ones_like(case["correlators"])
        (got,) = get_backend("pennylane").vjp(programs, [Correlators()], [ones], precision="double")
        np.testing.assert_allclose(got, case["gradient_of_sum"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("options", [{}, {"device": "default.qubit"}, {"noise": 0.02}])
def test_conforms(options):
    assert_conforms(get_backend("pennylane", **options))


@pytest.mark.parametrize("shots", [None, 4000])
def test_noise(shots):
    shared.assert_depolarises(get_backend("pennylane", noise=0.1), 0.1, shots)


@pytest.mark.parametrize(("device", "n"), [(None, 14), ("default.qubit", 10)])
def test_wide_programs(device, n):
    shared.assert_runs_wide_programs(get_backend("pennylane", device=device), n, 1e-12)


def test_a_program_without_parameters_to_move():
    programs = graph_programs([Graph.from_edges(2, [])], [0.0, 0.5, 0.0])
    (got,) = gradients(programs, Correlators(), [np.zeros((2, 2, 3, 3))], backend="pennylane")
    np.testing.assert_array_equal(got, np.zeros(3))


def test_large_graphs_are_refused():
    shared.assert_refuses_large_graphs("pennylane")
    mixed = get_backend("pennylane", device="default.mixed")
    with pytest.raises(TooLargeError, match="20 nodes"):
        correlations(random_graph(20, 1), [0.3, 0.4, 0.5], backend=mixed)


def test_pickling():
    shared.assert_survives_pickling(get_backend("pennylane", noise=0.05))


def test_the_native_tape_runs_in_pennylane():
    (tape,) = get_backend("pennylane").native_circuits(
        graph_programs([EDGE], [np.pi / 4, 0.4, 0], "xy")[0]
    )
    measured = tape.copy(measurements=[qml.expval(qml.X(0) @ qml.Z(1))])
    assert qml.execute([measured], qml.device("default.qubit"))[0] == pytest.approx(-np.sin(0.8))
    drawn = qgt_json("circuit", "0-1", "--angles", "0.3,0.7,0.2", "--backend", "pennylane")
    assert "IsingZZ(1.4000)" in drawn["circuit"]


def test_an_outside_device_needs_a_budget(outside_device, capsys):
    def run(backend):
        return correlations(EDGE, [0.3, 0.7, 0.2], backend=backend, shots=100)

    with pytest.raises(CapabilityError, match=r"9 circuits and 900 shots.*max_shots"):
        run(get_backend("pennylane", device="vendor.qpu"))
    funded = get_backend("pennylane", device="vendor.qpu", max_shots=1000)
    with pytest.raises(CapabilityError, match="never spends"):
        check_backend(funded)
    with pytest.raises(CapabilityError, match=" 0 shots of the budget"):
        run(copy.deepcopy(funded))
    assert not outside_device
    run(funded)
    assert "9 circuits and 900 shots" in capsys.readouterr().err
    with pytest.raises(CapabilityError, match="100 shots of the budget"):
        run(funded)
    assert len(outside_device) == 9


def test_a_free_outside_device_samples_for_itself(outside_device):
    backend = get_backend("pennylane", device="vendor.qpu", free=True)
    assert_conforms(backend, ["one-edge", "seeds", "sampled-gradients", "batches-and-sweeps"])
    assert any(tape.shots for tape in outside_device)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "lightning.nothing"}, "Installed devices.*default.qubit"),
        ({"device": "default.qubit", "noise": 0.1}, "simulates no noise"),
        ({"device_options": {"colour": 1}}, "colour"),
        ({"device_options": 3}, "JSON object"),
        ({"free": "no"}, "true or false"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        correlations(EDGE, [0.3], backend=get_backend("pennylane", **options))
