"""``qgt estimate``."""

from collections import Counter
from typing import Any

import click

import qgt_data
from qgt_core import (
    Estimate,
    InputError,
    StateEvolver,
    device_names,
    estimate_correlations,
    get_backend,
    get_device,
)
from qgt_core.cli.options import Numbers, backend_option_values, json_option, report, table
from qgt_data.cli.options import data_options

_NAMED_GRAPHS = 10
_HEADER = ("device", "graphs", "as", "qubits", "gates", "two-qubit", "tasks", "shots", "USD")


def _chosen(
    devices: tuple[str, ...], backend: str | None, options: dict[str, Any]
) -> dict[str, StateEvolver]:
    if backend is not None:
        if devices:
            raise click.UsageError("Give --device or --backend, not both.")
        return {str(options.get("device", backend)): get_backend(backend, **options)}
    if options and not devices:
        raise click.UsageError("--backend-option needs --device or --backend.")
    if not (names := devices or tuple(device_names())):
        raise InputError('No device is installed. Give --backend, or run pip install ".[braket]".')
    return {name: get_device(name, **options) for name in names}


def _facts(estimate: Estimate) -> dict[str, Any]:
    methods = Counter(graph["method"] for graph in estimate.graphs)
    layouts = [graph["faithful"] for graph in estimate.graphs if "faithful" in graph]
    total = {key: value for key, value in estimate.total._asdict().items() if key != "details"}
    return total | {
        "accepted": len(estimate.graphs) - methods["refused"],
        "whole": methods["whole"],
        "light_cones": estimate.light_cones,
        "faithful": sum(layouts) if layouts else None,
        "graphs": estimate.graphs,
    }


def _row(device: str, facts: dict[str, Any]) -> list[str]:
    ways = {"whole": facts["whole"], "light cones": facts["light_cones"]}
    counts = [facts[key] for key in ("qubits", "gates", "two_qubit_gates", "tasks", "shots")]
    return [
        device,
        f"{facts['accepted']:,}",
        " and ".join(f"{count:,} {way}" for way, count in ways.items() if count),
        *("" if count is None else f"{count:,}" for count in counts),
        "unknown" if facts["usd"] is None else f"{facts['usd']:,.2f}",
    ]


def _named(graphs: list[tuple[int, dict[str, Any]]]) -> str:
    names = [str(k if graph["name"] is None else graph["name"]) for k, graph in graphs]
    return ", ".join(names[:_NAMED_GRAPHS]) + (", ..." if names[_NAMED_GRAPHS:] else "")


def _notes(facts: dict[str, Any]) -> list[str]:
    graphs = list(enumerate(facts["graphs"]))
    notes = [f"From {facts['source']}."] if facts["source"] else []
    if facts["faithful"] is not None:
        others = [(k, graph) for k, graph in graphs if graph.get("faithful") is False]
        rest = f"; not {_named(others)}" if others else ""
        notes.append(f"{facts['faithful']:,} graph(s) have a faithful atom layout{rest}.")
    if refused := [(k, graph) for k, graph in graphs if graph["method"] == "refused"]:
        notes.append(f"{len(refused):,} graph(s) are refused, and not priced: {_named(refused)}.")
        notes.append(refused[0][1]["problem"])
    return notes


@click.command()
@click.argument("data")
@click.option(
    "--device", "devices", multiple=True, metavar="NAME", help="May repeat.  [default: every one]"
)
@click.option("--backend", metavar="NAME", help="A backend, in place of a named device.")
@backend_option_values
@click.option(
    "--shots",
    type=click.IntRange(1, 10**7),
    default=1000,
    show_default=True,
    help="Measurements for each setting.",
)
@click.option(
    "--angles", type=Numbers(), default="0.4,0.5,0.3", show_default=True, help="theta_0,t_1,..."
)
@click.option(
    "--heads",
    type=click.IntRange(1, 1024),
    default=1,
    show_default=True,
    help="How many such states of each graph a model measures.",
)
@click.option(
    "--hamiltonian", metavar="NAME[:KEY=VALUE...]", help="[default: ising; for atoms, rydberg]"
)
@data_options
@json_option
def estimate(
    data: str,
    devices: tuple[str, ...],
    backend: str | None,
    backend_options: dict[str, Any],
    shots: int,
    angles: tuple[float, ...],
    heads: int,
    hamiltonian: str | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Price the correlators of a data set on quantum devices, without going online.

    Prices and limits are dated, published ones. Qubits and gates are those of the largest circuit,
    before the device compiles it. --json has a line for each graph.
    """
    chosen = _chosen(devices, backend, backend_options)
    graphs = qgt_data.load(data, **reading).graphs
    job = (graphs, [angles] * heads, hamiltonian)
    found = {
        name: _facts(estimate_correlations(*job, backend=device, shots=shots))
        for name, device in chosen.items()
    }
    notes = [
        ("" if k else name, note) for name in found for k, note in enumerate(_notes(found[name]))
    ]
    parts = [
        f"{len(graphs):,} graph(s), {heads} state(s) of each, {shots:,} shots for each setting:",
        table([_HEADER, *(_row(name, facts) for name, facts in found.items())]),
        table(notes),
    ]
    record = {"data": data, "angles": angles, "heads": heads, "devices": found}
    report(as_json, record, "\n\n".join(filter(None, parts)))
