"""Tasks on a paid Braket device: priced first, held to a budget, and never paid for twice."""

import hashlib
import math
import pickle
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from qgt_braket.aws.ledger import Entry, Ledger, total
from qgt_braket.aws.offers import TASK_PRICE, Offer, published
from qgt_braket.aws.service import LOST, DeviceError, RequestError, Service, Task
from qgt_core import Array, CapabilityError, InputError, Progress, QgtError, Resources
from qgt_core.runs.files import to_json


class BudgetError(QgtError):
    """The job was not submitted, because no budget covers it."""


class _StaysHereError(CapabilityError, pickle.PicklingError):
    """Both a message for a user, and what code that tries to pickle expects."""


def _dollars(name: str, value: Any) -> float | None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf
    ):
        raise InputError(f"{name} must be a number of US dollars, such as 25.5, not {value!r}.")
    return value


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
    def _service(self) -> Service:
        return Service(self.arn, self.session, self.s3)

    @cached_property
    def offer(self) -> Offer:
        """What the device says of itself. Asking is free."""
        return Offer.of(self._service.device)

    def offline(self) -> "PaidDevice":
        """The same device with its published offer, and no budget."""
        device = PaidDevice(self.arn, task_price=self.task_price)
        device.offer = published(self.arn)
        return device

    def _task_usd(self, shots: int) -> float:
        if self.offer.unit != "shot":
            return self.task_price or 0.0
        return max(TASK_PRICE, self.task_price or 0) + self.offer.price * shots

    def resources(self, qubits: int, settings: int, shots: int) -> Resources:
        """The tasks and the price of ``shots`` in each of so many settings."""
        parts = self.offer.split(shots)
        usd, tasks = settings * sum(map(self._task_usd, parts)), settings * len(parts)
        return Resources(qubits, None, None, tasks, settings * shots, usd, self.offer.source)

    def check_for_sale(self) -> None:
        """Refuse to quote for a device that is retired, or whose price is not known."""
        offer = self.offer
        if offer.status == "RETIRED":
            raise DeviceError(f"{offer.name} is retired, and takes no more tasks. Use another.")
        if offer.unit != "shot" and not self.task_price:
            billing = (
                f"bills USD {offer.price:g} a {offer.unit}" if offer.unit else "states no price"
            )
            raise BudgetError(
                f"{offer.name} {billing}, so the cost is not known in advance. Say what to allow "
                "for each task with -O task_price=USD, above zero."
            )

    def sample(self, tasks: Sequence[Task], shots: int, seed: int | None) -> list[Array]:
        """The usable shots of each task. The same task, shots and seed are paid for once."""
        parts, seen, wanted = self.offer.split(int(shots)), Counter[str](), {}
        for task in tasks:
            for part in parts:
                identity = to_json([self.arn, task.text, part, seed])
                seen[identity] += 1
                key = hashlib.sha256(f"{identity}{seen[identity]}".encode()).hexdigest()[:32]
                wanted[key] = task, part
        with self.ledger.lock():
            entries = self._approved({key: part for key, (_, part) in wanted.items()})
            # The largest goes first, so that a limit which qgt does not know of costs nothing.
            queue = [(entry, wanted[entry.key][0]) for entry in entries]
            queue.sort(key=lambda item: item[1].size, reverse=True)
            if self.offer.unit == "shot":
                for entry, task in queue:
                    if entry.arn is None:
                        self._submit(entry, task)
            else:
                found = self._each(self._run_metered, queue)
        if self.offer.unit == "shot":  # Others may use the ledger while these wait their turn.
            found = self._each(self._collect, queue)
        self._refuse_failures(entries)
        bits = [found[entry.key] for entry in entries]
        return [np.concatenate(bits[k : k + len(parts)]) for k in range(0, len(bits), len(parts))]

    def _each(
        self, finish: Callable[[Entry, Task], Array], queue: Sequence[tuple[Entry, Task]]
    ) -> dict[str, Array]:
        found = {}
        with Progress(f"tasks on {self.offer.name}", len(queue)) as progress:
            for entry, task in queue:
                found[entry.key] = finish(entry, task)
                progress.advance()
        return found

    def _run_metered(self, entry: Entry, task: Task) -> Array:
        """Finish a task whose cost is known only afterwards, so that just one can overrun."""
        if entry.arn is None:
            spent = total([e for e in self.ledger.entries() if e.token != entry.token])
            if round(spent + entry.cost, 6) > (self.budget or 0):
                raise BudgetError(
                    f"Tasks on {self.offer.name} cost more than task_price allowed, and the "
                    f"ledger {self.ledger.folder} has USD {spent:,.2f} spent. The rest were not "
                    "submitted. Raise budget and task_price, and run the same job again."
                )
            self._submit(entry, task)
        return self._collect(entry, task)

    def _approved(self, wanted: dict[str, int]) -> list[Entry]:
        """An entry for each task, old or new, once the new are shown and the budget allows."""
        recorded = self.ledger.entries()
        known, entries, new = {entry.key: entry for entry in recorded}, [], []
        spent = total(recorded)
        for key, shots in wanted.items():
            entry = known.get(key)
            if entry is None or (entry.failure and self.retry_failed):
                entry = Entry(key, entry.attempt + 1 if entry else 1, self.arn, shots, 0.0)
            elif entry.failure == LOST:
                entry.failure = None  # It may have been restored, and looking is free.
            if not entry.cost:
                entry.cost, entry.fresh = self._task_usd(shots), True
                new.append(entry)
            entries.append(entry)
        self._refuse_failures(entries)
        if new:
            self.check_for_sale()
        needed, offer = round(spent + total(new), 6), self.offer
        quote = (
            f"{offer.name}{'' if offer.status == 'ONLINE' else f' ({offer.status.lower()})'}: "
            f"{len(new):,} new tasks, {sum(e.shots for e in new):,} shots, "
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

    def _submit(self, entry: Entry, task: Task) -> None:
        """Book a task and send it. If AWS refuses it, its cost is released and its token kept.

        A task that an earlier run was sending when it died may exist, whatever AWS says today. It
        is released only if the request itself is invalid, as it must have been then.
        """
        if entry.fresh or entry.folder is None:
            entry.folder = self._service.folder()
        self.ledger.write(entry)
        try:
            entry.arn = self._service.submit(entry, task)
        except RequestError as error:
            if error.refused and (entry.fresh or error.code == "ValidationException"):
                entry.cost = 0.0
                self.ledger.write(entry)
            raise
        self.ledger.write(entry)

    def _collect(self, entry: Entry, task: Task) -> Array:
        """Wait for a task's shots. If it has none, its entry says why."""
        if (bits := self.ledger.bits(entry)) is not None:
            return bits
        result = self._service.outcome(entry)
        if isinstance(result, str):
            bits, why = np.empty(0), result
        else:
            bits, why = task.read(result), "every shot was defective"
            usage = getattr(result.additional_metadata, "simulatorMetadata", None)
            if usage is not None and self.offer.unit == "minute":
                entry.cost = max(entry.cost, self.offer.price * usage.executionDuration / 60_000)
        entry.failure = None if len(bits) else why
        self.ledger.write(entry)
        if len(bits):
            self.ledger.write_bits(entry, bits)
        return bits
