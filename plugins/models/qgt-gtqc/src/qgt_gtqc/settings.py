"""Everything that defines a GTQC run. The command's options and the estimators' come from here."""

import math
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from qgt_core import Aggregator, InputError
from qgt_gtqc.presets import PRESETS, QUANTUM_PAIRS, Preset, task_defaults

_SHAPING_CORRELATORS = ("heads", "hamiltonian", "anisotropy", "depth")


def _setting(
    kind: Any, text: str, span: tuple[float, float] | None = None, default: Any = None
) -> Any:
    """A field of a type, or of a tuple of choices. None leaves it to the preset and the task."""
    return field(default=default, metadata={"kind": kind, "help": text, "span": span})


def option_name(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def _checked(name: str, value: Any, kind: Any, span: tuple[float, float] | None) -> Any:
    """The value as a plain Python one, which JSON can hold."""
    if isinstance(kind, tuple) and value not in kind:
        raise InputError(f"{name} must be one of {', '.join(kind)}, not {value!r}.")
    if kind is bool and value not in (False, True):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    if span is not None:
        if not isinstance(value, Integral if kind is int else Real):
            wanted = "a whole number" if kind is int else "a number"
            raise InputError(f"{option_name(name)} must be {wanted}, not {value!r}.")
        low, high = span
        if not low <= float(value) <= high:
            allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{option_name(name)} must be {allowed}, not {value}.")
    return kind(value) if kind in (bool, int, float) else value


@dataclass(frozen=True)
class Settings:
    """A field left at None takes the default of the preset and the task; see docs/gtqc.md."""

    preset: str = _setting(
        tuple(PRESETS),
        "default, correlators and paper are quantum. The others are classical controls.",
        default="default",
    )
    width: int | None = _setting(int, "Size of a node's state.  [default: 64]", (1, 8192))
    layers: int | None = _setting(int, "Attention layers.  [default: 4]", (1, 64))
    heads: int | None = _setting(int, "Use the correlators of this many states.", (1, 1024))
    softmax: bool = _setting(bool, "Normalise each row of attention.", default=False)
    hamiltonian: str | None = _setting(str, "Use correlators under ising, xy, xxz or a plugin.")
    anisotropy: float | None = _setting(float, "Weight of ZZ in xxz.", (-1e6, 1e6))
    depth: int | None = _setting(int, "Use correlators after this many evolutions.", (1, 64))
    shots: int | None = _setting(int, "Sample. By default values are exact.", (1, math.inf))
    train_angles: str | None = _setting(
        ("frozen", "periodic", "always"),
        "When times, fields and couplings, or angles, train.  [default: frozen]",
    )
    angle_period: int = _setting(int, "They train in one epoch of this many.", (1, math.inf), 10)
    epochs: int | None = _setting(int, "[default: by size of data]", (1, math.inf))
    batch_size: int | None = _setting(int, "Graphs in a step.  [default: 32 to 96]", (1, math.inf))
    learning_rate: float | None = _setting(float, "Peak rate.  [default: 0.008]", (0, 10))
    weight_decay: float | None = _setting(float, "[default: by task]", (0, 10))
    input_noise: float | None = _setting(float, "On node inputs.  [default: by task]", (0, 0.9))
    seed: int = _setting(int, "Decides every random choice.", (0, 2**32 - 1), 0)
    aggregator: str | Aggregator | None = _setting(  # noqa: RUF009
        str, "NAME[:KEY=VALUE...] of a plugin whose matrix replaces the quantum features."
    )
    pair_noise: float | None = _setting(
        float, "Train as if with 1 / this squared shots.  [default: by task]", (0, 1)
    )
    dropout: float | None = _setting(float, "[default: by task]", (0, 0.9))
    balance: bool = _setting(bool, "Weigh each class equally, however rare.", default=False)
    descriptors: bool | None = _setting(
        bool, "Give molecules descriptors, and a kernel's estimate.  [default: yes]"
    )
    mixed_precision: bool | None = _setting(
        bool, "Train in bfloat16 on CPUs that have it.  [default: from 500 graphs]"
    )

    def __post_init__(self) -> None:
        for setting in fields(Settings):
            name, about = setting.name, setting.metadata
            if (value := getattr(self, name)) is None:
                value = setting.default
            if value is not None:
                object.__setattr__(self, name, _checked(name, value, about["kind"], about["span"]))
        if self.aggregator is not None and self.recipe.body != "attention":
            raise InputError(f"Preset {self.preset!r} takes no aggregator. Use the default one.")
        self._check_quantum_options()

    def _check_quantum_options(self) -> None:
        given = [name for name in ("shots", "hamiltonian", "depth") if getattr(self, name)]
        given += ["train_angles"] * (self.train_angles not in (None, "frozen"))
        if given and not self.quantum:
            what = "An aggregator" if self.aggregator else f"The classical preset {self.preset!r}"
            raise InputError(f"{what} has no use for {option_name(given[0])}. Leave it out.")

    @property
    def recipe(self) -> Preset:
        """What the preset's name stands for."""
        return PRESETS[self.preset]

    @property
    def pairs(self) -> str:
        """The pair features: the preset's, unless an aggregator or correlators are asked for."""
        if self.aggregator is not None:
            return "aggregator"
        shaped = any(getattr(self, name) is not None for name in _SHAPING_CORRELATORS)
        return "correlators" if shaped and self.recipe.pairs == "amplitudes" else self.recipe.pairs

    @property
    def quantum(self) -> bool:
        """Whether a backend measures the pair features."""
        return self.pairs in QUANTUM_PAIRS

    def resolved(self, task: str, training_graphs: int) -> "ResolvedSettings":
        """A copy with every default filled in that applies."""
        defaults = task_defaults(task, training_graphs) | dict(self.recipe.defaults)
        if self.pairs != "correlators":
            defaults |= dict.fromkeys(_SHAPING_CORRELATORS)
        if not self.quantum:
            defaults["pair_noise"] = 0.0
        given = {name: value for name, value in vars(self).items() if value is not None}
        return ResolvedSettings(**(defaults | given))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return replace(self, **changes)

    def as_json(self) -> dict[str, Any]:
        """The fields as run.json holds them. An aggregator that has no name is only described."""
        if isinstance(self.aggregator, Aggregator):
            return vars(self) | {"aggregator": {"class": type(self.aggregator).__qualname__}}
        return dict(vars(self))


@dataclass(frozen=True, kw_only=True)
class ResolvedSettings(Settings):
    """Settings with no default left open, as a run folder stores them."""

    width: int
    layers: int
    train_angles: str
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    input_noise: float
    pair_noise: float
    dropout: float
