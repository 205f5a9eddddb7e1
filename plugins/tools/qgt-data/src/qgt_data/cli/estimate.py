"""``qgt estimate``."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

import qgt_data
from qgt_core import (
    Estimate,
    Graph,
    InputError,
    StateEvolver,
    device_names,
    estimate_correlations,
    get_backend,
    get_device,
)
from qgt_core.cli.options import Numbers, backend_option_values, json_option, report, table
from qgt_core.walks import estimate_amplitudes
from qgt_data.cli.options import data_options

_FEATURES = ("amplitudes", "correlators")
_NAMED_GRAPHS = 3
_HEADER = (
    "device",
    "features",
    "graphs",
    "as",
    "qubits",
    "gates",
    "two-qubit",
    "tasks",
    "shots",
    "USD",
)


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


def _facts(estimate: Estimate, graphs: Sequence[Graph]) -> dict[str, Any]:
    names = [{"name": graph.name or str(k), "nodes": graph.n} for k, graph in enumerate(graphs)]
    methods = Counter(graph["method"] for graph in estimate.graphs)
    layouts = [graph["faithful"] for graph in estimate.graphs if "faithful" in graph]
    total = {key: value for key, value in estimate.total._asdict().items() if key != "details"}
    return total | {
        "accepted": len(estimate.graphs) - methods["refused"],
        "whole": methods["whole"],
        "light_cones": estimate.light_cones,
        "faithful": sum(layouts) if layouts else None,
        "graphs": [name | row for name, row in zip(names, estimate.graphs, strict=True)],
    }


def _row(facts: dict[str, Any]) -> list[str]:
    ways = {"whole": facts["whole"], "light cones": facts["light_cones"]}
    counts = [facts[key] for key in ("qubits", "gates", "two_qubit_gates", "tasks", "shots")]
    return [
        f"{facts['accepted']:,}",
        " and ".join(f"{count:,} {way}" for way, count in ways.items() if count),
        *("" if count is None else f"{count:,}" for count in counts),
        "unknown" if facts["usd"] is None else f"{facts['usd']:,.2f}",
    ]


def _named(graphs: list[dict[str, Any]]) -> str:
    names = [graph["name"] for graph in graphs]
    return ", ".join(names[:_NAMED_GRAPHS]) + (" and more" if names[_NAMED_GRAPHS:] else "")


def _notes(jobs: dict[str, dict[str, Any]]) -> list[str]:
    notes = [f"From {source}." for source in {facts["source"] for facts in jobs.values()} if source]
    for features, facts in jobs.items():
        if facts["faithful"] is not None:
            others = [graph for graph in facts["graphs"] if graph.get("faithful") is False]
            rest = f"; not {_named(others)}" if others else ""
            notes.append(f"{facts['faithful']:,} graph(s) fit, with a faithful atom layout{rest}.")
        if refused := [graph for graph in facts["graphs"] if graph["method"] == "refused"]:
            notes.append(f"It refuses the {features} of {len(refused):,}: {_named(refused)}.")
            notes.append(refused[0]["problem"])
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
@click.option("--features", type=click.Choice(_FEATURES), help="[default: both]")
@click.option(
    "--times",
    type=Numbers(),
    default="0.5,1,1.5,2,2.5,3,3.5,4",
    show_default=True,
    help="Of the amplitudes.",
)
@click.option(
    "--angles", type=Numbers(), default="0.4,0.5,0.3", show_default=True, help="Of the correlators."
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
    features: str | None,
    times: tuple[float, ...],
    angles: tuple[float, ...],
    heads: int,
    hamiltonian: str | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Price the quantum features of a data set on devices, without going online.

    Prices and limits are dated, published ones. Qubits and gates are those of the largest circuit,
    before the device compiles it. --json has a line for each graph.
    """
    chosen = _chosen(devices, backend, backend_options)
    graphs = qgt_data.load(data, keep_unlabelled=True, **reading).graphs
    found: dict[str, dict[str, Any]] = {name: {} for name in chosen}
    for name, device in chosen.items():
        job: dict[str, Any] = {"backend": device, "shots": shots}
        if features == "amplitudes" or (not features and "gate" in device.capabilities.steps):
            found[name]["amplitudes"] = _facts(estimate_amplitudes(graphs, times, **job), graphs)
        if features != "amplitudes":
            states = estimate_correlations(graphs, [angles] * heads, hamiltonian, **job)
            found[name]["correlators"] = _facts(states, graphs)
    rows = [(name, kind, *_row(facts)) for name in found for kind, facts in found[name].items()]
    notes = [
        ("" if k else name, note) for name in found for k, note in enumerate(_notes(found[name]))
    ]
    title = f"{len(graphs):,} graph(s) at {shots:,} shots for each setting:"
    text = "\n\n".join(filter(None, [title, table([_HEADER, *rows]), table(notes)]))
    report(as_json, {"data": data, "shots": shots, "devices": found}, text)
