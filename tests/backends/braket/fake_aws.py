"""Braket, S3 and STS, answered where botocore would send a request. No socket is ever opened.

Tasks live in files, so they outlast a killed client. Run as a script, it is the ``qgt`` command
against this service, killed at a chosen request.
"""

import io
import json
import os
import re
import signal
import socket
import sys
import time
from collections import Counter
from functools import cache, reduce
from pathlib import Path
from urllib.parse import unquote, urlparse

import botocore.handlers
import numpy as np
import pytest
from botocore.awsrequest import AWSResponse
from botocore.loaders import JSONFileLoader
from braket.device_schema.quera import quera_ahs_paradigm_properties_v1 as quera
from braket.devices import LocalSimulator
from braket.ir.openqasm import Program
from urllib3 import HTTPResponse

AQUILA = "arn:aws:braket:us-east-1::device/qpu/quera/Aquila"
QPU = "arn:aws:braket:eu-north-1::device/qpu/iqm/Garnet"
IONQ = "arn:aws:braket:us-east-1::device/qpu/ionq/Forte-Enterprise-1"
SV1 = "arn:aws:braket:::device/quantum-simulator/amazon/sv1"
QASM, AHS = "braket.ir.openqasm.program", "braket.ir.ahs.program"
RAMPS = {5e-8: 0.92, 7.5e-8: 0.97, 1e-7: 1.0}
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_MAX_ATTEMPTS": "1",  # So that every retry seen here is qgt's or the SDK's.
}


# Every new session would parse the services' descriptions again, which is most of a test's time.
_load_once = cache(JSONFileLoader().load_file)


def _schema(name, **fields):
    return {"braketSchemaHeader": {"name": f"braket.{name}", "version": "1"}, **fields}


def _device(kind, action, paradigm, shots, price, unit="shot"):
    service = {"executionWindows": [], "shotsRange": shots}
    return _schema(
        f"device_schema.{kind}_device_capabilities",
        service=service | {"deviceCost": {"price": price, "unit": unit}},
        action={action["actionType"]: action | {"version": ["1"]}},
        deviceParameters={},
        paradigm=paradigm,
    )


def _devices():
    def zeros(model):
        return dict.fromkeys(model.__fields__, 0)

    drive = {
        "rabiFrequencyRange": [0, 15.8e6],
        "rabiFrequencyResolution": 400,
        "rabiFrequencySlewRateMax": 4e14,
        "detuningRange": [-125e6, 125e6],
        "detuningResolution": 0.2,
        "detuningSlewRateMax": 6e15,
        "phaseRange": [-99, 99],
        "phaseResolution": 5e-7,
        "timeResolution": 1e-9,
        "timeDeltaMin": 5e-8,
        "timeMin": 0,
        "timeMax": 4e-6,
    }
    local = zeros(quera.RydbergLocal) | {
        "detuningRange": [-125e6, 0],
        "detuningSlewRateMax": 1.2566e15,
        "siteCoefficientRange": [0, 1],
        "spacingRadialMin": 5e-6,
        "numberLocalDetuningSitesMax": 200,
    }
    geometry = {
        "spacingRadialMin": 4e-6,
        "spacingVerticalMin": 4e-6,
        "positionResolution": 1e-8,
        "numberSitesMax": 256,
    }
    ramps = [{"rampTime": time, "rabiCorrection": share} for time, share in RAMPS.items()]
    noise = zeros(quera.PerformanceRydbergGlobal) | {"rabiAmplitudeRampCorrection": ramps}
    atoms = {
        "qubitCount": 256,
        "lattice": {"area": {"width": 75e-6, "height": 76e-6}, "geometry": geometry},
        "rydberg": {"c6Coefficient": 5.42e-24, "rydbergGlobal": drive, "rydbergLocal": local},
        "performance": {
            "lattice": zeros(quera.PerformanceLattice),
            "rydberg": {"rydbergGlobal": noise},
        },
    }
    gates = {"actionType": QASM, "supportedOperations": ["rx", "ry", "rz", "h", "cnot"]}
    ions = gates | {"supportedOperations": [*gates["supportedOperations"], "xx", "yy", "zz"]}
    connectivity = {"fullyConnected": True, "connectivityGraph": {}}
    chip = {"qubitCount": 5, "nativeGateSet": [], "connectivity": connectivity}
    return {
        AQUILA: _device("quera.quera", {"actionType": AHS}, atoms, [1, 1000], 0.01),
        QPU: _device("iqm.iqm", gates, chip, [10, 20000], 0.00145),
        IONQ: _device("ionq.ionq", ions, chip | {"qubitCount": 36}, [100, 5000], 0.08),
        SV1: _device(
            "simulators.gate_model_simulator", gates, {"qubitCount": 34}, [0, 9999], 0.075, "minute"
        ),
    }


