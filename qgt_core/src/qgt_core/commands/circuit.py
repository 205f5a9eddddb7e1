"""``qgt circuit``."""

import re
from typing import Any

import click

from qgt_core.errors import CapabilityError, InputError
from qgt_core.execution import get_backend
from qgt_core.graph import Graph
from qgt_core.graph_states import graph_programs
from qgt_core.options import (
    Numbers,
    backend_option_values,
    hamiltonian_options,
    json_option,
    report,
)

_MAX_NODES = 1000
_EDGE = re.compile(r"(\d+)-(\d+)(?::([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))?")


def parse_edges(text: str, nodes: int | None) -> Graph:
    """The graph written as ``0-1,1-2:0.5``, on ``nodes`` nodes or as few as it needs."""
    edges, weights = [], []
    for word in text.replace(",", " ").split():
        if not (match := _EDGE.fullmatch(word)):
            raise InputError(f"{word!r} is not an edge. Write 0-1, or 0-1:0.5 with a weight.")
        edges.append((int(match[1]), int(match[2])))
        weights.append(float(match[3] or 1))
    n = nodes or 1 + max(map(max, edges), default=0)
    if n > _MAX_NODES:
        raise InputError(f"A typed graph may have {_MAX_NODES} nodes; this one has {n}.")
    return Graph.from_edges(n, edges, weights if ":" in text else None)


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
