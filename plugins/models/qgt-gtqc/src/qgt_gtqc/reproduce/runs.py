"""What the studies share: runs that are kept in a folder, figures and Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from qgt_core import InputError
from qgt_core.runs.folders import MANIFEST, read_run
from qgt_core.runs.outputs import writing_output
from qgt_data import Dataset
from qgt_gtqc.settings import Settings

Record = dict[str, Any]


def stored_run(data: Dataset, settings: Settings, folder: Path, **options: Any) -> Record:
    """The record of the run in ``folder``, which is trained first unless it is already there."""
    if not (folder / MANIFEST).exists():
        from qgt_gtqc.training.trainer import train

        train(data, settings, **options).save(folder)
    record = read_run(folder, "gtqc")
    wanted = asdict(settings.resolved(str(data.task), min(len(data), record["train"]["count"])))
    if record["settings"] != wanted or record["data"]["hash"] != data.content_hash:
        raise InputError(f"{folder} was trained on other data or settings. Choose another --out.")
    return record


def fits(data: Dataset, settings: Settings, stem: Path, seeds: int) -> list[Record]:
    """For each seed, a run on all of ``data`` in the folder ``stem``-SEED."""
    return [
        stored_run(data, settings.replace(seed=seed), Path(f"{stem}-{seed}"), validation=0, test=0)
        for seed in range(seeds)
    ]


def save_figure(figure: Any, path: Path, dpi: int = 100) -> None:
    """Write a PNG file. It replaces an earlier one only if qgt wrote that."""
    with writing_output(path, overwrite=True) as file:
        figure.savefig(file, format="png", dpi=dpi)


def percent(shares: Sequence[float]) -> str:
    """The mean in percent, with the standard deviation if there are several."""
    spread = f" ± {100 * np.std(shares, ddof=1):.1f}" if len(shares) > 1 else ""
    return f"{100 * np.mean(shares):.1f}{spread}"


def accuracy_cell(records: Sequence[Record]) -> str:
    """Training accuracy over the seeds, and the median CPU seconds of a run."""
    seconds = np.median([record["cpu_seconds"] for record in records])
    return f"{percent([1 - record['train']['error'] for record in records])} ({seconds:.1f} s)"


def markdown(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
