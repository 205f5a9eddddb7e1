"""Everything that defines a kernel, checked once."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qgt_core import Aggregator, Backend, InputError
from qgt_core.cache import source_hash

SCALES = ("uniform", "degree", "weighted")
ATTENTIONS = ("diagonal", "diagonal-eq14", "matrix", "released")
FEATURES = ("auto", "categories", "labels", "degrees", "attributes", "standardized")
AGGREGATIONS = ("roots", "exact")
PREDICTORS = ("svm", "ridge", "inverse")
MASKS = ("nearest", "random")
CONDITIONERS = ("gershgorin", "released", "psd")
SCALINGS = ("normalized", "raw", "raw-by-smallest")
PROTOCOLS = ("nested", "authors")

RUN_KIND = "qntk"

MAX_LAYERS = 10_000
MAX_BITS = 16
MAX_RUNS = 255
MAX_CIRCUIT_BITS = 6
MAX_CIRCUIT_NODES = 32


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise InputError unless ``value`` is one of ``choices``."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_whole(name: str, value: Any, least: int, most: int) -> None:
    """Raise InputError unless ``value`` is a whole number in the range."""
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


@dataclass(frozen=True)
class Quantum:
    """How the quantum algorithm averages. The fields are described in GraphQNTK."""

    aggregation: str = "auto"
    bits: int | None = 10
    runs: int = 15
    seed: int = 0
    backend: Backend = None

    def __post_init__(self) -> None:
        check_choice("aggregation", self.aggregation, ("auto", *AGGREGATIONS))
        if self.bits is not None:
            check_whole("bits", self.bits, 1, MAX_BITS)
        if self.backend is not None and (self.bits or 0) > MAX_CIRCUIT_BITS:
            raise InputError(
                f"On a backend, bits may be {MAX_CIRCUIT_BITS} at most, not {self.bits}: each one "
                "doubles every circuit. Use fewer or none, or leave out the backend to emulate."
            )
        check_whole("runs", self.runs, 1, MAX_RUNS)
        check_whole("seed", self.seed, 0, 2**32 - 1)
        if self.runs % 2 == 0:
            raise InputError(f"runs must be odd, so that it has a median, not {self.runs}.")


@dataclass(frozen=True)
class Settings:
    """One pass of the recursion. It gives a kernel for each depth in ``blocks``."""

    blocks: tuple[int, ...] = (3,)
    mlp_layers: int = 2
    scale: str = "uniform"
    jumping_knowledge: bool = True
    attention: str | None = None
    aggregator: Aggregator | str | None = None
    quantum: Quantum | None = None

    def __post_init__(self) -> None:
        for depth in self.blocks or (None,):
            check_whole("blocks", depth, 1, MAX_LAYERS)
        check_whole("mlp_layers", self.mlp_layers, 1, MAX_LAYERS)
        check_choice("scale", self.scale, SCALES)
        check_choice("jumping_knowledge", self.jumping_knowledge, (True, False))
        check_choice("attention", self.attention, (None, *ATTENTIONS))
        if not isinstance(self.aggregator, Aggregator | str | None):
            raise InputError(
                f"aggregator must be a qgt_core.Aggregator or its name, not {self.aggregator!r}."
            )
        if self.quantum is not None and self.mixes_nodes:
            raise InputError(
                f"The quantum algorithm has no circuit for {self.attention} attention. "
                "Use diagonal attention, or the classical kernel."
            )

    def resolved(self, *, vectors: bool) -> "Settings":
        """With "auto" decided. Vectors can give negative entries, which have no square root."""
        if self.quantum is None or self.quantum.aggregation != "auto":
            return self
        kind = "exact" if vectors else "roots"
        return replace(self, quantum=replace(self.quantum, aggregation=kind))

    def identity(self) -> str | None:
        """Text that stands for the settings in the cache. An aggregator counts by its matrices."""
        if self.quantum is not None and self.quantum.backend is not None:
            return None  # Running the circuits is the point, so such results are not kept.
        attention, source = self.attention if self.depth > 1 else None, source_hash(Settings)
        return source and f"{replace(self, attention=attention, aggregator=None)!r} {source}"

    @property
    def depth(self) -> int:
        """How many blocks the pass runs."""
        return max(self.blocks)

    @property
    def mixes_nodes(self) -> bool:
        """Whether attention makes a node's values depend on its whole graph."""
        return self.attention in ("matrix", "released")

    @property
    def measures(self) -> bool:
        """Whether every pair of nodes is measured on its own, by emulation or on a backend."""
        quantum = self.quantum
        return quantum is not None and (quantum.bits is not None or quantum.backend is not None)

    def reads(self, level: int) -> list[bool]:
        """For each depth, whether its kernel includes the readout after ``level`` blocks."""
        return [level == d or (level < d and bool(self.jumping_knowledge)) for d in self.blocks]
