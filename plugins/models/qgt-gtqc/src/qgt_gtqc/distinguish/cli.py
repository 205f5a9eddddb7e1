"""``qgt distinguish``."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

import qgt_data
from qgt_core import Backend, Graph
from qgt_core.cli.options import backend_options, compute_options, json_option, report, table
from qgt_data import data_options
from qgt_gtqc.distinguish import Stage, walk_classes, wl_classes
from qgt_gtqc.distinguish.classes import MAX_AMPLITUDES

_SHOWN = 8


def _pairs_apart(class_of: Sequence[int]) -> int:
    return (len(class_of) ** 2 - sum(size**2 for size in Counter(class_of).values())) // 2


def _stage_table(stages: Sequence[Stage]) -> str:
    rows = [(s.walk, s.graphs, s.skipped, s.classes, f"{s.tolerance:.0e}") for s in stages]
    return table([("walk", "graphs run", "too large", "classes after", "tolerance"), *rows])


def _shortened(items: Sequence[str], separator: str) -> str:
    more = [f"and {len(items) - _SHOWN:,} more"] if len(items) > _SHOWN else []
    return separator.join([*items[:_SHOWN], *more])


def _alike(graphs: Sequence[Graph], class_of: Sequence[int]) -> str:
    members = defaultdict(list)
    for place, (graph, number) in enumerate(zip(graphs, class_of, strict=True), 1):
        members[number].append(graph.name or str(place))
    lines = [_shortened(names, ", ") for names in members.values() if len(names) > 1]
    return "Not told apart, so perhaps isomorphic:\n  " + _shortened(lines, "\n  ")


@click.command()
@click.argument("data")
@click.option(
    "--max-amplitudes",
    type=click.IntRange(min=1),
    default=MAX_AMPLITUDES,
    show_default=True,
    help="Skip a walk on graphs where it has more, over all its starts.",
)
@backend_options
@data_options
@compute_options
@json_option
def distinguish(
    data: str, max_amplitudes: int, backend: Backend, reading: dict[str, Any], as_json: bool
) -> None:
    """Find which graphs quantum walks tell apart, beside 1-WL.

    DATA is a file, folder or archive, a TUDataset name, or demo, tiny or covers. Graphs in
    different classes are not isomorphic. Both tests see edges and weights, and no labels.
    """
    graphs = qgt_data.load(data, keep_unlabelled=True, **reading).graphs
    verdict = walk_classes(graphs, max_amplitudes=max_amplitudes, backend=backend)
    wl = wl_classes(graphs)
    result: dict[str, Any] = {"graphs": len(graphs), "pairs": _pairs_apart(range(len(graphs)))}
    rows: list[Sequence[Any]] = [("test", "classes", "pairs told apart")]
    for name, prefix, class_of in (("quantum walks", "", verdict.class_of), ("1-WL", "wl_", wl)):
        classes, apart = len(set(class_of)), _pairs_apart(class_of)
        found = {"classes": classes, "pairs_apart": apart, "class_of": class_of}
        result |= {prefix + key: value for key, value in found.items()}
        rows.append((name, f"{classes:,} of {len(graphs):,}", f"{apart:,} of {result['pairs']:,}"))
    parts = [table(rows)]
    if verdict.stages:
        parts.append(_stage_table(verdict.stages))
    if verdict.classes < len(graphs):
        parts.append(_alike(graphs, verdict.class_of))
    if any(a is not None for g in graphs for a in (g.node_labels, g.edge_labels, g.features)):
        parts.append("Labels and features were ignored: both tests see only edges and weights.")
    result["stages"] = [asdict(stage) for stage in verdict.stages]
    report(as_json, result, "\n\n".join(parts))
