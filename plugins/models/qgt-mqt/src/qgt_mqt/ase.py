"""An ASE calculator, for ASE's optimisers, vibrations and dynamics. It needs the ``ase`` extra."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import Calculator, all_changes

from qgt_core import InputError, QgtWarning
from qgt_mqt.chemistry.hamiltonians import serial_libraries
from qgt_mqt.chemistry.molecule import BOHR
from qgt_mqt.geometry.labelling import Placement
from qgt_mqt.surface.model import MQT

_SEARCHED_WIDTH = 1e-4  # Bohr


class MQTCalculator(Calculator):
    """Energy, forces and dipole of a trained model, in ASE's units.

    It warns when the atoms leave the training range, or the estimated error passes the model's
    tolerance. ``flagged`` counts such geometries.

    Args:
        run_folder: A run folder, or a model.
        state: Which of the model's states to move on, from 0.
    """

    implemented_properties = ["energy", "free_energy", "forces", "dipole"]  # noqa: RUF012

    def __init__(self, run_folder: str | Path | MQT, state: int = 0, **options: Any) -> None:
        super().__init__(**options)
        self.model = run_folder if isinstance(run_folder, MQT) else MQT.load(run_folder)
        self.state, self.flagged = state, 0

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = tuple(all_changes),
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        assert self.atoms is not None
        model, order = self.model, self._model_order(self.atoms)
        bohr = model.molecule.geometry(self.atoms.positions[order], "angstrom")
        with serial_libraries():
            place = model.placed(bohr)
            point, checked = model.point(place.aligned, self.state), self._needs_check(place)
            gradient, *errors = map(place.gradient, point.gradient(with_error=checked))
            self.results = {
                "energy": point.energy * units.Hartree,
                "free_energy": point.energy * units.Hartree,
                "forces": -gradient[np.argsort(order)] * units.Hartree / BOHR,
            }
            if "dipole" in properties:
                self.results["dipole"] = model.dipole(bohr, place, point) * BOHR
            if checked:
                self._flag(place.outside, point.error, np.abs(errors).max())

    def _model_order(self, atoms: Atoms) -> np.ndarray:
        """The order in which the atoms' elements are the model's."""
        molecule = self.model.molecule
        if sorted(atoms.numbers) != sorted(molecule.numbers):
            raise InputError(f"The model is of {molecule}, not of {atoms.get_chemical_formula()}.")
        if atoms.pbc.any():
            raise InputError("MQT models one free molecule. Set atoms.pbc = False.")
        ranks = np.argsort(np.argsort(molecule.numbers, kind="stable"))
        return np.argsort(atoms.numbers, kind="stable")[ranks]

    def _needs_check(self, place: Placement) -> bool:
        """Estimates take as long as forces, so are skipped where training searched for errors."""
        model = self.model
        if place.outside or model.span is None:
            return True
        return bool(model.domain.aside(place.aligned[None])[0] > _SEARCHED_WIDTH)

    def _flag(self, outside: bool, error: float, gradient_error: float) -> None:
        if not outside and not self.model.exceeds_tolerance(error, gradient_error):
            return
        self.flagged += 1
        if self.flagged & (self.flagged - 1) == 0:  # The 1st, 2nd, 4th...: dynamics would flood.
            warnings.warn(
                f"This geometry is {'outside the training range' if outside else 'flagged'}, with "
                f"estimated errors of {1e3 * error:.2g} mHa and {gradient_error / BOHR:.2g} "
                f"Ha/Angstrom ({self.flagged} so far). Train on frames that include it.",
                QgtWarning,
                stacklevel=2,
            )
