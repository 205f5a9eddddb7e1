from dataclasses import replace

import numpy as np
import pytest
from gate_backends import TensorEvolver

from qgt_core import (
    Capabilities,
    CapabilityError,
    Correlators,
    PluginError,
    correlations,
    execute,
    graph_programs,
    registry,
)
from qgt_core.conformance import assert_conforms, check_backend
from qgt_core.conformance.reference import expected
from qgt_core.gate_evolver import GateEvolver
from qgt_core.gate_evolver.lowering import Lowering
from qgt_core.operations import Circuit
from qgt_core.states import basis_bits
from support import golden, golden_graph, qgt, qgt_error, qgt_json, random_graph


class Sampler(GateEvolver):
    def sample(self, circuit, shots, seed):
        weights = np.abs(TensorEvolver().state(circuit)) ** 2
        drawn = np.random.default_rng(seed).choice(len(weights), shots, p=weights)
        return basis_bits(drawn, circuit.n_qubits)


class ReversedQubits(TensorEvolver):
    def state(self, circuit):
        return super().state(circuit).reshape((2,) * circuit.n_qubits).T.ravel()


class ReversedTime(TensorEvolver):
    def state(self, circuit):
        gates = [g._replace(angle=-g.angle) if len(g.qubits) == 2 else g for g in circuit.gates]
        return super().state(Circuit(circuit.n_qubits, gates))


class DroppedIdleQubit(TensorEvolver):
    """Leaves out untouched qubits, and pads the register at its end."""

    def state(self, circuit):
        busy = sorted({q for gate in circuit.gates for q in (*gate.qubits, *gate.controls)})
        gates = [
            gate._replace(
                qubits=tuple(map(busy.index, gate.qubits)),
                controls={busy.index(q): value for q, value in gate.controls.items()},
            )
            for gate in circuit.gates
        ]
        return super().state(Circuit(circuit.n_qubits, gates))


class ShortState(TensorEvolver):
    def state(self, circuit):
        n = 1 + max(q for gate in circuit.gates for q in (*gate.qubits, *gate.controls))
        return super().state(Circuit(n, circuit.gates))


class OneStep:
    def lowering(self, program, observable=None, shots=None):
        lowering = Lowering(program)
        lowering.groups = {
            k: [[term for group in groups for term in group]]
            for k, groups in lowering.groups.items()
        }
        return lowering


class SingleTrotterStep(OneStep, TensorEvolver):
    pass


class SampledSingleTrotterStep(OneStep, Sampler):
    pass


class ClaimsGradients(TensorEvolver):
    capabilities = Capabilities(gradients=True)


class WrongGradients(ClaimsGradients):
    def vjp(self, programs, observables, cotangents, *, precision):
        return [np.zeros(program.parameters.shape) for program in programs]


class ClaimsPulses(TensorEvolver):
    capabilities = Capabilities(steps=frozenset({"evolve", "gate", "pulse"}))


class FewerShots(Sampler):
    def sample(self, circuit, shots, seed):
        return np.tile(super().sample(circuit, shots // 8, seed), (8, 1))


class IgnoresSeeds(Sampler):
    def sample(self, circuit, shots, seed):
        return super().sample(circuit, shots, 0)


class NoisyAndReversed(ReversedTime):
    capabilities = Capabilities(noisy=True)


@pytest.mark.parametrize("case", golden("correlators")["cases"])
def test_the_reference_matches_golden(case):
    (program,) = graph_programs([golden_graph(case)], case["angles"], case["hamiltonian"])
    np.testing.assert_allclose(expected(program, Correlators()), case["correlators"], atol=1e-10)


@pytest.mark.parametrize("backend", [TensorEvolver, Sampler])
def test_a_state_or_samples_are_enough(backend):
    assert backend.capabilities.exact == (backend is TensorEvolver)
    assert_conforms(backend())


@pytest.mark.parametrize(
    ("backend", "check"),
    [
        (ReversedQubits, "isolated-nodes"),
        (ReversedQubits, "relabelling"),
        (ReversedTime, "one-edge"),
        (DroppedIdleQubit, "idle-qubits"),
        (ShortState, "idle-qubits"),
        (SingleTrotterStep, "overlapping-edges"),
        (SingleTrotterStep, "relabelling"),
        (SampledSingleTrotterStep, "overlapping-edges"),
        (ClaimsGradients, "graph-gradients"),
        (WrongGradients, "gate-gradients"),
        (ClaimsPulses, "pulses"),
        (FewerShots, "shots"),
        (IgnoresSeeds, "seeds"),
        (NoisyAndReversed, "noise"),
    ],
)
def test_broken_backends_are_caught(backend, check):
    with pytest.raises(AssertionError, match=f"does not conform.\n{check}: "):
        assert_conforms(backend(), [check])


def test_refusing_everything_is_not_conforming():
    backend = TensorEvolver()
    backend.capabilities = Capabilities(steps=frozenset())
    assert check_backend(backend)[-1].status == "failed"


def test_a_paid_backend_is_never_run():
    backend = Sampler()
    backend.capabilities, backend.sample = replace(backend.capabilities, paid=True), pytest.fail
    with pytest.raises(CapabilityError, match="never spends"):
        check_backend(backend)


def test_a_device_sees_the_whole_job_at_once_and_may_lose_shots():
    calls = []

    class Device(Sampler):
        def sample_batch(self, circuits, shots, seed):
            calls.append((len(circuits), shots, seed))
            return super().sample_batch(circuits, shots - 3, seed)

    programs = graph_programs([random_graph(3), random_graph(4)], [[0.1, 0.2, 0.3]] * 2)
    results = execute(programs, Correlators(), backend=Device(), shots=10, seed=7)
    assert calls == [(2 * (9 + 15), 10, 7)]
    assert [result.details["missing_shots"] for result in results] == [2 * 9 * 3, 2 * 15 * 3]


def test_samples_of_the_wrong_width_are_an_error():
    backend = Sampler()
    backend.sample = lambda circuit, shots, seed: np.zeros((shots, 2))
    with pytest.raises(PluginError, match="idle qubits included"):
        correlations(random_graph(3), [0.3], backend=backend, shots=5)


def test_the_command_passes_numpy():
    result = qgt_json("check-backend", "numpy")
    assert result["conforms"]
    assert {c["name"] for c in result["checks"] if c["status"] != "passed"} == {
        "single-precision",
        "noise",
    }


def test_the_command_fails_a_broken_backend():
    registry.register("backend", "broken", ReversedTime)
    try:
        result = qgt("check-backend", "broken", "--only", "one-edge")
    finally:
        registry.unregister("backend", "broken")
    assert result.exit_code == 1
    assert "broken does not conform" in result.stdout
    assert "The checks: product-state" in qgt_error("check-backend", "numpy", "--only", "nothing")
