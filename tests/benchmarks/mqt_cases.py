"""Geometries and independent reference energies for MQT's tests and benchmarks. Angstrom."""

import contextlib
import functools
import json
import math
import time
from pathlib import Path

import numpy as np
from pyscf import ao2mo, fci, gto, lo, mcscf, scf
from pyscf.data.nist import BOHR
from scipy.linalg import eigh

PAPER = json.loads((Path(__file__).parents[1] / "golden/fci.json").read_text())["molecules"]


def paper_points(name):
    """The 49 test geometries, in Bohr, and their FCI energies."""
    points = PAPER[name]["points"]
    return np.array([p["coords"] for p in points]), np.array([p["e_fci_singlet"] for p in points])


def chain(atoms, spacings):
    return np.array([[[0, 0, k * r] for k in range(atoms)] for r in spacings], dtype=float)


def bent(first, second, degrees):
    """A central atom and two others; the arguments broadcast."""
    first, second, angle = np.broadcast_arrays(first, second, np.radians(np.atleast_1d(degrees)))
    frames = np.zeros((len(angle), 3, 3))
    frames[:, 1, 0] = first
    frames[:, 2, 0], frames[:, 2, 1] = second * np.cos(angle), second * np.sin(angle)
    return frames


def posed(frames, seed=0):
    """Each frame moved and turned at random, and mirrored half of the time."""
    rng = np.random.default_rng(seed)
    turns = np.linalg.svd(rng.normal(size=(len(frames), 3, 3)))
    return np.asarray(frames) @ turns.U @ turns.Vh + rng.normal(size=(len(frames), 1, 3))


def write_xyz(path, symbols, frames, comment="", decimals=8):
    lines = []
    for frame in frames:
        lines += [str(len(symbols)), comment]
        lines += [
            " ".join([symbol, *(f"{x:.{decimals}f}" for x in position)])
            for symbol, position in zip(symbols, frame, strict=True)
        ]
    path.write_text("\n".join(lines) + "\n")
    return path


def pyscf_molecule(symbols, frame, basis="sto-3g", charge=0, spin=0):
    atoms = list(zip(symbols, frame, strict=True))
    return gto.M(atom=atoms, basis=basis, charge=charge, spin=spin, verbose=0)


def pyscf_hartree_fock(*molecule, **options):
    return scf.RHF(pyscf_molecule(*molecule, **options)).run(conv_tol=1e-12, chkfile=None)


@functools.cache
def _states_of_one_spin(orbitals, electrons):
    size = math.prod(math.comb(orbitals, count) for count in electrons)
    square = [fci.spin_op.contract_ss(v, orbitals, electrons).ravel() for v in np.eye(size)]
    values, vectors = np.linalg.eigh(square)
    return vectors[:, values < values[0] + 0.1]


def pyscf_levels(symbols, frame, count=1, **options):
    """The lowest levels of the molecule's spin, from PySCF's whole FCI matrix."""
    mol = pyscf_molecule(symbols, frame, **options)
    orbitals = lo.orth.lowdin(mol.intor("int1e_ovlp"))
    one_body = orbitals.T @ scf.hf.get_hcore(mol) @ orbitals
    two_body = ao2mo.full(mol.intor("int2e", aosym="s8"), orbitals)
    order, matrix = fci.direct_spin1.pspace(one_body, two_body, mol.nao, mol.nelec, np=5000)
    basis = _states_of_one_spin(mol.nao, mol.nelec)[order]
    levels = eigh(basis.T @ matrix @ basis, eigvals_only=True, subset_by_index=(0, count - 1))
    return levels + mol.energy_nuc()


def pyscf_fci(symbols, frames, **options):
    return np.array([pyscf_levels(symbols, frame, **options)[0] for frame in frames])


def pyscf_solved(symbols, frame, tight=True, **options):
    """PySCF's FCI in the form that has an analytic gradient."""
    mean_field = scf.RHF(pyscf_molecule(symbols, frame, **options)).run(chkfile=None)
    solver = mcscf.CASCI(mean_field, mean_field.mol.nao, mean_field.mol.nelec)
    solver.fcisolver = fci.solver(mean_field.mol, singlet=not mean_field.mol.spin)
    if tight:
        solver.fcisolver.set(conv_tol=1e-13, max_cycle=500)
    return solver.run()


def forces_of(solver):
    """In Hartree per Angstrom."""
    with contextlib.redirect_stdout(None):  # Its orbital response warns, whatever `verbose` is.
        return -solver.nuc_grad_method().kernel() / BOHR


def differenced_forces(model, frame, step=5e-5, **options):
    steps = step * np.eye(frame.size).reshape(-1, *frame.shape)
    both = np.concatenate([frame + steps, frame - steps])
    ahead, behind = np.split(model.predict(both, unit="angstrom", **options).energies, 2)
    return (behind - ahead).reshape(frame.shape) / (2 * step)


def pyscf_frequencies(symbols, frame, step=2e-3):
    """Per cm, from differences of PySCF's FCI gradient and by its own harmonic analysis."""
    from pyscf.hessian import thermo

    steps = step * np.eye(frame.size).reshape(-1, *frame.shape)
    ahead, behind = (
        np.array([forces_of(pyscf_solved(symbols, f)) for f in frame + sign * steps])
        for sign in (1, -1)
    )
    hessian = ((behind - ahead) / (2 * step) * BOHR**2).reshape(*frame.shape, *frame.shape)
    found = thermo.harmonic_analysis(pyscf_molecule(symbols, frame), hessian.swapaxes(1, 2))
    return found["freq_wavenumber"]


def water_corners(low=(0.8, 0.8, 80), high=(1.6, 1.6, 130)):
    return bent(*np.reshape(np.meshgrid(*zip(low, high, strict=True)), (3, -1)))


def timed(function, *args, **options):
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return function(*args, **options), time.process_time() - start
