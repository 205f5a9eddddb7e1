import itertools
from html.parser import HTMLParser

import numpy as np
import pytest

from qgt_core import Graph, InputError
from qgt_data.chemistry import from_smiles
from qgt_gtqc import explain_prediction
from qgt_gtqc.explain.deletion import Subject
from qgt_gtqc.explain.page import page
from support import qgt, qgt_error, qgt_json

Chem = pytest.importorskip("rdkit.Chem")


class Formula:
    """A model whose effects can be worked out by hand."""

    task, target_names = "regression", ("y",)

    def __init__(self, function):
        self.predict = lambda graphs: np.array([float(function(graph)) for graph in graphs])


def count(graph, element):
    return np.count_nonzero(graph.node_labels == element)


def effects(listed):
    return {each.name: each.effect for each in listed if each.effect}


def test_effects_and_interactions_of_known_formulas():
    graph = from_smiles("NCC(O)CCl")
    additive = explain_prediction(Formula(lambda g: 2 * count(g, 7) - 3 * count(g, 8)), graph)
    assert list(effects(additive.atoms).items()) == [("O4", -3), ("N1", 2)]
    assert effects(additive.groups) == {"O": -3, "N": 2} and not effects(additive.pairs)
    both = explain_prediction(Formula(lambda g: count(g, 7) * count(g, 17)), graph)
    either = explain_prediction(Formula(lambda g: count(g, 7) + count(g, 17) > 0), graph)
    assert effects(both.pairs) == {"N1 and Cl6": 1} and effects(either.pairs) == {"N1 and Cl6": -1}


@pytest.mark.parametrize(
    ("smiles", "atom", "left"),
    [
        ("CC(=O)O", 2, "CCO"),
        ("c1ccccc1Cl", 6, "c1ccccc1"),
        ("c1cc[nH]c1", 3, "C=CC=C"),
        ("C[C@H](N)O", 3, "CCN"),
        ("CC[N+](=O)[O-]", 2, "CC.O.[OH-]"),
    ],
)
@pytest.mark.parametrize("hydrogens", ["remove", "add"])
def test_deleting_an_atom_leaves_the_molecule_that_a_chemist_expects(smiles, atom, left, hydrogens):
    rest = Subject(from_smiles(smiles, hydrogens=hydrogens)).without([atom])
    expected = from_smiles(left)
    assert rest.smiles == expected.smiles
    if hydrogens == "remove":
        assert sorted(rest.node_categories.tolist()) == sorted(expected.node_categories.tolist())


def test_groups_are_functional_groups_and_aromatic_systems():
    groups = Subject(from_smiles("FC(F)(F)c1ccncc1CCC(=O)O")).groups()
    assert [atoms for _, atoms in groups] == [[0, 1, 2, 3], [12, 13, 14], [4, 5, 6, 7, 8, 9]]


def test_other_graphs_and_single_atoms_are_explained():
    star, edges = Graph.from_edges(4, [(2, 0), (2, 1), (2, 3)]), Formula(lambda g: len(g.edges))
    found = [explain_prediction(edges, graph) for graph in (star, from_smiles("C"))]
    assert effects(found[0].atoms) == {"2": 3, "0": 1, "1": 1, "3": 1} and not found[1].atoms
    assert page("", [("", each) for each in found]).count("<svg") == 2
    with pytest.raises(InputError, match="choices: y"):
        explain_prediction(edges, star, of="z")


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_a_trained_model_is_explained_by_the_deciding_group(tmp_path):
    stems = ["CCC", "CC(C)CC", "c1ccccc1C", "C1CCCCC1", "COCC", "c1ccsc1C", "CN(C)CC"]
    middles, ends = ["", "C(F)", "C(Cl)", "C(O)C"], ["C#N", "C#N", "C=C", "C(N)=O"]
    smiles = sorted({"".join(parts) for parts in itertools.product(stems, middles, ends)})
    name, target = "<script>alert(1)</script>", "<i>active</i>"
    data, new, run, out = (tmp_path / own for own in ("d.csv", "new.csv", "run", "why.html"))
    data.write_text(f"smiles,{target}\n" + "".join(f"{s},{int('#N' in s)}\n" for s in smiles))
    new.write_text(f"name,smiles\n{name},N#CCCOc1ccccc1\nbad,C(\nb,N#CC(O)C1CCCC1\n")
    qgt_json("gtqc", "train", data, "--epochs", 60, "--width", 32, "--layers", 1, "--out", run)

    command = "gtqc", "explain", run, new, "--out", out
    found = qgt_json(*command, "--skip-bad-rows")["explanations"]
    assert [each["row"] for each in found] == [1, 3]
    for each in found:
        assert each["groups"][0]["nodes"] == [0, 1] and each["groups"][0]["effect"] > 0
        assert each["atoms"][0]["nodes"][0] in (0, 1)
    written = Tags(out.read_text("utf-8"))
    assert name in written.text and target in written.text and "svg" in written.tags
    assert not written.tags & {"script", "i", "link"} and not written.attributes & {"src", "href"}

    assert "--overwrite" in qgt_error(*command)
    command += "--overwrite", "--skip-bad-rows"
    (other,) = qgt_json(*command, "--rows", 3, "--of", 0)["explanations"]
    assert other["atoms"][0]["effect"] == pytest.approx(-found[1]["atoms"][0]["effect"], rel=1e-3)
    assert "1 to 3" in qgt_error(*command, "--rows", "2-9")
    assert "not a valid SMILES" in qgt_error(*command, "--rows", 2)
    assert "Explained 1 of 3 rows" in qgt(*command, "--rows", 1).stdout
