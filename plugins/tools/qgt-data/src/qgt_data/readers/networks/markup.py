"""GraphML, GML and GEXF, through NetworkX, and what it would miss or misread in them."""

import io
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any
from xml.etree import ElementTree

from qgt_core import InputError
from qgt_data.files.cells import number
from qgt_data.files.opening import File
from qgt_data.readers.networks.attributes import add_network
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records, optional_library

_GML_TOKEN = re.compile(
    r'"[^"]*"|#.*|(?P<multigraph>\bmultigraph[ \t]+[01]\b)|(?P<graph>\bgraph\s*\[)'
    r"|(?<![\w.])(?P<lettered>[-+]?[\d.]++[A-Za-z_][\w.+-]*)"
)


def _xml(file: File) -> tuple[bytes, ElementTree.Element]:
    """The content and its tree, once it is known that NetworkX will invent and drop no nodes."""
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
    return content, root


def _graphml(networkx: Any, file: File, reading: Reading) -> list[Any]:
    spaced = b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    content, root = _xml(file)
    reader = networkx.GraphMLReader(force_multigraph=True)
    networks = list(reader(string=content.replace(b"<graphml>", spaced)))
    for key in root.iterfind("{*}key"):  # NetworkX takes only defaults for "node" and "edge".
        name, scope, default = key.get("attr.name"), key.get("for", "all"), key.find("{*}default")
        for network in networks if name and default is not None else ():
            value = (default.text or "").strip()  # type: ignore[union-attr]
            if scope == "all":
                network.graph["edge_default"][name] = value
            if scope == "all" and name != "weight":
                network.graph["node_default"][name] = value
            if scope == "graph":
                network.graph.setdefault(name, value)
    return networks


def _without_names(network: Any, reading: Reading) -> list[Any]:
    """In GML and GEXF, a label is a name for display, unless the user says otherwise."""
    if "label" not in (str(reading.node_label).lower(), str(reading.node_target).lower()):
        for _, attributes in network.nodes(data=True):
            if "label" in attributes:
                attributes.setdefault("name", attributes.pop("label"))
    return [network]


def _gml(networkx: Any, file: File, reading: Reading) -> list[Any]:
    text = file.stream().read().encode("ascii", "xmlcharrefreplace").decode()

    def respelt(token: re.Match[str]) -> str:
        """NetworkX refuses repeated edges unless told, and reads 1e-05 as 1 and a key named e."""
        if token["lettered"]:
            if not math.isfinite(value := number(token[0])):
                line = text.count("\n", 0, token.start()) + 1
                file.fail(f"{token[0][:60]!r} is no finite number.", line)
            return f"{value:.17e}"
        return "" if token["multigraph"] else token[0] + " multigraph 1 " * bool(token["graph"])

    return _without_names(networkx.parse_gml(_GML_TOKEN.sub(respelt, text), label=None), reading)


def _gexf(networkx: Any, file: File, reading: Reading) -> list[Any]:
    return _without_names(networkx.read_gexf(io.BytesIO(_xml(file)[0])), reading)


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
        OverflowError,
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
