"""Archives, downloads, generators, splits and readers from other packages."""

import bz2
import functools
import http.server
import io
import itertools
import tarfile
import threading
import zipfile

import networkx as nx
import numpy as np
import pytest

from qgt_core import Graph, InputError, TooLargeError, registry
from qgt_core.runs.files import is_sealed
from qgt_data import Reader, Records, graph_covers, k_folds, load, split
from qgt_data.files import download
from qgt_data.files import opening as files


def write_tar(path, name, kind=tarfile.REGTYPE, content=b"0 1\n"):
    member = tarfile.TarInfo(name)
    member.type, member.size = kind, len(content) * (kind == tarfile.REGTYPE)
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return path


def write_zip(path, name, content=b"0 1\n"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr(name, content)
    return path


@pytest.mark.parametrize("name", ["../g.txt", "/tmp/g.txt", "a/../../g.txt", "..\\g", "C:\\g.txt"])
def test_paths_outside_the_archive_are_refused(tmp_path, name):
    for path in (write_zip(tmp_path / "a.zip", name), write_tar(tmp_path / "a.tgz", name)):
        with pytest.raises(InputError, match="outside itself"):
            load(path)


def test_links_are_refused(tmp_path):
    with pytest.raises(InputError, match="link"):
        load(write_tar(tmp_path / "a.tar.gz", "g.txt", tarfile.SYMTYPE))


def test_expansion_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "FREE_EXPANSION_BYTES", 1000)
    (tmp_path / "a.txt.bz2").write_bytes(bz2.compress(blank := b"\n" * 10**6))
    write_zip(tmp_path / "a.zip", "g.txt", blank)
    write_tar(tmp_path / "a.tgz", "g.txt", content=blank)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/a.txt.bz2").write_bytes(bz2.compress(blank))
    for path in tmp_path.iterdir():
        with pytest.raises(TooLargeError, match="expands to more than"):
            load(path)


@pytest.mark.parametrize(("write", "name"), [(write_zip, "a.zip"), (write_tar, "a.tgz")])
def test_damaged_archives(tmp_path, write, name):
    path = write(tmp_path / name, "./g.txt")
    assert len(load(path)) == 1
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        load(path)


def test_wrong_sources_and_options(tmp_path):
    (tmp_path / "book.xlsx").write_text("PK")
    for source, options, message in [
        (tmp_path / "absent.csv", {}, "no file or folder"),
        (tmp_path / "book.xlsx", {}, "as CSV"),
        ("tiny", {"colour": 1}, "no option 'colour'"),
        ("tiny", {"unit": "nm"}, "angstrom, bohr"),
        ("tiny", {"encoding": "zip"}, "no text encoding"),
        ("tiny", {"coupling": "inverse"}, "need coordinates"),
        ("tiny", {"max_nodes": 2}, "No graph"),
    ]:
        with pytest.raises(InputError, match=message):
            load(source, **options)


def test_a_strangers_reader(tmp_path):
    def read(file, reading):
        sizes = [int(text) for _, text in file.lines()]
        return Records([Graph.from_edges(n, []) for n in sizes], columns={"y": ["a", "b"]})

    (tmp_path / "g.sizes").write_text("2\n5\n")
    registry.register("reader", "sizes", Reader(read, (".sizes",)))
    try:
        data = load(tmp_path / "g.sizes")
    finally:
        registry.unregister("reader", "sizes")
    assert ([graph.n for graph in data], data.targets.tolist()) == ([2, 5], ["a", "b"])


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    (served := tmp_path / "served").mkdir()
    with zipfile.ZipFile(served / "PAIR.zip", "w") as archive:
        archive.writestr("PAIR/PAIR_A.txt", "1, 2\n")
        archive.writestr("PAIR/PAIR_graph_indicator.txt", "1\n1\n")
    (served / "PORTAL.zip").write_text("<html>Please log in</html>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("QGT_TU_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def test_a_named_set_is_downloaded_once(mirror):
    assert load("PAIR").graphs == (Graph.from_edges(2, [(0, 1)]),)
    mirror.shutdown()
    mirror.server_close()
    assert load("PAIR").name == "PAIR"
    with pytest.raises(InputError, match=r"no connection.*pass its path"):
        load("OTHER")


def test_only_a_download_is_ever_replaced(mirror):
    load("PAIR")
    path = download.cache_folder() / "datasets/PAIR.zip"
    assert is_sealed(path)
    path.write_text("mine")
    with pytest.raises(InputError, match="qgt did not write it"):
        load("PAIR")
    assert path.read_text() == "mine"


def test_failed_downloads_leave_nothing(mirror, monkeypatch):
    for name, message in (("ABSENT", "HTTP 404"), ("PORTAL", "no zip file")):
        with pytest.raises(InputError, match=message):
            load(name)
    monkeypatch.setattr(download, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="size limit"):
        load("PAIR")
    assert not list(download.cache_folder().glob("datasets/*"))


def as_networkx(graph):
    return nx.from_numpy_array(graph.adjacency())


def triangles(graph):
    return sum(nx.triangles(as_networkx(graph)).values()) // 3


def test_covers():
    data = load("covers")
    assert data.targets.tolist() == [0, 1, 2, 0, 1, 2]
    assert {(graph.n, len(graph.edges)) for graph in data} == {(21, 24)}
    facts = sorted((triangles(graph), nx.diameter(as_networkx(graph))) for graph in data)
    assert facts == [(0, 6), (1, 7), (1, 9), (2, 12), (3, 7), (3, 9)]


@pytest.mark.parametrize(("degree", "count"), [(1, 1), (2, 3), (3, 7)])
def test_covers_of_bambergers_graph(degree, count):
    edges = [(0, 1), (1, 2), (2, 3), (2, 4), (3, 4), (4, 5), (5, 6), (5, 8), (6, 7), (6, 8)]
    covers = [as_networkx(cover) for cover in graph_covers(Graph.from_edges(9, edges), degree)]
    assert len(covers) == count
    assert not any(nx.is_isomorphic(*pair) for pair in itertools.combinations(covers, 2))
    with pytest.raises(TooLargeError):
        graph_covers(Graph.from_edges(9, edges), 9)


def test_built_in_labels_are_true():
    demo, tiny = load("demo"), load("tiny")
    assert [triangles(graph) > 0 for graph in demo] == (demo.targets == "triangles").tolist()
    assert all(set(graph.degrees) == {3} for graph in demo)
    for n in (10, 12, 14):
        assert np.mean(demo.targets[[graph.n == n for graph in demo]] == "triangles") == 0.5
    assert [nx.is_tree(as_networkx(graph)) for graph in tiny] == (tiny.targets == "tree").tolist()


def test_splits_of_a_file_sorted_by_class():
    labels = np.repeat(["a", "b", "c"], [100, 60, 40])
    parts = split(200, seed=1, labels=labels)
    assert sorted(np.concatenate(parts)) == list(range(200))
    assert np.unique(labels[parts.test], return_counts=True)[1].tolist() == [10, 6, 4]
    assert parts.test.tolist() != split(200, seed=2, labels=labels).test.tolist()
    for train, test in k_folds(200, 10, seed=1, labels=labels):
        assert sorted([*train, *test]) == list(range(200))
        assert np.unique(labels[test], return_counts=True)[1].tolist() == [10, 6, 4]
