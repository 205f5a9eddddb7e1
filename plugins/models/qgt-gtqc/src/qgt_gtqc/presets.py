"""The presets: which pair features each one reads, through which network, with which defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

QUANTUM_PAIRS = ("amplitudes", "correlators")


@dataclass(frozen=True)
class Preset:
    """What ``--preset`` chooses.

    Attributes:
        pairs: One of QUANTUM_PAIRS, or a key of :data:`qgt_gtqc.inputs.classical.CLASSICAL`.
        body: What mixes the nodes: "attention", "neighbours", "paper", or a layer of PyG.
        defaults: Settings that differ from those of the task.
        as_published: Keep to the paper: its inputs, a state for each layer, a linear readout, and
            plain Adam at a constant rate in single precision.
    """

    pairs: str
    body: str = "attention"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    as_published: bool = False

    @property
    def from_pyg(self) -> bool:
        return self.body not in ("attention", "neighbours", "paper")


_PAPER = {
    "width": 128,
    "layers": 2,
    "heads": 1,
    "train_angles": "periodic",
    "epochs": 500,
    "learning_rate": 0.001,
    "weight_decay": 0.0,
    "input_noise": 0.0,
    "pair_noise": 0.0,
    "dropout": 0.0,
    "descriptors": False,
    "mixed_precision": False,
}

PRESETS = {
    "default": Preset("amplitudes"),
    "correlators": Preset("correlators"),
    "paper": Preset("correlators", "paper", _PAPER, as_published=True),
    "classical": Preset("walks"),
    "polynomials": Preset("polynomials"),
    "paths": Preset("paths"),
    "mpnn": Preset("couplings", "neighbours"),
    "gcn": Preset("couplings", "gcn"),
    "sage": Preset("couplings", "sage"),
    "gat": Preset("couplings", "gat"),
    "gps": Preset("walks", "gps", {"learning_rate": 0.003}),
}

_SHARED = {
    "width": 64,
    "layers": 4,
    "heads": 4,
    "hamiltonian": "ising",
    "anisotropy": 0.5,
    "depth": 1,
    "train_angles": "frozen",
    "descriptors": True,
}


def task_defaults(task: str, graphs: int) -> dict[str, Any]:
    """The defaults for so many training graphs. More graphs get fewer passes and less noise."""
    few = graphs < 4000
    if task == "regression":
        epochs = 30 if few else min(50, max(6, 300_000 / graphs))
        own = {"input_noise": 0.0, "pair_noise": 0.01, "weight_decay": 0.1 if few else 0.03}
    else:
        epochs = min(40, 170 / graphs ** (1 / 3))
        own = {"input_noise": 0.15, "pair_noise": 0.03, "weight_decay": 0.1}
    dropout = 0.25 if few else 0.0 if task == "regression" else 0.15
    return {
        **_SHARED,
        **own,
        "learning_rate": 0.008,
        "epochs": 400 if graphs < 20 else max(4, round(epochs)),
        "dropout": 0.1 if graphs < 20 else dropout,
        "batch_size": 32 if few else 48 if graphs < 20_000 else 96,
        "mixed_precision": graphs >= 500,
    }


PYG_PRESETS = tuple(name for name, preset in PRESETS.items() if preset.from_pyg)
