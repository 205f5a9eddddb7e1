"""Correlators on one and two dask workers, and on two of which one is killed halfway.

    OMP_NUM_THREADS=1 python tests/benchmarks/cluster.py

Scheduler and workers are on loopback, and each worker has one thread. Two workers must be at
least 1.6 times as fast as one, and every run must equal the local one exactly.
"""

import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from loopback_cluster import loopback_cluster

from qgt_core import stream_correlations
from qgt_core.executors import using_executor
from qgt_dask import DaskExecutor
from support import random_graph

GRAPHS = [random_graph(16, 0.2, seed=k, weighted=True) for k in range(400)]


def run(graphs, halfway=lambda: None):
    start, values = time.perf_counter(), []
    for result in stream_correlations(graphs, [0.3, 0.4, 0.5, 0.2, 0.1], "xy", backend="fast"):
        values.append(result.values)
        if len(values) == len(graphs) // 2:
            halfway()
    return time.perf_counter() - start, values


if __name__ == "__main__":
    run(GRAPHS[:1])
    seconds, local = run(GRAPHS)
    print(f"in this process: {seconds:.1f} s", flush=True)
    times = {}
    for count in (1, 2):
        with loopback_cluster(count) as (address, workers), using_executor(DaskExecutor(address)):
            run(GRAPHS[:100])  # The workers load the kernels.
            runs = [run(GRAPHS) for _ in range(2)]
            times[count] = min(seconds for seconds, _ in runs)
            print(f"{count} worker(s): {runs[0][0]:.1f} s and {runs[1][0]:.1f} s", flush=True)
            if count == 2:
                runs.append(run(GRAPHS, workers[0].kill))
                print(f"2 workers, one killed halfway: {runs[-1][0]:.1f} s", flush=True)
        for _, values in runs:
            np.testing.assert_array_equal(values, local)
    speedup = times[1] / times[2]
    print(f"equal results; speed-up {speedup:.2f}: {'met' if speedup >= 1.6 else 'MISSED'}")
