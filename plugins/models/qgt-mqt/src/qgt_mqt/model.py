"""A trained model: energies, states and Hamiltonians at any geometry, and its run folder."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from qgt_core import Array, InputError, Program, Progress
from qgt_core.program.circuits import prepare
from qgt_core.runs.folders import read_run, writing_run
from qgt_mqt.domain import Domain
from qgt_mqt.energy import SectorHamiltonians, dots, energies_and_residuals, serial_libraries
from qgt_mqt.head import with_constant
from qgt_mqt.molecule import Molecule
from qgt_mqt.network import Transformer, chebyshev_features
from qgt_mqt.orbitals import Gauge
from qgt_mqt.qubits import MolecularHamiltonian, qubit_state
from qgt_mqt.sector import Sector, sector_of
from qgt_mqt.settings import Settings

POOR_VARIANCE = 1e-3
"""From this energy variance, in Hartree squared, errors reach a millihartree or so."""

_WEIGHTS = "weights.npz"
_FRAMES_AT_ONCE = 128


class Prediction(NamedTuple):
    """For each frame: <H> in Hartree, <H^2> - <H>^2, and whether it is outside the training range.

    The variance is 0 for an eigenstate. The energy's error is at most the variance divided by the
    distance from the energy up to the first excited level.
    """

    energies: Array
    variances: Array
    outside: Array


@dataclass
class Encoder:
    """The part of a model that does not depend on the molecule. ``settings.features`` is set."""

    settings: Settings
    network: Transformer | None

    @classmethod
    def fresh(cls, settings: Settings) -> "Encoder":
        """With random weights drawn from the settings' seed."""
        if settings.preset == "polynomial":
            return cls(settings, None)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            return cls(settings, Transformer(settings))

    def arrays(self) -> dict[str, Array]:
        weights = {} if self.network is None else self.network.state_dict()
        return {f"network.{name}": tensor.numpy() for name, tensor in weights.items()}

    def take(self, arrays: Mapping[str, Array]) -> "Encoder":
        """Replace the weights by those from :meth:`arrays`."""
        if self.network is not None:
            self.network.load_state_dict(
                {
                    name: torch.tensor(arrays[f"network.{name}"])
                    for name in self.network.state_dict()
                }
            )
        return self

    def features(self, domain: Domain, numbers: tuple[int, ...], aligned: Array) -> Array:
        """The inputs of the head, in double precision."""
        inputs = domain.inputs(aligned)
        if self.network is None:
            return chebyshev_features(domain, inputs, self.settings.feature_count)
        return self.network.double().encode(inputs, numbers)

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
        with _opened(path) as (record, arrays):
            return cls.fresh(Settings(**record["settings"])).take(arrays)


@contextmanager
def _opened(path: str | Path) -> Iterator[tuple[dict[str, Any], Mapping[str, Array]]]:
    record = read_run(path, "mqt")
    try:
        with (Path(path) / _WEIGHTS).open("rb") as file, np.load(file) as arrays:
            yield record, arrays
    except InputError:
        raise
    except (
        OSError,
        KeyError,
        TypeError,
        ValueError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
    ) as e:
        raise InputError(f"{path} is damaged ({e}). Restore it or train again.") from None


@dataclass
class MQT:
    """The ground state of one molecule as a function of its geometry; see :func:`qgt_mqt.train`.

    Methods take positions of shape (atoms, 3) or (frames, atoms, 3) in any pose, with ``unit``
    "angstrom" or "bohr".
    """

    encoder: Encoder
    domain: Domain
    gauge: Gauge
    whitening: Array
    head: Array
    name: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    data_hash: str = ""
    file_unit: str = "angstrom"

    @property
    def molecule(self) -> Molecule:
        return self.gauge.molecule

    @property
    def sector(self) -> Sector:
        return sector_of(self.molecule.orbitals, self.molecule.electrons)

    def aligned(self, positions: ArrayLike, unit: str) -> Array:
        """Checked positions in the model's pose, in Bohr."""
        return self.domain.align(self.molecule.geometries(positions, unit))

    def amplitudes(self, aligned: Array) -> Array:
        """The normalised states (frames, sector size) at aligned geometries."""
        features = self.encoder.features(self.domain, self.molecule.numbers, aligned)
        states = with_constant(features) @ self.whitening @ self.head
        return states / np.linalg.norm(states, axis=1, keepdims=True)

    def predict(self, positions: ArrayLike, *, unit: str) -> Prediction:
        """The energy of the learned state, which is never below the exact one."""
        aligned, found = self.aligned(positions, unit), []
        with serial_libraries(), Progress("energies", len(aligned)) as progress:
            for start in range(0, len(aligned), _FRAMES_AT_ONCE):
                part = aligned[start : start + _FRAMES_AT_ONCE]
                states = self.amplitudes(part)
                products = SectorHamiltonians(self.gauge, part).apply(states)
                energies, residuals = energies_and_residuals(states, products)
                found.append([energies, dots(residuals, residuals)])
                progress.advance(len(part))
        energies, variances = np.hstack(found)
        return Prediction(energies, variances, self.domain.outside(aligned))

    def _one(self, positions: ArrayLike, unit: str) -> Array:
        aligned = self.aligned(positions, unit)
        if len(aligned) != 1:
            raise InputError(f"Give the positions of one frame, not of {len(aligned)}.")
        return aligned

    def hamiltonian(
        self, positions: ArrayLike, *, unit: str, mapping: str = "jordan-wigner"
    ) -> MolecularHamiltonian:
        """The qubit Hamiltonian of one frame, in the orbitals that :meth:`state` refers to."""
        with serial_libraries():
            return MolecularHamiltonian(self.gauge.integrals(*self._one(positions, unit)), mapping)

    def state(self, positions: ArrayLike, *, unit: str, mapping: str = "jordan-wigner") -> Array:
        """The learned state of one frame: 2**qubits real amplitudes, qubit 0 most significant."""
        return qubit_state(self.sector, self.amplitudes(self._one(positions, unit))[0], mapping)

    def program(
        self, positions: ArrayLike, *, unit: str, mapping: str = "jordan-wigner"
    ) -> Program:
        """Gates that prepare :meth:`state`."""
        n, state = 2 * self.molecule.orbitals, self.state(positions, unit=unit, mapping=mapping)
        return Program(n, prepare(state, range(n)))

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder."""
        record = {
            "molecule": asdict(self.molecule),
            "name": self.name,
            "data_hash": self.data_hash,
            "reading": {"unit": self.file_unit},
            "metrics": self.metrics,
        }
        arrays = {f"domain.{name}": array for name, array in asdict(self.domain).items()}
        arrays |= {"orbitals": self.gauge.orbitals, "whitening": self.whitening, "head": self.head}
        self.encoder.save(path, record, arrays, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> "MQT":
        """Read a run folder."""
        with _opened(path) as (record, arrays):
            if "molecule" not in record:
                raise InputError(
                    f"{path} holds only a pretrained encoder. Train a model from it with "
                    f"`qgt mqt train MOLECULE --init {path}`."
                )
            return cls(
                Encoder.load(path),
                Domain(**{name: arrays[f"domain.{name}"] for name in Domain.__annotations__}),
                Gauge(Molecule(**record["molecule"]), arrays["orbitals"]),
                arrays["whitening"],
                arrays["head"],
                record["name"],
                record["metrics"],
                record["data_hash"],
                record["reading"]["unit"],
            )
