import copy
import json
import pickle
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from backends.braket import fake_aws
from backends.braket.atom_cases import (
    ANGLES,
    PAIR,
    PATH_AND_ONE,
    assert_within_sampling_error,
    chain,
    measure,
    symmetric,
)
from backends.braket.fake_aws import AQUILA, QPU, SV1

from qgt_braket import BudgetError, DeviceError
from qgt_braket.atoms.limits import Limits
from qgt_core import (
    CapabilityError,
    Correlators,
    Gate,
    InputError,
    Probabilities,
    Program,
    QgtWarning,
    correlations,
    execute,
    gradients,
    graph_programs,
)
from support import qgt, qgt_error

JOB = 7.8  # USD for one state: six tasks of 100 shots, each 0.30 + 100 x 0.01.


@pytest.mark.parametrize("budget", [None, 0, 7.79])
def test_nothing_is_submitted_without_a_budget_that_covers_it(aws, device, budget):
    with pytest.raises(BudgetError, match=r"6 new tasks, 600 shots, USD 7\.80.*budget=7\.80"):
        measure(device(budget=budget))
    assert set(aws.calls) == {"GetDevice"}


def test_submission_with_the_documented_phase_sign(aws, device, capsys):
    backend = device(budget=200, s3="s3://amazon-braket-mine/qgt/")
    result = measure(backend, PATH_AND_ONE, shots=2500)
    assert_within_sampling_error(result, symmetric(PATH_AND_ONE, ANGLES), 0.005)
    assert "18 new tasks, 15,000 shots, USD 155.40" in capsys.readouterr().err
    assert [task["shots"] for task in aws.tasks] == [834, 833, 833] * 6
    assert {(t["outputS3Bucket"], t["outputS3KeyPrefix"]) for t in aws.tasks} == {
        ("amazon-braket-mine", "qgt")
    }
    assert not aws.calls["CreateBucket"]
    assert backend.limits == Limits()


def test_the_other_phase_sign_flips_what_is_odd_in_x(device):
    result = measure(device(budget=100, phase_sign=1), chain(3), shots=1000)
    flip = np.diag([-1, 1, 1])
    assert_within_sampling_error(result, flip @ symmetric(chain(3), ANGLES) @ flip, 0.005)
    assert np.abs(result.values - symmetric(chain(3), ANGLES)).max() > 0.4


@pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")
@pytest.mark.parametrize("local", [[-125e6, 0], [0, 125e6], None])
def test_the_ising_approximation_uses_what_the_device_offers(aws, device, local):
    offered = aws.devices[AQUILA]["paradigm"]["rydberg"]
    offered["rydbergLocal"] = local and offered["rydbergLocal"] | {"detuningRange": local}
    result = measure(device(budget=100, approximate=True), chain(3), ANGLES, "ising", 1000)
    assert result.details["scheme"] == ("local" if local else "echo")
    assert result.details["pulse_error"] < (0.04 if local else 0.2)
    exact = symmetric(chain(3), ANGLES, "ising")
    assert_within_sampling_error(result, exact, result.details["pulse_error"])
    assert ("experimentalCapabilities" in aws.tasks[0]) == bool(local)


def test_the_devices_own_limits_are_checked_before_paying(aws, device):
    aws.devices[AQUILA]["paradigm"]["rydberg"]["rydbergGlobal"]["timeMax"] = 1e-6
    with pytest.raises(CapabilityError, match="the limit is 1 us"):
        measure(device(budget=100))
    assert not aws.tasks


def test_the_budget_holds_across_calls_and_restarts(aws, device):
    backend = device(budget=2 * JOB)
    first = measure(backend, seed=1)
    measure(backend, seed=2)
    for same_ledger in (backend, device(budget=2 * JOB)):
        with pytest.raises(BudgetError, match=r"USD 15\.60 spent.*budget=23\.40"):
            measure(same_ledger, seed=3)
    downloads = aws.calls["GetObject"]
    np.testing.assert_array_equal(measure(device(), seed=1).values, first.values)
    assert (len(aws.tasks), aws.calls["GetObject"]) == (12, downloads)


@pytest.mark.parametrize(
    ("operation", "count", "created"), [("CreateQuantumTask", 3, 3), ("GetQuantumTask", 8, 6)]
)
def test_a_killed_run_resumes_without_paying_twice(aws, tmp_path, operation, count, created):
    pytest.importorskip("qgt_data")
    (tmp_path / "pair.g6").write_text("A_\n")
    command = [
        *("correlate", tmp_path / "pair.g6", "--angles", "0.55,0.6,0.3", "--shots", 100),
        *("--hamiltonian", "rydberg", "--backend", "braket-ahs", "--out", tmp_path / "c.npz"),
        *("-O", "device=aquila", "-O", f"budget={JOB}", "-O", f"ledger={tmp_path / 'ledger'}"),
    ]
    script = [sys.executable, fake_aws.__file__, aws.folder, operation, count, *command]
    assert subprocess.run(list(map(str, script))).returncode == -signal.SIGKILL
    entries = [json.loads(path.read_text()) for path in (tmp_path / "ledger").glob("*.json")]
    assert {entry["token"] for entry in entries} == {task["clientToken"] for task in aws.tasks}
    assert len(aws.tasks) == created
    # The first kill comes after AWS has made a task and before its ARN is known.
    assert sum(entry["arn"] is None for entry in entries) == (operation == "CreateQuantumTask")
    assert qgt(*command).exit_code == 0
    assert len(aws.tasks) == 6
    assert "nothing was submitted" in qgt_error(*command, "--overwrite", "--seed", 1)


