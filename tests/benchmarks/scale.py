"""Time and peak memory of whole commands at 4,000 and 40,000 graphs.

    python tests/benchmarks/scale.py [info] [ising] [xy] [train]

The graphs are generated, and as large as NCI1's: 10 to 50 nodes. The state-vector job takes 6 to
10 nodes. Ten times the graphs may take at most 12 times the time. It needs 3 GB of temporary disk.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

QGT = str(Path(sys.executable).with_name("qgt"))
JOBS = {
    "info": ("data info DATA", (10, 50)),
    "ising": ("correlate DATA --angles 0.3,0.7,0.2 --out OUT", (10, 50)),
    "xy": ("correlate DATA --angles 0.3,0.7,0.2 --hamiltonian xy --out OUT", (6, 10)),
    "train": ("gtqc train DATA --epochs 1 --out OUT", (10, 50)),
}


def write_molecule_like(folder, count, nodes=(10, 50)):
    """A TU folder of labelled trees with a ring. The class is whether the ring is a triangle."""
    rng = np.random.default_rng(0)
    sizes, classes = rng.integers(nodes[0], nodes[1] + 1, count), rng.integers(2, size=count)
    starts, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(count), sizes)
    place = np.arange(len(owner)) - starts[owner]
    node = np.flatnonzero(place)
    parent = node - np.where(place[node] < 6, 1, rng.integers(1, 5, len(node)))
    edges = np.block([[node, starts], [parent, starts + np.where(classes, 2, 5)]]).T + 1
    edges = np.concatenate([edges, edges[:, ::-1]])
    parts = {
        "A": [f"{u}, {v}" for u, v in edges[np.argsort(edges[:, 0], kind="stable")].tolist()],
        "graph_indicator": (owner + 1).tolist(),
        "graph_labels": classes.tolist(),
        "node_labels": rng.integers(12, size=len(owner)).tolist(),
    }
    for name, lines in parts.items():
        (folder / f"G_{name}.txt").write_text("".join(f"{line}\n" for line in lines))


def measure(command, folder):
    """Wall seconds and peak megabytes of a qgt command that starts with an empty cache."""
    with tempfile.TemporaryDirectory() as scratch:
        places = {"DATA": str(folder), "OUT": f"{scratch}/out"}
        words = [QGT, *(places.get(word, word) for word in command.split())]
        environment = os.environ | {"QGT_CACHE_DIR": f"{scratch}/cache"}
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"qgt {command} failed.")
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def run(command, count, nodes):
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # A command inherits this process's peak memory.
            pool.submit(write_molecule_like, Path(folder), count, nodes).result()
        return measure(command, folder)


if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        command, nodes = JOBS[name]
        run(command, 40, nodes)  # Compiles the kernels.
        usual, large = (run(command, count, nodes) for count in (4000, 40_000))
        print(
            f"{name}: 4,000 graphs {usual[0]:.1f} s, {usual[1]:.0f} MB; "
            f"40,000 graphs {large[0]:.1f} s, {large[1]:.0f} MB; "
            f"{'met' if large[0] <= 12 * usual[0] else 'MISSED'}",
            flush=True,
        )
