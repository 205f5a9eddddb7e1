"""TUDataset and GIN files."""

import zipfile
from collections import Counter

import numpy as np
import pytest

from qgt_core import InputError, QgtWarning
from qgt_data import load
from support import qgt_json

TOY = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n6, 5\n",
    "graph_indicator": "1\n1\n1\n2\n2\n2\n2\n3\n",
    "graph_labels": "-1\n1\n-1\n",
    "node_labels": "5\n5\n9\n0\n0\n9\n5\n41324\n",
    "edge_labels": "0\n0\n2\n2\n1\n",
    "node_attributes": "".join(f"  {k}\n" for k in range(8)),
}
GIN = "2\n3 2\n7 1 1\n7 2 0 2\n4 1 1\n2 0\n4 0\n4 0\n"


def write_tu(folder, **changes):
    for part, text in (TOY | changes).items():
        if text is not None:
            (folder / f"TOY_{part}.txt").write_text(text)
    return folder


def test_tu_folder(tmp_path):
    data = load(write_tu(tmp_path))
    first, second, third = data
    assert (data.task, data.targets.tolist()) == ("classification", [-1, 1, -1])
    assert (first.edges.tolist(), first.edge_labels.tolist()) == ([[0, 1], [1, 2]], [0, 2])
    assert (second.n, second.edges.tolist(), second.name) == (4, [[1, 2]], "2 of TOY")
    assert (third.n, third.edges.shape, third.node_labels.tolist()) == (1, (0, 2), [41324])
    assert second.features.tolist() == [[3.0], [4.0], [5.0], [6.0]]
    assert all(graph == graph.replace() for graph in data)


def test_tu_zip_with_windows_lines_and_doubled_slashes(tmp_path):
    with zipfile.ZipFile(tmp_path / "toy.ZIP", "w") as archive:
        for part, text in TOY.items():
            archive.writestr(f"TOY//TOY_{part}.txt", "\ufeff" + text.replace("\n", "\r\n") + "\r\n")
        archive.writestr("__MACOSX/TOY/._TOY_A.txt", b"\xff")
    expected = load(write_tu(tmp_path) / "TOY_A.txt")
    assert load(tmp_path / "toy.ZIP").content_hash == expected.content_hash


def test_one_row_of_attributes_is_one_node(tmp_path):
    parts = {"A": "", "graph_indicator": "1", "graph_labels": "3", "node_attributes": "1, 0, 0"}
    (graph,) = load(write_tu(tmp_path, **dict.fromkeys(TOY) | parts))
    assert graph.features.tolist() == [[1, 0, 0]]
    assert graph.node_labels is None


def test_graph_attributes_are_regression_targets(tmp_path):
    data = load(write_tu(tmp_path, graph_labels=None, graph_attributes="1\n2\n3\n"))
    assert (data.task, data.targets.tolist()) == ("regression", [[1], [2], [3]])


def test_repeats_and_loops_are_counted(tmp_path):
    write_tu(tmp_path, A="1, 2\n1, 2\n2, 1\n3, 3\n", edge_labels="0\n0\n1\n0\n")
    with pytest.warns(QgtWarning):
        data = load(tmp_path)
    assert data.graphs[0].edges.tolist() == [[0, 1]]
    assert " ".join(data.notes).count(" 1 ") == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": "1, 2\n\n2, 9\n"}, r"TOY_A.txt, line 3: .* outside 1..8"),
        ({"A": "1, 2\n3, 4\n"}, "line 2: .* joins two graphs"),
        ({"A": "1, 2\n2\n"}, "TOY_A.txt, line 2: expected 2"),
        ({"graph_labels": "1\n1\n"}, "graph_labels.txt: 2 line.* 3 graphs"),
        ({"graph_labels": "1\n1\n1\n1\n"}, "graph_labels.txt, line 4"),
        ({"node_attributes": "1\nnan\n"}, "attributes.txt, line 2"),
        ({"node_attributes": "1, 2\n3\n"}, "attributes.txt, line 2"),
        ({"graph_indicator": "1\n1\n3\n"}, "indicator.txt, line 3"),
        ({"graph_indicator": None}, "indicator.txt is missing"),
    ],
)
def test_malformed_tu(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load(write_tu(tmp_path, **change))


def test_edge_labels_become_couplings(tmp_path):
    data = load(write_tu(tmp_path), edge_couplings={0: 1, 1: 0.5, 2: -2})
    assert [graph.couplings.tolist() for graph in data] == [[1, -2], [0.5], []]
    with pytest.raises(InputError, match=r"label '2' in graph 1 of TOY"):
        load(tmp_path, edge_couplings={0: 1})


def test_node_labels_as_targets_leave_the_inputs(tmp_path):
    data = load(write_tu(tmp_path), node_target="labels")
    assert (data.task, data.targets) == ("classification", None)
    assert [own.tolist() for own in data.node_targets] == [[5, 5, 9], [0, 0, 9, 5], [41324]]
    assert all(graph.node_labels is None for graph in data)


def test_gin_with_folds(tmp_path):
    (tmp_path / "X.txt").write_text(GIN)
    (tmp_path / "10fold_idx").mkdir()
    for k in (1, 2):
        (tmp_path / f"10fold_idx/train_idx-{k}.txt").write_text(f"{2 - k}\n")
        (tmp_path / f"10fold_idx/test_idx-{k}.txt").write_text(f"{k - 1}\n")
    data = load(tmp_path)
    assert [graph.edges.tolist() for graph in data] == [[[0, 1], [1, 2]], []]
    assert (data.graphs[0].node_labels.tolist(), data.targets.tolist()) == ([7, 7, 4], [2, 0])
    assert np.array(data.folds).tolist() == [[[1], [0]], [[0], [1]]]
    assert load(tmp_path, limit=1).folds == ()
    (tmp_path / "10fold_idx/test_idx-2.txt").write_text("0\n")
    with pytest.raises(InputError, match="also in the training fold"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GIN.replace("0 2\n", "0 3\n"), "line 4: .* 0..2"),
        (GIN[:-4], "line 7: the file ends"),
        (GIN + "1 0\n", "line 9: .* more follows"),
    ],
)
def test_malformed_gin(tmp_path, text, message):
    (tmp_path / "X.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "X.txt")


@pytest.mark.parametrize(
    ("name", "graphs", "nodes", "edges", "disconnected", "isolated"),
    [
        ("tu/MUTAG", 188, 17.93, 19.79, 0, 0),
        ("formats/MUTAG-doubled-slash", 188, 17.93, 19.79, 0, 0),
        ("tu/IMDB-BINARY", 1000, 19.77, 96.53, 0, 0),
        ("tu/Letter-med", 2250, 4.67, 3.21, 993, 58),
        ("tu/PROTEINS", 1113, 39.06, 72.82, 46, 5),
        ("gin/PROTEINS", 1113, 39.06, 72.82, 46, 5),
    ],
)
def test_published_statistics(data_dir, name, graphs, nodes, edges, disconnected, isolated):
    facts = qgt_json("data", "info", data_dir / f"{name}.zip")
    assert facts["graphs"] == graphs
    assert (round(facts["nodes"] / graphs, 2), round(facts["edges"] / graphs, 2)) == (nodes, edges)
    odd = facts["oddities"]
    assert (odd["disconnected_graphs"], odd["isolated_nodes"]) == (disconnected, isolated)


def test_published_folds(data_dir):
    data = load(data_dir / "gin/MUTAG.zip")
    assert Counter(data.targets.tolist()) == {0: 63, 2: 125}
    assert [(len(train), len(test)) for train, test in data.folds] == [(170, 18)] * 10
