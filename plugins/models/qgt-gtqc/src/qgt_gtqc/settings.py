"""Everything that defines a GTQC run, and the defaults for each preset and kind of task."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from qgt_core import InputError

QUANTUM_PRESETS = ("default", "paper")
PYG_PRESETS = ("gcn", "sage", "gat", "gps")
PRESETS = (*QUANTUM_PRESETS, "classical", "mpnn", *PYG_PRESETS)
ANGLE_TRAINING = ("frozen", "periodic", "always")

_SHARED = {"width": 64, "layers": 3, "heads": 4, "train_angles": "frozen"}
_BY_TASK = {
    "classification": {"learning_rate": 0.01, "weight_decay": 0.1, "input_noise": 0.15},
    "regression": {"learning_rate": 0.012, "weight_decay": 0.01, "input_noise": 0.0},
}
_PAPER = {
    "width": 128,
    "layers": 2,
    "heads": 1,
    "train_angles": "periodic",
    "epochs": 500,
    "learning_rate": 0.001,
    "weight_decay": 0.0,
    "input_noise": 0.0,
}
_LIMITS = {
    "width": (1, 8192),
    "layers": (1, 64),
    "heads": (1, 1024),
    "depth": (1, 64),
    "angle_period": (1, math.inf),
    "epochs": (1, math.inf),
    "batch_size": (1, math.inf),
    "learning_rate": (0, 10),
    "weight_decay": (0, 10),
    "input_noise": (0, 0.9),
}


def _default_epochs(task: str, graphs: int) -> int:
    """Fewer passes over more data, so that a run's length grows slowly with the data."""
    if graphs < 20:
        return 400
    if task == "regression":
        return round(min(50, max(4, 900 / graphs**0.5)))
    return round(min(40, max(4, 50_000 / graphs)))


@dataclass(frozen=True)
class Settings:
    """A field left at None takes the default of the preset and the task; see docs/gtqc.md."""

    preset: str = "default"
    width: int | None = None
    layers: int | None = None
    heads: int | None = None
    softmax: bool = False
    hamiltonian: str = "ising"
    anisotropy: float = 0.5
    depth: int = 1
    shots: int | None = None
    train_angles: str | None = None
    angle_period: int = 10
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    input_noise: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in (("preset", PRESETS), ("train_angles", ANGLE_TRAINING)):
            if (value := getattr(self, name)) not in (*choices, None):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
        for name, (low, high) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                span = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"--{name.replace('_', '-')} must be {span}, not {value}.")
        if not self.quantum and (self.shots or self.train_angles not in (None, "frozen")):
            raise InputError(f"Preset {self.preset!r} is classical: it has no shots or angles.")

    @property
    def quantum(self) -> bool:
        """Whether the network reads correlators."""
        return self.preset in QUANTUM_PRESETS

    def resolved(self, task: str, training_graphs: int) -> "ResolvedSettings":
        """A copy with every default filled in."""
        defaults: dict[str, Any] = {**_SHARED, **_BY_TASK[task]}
        defaults["epochs"] = _default_epochs(task, training_graphs)
        defaults["batch_size"] = (
            32 if training_graphs < 4000 else 48 if training_graphs < 50_000 else 128
        )
        if self.preset == "paper":
            defaults |= _PAPER
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return ResolvedSettings(**(defaults | given))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return replace(self, **changes)


@dataclass(frozen=True, kw_only=True)
class ResolvedSettings(Settings):
    """Settings with no default left open, as a run folder stores them."""

    width: int
    layers: int
    heads: int
    train_angles: str
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    input_noise: float
