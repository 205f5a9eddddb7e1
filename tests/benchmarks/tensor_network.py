"""The tensor-network backend against exact values: its errors, its estimates and its speed.

python tests/benchmarks/tensor_network.py molecules    all XY correlators of MUTAG at t = 0.7
python tests/benchmarks/tensor_network.py large        a molecule of 60 atoms
python tests/benchmarks/tensor_network.py coverage     how often the stated error holds

Times are CPU seconds. QGT_DATA names the folder of data sets.
"""

import argparse
import os
import time
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np

import qgt_data
from qgt_core import Graph, TooLargeError, correlations, get_backend, measure_correlations

ANGLES = [0.6, 0.7, 0.3]


def dataset(name):
    return qgt_data.load(Path(os.environ["QGT_DATA"], "tu", f"{name}.zip")).graphs


def timed(graph, angles, hamiltonian, **options):
    start = time.process_time()
    backend = get_backend("tensor-network", **options)
    (result,) = measure_correlations([graph], angles, hamiltonian, backend=backend)
    return result, time.process_time() - start


def molecules(arguments):
    graphs = dataset("MUTAG")[:: arguments.every]
    total, worst, covered, checked = 0.0, 0.0, 0, 0
    for graph in graphs:
        result, seconds = timed(graph, ANGLES, "xy")
        total, line = total + seconds, f"{graph}: {seconds:.1f} s, stated {result.errors.max():.1e}"
        if graph.n <= arguments.check_up_to:
            exact = correlations(graph, ANGLES, "xy", precision="single")
            error = np.abs(result.values - exact).max()
            worst, checked = max(worst, error), checked + 1
            covered += error <= result.errors.max() + 1e-5
            line += f", true {error:.1e}"
        print(line, result.details, flush=True)
    print(f"{len(graphs)} molecules: {total:.0f} s. Of {checked} checked, worst error {worst:.1e},")
    print(f"and the stated error covers the true one in {covered}.")


def large(arguments):
    for graph in [graph for graph in dataset("NCI1") if graph.n == 60][:3]:
        result, seconds = timed(graph, ANGLES, "xy")
        print(f"{graph}: {seconds:.1f} s, stated {result.errors.max():.1e}", result.details)


def varied_case(seed):
    """A tree with up to three more edges, under one of the three Hamiltonians."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(10, 17))
    network = nx.Graph()
    for node in range(1, n):
        free = [other for other in range(node) if node == 1 or network.degree(other) < 3]
        network.add_edge(node, int(rng.choice(free[-3:])))
    for _ in range(rng.integers(4)):
        network.add_edge(
            *rng.choice([v for v in network if network.degree(v) < 3], 2, False).tolist()
        )
    weights = rng.uniform(0.5, 1.2, len(network.edges)) if seed % 2 else None
    hamiltonian = ("ising", "xy", "xxz")[seed % 3]
    depth = int(rng.integers(3, 7) if hamiltonian == "ising" else rng.integers(1, 3))
    angles = rng.uniform(0.1, 1.4, 2 * depth + 1)
    angles[1::2] = rng.uniform(0.1, 0.8 / (1 if hamiltonian == "ising" else depth), depth)
    return Graph.from_edges(n, network.edges, weights), angles, hamiltonian


def coverage(arguments):
    from qgt_tensor_network import simulation

    outcomes, ratios = Counter(), []
    for seed in range(arguments.first, arguments.first + arguments.cases):
        # Half the cases are measured as a graph too large for a state vector would be.
        simulation._CONTRACTED_QUBITS = 24 if seed // 6 % 2 else 0
        case, tolerance = varied_case(seed), (1e-3, 1e-2, 1e-3, 3e-2, 1e-3)[seed % 5]
        try:
            result, _ = timed(*case, tolerance=tolerance, one_tensor=0, max_bond=57)
        except TooLargeError:
            outcomes["refused"] += 1
            continue
        ratios.append(np.abs(result.values - correlations(*case)).max() / result.errors.max())
        outcomes["covered" if ratios[-1] <= 1 else "missed"] += 1
        if ratios[-1] > 0.7:
            print(
                seed,
                case[0],
                case[2],
                f"true / stated {ratios[-1]:.2f}",
                result.details,
                flush=True,
            )
    print(dict(outcomes), f"true / stated: median {np.median(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["molecules", "large", "coverage"])
    parser.add_argument("--every", type=int, default=1, help="Take every so-manyth molecule.")
    parser.add_argument("--check-up-to", type=int, default=26, help="Nodes of a state vector.")
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--first", type=int, default=1000, help="The first case's seed.")
    given = parser.parse_args()
    globals()[given.job](given)
