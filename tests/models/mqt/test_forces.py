import itertools
import warnings

import numpy as np
import pytest
from benchmarks.mqt_cases import (
    bent,
    chain,
    differenced_forces,
    forces_of,
    posed,
    pyscf_fci,
    pyscf_frequencies,
    pyscf_solved,
)

from qgt_core import InputError, QgtWarning
from qgt_mqt import Molecule, Scan, train, vibrations

WATER, H4 = Molecule((8, 1, 1)), Molecule((1, 1, 1, 1))
ROUGH = {"preset": "polynomial", "features": 3, "added": 4, "head_steps": 20, "tolerance": 1e4}
EQUILIBRIUM = bent(1.0285, 1.0285, 96.75)[0]


def fit(molecule, frames, **settings):
    return train(Scan.of(molecule, frames, unit="angstrom"), **settings)


@pytest.fixture(scope="module")
def water():
    """From frames that keep the two bonds equal."""
    bonds = [0.85, 0.85, 1.25, 1.25]
    return fit(WATER, bent(bonds, bonds, [80, 120, 80, 120]), steps=0, features=24)


@pytest.mark.parametrize(
    ("molecule", "settings"),
    [
        (WATER, {}),
        (WATER, {"states": 2}),
        (Molecule((8, 1, 1), charge=1, multiplicity=2), {}),
        (Molecule((8, 1, 1), active=(4, 4)), {"orbitals": "4,3,6,7"}),
    ],
    ids=["all orbitals", "excited", "radical", "casscf"],
)
def test_forces_are_the_derivative_even_of_a_rough_model(molecule, settings):
    """Its orbitals' and its pose's dependence on the geometry count for much."""
    model = fit(
        molecule, bent([0.9, 1.1, 0.9], [0.9, 0.95, 1.2], [95, 115, 100]), **ROUGH, **settings
    )
    state = settings.get("states", 1) - 1
    # With equal bonds the two labellings meet, in a kink as large as the model's error.
    for frame, limit in zip(posed(bent([1.3, 1.0], [0.9, 1.0], 100)), [1e-7, 1e-5], strict=True):
        found = model.predict(frame, unit="angstrom", forces=True, state=state)
        assert found.errors > 1e-7
        assert found.forces[0] == pytest.approx(
            differenced_forces(model, frame, state=state), abs=limit
        )


def test_forces_of_state_averaged_casscf():
    model = fit(Molecule((3, 1), active=(2, 2)), chain(2, [1.5]), orbitals="2,3", states=2, **ROUGH)
    (frame,) = posed(chain(2, [1.6]))
    found = model.predict(frame, unit="angstrom", forces=True, state=1).forces[0]
    assert found == pytest.approx(differenced_forces(model, frame, 1e-3, state=1), abs=1e-6)


def test_forces_equal_fcis_in_any_pose_order_and_unit(water):
    frames = posed(bent([0.9, 1.0, 1.2], [0.9, 1.01, 1.2], [85, 100, 115]))[:, [0, 2, 1]]
    found = water.predict(frames, unit="angstrom", forces=True)
    exact = [forces_of(pyscf_solved("OHH", frame)) for frame in frames]
    np.testing.assert_allclose(found.forces, exact, atol=1e-4)
    assert not found.flagged.any()
    in_bohr = water.predict(frames / 0.52917721092, unit="bohr", forces=True)
    np.testing.assert_allclose(in_bohr.forces, found.forces * 0.52917721092, atol=1e-7)


def test_symmetric_frames_give_the_asymmetric_stretch_too(water):
    found = vibrations(water, posed([EQUILIBRIUM])[0], unit="angstrom")
    assert found.frequencies == pytest.approx(pyscf_frequencies("OHH", EQUILIBRIUM), abs=2)


