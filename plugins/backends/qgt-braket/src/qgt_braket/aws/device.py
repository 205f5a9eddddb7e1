"""Tasks on a paid Braket device: priced first, held to a budget, and never paid for twice."""

import hashlib
import math
import os
import pickle
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from qgt_braket.aws.ledger import Entry, Ledger, total
from qgt_core import Array, CapabilityError, InputError, Progress, QgtError
from qgt_core.runs.files import to_json

TASK_PRICE = 0.30
_TRIES = 8
_Value = TypeVar("_Value")


class BudgetError(QgtError):
    """The job was not submitted, because no budget covers it."""


class DeviceError(QgtError):
    """AWS refused a request, or a task failed."""


class _StaysHereError(CapabilityError, pickle.PicklingError):
    """Both a message for a user, and what code that tries to pickle expects."""


@dataclass(frozen=True)
class Job:
    """A circuit or analog program of the SDK. ``read`` turns its result into (shots, n) bits.

    ``text`` identifies it in the ledger. It owes nothing to the SDK, so an upgrade pays nothing.
    """

    program: Any
    text: str
    read: Callable[[Any], Array]
    experimental: bool = False


def split_shots(shots: int, most: int) -> list[int]:
    """The shots of each task: as few tasks as will do, of nearly equal size."""
    tasks = math.ceil(shots / most)
    return [shots // tasks + (k < shots % tasks) for k in range(tasks)]


def _dollars(name: str, value: Any) -> float | None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf
    ):
        raise InputError(f"{name} must be a number of US dollars, such as 25.5, not {value!r}.")
    return value


def _ask_aws(request: Callable[[], _Value]) -> _Value:
    """Make a request, waiting out throttling. Repeating any of ours is harmless."""
    import backoff
    from botocore.exceptions import BotoCoreError, ClientError

    def final(error: Any) -> bool:
        return error.response["Error"].get("Code") not in ("ThrottlingException", "SlowDown")

    patient = backoff.on_exception(backoff.expo, ClientError, max_tries=_TRIES, giveup=final)
    try:
        return patient(request)()
    except (BotoCoreError, ClientError) as error:
        raise DeviceError(
            f"A request to AWS failed: {str(error).rstrip('.')}. Once that is put right, run the "
            "same job again: tasks that were already submitted are picked up, not paid for twice."
        ) from error


