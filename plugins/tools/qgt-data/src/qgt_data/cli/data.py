"""``qgt data``."""

from collections.abc import Iterator
from typing import Any

import click

import qgt_data
from qgt_core.cli.options import json_option, report, table
from qgt_core.runs.resources import format_bytes
from qgt_data.cli.options import data_options

_SHOWN_CLASSES = 20


def _range(spread: dict[str, Any]) -> str:
    return f"{spread['min']:.6g} to {spread['max']:.6g}, mean {spread['mean']:.4g}"


def _target(spread: dict[str, Any], task: str) -> str:
    if "mean" not in spread:
        return "all empty"
    empty = f", {spread['empty']:,} empty" if spread["empty"] else ""
    if task == "classification":
        return f"{spread['mean']:.1%} positive{empty}"
    return f"{_range(spread)}, s.d. {spread['std']:.4g}{empty}"


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    rows = f" of {facts['input_rows']:,} rows" * (facts["input_rows"] > facts["graphs"])
    yield "graphs", f"{facts['graphs']:,}{rows}"
    for part in ("nodes", "edges"):
        yield part, f"{facts[part]:,} ({_range(facts[f'{part}_per_graph'])})"
    further = f", {count} further categories" if (count := facts["node_categories"]) else ""
    yield (
        "node inputs",
        f"{facts['node_labels']:,} label(s){further}, {facts['features']} feature(s)",
    )
    weights = "weighted" if facts["weighted"] else "unweighted"
    yield "edge inputs", f"{facts['edge_labels']:,} label(s), {weights}"
    if facts["task"] is None:
        yield "task", f"none. {facts['target_problem']}"
    else:
        yield "task", f"{facts['task']} of {', '.join(facts['target_names'])}"
    if classes := [f"{label}: {count:,}" for label, count in facts["classes"].items()]:
        more = f", and {len(classes) - _SHOWN_CLASSES:,} more" if classes[_SHOWN_CLASSES:] else ""
        yield "classes", ", ".join(classes[:_SHOWN_CLASSES]) + more
    for name, spread in facts["targets"].items():
        yield f"  {name}", _target(spread, facts["task"])
    if facts["folds"]:
        yield "fixed folds", str(facts["folds"])
    if splits := facts["splits"]:
        sizes = "{:,} train, {:,} validation, {:,} test".format(*splits[0])
        yield "own split", sizes + f" (the first of {len(splits)})" * (len(splits) > 1)
    odd = [
        f"{count:,} {kind.replace('_', ' ')}" for kind, count in facts["oddities"].items() if count
    ]
    yield "oddities", ", ".join(odd) or "none"
    cost = facts["cost"]
    size = format_bytes(cost["correlator_bytes"])
    yield "correlators", f"{size} for each set of angles, {cost['node_pairs']:.2g} node pairs"
    too_large, most = cost["graphs_too_large_for_a_state_vector"], cost["state_vector_max_nodes"]
    reach = f"{too_large:,} graph(s) exceed" if too_large else "every graph is within"
    yield "state vectors", f"{reach} the {most} nodes that fit here; one Ising layer needs none"
    pairs = f"{cost['kernel_node_pairs']:.2g} node pairs"
    yield "kernel matrix", f"{format_bytes(cost['gram_bytes'])}, {pairs}"


@click.group()
def data() -> None:
    """Look at a data set."""


@data.command()
@click.argument("source", metavar="DATA")
@data_options
@json_option
def info(source: str, reading: dict[str, Any], as_json: bool) -> None:
    """Show sizes, labels, oddities and what a run would need.

    DATA is a file, folder or archive, a TUDataset name, or demo, tiny or covers.
    """
    facts = qgt_data.summarise(qgt_data.load(source, **reading))
    report(as_json, facts, table(list(_lines(facts))))
