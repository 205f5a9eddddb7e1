"""Forces, frequencies and dynamics against PySCF's FCI, and the time of a call beside PySCF's.

    OMP_NUM_THREADS=1 python tests/benchmarks/mqt_forces.py [water] [h10] [c2]

Times are CPU seconds. With --keep FOLDER, models are saved there and reused.
"""

import sys
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS
from mqt_cases import (
    bent,
    chain,
    differenced_forces,
    forces_of,
    posed,
    pyscf_frequencies,
    pyscf_solved,
    timed,
    water_corners,
)

from qgt_mqt import MQT, Molecule, Scan, exact_energies, train, vibrations
from qgt_mqt.ase import MQTCalculator

KEEP = Path(sys.argv[sys.argv.index("--keep") + 1]) if "--keep" in sys.argv else None


def trained(name, molecule, frames, target=None):
    if KEEP and (KEEP / name).exists():
        return MQT.load(KEEP / name)
    model, seconds = timed(train, Scan.of(molecule, frames, unit="angstrom"))
    print(f"{name}: trained in {seconds:.1f} s (target {target}); {model.metrics}", flush=True)
    if KEEP:
        model.save(KEEP / name)
    return model


def against_pyscf(model, frames, target):
    """An energy with forces through ASE, in turn with PySCF at its default thresholds."""
    symbols, calculator, rows = model.molecule.symbols, MQTCalculator(model), []
    for frame in frames:
        atoms = Atoms(symbols, frame, calculator=calculator)
        theirs = timed(lambda f=frame: forces_of(pyscf_solved(symbols, f, tight=False)))[1]
        ours = []
        for _ in range(3):
            calculator.reset()
            ours.append(timed(atoms.get_forces)[1])
        whole = timed(model.predict, frame, unit="angstrom", forces=True)[1]
        rows.append((theirs, np.mean(ours), whole))
    theirs, ours, whole = 1e3 * np.mean(rows, axis=0)
    ratios = np.divide(*np.transpose(rows)[:2])
    print(
        f"  PySCF {theirs:.0f} ms, ours {ours:.1f} ms: {theirs / ours:.1f}x (target {target}; "
        f"{ratios.min():.0f}x to {ratios.max():.0f}x by frame); predict with errors {whole:.1f} ms",
        flush=True,
    )


def accuracy(model, frames, differenced):
    found = model.predict(frames, unit="angstrom", forces=True)
    exact = [pyscf_solved(model.molecule.symbols, frame) for frame in frames]
    print(
        f"  energies within {1e3 * np.abs(found.energies - [s.e_tot for s in exact]).max():.1e} "
        f"mHa; forces within {np.abs(found.forces - [forces_of(s) for s in exact]).max():.1e} of "
        f"FCI's (target 1e-4); {found.flagged.sum()} flagged"
    )
    own = [differenced_forces(model, frame) for frame in frames[:differenced]]
    worst = np.abs(found.forces[:differenced] - own).max()
    print(f"  forces within {worst:.1e} of finite differences (target 1e-7)", flush=True)


def water():
    model = trained("water", Molecule((8, 1, 1)), water_corners())
    frames = bent(*np.random.default_rng(0).uniform([0.8, 0.8, 80], [1.6, 1.6, 130], (20, 3)).T)
    frames = posed(np.concatenate([bent(1.0, 1.0, 100), frames]))
    accuracy(model, frames, 8)
    against_pyscf(model, frames, 10)

    atoms = Atoms("OH2", bent(1.0, 1.1, 104)[0], calculator=MQTCalculator(model))
    BFGS(atoms, logfile=None).run(fmax=1e-4)
    ours = vibrations(model, atoms.positions, unit="angstrom").frequencies
    theirs = pyscf_frequencies("OHH", atoms.positions)
    print(f"  frequencies {ours.round(2)}, FCI's {theirs.round(2)} (target 1 per cm)")

    atoms.positions = bent(0.97, 1.1, 104)[0]
    dynamics, totals = VelocityVerlet(atoms, 0.25 * units.fs), []
    dynamics.attach(lambda: totals.append(1e3 * atoms.get_total_energy() / units.Hartree))
    seconds = timed(dynamics.run, 2000)[1]
    print(
        f"  2,000 steps of 0.25 fs in {seconds:.1f} s: drift "
        f"{abs(np.mean(totals[-200:]) - np.mean(totals[:200])):.1e} mHa (target 0.05), range "
        f"{np.ptp(totals):.3f} mHa; {atoms.calc.flagged} flagged"
    )


def h10():
    model = trained("H10", Molecule((1,) * 10), chain(10, [0.7, 2.0]), 600)
    frames = posed(chain(10, [0.75, 1.03, 1.31, 1.62, 1.9]))
    accuracy(model, frames, 1)
    against_pyscf(model, frames, 20)


def c2():
    model = trained("C2", Molecule((6, 6), active=(8, 8)), chain(2, [1.1, 2.0]), 120)
    frames = chain(2, np.linspace(1.1, 2.0, 19))
    errors = model.predict(frames, unit="angstrom").energies
    errors -= exact_energies(model, frames, unit="angstrom")
    print(f"  within {1e3 * np.abs(errors).max():.1e} mHa of CASSCF with exact CI")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (water, h10, c2)}
    for name in [word for word in sys.argv[1:] if word in parts] or parts:
        parts[name]()
