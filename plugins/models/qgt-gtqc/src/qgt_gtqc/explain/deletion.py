"""A graph without some of its nodes, and the groups of atoms that are worth deleting together."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from qgt_core import Array, Graph, InputError
from qgt_data.chemistry import from_rdkit, to_rdkit
from qgt_gtqc.nodes.attention import adjacency

_PER_NODE = ("features", "node_labels", "node_categories", "positions")
_PER_EDGE = ("weights", "edge_labels", "edge_categories", "edge_features")
_CHEMISTRY = ("node_labels", "node_categories", "edge_labels", "edge_categories")
_FUNCTIONAL = "[!a;$([!#6;!#1]),$(*=,#*),$(*(~[!#6;!#1])~[!#6;!#1])]"
"""Outside aromatic rings: heteroatoms, and carbons with a multiple bond or with two heteroatoms."""


def subgraph(graph: Graph, kept: Array) -> Graph:
    """The nodes where ``kept`` is true, and the edges between them."""
    edges = kept[graph.edges].all(axis=1)
    rows = dict.fromkeys(_PER_NODE, kept) | dict.fromkeys(_PER_EDGE, edges)
    given = {name: getattr(graph, name) for name in rows}
    return Graph.from_canonical(
        int(kept.sum()),
        (kept.cumsum() - 1)[graph.edges[edges]],
        smiles=graph.smiles,
        **{name: values[rows[name]] for name, values in given.items() if values is not None},
    )


class Subject:
    """A graph to explain. ``molecule`` is RDKit's, with atom k as node k; or None if it is none."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.molecule, self._read_by_qgt = graph, None, False
        if graph.smiles is not None:
            with suppress(InputError):  # Edges by distance are not bonds.
                self.molecule = to_rdkit(graph)
                again = from_rdkit(self.molecule, hydrogens="keep")
                self._read_by_qgt = np.array_equal(again.node_labels, graph.node_labels)  # type: ignore[arg-type]

    def without(self, nodes: Sequence[int]) -> Graph | None:
        """What is left, if anything. In a molecule, hydrogens take the deleted atoms' bonds."""
        kept = ~np.isin(np.arange(self.graph.n), nodes)
        if self.molecule is not None:
            for atom in map(self.molecule.GetAtomWithIdx, map(int, nodes)):
                kept[[own.GetIdx() for own in atom.GetNeighbors() if own.GetAtomicNum() == 1]] = 0
        if not kept.any():
            return None
        rest = subgraph(self.graph, kept)
        if self.molecule is None or (edited := _edited(self.molecule, kept)) is None:
            return rest
        read = from_rdkit(edited, hydrogens="keep")
        names = [n for n in _CHEMISTRY if self._read_by_qgt and getattr(rest, n) is not None]
        return rest.replace(smiles=read.smiles, **{name: getattr(read, name) for name in names})

    def name(self, node: int) -> str:
        """Such as "O7", counting from 1 as chemical files do; or the node's number, from 0."""
        if self.molecule is None:
            return str(node)
        return f"{self.molecule.GetAtomWithIdx(node).GetSymbol()}{node + 1}"

    def groups(self) -> list[tuple[str, list[int]]]:
        """The SMILES and the atoms of each functional group and aromatic system."""
        if self.molecule is None:
            return []
        from rdkit import Chem

        found = []
        for pattern in map(Chem.MolFromSmarts, (_FUNCTIONAL, "a")):
            matches = self.molecule.GetSubstructMatches(pattern, maxMatches=self.graph.n)
            marked = np.isin(np.arange(self.graph.n), matches)
            bonds = self.graph.edges[marked[self.graph.edges].all(axis=1)]
            labels = connected_components(adjacency(self.graph.n, bonds))[1]
            found += [np.flatnonzero(labels == k).tolist() for k in np.unique(labels[marked])]
        return [(Chem.MolFragmentToSmiles(self.molecule, atoms), atoms) for atoms in found]


def _edited(molecule: Any, kept: Array) -> Any:
    """The valid molecule of the kept atoms, in their order; None if RDKit finds none."""
    from rdkit import Chem, rdBase

    edited = Chem.RWMol(molecule)
    with rdBase.BlockLogs(), suppress(Chem.MolSanitizeException):
        Chem.Kekulize(edited, clearAromaticFlags=True)
        for atom in edited.GetAtoms():
            lost = [b for b in atom.GetBonds() if not kept[b.GetOtherAtomIdx(atom.GetIdx())]]
            if lost:
                freed = sum(int(bond.GetValenceContrib(atom)) for bond in lost)
                atom.SetNumExplicitHs(atom.GetTotalNumHs() + freed)
                atom.SetNoImplicit(True)
        for index in np.flatnonzero(~kept)[::-1].tolist():
            edited.RemoveAtom(index)
        Chem.SanitizeMol(edited)
        Chem.AssignStereochemistry(edited, cleanIt=True, force=True)
        return edited.GetMol()
    return None
