"""What every method offers. numba loads only when one runs."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array, Observable, Result
from qgt_fast.state_vector.devices import Device

BEYOND_EXACT = (
    'The tensor-network backend (pip install ".[tensor-network]") goes further on sparse graphs, '
    "with an estimated error."
)


class Settings(NamedTuple):
    """The backend's options, and those of one call."""

    device: Device
    noise: float
    tolerance: float | None
    sampling: str
    most_seconds: float
    shots: int | None


class Method(ABC):
    """One way to run programs that share an observable and their parameters.

    Values and cotangents always have a leading axis of rows here.
    """

    def __init__(self, programs: Sequence[Any], observable: Observable, settings: Settings) -> None:
        self.programs, self.observable, self.settings = programs, observable, settings

    @staticmethod
    def key(program: Any) -> Hashable:
        """Equal for the programs that may run together."""
        return id(program)

    @abstractmethod
    def seconds(self) -> float:
        """Roughly how long the first program's values take on one core."""

    def check(self, *, gradient: bool = False) -> None:  # noqa: B027
        """Refuse what is too large, before allocating."""

    @abstractmethod
    def run(self, rng: np.random.Generator) -> list[Result]:
        """One result for each program."""

    def gradients(self, cotangents: Sequence[Array]) -> Sequence[Array] | Array:
        """One (rows, parameters) gradient for each program. By default core's shift rules do it."""
        raise NotImplementedError
