"""Several targets, the record of the input's rows, and the labels of nodes."""

import numpy as np
import pytest

from qgt_core import InputError
from qgt_data import choose_split, load, load_for_model
from support import qgt

pytestmark = pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")

ASSAYS = "id,smiles,NR-a,NR-b,split\nm1,C,1,,train\nm2,C1,0,0,test\nm3,N,,,test\nm4,O,0,1,valid\n"
NODES = "split,age,node,label\ntrain,1.5,c,x\n,2,a,\ntest,3,b,y\ntrain,4,lone,y\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("target", [(), "all", "nr-*", ["NR-a", "NR-b"]])
def test_empty_cells_are_masked(saved, target):
    data = load(saved(ASSAYS), target=target, skip_bad_rows=True)
    assert (data.task, data.target_names) == ("classification", ("NR-a", "NR-b"))
    np.testing.assert_array_equal(data.targets, [[1, np.nan], [np.nan, np.nan], [0, 1]])
    assert repr(data) == "<Dataset t: 3 graph(s), classification of NR-a, NR-b>"


def test_several_targets_of_other_kinds(saved):
    assert load(saved("smiles,a,b\nC,0,1.5\nN,1,\n"), target="all").task == "regression"
    assert load(saved("smiles,a,b\nC,True,no\nN,False,yes\n")).targets.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="0 and 1"):
        load(saved("smiles,a,b\nC,-1,1\nN,1,1\n"), target="all")
    with pytest.raises(InputError, match="line 2: the target 'b' is '>10'"):
        load(saved("smiles,a,b\nC,1,>10\nN,1.5,2\n"), target="all")


def test_every_input_row_is_recorded(saved):
    data = load(saved(ASSAYS), skip_bad_rows=True)
    rows = data.rows
    assert (len(rows), rows.kept.tolist(), list(rows.problems)) == (4, [0, 2, 3], [1])
    assert rows.identifiers == {"id": ["m1", "m2", "m3", "m4"], "smiles": ["C", "C1", "N", "O"]}
    assert data[1:].column("id") == ["m3", "m4"]
    assert data[-1] is data.graphs[2]
    assert np.ravel(choose_split(data, "split")).tolist() == [0, 2, 1]
    shown = qgt("data", "info", saved(ASSAYS), "--skip-bad-rows").stdout
    assert "3 of 4 rows" in shown
    assert "50.0% positive, 1 empty" in shown


def test_many_bad_rows_are_named_in_few_notes(saved):
    path = saved("smiles,y\nC,1\n" + "?,1\n" * 100)
    with pytest.raises(InputError, match=r"line 3: .* 99 later row"):
        load(path)
    notes = load(path, skip_bad_rows=True).notes
    assert len(notes) == 21
    assert notes[-1].endswith("100, 101, 102.")


def test_new_data_has_the_models_targets_or_none(saved):
    model = {"target_names": ["a", "b"], "task": "classification"}
    data = load_for_model(saved("smiles,mass,B\nC,16.0,1\nN,17.0,\n"), {}, **model)
    np.testing.assert_array_equal(data.targets, [[np.nan, 1], [np.nan, np.nan]])
    assert load_for_model(saved("smiles,mass\nC,16.0\n"), {}, **model).targets is None


def test_edges_with_a_table_of_nodes(saved, tmp_path):
    edges = saved("source,target\na,b\nb,c\n", "edges.csv")
    for data in (load(edges, nodes=saved(NODES, "nodes.csv")), load(tmp_path)):
        (graph,), (labelled,) = data, data.node_labelled
        assert data.node_names[0].tolist() == ["c", "a", "b", "lone"]
        assert graph.edges.tolist() == [[0, 2], [1, 2]]
        assert graph.features.tolist() == [[1.5], [2], [3], [4]]
        assert data.node_targets[0][labelled].tolist() == ["x", "y", "y"]
        parts = choose_split(data, validation=0)
        assert (parts.train.tolist(), parts.test.tolist()) == ([0, 3], [2])
    new = saved("extra,age,node\n9,1,a\n9,2,b\n9,3,c\n", "nodes.csv")
    assert load_for_model(edges, data.options, nodes=new)[0].features.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ((",a,", ",z,"), "node a of edges.csv has no row"),
        (("lone", "b"), "line 5: 'b' is listed twice"),
        (("1.5", ""), "line 2: age is ''"),
        (("test", "tset"), "'tset'"),
    ],
)
def test_faults_in_a_table_of_nodes(saved, change, message):
    with pytest.raises(InputError, match=message):
        load(saved("from,to\na,b\nb,c\n", "edges.csv"), nodes=saved(NODES.replace(*change)))


def test_numbered_nodes_keep_their_numbers(saved):
    data = load(saved("1 2\n2 5\n", "g.txt"), nodes=saved("id,class\n5,0\n2,1\n1,-1\n"))
    assert (data.node_names[0].tolist(), data.has_target.tolist()) == (list("521"), [1, 1, 0])
    assert (data[0].edges.tolist(), data[0].features) == ([[0, 1], [1, 2]], None)
    spins = load(saved("1 2\n2 5\n", "g.txt"), nodes=saved("id,class\n5,0\n2,\n1,-1\n"))
    assert spins.node_targets[0][spins.has_target].tolist() == [0, -1]


def test_npz(tmp_path):
    masks = np.array([[1, 0, 0, 1], [0, 1, 0, 0]], bool)
    arrays = {"edge_index": [[0, 1, 2], [1, 0, 3]], "x": np.eye(4), "y": [0, 1, 1, -1]}
    np.savez(path := tmp_path / "g.npz", **arrays, train_mask=masks.T, test_mask=~masks.T)
    data = load(path)
    assert (data[0].edges.tolist(), data[0].node_labels) == ([[0, 1], [2, 3]], None)
    assert [[part.tolist() for part in parts] for parts in data.node_splits] == [
        [[0], [], [1, 2]],
        [[1], [], [0, 2]],
    ]
    assert 3 not in np.concatenate(choose_split(data, "random"))
    np.savez(path, **arrays, train_masks=masks, test_masks=masks)
    with pytest.raises(InputError, match="node 0 in two parts"):
        load(path)
    np.savez(path, edges=np.array([{}]))
    with pytest.raises(InputError, match="plain arrays"):
        load(path)


def test_cora(data_dir):
    data = load(data_dir / "nodes/cora.npz", node_target="labels")
    assert (data[0].n, len(data[0].edges), data[0].degrees.max()) == (2708, 5278, 168)
    assert list(map(len, choose_split(data))) == [140, 500, 1000]
