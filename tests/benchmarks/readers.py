"""``qgt_data.load`` beside the field's own readers, on generated files.

    OMP_NUM_THREADS=1 python tests/benchmarks/readers.py

Each time is CPU time, the better of two, without imports. qgt's includes checking, merging repeated
edges and building its graphs; for XYZ also the couplings. Missing peers are left out. The last
lines count the small tables whose separator qgt and the libraries that guess one get right.
"""

import csv
import importlib.util
import io
import itertools
import tempfile
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
from rdkit import Chem, RDConfig, rdBase
from scale import write_molecule_like

import qgt_data
from qgt_data.files.tables import read_rows


def tu(folder):
    write_molecule_like(folder, 4000)
    return folder, {"torch_geometric.io": lambda pyg: pyg.read_tu_data(str(folder), "G")}


def xyz(folder):
    rng, path = np.random.default_rng(0), folder / "m.xyz"
    with path.open("w") as file:
        for n in rng.integers(8, 29, 5000):
            file.write(f"{n}\nenergy={rng.normal():.6f}\n")
            atoms = zip(rng.choice(list("HCNO"), n), rng.normal(size=(n, 3)) * 3, strict=True)
            file.writelines(f"{s} {x:.5f} {y:.5f} {z:.5f}\n" for s, (x, y, z) in atoms)
    return path, {"ase.io": lambda ase: ase.read(path, ":")}


def edge_list(folder):
    path, pairs = folder / "g.txt", np.random.default_rng(0).integers(50_000, size=(300_000, 2))
    path.write_text("".join(f"{u} {v} {(u + v) % 1000 / 8}\n" for u, v in pairs.tolist()))
    return path, {
        "networkx": lambda nx: nx.read_weighted_edgelist(path, nodetype=int),
        "pandas": lambda pandas: pandas.read_csv(path, sep=" ", header=None),
    }


def smiles(folder):
    lines = Path(RDConfig.RDDataDir, "NCI/first_5K.smi").read_text().splitlines()[:2500]
    texts = [text for line in lines if Chem.MolFromSmiles(text := line.split()[0])]
    (path := folder / "m.csv").write_text("smiles,y\n" + "".join(f"{t},1.5\n" for t in texts))
    return path, {
        "torch_geometric.utils": lambda utils: [utils.from_smiles(text) for text in texts],
        "rdkit.Chem": lambda chem: [chem.MolFromSmiles(text) for text in texts],
    }


def graph6(folder):
    graphs = (nx.gnp_random_graph(30, 0.3, seed) for seed in range(200))
    (path := folder / "g.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, graphs)) * 10)
    return path, {"networkx": lambda nx: nx.read_graph6(path)}


def graphml(folder):
    nx.write_graphml(nx.gnm_random_graph(5000, 30_000, seed=0), path := folder / "g.graphml")
    return path, {"networkx": lambda nx: nx.read_graphml(path)}


def tables():
    """Each table as text, with each separator, decimal mark and title, and its last row."""
    bodies = [
        [["source", "target", "weight"], ["0", "1", "0.5"], ["1", "2", "1.25"]],
        [["0", "1", "0.5"], ["1", "2", "1.25"], ["2", "3", "-2.5"]],
        [["smiles", "name", "y"], ["CC(=O)O", "acid", "0.5"], ["ClCCCl", "1,2-DCE", "1.5"]],
        [["smiles", "a", "b"], ["C#N", "", "1"], ["[Na+].[Cl-]", "0", "1"]],
    ]
    for rows, separator, mark, title in itertools.product(bodies, ",;\t ", ".,", ("", "My data\n")):
        rows = [[c.replace(".", mark) if c[-1:].isdigit() else c for c in row] for row in rows]
        csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
        yield title + text.getvalue(), rows[-1]


def separators():
    def ours(text):
        file = qgt_data.File("t.txt", "t.txt", 0, lambda: io.BytesIO(text.encode()), "utf-8", {})
        return read_rows(file)[-1].cells

    def guessed(module, text):
        return list(module.reader(text.splitlines(), module.Sniffer().sniff(text, list(",;\t| "))))[
            -1
        ]

    readers = {"qgt": ours}
    for name in filter(importlib.util.find_spec, ("csv", "clevercsv")):
        readers[name] = partial(guessed, importlib.import_module(name))
    for name, last_row in readers.items():
        right = 0
        for text, expected in (cases := list(tables())):
            with suppress(Exception):
                right += last_row(text) == expected
        long = "smiles,name,y\n" + "".join(
            f"C{'(=O)C' * (k % 9)},m{k},{k}.5\n" for k in range(1000)
        )
        cost = f"{1000 * seconds(last_row, long):.0f} ms for 1,000 rows"
        print(f"separators, {name}: {right} of {len(cases)}, {cost}")


def seconds(read, argument):
    times = []
    for _ in range(2):
        start = time.process_time()
        read(argument)
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rdBase.DisableLog("rdApp.*")
    for case in (tu, xyz, edge_list, smiles, graph6, graphml):
        with tempfile.TemporaryDirectory() as folder:
            path, peers = case(Path(folder))
            results = [f"qgt {seconds(qgt_data.load, path):.3f} s"]
            for name, read in peers.items():
                if importlib.util.find_spec(name.partition(".")[0]):
                    results.append(f"{name} {seconds(read, importlib.import_module(name)):.3f} s")
        print(f"{case.__name__}: {', '.join(results)}", flush=True)
    separators()
