"""How often an explanation ranks the deciding group first.

    python tests/benchmarks/explanations.py $QGT_DATA/molecules/zinc12k.csv

Each task has 600 drug-like molecules, half of them with one copy of the group, which alone decides
the class. GTQC trains with its defaults, and each test molecule that has the group is explained.
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np
from rdkit import Chem

import qgt_data
from qgt_data.chemistry import from_smiles, to_rdkit
from qgt_gtqc import explain_prediction, train

GROUPS = {"nitrile": "C#N", "sulfonamide": "S(=O)(=O)N", "ester": "C(=O)[OX2][#6]"}
EACH_CLASS = 300


def main(path):
    with Path(path).open(newline="") as file:
        smiles = [row["smiles"] for row in csv.DictReader(file)]
    molecules = list(map(Chem.MolFromSmiles, smiles))
    for name, smarts in GROUPS.items():
        pattern = Chem.MolFromSmarts(smarts)
        copies = np.array([len(molecule.GetSubstructMatches(pattern)) for molecule in molecules])
        chosen = np.concatenate([np.flatnonzero(copies == k)[:EACH_CLASS] for k in (0, 1)])
        graphs, y = [from_smiles(smiles[k]) for k in chosen], copies[chosen]
        model = train(qgt_data.as_dataset(graphs, y, "classification"), test=0.15)
        start, hits = time.process_time(), []
        for k in (k for k in model.record["split"]["test"] if y[k]):
            group = to_rdkit(graphs[k]).GetSubstructMatch(pattern)
            found = explain_prediction(model, graphs[k])
            hits.append([group[0] in found.groups[0].nodes, found.atoms[0].nodes[0] in group])
        groups, atoms = np.sum(hits, axis=0)
        print(
            f"{name}: test error {model.record['test']['error']:.3f}; of {len(hits)} molecules, "
            f"the first group is right in {groups} and the first atom in {atoms}; "
            f"{(time.process_time() - start) / len(hits):.2f} CPU s each",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1])
