"""``qgt circuit``."""

from typing import Any

import click

from qgt_core.cli.options import (
    Numbers,
    backend_option_values,
    hamiltonian_options,
    json_option,
    parse_edges,
    report,
)
from qgt_core.errors import CapabilityError
from qgt_core.execution.backends import get_backend
from qgt_core.execution.graph_states import graph_programs


@click.command()
@click.argument("edges")
@click.option("--angles", type=Numbers(), required=True, help="theta_0,t_1,theta_1,...")
@click.option("--backend", metavar="NAME", required=True, help="See `qgt plugins`.")
@backend_option_values
@click.option("--nodes", type=click.IntRange(min=1), help="[default: the highest node + 1]")
@hamiltonian_options
@json_option
def circuit(
    edges: str,
    angles: tuple[float, ...],
    backend: str,
    backend_options: dict[str, Any],
    nodes: int | None,
    hamiltonian: str,
    anisotropy: float,
    as_json: bool,
) -> None:
    """Print a backend's own circuit for a graph state.

    EDGES is a list such as 0-1,1-2:0.5, with nodes from 0 and optional weights. Nothing is run.
    """
    (program,) = graph_programs([parse_edges(edges, nodes)], angles, hamiltonian, anisotropy)
    chosen: Any = get_backend(backend, **backend_options)
    if not hasattr(chosen, "native_circuits"):
        raise CapabilityError(f"Backend {backend!r} runs no circuits. Try cirq or pennylane.")
    text = "\n\n".join(map(getattr(chosen, "draw", str), chosen.native_circuits(program)))
    report(as_json, {"backend": backend, "circuit": text}, text)
