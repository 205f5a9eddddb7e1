"""Ways in which money or paid results could be lost."""

import itertools
import json

import numpy as np
import pytest
from backends.braket.atom_cases import ANGLES, PAIR, assert_within_sampling_error, chain, measure
from backends.braket.fake_aws import AQUILA, IONQ, QPU, atom_probabilities

from qgt_braket import BudgetError, DeviceError, Layout, Rydberg
from qgt_core import (
    CapabilityError,
    Correlators,
    Graph,
    correlations,
    estimate_correlations,
    execute,
    graph_programs,
    measure_correlations,
)
from support import qgt_error

JOB = 7.8  # USD for one state on Aquila: six tasks of 100 shots.
K6 = Graph.from_edges(6, itertools.combinations(range(6), 2), name="K6")


def test_a_gate_limit_stops_the_whole_job_before_its_first_task(aws, device):
    with pytest.raises(CapabilityError, match=r"graph K6 .* gates, and the limit is 2,000"):
        correlations(
            [chain(3), K6], [0.3, 2.0, 0.2], "xy", backend=device(IONQ, budget=1e4), shots=1000
        )
    assert not aws.calls["CreateQuantumTask"]


def test_a_limit_that_qgt_does_not_know_of_costs_nothing(aws, device):
    aws.most_gates = 200
    with pytest.raises(DeviceError, match="ValidationException"):
        correlations([PAIR, K6], ANGLES, "xy", backend=device(IONQ, budget=1e4), shots=100)
    assert not aws.tasks
    with pytest.raises(BudgetError, match=r"USD 0\.00 spent"):
        measure(device())


@pytest.mark.parametrize("why", ["Validation", "DeviceRetired", "DeviceOffline", "AccessDenied"])
def test_a_refused_submission_is_released(aws, device, why):
    aws.errors["CreateQuantumTask"] = [None, None, f"{why}Exception"]
    with pytest.raises(DeviceError, match=why):
        measure(device(budget=JOB))
    with pytest.raises(BudgetError, match=r"4 new tasks.*USD 2\.60 spent"):
        measure(device())
    measure(device(budget=JOB))
    assert len(aws.tasks) == 6


def test_a_submission_that_may_have_arrived_stays_booked(aws, device):
    aws.errors["CreateQuantumTask"] = ["InternalServiceException", "AccessDeniedException"]
    for _ in range(2):
        with pytest.raises(DeviceError):
            measure(device(budget=JOB))
        with pytest.raises(BudgetError, match=r"USD 1\.30 spent"):
            measure(device())


def test_a_retired_device_gets_no_quote_but_gives_its_paid_results(aws, device):
    first, aws.status = measure(device(budget=JOB)), "RETIRED"
    with pytest.raises(DeviceError, match=r"^Aquila is retired"):
        measure(device(budget=100), seed=1)
    assert "is retired" in qgt_error("braket", "preview", "0-1", "-O", "device=aquila")
    np.testing.assert_array_equal(measure(device()).values, first.values)
    aws.status = "OFFLINE"
    with pytest.raises(BudgetError, match=r"Aquila \(offline\)"):
        measure(device(), seed=1)


def submit_and_leave(aws, backend):
    aws.errors["GetQuantumTask"] = ["InternalServiceException"]
    with pytest.raises(DeviceError):
        measure(backend)
    aws.forgotten = set(range(6))


def test_results_of_forgotten_tasks_come_from_where_they_were_put(aws, device):
    submit_and_leave(aws, device(budget=JOB, s3="s3://amazon-braket-old/place"))
    result = measure(device(s3="s3://amazon-braket-new"))
    assert (len(aws.tasks), result.details["dropped_shots"]) == (6, 0)


def test_a_ledger_without_places_looks_in_the_present_one(aws, device, tmp_path):
    submit_and_leave(aws, device(budget=JOB))
    for path in (tmp_path / "ledger").glob("*.json"):
        entry = json.loads(path.read_text())
        del entry["folder"]
        path.write_text(json.dumps(entry))
    measure(device())
    assert len(aws.tasks) == 6


def test_a_lost_result_can_be_restored_or_paid_for_again(aws, device):
    submit_and_leave(aws, device(budget=JOB))
    for aws.deleted in ({1, 4}, {4}):
        with pytest.raises(
            DeviceError, match=f"^{len(aws.deleted)} of 6 .*not in S3.*retry_failed"
        ):
            measure(device(budget=100))
    measure(device(budget=JOB + 1.3, retry_failed=True))
    assert len(aws.tasks) == 7


def test_short_ramps_are_made_up_for(device):
    """A lone atom turned by pi / 2 is excited half of the time. 50 ns ramps lose 2% of the turn."""
    (program,) = graph_programs([Graph.from_edges(1, [])], [np.pi / 4, 0.2, 0], "rydberg")

    def excited(backend):
        schedule = backend.experiments(program)[0].schedules[0]
        return atom_probabilities(json.loads(schedule.native().to_ir().json()))[0][1]

    assert excited(device()) == pytest.approx(0.5, abs=2e-4)
    assert excited(device("local", "braket-ahs")) == pytest.approx(0.5 - 0.0157, abs=2e-4)


def test_a_tall_register_asks_for_experimental_capabilities(aws, device):
    aws.devices[AQUILA]["paradigm"]["lattice"]["area"]["height"] = 128e-6
    for height in (76, 100):
        program = Rydberg(Layout(Graph.from_edges(2, []), [[0, 0], [0, height]])).layered(ANGLES)
        execute([program], Correlators(), backend=device(budget=100), shots=10)
        assert ("experimentalCapabilities" in aws.tasks[-1]) == (height > 76)


def test_local_detuning_has_its_own_limit_of_atoms(aws, device):
    aws.devices[AQUILA]["paradigm"]["rydberg"]["rydbergLocal"]["numberLocalDetuningSitesMax"] = 1
    with pytest.raises(CapabilityError, match="shifts 2 atoms by local detuning"):
        measure(device(budget=100, approximate="local"), chain(3), hamiltonian="ising")


def test_a_small_device_serves_a_large_graph_for_one_quote(aws, device):
    with pytest.raises(BudgetError, match=r"42 new tasks, 42,000 shots, USD 73\.50"):
        measure(device(QPU), chain(9), hamiltonian="ising", shots=1000)
    (result,) = measure_correlations([chain(9)], ANGLES, backend=device(QPU, budget=75), shots=1000)
    assert result.method == "light cones, sampled circuits"
    assert_within_sampling_error(result, correlations(chain(9), ANGLES, backend="numpy"))


@pytest.mark.parametrize(
    ("arn", "hamiltonian", "shots"), [(AQUILA, "rydberg", 1500), (IONQ, "ising", 6000)]
)
def test_the_offline_estimate_is_the_quote(aws, device, arn, hamiltonian, shots):
    job = [chain(n) for n in (2, 5, 6, 6, 6)], [ANGLES, [0.3, 0.4, 0.5]], hamiltonian
    total = estimate_correlations(*job, backend=device(arn), shots=shots).total
    assert not aws.calls
    with pytest.raises(BudgetError) as refusal:
        correlations(*job, backend=device(arn), shots=shots)
    quote = f"{total.tasks:,} new tasks, {total.shots:,} shots, USD {total.usd:,.2f}."
    assert quote in str(refusal.value)
