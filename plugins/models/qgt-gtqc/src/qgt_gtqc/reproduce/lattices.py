"""Section 3.3: learning the antiferromagnetic labels of lattices whose nodes have no inputs."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from qgt_core import Array, Progress
from qgt_data import Dataset, refine_colours
from qgt_gtqc.reproduce.drawing import SPIN_COLOURS, draw_graph
from qgt_gtqc.reproduce.gcn import Gcn, stored_accuracies
from qgt_gtqc.reproduce.patches import LATTICES, Patch
from qgt_gtqc.reproduce.runs import accuracy_cell, fits, markdown, percent, save_figure
from qgt_gtqc.settings import Settings

MODELS = {"gtqc": Settings(), "gtqc-classical": Settings(preset="classical")}
SWEEP = [Gcn(count, width=width) for width in (5, 20) for count in (0, 2, 5, 10, 20)]
GCNS = {
    "GCN, 2 layers of 20": Gcn(0),
    "GCN, 6 layers of 50": Gcn(0, layers=6, width=50),
    "GCN, 2 layers of 20, with 5 eigenmaps": Gcn(5),
    "GCN, 2 layers of 20, with 20 eigenmaps": Gcn(20),
}

Scores = dict[Gcn, list[float]]


def gcn_colours(patch: Patch, layers: int) -> Array:
    """Nodes of one colour get one output from any GCN of this depth with uniform inputs.

    Its normalisation reads degrees, which is worth one more round of 1-WL.
    """
    return refine_colours([patch.graph], layers + 1)


def ceiling(colours: Array, labels: Array) -> float:
    """The best accuracy of any rule that gives one label to each colour."""
    best = sum(np.bincount(labels[colours == colour]).max() for colour in np.unique(colours))
    return float(best / len(labels))


def _draw(patches: dict[str, Patch], scores: dict[str, Scores], path: Path) -> None:
    figure = Figure(figsize=(2.5 * len(patches), 6.6), layout="constrained")
    panels = figure.subplots(3, len(patches), squeeze=False)
    for (name, patch), (top, middle, bottom) in zip(patches.items(), panels.T, strict=True):
        spins = [SPIN_COLOURS[label] for label in patch.labels]
        draw_graph(top, patch.graph, patch.points, spins, f"{name}: labels", 26)
        seen, title = gcn_colours(patch, 2), "alike to a 2-layer GCN"
        draw_graph(middle, patch.graph, patch.points, seen, title, 26, cmap="tab20")
        for width in sorted({gcn.width for gcn in SWEEP}):
            own = [gcn for gcn in SWEEP if gcn.width == width]
            means = [100 * np.mean(scores[name][gcn]) for gcn in own]
            bottom.plot([gcn.eigenmaps for gcn in own], means, "o-", label=f"width {width}")
        bottom.set(xlabel="Laplacian eigenmaps", ylim=(45, 103))
    panels[2, 0].set_ylabel("GCN training accuracy, %")
    panels[2, 0].legend(loc="lower right")
    save_figure(figure, path, dpi=90)


def study(out: Path, seeds: int) -> str:
    """Train what ``out`` does not hold yet, draw lattices.png and return the table."""
    patches = {name: build() for name, build in LATTICES.items()}
    scores: dict[str, Scores] = {}
    columns = []
    with Progress("lattices", len(patches)) as progress:
        for name, patch in patches.items():
            graph, labels, runs = patch.graph, patch.labels, out / "runs" / name
            data = Dataset((graph,), task="classification", node_targets=(labels,), name=name)
            cells = {
                f"`{model}`": accuracy_cell(fits(data, settings, runs / model, seeds))
                for model, settings in MODELS.items()
            }
            wanted = [*GCNS.values(), *SWEEP]
            scores[name] = {g: stored_accuracies(graph, labels, g, seeds, runs) for g in wanted}
            cells |= {title: percent(scores[name][gcn]) for title, gcn in GCNS.items()}
            for layers in (2, 6):
                best = ceiling(gcn_colours(patch, layers), labels)
                cells[f"Ceiling for {layers} GCN layers without eigenmaps"] = percent([best])
            cells["The commoner label"] = percent([ceiling(np.zeros(graph.n), labels)])
            columns.append(cells)
            progress.advance(note=name)
    _draw(patches, scores, out / "lattices.png")
    names = (f"{name}, {patch.graph.n} nodes" for name, patch in patches.items())
    rows = ([title, *(cells[title] for cells in columns)] for title in columns[0])
    return markdown(["Training accuracy, %", *names], rows)
