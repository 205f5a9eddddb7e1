"""One model on one fold: the piece of work that is cached and spread."""

import os
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from qgt_compare.running.entrants import Entrant
from qgt_core import Array, CapabilityError, Graph, LabelledNodes, QgtError, QgtWarning
from qgt_core.cache import Arrays
from qgt_data import Split
from qgt_data.learning import PluginModel, Predictions, TargetForm, checked_predictions, offers


class Data(NamedTuple):
    """What all fits share. With ``per_node``, ``y`` has a row for each node of the one graph."""

    graphs: Sequence[Graph]
    y: Array
    task: str
    per_node: bool


class Fit(NamedTuple):
    """``examples`` are test graphs on which to record attention."""

    entrant: Entrant
    seed: int
    split: Split
    examples: tuple[int, ...]


def _fit_graphs(data: Data, fit: Fit) -> tuple[Predictions, Arrays]:
    train = np.union1d(fit.split.train, fit.split.validation)  # A model holds out its own.
    model = PluginModel(partial(fit.entrant.make, data.task, fit.seed), data.task)
    model.fit([data.graphs[k] for k in train], data.y[train])
    found = model.predictions([data.graphs[k] for k in fit.split.test])
    if len(model.parts) > 1 or not (attention := getattr(model.parts[0][0], "attention", None)):
        return found, {}
    drawn = {}
    with suppress(CapabilityError):
        drawn = {
            f"attention_{k}": np.asarray(attention(data.graphs[k]), float) for k in fit.examples
        }
    return found, drawn


def _fit_nodes(data: Data, fit: Fit) -> tuple[Predictions, Arrays]:
    graph, model = data.graphs[0], fit.entrant.make(data.task, fit.seed)
    train, validation = (LabelledNodes(nodes, data.y[nodes]) for nodes in fit.split[:2])
    model.fit_nodes(graph, train, validation)
    ranks = data.task == "classification" and offers(model, "node_probabilities")
    chances = model.node_probabilities(graph) if ranks else None
    form = TargetForm.of(data.task, train.y)
    found = checked_predictions(model.predict_nodes(graph), chances, graph.n, form)
    return found.take(fit.split.test), {}


def run_fit(data: Data, fit: Fit) -> Arrays:
    """Predictions, seconds, attention and warnings; or ``problem``, if the model cannot run."""
    start, cpu_start = time.perf_counter(), time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", QgtWarning)
        try:
            found, arrays = (_fit_nodes if data.per_node else _fit_graphs)(data, fit)
        except Exception as error:  # One model's fault must not cost the others' results.
            if os.environ.get("QGT_DEBUG") and not isinstance(error, QgtError):
                raise
            kind = "" if isinstance(error, QgtError) else f"It failed with {type(error).__name__}: "
            return {"problem": np.array(f"{kind}{error}")}
    notes = [str(w.message) for w in caught if issubclass(w.category, QgtWarning)]
    return {
        **{name: array for name, array in vars(found).items() if array is not None},
        **arrays,
        "seconds": np.array([time.perf_counter() - start, time.process_time() - cpu_start]),
        "notes": np.array(notes, dtype=str),
    }


def predictions_in(outcome: Arrays) -> Predictions:
    """The predictions in what :func:`run_fit` returned."""
    return Predictions(outcome["values"], outcome.get("probabilities"), outcome.get("classes"))
