"""Edge weights from distances between atoms, or from edge labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qgt_core import Graph, InputError
from qgt_core.runs.resources import require_memory
from qgt_data.readers.reading import COUPLING_POWERS
from qgt_data.readers.records import changed

_PAIRS_AT_ONCE = 2**16


def couple_by_distance(
    graphs: Sequence[Graph], coupling: str = "inverse-square", cutoff: float | None = None
) -> list[Graph]:
    """Join every pair of nodes, or those within ``cutoff``, in place of the graphs' own edges."""
    by_shape = defaultdict(list)
    for k, graph in enumerate(graphs):
        if graph.positions is None:
            raise InputError(
                f"--coupling and --cutoff need coordinates, and {graph} has none. A flat molecule "
                "in an SDF counts as a drawing unless its second line says 3D."
            )
        if coupling == "coulomb" and (graph.node_labels is None or graph.node_labels.dtype != int):
            raise InputError(f"--coupling coulomb needs atomic numbers, and {graph} has none.")
        by_shape[graph.positions.shape].append(k)
    largest = max(graphs, key=lambda graph: graph.n)
    require_memory(
        4 * sum(graph.n**2 for graph in graphs) + 48 * largest.n**2,
        f"Coupling all pairs of atoms, up to {largest},",
        "Use --max-nodes or --limit.",
    )
    coupled = list(graphs)
    for (n, _), members in by_shape.items():
        i, j = np.triu_indices(n, 1)
        edges = np.stack([i, j], axis=1)
        step = max(1, _PAIRS_AT_ONCE // n**2)
        for chunk in (members[start : start + step] for start in range(0, len(members), step)):
            positions = np.array([graphs[k].positions for k in chunk])
            squares = sum((axis[:, i] - axis[:, j]) ** 2 for axis in positions.transpose(2, 0, 1))
            distances = np.sqrt(squares)
            for row, pair in np.argwhere(distances < 1e-6)[:1]:
                raise InputError(
                    f"Atoms {i[pair] + 1} and {j[pair] + 1} of {graphs[chunk[row]].name} are in "
                    "the same place. Check the coordinates."
                )
            weights = 1 / distances ** COUPLING_POWERS[coupling]
            if coupling == "coulomb":
                charges = np.array([graphs[k].node_labels for k in chunk])
                weights *= charges[:, i] * charges[:, j]
            for row, k in enumerate(chunk):
                near = None if cutoff is None else distances[row] <= cutoff
                coupled[k] = changed(
                    graphs[k],
                    edges=edges if near is None else edges[near],
                    weights=weights[row] if near is None else weights[row, near],
                    edge_labels=None,
                    edge_categories=None,
                    edge_features=None,
                )
    return coupled


def couple_by_label(graphs: Sequence[Graph], couplings: Mapping[Any, float]) -> list[Graph]:
    """Give each edge the weight that ``couplings`` has for its label."""
    weight_of = {str(label).casefold(): float(weight) for label, weight in couplings.items()}
    if not np.isfinite(list(weight_of.values())).all():
        raise InputError("--edge-couplings must be finite.")
    coupled = []
    for graph in graphs:
        if graph.edge_labels is None and len(graph.edges):
            raise InputError(f"--edge-couplings needs edge labels, and {graph} has none.")
        labels = [] if graph.edge_labels is None else graph.edge_labels.tolist()
        try:
            weights = np.array([weight_of[str(label).casefold()] for label in labels])
        except KeyError as error:
            raise InputError(
                f"--edge-couplings gives no weight for the label {error} in {graph}. Add one."
            ) from None
        coupled.append(changed(graph, weights=weights))
    return coupled
