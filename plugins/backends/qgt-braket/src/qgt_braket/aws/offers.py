"""What a device takes and what it charges: as AWS reports it now, or as it was published."""

import math
from dataclasses import dataclass
from typing import Any, Self

from qgt_core import CapabilityError, InputError

TASK_PRICE = 0.30
"""USD for each task on a quantum processor, on top of its shots."""

_QASM = "braket.ir.openqasm.program"
_MOST_GATES = {"ionq": 2000}
"""AWS enforces these on demand, but a device's record does not hold them."""


@dataclass(frozen=True)
class Offer:
    """One device.

    Attributes:
        shots: The fewest and the most in one task.
        price: USD for each ``unit``, which is "shot", "minute", or None if no price is stated.
        gates: The names of the gates that it takes, or None for an analog device.
        source: Where these figures come from.
        paradigm: The SDK's description of its qubits, if AWS was asked.
    """

    name: str
    arn: str
    qubits: int
    shots: tuple[int, int]
    price: float
    gates: frozenset[str] | None
    source: str
    unit: str | None = "shot"
    status: str = "ONLINE"
    paradigm: Any = None

    @classmethod
    def of(cls, device: Any) -> Self:
        """The offer of a ``braket.aws.AwsDevice``."""
        about = device.properties
        rate, circuits = about.service.deviceCost, about.action.get(_QASM)
        return cls(
            device.name,
            device.arn,
            about.paradigm.qubitCount,
            tuple(about.service.shotsRange),
            rate.price if rate else 0.0,
            circuits and frozenset(name.lower() for name in circuits.supportedOperations),
            "AWS, now",
            rate and rate.unit,
            device.status,
            about.paradigm,
        )

    @property
    def published(self) -> bool:
        """Whether AWS was not asked. Such an offer serves estimates, and no real job."""
        return self.paradigm is None

    @property
    def most_gates(self) -> int | None:
        """The limit for one circuit, if one is known."""
        return _MOST_GATES.get(self.arn.split("/")[-2])

    def split(self, shots: int) -> list[int]:
        """The shots of each task that one setting takes: few tasks, of nearly equal size."""
        least, most = self.shots
        tasks = math.ceil(shots / most)
        if shots // tasks < least:
            raise CapabilityError(f"{self.name} takes {least} shots or more, not {shots}.")
        return [shots // tasks + (k < shots % tasks) for k in range(tasks)]


_IONQ_GATES = frozenset({"x", "y", "z", "h", "rx", "ry", "rz", "cnot", "swap", "xx", "yy", "zz"})
_IQM_GATES = _IONQ_GATES | {"i", "phaseshift", "xy"}
_EAST, _NORTH = (f"arn:aws:braket:{region}::device/qpu" for region in ("us-east-1", "eu-north-1"))

# The dated records are those kept in github.com/amazon-braket/amazon-braket-examples.
PUBLISHED = {
    "aquila": Offer(
        "Aquila", f"{_EAST}/quera/Aquila", 256, (1, 1000), 0.01, None, "AWS's prices, January 2027"
    ),
    "emerald": Offer(
        "Emerald",
        f"{_NORTH}/iqm/Emerald",
        54,
        (1, 200_000),
        0.0016,
        _IQM_GATES,
        "AWS's record of 6 November 2025",
    ),
    "forte-enterprise": Offer(
        "Forte Enterprise 1",
        f"{_EAST}/ionq/Forte-Enterprise-1",
        36,
        (100, 5000),
        0.08,
        _IONQ_GATES,
        "AWS's record of 3 May 2026",
    ),
    "garnet": Offer(
        "Garnet",
        f"{_NORTH}/iqm/Garnet",
        20,
        (1, 20_000),
        0.00145,
        _IQM_GATES,
        "AWS's record of 5 May 2026",
    ),
}


def device_arn(device: str) -> str | None:
    """The ARN that a ``device`` option stands for, or None if it names no device on AWS."""
    if known := PUBLISHED.get(str(device).lower()):
        return known.arn
    return str(device) if str(device).startswith("arn:") else None


def published(arn: str) -> Offer:
    """The offer of a device without asking AWS."""
    for offer in PUBLISHED.values():
        if offer.arn == arn:
            return offer
    raise InputError(
        f"qgt has published figures for {', '.join(PUBLISHED)}, and not for {arn}. For AWS's own "
        "quote, run the job with no budget."
    )
