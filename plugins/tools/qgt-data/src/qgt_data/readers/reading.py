"""The options of :func:`qgt_data.load`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qgt_core import InputError

COUPLING_POWERS = {"inverse-square": 2, "inverse": 1, "inverse-sixth": 6, "coulomb": 1, "equal": 0}
ANGSTROM_PER_UNIT = {"angstrom": 1.0, "bohr": 0.529177210544}
CHOICES = {
    "task": ("classification", "regression"),
    "coupling": tuple(COUPLING_POWERS),
    "unit": tuple(ANGSTROM_PER_UNIT),
    "hydrogens": ("add", "remove", "keep"),
    "decimal": ("point", "comma"),
}
_SHAPING = (
    "coupling",
    "cutoff",
    "edge_couplings",
    "hydrogens",
    "node_label",
    "node_features",
    "node_target",
    "own_codes",
)


@dataclass(frozen=True)
class Reading:
    """How to read a source. docs/data.md explains each option but the last two.

    Attributes:
        own_codes: Node labels are a benchmark's own codes. Readers set it, for a run to keep.
        keep_unlabelled: A row without a target stays, because nothing is learned from it.
    """

    format: str | None = None
    target: str | Sequence[str] = ()
    task: str | None = None
    labels: str | Path | None = None
    smiles_column: str | None = None
    hydrogens: str | None = None
    node_label: str | None = None
    node_features: Sequence[str] = ()
    node_target: str | None = None
    coupling: str | None = None
    cutoff: float | None = None
    unit: str = "angstrom"
    edge_couplings: Mapping[Any, float] = field(default_factory=dict)
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    skip_bad_rows: bool = False
    max_nodes: int | None = None
    limit: int | None = None
    nodes: str | Path | None = None
    own_codes: bool = False
    keep_unlabelled: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.node_features, str):
            object.__setattr__(self, "node_features", tuple(self.node_features.split(",")))
        if self.node_target and self.target:
            raise InputError("Give --target or --node-target, not both.")
        inputs = [str(name).lower() for name in (self.node_label, *self.node_features)]
        if self.node_target and self.node_target.lower() in inputs:
            raise InputError(f"{self.node_target!r} cannot be both an input and the target.")
        if self.edge_couplings and (self.coupling or self.cutoff):
            raise InputError("Weights come from --edge-couplings or from distances, not both.")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
        for name in ("cutoff", "max_nodes", "limit"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, not {value!r}.")
        try:
            " ".encode(self.encoding)
        except LookupError:
            raise InputError(f"There is no text encoding {self.encoding!r}.") from None

    @property
    def molecule_hydrogens(self) -> str:
        """Distances need every atom. Bonds do not, as each atom counts its hydrogens."""
        return self.hydrogens or ("add" if self.coupling or self.cutoff else "remove")

    @property
    def shaping(self) -> dict[str, Any]:
        """The options that decide what graph a record becomes, whichever file it is in."""
        return {name: getattr(self, name) for name in _SHAPING if getattr(self, name)}
