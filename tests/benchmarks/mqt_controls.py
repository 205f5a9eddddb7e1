"""Quantum attention beside its controls, and fine-tuning beside training from scratch.

    OMP_NUM_THREADS=1 python tests/benchmarks/mqt_controls.py [--transfer] [SEED ...]

All share the orbitals and the search for the largest error. Eigenvector continuation has no
network: its span is exact states alone. It gets the tightest tolerance that it can reach within the
default's training time.
"""

import sys

import numpy as np
import torch  # noqa: F401  (imported before any clock starts)
from mqt_cases import PAPER, bent, paper_points, pyscf_fci, timed, water_corners

from qgt_mqt import Molecule, Scan, load_scan, paper_geometries, pretrain, train

CONTROLS = {
    "classical transformer": {"preset": "classical"},
    "untrained network": {"steps": 0},
    "polynomial basis": {"preset": "polynomial"},
}


def trial(label, source, positions, exact, unit, **settings):
    """Print the largest errors. Returns the CPU time to train."""
    model, seconds = timed(train, source, **settings)
    found = model.predict(positions, unit=unit)
    errors, own = 1e3 * (found.energies - exact), found.network_energies
    assert errors.min() > -1e-5, "an energy is below FCI"
    print(
        f"{label:36} seed {settings['seed']}: {errors.max():.1e} mHa, alone "
        f"{np.nan if own is None else 1e3 * (own - exact).max():.1e}; {seconds:.1f} s; span "
        f"{model.metrics['learned_states']} + {model.metrics['exact_states']}",
        flush=True,
    )
    return seconds


def controls(name, *case, seed):
    allowed = trial(f"{name}, quantum attention", *case, seed=seed)
    for label, settings in CONTROLS.items():
        trial(f"{name}, {label}", *case, seed=seed, **settings)
    for tolerance in (1e-4, 1e-2, 1):
        options = {"preset": "continuation", "tolerance": tolerance, "seed": seed}
        if trial(f"{name}, continuation to {tolerance:g}", *case, **options) <= allowed:
            break


def transfer(seed):
    """LiH from five frames, with no geometry added, tested between them."""
    sources = [load_scan(name, basis="sto-3g") for name in ("H2", "BeH2", "H4")]
    encoder = pretrain(sources, seed=100)
    five = Scan(Molecule((3, 1)), paper_geometries("LiH", [0.5, 1.5, 2.5, 3.5, 4.5]))
    unseen = [k for k in range(5, 44) if k % 10 != 4]
    case = five, *(part[unseen] for part in paper_points("LiH")), "bohr"
    for label, init in [("from scratch", None), ("fine-tuned", encoder)]:
        trial(f"LiH, {label}", *case, seed=seed, init=init, added=0)


if __name__ == "__main__":
    for seed in [int(word) for word in sys.argv[1:] if word.isdecimal()] or [0]:
        if "--transfer" in sys.argv:
            transfer(seed)
            continue
        for name in PAPER:
            controls(name, name, *paper_points(name), "bohr", seed=seed)
        frames = bent(
            *np.random.default_rng(11).uniform([0.8, 0.8, 80], [1.6, 1.6, 130], (100, 3)).T
        )
        source = Scan.of(Molecule((8, 1, 1)), water_corners(), unit="angstrom")
        controls("water", source, frames, pyscf_fci("OHH", frames), "angstrom", seed=seed)
