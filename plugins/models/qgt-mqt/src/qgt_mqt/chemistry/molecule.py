"""What stays the same along a curve: the atoms, the basis, the charge and the spin."""

import math
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pyscf import gto
from pyscf.data.elements import ELEMENTS
from pyscf.data.nist import BOHR
from pyscf.lib.exceptions import BasisNotFoundError

from qgt_core import Array, InputError, TooLargeError
from qgt_core.graph import real_array
from qgt_mqt.chemistry.sector import Sector, sector_of
from qgt_mqt.geometry.distances import CLOSEST_ATOMS, pair_distances

MAX_DETERMINANTS = 100_000
MAX_ORBITALS = 62  # The occupations of one spin are the bits of an int64.
MAX_ATOMS = 32
FARTHEST_ATOMS = 1000.0  # Bohr
_AFTER_HYDROGEN = ("O", "F", "S", "Cl", "Se", "Br", "I")
_IN_BOHR = {"bohr": 1.0, "angstrom": 1 / BOHR}
_BASIS_NAME = re.compile(r"[\w+*(),-]+")  # PySCF would parse anything else as a file or as code.


def in_bohr(unit: str) -> float:
    """The length of one "angstrom" or "bohr"."""
    if unit.lower() not in _IN_BOHR:
        raise InputError(f'unit must be "angstrom" or "bohr", not {unit!r}.')
    return _IN_BOHR[unit.lower()]


