"""The benchmark's rows as a Markdown table and a figure, beside the paper's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgt_gtqc.reproduce.benchmark import STUDIES
from qgt_gtqc.reproduce.runs import markdown, save_figure

Row = dict[str, Any]

_METRICS = {"error": "error rate", "mae": "MAE", "standardised_mae_sum": "standardised MAE sum"}
_PAPER_ROWS = ("paper: GTQC", "paper: GTQC, random angles", "paper: best classical")


def _cell(row: Row | None) -> str:
    if row is None:
        return "not run"
    spread = "" if row["std"] is None else f" ± {row['std']:.2g}"
    return f"{row['mean']:.3g}{spread} ({len(row['scores'])} at {row['cpu_seconds']:.0f} s)"


def markdown_table(rows: Sequence[Row]) -> str:
    """Mean ± standard deviation of the test metric over seeds (seeds at CPU seconds each)."""
    found = {(row["model"], row["set"]): row for row in rows}
    models, sets = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
    header = ["", *(f"{name}, {_METRICS[STUDIES[name].metric]}" for name in sets)]
    paper = zip(_PAPER_ROWS, *(STUDIES[name].paper for name in sets), strict=True)
    ours = [[f"`{m}`", *(_cell(found.get((m, name))) for name in sets)] for m in models]
    return markdown(header, [*paper, *ours])


def draw(rows: Sequence[Row], path: Path) -> None:
    """One panel for each data set and one dot for each seed, as in the paper's figure 5."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    models, sets = (list(dict.fromkeys(row[key] for row in rows)) for key in ("model", "set"))
    figure = Figure(figsize=(1.8 + 2.2 * len(sets), 1.3 + 0.3 * len(models)), layout="constrained")
    panels = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for name, panel in zip(sets, panels, strict=True):
        panel.plot(min(STUDIES[name].paper[:2]), 0, "D", color="0.4")
        for row in rows:
            if row["set"] == name:
                place = [1 + models.index(row["model"])] * len(row["scores"])
                panel.plot(row["scores"], place, "o", color="C0", alpha=0.5)
        panel.set(title=name, xlabel=f"test {_METRICS[STUDIES[name].metric]}", xscale="log")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.grid(axis="y", color="0.9")
    panels[0].set_yticks(range(len(models) + 1), ["paper's best GTQC", *models])
    panels[0].invert_yaxis()
    save_figure(figure, path)
