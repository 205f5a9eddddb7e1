"""Gram matrices against their targets and the plain per-pair kernel. Needs QGT_DATA.

    OMP_NUM_THREADS=1 python tests/benchmarks/graphqntk_speed.py [PART ...]

The parts are plain and grid, in CPU time, and threads and large, in wall time.
The exit status is 1 if a target is missed.
"""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np

import qgt_data
from qgt_graphqntk import GraphNTK, GraphQNTK
from qgt_graphqntk.kernel.features import Encoder

sys.path.insert(0, str(Path(__file__).parents[1]))
from plain_gntk import PlainKernel, one_hot

PLAIN_PAIRS = 200
# Data, how many graphs (None for all), attention, and the least speed-up.
CASES = [
    ("gin/MUTAG", None, None, 500),
    ("gin/IMDBBINARY", None, None, 500),
    *((f"gin/{n}", c, a, 50) for n, c in [("MUTAG", None), ("PTC", None), ("NCI1", 400)]
      for a in ("diagonal", "matrix", "released")),
    ("gin/PROTEINS", 400, None, 20),
    ("tu/BZR", None, None, 20),
]  # fmt: skip


def load(name, count=None):
    path = Path(os.environ["QGT_DATA"], f"{name}.zip")
    return list(qgt_data.load(path, **({"limit": count} if count else {})))


def seconds(function, *args, repeats=1, clock=time.process_time):
    times = []
    for _ in range(repeats):
        start = clock()
        function(*args)
        times.append(clock() - start)
    return min(times)


def verdict(text, met):
    print(f"{text}: {'met' if met else 'MISSED'}", flush=True)
    return met


def plain_seconds_a_pair(graphs, features, attention, gram):
    """Timed on random pairs, which must agree with ``gram``. Its own set-up is not counted."""
    ends = np.cumsum([graph.n for graph in graphs])
    inputs = np.split(Encoder.fit(features, graphs)(graphs), ends[:-1])
    inputs = one_hot(inputs) if inputs[0].ndim == 1 else inputs
    pairs = np.random.default_rng(0).integers(len(graphs), size=(PLAIN_PAIRS, 2))
    kernel = PlainKernel(attention=attention)
    described = {k: kernel.describe(graphs[k], inputs[k]) for k in np.unique(pairs)}

    def run():
        return [kernel.pair(described[i], described[j]) for i, j in pairs]

    np.testing.assert_allclose(gram[tuple(pairs.T)], run(), rtol=1e-5)
    return seconds(run, repeats=2) / PLAIN_PAIRS


def plain():
    for name, count, attention, target in CASES:
        graphs, features = load(name, count), "standardized" if "tu/" in name else "auto"
        kernel = GraphNTK(attention=attention, features=features, normalize=False)
        theirs = plain_seconds_a_pair(graphs, features, attention, kernel.fit_transform(graphs))
        repeats = max(1, 2 * 10**8 // sum(graph.n for graph in graphs) ** 2)
        ours = seconds(kernel.fit_transform, graphs, repeats=repeats)
        ratio = theirs * len(graphs) * (len(graphs) + 1) / 2 / ours
        text = f"{name} ({len(graphs)}), attention {attention}: {ours:.3f} s"
        yield verdict(f"{text}, plain {theirs * 1e6:.0f} us a pair, {ratio:.0f}x", ratio >= target)


def grid():
    graphs = load("gin/MUTAG")
    kernels = [GraphNTK(mlp_layers=r, scale=s) for r in (1, 2, 3) for s in ("uniform", "degree")]
    took = seconds(lambda: [kernel.grams(graphs, [1, 3, 5, 7]) for kernel in kernels], repeats=2)
    yield verdict(f"MUTAG, 24 settings: {took:.2f} s", took <= 2)
    print(f"MUTAG, measured: {seconds(GraphQNTK().fit_transform, graphs, repeats=2):.2f} s")


def threads():
    graphs, took = load("gin/NCI1"), []
    GraphNTK().fit_transform(graphs[:10])
    for count in (1, 2):
        os.environ["QGT_THREADS"] = str(count)
        took.append(seconds(GraphNTK().fit_transform, graphs, clock=time.perf_counter))
    os.environ["QGT_THREADS"] = "1"
    yield verdict(f"NCI1, one thread: {took[0]:.2f} s", took[0] <= 10)
    ratio = took[0] / took[1]
    yield verdict(f"NCI1, two threads: {took[1]:.2f} s, {ratio:.2f}x", ratio >= 1.7)


def large():
    """Run it alone: the peak of memory is that of the whole process."""
    os.environ["QGT_THREADS"] = "2"
    graphs = load("tu/DBLP_v1", 10_000)
    GraphNTK().fit_transform(graphs[:10])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    for count in (1000, 10_000):
        took = seconds(
            GraphNTK().fit_transform, graphs[:: 10_000 // count], clock=time.perf_counter
        )
        grown, result = (
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before,
            8 * count**2,
        )
        text = f"DBLP_v1 ({count}), two threads: {took:.2f} s, {before / 1e6:.0f} MB before, "
        text += f"then {grown / 1e6:.0f} MB more for a result of {result / 1e6:.0f} MB"
        yield verdict(text, grown < result + 300e6)


if __name__ == "__main__":
    os.environ["QGT_THREADS"] = "1"
    parts = {part.__name__: part for part in (plain, grid, threads, large)}
    results = [met for name in sys.argv[1:] or list(parts)[:3] for met in parts[name]()]
    sys.exit(not all(results))
