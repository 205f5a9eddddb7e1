"""SMILES tables and SDF."""

import pytest

from qgt_core import InputError, QgtWarning
from qgt_data import load

chem = pytest.importorskip("rdkit.Chem")
pytestmark = pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")

CLEAN = "name,smiles,logS\nethanol,CCO,1.5\nsalt,[Na+].[Cl-],-0.25\npyridine,c1ccncc1,3\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="t.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return load(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("smiles", "Canonical SMILES"),
        CLEAN.replace("smiles", "mol").replace("\n", ",,\n"),
        "SMILES table\n\n" + CLEAN + "\n\n",
        "\ufeffSolubility, by SMILES;;\r\n;;\r\nName;SMILES;LOGS\r\nethanol; CCO ;1,5\r\n;;\r\n"
        'salt;"[Na+].[Cl-]";-0,25\r\npyridine;c1ccncc1;3',
    ],
)
def test_spellings_of_one_table(read, text):
    data = read(text, target="logS")
    ethanol, salt, pyridine = data
    assert (ethanol.name, ethanol.node_labels.tolist()) == ("ethanol", [6, 6, 8])
    assert (ethanol.edges.tolist(), ethanol.weights) == ([[0, 1], [1, 2]], None)
    assert (salt.node_labels.tolist(), len(salt.edges)) == ([11, 17], 0)
    assert pyridine.edge_labels.tolist() == ["aromatic"] * 6
    assert (data.task, data.targets.tolist()) == ("regression", [[1.5], [-0.25], [3]])
    assert all(graph == graph.replace() for graph in (ethanol, pyridine))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,C1CC,1", "'C1CC' is not a valid SMILES"),
        ("x,CC O,1", "'CC O' is not a valid SMILES"),
        ("x,C(C)(C)(C)(C)C,1", "valence"),
        ("x,C[C@H99999](O)N,1", "not a valid SMILES"),
        ("x,,1", "SMILES is empty"),
        ("x,CC,", "'logS' is empty"),
        ("x,CC,>10", "'>10'"),
        ("x,CC,NaN", "'NaN'"),
    ],
)
def test_a_bad_row_is_named_and_never_lost_silently(read, row, message):
    text = CLEAN.replace("salt", f"{row}\nsalt")
    with pytest.raises(InputError, match=f"t.csv, line 3: .*{message}.*--skip-bad-rows"):
        read(text, target="logS")
    with pytest.warns(QgtWarning, match=f"Left out .*line 3: .*{message}"):
        data = read(text, skip_bad_rows=True)
    assert data.content_hash == read(CLEAN).content_hash


def test_an_unquoted_decimal_comma_is_refused(read):
    with pytest.raises(InputError, match="line 2: 4 cells"):
        read(CLEAN.replace("1.5", "1,5"))


@pytest.mark.parametrize(
    ("cells", "options", "task", "expected"),
    [
        (["-1", "1", "1"], {}, "classification", [-1, 1, 1]),
        (["0.0", "2.0", "0"], {}, "classification", [0, 2, 0]),
        (["Active", "inactive", "ACTIVE"], {}, "classification", ["Active", "inactive", "Active"]),
        (["+", "-", "-"], {}, "classification", ["+", "-", "-"]),
        (["1", "2", "6"], {"task": "regression"}, "regression", [[1], [2], [6]]),
    ],
)
def test_labels_are_the_users_own(read, cells, options, task, expected):
    data = read("smiles,y\n" + "".join(f"CC,{cell}\n" for cell in cells), **options)
    assert (data.task, data.targets.tolist()) == (task, expected)


def test_the_target_is_not_guessed_among_several(read):
    text = "id,smiles,mass,logS\n1,C,16.0,0.5\n2,N,17.0,1.5\n"
    with pytest.raises(InputError, match=r"--target.*'mass', 'logS'"):
        read(text).require_targets()
    with pytest.raises(InputError, match="no column 'logP'"):
        read(text, target="logP")
    assert read(text, target="logs,mass").targets.tolist() == [[0.5, 16], [1.5, 17]]


def test_tables_without_a_header(read):
    assert [g.name for g in read("CCO grain alcohol\nC#N\n", "a.smi")] == ["grain alcohol", "C#N"]
    assert read("0.5,CCO\n1.5,C\n", smiles_column="2").targets.tolist() == [[0.5], [1.5]]


def test_hydrogens_and_bond_couplings(read):
    data = read("smiles\nC=O\n", hydrogens="add", edge_couplings={"single": 1, "double": 2})
    assert data.graphs[0].node_labels.tolist() == [6, 8, 1, 1]
    assert data.graphs[0].weights.tolist() == [2, 1, 1]
    assert data.options == {"hydrogens": "add", "edge_couplings": {"single": 1, "double": 2}}


def block(smiles, value=None):
    fields = "" if value is None else f">  <pIC50>\n{value}\n\n"
    return chem.MolToMolBlock(chem.MolFromSmiles(smiles)) + fields + "$$$$\n"


def test_sdf_properties(read):
    data = read((block("CCO", "1,5") + block("C=O", "2,5") + "\n").replace("\n", "\r\n"), "m.sdf")
    assert data.graphs == read("smiles\nCCO\nC=O").graphs
    assert (data.target_names, data.targets.tolist()) == (("pIC50",), [[1.5], [2.5]])
    with pytest.raises(InputError, match="need coordinates"):
        read(block("CCO"), "m.sdf", coupling="inverse")


def test_a_skipped_molecule_does_not_shift_the_labels(read, tmp_path):
    text = block("C") + block("CC").replace("  1  2  1", "  1  9  1") + block("CCC")
    (tmp_path / "m.sdf.csv").write_text("y\n0.1\n0.2\n0.3\n")
    with pytest.raises(InputError, match=r"m\.sdf, line 8"):
        read(text, "m.sdf")
    data = read(text, "m.sdf", skip_bad_rows=True)
    assert ([graph.n for graph in data], data.targets.tolist()) == ([1, 3], [[0.1], [0.3]])
    with pytest.raises(InputError, match=r"3 row\(s\) of labels for 4"):
        read(block("C") * 4, "m.sdf")


def test_qm9_as_sdf(data_dir):
    data = load(data_dir / "qm/qm9_mini.sdf", target="alpha")
    assert (len(data), data.targets[-1, 0]) == (21, 45.46)
    assert (data.graphs[0].n, data.graphs[0].smiles) == (1, "C")
    methane = load(data_dir / "qm/qm9_mini.sdf", coupling="inverse").graphs[0]
    assert 1 / methane.weights[:4] == pytest.approx(1.092, abs=1e-3)
