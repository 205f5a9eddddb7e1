"""``qgt braket``."""

from typing import Any

import click

from qgt_core import get_backend, graph_programs
from qgt_core.cli.options import (
    Numbers,
    backend_option_values,
    json_option,
    parse_edges,
    report,
    table,
)


@click.group()
def braket() -> None:
    """Tools for Amazon Braket's devices."""


@braket.command()
@click.argument("edges")
@click.option("--nodes", type=click.IntRange(min=1), help="[default: as many as EDGES name]")
@click.option("--angles", type=Numbers(), default="0.4,0.5,0", show_default=True)
@click.option("--hamiltonian", default="rydberg", show_default=True, help="rydberg or ising.")
@click.option(
    "--shots", type=click.IntRange(1, 10**7), default=1000, show_default=True, help="For each axis."
)
@backend_option_values
@json_option
def preview(
    edges: str,
    nodes: int | None,
    angles: tuple[float, ...],
    hamiltonian: str,
    shots: int,
    backend_options: dict[str, Any],
    as_json: bool,
) -> None:
    """Show a graph's atoms, and what measuring it on Aquila would cost. Submits nothing.

    EDGES is a list such as 0-1,1-2,2-0, and -O takes the options of braket-ahs. Limits and prices
    are the published ones, or with -O device=aquila those that AWS reports now. `qgt estimate`
    prices a data set.
    """
    backend: Any = get_backend("braket-ahs", **backend_options)
    (program,) = graph_programs([parse_edges(edges, nodes)], angles, hamiltonian)
    facts = backend.preview(program, shots)
    layout = facts["layout"]

    def named(pairs: list[list[int]]) -> str:
        return ", ".join(f"{i}-{j}" for i, j in pairs) or "none"

    sites = [(k, f"{x:.2f}", f"{y:.2f}") for k, (x, y) in enumerate(layout["sites_um"])]
    lines = [
        ("missing edges", named(layout["missing_edges"])),
        ("strong edges", named(layout["strong_edges"])),
        ("extra edges", named(layout["extra_edges"])),
        ("coupling error", f"{layout['coupling_error']:.3f}"),
        ("duration", f"{facts['duration_us']:g} us"),
        ("pulse error", f"{facts['pulse_error']:.3f}"),
        ("cost", f"{facts['tasks']:,} tasks, {facts['shots']:,} shots, USD {facts['usd']:,.2f}"),
    ]
    report(as_json, facts, f"{table([('node', 'x (um)', 'y (um)'), *sites])}\n\n{table(lines)}")
