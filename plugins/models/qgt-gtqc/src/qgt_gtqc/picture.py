"""A picture of what a trained model attends to."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from qgt_core import Graph
from qgt_data import Dataset
from qgt_data.drawing import caption, layout
from qgt_gtqc.model import GraphModel

MAX_DRAWN_NODES = 60


def example_graphs(model: object, data: Dataset) -> list[tuple[str, Graph]]:
    """Up to three titled graphs worth drawing, from different classes where there are classes.

    There are none if drawing would submit work to a remote device, or without attention.
    """
    if not isinstance(model, GraphModel) or model.settings.recipe.from_pyg:
        return []
    if model.dynamics and model.dynamics.remote:
        return []
    small = [k for k, graph in enumerate(data) if graph.n <= MAX_DRAWN_NODES]
    small.sort(key=lambda k: abs(data.graphs[k].n - 14))
    if data.task == "classification" and data.targets is not None and data.targets.ndim == 1:
        small = [small[k] for k in np.unique(data.targets[small], return_index=True)[1]]
        return [(f"class {data.targets[k]}", data.graphs[k]) for k in small[:3]]
    return [(data.graphs[k].name or f"graph {k}", data.graphs[k]) for k in small[:3]]


def draw_attention(model: GraphModel, examples: Sequence[tuple[str, Graph]], path: Path) -> None:
    """For each graph, one node's attention drawn on it, above the matrix for all nodes.

    It shows the strongest map of the first layer; the ringed node is the one attending.
    """
    titles, graphs = zip(*examples, strict=True)
    maps = [model.attention(graph)[0] for graph in graphs]
    strongest = np.argmax(sum(np.var(m, axis=(1, 2)) for m in maps))
    limit = max(np.abs(m[strongest]).max() for m in maps) or 1.0
    colours = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    figure = Figure(figsize=(2.6 * len(graphs) + 0.9, 4.9))
    panels = figure.subplots(2, len(graphs), squeeze=False, gridspec_kw={"wspace": 0.25})
    figure.subplots_adjust(left=0.06, right=0.9, top=0.9, bottom=0.1)
    for title, graph, found, (top, bottom) in zip(titles, graphs, maps, panels.T, strict=True):
        matrix, points = found[strongest], layout(graph)
        source = int(np.abs(matrix).sum(axis=1).argmax())
        strengths = np.abs(graph.couplings) / (np.abs(graph.couplings).max(initial=0) or 1)
        lines = LineCollection(list(points[graph.edges]), color="0.45", linewidths=1.4 * strengths)
        top.add_collection(lines)
        rims = np.where(np.arange(graph.n) == source, 2.8, 0.6)
        top.scatter(
            *points.T, 130, matrix[source], edgecolors="k", linewidths=rims, zorder=3, **colours
        )
        text, font = caption(f"{title[:22]}: node {source}")
        top.set_title(text, size=10, **font)
        top.margins(0.12)
        top.set_axis_off()
        image = bottom.imshow(matrix, **colours)
        bottom.locator_params(integer=True, nbins=5)
        bottom.set_xlabel("to node")
    panels[1, 0].set_ylabel("from node")
    figure.colorbar(image, ax=panels, label="attention", fraction=0.03, shrink=0.8)
    figure.savefig(path, dpi=100, bbox_inches="tight")
