"""Default training with --active, against PySCF's CASSCF.

    OMP_NUM_THREADS=1 python tests/benchmarks/mqt_casscf.py [NAME ...]

PySCF searches on its own at a few bond lengths: from Hartree-Fock, from MP2's natural orbitals,
from a higher spin's orbitals, and from its best orbitals at the neighbouring lengths. Every 0.01
Angstrom it takes one iteration from the model's exported orbitals, which shows whether the energy
is a CASSCF solution. Differences along that grid show whether a branch is lost in between.
"""

import sys

import numpy as np
from mqt_cases import chain, pyscf_molecule, timed
from pyscf import lo, mcscf, mp, scf

from qgt_mqt import Molecule, Scan, active_orbitals, train

CASES = {
    "N2-short": ((7, 7), "sto-3g", (6, 6), 0.9, 1.8),
    "N2-long": ((7, 7), "cc-pvdz", (6, 6), 0.9, 3.0),
    "HF-short": ((1, 9), "6-31g", (2, 2), 0.7, 1.2),
    "HF-long": ((1, 9), "6-31g", (2, 2), 0.7, 2.5),
    "LiF": ((3, 9), "6-31g", (6, 6), 1.2, 6.0),
    "F2": ((9, 9), "6-31g", (2, 2), 1.1, 3.0),
    "CO": ((6, 8), "6-31g", (6, 6), 0.9, 2.2),
    "LiH": ((3, 1), "6-31g", (2, 2), 1.0, 5.0),
}


def casscf(mol, active, orbitals, cycles=12):
    mean_field = scf.RHF(mol).set(chkfile=None, _eri=mol.intor("int2e", aosym="s8"))
    solver = mcscf.CASSCF(mean_field, active[1], active[0])
    solver.fix_spin_(ss=0)
    return solver.set(max_cycle_macro=cycles, conv_tol=1e-6, canonicalization=False).run(orbitals)


def own_starts(mol):
    mean_field, triplet = scf.RHF(mol).run(chkfile=None), mol.copy().set(spin=2)
    yield mean_field.mo_coeff
    yield mcscf.addons.make_natural_orbitals(mp.MP2(mean_field).run())[1]
    yield scf.ROHF(triplet).run(chkfile=None).mo_coeff


def lowest(molecule, lengths):
    mols = [pyscf_molecule(molecule.symbols, f, molecule.basis) for f in chain(2, lengths)]
    roots = [lo.orth.lowdin(mol.intor("int1e_ovlp")) for mol in mols]

    def best(k, starts, *known):
        found = [casscf(mols[k], molecule.active, start) for start in starts]
        return min([*known, *found], key=lambda solver: solver.e_tot)

    found = [best(k, own_starts(mol)) for k, mol in enumerate(mols)]
    onwards = [(k, k + 1) for k in range(len(mols) - 1)]
    for origin, k in onwards + [pair[::-1] for pair in reversed(onwards)]:
        carried = roots[k] @ np.linalg.solve(roots[origin], found[origin].mo_coeff)
        found[k] = best(k, [carried], found[k])
    return np.array([solver.e_tot for solver in found])


def compare(name):
    numbers, basis, active, low, high = CASES[name]
    molecule = Molecule(numbers, basis, active=active)
    scan = Scan.of(molecule, chain(2, [low, high]), unit="angstrom")
    model, seconds = timed(train, scan, features=64 if name == "N2-long" else None)
    lengths = np.linspace(low, high, 4 if name in ("N2-long", "LiF") else 6).round(2)
    theirs = lowest(molecule, lengths)
    above = 1e3 * (model.predict(chain(2, lengths), unit="angstrom").energies - theirs)
    found = dict(zip(lengths.tolist(), theirs.round(6).tolist(), strict=True))
    print(
        f"{name}: trained in {seconds:.0f} s, {model.metrics['casscf_branches']} branches, "
        f"reported {model.metrics['estimated_error_mha']:.1e} mHa\n"
        f"  above PySCF's own search (target 0.5): {above.round(4)} mHa\n  PySCF: {found}",
        flush=True,
    )
    return model, np.arange(low, high + 0.005, 0.01)


def on_grid(model, lengths):
    frames, theirs = chain(2, lengths), []
    for frame in frames:
        found = active_orbitals(model, frame, unit="angstrom")
        theirs.append(casscf(found.mol, model.molecule.active, found.coefficients, 1).e_tot)
    ours = model.predict(frames, unit="angstrom").energies
    steps = 1e3 * np.abs(np.diff(ours, 6)) / 10  # A lone step of size s gives 10 s.
    print(
        f"  {len(theirs)} points: within {1e3 * np.abs(ours - theirs).max():.1e} mHa of "
        f"PySCF; largest step {steps.max():.1e} mHa at {lengths[steps.argmax() + 3]:.2f}",
        flush=True,
    )
    return ours


if __name__ == "__main__":
    curves = {}
    for name in sys.argv[1:] or CASES:
        model, grid = compare(name)
        if name in list(CASES)[:5]:
            curves[name] = on_grid(model, grid)
    if {"HF-short", "HF-long"} <= curves.keys():
        gap = curves["HF-short"] - curves["HF-long"][: len(curves["HF-short"])]
        print(f"The two HF models agree to {1e3 * np.abs(gap).max():.1e} mHa (target 0.05)")
