"""Geometries and independent reference energies for MQT's tests and benchmarks. Angstrom."""

import json
from pathlib import Path

import numpy as np
from pyscf import fci, gto, scf
from scipy.stats import ortho_group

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
    return np.array([f @ ortho_group.rvs(3, random_state=rng) + rng.normal(size=3) for f in frames])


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


def pyscf_hartree_fock(symbols, frame, basis="sto-3g", charge=0, spin=0):
    atoms = list(zip(symbols, frame, strict=True))
    mol = gto.M(atom=atoms, basis=basis, charge=charge, spin=spin, verbose=0)
    return scf.RHF(mol).run(conv_tol=1e-12)


def pyscf_fci(symbols, frames, **options):
    """PySCF's FCI in its own orbitals. Spaces this small are diagonalised whole."""
    solvers = (fci.FCI(pyscf_hartree_fock(symbols, frame, **options)) for frame in frames)
    return np.array([solver.kernel(pspace_size=1500)[0] for solver in solvers])
