"""A NetworkX graph as a Graph: which of its attributes become what."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning
from qgt_data.files.cells import categories, numbers
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Records

_NODE_LABELS = ("node_label", "element", "symbol", "atomic_number", "type", "label")
_EDGE_LABELS = ("edge_label", "bond_type", "label")
_FEATURE = re.compile(r"(node_|edge_)?(features?|feat|attr)(_?\d+)?", re.IGNORECASE)
_BOOKKEEPING = frozenset({"id", "name", "label", "viz", "graphics", "key", "networkx_key"})
_FORMAT_SETTINGS = ("node_default", "edge_default", "mode", "directed", "multigraph")


def _parts(value: Any) -> list[str]:
    """The text of one value, or of each in a list, array or tensor."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [text for part in value for text in _parts(part)]
    return [str(int(value) if isinstance(value, bool) else value)]


class _Attributes:
    """The attributes of all nodes or all edges, by name in any case. Tracks which were used."""

    def __init__(self, items: list[tuple[str, dict]], defaults: dict, place: str) -> None:
        self.places = [f"{place}, {what}" for what, _ in items]
        rows = [defaults | row if defaults else row for _, row in items]
        self.rows = [row and {str(key).lower(): v for key, v in row.items()} for row in rows]
        for k in (k for k, row in enumerate(rows) if row and len(self.rows[k]) < len(row)):
            raise InputError(f"{self.places[k]}: two attributes differ only in case. Rename one.")
        self.names = list(dict.fromkeys(name for row in self.rows for name in row))
        self.unused = set(self.names) - _BOOKKEEPING

    def cells(self, name: str) -> list[Any]:
        self.unused.discard(name.lower())
        cells = [row.get(name.lower()) for row in self.rows]
        for place, cell in zip(self.places, cells, strict=True):
            if cell is None:
                known = ", ".join(self.names) or "none"
                raise InputError(f"{place}: it has no attribute {name!r}. Those in use: {known}.")
        return cells

    def text(self, name: str) -> list[str]:
        """An attribute that some items may lack."""
        self.unused.discard(name.lower())
        return [str(row.get(name.lower(), "")).strip() for row in self.rows]

    def labels(self, name: str | None) -> Array | None:
        return None if name is None else categories([str(cell) for cell in self.cells(name)])

    def numbers(self, names: Sequence[str]) -> Array | None:
        """A row for each item. An attribute may hold one number or a list of them."""
        columns = []
        for name in names:
            lists = list(map(_parts, self.cells(name)))
            for place, own in zip(self.places, lists, strict=True):
                if len(own) != len(lists[0]):
                    raise InputError(f"{place}: {name!r} must have {len(lists[0])} value(s).")
            for cells in zip(*lists, strict=True):
                columns.append(numbers(cells, self.places.__getitem__, None))
                for k in np.flatnonzero(~np.isfinite(columns[-1])):
                    raise InputError(f"{self.places[k]}: {name} is {cells[k]!r}, no finite number.")
        return np.stack(columns, axis=1) if columns else None

    def features(self) -> list[str]:
        return sorted(filter(_FEATURE.fullmatch, self.names), key=lambda name: (len(name), name))

    def first(self, names: Sequence[str]) -> str | None:
        return next((name for name in names if name in self.names), None)


def add_network(
    records: Records, network: Any, name: str | None, place: str, reading: Reading
) -> None:
    """Append a NetworkX graph to ``records``."""
    if not len(network):
        raise InputError(f"{place}: the graph has no nodes.")
    index = {node: k for k, node in enumerate(network)}
    listed = list(network.edges(data=True))
    node_items = [(f"node {node}", row) for node, row in network.nodes(data=True)]
    nodes = _Attributes(node_items, network.graph.get("node_default", {}), place)
    edge_items = [(f"edge {u} - {v}", row) for u, v, row in listed]
    edges = _Attributes(edge_items, network.graph.get("edge_default", {}), place)
    if (target := (reading.node_target or "").lower()) and target in nodes.names:
        records.node_values.append(nodes.text(target))
        nodes.names.remove(target)
    weights = None
    if "weight" in edges.names:
        absent = sum("weight" not in row for row in edges.rows)
        records.counts["Gave weight 1 to {:,} edge(s) that had none."] += absent
        edges.rows = [{"weight": 1} | row for row in edges.rows]
        weights = np.ravel(edges.numbers(["weight"]))  # type: ignore[arg-type]
        if len(weights) != len(listed):
            raise InputError(f"{edges.places[0]}: an edge has one weight, not a list.")
    pairs = np.array([(index[u], index[v]) for u, v, _ in listed], dtype=np.int64).reshape(-1, 2)
    distinct = records.merge_edges(len(index), pairs, weights, edges.places.__getitem__)
    records.counts["Read {:,} directed edge(s) as undirected."] += network.is_directed() * len(
        pairs
    )
    per_edge = {
        "edge_labels": edges.labels(edges.first(_EDGE_LABELS)),
        "edge_features": edges.numbers(edges.features()),
    }
    axes = [axis for axis in "xyz" if axis in nodes.names]
    features = reading.node_features or nodes.features() or (axes if axes == ["x"] else ())
    graph = Graph.from_canonical(
        len(index),
        distinct.edges,
        weights=None if weights is None else weights[distinct.rows],
        features=nodes.numbers(features),
        node_labels=nodes.labels(reading.node_label or nodes.first(_NODE_LABELS)),
        positions=nodes.numbers(axes if axes[:2] == ["x", "y"] else ()),
        name=name,
        **{
            key: records.first_listings(values, pairs, distinct, "attribute")
            for key, values in per_edge.items()
            if values is not None
        },
    )
    for unused in sorted(nodes.unused):
        records.warn(
            f"The node attribute {unused!r} is not used. See --node-label, --node-features."
        )
    for unused in sorted(edges.unused):
        records.warn(f"The edge attribute {unused!r} is not used. Couplings go under 'weight'.")
    said = {k: str(v).strip() for k, v in network.graph.items() if k not in _FORMAT_SETTINGS}
    records.add(graph, place, said)
    shown = nodes.text("name")
    unique = all(shown) and len(set(shown)) == len(shown)
    records.node_names.append(np.array(shown if unique else list(map(str, network)), dtype=object))


def from_networkx(
    network: Any, *, node_label: str | None = None, node_features: Sequence[str] = ()
) -> Graph:
    """A NetworkX graph, with nodes in its own order and attributes read as they are in GraphML."""
    records, name = Records(), network.graph.get("name") or None
    reading = Reading(node_label=node_label, node_features=node_features)
    add_network(records, network, name, name or "The NetworkX graph", reading)
    for note in records.notes():
        warnings.warn(note, QgtWarning, stacklevel=2)
    return records.graphs[0]
