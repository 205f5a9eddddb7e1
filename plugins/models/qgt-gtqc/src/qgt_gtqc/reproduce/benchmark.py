"""The paper's benchmark tables: every model on the same splits, with the same budget."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import qgt_data
from qgt_core import InputError, Progress
from qgt_gtqc.reproduce.runs import stored_run
from qgt_gtqc.settings import Settings


class Study(NamedTuple):
    """A data set, its metric, and the paper's best GTQC, random-angle and classical figures."""

    file: str
    metric: str
    paper: tuple[float, float, float]
    most_seeds: int = 1000


STUDIES = {
    "Letter-med": Study("Letter-med.zip", "error", (0.66, 0.48, 0.09)),
    "DBLP_v1": Study("DBLP_v1.zip", "error", (0.08, 0.08, 0.07)),
    "QM7": Study("qm7.tar.bz2", "mae", (65.5, 92.6, 54.4)),
    "QM9": Study("qm9.xyz.bz2", "standardised_mae_sum", (5.27, 2.34, 2.23), most_seeds=1),
}

MODELS = {
    "gtqc": Settings(),
    "gtqc-trained-angles": Settings(train_angles="always"),
    "gtqc-classical": Settings(preset="classical"),
    **{name: Settings(preset=name) for name in ("gcn", "sage", "gat", "gps")},
}


def locate(name: str, folder: Path | None) -> str | Path:
    """The set's file anywhere under ``folder``; a TU set that is not there goes by its name."""
    file = STUDIES[name].file
    found = [] if folder is None else sorted(folder.rglob(file))
    if not found and not file.endswith(".zip"):
        raise InputError(f"{name} needs {file}. Pass its folder in --data, or choose with --only.")
    return found[0] if found else name


def run_study(
    name: str, source: str | Path, models: Sequence[str], seeds: int, out: Path
) -> Iterator[dict[str, Any]]:
    """One row for each model: the test metric over the seeds, and a run's median CPU seconds."""
    study, data = STUDIES[name], qgt_data.load(source)
    seeds = min(seeds, study.most_seeds)
    with Progress(name, len(models) * seeds) as progress:
        for model in models:
            records = []
            for seed in range(seeds):
                folder = out / "runs" / name / f"{model}-{seed}"
                records.append(stored_run(data, MODELS[model].replace(seed=seed), folder))
                progress.advance(note=model)
            scores = [record["test"][study.metric] for record in records]
            yield {
                "set": name,
                "model": model,
                "scores": scores,
                "mean": float(np.mean(scores)),
                "std": float(np.std(scores, ddof=1)) if seeds > 1 else None,
                "cpu_seconds": float(np.median([record["cpu_seconds"] for record in records])),
            }
