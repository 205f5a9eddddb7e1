"""What a molecule's graph holds, whichever way the molecule was written."""

import numpy as np
import pytest

from qgt_core import Graph, InputError, QgtWarning
from qgt_data import chemistry, copies, load, load_for_model, refine_colours
from qgt_data.chemistry import ATOM_CATEGORIES, from_smiles, to_rdkit

chem = pytest.importorskip("rdkit.Chem.AllChem")

MOLECULES = [
    "C[C@H](N)C(=O)[O-]",
    "OC(=O)/C=C\\C(=O)O",
    "C[C@H]1CC[C@@H](O)CC1",
    "O[C@H](C(=O)O)[C@H](O)C(=O)O",
    "c1ccc2[nH]ccc2c1",
    "[2H]C(Cl)(Cl)Cl",
    "C[S@](=O)c1ccccc1[N+](=O)[O-]",
    "CC(=N)c1ccccc1",
    "C12C3C4C1C5C2C3C45",
]


def column(smiles, name):
    return from_smiles(smiles).node_categories[:, ATOM_CATEGORIES.index(name)].tolist()


def test_categories_of_known_molecules():
    assert column("CC(=O)[O-]", "charge") == [0, 0, 0, -1]
    assert column("CC(=O)O", "hydrogens") == [3, 0, 0, 1]
    assert column("Cc1ccccc1", "aromatic") == [0] + [1] * 6
    assert column("CC1CC1", "smallest ring") == [0, 3, 3, 3]
    assert column("[13CH3]O", "isotope") == [13, 0]
    assert column("N[C@@H](C)C(=O)O", "chirality")[1] == 2  # L-alanine is S.
    assert from_smiles("F/C=C/F").edge_categories[:, 2].tolist() == [0, 1, 0]
    assert from_smiles("[CH3:1][OH:2]") == from_smiles("CO")


@pytest.mark.parametrize(
    "pair",
    [
        ("CC(=O)[O-]", "CC(=O)O"),
        ("OC(=O)/C=C\\C(=O)O", "OC(=O)/C=C/C(=O)O"),
        ("c1ccccc1", "C1CCCCC1"),
        ("C[C@H](N)O", "C[C@@H](N)O"),
        ("C[C@H]1CC[C@@H](O)CC1", "C[C@H]1CC[C@H](O)CC1"),
    ],
)
def test_different_molecules_differ_in_their_categories(pair):
    first, second = np.split(refine_colours([from_smiles(text) for text in pair]), 2)
    assert sorted(first) != sorted(second)


@pytest.mark.filterwarnings("ignore:RDKit placed")
@pytest.mark.parametrize("hydrogens", ["remove", "add"])
@pytest.mark.parametrize("smiles", MOLECULES)
def test_one_molecule_gives_one_graph(tmp_path, smiles, hydrogens):
    flat, rng = chem.MolFromSmiles(smiles), np.random.default_rng(0)
    chem.EmbedMolecule(solid := chem.AddHs(flat), randomSeed=1)
    with chem.SDWriter(tmp_path / "m.sdf") as writer:
        for molecule in (flat, solid, chem.RemoveHs(solid)):
            order = rng.permutation(molecule.GetNumAtoms()).tolist()
            writer.write(chem.RenumberAtoms(molecule, order))
    (tmp_path / "m.smi").write_text("\n".join(chem.MolToRandomSmilesVect(flat, 4, 1)))
    graphs = [from_smiles(smiles, hydrogens=hydrogens), *load(tmp_path, hydrogens=hydrogens)]
    assert {graph.smiles for graph in graphs} == {chem.CanonSmiles(smiles)}
    assert not copies(graphs).any()
    for graph in graphs:
        back = chemistry.from_rdkit(to_rdkit(graph), hydrogens="keep")
        assert back == graph.replace(positions=None)


def test_new_data_is_read_as_the_training_data_was(tmp_path):
    (tmp_path / "m.smi").write_text("CO\n")
    chem.MolToMolFile(chem.AddHs(chem.MolFromSmiles("CO")), str(path := tmp_path / "m.mol"))
    for options, atoms in (({}, 2), ({"hydrogens": "add"}, 6)):
        trained = load(tmp_path / "m.smi", **options)
        assert load_for_model(path, trained.options).graphs == trained.graphs
        assert trained.graphs[0].n == atoms
    first_release = {}
    assert load_for_model(path, first_release).graphs[0].n == 6
    assert load_for_model(tmp_path / "m.smi", first_release).graphs[0].n == 2
    with pytest.warns(QgtWarning, match="trained with --hydrogens add"):
        load_for_model(path, trained.options, hydrogens="remove")


def test_a_model_of_bonds_refuses_bare_coordinates(tmp_path):
    (path := tmp_path / "m.xyz").write_text("2\n\nH 0 0 0\nF 0 0 1\n")
    with pytest.raises(InputError, match="only coordinates"):
        load_for_model(path, {"hydrogens": "remove"})
    heavy_atoms = {"hydrogens": "remove", "coupling": "inverse"}
    assert load_for_model(path, heavy_atoms)[0].node_labels.tolist() == [9]


def test_descriptions():
    graphs = [from_smiles(text) for text in ("OCC", "CCO", "CCc1ccccc1", "[Na+].[Cl-]")]
    table = chemistry.descriptors(graphs)
    assert table.shape == (4, 55)
    assert table[0, :2] == pytest.approx([46.0419, 3], abs=1e-4)
    assert np.array_equal(table[0], table[1])
    assert np.isfinite(chemistry.descriptors(graphs, full=True)).all()
    assert chemistry.fingerprints(graphs, radius=0).sum(axis=1).tolist() == [3, 3, 8, 2]
    assert chemistry.scaffolds(graphs) == ["", "", "c1ccccc1", ""]
    with pytest.raises(InputError, match="needs molecules"):
        chemistry.scaffolds([Graph.from_edges(2, [(0, 1)])])
