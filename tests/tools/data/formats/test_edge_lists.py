import numpy as np
import pytest

from qgt_core import Graph, InputError, QgtWarning
from qgt_data import load

pytestmark = pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")

WEIGHTED = Graph.from_edges(4, [(0, 1), (1, 2), (2, 3)], [0.5, 1.25, -2])


@pytest.fixture
def read(tmp_path):
    def read(text, name="g.csv", **options):
        (tmp_path / name).write_bytes(text.encode(options.get("encoding", "utf-8")))
        return load(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "0 1 0.5\n1 2 1.25\n2 3 -2\n",
        "1\t2\t0.5\n2\t3\t1.25\n3\t4\t-2",
        "  0   1  5e-1\n\n 1 2\t1.25 # a remark\n2 3 \u22122\n",
        "0 1 0,5\n1 2 1,25\n2 3 -2\n",
        "# made by hand, in a hurry\n% twice\n0,1,0.5\n1, 2, 1.25\n2,3,-2\n1,0,0.5\n",
        "\ufeffMy graph;;\r\n;;\r\nSOURCE;Target;Weight\r\n0;1;0,5\r\n;;\r\n1;2;1,25\r\n2;3;-2\r\n",
        'sep=,\r"weight","to","from"\r"0,5",1,0\r"1,25",2,1\r-2,3,2\r',
        "Edges of my graph\nu v w\n0 1 0.5\n1 2 1.25\n2 3 -2\n",
        ",source,target,weight\n0,0,1,0.5\n1,1,2,1.25\n2,2,3,-2\n",
        "Ann Lee,Bob,0.5\nBob,<b>,1.25\n<b>,Zo\u00eb,-2\n",
        "0 1 {'weight': 0.5}\n1 2 {'weight': np.float64(1.25)}\n2 3 {'weight': -2}\n",
        "0E+00,1,0.5\n1E+00,2,1.25\n2E+00,3,-2\n",
        "# SNAP\nfrom\tto\tweight\n0\t1\t0.5\n1\t2\t1.25\n2\t3\t-2\n",
        "1001 2002 0.5\n2002 3003 1.25\n3003 999999999999 -2\n",
        "0.0e+00 1.0e+00 5.0e-01\n1.0e+00 2.0e+00 1.25e+00\n2.0e+00 3.0e+00 -2.0e+00\n",
    ],
)
def test_spellings_of_one_graph(read, text):
    assert read(text).graphs == (WEIGHTED,)


def test_other_encodings_need_the_option(read, tmp_path):
    assert read("0\t1\t0.5\n1\t2\t1.25\n2\t3\t-2", encoding="utf-16").graphs == (WEIGHTED,)
    with pytest.raises(InputError, match="--encoding"):
        load(tmp_path / "g.csv")


def test_isolated_first_middle_and_last_nodes(read):
    data = read("0\n1 3\n4\n", "g.edges")
    assert data.graphs == (Graph.from_edges(5, [(1, 3)]),)
    assert "Took 1 node number(s) that no line mentions as isolated nodes." in data.notes


