"""The figure of a sweep."""

from collections.abc import Mapping, Sequence
from typing import IO, Any

from matplotlib.figure import Figure

_LABELS = {"accuracy": "Accuracy", "rmse": "RMSE"}


def draw_sweep(
    points: Sequence[Mapping[str, Any]], metric: str, exact: float, file: IO[bytes], kind: str
) -> None:
    """A curve for each noise, over the shots and their prices."""
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.axhline(exact, color="0.5", linestyle="--", label="Exact values")
    for noise in dict.fromkeys(point["noise"] for point in points):
        own = [point for point in points if point["noise"] == noise]
        shots, values = ([point[key] for point in own] for key in ("shots", metric))
        spread = [point[f"{metric}_sd"] or 0 for point in own]
        axes.errorbar(shots, values, spread, marker="o", capsize=2, label=f"Noise {noise:g}")
    prices = {point["shots"]: point["usd"] for point in points}
    labels = [f"{n:,}" + ("" if usd is None else f"\nUSD {usd:,.0f}") for n, usd in prices.items()]
    axes.set(xscale="log", xlabel="Shots for each setting", ylabel=_LABELS[metric])
    axes.set_xticks(list(prices), labels)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(file, format=kind, dpi=110)
