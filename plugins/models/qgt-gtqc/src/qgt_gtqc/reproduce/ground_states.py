"""Section 3.1: Ising ground states of graphs that 1-WL cannot tell apart."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx
import numpy as np
from matplotlib.figure import Figure

import qgt_data
from qgt_core import Array, Graph
from qgt_core.runs.resources import require_memory
from qgt_gtqc.distinguish import walk_classes, wl_classes
from qgt_gtqc.reproduce.drawing import SPIN_COLOURS, draw_graph
from qgt_gtqc.reproduce.runs import markdown, save_figure
from qgt_gtqc.reproduce.twins import SIX_NODES, STRONGLY_REGULAR

_POINTS = (
    np.array([(0, 0), (0, 1), (1.2, 0), (1.2, 1), (2.4, 0), (2.4, 1)]),
    np.array([(0, 0), (0, 1), (0.8, 0.5), (1.6, 0.5), (2.4, 0), (2.4, 1)]),
)


def ground_states(graph: Graph) -> tuple[float, Array]:
    """The least energy of the sum of w ZZ over edges, and every state with it as a row of bits.

    The Hamiltonian is diagonal, so this lists all 2**n energies.
    """
    require_memory(10 << graph.n, f"Listing the states of {graph}", "Use a smaller graph.")
    energies = np.zeros([2] * graph.n)
    for (i, j), weight in zip(graph.edges.tolist(), graph.couplings, strict=True):
        shape = [2 if node in (i, j) else 1 for node in range(graph.n)]
        energies += np.reshape([weight, -weight, -weight, weight], shape)
    rounding = np.finfo(float).eps * len(graph.edges) * np.abs(graph.couplings).sum()
    least = float(energies.min())
    return least, np.argwhere(energies <= least + rounding)


def _signature(graph: Graph) -> tuple[float, dict[int, int]]:
    """The ground energy, and how many ground states have each number of excited nodes."""
    energy, states = ground_states(graph)
    return energy, dict(sorted(Counter(states.sum(axis=1).tolist()).items()))


def _row(graph: Graph) -> list[Any]:
    energy, counts = _signature(graph)
    excited = ", ".join(f"{k}: {count}" for k, count in counts.items())
    return [graph.name, graph.n, f"{energy:g}", sum(counts.values()), excited]


def _closed_walks(graph: Graph) -> list[float]:
    """Their numbers at each length, which fix the adjacency spectrum."""
    powers = itertools.accumulate([graph.adjacency()] * graph.n, np.matmul)
    return [float(power.trace()) for power in powers]


def _census() -> Iterator[tuple[str, str]]:
    """How many of the 1-WL-equivalent pairs of at most 7 nodes each invariant separates."""
    graphs = [Graph.from_edges(len(g), g.edges) for g in networkx.graph_atlas_g()[1:]]
    colours = wl_classes(graphs)
    everything = itertools.combinations(range(len(graphs)), 2)
    pairs = [(graphs[a], graphs[b]) for a, b in everything if colours[a] == colours[b]]
    for name, apart in {
        "Ground energy": lambda a, b: _signature(a)[0] != _signature(b)[0],
        "Ground energy and excited counts": lambda a, b: _signature(a) != _signature(b),
        "`qgt distinguish`": lambda a, b: walk_classes([a, b]).classes == 2,
        "Control: the adjacency spectrum": lambda a, b: _closed_walks(a) != _closed_walks(b),
    }.items():
        yield name, f"{sum(itertools.starmap(apart, pairs))} of {len(pairs)}"


def _draw(path: Path) -> None:
    """One ground state of each graph for each number of excited nodes, up to half of them."""
    shown = []
    for graph, points in zip(SIX_NODES, _POINTS, strict=True):
        energy, states = ground_states(graph)
        counts, firsts = np.unique(states.sum(axis=1), return_index=True)
        shown += [(graph, points, energy, states[k]) for k in firsts[2 * counts <= graph.n]]
    figure = Figure(figsize=(2.5 * len(shown), 1.7), layout="constrained")
    for panel, (graph, points, energy, bits) in zip(
        figure.subplots(1, len(shown)), shown, strict=True
    ):
        title = f"{graph.name}\nenergy {energy:g}, {bits.sum()} excited"
        draw_graph(panel, graph, points, [SPIN_COLOURS[bit] for bit in bits], title, 130)
    save_figure(figure, path)


def study(out: Path, seeds: int) -> str:
    """Draw ground-states.png and return the tables. Nothing here is random."""
    _draw(out / "ground-states.png")
    graphs = (*SIX_NODES, *STRONGLY_REGULAR, *qgt_data.load("covers"))
    header = ("Graph", "Nodes", "Ground energy", "Ground states", "Excited nodes: states")
    census = ("Invariant", "1-WL-equivalent pairs of at most 7 nodes told apart")
    return f"{markdown(header, map(_row, graphs))}\n\n{markdown(census, _census())}"
