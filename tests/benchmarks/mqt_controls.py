"""Quantum attention beside its controls, and fine-tuning beside training from scratch.

    OMP_NUM_THREADS=1 python tests/benchmarks/mqt_controls.py [curves] [surface] [transfer]

Every row has the same geometries, orbitals, head and optimiser, and three seeds.
"""

import functools
import sys

from mqt_cases import CONTROLS, PAPER, paper_points, posed, pyscf_fci, trial
from mqt_curves import water_frames

from qgt_mqt import Molecule, Scan, load_scan, paper_geometries, pretrain


@functools.cache
def water():
    """The arguments of ``trial`` for water's surface."""
    scan = Scan.of(Molecule((8, 1, 1)), posed(water_frames(200, 10)), unit="angstrom")
    testing = water_frames(200, 11)
    return scan, testing, pyscf_fci("OHH", testing), "angstrom"


def curves():
    for name in PAPER:
        for label, settings in CONTROLS.items():
            cell = trial(name, *paper_points(name), "bohr", **settings)
            print(f"{name:5} {label:22} {cell}", flush=True)


def surface():
    for label, settings in CONTROLS.items():
        print(f"water {label:22} {trial(*water(), **settings)}", flush=True)


def transfer():
    """One encoder, pretrained on H2, BeH2 and H4 in STO-3G, against fresh ones of its size."""
    sources = [load_scan(name, basis="sto-3g") for name in ("H2", "BeH2", "H4")]
    five = Scan(Molecule((3, 1)), paper_geometries("LiH", [0.5, 1.5, 2.5, 3.5, 4.5]))
    # Only lengths from 0.6 to 4.4 Bohr, without the training points.
    unseen = [k for k in range(5, 44) if k % 10 != 4]
    lithium_hydride = (five, *(part[unseen] for part in paper_points("LiH")), "bohr")
    encoder = pretrain(sources, features=32, steps=200, seed=100)
    for name, added in [("LiH, 5 points only", 0), ("LiH, filled", None)]:
        for label, init in [("from scratch", None), ("fine-tuned", encoder)]:
            cell = trial(*lithium_hydride, init=init, added=added)
            print(f"{name:19} {label:13} {cell}", flush=True)
    # From scratch, water is the first row of `surface`.
    encoder = pretrain(sources, features=96, steps=200, seed=100)
    print(f"{'water':19} {'fine-tuned':13} {trial(*water(), init=encoder)}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (curves, surface, transfer)}
    for name in sys.argv[1:] or parts:
        parts[name]()
