"""CASSCF energies in tables are PySCF's lowest, from `tests/benchmarks/mqt_casscf.py`."""

import numpy as np
import pytest
from benchmarks.mqt_cases import bent, chain, posed, pyscf_hartree_fock
from pyscf import mcscf

from qgt_mqt import MQT, Molecule, Scan, active_orbitals, train

FLUORIDE = Molecule((1, 9), "6-31g", active=(2, 2))


def fit(molecule, frames, **settings):
    settings = {"preset": "continuation", "added": 19} | settings
    return train(Scan.of(molecule, frames, unit="angstrom"), **settings)


def pyscf_casscf(symbols, frame, active, chosen=None, **options):
    solver = mcscf.CASSCF(pyscf_hartree_fock(symbols, frame, **options), *active[::-1])
    return solver.run(solver.sort_mo(chosen) if chosen else None, conv_tol=1e-9).e_tot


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
    bond, lone_pair = (fit(FLUORIDE, frames, orbitals=o, added=3) for o in ("H 1s, F 2px", "F 2pz"))
    energies = [m.predict(frames[0], unit="angstrom").energies[0] for m in (bond, lone_pair)]
    assert energies[0] == pytest.approx(
        pyscf_casscf("HF", frames[0], (2, 2), [3, 6], basis="6-31g")
    )
    assert energies[1] > energies[0] + 1e-3
    assert "H1 1s" not in active_orbitals(lone_pair, frames[0], unit="angstrom").characters[0]


def test_exported_orbitals_give_pyscf_the_same_energy_in_any_pose():
    molecule = Molecule((8, 1, 1), "6-31g*", active=(2, 2))
    model = fit(molecule, bent(1.3, 0.95, 104), orbitals="4,6", tolerance=1e3)
    for frame in posed(bent([1.3, 0.95, 1.3, 0.95], [0.95, 1.3, 0.95, 1.3], 104)):
        found = active_orbitals(model, frame, unit="angstrom")
        energy = mcscf.CASCI(found.mol, 2, 2).fix_spin_(ss=0).kernel(found.coefficients)[0]
        assert energy == pytest.approx(model.predict(frame, unit="angstrom").energies[0], abs=1e-6)
        assert np.sum(found.occupations) == pytest.approx(10)
