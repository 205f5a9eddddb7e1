"""GraphML, GML, GEXF and graph6, against what NetworkX writes."""

import sys

import networkx as nx
import pytest

from qgt_core import Graph, InputError, PluginError, QgtWarning
from qgt_data import from_networkx, load

WRITERS = {"graphml": nx.write_graphml, "gml": nx.write_gml, "gexf": nx.write_gexf}


def network():
    graph = nx.Graph()
    for name, element, charge in zip("dcba", "CCON", (0.5, 1.5, -1.0, 0.0), strict=True):
        graph.add_node(name, element=element, charge=charge)
    graph.add_weighted_edges_from([("a", "c", 0.5), ("c", "d", 2.0)])
    return graph


EXPECTED = Graph.from_edges(
    4, [(3, 1), (1, 0)], [0.5, 2], [0.5, 1.5, -1, 0], node_labels=list("CCON")
)


@pytest.mark.parametrize("suffix", WRITERS)
def test_attributes(tmp_path, suffix):
    WRITERS[suffix](network(), path := tmp_path / f"g.{suffix}")
    assert load(path, node_features="Charge").graphs == (EXPECTED,)
    with pytest.warns(QgtWarning, match="'charge' is not used"):
        assert load(path).graphs[0].features is None
    with pytest.raises(InputError, match="no attribute 'mass'"):
        load(path, node_label="mass")
    data = load(path, node_features=["charge"], node_target="element")
    assert (data.node_targets[0].tolist(), data.graphs[0].node_labels) == (list("CCON"), None)


def test_a_node_target_is_never_an_input(tmp_path):
    nx.write_gml(network(), tmp_path / "g.gml")
    with pytest.raises(InputError, match="both"):
        load(tmp_path / "g.gml", node_features="charge", node_target="charge")


def test_from_networkx():
    assert from_networkx(network(), node_features=["charge"]) == EXPECTED


@pytest.mark.parametrize("suffix", WRITERS)
def test_directed_files_are_counted(tmp_path, suffix):
    WRITERS[suffix](nx.DiGraph([(0, 1), (1, 0), (1, 2)]), path := tmp_path / f"g.{suffix}")
    with pytest.warns(QgtWarning, match="3 directed edge"):
        assert load(path).graphs == (Graph.from_edges(3, [(0, 1), (1, 2)]),)


def test_gml_with_missing_and_shared_labels_and_repeated_edges(tmp_path):
    nodes = 'node [ id 1 label "\u00e9" ] node [ id 2 label "\u00e9" ] node [ id 7 ]'
    edges = "edge [ source 1 target 2 ] edge [ source 1 target 2 ]"
    (tmp_path / "g.gml").write_text(f'Creator "me"\ngraph\n[ {nodes} {edges} ]', "utf-8")
    with pytest.warns(QgtWarning, match="Merged 1"):
        assert load(tmp_path / "g.gml").graphs == (Graph.from_edges(3, [(0, 1)]),)


def test_a_folder_of_mixed_formats_with_graph_attributes(tmp_path):
    for k, suffix in enumerate(("graphml", "gml")):
        graph = nx.path_graph(k + 2)
        graph.graph["label"] = "ab"[k]
        WRITERS[suffix](graph, tmp_path / f"{k}.{suffix}")
    data = load(tmp_path)
    assert ([graph.n for graph in data], data.targets.tolist()) == ([2, 3], ["a", "b"])
    nx.write_gexf(network(), tmp_path / "2.gexf")
    with pytest.raises(InputError, match=r"2\.gexf has node labels"):
        load(tmp_path)


def test_classes_from_folder_names(tmp_path):
    for name in ("ill", "well"):
        (tmp_path / name).mkdir()
        nx.write_gml(nx.path_graph(3), tmp_path / name / "1.gml")
    assert load(tmp_path, target="folder").targets.tolist() == ["ill", "well"]


GRAPHML = '<graphml><graph edgedefault="undirected"><node id="a"/>{}</graph></graphml>'
LAUGHS = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(10))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graphml", GRAPHML.format('<edge source="a" target="b"/>'), "not declared"),
        ("g.graphml", GRAPHML.format('<node id="a"/>'), "same id"),
        ("g.graphml", GRAPHML.format("\n<node"), "line 2"),
        ("g.graphml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><a>&e10;</a>', "amplification"),
        ("g.gexf", "<gexf/>", "not valid GEXF"),
        ("g.gml", "graph [ node [ id 0 ] edge [ source 0 target 4 ] ]", "undefined target 4"),
        ("g.gml", "graph [ ]", "no nodes"),
        ("g.g6", "A_\nC\n", "line 2: .* damaged"),
        ("g.g6", "~~~~~~~~\n", "line 1: .* damaged"),
        ("g.g6", "A 1\n", "not graph6"),
    ],
)
def test_malformed(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(tmp_path / name)


def test_graph6(tmp_path):
    graphs = [nx.gnp_random_graph(n, 0.4, seed=n) for n in (1, 2, 7, 29, 62, 63, 130)]
    (tmp_path / "g.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, graphs)))
    assert load(tmp_path / "g.g6").graphs == tuple(
        Graph.from_edges(len(g), g.edges) for g in graphs
    )


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    nx.write_gml(network(), tmp_path / "g.gml")
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(PluginError, match=r"needs networkx.*\[formats\]"):
        load(tmp_path / "g.gml")
