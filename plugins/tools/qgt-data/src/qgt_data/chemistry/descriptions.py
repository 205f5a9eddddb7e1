"""What RDKit says about whole molecules. Each starts from the canonical SMILES."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from qgt_core import Array, Graph
from qgt_data.chemistry.molecules import molecule_of, rdkit

_QUICK_DESCRIPTORS = (
    "CalcExactMolWt",
    "CalcNumHeavyAtoms",
    "CalcNumHeteroatoms",
    "CalcCrippenDescriptors",
    "CalcTPSA",
    "CalcLabuteASA",
    "CalcNumLipinskiHBD",
    "CalcNumLipinskiHBA",
    "CalcNumRotatableBonds",
    "CalcFractionCSP3",
    "CalcNumRings",
    "CalcNumAromaticRings",
    "CalcNumSaturatedRings",
    "CalcNumHeterocycles",
    "CalcHallKierAlpha",
    "CalcKappa1",
    "CalcChi0v",
    "CalcChi1v",
    "SlogP_VSA_",
    "SMR_VSA_",
    "PEOE_VSA_",
)
_LARGEST_VALUE = 1e30


def _molecules(graphs: Iterable[Graph]) -> Iterator[Any]:
    for graph in graphs:
        with rdkit("rdBase").BlockLogs():
            yield molecule_of(graph)


def _quick(molecule: Any, functions: list[Any]) -> list[float]:
    values: list[float] = []
    for function in functions:
        value = function(molecule)
        values += [value] if isinstance(value, int | float) else value
    return values


def descriptors(graphs: Iterable[Graph], *, full: bool = False) -> Array:
    """Unscaled float64 (molecules, k). What RDKit cannot compute for a molecule is 0.

    By default k is 55: size, logP, polar surface, counts of rings and of hydrogen bonding atoms,
    and surface areas by logP, refractivity and charge. ``full`` gives all of RDKit's 200 or so,
    which take many times longer and vary with its version.
    """
    if full:
        calculate = rdkit("Chem.Descriptors").CalcMolDescriptors
        rows = [list(calculate(molecule, 0.0).values()) for molecule in _molecules(graphs)]
    else:
        functions = [getattr(rdkit("Chem.rdMolDescriptors"), name) for name in _QUICK_DESCRIPTORS]
        rows = [_quick(molecule, functions) for molecule in _molecules(graphs)]
    return np.nan_to_num(np.array(rows, dtype=np.float64)).clip(-_LARGEST_VALUE, _LARGEST_VALUE)


def fingerprints(
    graphs: Iterable[Graph], *, radius: int = 2, size: int = 2048, chirality: bool = True
) -> Array:
    """Morgan counts, float32 (molecules, size)."""
    generator = rdkit("Chem.rdFingerprintGenerator").GetMorganGenerator(
        radius=radius, fpSize=size, includeChirality=chirality
    )
    graphs = list(graphs)
    counts = np.empty((len(graphs), size), np.float32)
    for k, molecule in enumerate(_molecules(graphs)):
        counts[k] = generator.GetCountFingerprintAsNumPy(molecule)
    return counts


def scaffolds(graphs: Iterable[Graph]) -> list[str]:
    """The SMILES of each molecule's Murcko scaffold, with chirality; "" if it has no ring."""
    murcko = rdkit("Chem.Scaffolds.MurckoScaffold").MurckoScaffoldSmiles
    return [murcko(mol=molecule, includeChirality=True) for molecule in _molecules(graphs)]
