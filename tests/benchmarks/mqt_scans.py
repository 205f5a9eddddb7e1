"""The error that training reports, beside the true worst on 200 unseen geometries.

    OMP_NUM_THREADS=1 python tests/benchmarks/mqt_scans.py [NUMBER ...]

Each scan trains on the corners of its range, with default settings and then roughly, where the
errors are large enough to test the report. It holds if the truth is under 3 times it, or 0.01 mHa.
"""

import itertools
import sys

import numpy as np
from mqt_cases import bent, chain, posed, pyscf_levels, timed

from qgt_mqt import Molecule, Scan, train

ROUGH = {"preset": "polynomial", "features": 3, "head_steps": 50, "tolerance": 300}


def rectangle(side):
    return np.array([[[0, 0, 0], [0, 0, 1.2], [r, 0, 0], [r, 0, 1.2]] for r in side])


def hexagon(degrees):
    """Alternate atoms turn about the centre, from one pairing of the bonds to the other."""
    angles = np.radians(60 * np.arange(6) + np.outer(degrees, np.arange(6) % 2))
    return 1.2 * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1)


def line(*gaps):
    return np.cumsum([0 * gaps[0], *gaps], axis=0).T[..., None] * [0, 0, 1]


def bond(lengths):
    return chain(2, lengths)


H3, WATER = Molecule((1, 1, 1), "6-31g", multiplicity=2), Molecule((8, 1, 1))
SCANS = [
    ("H3 through the equilateral crossing", H3, lambda a: bent(1, 1, a), [(45, 80)], 1),
    ("H3, a surface round that crossing", H3, bent, [(0.8, 1.3), (0.8, 1.3), (45, 80)], 1),
    ("H + H2, collinear", H3, line, [(0.6, 2.0), (0.6, 2.0)], 1),
    ("H4 through the square", Molecule((1,) * 4), rectangle, [(0.7, 2.0)], 1),
    ("H5 chain, four bonds", Molecule((1,) * 5, multiplicity=2), line, [(0.8, 1.4)] * 4, 1),
    ("H6 chain", Molecule((1,) * 6), lambda r: chain(6, r), [(0.6, 3.0)], 1),
    ("H6 ring between its pairings", Molecule((1,) * 6), hexagon, [(-20, 20)], 1),
    ("LiH, three singlets", Molecule((3, 1)), bond, [(1.0, 5.0)], 3),
    ("OH, a degenerate ground state", Molecule((8, 1), multiplicity=2), bond, [(0.7, 3.0)], 1),
    ("BH, triplet", Molecule((5, 1), multiplicity=3), bond, [(0.9, 3.5)], 1),
    ("Water, equal bonds", WATER, lambda r, a: bent(r, r, a), [(0.85, 1.25), (80, 120)], 1),
    ("Water, three coordinates", WATER, bent, [(0.8, 1.6), (0.8, 1.6), (80, 130)], 1),
]


def scan(name, molecule, shape, ranges, states):
    corners = shape(*np.transpose(list(itertools.product(*ranges))).astype(float))
    frames = shape(*np.random.default_rng(0).uniform(*np.transpose(ranges), (200, len(ranges))).T)
    options = {"basis": molecule.basis, "spin": molecule.multiplicity - 1}
    exact = np.array([pyscf_levels(molecule.symbols, f, states, **options) for f in frames])
    for label, settings in (("default", {}), ("rough", ROUGH)):
        source = Scan.of(molecule, posed(corners), unit="angstrom")
        model, seconds = timed(train, source, states=states, **settings)
        found, metrics = model.predict(posed(frames, 1), unit="angstrom"), model.metrics
        errors, reported = 1e3 * (found.levels - exact), metrics["estimated_error_mha"]
        assert errors.min() > -1e-5, "an energy is below FCI"
        print(
            f"{name:36} {label:7} true {errors.max():.1e}, reported {reported:.1e} mHa: "
            f"{'holds' if errors.max() < max(3 * reported, 0.01) else 'MISS'}; network alone "
            f"{1e3 * (found.network_energies - exact[:, 0]).max():.1e}; span "
            f"{metrics['learned_states']} + {metrics['exact_states']} of {metrics['amplitudes']}; "
            f"{found.outside.sum()} outside; {seconds:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    for number in map(int, sys.argv[1:]) if sys.argv[1:] else range(1, len(SCANS) + 1):
        scan(*SCANS[number - 1])
