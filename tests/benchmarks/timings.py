"""Time the commands and the main public functions, on inputs that nothing was tuned to.

Usage: timings.py [WORD ...] runs the rows whose title has one of the words. "Cold" has no
compiled kernels and "warm" has them; neither has stored results. A function's first call, in a
new process with compiled kernels, includes its imports.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np

SIZES = {"small": (30, 8, 14, 4), "large": (1000, 20, 60, 6)}  # graphs, nodes from, to, H atoms
ANGLES = "--angles 0.3,0.7,0.2"
COMMANDS = [
    "--help",
    "plugins",
    "cache show",
    "cache clear",
    f"circuit 0-1,1-2 {ANGLES} --backend cirq",
    "braket preview 0-1,1-2",
    "check-backend fast",
    "data info DATA",
    f"correlate DATA {ANGLES} --out OUT.npz",
    f"correlate DATA {ANGLES},0.5,0.1 --out OUT.npz",
    "estimate DATA --device garnet",
    "distinguish DATA",
    "gtqc train DATA --epochs 5 --out OUT-gtqc",
    "gtqc predict OUT-gtqc DATA",
    "predict OUT-gtqc DATA --out OUT.csv",
    "qntk gram DATA --out OUT.npy",
    "qntk evaluate DATA --folds 3",
    "qntk train DATA --out OUT-qntk",
    "qntk predict OUT-qntk DATA",
    "compare DATA --folds 3 --models majority,weisfeiler-lehman,gntk --out OUT-compare",
    "mqt pretrain FRAMES --out OUT-encoder",
    "mqt train FRAMES --out OUT-mqt",
    "mqt predict OUT-mqt FRAMES",
    "mqt predict OUT-mqt FRAMES --forces",
    "mqt measure OUT-mqt FRAMES",
    "mqt export OUT-mqt FRAMES --out OUT.json",
    "mqt plot OUT-mqt FRAMES --out OUT.png",
]
AS_PYG = """import torch, torch_geometric.data as pyg
items = [pyg.Data(torch.ones(g.n, 8), torch.tensor(g.edges).T) for g in data]
"""
FUNCTIONS = {
    "qgt_data.load": "import qgt_data; qgt_data.load(path)",
    "correlations": "import qgt_core; qgt_core.correlations(data, [0.3, 0.7, 0.2])",
    "quantum_correlations, and backward": """import torch, qgt_gtqc
angles = torch.tensor([0.3, 0.7, 0.2], requires_grad=True)
sum(c.sum() for c in qgt_gtqc.quantum_correlations(data, angles)).backward()""",
    "QuantumConv, and backward": f"""{AS_PYG}from qgt_gtqc.pyg import QuantumConv
b = pyg.Batch.from_data_list(items)
QuantumConv(8, 32, heads=4)(b.x, b.edge_index, b.batch).sum().backward()""",
    "AddQuantumEncodings": f"""{AS_PYG}from qgt_gtqc.pyg_transforms import AddQuantumEncodings
list(map(AddQuantumEncodings(), items))""",
    "GTQCClassifier.fit, 1 epoch": """import qgt_gtqc
qgt_gtqc.GTQCClassifier(epochs=1).fit(data.graphs, data.targets)""",
    "GraphNTK.fit_transform": "import qgt_graphqntk as k; k.GraphNTK().fit_transform(data)",
    "GraphQNTK.fit_transform, at most 100 graphs": """import qgt_graphqntk as k
k.GraphQNTK().fit_transform(data.graphs[:100])""",
}
TWO_CALLS = """
import sys, time, qgt_data
path, times = sys.argv[1], []
data = qgt_data.load(path)
for _ in range(2):
    start = time.perf_counter()
    exec(sys.argv[2])
    times.append(time.perf_counter() - start)
print(times)
"""


def write_inputs(folder, size):
    """Small-world graphs in two classes as a TU folder, and a chain of hydrogen atoms."""
    count, fewest, most, atoms = SIZES[size]
    rng, edges, owners = np.random.default_rng(7), [], []
    for k in range(count):
        n = int(rng.integers(fewest, most + 1))
        graph = nx.newman_watts_strogatz_graph(n, 2, 0.15 + 0.15 * (k % 2), seed=k)
        edges += [(i + len(owners) + 1, j + len(owners) + 1) for i, j in graph.edges]
        owners += [k + 1] * n
    (folder / size).mkdir()
    tables = {"A": edges, "graph_indicator": owners, "graph_labels": np.arange(count) % 2}
    for name, rows in (tables | {"node_labels": rng.integers(3, size=len(owners))}).items():
        np.savetxt(folder / size / f"{size}_{name}.txt", rows, "%d", ", ")
    frames = (
        f"{atoms}\n\n" + "".join(f"H {0.3 * (k % 2)} 0 {k * step}\n" for k in range(atoms))
        for step in (0.8, 1.0, 1.2, 1.4)
    )
    (folder / f"{size}.xyz").write_text("".join(frames))


def timed(args, folder, kernels):
    caches = {"NUMBA_CACHE_DIR": kernels, "QGT_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    start = time.perf_counter()
    done = subprocess.run(args, cwd=folder, env=os.environ | caches, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{args}: {done.stderr}")
    return time.perf_counter() - start, done.stdout


def command_row(command, folder):
    """Cold and warm on the small input, then warm on the large one."""
    cells, own = [], tempfile.mkdtemp(dir=folder)
    for size in ("small", "small", "large")[: 3 if "DATA" in command or "FRAMES" in command else 2]:
        line = command.replace("DATA", size).replace("FRAMES", f"{size}.xyz")
        args = line.replace("OUT", f"out-{size}").split() + ["--overwrite"] * ("--out" in line)
        cells.append(timed([Path(sys.executable).with_name("qgt"), *args], folder, own)[0])
    return cells


def function_row(code, folder):
    """The first and second call on the small input, then the second on the large one."""
    runs = [[sys.executable, "-c", TWO_CALLS, size, code] for size in ("small", *SIZES)]
    _, small, large = (json.loads(timed(args, folder, str(folder / "kernels"))[1]) for args in runs)
    return [*small, large[1]]


def main():
    with tempfile.TemporaryDirectory() as name:
        for size in SIZES:
            write_inputs(Path(name), size)
        rows = [(f"qgt {command}", command_row, command) for command in COMMANDS]
        rows += [(title, function_row, code) for title, code in FUNCTIONS.items()]
        for title, measure, job in rows:
            if any(word in title for word in sys.argv[1:] or [""]):
                cells = measure(job, Path(name))
                print(
                    f"| `{title}` |", " | ".join(f"{cell:.3g}" for cell in cells), "|", flush=True
                )


if __name__ == "__main__":
    main()