@dataclass(frozen=True)
class Molecule:
    """A molecule without its geometry. One that cannot be computed is refused here.

    Attributes:
        numbers: Atomic numbers, in the order of the positions.
        multiplicity: 2S + 1. Energies are those of the lowest state with this spin.
        active: (electrons, orbitals) of an active space, or None for all of them.
    """

    cacheable: ClassVar[bool] = True  # MQT reads nothing but its arguments.

    numbers: tuple[int, ...]
    basis: str = "sto-3g"
    charge: int = 0
    multiplicity: int = 1
    active: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "numbers", tuple(map(int, self.numbers)))
        object.__setattr__(self, "basis", self.basis.strip().lower())
        if self.active is not None:
            object.__setattr__(self, "active", tuple(map(int, self.active)))
        if not self.numbers or not all(0 < z < len(ELEMENTS) for z in self.numbers):
            raise InputError(f"{self.numbers} is not a list of atomic numbers.")
        if len(self.numbers) > MAX_ATOMS:
            raise TooLargeError(f"{self} has more than {MAX_ATOMS} atoms, the most that MQT takes.")
        self._check_spin()
        self._check_basis()
        self._check_space()

    def _check_spin(self) -> None:
        electrons, unpaired = self.all_electrons, self.multiplicity - 1
        if electrons < 1:
            raise InputError(f"{self} has no electrons. Lower --charge.")
        if not 0 <= unpaired <= electrons or (electrons - unpaired) % 2:
            raise InputError(
                f"Unsupported spin state: {self} has {electrons} electrons, which cannot have "
                f"multiplicity {self.multiplicity}. Pass --multiplicity {electrons % 2 + 1}, or "
                "another --charge."
            )

    def _check_basis(self) -> None:
        for symbol in dict.fromkeys(self.symbols):
            try:
                with warnings.catch_warnings(action="ignore"):
                    known = _BASIS_NAME.fullmatch(self.basis) and gto.basis.load(self.basis, symbol)
            except (BasisNotFoundError, KeyError, OSError, ValueError):
                known = False
            if not known:
                raise InputError(
                    f"Unknown basis: PySCF has no {self.basis!r} for {symbol}. Pass a --basis "
                    "such as sto-3g, 6-31g or cc-pvdz."
                )
        if gto.mole.bse_predefined_ecp(self.basis, self.symbols)[1] or "gth" in self.basis:
            raise InputError(
                f"The basis {self.basis!r} needs a core potential for {self}. Pass an "
                "all-electron --basis such as sto-3g or 3-21g."
            )

    def _check_space(self) -> None:
        alpha, beta = self.electrons
        if self.active is not None and (
            len(self.active) != 2
            or not 0 < self.active[0] <= self.all_electrons
            or (self.all_electrons - self.active[0]) % 2
            or beta < 0
            or not alpha <= self.orbitals <= self.all_orbitals - self.core
        ):
            raise InputError(
                f"--active ELECTRONS,ORBITALS cannot be {','.join(map(str, self.active))}: {self} "
                f"has {self.all_electrons} electrons in {self.all_orbitals} orbitals. The other "
                "electrons must fill whole orbitals, and the active ones must fit in theirs."
            )
        if alpha > self.orbitals:
            raise InputError(
                f"The {self.orbitals} orbitals of {self} cannot hold {alpha} electrons of one "
                "spin. Pass a larger --basis, or another --charge or --multiplicity."
            )
        if self.determinants > MAX_DETERMINANTS or self.orbitals > MAX_ORBITALS:
            raise TooLargeError(
                f"The space is too large: {self} has {self.determinants:,} determinants in "
                f"{self.orbitals} orbitals; the limits are {MAX_DETERMINANTS:,} and "
                f"{MAX_ORBITALS}. Choose an active space, such as --active "
                f"{self.multiplicity + 5},{self.multiplicity + 5}, or a smaller --basis."
            )

    @property
    def symbols(self) -> list[str]:
        return [ELEMENTS[z] for z in self.numbers]

    @property
    def all_electrons(self) -> int:
        return sum(self.numbers) - self.charge

    @cached_property
    def all_orbitals(self) -> int:
        return int(self._template.nao)

    @property
    def core(self) -> int:
        """How many orbitals are frozen, each with two electrons."""
        return 0 if self.active is None else (self.all_electrons - self.active[0]) // 2

    @property
    def orbitals(self) -> int:
        """How many orbitals are correlated. Each is two qubits."""
        return self.all_orbitals if self.active is None else self.active[-1]

    @property
    def electrons(self) -> tuple[int, int]:
        """The correlated electrons with spin up and with spin down."""
        beta = (self.all_electrons - self.multiplicity + 1) // 2 - self.core
        return beta + self.multiplicity - 1, beta

    @property
    def determinants(self) -> int:
        return math.prod(math.comb(self.orbitals, count) for count in self.electrons)

    @property
    def sector(self) -> Sector:
        """The states of the correlated electrons that have the molecule's spin."""
        return sector_of(self.orbitals, self.electrons)

    @cached_property
    def _template(self) -> Any:
        return gto.M(
            atom=[(z, (0, 0, 2 * k)) for k, z in enumerate(self.numbers)],
            unit="bohr",
            basis=self.basis,
            charge=self.charge,
            spin=self.multiplicity - 1,
            verbose=0,
        )

    def at(self, bohr: Array) -> Any:
        """The PySCF molecule with its atoms at (atoms, 3) positions."""
        return self._template.set_geom_(bohr, inplace=False)

    def geometries(self, positions: ArrayLike, unit: str) -> Array:
        """Checked positions (frames, atoms, 3) in Bohr, from one frame or many in ``unit``."""
        given, shape = real_array("positions", positions), (len(self.numbers), 3)
        if given.ndim > 3 or given.shape[-2:] != shape or not given.size:
            raise InputError(
                f"positions must have shape {shape} or (frames, {shape[0]}, 3), not {given.shape}."
            )
        bohr = given.reshape(-1, *shape) * in_bohr(unit)
        if not np.isfinite(bohr).all():
            raise InputError("positions must be finite.")
        distances = pair_distances(bohr)
        for frame, pair in np.argwhere((distances < CLOSEST_ATOMS) | (distances > FARTHEST_ATOMS)):
            i, j = (atoms[pair] + 1 for atoms in np.triu_indices(shape[0], 1))
            fault = "overlap" if distances[frame, pair] < CLOSEST_ATOMS else "are too far apart"
            raise InputError(
                f"Atoms {i} and {j} of frame {frame + 1} {fault}: their distance is "
                f"{distances[frame, pair] * BOHR:.3g} Angstrom, outside {CLOSEST_ATOMS * BOHR:.3f} "
                f"to {FARTHEST_ATOMS * BOHR:.0f}. Correct or remove that frame."
            )
        return bohr

    def geometry(self, positions: ArrayLike, unit: str) -> Array:
        """:meth:`geometries`, for exactly one frame: (atoms, 3)."""
        frames = self.geometries(positions, unit)
        if len(frames) != 1:
            raise InputError(f"Give the positions of one frame, not of {len(frames)}.")
        return frames[0]

    def __str__(self) -> str:
        ordered = sorted(self.symbols, key=lambda s: 2 if s in _AFTER_HYDROGEN else s == "H")
        counts = Counter(ordered)
        formula = "".join(f"{s}{n if n > 1 else ''}" for s, n in counts.items())
        return f"{formula}{f' (charge {self.charge:+d})' if self.charge else ''} in {self.basis}"
