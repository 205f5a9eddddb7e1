"""CPU seconds to predict 10,000 SMILES from file to file, beside Chemprop 2. To reach: 2x.

python tests/benchmarks/gtqc_prediction.py FOLDER --chemprop PATH

FOLDER holds esol.csv, on which both train briefly, and zinc12k.csv, whose molecules they predict.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd


def cpu_seconds(program, arguments):
    before = os.times()
    subprocess.run([program, *arguments.split()], check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chemprop", default="chemprop")
    given, qgt = parser.parse_args(), Path(sys.executable).with_name("qgt")
    with tempfile.TemporaryDirectory() as here:
        pd.read_csv(given.folder / "esol.csv")[["smiles", "logS"]].to_csv(
            f"{here}/a.csv", index=False
        )
        pd.read_csv(given.folder / "zinc12k.csv").smiles[:10_000].to_csv(
            f"{here}/b.csv", index=False
        )
        cpu_seconds(qgt, f"gtqc train {here}/a.csv --epochs 1 --out {here}/qgt")
        cpu_seconds(
            given.chemprop, f"train -i {here}/a.csv --epochs 2 --warmup-epochs 1 -o {here}/peer"
        )
        ours = cpu_seconds(qgt, f"gtqc predict {here}/qgt {here}/b.csv --out {here}/ours.csv")
        peer = cpu_seconds(
            given.chemprop,
            f"predict -i {here}/b.csv --model-paths {here}/peer/model_0/best.pt -o {here}/peer.csv",
        )
    print(f"GTQC {ours:.1f} s, Chemprop {peer:.1f} s: {peer / ours:.2f}x")


if __name__ == "__main__":
    main()
