"""``qgt distinguish`` on strongly regular graphs and BREC, beside classical invariants.

    QGT_DATA=FOLDER python tests/benchmarks/distinguish.py [srg] [brec] [copies] [controls]

FOLDER holds expressivity/srg/*.g6 and expressivity/brec.zip. Times are CPU seconds on one thread.
The targets: every pair of each family, 340 of BREC's pairs in 30 minutes, and no relabelled copy.
The controls include BLISS if python-igraph is installed.
"""

import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

import qgt_data
from qgt_core import QgtWarning
from qgt_core.walks import placement_ranks
from qgt_gtqc.distinguish import walk_classes
from qgt_gtqc.distinguish.classes import MAX_AMPLITUDES
from qgt_gtqc.distinguish.invariants import WALKS
from qgt_gtqc.reproduce.walks import placement_graph

CATEGORIES = ("basic", "regular", "str", "extension", "cfi", "4vtx", "dr")


def command(path):
    """The installed command's result, and its CPU seconds from start to exit."""
    qgt, before = Path(sys.executable).with_name("qgt"), sum(os.times()[2:4])
    arguments = [qgt, "distinguish", path, "--json", "--no-cache", "--threads", "1"]
    done = subprocess.run(arguments, capture_output=True, check=True)
    return json.loads(done.stdout), sum(os.times()[2:4]) - before


def srg(families, _):
    for path in families:
        found, seconds = command(path)
        apart = f"{found['pairs_apart']} of {found['pairs']} pairs"
        print(f"{path.stem:10} {apart}, 1-WL {found['wl_pairs_apart']}, {seconds:.1f} s")
        yield found["classes"] == found["graphs"]


def brec(_, categories):
    total = elapsed = 0
    for path in categories:
        found, seconds = command(path)
        ours, wl = (np.reshape(found[key], (-1, 2)).T for key in ("class_of", "wl_class_of"))
        apart, wl_apart = (np.count_nonzero(first != second) for first, second in (ours, wl))
        total, elapsed = total + apart, elapsed + seconds
        print(f"{path.stem:10} {apart} of {len(ours.T)} pairs, 1-WL {wl_apart}, {seconds:.1f} s")
        print("   left:", np.flatnonzero(ours[0] == ours[1]).tolist())
        print("   classes after each walk:", [stage["classes"] for stage in found["stages"]])
    print(f"BREC       {total} of 400 pairs, {elapsed:.0f} s")
    yield total >= 340 and elapsed <= 1800


def copies(families, categories):
    """Each graph of a family, and the first of each BREC pair, against a random relabelling."""
    warnings.simplefilter("ignore", QgtWarning)
    rng = np.random.default_rng(0)
    for path in (*families, *categories):
        start, graphs = time.process_time(), qgt_data.load(path).graphs
        graphs = graphs if path in families else graphs[::2]
        verdicts = [walk_classes([g, g.relabel(rng.permutation(g.n))]) for g in graphs]
        stages = [stage for verdict in verdicts for stage in verdict.stages if stage.graphs]
        wrong = sum(verdict.classes != 1 for verdict in verdicts)
        print(
            f"{path.stem:10} {wrong} of {len(graphs)} copies separated;"
            f" largest difference {max(s.spread for s in stages):.0e},"
            f" at most {max(s.spread / s.tolerance for s in stages):.1%} of the tolerance;"
            f" tolerances up to {max(s.tolerance for s in stages):.0e};"
            f" {time.process_time() - start:.0f} s"
        )
        yield wrong == 0


def spectra_differ(a, b):
    return not np.allclose(*(np.linalg.eigvalsh(g.adjacency()) for g in (a, b)), 0, 1e-9)


@functools.cache
def walk_counts(graph, particles):
    """The classical twin of a walk: numbers of lazy walks from each node or edge, modulo 2**64."""
    hops = placement_graph(graph, particles)
    i, j = np.concatenate([hops.edges, hops.edges[:, ::-1]]).T
    step = scipy.sparse.csr_array((np.ones(len(i), np.uint64), (i, j)), (hops.n, hops.n))
    starts = np.arange(graph.n) if particles == 1 else placement_ranks(graph.n, graph.edges)
    length = graph.n if particles == 1 else round(3 + 50 * graph.n / len(graph.edges))
    rows = []
    for block in np.array_split(starts, -(-len(starts) // 32)):
        counts = (np.arange(hops.n)[:, None] == block).astype(np.uint64)
        for _ in range(length):
            counts += step @ counts
        rows += [hash(row.tobytes()) for row in np.sort(counts.T)]
    return sorted(rows)


def counts_differ(a, b):
    if len(a.edges) != len(b.edges) or walk_counts(a, 1) != walk_counts(b, 1):
        return True
    return WALKS[2].amplitudes(a) <= MAX_AMPLITUDES and walk_counts(a, 2) != walk_counts(b, 2)


def bliss_differs(a, b):
    import igraph

    first, second = (igraph.Graph(g.n, g.edges.tolist()) for g in (a, b))
    return not first.isomorphic_bliss(second)


def controls(families, categories):
    tests = {"spectrum": spectra_differ, "walk counts": counts_differ}
    if find_spec("igraph"):
        tests["BLISS"] = bliss_differs
    for path in (*families, *categories):
        graphs, cells = qgt_data.load(path).graphs, []
        pairs = list(zip(graphs[::2], graphs[1::2], strict=False))
        pairs = list(itertools.combinations(graphs, 2)) if path in families else pairs
        for name, differ in tests.items():
            start, apart = time.process_time(), sum(itertools.starmap(differ, pairs))
            cells.append(f"{name} {apart} ({time.process_time() - start:.2f} s)")
        print(f"{path.stem:10} of {len(pairs)} pairs: {', '.join(cells)}")
    return []


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    os.environ["QGT_THREADS"] = "1"
    root = Path(os.environ["QGT_DATA"]) / "expressivity"
    parts = {part.__name__: part for part in (srg, brec, copies, controls)}
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        with zipfile.ZipFile(root / "brec.zip") as archive:
            members = [Path(archive.extract(f"brec/{name}.g6", folder)) for name in CATEGORIES]
        files = sorted(root.glob("srg/*.g6")), members
        met = [ok for name in sys.argv[1:] or parts for ok in parts[name](*files)]
    sys.exit(0 if all(met) else "A target was missed.")