def test_repeats_and_loops_are_reported(read):
    with pytest.warns(QgtWarning):
        data = read("0 1\n1 0\n0 1\n1 1\n")
    assert data.graphs == (Graph.from_edges(2, [(0, 1)]),)
    assert data.notes == ("Merged 1 repeated listing(s) of an edge.", "Left out 1 self loop(s).")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 1\n1 2 1\n1 0 2\n", "line 3: .* another weight"),
        ("0 1 1\n1 2\n", "line 2: .* no weight"),
        ("0 1 1\n\n1 2 nan\n", "line 3: .* no finite"),
        ("0 1 inf\n", "line 1: .* no finite"),
        ("0,1,0,5\n", "line 1: .* 4 cells"),
        ("0;1;1,234\n", "line 1: .* --decimal"),
        ("Table 1\n0 1\n1 2\n", "line 1: .* title"),
        ("My graph\na b\nb c\n", "line 1: .* title"),
        ("compound,y\nCCO,1\nCCN,0\n", "--smiles-column"),
        ('a,b\n"b,c\nc,d\n', "line 2: .* quotation"),
        ("from,to\n1,\n,2\n", "line 3: the source is empty"),
        ("0 1\n1 2\n2 3\n3 0\ntotal 4\n", "line 5"),
        ("from,to\n0,1\n1,2\nend\n", "line 4"),
        ("#DIV/0!,2\n2,3\n", "line 1: #DIV/0! is a spreadsheet's error"),
        ("1,2\n#N/A,3\n", "line 2: #N/A"),
        ("CCO\nCCN\n", "--smiles-column"),
        ("\n\n", "no graph"),
    ],
)
def test_malformed(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_decimal_option_settles_a_comma(read):
    assert read("0;1;1,234\n", decimal="comma").graphs[0].weights == [1.234]
    assert read("0;1;1,234\n", decimal="point").graphs[0].weights == [1234]
    assert read("0;1;1.234,5\n", decimal="comma").graphs[0].weights == [1234.5]


@pytest.mark.parametrize("cell", ["1.200,5", "1\xa0200,5", "1,200.5"])
def test_thousands_marks_that_leave_no_doubt(read, cell):
    assert read(f"0;1;{cell}\n1;2;3\n").graphs[0].weights.tolist() == [1200.5, 3]


def test_a_node_that_looks_like_a_comment_is_reported(read):
    assert "1 line(s) among the edges" in read("# Tags\nfrom,to\na,b\n#c,a\n").notes[0]


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_path_follows_the_rules(read, seed):
    rng = np.random.default_rng(seed)
    pairs = rng.integers(seed % 3, 9, (12, 2)) * (1, 1, 1, 1000)[seed % 4]
    rows = [[u, v, (u + v) / 8][: 2 + seed % 2] for u, v in pairs]
    text = "\n".join(" ,\t"[seed // 7].join(map(str, row)) for row in rows)
    quick, ruled = read(text), read(text, decimal="point")
    assert (quick.graphs, quick.notes) == (ruled.graphs, ruled.notes)


def test_several_graphs_in_one_table(read, tmp_path):
    (tmp_path / "y.csv").write_text("graph,toxic\nb,no\na,yes\n")
    text = "graph,source,target,type\na,0,1,x\nb,0,1,y\nb,1,2,x\n"
    data = read(text, labels=tmp_path / "y.csv", edge_couplings={"x": 2, "Y": 3})
    assert [graph.weights.tolist() for graph in data] == [[2], [3, 2]]
    assert data.targets.tolist() == ["yes", "no"]


@pytest.fixture
def folder(tmp_path):
    for size in (2, 10, 3):
        (tmp_path / f"g{size}.txt").write_text("".join(f"0 {k}\n" for k in range(1, size)))
    (tmp_path / "README.txt").write_text("Stars.")
    return tmp_path


@pytest.mark.parametrize(
    "table", ["File;Class\nG10.txt;6\ng2.txt;0\ng3.txt;2\n", "Results\ng3 2\ng2 0\ng10 6\n"]
)
def test_folder_is_labelled_by_name(folder, table):
    (folder / "labels.csv").write_text(table)
    data = load(folder)
    assert ([graph.n for graph in data], data.targets.tolist()) == ([2, 3, 10], [0, 2, 6])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("y\n1\n0\n1\n", "must name the graphs"),
        ("file,y\ng2,1\ng3,0\n", r"g10.txt, line 1 \(not in .*labels.csv\)"),
        ("file,y\ng2,1\ng3,0\ng10,1\ng4,1\n", "line 5: there is no graph named 'g4'"),
        ("file,y\ng2,1\ng3,0\ng10,1\ng2,0\n", "line 5: 'g2' is listed twice"),
    ],
)
def test_nothing_is_paired_by_guesswork(folder, table, message):
    (folder / "labels.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        load(folder).require_targets()


def test_selection_is_fixed_and_reported(folder):
    assert [graph.n for graph in load(folder, max_nodes=3)] == [2, 3]
    assert load(folder, max_nodes=3).notes == ("Left out 1 graph(s) with more than 3 nodes.",)
    whole, some = load("demo"), load("demo", limit=50)
    rows = [int(graph.name.split()[1]) - 1 for graph in some]
    assert len(rows) == 50 < max(rows)
    assert np.array_equal(some.targets, whole.targets[rows])
    assert some.content_hash == load("demo", limit=50).content_hash
