"""Section 3.2: XY evolution of k particles is a walk on the graph of their placements."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from qgt_core import Array, Graph, execute
from qgt_core.walks import Occupations, placement_ranks, placements, walk_programs
from qgt_gtqc.distinguish.invariants import sorted_norms
from qgt_gtqc.reproduce.runs import markdown, save_figure
from qgt_gtqc.reproduce.twins import SIX_NODES, STRONGLY_REGULAR

PARTICLES = (1, 2, 3)
TIMES = np.geomspace(0.02, 5, 25)
_FLOOR = 1e-17


def placement_graph(graph: Graph, particles: int) -> Graph:
    """The paper's G_k: placements, joined where one particle can hop to a free neighbour."""
    rest = placements(graph.n, particles - 1)
    edge, others = np.nonzero((rest[None, :, :, None] != graph.edges[:, None, None]).all((2, 3)))
    ends = [np.sort(np.column_stack([rest[others], node])) for node in graph.edges[edge].T]
    hops = np.column_stack([placement_ranks(graph.n, end) for end in ends])
    return Graph.from_edges(math.comb(graph.n, particles), hops, graph.couplings[edge])


def quantum_walk(graph: Graph, particles: int, times: Array) -> Array:
    """(times, starts, placements) probabilities under XY, from every placement."""
    programs = walk_programs(graph, placements(graph.n, particles), times)
    results = execute(programs, Occupations(particles))
    return np.stack([result.values for result in results], axis=1)


def _propagators(generator: Array, factors: Array) -> Array:
    """exp(factor x generator) for each factor."""
    values, vectors = np.linalg.eigh(generator)
    return np.array([vectors * np.exp(factor * values) @ vectors.T for factor in factors])


def classical_walk(graph: Graph, particles: int, times: Array) -> Array:
    """The control: as many random walkers, each hopping to a free neighbour at rate 2."""
    hops = placement_graph(graph, particles).adjacency()
    return _propagators(hops - np.diag(hops.sum(axis=1)), 2 * times)


def _mismatch(graph: Graph, particles: int) -> float:
    """How far the backend's XY evolution is from exp(-2itA) on G_k, at the longest time."""
    walked = _propagators(placement_graph(graph, particles).adjacency(), -2j * TIMES[-1:])
    return float(np.abs(quantum_walk(graph, particles, TIMES[-1:]) - np.abs(walked) ** 2).max())


def _differences(first: Array, second: Array) -> Array:
    """At each time, the largest difference between two graphs' invariants."""
    pairs = zip(first, second, strict=True)
    return np.array([np.abs(sorted_norms(a) - sorted_norms(b)).max() for a, b in pairs])


def study(out: Path, seeds: int) -> str:
    """Draw walks.png and return the table. Nothing here is random."""
    figure, rows = Figure(figsize=(8, 3.2), layout="constrained"), []
    panels = figure.subplots(1, 2, sharey=True)
    for panel, pair in zip(panels, (SIX_NODES, STRONGLY_REGULAR), strict=True):
        title = f"{pair[0].name}, {pair[1].name}"
        for k in PARTICLES:
            cells = []
            for name, walk, line in (
                ("XY", quantum_walk, "-"),
                ("classical", classical_walk, "--"),
            ):
                gaps = _differences(*(walk(graph, k, TIMES) for graph in pair))
                label = f"{name}, k = {k}"
                panel.loglog(TIMES, gaps.clip(_FLOOR), line, color=f"C{k - 1}", label=label)
                cells.append(f"{gaps.max():.0e}")
            mismatch = max(_mismatch(graph, k) for graph in pair)
            rows.append([title, k, math.comb(pair[0].n, k), f"{mismatch:.0e}", *cells])
        panel.set_title(title, size=10)
        panel.set_xlabel("time")
    panels[0].set_ylabel("difference between the two graphs")
    panels[0].legend(fontsize=8, loc="lower right")
    save_figure(figure, out / "walks.png")
    header = ("Pair", "k", "Placements", "XY against the walk on G_k")
    return markdown((*header, "Largest difference, XY", "Control: classical walkers"), rows)
