"""Quantum attention beside its controls, and fine-tuning beside training from scratch.

    OMP_NUM_THREADS=1 python tests/benchmarks/mqt_controls.py [SEED ...]

Every row has the same geometries, orbitals, head and optimiser.
"""

import functools
import sys
import time

from mqt_cases import PAPER, paper_points, posed, pyscf_fci
from mqt_curves import water_frames

from qgt_mqt import Molecule, Scan, load_scan, paper_geometries, pretrain, train

CONTROLS = {
    "quantum attention": {},
    "classical transformer": {"preset": "classical"},
    "untrained network": {"steps": 0},
    "polynomial basis": {"preset": "polynomial"},
}


def trial(label, source, positions, exact, unit, **settings):
    """Print the mean and largest error, and the CPU time to train."""
    start = time.process_time()
    model = train(source, **settings)
    seconds = time.process_time() - start
    errors = 1e3 * (model.predict(positions, unit=unit).energies - exact)
    assert errors.min() > -1e-5, "an energy is below FCI"
    print(
        f"{label:34} seed {settings['seed']}: {errors.mean():.1e} / {errors.max():.1e} mHa, "
        f"{seconds:.1f} s",
        flush=True,
    )


@functools.cache
def water():
    scan = Scan.of(Molecule((8, 1, 1)), posed(water_frames(200, 10)), unit="angstrom")
    testing = water_frames(200, 11)
    return scan, testing, pyscf_fci("OHH", testing), "angstrom"


def lithium_hydride():
    """Five training points, and the test points between them."""
    five = Scan(Molecule((3, 1)), paper_geometries("LiH", [0.5, 1.5, 2.5, 3.5, 4.5]))
    unseen = [k for k in range(5, 44) if k % 10 != 4]
    return five, *(part[unseen] for part in paper_points("LiH")), "bohr"


@functools.cache
def pretrained(features):
    sources = [load_scan(name, basis="sto-3g") for name in ("H2", "BeH2", "H4")]
    start = time.process_time()
    encoder = pretrain(sources, features=features, seed=100)
    print(f"pretraining with {features} features: {time.process_time() - start:.1f} s", flush=True)
    return encoder


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:] or "012"):
        for label, settings in CONTROLS.items():
            trial(f"water, {label}", *water(), seed=seed, **settings)
        trial("water, fine-tuned", *water(), seed=seed, init=pretrained(96))
        for name, added in [("LiH, 5 points only", 0), ("LiH, filled", None)]:
            for label, init in [("from scratch", None), ("fine-tuned", pretrained(32))]:
                trial(f"{name}, {label}", *lithium_hydride(), seed=seed, init=init, added=added)
        for name in PAPER:
            for label, settings in CONTROLS.items():
                trial(f"{name}, {label}", name, *paper_points(name), "bohr", seed=seed, **settings)
