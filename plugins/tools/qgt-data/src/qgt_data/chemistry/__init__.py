"""Molecules as graphs and back, and what RDKit says about them. RDKit is imported when used."""

from qgt_data.chemistry.descriptions import descriptors, fingerprints, scaffolds
from qgt_data.chemistry.molecules import (
    ATOM_CATEGORIES,
    BOND_CATEGORIES,
    from_rdkit,
    from_smiles,
    to_rdkit,
)

__all__ = [
    "ATOM_CATEGORIES",
    "BOND_CATEGORIES",
    "descriptors",
    "fingerprints",
    "from_rdkit",
    "from_smiles",
    "scaffolds",
    "to_rdkit",
]