class PaidDevice:
    """A device on AWS, with the ledger and budget that its tasks are held to.

    Args:
        arn: The device.
        budget: The most, in USD, that all tasks in the ledger may cost together.
        ledger: The folder that records the tasks.
        s3: Where AWS puts results, as s3://bucket/prefix. By default the SDK makes a bucket.
        task_price: USD to allow for each task. Devices that bill by time need it; on the others
            it can only raise the fee that comes on top of the shots.
        retry_failed: Submit again, and pay again for, tasks that an earlier run saw fail.
        session: A ``braket.aws.AwsSession``. By default, one from the AWS configuration.
    """

    def __init__(
        self,
        arn: str,
        budget: float | None = None,
        ledger: str | Path | None = None,
        s3: str | None = None,
        task_price: float | None = None,
        retry_failed: bool = False,
        session: Any = None,
    ) -> None:
        if not isinstance(retry_failed, bool):
            raise InputError(f"retry_failed must be true or false, not {retry_failed!r}.")
        if s3 is not None and not (str(s3).startswith("s3://") and s3[5:].strip("/")):
            raise InputError(f"s3 must have the form s3://bucket/prefix, not {s3!r}.")
        self.arn, self.ledger, self.s3, self.session = arn, Ledger(ledger), s3, session
        self.budget, self.retry_failed = _dollars("budget", budget), retry_failed
        self.task_price = _dollars("task_price", task_price)

    def __reduce__(self) -> NoReturn:
        raise _StaysHereError(
            "A paid device cannot be sent to other workers, whose spending its ledger would not "
            "see. Leave out --scheduler."
        )

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @cached_property
    def _device(self) -> Any:
        import boto3
        from braket.aws import AwsDevice, AwsSession

        def connect() -> Any:
            region = AwsDevice.get_device_region(self.arn) or os.environ.get("AWS_REGION")
            region = region or boto3.Session().region_name or AwsDevice.REGIONS[0]
            return AwsDevice(
                self.arn, self.session or AwsSession(boto3.Session(region_name=region))
            )

        try:
            device = _ask_aws(connect)
        except ValueError as error:
            raise InputError(f"Cannot use the device {self.arn}: {error}.") from None
        if device.properties is None:
            raise DeviceError(f"The SDK cannot read what {self.arn} offers. Upgrade the SDK.")
        return device

    @property
    def properties(self) -> Any:
        """What the device says of itself. Asking is free."""
        return self._device.properties

    def split(self, shots: int) -> list[int]:
        """The shots of each task that one measurement setting takes."""
        least, most = self.properties.service.shotsRange
        parts = split_shots(shots, most)
        if parts[-1] < least:
            raise CapabilityError(f"{self._device.name} takes {least} shots or more, not {shots}.")
        return parts

    @property
    def _bills_by_shot(self) -> bool:
        rate = self.properties.service.deviceCost
        return rate is not None and rate.unit == "shot"

    def price(self, shots: int) -> float:
        """USD for one task."""
        rate = self.properties.service.deviceCost
        if self._bills_by_shot:
            return max(TASK_PRICE, self.task_price or 0) + rate.price * shots
        if not self.task_price:
            billing = f"bills USD {rate.price:g} a {rate.unit}" if rate else "states no price"
            raise BudgetError(
                f"{self._device.name} {billing}, so the cost is not known in advance. Say what "
                "to allow for each task with -O task_price=USD, above zero."
            )
        return self.task_price

    def sample(self, jobs: Sequence[Job], shots: int, seed: int | None) -> list[Array]:
        """The usable shots of each job. The same job, shots and seed mean the same task."""
        parts, seen, wanted = self.split(int(shots)), Counter[str](), {}
        for job in jobs:
            for part in parts:
                identity = to_json([self.arn, job.text, part, seed])
                seen[identity] += 1
                key = hashlib.sha256(f"{identity}{seen[identity]}".encode()).hexdigest()[:32]
                wanted[key] = job, part
        with self.ledger.lock():
            entries = self._approved({key: part for key, (_, part) in wanted.items()})
            tasks = [(entry, wanted[entry.key][0]) for entry in entries]
            if self._bills_by_shot:
                for entry, job in tasks:
                    if entry.arn is None:
                        self._submit(entry, job)
            else:
                bits = self._each(self._run_metered, tasks)
        if self._bills_by_shot:  # Others may use the ledger while these wait in the queue.
            bits = self._each(self._collect, tasks)
        self._refuse_failures(entries)
        return [np.concatenate(bits[k : k + len(parts)]) for k in range(0, len(bits), len(parts))]

    def _each(
        self, finish: Callable[[Entry, Job], Array], tasks: Sequence[tuple[Entry, Job]]
    ) -> list[Array]:
        bits = []
        with Progress(f"tasks on {self._device.name}", len(tasks)) as progress:
            for task in tasks:
                bits.append(finish(*task))
                progress.advance()
        return bits

    def _run_metered(self, entry: Entry, job: Job) -> Array:
        """Finish a task whose cost is known only afterwards, so that just one can overrun."""
        if entry.arn is None:
            spent = total([e for e in self.ledger.entries() if e.token != entry.token])
            if round(spent + entry.cost, 6) > (self.budget or 0):
                raise BudgetError(
                    f"Tasks on {self._device.name} cost more than task_price allowed, and the "
                    f"ledger {self.ledger.folder} has USD {spent:,.2f} spent. The rest were not "
                    "submitted. Raise budget and task_price, and run the same job again."
                )
            self._submit(entry, job)
        return self._collect(entry, job)

    def _approved(self, wanted: dict[str, int]) -> list[Entry]:
        """An entry for each task, old or new, once the new are shown and the budget allows."""
        recorded = self.ledger.entries()
        known, entries, new = {entry.key: entry for entry in recorded}, [], []
        for key, shots in wanted.items():
            entry = known.get(key)
            if entry is None or (entry.failure and self.retry_failed):
                attempt = entry.attempt + 1 if entry else 1
                new.append(entry := Entry(key, attempt, self.arn, shots, self.price(shots)))
            entries.append(entry)
        self._refuse_failures(entries)
        spent, needed = total(recorded), total(recorded + new)
        quote = (
            f"{self._device.name}: {len(new):,} new tasks, {sum(e.shots for e in new):,} shots, "
            f"USD {total(new):,.2f}. {len(entries) - len(new):,} more tasks are in the ledger "
            f"{self.ledger.folder}, which has USD {spent:,.2f} spent in all."
        )
        if any(e.arn is None for e in entries) and (self.budget is None or needed > self.budget):
            budget = "no budget" if self.budget is None else f"a budget of USD {self.budget:,.2f}"
            raise BudgetError(
                f"{quote} With {budget}, nothing was submitted. To pay, give -O "
                f"budget={math.ceil(round(100 * needed, 4)) / 100:.2f} or more: it caps the "
                "ledger's total. Later steps of the same run may need more."
            )
        print(quote, file=sys.stderr, flush=True)
        return entries

    def _refuse_failures(self, entries: Sequence[Entry]) -> None:
        if failed := [entry for entry in entries if entry.failure]:
            raise DeviceError(
                f"{len(failed)} of {len(entries)} tasks gave no result, the first being "
                f"{failed[0].arn} ({failed[0].failure}). Nothing was resubmitted, and other "
                "results are kept. To pay for these again, rerun with -O retry_failed=true."
            )

    def _submit(self, entry: Entry, job: Job) -> None:
        from braket.aws import AwsQuantumTask

        session = self._device.aws_session
        bucket, _, prefix = (self.s3 or "")[5:].partition("/")
        folder = (bucket or _ask_aws(session.default_bucket), prefix.strip("/") or "tasks")
        # The SDK builds the request, but would draw a new token for every try.
        with_token = SimpleNamespace(
            create_quantum_task=lambda **request: session.create_quantum_task(
                clientToken=entry.token, **request
            )
        )
        self.ledger.write(entry)
        entry.arn = _ask_aws(
            lambda: AwsQuantumTask.create(
                with_token,
                self.arn,
                job.program,
                folder,
                entry.shots,
                experimental_capabilities="ALL" if job.experimental else None,
            )
        ).id
        self.ledger.write(entry)

    def _collect(self, entry: Entry, job: Job) -> Array:
        """Wait for a task's shots. If it has none, its entry says why."""
        from braket.aws import AwsQuantumTask

        if (bits := self.ledger.bits(entry)) is not None:
            return bits
        task = AwsQuantumTask(entry.arn, self._device.aws_session)
        while (status := _ask_aws(task.metadata))["status"] not in task.TERMINAL_STATES:
            time.sleep((self.properties.service.getTaskPollIntervalMillis or 1000) / 1000)
        if status["status"] == "COMPLETED":
            try:
                result = _ask_aws(task.result)
            except ValueError as error:
                raise DeviceError(
                    f"The SDK cannot read the result of {entry.arn} ({error}). Upgrade the SDK and "
                    "run the same job again, which pays nothing more for it."
                ) from error
            bits, why = job.read(result), "every shot was defective"
            entry.cost = max(entry.cost, self._time_billed(result))
        else:
            bits, why = np.empty(0), status.get("failureReason") or status["status"].lower()
        entry.failure = None if len(bits) else why
        self.ledger.write(entry)
        if len(bits):
            self.ledger.write_bits(entry, bits)
        return bits

    def _time_billed(self, result: Any) -> float:
        """USD for the minutes that a simulator on AWS reports."""
        rate = self.properties.service.deviceCost
        usage = getattr(result.additional_metadata, "simulatorMetadata", None)
        if usage is None or rate is None or rate.unit != "minute":
            return 0.0
        return rate.price * usage.executionDuration / 60_000
