"""Files that were once misread or refused, and others of their kinds."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from qgt_core import Graph, InputError
from qgt_data import load, load_for_model, read_frames

pytestmark = pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")

LABELS, FORMATS = (Path(__file__).with_name("cases") / name for name in ("labels", "formats"))
RING = Graph.from_edges(5, [(k, (k + 1) % 5) for k in range(5)])


@pytest.fixture
def saved(tmp_path):
    def saved(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return saved


@pytest.mark.parametrize("name", ["pandas", "second", "other-names"])
def test_a_key_is_found_wherever_it_stands(name):
    data = load(LABELS / "graphs.csv", labels=LABELS / f"{name}.csv")
    assert ([g.name for g in data], data.targets.tolist()) == (["a", "b"], ["yes", "no"])


@pytest.mark.parametrize(
    "table", [None, ",score,graph\n0,0,1\n1,1,0\n", "z,Graph ID\n0,1.0\n1,0\n"]
)
def test_numbered_graphs_are_keys_and_not_targets(saved, table):
    labels = LABELS / "y-numbered.csv" if table is None else saved("y.csv", table)
    assert load(LABELS / "numbered.csv", labels=labels).targets.tolist() == [1, 0]


@pytest.mark.parametrize(
    "table", ["graph,y\nB1,0\nA1,1\n", "y,id\n0,17\n1,12\n", "id,y\n2,0\n1,1\n"]
)
def test_a_key_that_names_no_graph_is_not_ignored(saved, table):
    with pytest.raises(InputError, match=r"y\.csv: .*'(graph|id)'"):
        load(LABELS / "graphs.csv", labels=saved("y.csv", table))


def test_keys_may_be_smiles_or_places(saved):
    molecules = saved("m.csv", "smiles\nCO\n[Co]\nN\n")
    by_smiles = load(molecules, labels=saved("y.csv", "y,SMILES\n3,N\n1,CO\n2,[Co]\n"))
    by_place = load(
        saved("g.g6", "A_\nA?\nB?\n"), labels=saved("z.csv", "y,graph\n3,2\n1,0\n2,1\n")
    )
    assert by_smiles.targets.tolist() == by_place.targets.tolist() == [1, 2, 3]


def test_one_column_of_phrases(saved):
    data = load(LABELS / "graphs.csv", labels=saved("y.csv", "effect\nvery toxic\nnot toxic\n"))
    assert data.targets.tolist() == ["very toxic", "not toxic"]
    assert load(saved("m.csv", "smiles\nCCO\nC[C@H](N)O |&1:1|\n"))[1].n == 4


def test_exponents(saved):
    assert load(FORMATS / "exponent.gml").graphs[0].weights.tolist() == [1e-05]
    data = load(FORMATS / "fortran.xyz")
    assert data.targets.ravel().tolist() == [-150, -140]
    assert data.task == "regression"
    with pytest.raises(InputError, match="line 1: '2kg' is no finite number"):
        load(saved("g.gml", (FORMATS / "exponent.gml").read_text().replace("1e-05", "2kg")))


def test_quantities_that_do_not_parse_are_no_classes(saved):
    path = saved("m.csv", "smiles,y\nC,5.2 nM\nN,3.1 nM\n")
    with pytest.raises(InputError, match=r"line 2.*'5.2 nM'.*--task classification"):
        load(path).require_targets()
    with pytest.raises(InputError, match="line 3: the target 'y' is 'failed'"):
        load(saved("m.csv", "smiles,y\nC,5.2\nN,failed\n")).require_targets()


def test_keys_that_differ_in_case():
    assert load(FORMATS / "two-cases.xyz", target="E").targets.tolist() == [[-1.5], [-1.4]]
    assert load(FORMATS / "two-cases.xyz", target="e").targets.ravel().tolist() == [7, 8]


def test_a_bare_energy_is_a_column():
    data = load(FORMATS / "bare-energy.xyz")
    assert (data.columns, data.target_names) == (("converged", "energy"), ("energy",))
    assert data.targets.ravel().tolist() == [-5.0701, -5.0655, -5.0512]


@pytest.mark.parametrize(
    ("comment", "info"),
    [
        (
            " energy: -5.07 gnorm: 0.003 xtb: 6.4.1",
            {"energy": -5.07, "gnorm": 0.003, "xtb": "6.4.1"},
        ),
        ("i =  1, time = 0.5, E =  -17.1", {"i": 1, "time": 0.5, "e": -17.1}),
        ("a=1,b=2;c=0,5 d= f=[1, 2]", {"a": 1, "b": 2, "c": 0.5, "f": "[1, 2]"}),
        ("From ORCA E -76.3", {"energy": -76.3, "comment": "From ORCA E -76.3"}),
        ("SCF done -5.5 ok=T", {"ok": "T", "value1": -5.5, "comment": "SCF done -5.5"}),
        ('note="a \\"b\\" c=1" q=1D+01', {"note": 'a "b" c=1', "q": 10}),
    ],
)
def test_nothing_in_a_comment_is_lost(saved, comment, info):
    assert read_frames(saved("m.xyz", f"1\n{comment}\nH 0 0 0\n"))[0].info == info


def test_qm9_as_distributed(saved):
    data = load(FORMATS / "qm9-layout.xyz")
    values = dict(zip(data.target_names, data.targets[0], strict=True))
    assert (len(values), values["mu"], values["gap"], values["cv"]) == (12, 1.85, 0.36, 6)
    assert data.graphs[0].positions[1].tolist() == [2.5e-6, 0.7572, -0.4692]
    assert data.column("smiles") == ["O"]
    assert len(load(saved("two.xyz", (FORMATS / "qm9-layout.xyz").read_text() * 2))) == 2


def test_periodic_frames_are_refused(saved):
    text = '1\nLattice="2 0 0 0 2 0 0 0 2"{}\nH 0 0 0\n'
    for flags in ("", ' pbc="F F T"', " pbc=[True, True, True]"):
        with pytest.raises(InputError, match="line 2: this frame is periodic"):
            load(saved("m.xyz", text.format(flags)))
    assert len(load(saved("m.xyz", text.format(' pbc="F F F"')))) == 1


def test_a_drawing_gives_no_distances():
    with pytest.raises(InputError, match="drawing"):
        load(FORMATS / "flat.sdf", coupling="inverse")


def test_a_graphml_default_for_all():
    assert load(FORMATS / "default.graphml").graphs[0].weights.tolist() == [2, 2]


def test_ragged_node_labels():
    with pytest.raises(InputError, match=r"RAL_node_labels\.txt, line 2"):
        load(FORMATS / "RAL")


def test_smi_files_follow_their_own_rule(saved):
    named = [(graph.name, graph.n) for graph in load(FORMATS / "comma.smi")]
    assert named == [("1,2-dichloroethane", 4), ("ethanol", 3), ("1,3-propanediol", 5)]
    expected = [("m0", 6), ("m1", 3), ("m2", 6)]
    headed = saved("m.smi", "SMILES Name\n" + (FORMATS / "cx.smi").read_text())
    for path in (FORMATS / "cx.smi", headed):
        assert [(graph.name, graph.n) for graph in load(path)] == expected


def test_a_title_that_looks_like_a_counts_line():
    assert [(g.name, g.n) for g in load(FORMATS / "title.sdf")] == [("BAYV2000 test", 3)]


def test_gephi():
    data = load(FORMATS / "gephi.csv")
    assert data.graphs == (Graph.from_edges(3, [(0, 1), (1, 2)], [2, 3]),)
    assert data.notes == ()


def test_numbers_that_run_on_across_graphs_make_no_nodes(saved):
    data = load(saved("g.csv", "graph,source,target\na,0,1\nb,2,3\nb,3,4\n"))
    assert [graph.n for graph in data] == [2, 3]


@pytest.mark.parametrize("folder", ["ogb", "ogb/raw"])
def test_ogb(folder):
    data = load(FORMATS / folder)
    assert [(graph.n, len(graph.edges)) for graph in data] == [(3, 2), (4, 4), (2, 1)]
    assert data.targets.tolist() == [0, 1, 0]
    assert data.graphs[0].node_categories[0].tolist() == [0, 4, 5, 3, 0, 2, 0, 0]


def test_ogb_with_its_split_and_molecules(tmp_path):
    folder = shutil.copytree(FORMATS / "ogb", tmp_path / "ogb")
    for name, text in {
        "split/scaffold/train": "2\n",
        "split/scaffold/valid": "0\n",
        "split/scaffold/test": "1\n",
        "mapping/mol": "smiles,mol_id\nCCC,a\nC1CCC1,b\nCC,c\n",
        "raw/graph-label": "0,1\n,0\n1,nan\n",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    data = load(shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "ogb"))
    assert np.ravel(data.split).tolist() == [2, 0, 1]
    assert (data.task, data.graphs[1].smiles) == ("classification", "C1CCC1")
    np.testing.assert_array_equal(data.targets, [[0, 1], [np.nan, 0], [1, np.nan]])
    with pytest.raises(InputError, match="own codes"):
        load_for_model(FORMATS / "comma.smi", data.options)


@pytest.mark.parametrize("name", ["ring.mtx", "ring.s6"])
def test_rings(name):
    assert load(FORMATS / name).graphs == (RING,)


@pytest.mark.parametrize(
    ("body", "message"),
    [("2 3 0\n", "square"), ("2 2 9\n2 1 1\n", "9 entries"), ("2 2 1\n2 1 0,5\n", "line 3")],
)
def test_malformed_matrices(saved, body, message):
    with pytest.raises(InputError, match=message):
        load(saved("g.mtx", f"%%MatrixMarket matrix coordinate real general\n{body}"))


def test_an_empty_target_is_no_fault_in_new_data():
    path, options = FORMATS / "partly-labelled.csv", {"target_names": ["logp"]}
    data = load_for_model(path, {}, skip_bad_rows=True, task="regression", **options)
    assert (len(data), data.has_target.tolist(), data.notes) == (3, [True, False, True], ())
    assert len(load(path, skip_bad_rows=True)) == 2


@pytest.mark.parametrize(
    ("name", "advice"),
    [("a.mol2", "Open Babel"), ("a.pt", "as_dataset"), ("a.net", "Pajek"), ("a.parquet", "CSV")],
)
def test_refused_formats_are_named(saved, name, advice):
    with pytest.raises(InputError, match=advice):
        load(saved(name, "0 1\n"))
