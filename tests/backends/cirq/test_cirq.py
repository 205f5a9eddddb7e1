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
    execute,
    get_backend,
    graph_programs,
)
from qgt_core.conformance import assert_conforms
from qgt_core.conformance.reference import expected
from support import qgt_json, random_graph

cirq = pytest.importorskip("cirq")
pytest.importorskip("qgt_cirq")

both = pytest.mark.parametrize("name", ["cirq", "qsim"])


@both
def test_golden(name):
    shared.assert_matches_golden(name)


@both
def test_conforms(name):
    assert_conforms(name)


def test_conforms_with_noise():
    assert_conforms(get_backend("cirq", noise=0.02))


@pytest.mark.parametrize(("name", "shots"), [("cirq", None), ("cirq", 4000), ("qsim", 4000)])
def test_noise(name, shots):
    shared.assert_depolarises(get_backend(name, noise=0.1), 0.1, shots)


def test_a_cirq_noise_model():
    damping = cirq.ConstantQubitNoiseModel(cirq.amplitude_damp(0.3))
    backend = get_backend("cirq", noise=damping)
    values = correlations(Graph.from_edges(2, []), [np.pi / 2], backend=backend)
    assert values[0, 1, 2, 2] == pytest.approx((0.3 - 0.7) ** 2)


def test_noisy_qsim_never_passes_one_trajectory_off_as_exact():
    with pytest.raises(CapabilityError, match="only samples"):
        correlations(random_graph(3), [0.3], backend=get_backend("qsim", noise=0.1))


@pytest.mark.parametrize(("name", "tolerance"), [("cirq", 1e-12), ("qsim", 1e-6)])
def test_wide_programs(name, tolerance):
    shared.assert_runs_wide_programs(name, 12, tolerance)


@both
def test_large_graphs_are_refused(name):
    shared.assert_refuses_large_graphs(name)


def test_a_density_matrix_is_refused_sooner():
    with pytest.raises(TooLargeError, match="noisy state"):
        correlations(random_graph(20, 1), [0.3, 0.4, 0.5], backend=get_backend("cirq", noise=0.1))


@both
def test_pickling(name):
    shared.assert_survives_pickling(get_backend(name, noise=0.05, tolerance=1e-3))


def test_qsim_records_single_precision_and_refuses_what_it_cannot_keep():
    (result,) = execute(graph_programs([random_graph(3)], [0.3]), Correlators(), backend="qsim")
    assert result.precision == "single"
    with pytest.raises(CapabilityError, match=r"single precision.*use cirq"):
        strict = get_backend("qsim", tolerance=1e-7)
        correlations(random_graph(3, 1), [0.4, 0.7, 0], "xy", backend=strict)


def test_qsim_keeps_the_tolerance_over_many_gates():
    (program,) = graph_programs([random_graph(6, 0.6)], [0.4, 10, 0], "xxz")
    (result,) = execute([program], Correlators(), backend="qsim")
    assert result.details["gates"] > 10_000
    np.testing.assert_allclose(result.values, expected(program, Correlators()), atol=1e-5, rtol=0)


def test_the_native_circuit_runs_in_cirq():
    (program,) = graph_programs([Graph.from_edges(3, [(0, 1)])], [np.pi / 4, 0.4, 0])
    (circuit,) = get_backend("cirq").native_circuits(program)
    a, b, _ = sorted(circuit.all_qubits())
    (value,) = cirq.Simulator().simulate_expectation_values(circuit, cirq.X(a) * cirq.Z(b))
    assert value == pytest.approx(np.sin(0.8), abs=1e-6)


def test_circuit_command_takes_options():
    arguments = "circuit 0-1:0.5 --angles 0.3,0.7,0.2 --backend cirq --hamiltonian xy -O noise=0.01"
    drawn = qgt_json(*arguments.split())["circuit"]
    assert "FSim" in drawn
    assert "D(0.01)" in drawn


@pytest.mark.parametrize("options", [{"noise": 2}, {"noise": "high"}, {"tolerance": 0}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        get_backend("cirq", **options)
