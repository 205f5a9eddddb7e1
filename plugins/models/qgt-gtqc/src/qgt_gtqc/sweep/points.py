"""The points of a sweep: a run's scores under shots and noise, and their prices."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qgt_core import InputError, Progress, QgtWarning, StateEvolver, device_names, get_device
from qgt_core.runs.folders import opened_run
from qgt_data.learning import Ensemble, all_targets, predictions_of, read_for_prediction
from qgt_gtqc.model import GraphModel
from qgt_gtqc.sweep.emulation import Misreading, Recording

_METRICS = {"classification": ("accuracy", "roc_auc"), "regression": ("rmse", "mae")}


class Price(NamedTuple):
    """What a device charges for the graphs that it takes, and why it refuses any others."""

    usd: float | None
    tasks: int
    two_qubit_gates: int
    light_cones: bool
    problems: list[str]


class Trial:
    """A run, and the data to score it on: the test part of its own data, or all of any other."""

    def __init__(self, run: Path, data: str, reading: Mapping[str, Any]) -> None:
        with opened_run(run, "gtqc") as record:
            self.folders = [run / name for name in record.get("members", [""])]
        model = GraphModel.load(self.folders[0])
        if model.dynamics is None:
            raise InputError(f"{run} measures nothing on a device, so shots do not change it.")
        self.task, self.metrics = model.task, _METRICS[model.task]
        learned = {"task": model.task, "targets": model.target_names}
        dataset = read_for_prediction(record | learned, data, reading)
        self.part, rows = "all", np.flatnonzero(dataset.has_target)
        about, test = record.get("data"), record.get("split", {}).get("test")
        if test and isinstance(about, dict) and about.get("hash") == dataset.content_hash:
            self.part, rows = "test", np.array(test)
        if not len(rows) or dataset.task != model.task:
            raise InputError(f"{data} has no targets of the kind that {run} learned.")
        self.truth = all_targets(dataset)[rows]
        if model.classes is not None and not np.isin(self.truth, model.classes).any():
            raise InputError(f"{data} has none of the classes {model.classes.tolist()} of {run}.")
        self.rows = rows if model.per_node else np.arange(len(rows))
        self.graphs = dataset.graphs if model.per_node else [dataset.graphs[k] for k in rows]
        self.recording = Recording()
        self.exact = self.scores(self.recording, None, 0)

    def scores(self, backend: StateEvolver, shots: int | None, seed: int) -> dict[str, Any]:
        """The metrics from one set of measurements."""
        members = [
            GraphModel.load(folder, backend=backend, shots=shots, seed=seed * len(self.folders) + k)
            for k, folder in enumerate(self.folders)
        ]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This model needs about", QgtWarning)
            model = Ensemble(members, self.task) if members[1:] else members[0]
            found = predictions_of(model, self.graphs, self.task)
        scores = found.take(self.rows).score(self.task, self.truth)
        return {metric: scores[metric] for metric in self.metrics}

    def price(self, device: StateEvolver, shots: int) -> Price:
        """What one set of measurements costs."""
        estimates = self.recording.estimates(device, shots)
        prices = [estimate.total.usd for estimate in estimates]
        return Price(
            None if None in prices else round(sum(filter(None, prices)), 2),
            sum(estimate.total.tasks for estimate in estimates),
            max(estimate.total.two_qubit_gates or 0 for estimate in estimates),
            any(estimate.light_cones for estimate in estimates),
            [row["problem"] for e in estimates for row in e.graphs if "problem" in row],
        )

    def best_device(self, shots: int) -> str | None:
        """Of the known devices that refuse the fewest graphs, the cheapest."""
        prices = {name: self.price(get_device(name), shots) for name in device_names()}
        known = [(len(p.problems), p.usd, name) for name, p in prices.items() if p.usd is not None]
        return min(known)[2] if known else None


def measure_points(
    trial: Trial,
    shot_counts: Sequence[int],
    noises: Sequence[float],
    seeds: Sequence[int],
    device: StateEvolver | None,
    simulator: Callable[[float], StateEvolver] | None,
) -> list[dict[str, Any]]:
    """A row for each noise and number of shots, with the mean and spread over the seeds.

    ``simulator`` makes a backend with a given noise. By default bits are misread.
    """
    points = []
    sees_all = device is None or device.capabilities.all_correlators
    with Progress("sweep", len(shot_counts) * len(noises)) as progress:
        for shots in shot_counts:
            price = trial.price(device, shots) if device else Price(None, 0, 0, False, [])
            for noise in noises:
                backend = (
                    simulator(noise) if simulator else Misreading(noise, all_correlators=sees_all)
                )
                if price.light_cones and (simulator is None or backend.light_cones == "auto"):
                    backend.light_cones = "always"  # Measure in the way that is priced.
                scores = [trial.scores(backend, shots, seed) for seed in seeds]
                point: dict[str, Any] = {"shots": shots, "noise": noise}
                for metric in trial.metrics:
                    values = [own[metric] for own in scores if own[metric] is not None]
                    point[metric] = np.mean(values) if values else None
                    point[f"{metric}_sd"] = np.std(values, ddof=1) if values[1:] else None
                point |= {"usd": None if price.problems else price.usd, "tasks": price.tasks}
                point["two_qubit_gates"] = price.two_qubit_gates
                points.append(point | {"problem": next(iter(price.problems), None)})
                progress.advance()
    return points
