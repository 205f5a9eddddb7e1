"""Accuracy and time of `qgt mqt train` with default settings, each run in a fresh process.

python tests/benchmarks/mqt_curves.py [paper] [others] [water] [network]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from mqt_cases import PAPER, bent, chain, paper_points, posed, pyscf_fci, write_xyz
from pyscf.data.nist import BOHR

from qgt_mqt import Encoder, Settings, load_scan

QGT = str(Path(sys.executable).with_name("qgt"))
WATER = ([0.8, 0.8, 80], [1.6, 1.6, 130])


def qgt(*args):
    """The command's result on one thread with no cache, and its CPU seconds."""
    before = sum(os.times()[2:4])
    command = [QGT, "mqt", *map(str, args), "--threads", "1", "--no-cache", "--json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output), sum(os.times()[2:4]) - before


def check(label, source, options, test, exact, worst, mean=np.inf, limit=np.inf):
    run = test.with_name("run")
    trained, seconds = qgt("train", source, *options, "--out", run, "--overwrite")
    errors = 1e3 * (np.array(qgt("predict", run, test)[0]["energies"]) - exact)
    met = (
        errors.max() <= worst
        and errors.mean() <= mean
        and errors.min() >= -1e-5
        and seconds <= limit
    )
    print(
        f"{label:24} error mean {errors.mean():.1e}, max {errors.max():.1e}, min "
        f"{errors.min():.0e} mHa (target {worst}), estimated "
        f"{trained['estimated_error_mha']:.1e}; {seconds:.1f} s (target {limit}):",
        "pass" if met else "miss",
        flush=True,
    )


def paper(folder):
    for name, molecule in PAPER.items():
        bohr, exact = paper_points(name)
        test = write_xyz(folder / "test.xyz", molecule["symbols"], bohr * BOHR, decimals=14)
        for seed in range(3):
            check(f"{name}, seed {seed}", name, ["--seed", seed], test, exact, 0.05, 0.01, 60)


def from_frames(folder, label, symbols, training, testing, worst, basis="sto-3g", charge=0):
    """Train on shuffled frames in random poses, rounded as files usually are."""
    shuffled = np.random.default_rng(0).permutation(training)
    source = write_xyz(folder / "train.xyz", symbols, posed(shuffled), decimals=5)
    test = write_xyz(folder / "test.xyz", symbols, posed(testing, 1), decimals=14)
    exact = pyscf_fci(symbols, testing, basis=basis, charge=charge)
    check(label, source, ["--basis", basis, "--charge", charge], test, exact, worst)


def others(folder):
    for label, symbols, shape, low, high, options in [
        ("HeH+", ["He", "H"], lambda r: chain(2, r), 0.4, 3, {"basis": "6-31g", "charge": 1}),
        ("H6 chain", ["H"] * 6, lambda r: chain(6, r), 0.6, 3, {}),
        ("HF", ["F", "H"], lambda r: chain(2, r), 0.6, 2.5, {}),
        ("H3+ bend", ["H"] * 3, lambda a: bent(0.9, 0.9, a), 50, 180, {"charge": 1}),
    ]:
        training, testing = np.linspace(low, high, 6), np.linspace(low, high, 22)[1:-1]
        from_frames(folder, label, symbols, shape(training), shape(testing), 0.1, **options)


def water_frames(count, seed):
    return bent(*np.random.default_rng(seed).uniform(*WATER, (count, 3)).T)


def water(folder):
    corners = bent(*np.reshape(np.meshgrid(*np.transpose(WATER)), (3, -1)))
    for label, frames in [("200 random", water_frames(200, 10)), ("8 corner", corners)]:
        from_frames(folder, f"water, {label} frames", "OHH", frames, water_frames(200, 11), 1.6)


def network(_):
    torch.set_num_threads(1)
    layers = Encoder.fresh(Settings()).network
    for name in PAPER:
        scan = load_scan(name)
        for count, target in [(1, 40), (16, 120)]:
            bohr, times = torch.tensor(scan.bohr[-count:], dtype=torch.float32), []
            for _ in range(7):
                start = time.process_time()
                layers(bohr, scan.molecule.numbers).square().sum().backward()
                times.append(1e3 * (time.process_time() - start))
            took = np.median(times)
            print(
                f"{name:4} forward and backward, {count:2} geometries: {took:.0f} ms "
                f"(target {target}): {'pass' if took <= target else 'miss'}"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, others, water, network)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
