"""Seconds for one GTQC training epoch, and peak memory, against the targets for two cores.

Usage: gtqc_epochs.py [QM7] [QM9], with QGT_DATA set.
"""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np

import qgt_data
from qgt_gtqc import Settings
from qgt_gtqc.reproduce.benchmark import locate
from qgt_gtqc.training.trainer import build_trainer

CASES = [("QM7", "frozen", 5, 2), ("QM7", "always", 3, 6), ("QM9", "frozen", 1, 45)]

for name, angles, epochs, target in CASES:
    if name not in (sys.argv[1:] or [name]):
        continue
    start = time.perf_counter()
    data = qgt_data.load(locate(name, Path(os.environ["QGT_DATA"])))
    trainer = build_trainer(data, Settings(train_angles=angles))
    marks = [time.perf_counter()]
    for epoch in range(epochs):
        trainer.epoch(epoch)
        marks.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{name}, train_angles={angles}: {np.median(np.diff(marks)):.2f} s an epoch "
        f"(target {target}), after {marks[0] - start:.1f} s of reading and set-up; "
        f"peak {peak:.1f} GB",
        flush=True,
    )
