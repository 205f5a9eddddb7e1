"""Random data, written by the field's own libraries, comes back the same."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import scipy.io

from qgt_core import Graph
from qgt_data import load
from support import ROOT

igraph, pandas = pytest.importorskip("igraph"), pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")

SMILES = ["CCO", "C[C@H](N)C(=O)[O-]", "c1ccncc1", "F/C=C/F", "[13CH4]", "[Na+].[Cl-]", "C1CC1=O"]


@pytest.fixture(params=range(6))
def rng(request):
    return np.random.default_rng(request.param)


def reals(rng, count):
    """Of every size, some with no digit after the point, such as 1e-05."""
    digits = np.where(rng.random(count) < 0.5, 1, rng.uniform(-9, 9, count).round(4))
    return [float(f"{digit}e{rng.integers(-9, 9)}") for digit in digits]


def random_network(rng):
    """Connected, with nodes and edges in any order."""
    n = rng.integers(3, 9)
    names = [f"v{k}" for k in rng.permutation(n)]
    pairs = {(int(rng.integers(k)), k) for k in range(1, n) for _ in range(2)}
    network = nx.Graph()
    for name, value in zip(names, reals(rng, n), strict=True):
        network.add_node(name, element=str(rng.choice(list("CNO"))), feature=value)
    for (i, j), weight in zip(rng.permutation(sorted(pairs)), reals(rng, len(pairs)), strict=True):
        network.add_edge(names[i], names[j], weight=weight)
    return network


def weights_by_name(data, k=0):
    graph, names = data.graphs[k], data.node_names[k]
    return dict(zip(map(frozenset, names[graph.edges]), graph.couplings, strict=True))


def weights_of(network):
    return {frozenset((u, v)): weight for u, v, weight in network.edges(data="weight")}


def with_igraph(method):
    def write(network, path):
        graph = igraph.Graph.from_networkx(network, vertex_attr_hashable="name")
        getattr(graph, method)(str(path))

    return write


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("graphml", nx.write_graphml),
        ("gml", nx.write_gml),
        ("gexf", nx.write_gexf),
        ("edgelist", nx.write_edgelist),
        ("edges", nx.write_weighted_edgelist),
        ("graphml", with_igraph("write_graphml")),
        ("gml", with_igraph("write_gml")),
        ("ncol", with_igraph("write_ncol")),
    ],
)
def test_named_weighted_networks(tmp_path, rng, suffix, write):
    write(network := random_network(rng), path := tmp_path / f"g.{suffix}")
    data = load(path)
    assert weights_by_name(data) == weights_of(network)
    if suffix in ("graphml", "gml", "gexf"):
        nodes = [network.nodes[name] for name in data.node_names[0]]
        assert data.graphs[0].node_labels.tolist() == [node["element"] for node in nodes]
        assert data.graphs[0].features[:, 0].tolist() == [node["feature"] for node in nodes]


def test_numbered_networks(tmp_path, rng):
    network = nx.convert_node_labels_to_integers(random_network(rng))
    nx.write_graph6(network, tmp_path / "g.g6")
    nx.write_sparse6(network, tmp_path / "g.s6")
    igraph.Graph.from_networkx(network).write_edgelist(str(tmp_path / "g.txt"))
    assert set(load(tmp_path)) == {Graph.from_edges(len(network), network.edges)}
    for matrix in (nx.to_scipy_sparse_array(network), dense := nx.to_numpy_array(network)):
        scipy.io.mmwrite(tmp_path / "g.mtx", matrix)
        np.testing.assert_allclose(load(tmp_path / "g.mtx").graphs[0].adjacency(), dense, 1e-14)


def write_shuffled(frame, path, rng):
    frame = frame.sample(frac=1, random_state=rng)[rng.permutation(frame.columns)]
    separator, decimal = [(",", "."), (";", ","), ("\t", ".")][rng.integers(3)]
    frame.to_csv(path, sep=separator, decimal=decimal, index=bool(rng.integers(2)))
    return {"decimal": "comma"} if decimal == "," else {}


def test_tables_of_edges_nodes_and_labels(tmp_path, rng):
    names = [str(k) for k in range(5)] if rng.integers(2) else list("abcde")
    networks = {name: random_network(rng) for name in names}
    y = dict(zip(names, rng.integers(3, size=5).tolist(), strict=True))
    edges = pandas.concat(nx.to_pandas_edgelist(g).assign(graph=k) for k, g in networks.items())
    nodes = [{"graph": k, "node": v, **g.nodes[v]} for k, g in networks.items() for v in g]
    write_shuffled(edges, tmp_path / "edges.csv", rng)
    write_shuffled(pandas.DataFrame(nodes), tmp_path / "nodes.csv", rng)
    write_shuffled(
        pandas.DataFrame({"graph": names, "kind": y.values()}), tmp_path / "labels.csv", rng
    )
    data = load(tmp_path)
    assert sorted(graph.name for graph in data) == names
    assert data.targets.tolist() == [y[graph.name] for graph in data]
    for k, graph in enumerate(data):
        network = networks[graph.name]
        assert weights_by_name(data, k) == weights_of(network)
        features = [network.nodes[name]["feature"] for name in data.node_names[k]]
        assert graph.features[:, 0].tolist() == features


def test_molecules(tmp_path, rng):
    chem = pytest.importorskip("rdkit.Chem")
    y = dict(zip(map(chem.CanonSmiles, SMILES), reals(rng, len(SMILES)), strict=True))
    molecules = list(map(chem.MolFromSmiles, y))
    written = [chem.MolToRandomSmilesVect(m, 1, int(rng.integers(1, 99)))[0] for m in molecules]
    names = [f"1,{k}-{'x' * k}" for k in range(len(y))]
    frame = pandas.DataFrame({"smiles": written, "name": names, "pKa": y.values()})
    write_shuffled(frame, tmp_path / "m.csv", rng)
    with chem.SDWriter(tmp_path / "m.sdf") as sdf, chem.SmilesWriter(tmp_path / "m.smi") as smi:
        sdf.SetForceV3000(bool(rng.integers(2)))
        smi.SetProps(["pKa"])
        for k in rng.permutation(len(y)):
            molecules[k].SetProp("_Name", names[k])
            molecules[k].SetProp("pKa", repr(frame.pKa.tolist()[k]))
            sdf.write(molecules[k])
            smi.write(molecules[k])
    for suffix in ("csv", "sdf", "smi"):
        data = load(tmp_path / f"m.{suffix}")
        assert dict(zip((g.smiles for g in data), data.targets[:, 0], strict=True)) == y
        assert sorted(graph.name for graph in data) == names


@pytest.mark.parametrize("format", ["xyz", "extxyz"])
def test_frames(tmp_path, rng, format):
    ase, io = pytest.importorskip("ase"), pytest.importorskip("ase.io")
    frames = [ase.Atoms(rng.integers(1, 90, n), rng.normal(size=(n, 3))) for n in (3, 1, 5)]
    for frame in frames:
        info = {"U": rng.normal(), "u": reals(rng, 1)[0], "note": "x=1, y: 2", "dipole": np.ones(3)}
        frame.info = {key: info[key] for key in rng.permutation(list(info)).tolist()}
        frame.new_array("forces", rng.normal(size=(len(frame), 3)))
    io.write(tmp_path / "m.xyz", frames, format=format)
    data = load(tmp_path / "m.xyz", target=["U", "u"] if format == "extxyz" else ())
    for graph, frame in zip(data, frames, strict=True):
        assert graph.node_labels.tolist() == frame.numbers.tolist()
        np.testing.assert_allclose(graph.positions, frame.positions, atol=1e-8)
    if format == "extxyz":
        assert data.targets.tolist() == [[frame.info["U"], frame.info["u"]] for frame in frames]


def test_mutated_files_give_data_or_a_message():
    pytest.importorskip("rdkit")
    fuzzer = [sys.executable, ROOT / "tests/benchmarks/fuzz_readers.py", "400"]
    done = subprocess.run(fuzzer, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("'read'") == done.stdout.count("'refused'") == 13
