import math

import numpy as np
import pytest
from benchmarks.mqt_cases import PAPER, bent, chain, paper_points, pyscf_fci, pyscf_hartree_fock
from pyscf import mcscf
from pyscf.fci import spin_op

from qgt_core import Expectation, execute, registry
from qgt_mqt import Molecule, Scan, exact_energies, hartree_fock_energies, load_scan, train
from qgt_mqt.chemistry.hamiltonians import ExactSolver, SectorHamiltonian
from qgt_mqt.chemistry.orbitals import AllOrbitals
from qgt_mqt.chemistry.sector import Sector
from qgt_mqt.settings import MAPPINGS
from qgt_mqt.surface import span


def quick(molecule, frames, unit="angstrom", **settings):
    """By default a model that is far from converged."""
    settings = {"preset": "polynomial", "added": 0, "head_steps": 1, "tolerance": 1e6} | settings
    return train(Scan.of(molecule, frames, unit=unit), **settings)


@pytest.mark.parametrize(
    ("orbitals", "electrons"), [(1, (1, 1)), (6, (3, 3)), (5, (3, 2)), (5, (3, 1))]
)
def test_sector_is_a_whole_orthonormal_basis_of_one_spin(orbitals, electrons):
    basis, (up, down) = Sector(orbitals, electrons).basis.toarray(), electrons
    weyl = (up - down + 1) * math.comb(orbitals + 1, down) * math.comb(orbitals + 1, up + 1)
    np.testing.assert_allclose(basis.T @ basis, np.eye(weyl // (orbitals + 1)), atol=1e-12)
    state, spin = basis.sum(axis=1) / np.sqrt(basis.shape[1]), (up - down) / 2
    assert spin_op.spin_square0(state, orbitals, electrons)[0] == pytest.approx(spin * (spin + 1))


@pytest.mark.parametrize("multiplicity", [1, 3])
def test_the_spans_table_gives_what_applying_the_hamiltonian_gives(multiplicity, monkeypatch):
    molecule, rng = Molecule((3, 1), multiplicity=multiplicity), np.random.default_rng(0)
    sector, bohr = molecule.sector, chain(2, [3.0])[0]
    gauge = AllOrbitals(molecule, AllOrbitals.reference_orbitals(molecule, bohr))
    hamiltonian = SectorHamiltonian(sector, gauge.integrals(bohr))
    monkeypatch.setattr(span, "_BLOCK_BYTES", 2 * 8 * sector.pairs * sector.size)
    partly = span.Span.of(sector, rng.normal(size=(3, sector.size))).with_table()
    partly = partly.including(rng.normal(size=(4, sector.size)))
    states, whole = partly.states, partly.with_table()
    expected = np.tril(states @ hamiltonian.apply(states).T)
    for found in (partly, whole):
        np.testing.assert_allclose(np.tril(found.matrix(hamiltonian)), expected, atol=1e-12)
    mixture = states.sum(axis=0) / np.sqrt(7)
    assert whole.tabled == 7
    assert whole.pair_density(mixture) == pytest.approx(sector.pair_density(mixture), abs=1e-12)


def test_the_exact_solver_leaves_a_start_of_the_wrong_symmetry():
    molecule, bohr = Molecule((3, 1)), chain(2, [3.0])[0]
    gauge = AllOrbitals(molecule, AllOrbitals.reference_orbitals(molecule, bohr))
    hamiltonian = SectorHamiltonian(molecule.sector, gauge.integrals(bohr))
    levels, states = np.linalg.eigh(hamiltonian.apply(np.eye(molecule.sector.size)))
    found = ExactSolver(molecule.sector, states.T[[2]]).lowest(hamiltonian, 1)  # A pi state.
    assert found.energies == pytest.approx(levels[:1], abs=1e-10)


@pytest.mark.parametrize("name", PAPER)
def test_reference_energies_are_the_golden_ones(name):
    bohr, expected = (part[::12] for part in paper_points(name))
    model = quick(load_scan(name).molecule, bohr, "bohr")
    np.testing.assert_allclose(
        exact_energies(model, bohr, unit="bohr"), expected, rtol=0, atol=1e-8
    )
    mean_field = [point["e_rhf"] for point in PAPER[name]["points"][::12]]
    assert hartree_fock_energies(model, bohr, unit="bohr") == pytest.approx(mean_field, abs=1e-6)


@pytest.mark.parametrize(
    ("symbols", "molecule"),
    [
        (["He", "H"], Molecule((2, 1), charge=1)),
        ("HH", Molecule((1, 1), "6-31g", charge=1, multiplicity=2)),
        ("HHH", Molecule((1, 1, 1), multiplicity=2)),
        (["Li", "H"], Molecule((3, 1), multiplicity=3)),
        (["He"], Molecule((2,), "cc-pvdz")),
        ("H", Molecule((1,), multiplicity=2)),
    ],
    ids=str,
)
def test_energy_has_the_requested_charge_and_spin(symbols, molecule):
    frame = chain(len(symbols), [0.9])
    spin = molecule.multiplicity - 1
    expected = pyscf_fci(symbols, frame, basis=molecule.basis, charge=molecule.charge, spin=spin)
    model = quick(molecule, frame, head_steps=200)
    assert model.predict(frame, unit="angstrom").energies == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("symbols", "molecule", "frames"),
    [
        ("OHH", Molecule((8, 1, 1), active=(4, 4)), bent([0.9, 1.0, 1.1], 1.0, 104)),
        (["Li", "H"], Molecule((3, 1), active=(2, 3)), chain(2, [1.2, 1.6, 2.0])),
        ("OH", Molecule((8, 1), multiplicity=2, active=(7, 5)), chain(2, [0.9, 1.0, 1.1])),
    ],
    ids=["water", "half of a degenerate pair", "radical"],
)
def test_hartree_fock_active_space_is_pyscfs_casci(symbols, molecule, frames):
    solvers = [pyscf_hartree_fock(symbols, f, spin=molecule.multiplicity - 1) for f in frames]
    expected = [mcscf.CASCI(s, molecule.active[1], molecule.active[0]).kernel()[0] for s in solvers]
    model = quick(molecule, frames, head_steps=200, orbitals="hartree-fock")
    assert model.predict(frames, unit="angstrom").energies == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def h4():
    """A lopsided geometry, and a state that is far enough from converged to be generic."""
    frame = np.array([[0, 0, 0], [0, 0, 0.8], [1.3, 0, 0.3], [1.5, 0.7, 0.6]])
    return quick(Molecule((1, 1, 1, 1)), frame), frame


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("backend", ["numpy", "pennylane", "cirq"])
def test_exported_state_and_hamiltonian_give_the_predicted_energy(h4, backend, mapping):
    if backend not in registry.names("backend"):
        pytest.skip(f"needs the {backend} backend")
    model, frame = h4
    energy = Expectation(model.hamiltonian(frame, unit="angstrom", mapping=mapping))
    program = model.program(frame, unit="angstrom", mapping=mapping)
    (result,) = execute([program], energy, backend=backend)
    assert result.values == pytest.approx(
        model.predict(frame, unit="angstrom").energies[0], abs=1e-10
    )


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_spectrum_is_that_of_pennylanes_qchem(h4, mapping):
    qml = pytest.importorskip("pennylane")
    model, frame = h4
    molecule = qml.qchem.Molecule(["H"] * 4, frame, unit="angstrom")
    theirs, n = qml.qchem.molecular_hamiltonian(molecule, mapping=mapping.replace("-", "_"))
    ours = model.hamiltonian(frame, unit="angstrom", mapping=mapping).apply(np.eye(2**n))
    expected = np.linalg.eigvalsh(theirs.sparse_matrix(range(n)).toarray())
    np.testing.assert_allclose(np.linalg.eigvalsh(ours), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_qubits_mean_what_they_do_in_pennylane(mapping):
    qml = pytest.importorskip("pennylane")
    frame = chain(2, [1.6])
    state = quick(Molecule((3, 1)), frame).state(frame, unit="angstrom", mapping=mapping)
    basis = "occupation_number" if mapping == "jordan-wigner" else "bravyi_kitaev"
    assert f"{np.abs(state).argmax():012b}" == "".join(map(str, qml.qchem.hf_state(4, 12, basis)))