def test_a_force_is_flagged_by_its_own_error():
    """A chain that was trained with equal bonds, with one atom moved a little along it."""
    model = fit(Molecule((1,) * 8), chain(8, [1.0]), preset="continuation")
    frames = chain(8, [1.0, 1.0])
    frames[1, 2, 2] += 0.005
    found = model.predict(frames, unit="angstrom", forces=True)
    assert not found.outside.any() and (found.errors < 1e-4).all()
    assert found.flagged.tolist() == [False, True]
    true = np.abs(found.forces[1] - forces_of(pyscf_solved("H" * 8, frames[1]))).max()
    assert true / 3 < found.force_errors[1] < 3 * true
    with pytest.warns(QgtWarning, match="Frequencies are flagged"):
        vibrations(model, frames[0], unit="angstrom")


def test_exchanging_like_atoms_changes_nothing():
    model, (frame,) = fit(H4, chain(4, [0.8, 1.4]), **ROUGH), posed(chain(4, [1.1]))
    orders = np.array(list(itertools.permutations(range(4))))
    lopsided = frame + np.random.default_rng(0).normal(scale=0.3, size=(4, 3))
    for shape in (lopsided, frame):
        found = model.predict(shape[orders], unit="angstrom", forces=True)
        assert np.ptp(found.energies) < 1e-10
        np.testing.assert_allclose(found.forces, found.forces[0][orders], atol=1e-8)
    assert not found.outside.any()
    assert found.energies[0] == pytest.approx(pyscf_fci("HHHH", [frame])[0], abs=1e-3)


def test_exchange_among_too_many_atoms_to_try_every_order():
    model, rng = fit(Molecule((1,) * 6), chain(6, [0.7, 2.0]), **ROUGH), np.random.default_rng(0)
    frames = chain(6, [0.72, 1.9, 1.2])
    frames[2] += rng.normal(scale=0.2, size=(6, 3))
    for frame, outside in zip(frames, [False, False, True], strict=True):
        found = model.predict(posed([rng.permutation(frame) for _ in range(8)]), unit="angstrom")
        assert np.ptp(found.energies) < 1e-10 and (found.outside == outside).all()


def test_ase_optimises_vibrates_and_conserves_energy(water, tmp_path):
    ase = pytest.importorskip("ase")
    from ase.md.verlet import VelocityVerlet
    from ase.optimize import BFGS
    from ase.vibrations import Vibrations

    from qgt_mqt.ase import MQTCalculator

    water.save(tmp_path / "run")
    start = bent(0.95, 0.95, 104)[0][[1, 0, 2]]
    atoms = ase.Atoms("HOH", start, calculator=MQTCalculator(tmp_path / "run"))
    with warnings.catch_warnings(action="error", category=QgtWarning):
        BFGS(atoms, logfile=None).run(fmax=1e-3)
        assert atoms.get_distance(0, 1) == pytest.approx(1.0285, abs=1e-3)
        exact = pyscf_solved("HOH", atoms.positions)
        assert atoms.get_potential_energy() == pytest.approx(exact.e_tot * 27.211386, abs=1e-3)
        dipole = exact._scf.dip_moment(dm=exact.make_rdm1(), verbose=0) * ase.units.Debye
        assert atoms.get_dipole_moment() == pytest.approx(dipole, abs=1e-3)

        modes = Vibrations(atoms, name=tmp_path / "vib", delta=0.002)
        modes.run()
        own = vibrations(water, atoms.positions[[1, 0, 2]], unit="angstrom").frequencies
        assert modes.get_frequencies()[-3:].real == pytest.approx(own, abs=1)

        atoms.positions = start
        before = atoms.get_total_energy()
        VelocityVerlet(atoms, 0.1 * ase.units.fs).run(100)
        assert atoms.get_total_energy() == pytest.approx(before, abs=1e-3)

    atoms.positions *= 2
    with pytest.warns(QgtWarning, match="outside the training range"):
        atoms.get_forces()
    with pytest.raises(InputError, match="not of H2"):
        ase.Atoms("H2", chain(2, [1])[0], calculator=atoms.calc).get_forces()
