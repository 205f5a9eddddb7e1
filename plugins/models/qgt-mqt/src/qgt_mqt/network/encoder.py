"""The part of a model that fits every molecule, and the run folder that holds it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qgt_core import Array
from qgt_core.runs.folders import opened_run, writing_run
from qgt_mqt.geometry.domain import Domain
from qgt_mqt.network.polynomials import chebyshev_features
from qgt_mqt.network.transformer import Transformer
from qgt_mqt.settings import NETWORK_PRESETS, Settings

_WEIGHTS = "weights.npz"


@dataclass
class Encoder:
    """The part of a model that does not depend on the molecule. ``settings.features`` is set."""

    settings: Settings
    network: Transformer | None

    @classmethod
    def fresh(cls, settings: Settings) -> "Encoder":
        """With random weights drawn from the settings' seed."""
        has_network = settings.preset in NETWORK_PRESETS
        return cls(settings, Transformer.fresh(settings) if has_network else None)

    def arrays(self) -> dict[str, Array]:
        weights = {} if self.network is None else self.network.weights
        return {f"network.{name}": array for name, array in weights.items()}

    def take(self, arrays: Mapping[str, Array]) -> "Encoder":
        """Replace the weights by those from :meth:`arrays`."""
        if self.network is not None:
            self.network.weights = {
                name: np.array(arrays[f"network.{name}"], dtype=float).reshape(old.shape)
                for name, old in self.network.weights.items()
            }
        return self

    def features(self, domain: Domain, numbers: tuple[int, ...], aligned: Array) -> Array:
        """The inputs of the head."""
        inputs = domain.inputs(aligned)
        if self.network is None:
            return chebyshev_features(domain, inputs, self.settings.feature_count)
        return self.network.encode(inputs, numbers)

    def save(
        self,
        path: str | Path,
        record: Mapping[str, Any] | None = None,
        arrays: Mapping[str, Array] | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write a run folder, with any further ``record`` and ``arrays``."""
        record = {"settings": asdict(self.settings), "seed": self.settings.seed, **(record or {})}
        with writing_run(path, "mqt", record, overwrite=overwrite) as folder:
            np.savez(folder / _WEIGHTS, allow_pickle=False, **self.arrays(), **(arrays or {}))

    @classmethod
    def load(cls, path: str | Path) -> "Encoder":
        """The encoder of any run folder, pretrained or trained."""
        with opened(path) as (encoder, _, _):
            return encoder


@contextmanager
def opened(path: str | Path) -> Iterator[tuple[Encoder, dict[str, Any], Mapping[str, Array]]]:
    """A run folder's encoder, record and arrays."""
    with (
        opened_run(path, "mqt") as record,
        Path(path, _WEIGHTS).open("rb") as file,
        np.load(file) as arrays,
    ):
        settings = Settings(**{"orbitals": "hartree-fock", **record["settings"]})  # As in format 1.
        yield Encoder.fresh(settings).take(arrays), record, arrays


def with_constant(features: Array) -> Array:
    """The features and a column of ones."""
    return np.column_stack([features, np.ones(len(features))])
