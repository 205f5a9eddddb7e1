"""A trained model: energies, forces and states at any geometry, and its run folder."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyscf.data.nist import AU2DEBYE, BOHR

from qgt_core import Array, InputError, Program, Progress
from qgt_core.program.circuits import prepare
from qgt_mqt.chemistry.casscf.space import CasscfSpace
from qgt_mqt.chemistry.hamiltonians import serial_libraries
from qgt_mqt.chemistry.molecule import Molecule, in_bohr
from qgt_mqt.chemistry.orbitals import AllOrbitals, Gauge, HartreeFockSpace
from qgt_mqt.chemistry.qubits import MolecularHamiltonian, qubit_state
from qgt_mqt.chemistry.sector import Sector
from qgt_mqt.geometry.domain import Domain
from qgt_mqt.geometry.labelling import Placement
from qgt_mqt.network.encoder import Encoder, opened, with_constant
from qgt_mqt.settings import Settings
from qgt_mqt.surface.point import Point
from qgt_mqt.surface.span import Span

_FORCE_LENGTH = 0.1 / BOHR  # A force is flagged if its error over this length passes the tolerance.


def gauge_type(molecule: Molecule, settings: Settings) -> type[Gauge]:
    """The rule for the orbitals of such a model."""
    if molecule.orbitals == molecule.all_orbitals:
        return AllOrbitals
    return HartreeFockSpace if settings.orbitals == "hartree-fock" else CasscfSpace


@dataclass(frozen=True)
class Prediction:
    """A row for each frame, in Hartree. It unpacks as ``energies, variances, outside``.

    Attributes:
        variances: <H^2> - <H>^2, which is 0 for an eigenstate.
        outside: Whether the frame is outside the training range.
        errors: How far each energy is estimated to be above the exact one.
        flagged: Whether that, or the forces' error, is beyond the model's tolerance.
        levels: The energies of all the model's states, (frames, states).
        network_energies: Those of the network's own ground state, which is the paper's method.
        forces: (frames, atoms, 3), in Hartree per unit of the positions, in their pose and order.
        force_errors: The estimated largest error of a component.
        dipoles: (frames, 3), in Debye. An ion's is about the origin of the positions.
    """

    energies: Array
    variances: Array
    outside: Array
    errors: Array
    flagged: Array
    levels: Array
    network_energies: Array | None = None
    forces: Array | None = None
    force_errors: Array | None = None
    dipoles: Array | None = None

    def __iter__(self) -> Iterator[Array]:
        return iter((self.energies, self.variances, self.outside))


@dataclass
class MQT:
    """The lowest states of one molecule as a function of its geometry; see :func:`qgt_mqt.train`.

    Methods take positions of shape (atoms, 3) or (frames, atoms, 3) in any pose, with ``unit``
    "angstrom" or "bohr". The network's states are ``with_constant(features) @ whitening @ head``.
    Predictions solve in ``span``, which holds those. Format 1 runs have none, and use them as is.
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
    span: Span | None = None

    @property
    def molecule(self) -> Molecule:
        return self.gauge.molecule

    @property
    def sector(self) -> Sector:
        return self.molecule.sector

    @property
    def settings(self) -> Settings:
        return self.encoder.settings

    def placed(self, bohr: Array) -> Placement:
        """One frame in the model's pose and labelling."""
        return Placement.of(bohr, self.domain, relabel=self.span is not None)

    def aligned(self, positions: ArrayLike, unit: str) -> Array:
        """Checked positions in the model's pose and labelling, in Bohr."""
        return np.array([self.placed(b).aligned for b in self.molecule.geometries(positions, unit)])

    def network_states(self, aligned: Array) -> Iterator[Array]:
        """The network's own unit state at each aligned geometry."""
        features = self.encoder.features(self.domain, self.molecule.numbers, aligned)
        for weights in with_constant(features) @ self.whitening:
            state = weights @ self.head
            yield state / np.linalg.norm(state)

    def _span_at(self, aligned: Array) -> Span:
        if self.span is not None:
            return self.span
        return Span.of(self.sector, next(self.network_states(aligned[None]))[None])

    def point(self, aligned: Array, state: int = 0) -> Point:
        """What the model gives at one aligned geometry, in atomic units."""
        if not 0 <= state < (count := self.settings.states):
            raise InputError(
                f"There is no state {state}: the model has {count}, numbered from 0. Train with "
                "--states for more."
            )
        shortfall = self.metrics.get("shortfall", 1.0)
        return Point(self.gauge, self._span_at, aligned, count, state, shortfall)

    def amplitudes(self, aligned: Array) -> Array:
        """The normalised ground states (frames, sector size) at aligned geometries."""
        with serial_libraries():
            return np.array([self.point(geometry).state for geometry in aligned])

    def exceeds_tolerance(self, error: float, gradient_error: float = 0.0) -> bool:
        """Whether estimated errors, in atomic units, are too large to pass in silence."""
        return bool(1e3 * max(error, gradient_error * _FORCE_LENGTH) > self.settings.tolerance)

    def predict(
        self,
        positions: ArrayLike,
        *,
        unit: str,
        state: int = 0,
        forces: bool = False,
        dipoles: bool = False,
    ) -> Prediction:
        """Energies of ``state``, never below the exact ones, and what else is asked for."""
        frames, rows = self.molecule.geometries(positions, unit), []
        with serial_libraries(), Progress("energies", len(frames)) as progress:
            places = [self.placed(frame) for frame in frames]
            own_states = self.network_states(np.array([place.aligned for place in places]))
            for frame, place in zip(frames, places, strict=True):
                point, force_error = self.point(place.aligned, state), 0.0
                row = {
                    "energies": point.energy,
                    "variances": np.square(point.residuals[state]).sum(),
                    "outside": place.outside,
                    "errors": point.error,
                    "levels": point.solution.levels.energies,
                }
                if len(self.head):
                    own = next(own_states)
                    row["network_energies"] = own @ point.solution.hamiltonian.apply(own[None])[0]
                if forces:
                    gradient, error = map(place.gradient, point.gradient(with_error=True))
                    force_error = np.abs(error).max()
                    row["forces"] = -gradient * in_bohr(unit)
                    row["force_errors"] = force_error * in_bohr(unit)
                if dipoles:
                    row["dipoles"] = AU2DEBYE * self.dipole(frame, place, point)
                rows.append(row | {"flagged": self.exceeds_tolerance(point.error, force_error)})
                progress.advance()
        return Prediction(**{name: np.array([row[name] for row in rows]) for name in rows[0]})

    def dipole(self, bohr: Array, place: Placement, point: Point) -> Array:
        """In atomic units, in the user's axes and about the user's origin."""
        middle = np.average(bohr, axis=0, weights=self.domain.weights)
        return place.vector(point.dipole) + self.molecule.charge * middle

    def solved(self, positions: ArrayLike, unit: str) -> Point:
        """The ground state at the positions of one frame."""
        return self.point(self.placed(self.molecule.geometry(positions, unit)).aligned)

    def hamiltonian(
        self, positions: ArrayLike, *, unit: str, mapping: str = "jordan-wigner"
    ) -> MolecularHamiltonian:
        """The qubit Hamiltonian of one frame, in the orbitals that :meth:`state` refers to."""
        with serial_libraries():
            integrals = self.solved(positions, unit).solution.orbitals.integrals
        return MolecularHamiltonian(integrals, mapping)

    def state(self, positions: ArrayLike, *, unit: str, mapping: str = "jordan-wigner") -> Array:
        """The ground state of one frame: 2**qubits real amplitudes, qubit 0 most significant."""
        with serial_libraries():
            return qubit_state(self.sector, self.solved(positions, unit).state, mapping)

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
        arrays |= {"whitening": self.whitening, "head": self.head, **self.gauge.arrays()}
        if self.span is not None:
            arrays |= self.span.arrays()
        self.encoder.save(path, record, arrays, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> "MQT":
        """Read a run folder."""
        with opened(path) as (encoder, record, arrays):
            if "molecule" not in record:
                raise InputError(
                    f"{path} holds only a pretrained encoder. Train a model from it with "
                    f"`qgt mqt train MOLECULE --init {path}`."
                )
            molecule, span = Molecule(**record["molecule"]), None
            if "span.states" in arrays:
                span = Span.from_arrays(molecule.sector, arrays)
            return cls(
                encoder,
                Domain(**{part.name: arrays[f"domain.{part.name}"] for part in fields(Domain)}),
                gauge_type(molecule, encoder.settings).from_arrays(molecule, arrays),
                arrays["whitening"],
                arrays["head"],
                record["name"],
                record["metrics"],
                record["data_hash"],
                record["reading"]["unit"],
                span,
            )