@pytest.mark.parametrize(("status", "why"), [("FAILED", "laser broke"), ("CANCELLED", "cancelled")])
def test_a_failed_task_is_an_error_until_a_retry_is_asked_for(aws, device, status, why):
    aws.failing[2] = status
    for _ in range(2):
        with pytest.raises(DeviceError, match=f"1 of 6 tasks.*task/2 .*{why}.*retry_failed=true"):
            measure(device(budget=100))
    assert (len(aws.tasks), aws.calls["GetObject"]) == (6, 5)
    with pytest.raises(BudgetError, match="1 new tasks"):
        measure(device(budget=JOB, retry_failed=True))
    result = measure(device(budget=JOB + 1.3, retry_failed=True))
    assert_within_sampling_error(result, symmetric(PAIR, ANGLES), 0.05)
    assert (len(aws.tasks), aws.calls["GetObject"]) == (7, 6)


def test_gtqc_is_priced_whole_and_resumes_on_one_budget(aws, tmp_path):
    pytest.importorskip("qgt_gtqc")
    train = [
        *("gtqc", "train", "tiny", "--max-nodes", 3, "--limit", 4, "--validation", 0, "--test", 0),
        *("--heads", 1, "--epochs", 2, "--hamiltonian", "rydberg", "--shots", 100),
        *("--backend", "braket-ahs", "-O", "device=aquila", "-O", f"ledger={tmp_path / 'ledger'}"),
        *("--out", tmp_path / "run"),
    ]
    tasks, budget = re.search(r"(\d+) new tasks.*(budget=[\d.]+)", qgt_error(*train)).groups()
    aws.errors["GetQuantumTask"] = ["InternalServiceException"]
    assert "run the same job again" in qgt_error(*train, "-O", budget)
    assert qgt(*train, "-O", budget).exit_code == 0
    assert len(aws.tasks) == int(tasks) > 6
    assert "budget" not in (tmp_path / "run/run.json").read_text().replace(str(tmp_path), "")


@pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")
def test_a_gradient_is_priced_whole(aws, device):
    """Six shifts each of theta_0 and t, and the state itself, along six axes."""
    job = graph_programs([PAIR], [0.55, 0.25, 0.3], "rydberg"), Correlators()
    with pytest.raises(BudgetError, match="78 new tasks"):
        gradients(*job, [np.ones((2, 2, 3, 3))], backend=device(budget=JOB), shots=1000, seed=0)
    assert not aws.tasks


def test_a_task_keeps_its_identity_whatever_the_type_of_its_numbers(aws, device):
    measure(device(budget=JOB), shots=np.int64(100), seed=np.int64(0))
    measure(device(), shots=100, seed=0)
    assert len(aws.tasks) == 6


def test_task_price_cannot_hide_the_fee_for_a_task(device):
    with pytest.raises(BudgetError, match=r"USD 7\.80"):
        measure(device(budget=6, task_price=0))


def test_two_runs_cannot_both_spend_one_budget(aws, device):
    def spend(seed):
        with suppress(BudgetError):
            return device(budget=JOB).sample(schedules, 100, seed)

    schedules = device().experiments(graph_programs([PAIR], ANGLES, "rydberg")[0])[0].schedules
    with ThreadPoolExecutor(2) as pool:  # Each has its own handle on the ledger's lock.
        outcomes = list(pool.map(spend, (1, 2)))
    assert outcomes.count(None) == 1
    assert len(aws.tasks) == 6


def test_throttling_is_waited_out(aws, device):
    operations = ("GetDevice", "CreateQuantumTask", "GetQuantumTask")
    aws.errors = {operation: ["ThrottlingException"] * 5 for operation in operations}
    measure(device(budget=JOB))
    assert not any(aws.errors.values())
    assert len(aws.tasks) == 6


@pytest.mark.parametrize(
    ("operation", "errors"),
    [
        ("CreateQuantumTask", ["ThrottlingException"] * 8),
        ("CreateQuantumTask", ["AccessDeniedException"]),
        ("GetQuantumTask", ["InternalServiceException"]),
    ],
)
def test_a_refused_request_is_one_message_and_the_job_can_go_on(aws, device, operation, errors):
    aws.errors[operation], backend = list(errors), device(budget=JOB)
    with pytest.raises(DeviceError, match=f"{errors[0]}.*run the same job again"):
        measure(backend)
    measure(backend)
    assert len(aws.tasks) == 6


