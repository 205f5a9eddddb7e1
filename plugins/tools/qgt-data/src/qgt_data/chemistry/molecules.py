"""RDKit's molecules as graphs, and back.

Atoms keep the order in which they were written. Nothing else depends on that order or on the file
format: stereo centres and double bonds carry their CIP labels, not a sense of rotation.
"""

import functools
import re
from contextlib import suppress
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError
from qgt_data.graphs.colours import refine_colours
from qgt_data.readers.records import optional_library

ATOM_CATEGORIES = (
    "charge",
    "hydrogens",
    "degree",
    "hybridisation",
    "aromatic",
    "isotope",
    "radical electrons",
    "smallest ring",
    "chirality",
)
"""The columns of a molecule's ``node_categories``. Chirality is 0, or 1 to 4 for R, S, r and s."""

BOND_CATEGORIES = ("conjugated", "in ring", "stereo")
"""The columns of a molecule's ``edge_categories``. Stereo is 0, or 1 for E and 2 for Z."""

MAX_SMILES_LENGTH = 10_000

_CIP_CODES = {"R": 1, "S": 2, "r": 3, "s": 4, "E": 1, "Z": 2, "e": 1, "z": 2}
_MOST_CIP_STEPS = 1_250_000
_ONE_SMILES = re.compile(r"[!-~]+( +\|[^|]*\|)?")
_ATOM_MAP = re.compile(r":\d+\]")


@functools.cache
def rdkit(module: str = "Chem") -> Any:
    """One of RDKit's modules, or an error that says how to install it."""
    return optional_library(f"rdkit.{module}", "Working with molecules")


@functools.cache
def _bond_names() -> Array:
    kinds = rdkit().BondType.values
    return np.array([kinds[k].name.lower() if k in kinds else "" for k in range(max(kinds) + 1)])


def parse_smiles(text: str) -> Any:
    """RDKit's molecule, or an error that says what is wrong with the text."""
    chem = rdkit()
    if not text:
        raise InputError("the SMILES is empty.")
    if len(text) > MAX_SMILES_LENGTH:
        raise InputError(f"the SMILES is longer than {MAX_SMILES_LENGTH:,} characters.")
    cause = ""
    # RDKit would stop at a space or a foreign character, and read what came before.
    if _ONE_SMILES.fullmatch(text):
        with suppress(RuntimeError):  # Absurd counts break its own preconditions.
            if (molecule := chem.MolFromSmiles(text)) is not None and molecule.GetNumAtoms():
                return molecule
            unchecked = chem.MolFromSmiles(text, sanitize=False)
            if problems := unchecked and chem.DetectChemistryProblems(unchecked):
                cause = f" ({problems[0].Message().strip()})"
    raise InputError(f"{text[:80]!r} is not a valid SMILES{cause}.")


def _without_hydrogens(molecule: Any) -> Any:
    """Hydrogens become counts, but for isotopes and those that no other atom carries."""
    if molecule.GetNumHeavyAtoms() == molecule.GetNumAtoms():
        return molecule
    chem = rdkit()
    rules = chem.RemoveHsParameters()
    rules.removeDefiningBondStereo, rules.showWarnings = True, False
    bare = chem.RemoveHs(molecule, rules)
    chem.AssignStereochemistry(bare, cleanIt=True)
    return bare


def _canonical_smiles(molecule: Any) -> str:
    chem = rdkit()
    if _ATOM_MAP.search(smiles := chem.MolToSmiles(molecule)):
        return chem.CanonSmiles(_ATOM_MAP.sub("]", smiles))
    return smiles


def _cip_codes(items: list[Any]) -> list[int]:
    return [
        _CIP_CODES.get(item.GetProp("_CIPCode"), 0) if item.HasProp("_CIPCode") else 0
        for item in items
    ]


