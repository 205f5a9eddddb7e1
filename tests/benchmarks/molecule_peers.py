"""Chemprop 2 with its defaults, and a random forest, on the split column of molecule tables.

    python tests/benchmarks/molecule_peers.py FOLDER results.jsonl --chemprop PATH

FOLDER holds esol.csv, bace.csv, sider.csv and tox21.csv. Each run appends one line, and runs that
the file already holds are skipped. gtqc_accuracy.py writes GTQC's lines to the same file.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from rdkit import Chem, RDLogger
from rdkit.Chem import Descriptors, rdFingerprintGenerator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error

SEEDS = {"esol": 3, "bace": 3, "sider": 1, "tox21": 1}


def readable_rows(path):
    RDLogger.DisableLog("rdApp.*")
    table = pd.read_csv(path)
    table = table[[Chem.MolFromSmiles(smiles) is not None for smiles in table.smiles]]
    return table, [column for column in table if column not in ("smiles", "split")]


def score(name, truth, predicted):
    if name == "esol":
        return {"rmse": root_mean_squared_error(truth, predicted)}
    tasks = [(y[~np.isnan(y)], p[~np.isnan(y)]) for y, p in zip(truth.T, predicted.T, strict=True)]
    return {"roc_auc": np.mean([roc_auc_score(y, p) for y, p in tasks if len(set(y)) == 2])}


def chemprop(program, name, table, targets, seed):
    with tempfile.TemporaryDirectory() as folder:
        table.replace({"split": {"valid": "val"}}).to_csv(f"{folder}/data.csv", index=False)
        task = "regression" if name == "esol" else "classification"
        command = [program, "train", "-i", f"{folder}/data.csv", "-t", task, "-o", folder]
        command += ["--splits-column", "split", "--pytorch-seed", str(seed), "--num-workers", "0"]
        before = os.times()
        subprocess.run([*command, "--target-columns", *targets], check=True, capture_output=True)
        seconds = sum(os.times()[2:4]) - sum(before[2:4])
        return pd.read_csv(f"{folder}/model_0/test_predictions.csv")[targets].to_numpy(), seconds


def forest(name, table, targets, seed):
    """500 trees for each task, on RDKit's descriptors and Morgan counts."""
    start = time.process_time()
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    rows = [
        [*Descriptors.CalcMolDescriptors(m).values(), *morgan.GetCountFingerprintAsNumPy(m)]
        for m in map(Chem.MolFromSmiles, table.smiles)
    ]
    x = np.nan_to_num(np.array(rows, float)).clip(-1e30, 1e30).astype(np.float32)
    test, columns = (table.split == "test").to_numpy(), []
    for y in table[targets].to_numpy(float).T:
        known = (table.split == "train").to_numpy() & ~np.isnan(y)
        if name == "esol":
            trees = RandomForestRegressor(500, max_features=1 / 3, random_state=seed)
            columns.append(trees.fit(x[known], y[known]).predict(x[test]))
        else:
            trees = RandomForestClassifier(500, random_state=seed)
            columns.append(trees.fit(x[known], y[known]).predict_proba(x[test])[:, 1])
    return np.column_stack(columns), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chemprop", default="chemprop")
    given = parser.parse_args()
    given.results.touch()
    lines = map(json.loads, given.results.read_text().splitlines())
    done = {(line["data"], line["model"], line["seed"]) for line in lines}
    runs = [(n, m, s) for s in range(3) for m in ("chemprop", "forest") for n in SEEDS]
    for name, model, seed in runs:
        if seed >= SEEDS[name] or (name, model, seed) in done:
            continue
        table, targets = readable_rows(given.folder / f"{name}.csv")
        if model == "forest":
            predicted, seconds = forest(name, table, targets, seed)
        else:
            predicted, seconds = chemprop(given.chemprop, name, table, targets, seed)
        scores = score(name, table[table.split == "test"][targets].to_numpy(float), predicted)
        line = {"data": name, "model": model, "seed": seed, **scores, "cpu_seconds": seconds}
        with given.results.open("a") as file:
            print(json.dumps(line), file=file)


if __name__ == "__main__":
    main()
