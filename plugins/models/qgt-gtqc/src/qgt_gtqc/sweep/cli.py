"""``qgt gtqc sweep``."""

from pathlib import Path
from typing import Any

import click

from qgt_core import CapabilityError, InputError, StateEvolver, get_backend, get_device
from qgt_core.cli.options import (
    Numbers,
    backend_option_values,
    claim_output,
    json_option,
    out_option,
    report,
    seed_option,
    table,
)
from qgt_core.runs.outputs import writing_output
from qgt_data.cli.options import data_options

_FIGURE_KINDS = ("png", "svg", "pdf")
_MOST_SHOTS = 10**7


def _cell(point: dict[str, Any], metric: str) -> str:
    value, spread = point[metric], point.get(f"{metric}_sd")
    return "" if value is None else f"{value:.4g}" + ("" if spread is None else f" ± {spread:.2g}")


def _text(result: dict[str, Any]) -> str:
    metrics, points = list(result["exact"]), result["points"]
    rows = [("exact", "", *(_cell(result["exact"], metric) for metric in metrics), "")]
    for point in points:
        usd = "" if point["usd"] is None else f"{point['usd']:,.2f}"
        cells = (_cell(point, metric) for metric in metrics)
        rows.append((f"{point['shots']:,}", f"{point['noise']:g}", *cells, usd))
    priced = f"Prices are for one pass on {result['device']}." if result["device"] else "No prices."
    lines = [table([("shots", "noise", *metrics, "USD"), *rows])]
    lines.append(f"Scored on {result['count']:,} rows ({result['part']}). {priced}")
    if problems := [point["problem"] for point in points if point["problem"]]:
        lines.append(f"A point has no price if the device refuses a graph. {problems[0]}")
    if result["backend"] is None:
        gates = max(point["two_qubit_gates"] for point in points)
        rest = f"its circuits of up to {gates:,} two-qubit gates" if gates else "its dynamics"
        lines.append(f"Noise here is misread bits. A device also errs in {rest}: see --backend.")
    return "\n".join([*lines, f"Wrote the figure to {result['out']}."])


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("data")
@click.option("--shots", type=Numbers(int), default="100,1000,10000", show_default=True)
@click.option(
    "--noise",
    type=Numbers(),
    default="0,0.01,0.05",
    show_default=True,
    help="The chance that a bit is misread; with --backend, that backend's noise option.",
)
@click.option("--repeats", type=click.IntRange(1, 1000), default=3, show_default=True)
@click.option("--price-on", metavar="DEVICE", help="[default: the cheapest that can run it]")
@click.option("--backend", metavar="NAME", help="A simulator with a model of noise.")
@backend_option_values
@out_option("The figure: png, svg or pdf.  [default: RUN-sweep.png]", required=False)
@seed_option
@data_options
@json_option
def sweep(
    run: Path,
    data: str,
    shots: tuple[int, ...],
    noise: tuple[float, ...],
    repeats: int,
    price_on: str | None,
    backend: str | None,
    backend_options: dict[str, Any],
    out: Path | None,
    overwrite: bool,
    seed: int,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Score the model in RUN against shots and noise, with each point's price. Nothing is paid.

    On the run's own DATA, only its test part is scored and priced.
    """
    if not 1 <= min(shots) <= max(shots) <= _MOST_SHOTS:
        raise InputError(f"--shots must be from 1 to {_MOST_SHOTS:,}.")
    if backend is None and not 0 <= min(noise) <= max(noise) <= 0.5:
        raise InputError("--noise must be probabilities from 0 to 0.5.")
    if backend is None and backend_options:
        raise click.UsageError("--backend-option needs --backend.")

    def simulator(level: float) -> StateEvolver:
        made = get_backend(str(backend), **(backend_options | ({"noise": level} if level else {})))
        if made.capabilities.paid:
            raise CapabilityError("A sweep only simulates. Name the device with --price-on.")
        return made

    for level in noise if backend else ():
        simulator(level)
    out = out or Path(f"{run if run.name.strip('.') else run.resolve()}-sweep.png")
    if (kind := out.suffix[1:].lower()) not in _FIGURE_KINDS:
        raise InputError(f"--out must end in .{', .'.join(_FIGURE_KINDS)}.")
    device = None if price_on is None else get_device(price_on)
    claim_output(out, overwrite=overwrite)

    from qgt_gtqc.sweep.figure import draw_sweep
    from qgt_gtqc.sweep.points import Trial, measure_points

    trial, seeds = Trial(run, data, reading), range(seed, seed + repeats)
    if price_on is None and (price_on := trial.best_device(max(shots))):
        device = get_device(price_on)
    grid = sorted(set(shots)), sorted(set(noise))
    points = measure_points(trial, *grid, seeds, device, simulator if backend else None)
    with writing_output(out, overwrite=overwrite) as file:
        draw_sweep(points, trial.metrics[0], trial.exact[trial.metrics[0]], file, kind)
    about = {"part": trial.part, "count": len(trial.truth), "device": price_on, "out": out}
    result = about | {"backend": backend, "exact": trial.exact, "points": points}
    report(as_json, result, _text(result))
