"""Section 6.1: fitting three arbitrary classes of six graph covers that 1-WL cannot separate."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import qgt_data
from qgt_core import Progress
from qgt_gtqc.presets import PYG_PRESETS
from qgt_gtqc.reproduce.runs import Record, accuracy_cell, fits, markdown, save_figure
from qgt_gtqc.settings import Settings

MODELS = {
    "gtqc": Settings(),
    "gtqc-classical": Settings(preset="classical"),
    "gps": Settings(preset="gps"),
    "gcn": Settings(preset="gcn"),
    "gtqc-paper": Settings(preset="paper"),
}
SHORT_RUN = 20
"""The epochs after which the paper reports 100%."""


def _draw(runs: dict[str, list[Record]], path: Path) -> None:
    """The paper's figure 4: the mean loss over the seeds, and its range."""
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    panel = figure.subplots()
    for model, records in runs.items():
        losses = np.array([[epoch["train_loss"] for epoch in r["history"]] for r in records])
        epochs = np.arange(1, losses.shape[1] + 1)
        panel.plot(epochs, losses.mean(axis=0), label=model)
        panel.fill_between(epochs, losses.min(axis=0), losses.max(axis=0), alpha=0.2)
    panel.set(xlabel="epoch", ylabel="training loss", xscale="log", ylim=(0.1, 1.5))
    panel.legend(loc="lower left")
    save_figure(figure, path)


def study(out: Path, seeds: int) -> str:
    """Train what ``out`` does not hold yet, draw covers.png and return the table."""
    data, folder = qgt_data.load("covers"), out / "runs" / "covers"
    runs, rows = {}, []
    with Progress("covers", len(MODELS)) as progress:
        for model, settings in MODELS.items():
            if settings.preset in PYG_PRESETS and find_spec("torch_geometric") is None:
                rows.append([f"`{model}`", 'not run: pip install ".[pyg]"', "", ""])
            else:
                runs[model] = fits(data, settings, folder / model, seeds)
                brief = settings.replace(epochs=SHORT_RUN)
                short = fits(data, brief, folder / f"{model}-short", seeds)
                loss = np.mean([record["train"]["loss"] for record in runs[model]])
                cells = [accuracy_cell(runs[model]), f"{loss:.3f}", accuracy_cell(short)]
                rows.append([f"`{model}`", *cells])
            progress.advance(note=model)
    _draw(runs, out / "covers.png")
    header = ("Model", "Training accuracy, %", "Final loss", f"Accuracy with {SHORT_RUN} epochs, %")
    return markdown(header, rows)
