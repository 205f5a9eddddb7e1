"""The requests that go to AWS. Repeating any of them is harmless."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from qgt_braket.aws.ledger import Entry
from qgt_core import Array, InputError, QgtError

LOST = "its result is not in S3"
_TRIES = 8


class DeviceError(QgtError):
    """AWS refused a request, or a task failed."""


class RequestError(DeviceError):
    """A request failed. ``refused`` says that AWS turned it down, so that it had no effect."""

    def __init__(self, message: str, code: str = "", refused: bool = False) -> None:
        super().__init__(message)
        self.code, self.refused = code, refused


@dataclass(frozen=True)
class Task:
    """A circuit or analog program of the SDK. ``read`` turns its result into (shots, n) bits.

    ``text`` identifies it in the ledger. It owes nothing to the SDK, so an upgrade pays nothing.
    ``size`` ranks tasks by how likely a device is to find them too large.
    """

    program: Any
    text: str
    read: Callable[[Any], Array]
    size: tuple[int, ...]
    experimental: bool = False


def _ask[Value](request: Callable[[], Value]) -> Value:
    """Make a request, waiting out throttling."""
    import backoff
    from botocore.exceptions import BotoCoreError, ClientError

    def final(error: Any) -> bool:
        return error.response["Error"].get("Code") not in ("ThrottlingException", "SlowDown")

    patient = backoff.on_exception(backoff.expo, ClientError, max_tries=_TRIES, giveup=final)
    try:
        return patient(request)()
    except (BotoCoreError, ClientError) as error:
        answer = getattr(error, "response", None) or {}
        about = answer.get("ResponseMetadata", {})
        raise RequestError(
            f"A request to AWS failed: {str(error).rstrip('.')}. Once that is put right, run the "
            "same job again: tasks that were already submitted are picked up, not paid for twice.",
            answer.get("Error", {}).get("Code", ""),
            400 <= about.get("HTTPStatusCode", 0) < 500 and not about.get("RetryAttempts"),
        ) from error


class Service:
    """One device on AWS, whose results go to the S3 folder ``s3`` or the SDK's default bucket."""

    def __init__(self, arn: str, session: Any, s3: str | None) -> None:
        import boto3
        from braket.aws import AwsDevice, AwsSession

        def connect() -> Any:
            region = AwsDevice.get_device_region(arn) or os.environ.get("AWS_REGION")
            region = region or boto3.Session().region_name or AwsDevice.REGIONS[0]
            return AwsDevice(arn, session or AwsSession(boto3.Session(region_name=region)))

        try:
            self.device = _ask(connect)
        except ValueError as error:
            raise InputError(f"Cannot use the device {arn}: {error}.") from None
        if self.device.properties is None:
            way_out = "It is retired" if self.device.status == "RETIRED" else "Upgrade the SDK"
            raise DeviceError(f"The SDK cannot read what {arn} offers. {way_out}.")
        self.session, self.s3 = self.device.aws_session, s3

    def folder(self) -> tuple[str, str]:
        """The bucket and prefix for new results."""
        bucket, _, prefix = (self.s3 or "").removeprefix("s3://").partition("/")
        return bucket or _ask(self.session.default_bucket), prefix.strip("/") or "tasks"

    def submit(self, entry: Entry, task: Task) -> str:
        """The ARN of the task with the entry's token, which is created unless it exists."""
        from braket.aws import AwsQuantumTask

        # The SDK builds the request, but would draw a new token for every try.
        with_token = SimpleNamespace(
            create_quantum_task=lambda **request: self.session.create_quantum_task(
                clientToken=entry.token, **request
            )
        )
        return _ask(
            lambda: AwsQuantumTask.create(
                with_token,
                entry.device,
                task.program,
                entry.folder,
                entry.shots,
                experimental_capabilities="ALL" if task.experimental else None,
            )
        ).id

    def outcome(self, entry: Entry) -> Any:
        """Wait for a task. The SDK's result, or a string that says why there is none."""
        from braket.aws import AwsQuantumTask

        task = AwsQuantumTask(entry.arn, self.session)
        pause = (self.device.properties.service.getTaskPollIntervalMillis or 1000) / 1000
        try:
            while (status := _ask(task.metadata))["status"] not in task.TERMINAL_STATES:
                time.sleep(pause)
        except RequestError as error:
            if error.code != "ResourceNotFoundException":
                raise
            # AWS forgets a task after 90 days, but its result stays in S3.
            bucket, prefix = entry.folder or self.folder()
            return self._result(entry, bucket, f"{prefix}/{task.id.rsplit('/', 1)[-1]}")
        if status["status"] != "COMPLETED":
            return status.get("failureReason") or status["status"].lower()
        return self._result(entry, status["outputS3Bucket"], status["outputS3Directory"])

    def _result(self, entry: Entry, bucket: str, directory: str) -> Any:
        from braket import tasks

        analog = "braket.ir.ahs.program" in self.device.properties.action
        kind: Any = tasks.GateModelQuantumTaskResult
        if analog:
            kind = tasks.AnalogHamiltonianSimulationQuantumTaskResult
        key = f"{directory}/results.json"
        try:
            return kind.from_string(_ask(lambda: self.session.retrieve_s3_object_body(bucket, key)))
        except RequestError as error:
            if error.code not in ("NoSuchKey", "NoSuchBucket"):
                raise
            return LOST
        except ValueError as error:
            raise DeviceError(
                f"The SDK cannot read the result of {entry.arn} ({error}). Upgrade the SDK and "
                "run the same job again, which pays nothing more for it."
            ) from error