def test_defective_shots_are_dropped_and_counted(aws, device):
    def spoil(result, number):
        shots = result["measurements"]
        for shot in shots[:300]:  # An empty site in mid-register, which would read as excited.
            shot["shotResult"]["preSequence"][1] = shot["shotResult"]["postSequence"][1] = 0
        shots[300]["shotMetadata"]["shotStatus"] = "Partial Success"
        shots[301] = {"shotMetadata": {"shotStatus": "Failure"}, "shotResult": {}}
        shots[302]["shotResult"]["postSequence"] = None
        del shots[900:]

    aws.spoil = spoil
    with pytest.warns(QgtWarning, match="Dropped 2,418 of 6,000 shots"):
        result = measure(device(budget=100), chain(3), shots=1000)
    assert result.details["dropped_shots"] == 6 * 403
    assert_within_sampling_error(result, symmetric(chain(3), ANGLES), 0.005)
    assert result.errors.max() > 1.1 / np.sqrt(1000)


def test_a_task_without_a_sound_shot_is_a_failure(aws, device):
    aws.spoil = lambda result, number: number == 4 and result.pop("measurements")
    with pytest.raises(DeviceError, match=r"task/4 \(every shot was defective"):
        measure(device(budget=JOB))


def test_an_unreadable_result_is_one_message(aws, device):
    aws.spoil = lambda result, number: result.pop("taskMetadata")
    with pytest.raises(DeviceError, match=r"cannot read the result of .*task/0"):
        measure(device(budget=JOB))


def test_a_damaged_ledger_stops_spending_and_lost_shots_are_fetched_again(aws, device, tmp_path):
    first = measure(device(budget=100))
    next((tmp_path / "ledger").glob("*.npz")).write_bytes(b"")
    np.testing.assert_array_equal(measure(device()).values, first.values)
    next((tmp_path / "ledger").glob("*.json")).write_text("{")
    with pytest.raises(InputError, match="is damaged"):
        measure(device(budget=100))
    assert len(aws.tasks) == 6


def test_a_budget_is_not_copied_to_other_machines(device):
    backend = device(budget=1)
    assert copy.deepcopy(backend).remote is backend.remote
    with pytest.raises(CapabilityError, match="Leave out --scheduler"):
        pickle.dumps(backend)


def test_gates_on_a_device_with_few_gates_and_partial_results(aws, device):
    aws.spoil = lambda result, number: result.update(measurements=result["measurements"][:-10])
    with pytest.raises(BudgetError, match=r"15 new tasks, 30,000 shots, USD 48\.00"):
        measure(device(QPU), PATH_AND_ONE, hamiltonian="ising", shots=2000)
    with pytest.warns(QgtWarning, match="150 fewer shots"):
        result = measure(device(QPU, budget=48), PATH_AND_ONE, hamiltonian="ising", shots=2000)
    assert_within_sampling_error(result, correlations(PATH_AND_ONE, ANGLES, backend="numpy"))
    assert result.details["missing_shots"] == 150


def test_what_a_gate_device_cannot_do_is_refused_before_paying(aws, device):
    backend = device(QPU, budget=100)
    with pytest.raises(CapabilityError, match="it has 5 qubits"):
        measure(backend, chain(6), hamiltonian="xy")
    with pytest.raises(CapabilityError, match="10 shots or more"):
        measure(backend, hamiltonian="ising", shots=5)
    aws.devices[QPU]["action"][fake_aws.QASM]["supportedOperations"].remove("cnot")
    with pytest.raises(CapabilityError, match="offers no cnot"):
        measure(device(QPU, budget=100), hamiltonian="ising")
    with pytest.raises(InputError, match="Use the braket backend"):
        measure(device(QPU, "braket-ahs"))
    with pytest.raises(InputError, match="use the braket-ahs backend"):
        measure(device(AQUILA, "braket"), hamiltonian="ising")
    assert not aws.tasks


def test_a_device_that_bills_by_time_needs_an_allowance_and_books_its_minutes(device):
    def run(seed, **options):
        job = [Program(1, [Gate("x", (0,))])], Probabilities((0,))
        return execute(*job, backend=device(SV1, **options), shots=10, seed=seed)[0].values

    with pytest.raises(BudgetError, match=r"USD 0\.075 a minute.*task_price"):
        run(0, budget=100, task_price=0)
    np.testing.assert_array_equal(run(0, budget=0.1, task_price=0.01), [0, 1])
    with pytest.raises(BudgetError, match=r"USD 0\.15 spent"):
        run(1, budget=0.1, task_price=0.01)


def test_an_allowance_that_is_too_small_overruns_by_one_task_at_most(aws, device):
    def run(budget):
        return measure(device(SV1, budget=budget, task_price=0.01), hamiltonian="ising")

    with pytest.raises(BudgetError, match=r"USD 0\.30 spent. The rest were not submitted"):
        run(0.2)
    assert len(aws.tasks) == 2  # Each is billed two minutes, or USD 0.15.
    assert_within_sampling_error(run(2), correlations(PAIR, ANGLES, backend="numpy"), 0.05)
    assert len(aws.tasks) == 9
