"""Accuracy and time of `qgt mqt train` with default settings, each run in a fresh process.

python tests/benchmarks/mqt_curves.py [paper] [network] [SEED ...]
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
from mqt_cases import PAPER, paper_points, write_xyz
from pyscf.data.nist import BOHR

from qgt_mqt import Encoder, Settings, load_scan

QGT = str(Path(sys.executable).with_name("qgt"))
SEEDS = [int(word) for word in sys.argv[1:] if word.isdecimal()] or [0, 1, 2]


def qgt(*args):
    """The command's result on one thread with no cache, and its CPU seconds."""
    before = sum(os.times()[2:4])
    command = [QGT, "mqt", *map(str, args), "--threads", "1", "--no-cache", "--json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output), sum(os.times()[2:4]) - before


def check(label, source, options, test, exact, worst, mean=np.inf, limit=np.inf):
    run = test.with_name("run")
    trained, seconds = qgt("train", source, *options, "--out", run, "--overwrite")
    found, predicting = qgt("predict", run, test)
    errors = 1e3 * (np.array(found["energies"]) - exact)
    met = (
        errors.max() <= worst
        and errors.mean() <= mean
        and errors.min() >= -1e-5
        and seconds <= limit
    )
    print(
        f"{label:24} error mean {errors.mean():.1e}, max {errors.max():.1e}, min "
        f"{errors.min():.0e} mHa (target {worst}), estimated "
        f"{trained['estimated_error_mha']:.1e}; {seconds:.1f} s (target {limit}), "
        f"predicting {predicting:.2f} s:",
        "pass" if met else "miss",
        flush=True,
    )


def paper(folder):
    for name, molecule in PAPER.items():
        bohr, exact = paper_points(name)
        test = write_xyz(folder / "test.xyz", molecule["symbols"], bohr * BOHR, decimals=14)
        for seed in SEEDS:
            check(f"{name}, seed {seed}", name, ["--seed", seed], test, exact, 0.05, 0.01, 60)


def network(_):
    torch.set_num_threads(1)
    layers = Encoder.fresh(Settings()).network
    layers.weights = {
        name: torch.tensor(array, dtype=torch.float32, requires_grad=True)
        for name, array in layers.weights.items()
    }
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
    parts = {part.__name__: part for part in (paper, network)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in [word for word in sys.argv[1:] if word in parts] or parts:
            parts[name](Path(scratch))
