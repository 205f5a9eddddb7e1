"""What every model's ``predict`` command prints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_core.cli.options import report, table


def report_predictions(
    as_json: bool,
    graphs: Sequence[Graph],
    values: Array,
    targets: Sequence[str],
    *,
    per_node: bool = False,
) -> None:
    """Print ``values``, which have a row for each graph, or for each node of each graph."""
    names = [graph.name or str(k) for k, graph in enumerate(graphs)]
    predictions: Any = values
    header, keys = ["graph"], [[name] for name in names]
    if per_node:
        predictions = np.split(values, np.cumsum([graph.n for graph in graphs])[:-1])
        header.append("node")
        keys = [[name, str(k)] for name, g in zip(names, graphs, strict=True) for k in range(g.n)]
    columns = values.reshape(len(keys), -1)
    header += targets or ["prediction"] * columns.shape[1]
    rows = [] if as_json else [[*k, *v] for k, v in zip(keys, columns.tolist(), strict=True)]
    result = {"predictions": predictions, "graphs": names, "targets": targets}
    report(as_json, result, table([header, *rows]))
