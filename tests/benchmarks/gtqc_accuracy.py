"""GTQC's test scores and CPU time, by the command that a user would type.

    python tests/benchmarks/gtqc_accuracy.py FOLDER results.jsonl zinc esol:0 bace/polynomials:0,1

A run is DATA[/MODEL][:SEEDS], by default the default model and seeds 0, 1 and 2. FOLDER holds the
data files at any depth. Each run appends one line, and runs that the file already holds are
skipped. The table at the end covers the whole file, with the lines of molecule_peers.py.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from qgt_gtqc.presets import PRESETS

DATA = {  # The file, its metric, its options and the score to reach.
    "zinc": ("ZINC12k.zip", "mae", "", 0.075),
    "zinc-smiles": ("zinc12k.csv", "mae", "--split random", None),
    "esol": ("esol.csv", "rmse", "--split split", None),
    "bace": ("bace.csv", "roc_auc", "--split split", None),
    "sider": ("sider.csv", "roc_auc", "--split split --target all", None),
    "tox21": ("tox21.csv", "roc_auc", "--split split --target all --skip-bad-rows", None),
    "hiv": ("hiv.csv", "roc_auc", "--split split --skip-bad-rows", 0.80),
    "letter": ("Letter-med.zip", "error", "", 0.0311),
    "dblp": ("DBLP_v1.zip", "error", "", 0.0635),
    "qm7": ("qm7.tar.bz2", "mae", "", 0.9),
    "qm9": ("qm9.xyz.bz2", "standardised_mae_sum", "", 0.43),
}
MODELS = {
    **{name: f"--preset {name}" for name in PRESETS},
    **{f"{name}-short": f"--preset {name} --epochs 8" for name in PRESETS},
    "trained-walk": "--train-angles periodic",
    "trained-walk-short": "--train-angles periodic --angle-period 2 --epochs 8",
    "long": "--layers 6 --epochs 130 --weight-decay 0.05",
}


def train(folder, name, model, seed):
    file, metric, options, _ = DATA[name]
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("qgt"), "gtqc", "train", next(folder.rglob(file))]
        command += f"{options} {MODELS[model]} --seed {seed} --json --out {out}/run".split()
        before, start = os.times(), time.perf_counter()
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return {
        metric: result["test"][metric],
        "validation": result["validation"][metric],
        "cpu_seconds": sum(os.times()[2:4]) - sum(before[2:4]),
        "seconds": time.perf_counter() - start,
        "interval_coverage": result["test"].get("interval_coverage"),
        "shots_needed": result.get("shots_needed"),
    }


def lines_of(results):
    return [json.loads(line) for line in results.read_text().splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("runs", nargs="*")
    given = parser.parse_args()
    given.results.touch()
    for run in given.runs:
        run, _, seeds = run.partition(":")
        name, _, model = run.partition("/")
        for seed in map(int, (seeds or "0,1,2").split(",")):
            key = {"data": name, "model": model or "default", "seed": seed}
            if not any(key.items() <= line.items() for line in lines_of(given.results)):
                line = key | train(given.folder, *key.values())
                with given.results.open("a") as file:
                    print(json.dumps(line), file=file)
    groups = defaultdict(list)
    for line in lines_of(given.results):
        groups[line["data"], line["model"]].append(
            (line[DATA[line["data"]][1]], line["cpu_seconds"])
        )
    for (name, model), runs in sorted(groups.items()):
        scores, seconds = np.array(runs).T
        spread = f" ± {scores.std(ddof=1):.4f}" if runs[1:] else ""
        goal = f", to reach {DATA[name][3]}" if DATA[name][3] and model == "default" else ""
        cost = f"{len(runs)} at {np.median(seconds):.0f} s"
        print(f"{name} {model}: {scores.mean():.4f}{spread} ({cost}){goal}")


if __name__ == "__main__":
    main()