def from_rdkit(
    molecule: Any, *, hydrogens: str = "remove", name: str | None = None, positions: bool = False
) -> Graph:
    """The graph of a sanitised RDKit molecule.

    Args:
        hydrogens: "remove" counts them on their atoms, "add" makes each a node, and "keep" takes
            those that are there.
        positions: Take the coordinates of its conformer.
    """
    chem = rdkit()
    bare = _without_hydrogens(molecule)
    smiles = _canonical_smiles(bare)
    if hydrogens != "keep":
        molecule = bare if hydrogens == "remove" else chem.AddHs(molecule, addCoords=positions)
    atom, bond, n = chem.Atom, chem.Bond, molecule.GetNumAtoms()
    atoms = list(map(molecule.GetAtomWithIdx, range(n)))
    bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
    chiral, geometric = "@" in smiles, "/" in smiles or "\\" in smiles
    if chiral or geometric:
        with suppress(RuntimeError):  # Too symmetric to rank: such centres stay unlabelled.
            rdkit("Chem.rdCIPLabeler").AssignCIPLabels(
                molecule, maxRecursiveIterations=_MOST_CIP_STEPS
            )
    rings, none = molecule.GetRingInfo(), [0] * n
    bracketed = "[" in smiles  # Charges, isotopes and radicals are always written in brackets.
    nodes = np.array(
        [
            list(map(atom.GetAtomicNum, atoms)),
            list(map(atom.GetFormalCharge, atoms)) if bracketed else none,
            [atom.GetTotalNumHs(own, True) for own in atoms],
            list(map(atom.GetDegree, atoms)),
            list(map(atom.GetHybridization, atoms)),
            list(map(atom.GetIsAromatic, atoms)),
            list(map(atom.GetIsotope, atoms)) if bracketed else none,
            list(map(atom.GetNumRadicalElectrons, atoms)) if bracketed else none,
            list(map(rings.MinAtomRingSize, range(n))),
            _cip_codes(atoms) if chiral else none,
        ],
        dtype=np.int64,
    ).T
    if molecule.GetNumHeavyAtoms() < n:  # RDKit's value for a hydrogen depends on its history.
        nodes[nodes[:, 0] == 1, 1 + ATOM_CATEGORIES.index("hybridisation")] = 0
    edges = np.array(
        [
            list(map(bond.GetBeginAtomIdx, bonds)),
            list(map(bond.GetEndAtomIdx, bonds)),
            list(map(bond.GetBondType, bonds)),
            list(map(bond.GetIsConjugated, bonds)),
            list(map(bond.IsInRing, bonds)),
            _cip_codes(bonds) if geometric else [0] * len(bonds),
        ],
        dtype=np.int64,
    ).T
    edges[:, :2].sort(axis=1)
    edges = edges[np.argsort(edges[:, 0] * n + edges[:, 1])]
    return Graph.from_canonical(
        n,
        edges[:, :2].copy(),
        node_labels=nodes[:, 0].copy(),
        node_categories=nodes[:, 1:].copy(),
        edge_labels=_bond_names()[edges[:, 2]],
        edge_categories=edges[:, 3:].copy(),
        positions=molecule.GetConformer().GetPositions() if positions else None,
        smiles=smiles,
        name=name,
    )


def from_smiles(text: str, *, hydrogens: str = "remove") -> Graph:
    """The graph of one SMILES, as ``load`` would read it."""
    with rdkit("rdBase").BlockLogs():
        return from_rdkit(parse_smiles(text.strip()), hydrogens=hydrogens, name=text)


def molecule_of(graph: Graph) -> Any:
    """RDKit's molecule, with its atoms in canonical order and without hydrogens."""
    if graph.smiles is None:
        raise InputError(f"This needs molecules from SMILES or SDF, and {graph} is none.")
    if (molecule := rdkit().MolFromSmiles(graph.smiles)) is None:
        raise InputError(f"RDKit cannot read {graph.smiles[:80]!r}, the SMILES of {graph}.")
    return molecule


def _skeleton(graph: Graph, colours: Array) -> Any:
    """Carbons and single bonds, with the colours as isotopes, which a match must respect."""
    chem = rdkit()
    skeleton = chem.RWMol()
    for colour in colours.tolist():
        skeleton.GetAtomWithIdx(skeleton.AddAtom(chem.Atom(6))).SetIsotope(colour + 1)
    for i, j in graph.edges.tolist():
        skeleton.AddBond(i, j, chem.BondType.SINGLE)
    return skeleton


def to_rdkit(graph: Graph) -> Any:
    """RDKit's molecule of a graph read from SMILES or SDF. Atom k is node k."""
    chem, molecule = rdkit(), molecule_of(graph)
    if molecule.GetNumAtoms() < graph.n:
        molecule = chem.AddHs(molecule)
    pair = [from_rdkit(molecule, hydrogens="keep"), graph]
    if pair[0].n == graph.n:
        for labels in (True, False):  # PyG's molecules have codes of their own.
            colours = np.split(refine_colours(pair, labels=labels), 2)
            if order := _skeleton(pair[0], colours[0]).GetSubstructMatch(
                _skeleton(graph, colours[1])
            ):
                return chem.RenumberAtoms(molecule, order)
    raise InputError(f"The edges of {graph} are not the bonds of {graph.smiles}.")
