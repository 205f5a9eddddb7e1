"""GraphML, GML and GEXF, through NetworkX, and graphs that NetworkX already holds."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from xml.etree import ElementTree

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning
from qgt_data.files.cells import categories, numbers
from qgt_data.files.opening import File
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records, optional_library

_NODE_LABELS = ("node_label", "element", "symbol", "atomic_number", "type", "label")
_EDGE_LABELS = ("edge_label", "bond_type", "label")
_FEATURE = re.compile(r"(features?|feat|attr)(_?\d+)?", re.IGNORECASE)
_BOOKKEEPING = frozenset({"id", "name", "label", "viz", "graphics", "key", "networkx_key"})
_FORMAT_SETTINGS = ("node_default", "edge_default", "mode", "directed", "multigraph")


class _Attributes:
    """The attributes of all nodes or all edges, by lower-case name. Tracks which were used."""

    def __init__(self, items: list[tuple[str, dict]], defaults: dict, place: str) -> None:
        self.places = [f"{place}, {what}" for what, _ in items]
        self.rows = [{str(k).lower(): v for k, v in (defaults | row).items()} for _, row in items]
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
            lists = [np.ravel(cell).astype(str).tolist() for cell in self.cells(name)]
            for place, own in zip(self.places, lists, strict=True):
                if len(own) != len(lists[0]):
                    raise InputError(f"{place}: {name!r} must have {len(lists[0])} value(s).")
            for cells in zip(*lists, strict=True):
                columns.append(numbers(cells, self.places.__getitem__, None))
                for k in np.flatnonzero(~np.isfinite(columns[-1])):
                    raise InputError(f"{self.places[k]}: {name} is {cells[k]!r}, no finite number.")
        return np.stack(columns, axis=1) if columns else None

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
    if reading.node_target and reading.node_target.lower() in nodes.names:
        records.node_values.append(nodes.text(reading.node_target))
        nodes.names.remove(reading.node_target.lower())
    weights = None
    if "weight" in edges.names:
        absent = sum("weight" not in row for row in edges.rows)
        records.counts["Gave weight 1 to {:,} edge(s) that had none."] += absent
        edges.rows = [{"weight": 1} | row for row in edges.rows]
        weights = np.ravel(edges.numbers(["weight"]))  # type: ignore[arg-type]
    pairs = np.array([(index[u], index[v]) for u, v, _ in listed], dtype=np.int64).reshape(-1, 2)
    distinct = records.merge_edges(len(index), pairs, weights, edges.places.__getitem__)
    records.counts["Read {:,} directed edge(s) as undirected."] += network.is_directed() * len(
        pairs
    )
    kinds = edges.labels(edges.first(_EDGE_LABELS))
    features = reading.node_features or sorted(
        filter(_FEATURE.fullmatch, nodes.names), key=lambda n: (len(n), n)
    )
    axes = [axis for axis in "xyz" if axis in nodes.names]
    graph = Graph.from_canonical(
        len(index),
        distinct.edges,
        weights=None if weights is None else weights[distinct.rows],
        features=nodes.numbers(features),
        node_labels=nodes.labels(reading.node_label or nodes.first(_NODE_LABELS)),
        edge_labels=None if kinds is None else kinds[distinct.rows],
        positions=nodes.numbers(axes if axes[:2] == ["x", "y"] else ()),
        name=name,
    )
    for unused in sorted(nodes.unused):
        records.warn(
            f"The node attribute {unused!r} is not used. See --node-label, --node-features."
        )
    for unused in sorted(edges.unused):
        records.warn(f"The edge attribute {unused!r} is not used. Couplings go under 'weight'.")
    said = {k: str(v).strip() for k, v in network.graph.items() if k not in _FORMAT_SETTINGS}
    records.add(graph, place, said)
    records.node_names.append(np.array([str(node) for node in network]))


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


def _xml(file: File) -> bytes:
    """The content, once it is known that NetworkX will invent and drop no nodes."""
    content = file.bytes().lstrip()
    root = ElementTree.fromstring(content)
    for graph in root.findall("{*}graph"):
        ids = [node.get("id") for node in graph.iterfind(".//{*}node")]
        if len(declared := set(ids)) < len(ids):
            file.fail("two nodes have the same id.")
        if graph.find(".//{*}graph") is not None:
            file.fail("nested graphs cannot be read. Ungroup the nodes.")
        for edge in graph.iterfind(".//{*}edge"):
            if not declared.issuperset(ends := (edge.get("source"), edge.get("target"))):
                file.fail(f"the edge {ends[0]} - {ends[1]} names a node that is not declared.")
    return content


def _graphml(networkx: Any, file: File, reading: Reading) -> list[Any]:
    spaced = b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    content = _xml(file).replace(b"<graphml>", spaced)
    return list(networkx.GraphMLReader(force_multigraph=True)(string=content))


def _without_names(network: Any, reading: Reading) -> list[Any]:
    """In GML and GEXF, a label is a name for display, unless the user says otherwise."""
    if "label" not in (str(reading.node_label).lower(), str(reading.node_target).lower()):
        for _, attributes in network.nodes(data=True):
            attributes.pop("label", None)
    return [network]


def _gml(networkx: Any, file: File, reading: Reading) -> list[Any]:
    text = file.stream().read().encode("ascii", "xmlcharrefreplace").decode()
    text = re.sub(r"\bmultigraph[ \t]+[01]\b", "", text)
    text = re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    return _without_names(networkx.parse_gml(text, label=None), reading)


def _gexf(networkx: Any, file: File, reading: Reading) -> list[Any]:
    return _without_names(networkx.read_gexf(io.BytesIO(_xml(file))), reading)


def _read(
    parse: Callable[[Any, File, Reading], list[Any]], file: File, reading: Reading
) -> Records:
    networkx, records = optional_library("networkx", f"Reading {file.shown}"), Records()
    faults = (
        ElementTree.ParseError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    )
    try:
        networks = parse(networkx, file, reading)
    except InputError:
        raise
    except (networkx.NetworkXError, *faults) as error:
        file.fail(f"this is not valid {parse.__name__[1:].upper()}: {str(error)[:200]}.")
    for k, network in enumerate(networks, 1):
        several = len(networks) > 1
        name = f"{k} of {file.path}" if several else file.path
        add_network(records, network, name, file.shown + several * f", graph {k}", reading)
    return records


graphml = Reader(partial(_read, _graphml), (".graphml",))
gml = Reader(partial(_read, _gml), (".gml",))
gexf = Reader(partial(_read, _gexf), (".gexf",))