def atom_probabilities(action, steps=20):
    """Integrate a submitted program as AWS's guide defines it: e^(i phi) |g><r| + h.c., in SI.

    A short ramp is weakened evenly by the share that Aquila reports.
    """
    sites = np.array(action["setup"]["ahs_register"]["sites"], dtype=float)
    n, (drive,) = len(sites), action["hamiltonian"]["drivingFields"]
    excited = (np.arange(2**n)[:, None] >> np.arange(n)[::-1]) & 1
    apart = np.linalg.norm(sites[:, None] - sites, axis=2) + np.diag([np.inf] * n)
    energy = np.einsum("si,ij,sj->s", excited, 5.42e-24 / apart**6, excited) / 2
    lower = sum(
        reduce(np.kron, [np.eye(2, k=int(q == atom)) for q in range(n)]) for atom in range(n)
    )

    def series(field):
        return [np.array(field["time_series"][key], dtype=float) for key in ("times", "values")]

    shifts = [(series(drive["detuning"]), excited.sum(axis=1))]
    for field in (local["magnitude"] for local in action["hamiltonian"]["localDetuning"]):
        shifts.append((series(field), excited @ np.array(field["pattern"], dtype=float)))
    (times, phases), rabi, state = (
        series(drive["phase"]),
        series(drive["amplitude"]),
        np.eye(2**n)[0],
    )
    for start, span, phase in zip(times, np.diff(times), phases, strict=False):
        flat = np.isclose(*np.interp([start, start + span], *rabi))
        share = 1.0 if flat else np.interp(span, [*RAMPS], [*RAMPS.values()])
        for now in start + span * (np.arange(steps) + 0.5) / steps:
            coupling = share * np.interp(now, *rabi) / 2 * np.exp(1j * phase) * lower
            diagonal = energy - sum(np.interp(now, *field) * count for field, count in shifts)
            levels, basis = np.linalg.eigh(coupling + coupling.conj().T + np.diag(diagonal))
            state = basis @ (np.exp(-1j * levels * span / steps) * (basis.conj().T @ state))
    return np.abs(state) ** 2, excited


class Refusal(Exception):
    """An error code that the service answers with."""


