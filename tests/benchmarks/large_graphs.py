"""Time and memory on large graphs. Each size runs in a process of its own.

    python tests/benchmarks/large_graphs.py

Targets: a million-node lattice's correlators in 10 s on one thread; an epoch on 200,000 nodes and a
million edges in 20 s and 6 GB on two cores; and linear growth from a tenth of those sizes.
"""

import resource
import subprocess
import sys
import time

import numpy as np

from qgt_core import Correlators, Graph, execute, graph_programs, hookimpl, listening


def lattice(n, steps):
    """A ring of rows, in which each node joins those so many (rows, columns) further on."""
    side = round(n**0.5)
    grid = np.arange(side**2).reshape(side, side)
    ends = [np.stack([grid, np.roll(grid, step, (0, 1))], axis=2).reshape(-1, 2) for step in steps]
    return Graph.from_edges(side**2, np.concatenate(ends))


def features(n):
    return np.random.default_rng(0).normal(size=(n, 16))


def correlators(n):
    """One Ising layer on every edge of a triangular lattice."""
    for size in (100, n):  # The first call loads the compiled code.
        graph, start = lattice(size, [(0, 1), (1, 0), (1, 1)]), time.process_time()
        execute(graph_programs([graph], [0.4, 0.5, 0.3]), Correlators(graph.edges))
    return graph, f"{time.process_time() - start:.2f} s"


def wide_lattice(n):
    return lattice(n, [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2)])


def training(n):
    """The default model's epochs, with 12 layers. The first also trains the attention."""
    from qgt_data import Dataset
    from qgt_gtqc import Settings, train

    class Clock:
        @hookimpl
        def qgt_epoch_finished(self):
            times.append(time.process_time())

    graph = wide_lattice(n)
    graph = graph.replace(features=features(graph.n))
    y = (graph.features[:, 0] > 0).astype(int)
    times = [time.process_time()]
    with listening(Clock()):
        train(Dataset((graph,), task="classification", node_targets=(y,)), Settings(epochs=3))
    first, *later = np.diff(times)
    return graph, f"{np.mean(later):.2f} s an epoch; {first:.1f} s to the end of the first"


def layer(n):
    """QuantumConv(16, 64) over all pairs, forwards and backwards, with trained angles."""
    import torch

    from qgt_gtqc.pyg import QuantumConv

    graph, conv, times = wide_lattice(n), QuantumConv(16, 64), [time.process_time()]
    x, edges = torch.tensor(features(graph.n)).float(), torch.tensor(graph.edges).T
    for _ in range(2):
        conv(x, edges).square().mean().backward()
        times.append(time.process_time())
    first, later = np.diff(times)
    return graph, f"{later:.2f} s a step; {first:.1f} s for the first"


SIZES = {"correlators": 10**6, "training": 200_000, "layer": 200_000}

if __name__ == "__main__":
    if sys.argv[2:]:
        graph, result = globals()[sys.argv[1]](int(sys.argv[2]))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{sys.argv[1]}, {graph}: {result} (CPU time); {peak:.2f} GB", flush=True)
    else:
        for job in sys.argv[1:] or SIZES:
            for n in (SIZES[job] // 10, SIZES[job]):
                subprocess.run([sys.executable, __file__, job, str(n)], check=True)
