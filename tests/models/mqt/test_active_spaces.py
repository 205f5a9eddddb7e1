"""Tabled energies are those of PySCF's CASSCF, the lowest from several starts."""

import warnings

import numpy as np
import pytest
from benchmarks.mqt_cases import bent, chain, posed, pyscf_hartree_fock
from pyscf import mcscf

from qgt_core import QgtWarning
from qgt_mqt import MQT, Molecule, Scan, active_orbitals, train
from qgt_mqt.chemistry.casscf.survey import survey
from qgt_mqt.chemistry.hamiltonians import ExactSolver
from qgt_mqt.chemistry.molecule import BOHR

FLUORIDE = Molecule((1, 9), "6-31g", active=(2, 2))


def fit(molecule, frames, **settings):
    settings = {"preset": "continuation", "added": 19} | settings
    return train(Scan.of(molecule, frames, unit="angstrom"), **settings)


def pyscf_casscf(symbols, frame, active, chosen=None, **options):
    solver = mcscf.CASSCF(pyscf_hartree_fock(symbols, frame, **options), *active[::-1])
    return solver.run(solver.sort_mo(chosen) if chosen else None, conv_tol=1e-9).e_tot


def surveyed(molecule, searched, lengths):
    space = survey(molecule, np.eye(molecule.all_orbitals), chain(2, searched) / BOHR, 1)
    solver = ExactSolver(molecule.sector)
    return [space.solve(b, solver, 1, 1e-5).levels.energies[0] for b in chain(2, lengths) / BOHR]


def test_nitrogens_pi_pair_is_not_split():
    model = fit(Molecule((7, 7), active=(6, 6)), chain(2, [0.9, 1.8]))
    found = model.predict(chain(2, [1.08, 1.44, 1.8]), unit="angstrom").energies
    assert found == pytest.approx([-107.625534, -107.592845, -107.477475], abs=1e-5)


def test_nitrogen_in_a_large_basis_from_a_stretched_frame():
    found = surveyed(Molecule((7, 7), "cc-pvdz", active=(6, 6)), [2.0, 1.0], [0.94, 2.3])
    assert found == pytest.approx([-108.964468, -108.778662], abs=1e-5)


def test_lithium_fluoride_stays_ionic_until_the_other_minimum_is_lower():
    """Both exist near 3.75 Angstrom, and the nearest known one leads to the higher."""
    molecule, lengths = Molecule((3, 9), "6-31g", active=(6, 6)), [2.8, 4.4, 3.69, 3.72, 3.75]
    found = surveyed(molecule, [3.8, 3.6], lengths)
    assert found[:2] == pytest.approx([-106.905322, -106.830940], abs=2e-4)
    assert abs(np.diff(found[2:], 2)) < 1e-4


def test_the_energy_does_not_depend_on_the_frames(tmp_path):
    (frame,) = chain(2, [1.1])
    expected = pyscf_casscf("HF", frame, (2, 2), [3, 6], basis="6-31g")
    for end in (1.2, 2.5):
        fit(FLUORIDE, chain(2, [0.7, end]), preset="polynomial", features=8).save(
            tmp_path / str(end)
        )
        found = MQT.load(tmp_path / str(end)).predict(frame, unit="angstrom")
        assert found.energies == pytest.approx([expected], abs=1e-6)
        assert found.network_energies == pytest.approx([expected], abs=1e-4)


def test_orbitals_can_be_chosen_in_the_axes_of_the_first_frame():
    frames = chain(2, [0.9, 0.8, 1.0])[..., ::-1]  # Along x.
    with warnings.catch_warnings(action="error", category=QgtWarning):
        bond = fit(FLUORIDE, frames, orbitals="H 1s, F 2px", added=3)
    expected = pyscf_casscf("HF", frames[0], (2, 2), [3, 6], basis="6-31g")
    assert bond.predict(frames[0], unit="angstrom").energies == pytest.approx([expected], abs=1e-6)
    with pytest.warns(QgtWarning, match="moved far"):  # A lone pair is a saddle point here.
        fit(FLUORIDE, frames, orbitals="F 2pz", added=3)


def test_exported_orbitals_give_pyscf_the_same_energy_in_any_pose():
    molecule = Molecule((8, 1, 1), "6-31g*", active=(2, 2))
    model = fit(molecule, bent(1.3, 0.95, 104), orbitals="4,6", tolerance=1e3)
    for frame in posed(bent([1.3, 0.95, 1.3, 0.95], [0.95, 1.3, 0.95, 1.3], 104)):
        found = active_orbitals(model, frame, unit="angstrom")
        energy = mcscf.CASCI(found.mol, 2, 2).fix_spin_(ss=0).kernel(found.coefficients)[0]
        assert energy == pytest.approx(model.predict(frame, unit="angstrom").energies[0], abs=1e-6)
        assert np.sum(found.occupations) == pytest.approx(10)