class FakeAws:
    """``errors[operation]`` lists error codes to answer first, or None to answer as usual.

    ``failing``, ``forgotten`` and ``deleted`` hold the numbers of tasks that fail, that Braket no
    longer knows, and whose results are not in S3.
    """

    def __init__(self, folder, patch):
        self.folder, self.devices, self.calls = Path(folder), _devices(), Counter()
        self.errors, self.failing, self.kill_at = {}, {}, None
        self.forgotten, self.deleted, self.status, self.most_gates = set(), set(), "ONLINE", 2000
        self.spoil = lambda result, number: None
        self.folder.mkdir(exist_ok=True)

        def blocked(*args, **_):
            raise AssertionError(f"a test tried to open a connection: {args}")

        for name in [name for name in os.environ if name.startswith(("AWS_", "AMZN_", "BRAKET_"))]:
            patch.delenv(name)
        for name, value in CREDENTIALS.items():
            patch.setenv(name, value)
        patch.setattr(socket.socket, "connect", blocked)
        patch.setattr(socket, "getaddrinfo", blocked)
        patch.setattr(JSONFileLoader, "load_file", staticmethod(_load_once))
        patch.setattr(time, "sleep", lambda seconds: None)
        handlers = [*botocore.handlers.BUILTIN_HANDLERS, ("before-send", self.answer)]
        patch.setattr(botocore.handlers, "BUILTIN_HANDLERS", handlers)

    @property
    def tasks(self):
        """The request behind every task that would be billed."""
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("*.json"))]

    def answer(self, request, event_name, **_):
        operation, status, headers = event_name.rsplit(".", 1)[1], 200, {}
        self.calls[operation] += 1
        try:
            if self.errors.get(operation) and (code := self.errors[operation].pop(0)):
                raise Refusal(code)
            url = urlparse(request.url)
            host = url.hostname.split(".")[0] if operation == "GetObject" else ""
            body = getattr(self, operation)(host + unquote(url.path), request.body)
        except Refusal as refusal:
            status = 500 if str(refusal) == "InternalServiceException" else 400
            headers["x-amzn-errortype"], body = str(refusal), {"message": "refused by the test"}
            if operation == "GetObject":
                body = f"<Error><Code>{refusal}</Code></Error>"
        if self.kill_at == (operation, self.calls[operation]):
            os.kill(os.getpid(), signal.SIGKILL)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        raw = HTTPResponse(io.BytesIO(data), preload_content=False)
        return AWSResponse(request.url, status, headers, raw)

    def GetCallerIdentity(self, path, body):
        account = "<GetCallerIdentityResult><Account>1</Account></GetCallerIdentityResult>"
        return f"<GetCallerIdentityResponse>{account}</GetCallerIdentityResponse>"

    def CreateBucket(self, path, body):
        return ""

    def GetDevice(self, path, body):
        arn = path.removeprefix("/device/")
        return {
            "deviceName": arn.rsplit("/", 1)[1],
            "deviceType": "QPU" if "qpu" in arn else "SIMULATOR",
            "deviceStatus": self.status,
            "deviceCapabilities": json.dumps(self.devices[arn]),
        }

    def CreateQuantumTask(self, path, body):
        source = json.loads(json.loads(body)["action"]).get("source", "")
        gates = len(re.findall(r"^(?!qubit|bit|b\[)\w+.* q\[", source, re.MULTILINE))
        if json.loads(body)["deviceArn"] == IONQ and gates > self.most_gates:
            raise Refusal("ValidationException")
        tokens, token = (
            [task["clientToken"] for task in self.tasks],
            json.loads(body)["clientToken"],
        )
        number = tokens.index(token) if token in tokens else len(tokens)
        (self.folder / f"{number:05}.json").write_bytes(body)
        return {"quantumTaskArn": f"arn:aws:braket:us-east-1:1:quantum-task/{number}"}

    def GetQuantumTask(self, path, body):
        number = int(path.rsplit("/", 1)[1])
        self.calls[number] += 1
        if number in self.forgotten:
            raise Refusal("ResourceNotFoundException")
        task = self.tasks[number]
        return {
            "quantumTaskArn": path.removeprefix("/quantum-task/"),
            "status": self.failing.get(number, "COMPLETED") if self.calls[number] > 1 else "QUEUED",
            "outputS3Bucket": task["outputS3Bucket"],
            "outputS3Directory": f"{task['outputS3KeyPrefix']}/{number}",
            "actionMetadata": {"actionType": AHS},
        } | ({"failureReason": "the laser broke"} if self.failing.get(number) == "FAILED" else {})

    def GetObject(self, path, body):
        number = int(path.split("/")[-2])
        task = self.tasks[number]
        place = f"{task['outputS3Bucket']}/{task['outputS3KeyPrefix']}/{number}/results.json"
        if path != place or number in self.deleted:
            raise Refusal("NoSuchKey")
        action, shots = json.loads(task["action"]), task["shots"]
        if task["deviceArn"] == AQUILA:
            weights, outcomes = atom_probabilities(action)
        else:
            source = action["source"].split("\n")
            gates = "\n".join(line for line in source if "measure" not in line)
            exact = Program(source=f"{gates}\n#pragma braket result probability all")
            (weights,) = LocalSimulator().run(exact, shots=0).result().values
            n = len(weights).bit_length() - 1
            outcomes = (np.arange(2**n)[:, None] >> np.arange(n)[::-1]) & 1
        bits = np.random.default_rng(number).choice(outcomes, shots, p=weights / weights.sum())
        if task["deviceArn"] == AQUILA:
            measurements = [
                {
                    "shotMetadata": {"shotStatus": "Success"},
                    "shotResult": {"preSequence": [1] * len(shot), "postSequence": shot},
                }
                for shot in (1 - bits).tolist()
            ]
            result = _schema("task_result.analog_hamiltonian_simulation_task_result")
        else:
            order = np.roll(np.arange(n), 1)  # A device need not report its qubits in order.
            measurements = bits[:, order].tolist()
            result = _schema("task_result.gate_model_task_result", measuredQubits=order.tolist())
            usage = {"executionDuration": 120_000} if task["deviceArn"] == SV1 else None
            result["additionalMetadata"] = {"action": action, "simulatorMetadata": usage}
        result["taskMetadata"] = {"id": str(number), "shots": shots, "deviceId": task["deviceArn"]}
        result["measurements"] = measurements
        self.spoil(result, number)
        return result


if __name__ == "__main__":
    from qgt_core.cli import main

    folder, operation, count, *arguments = sys.argv[1:]
    FakeAws(folder, pytest.MonkeyPatch()).kill_at = (operation, int(count))
    main(arguments)
