"""One model on one fold: the piece of work that is cached and spread."""

import os
import time
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qgt_core import Array, Graph, Model, PluginError, QgtError, QgtWarning, registry
from qgt_core.cache import Arrays


class Fit(NamedTuple):
    """``examples`` are test graphs on which to record attention."""

    model: str
    seed: int
    train: Array
    test: Array
    examples: tuple[int, ...]


def _checked(guess: Array, y: Array, count: int, task: str) -> Array:
    if guess.size != count * y[0].size:
        raise PluginError(f"It predicted shape {guess.shape} for {count} graphs.")
    guess = guess.reshape(count, *y.shape[1:])
    if task == "regression":
        if not np.isfinite(guess := guess.astype(float)).all():
            raise PluginError("It predicted values that are not finite.")
        return guess
    if not set(guess.tolist()) <= set(y.tolist()):
        raise PluginError("It predicted labels that are not among those it was given.")
    return guess.astype(y.dtype)


def _fit(graphs: Sequence[Graph], y: Array, task: str, fit: Fit) -> Arrays:
    model: Model = registry.load("model", fit.model)(task=task, seed=fit.seed)
    start = time.perf_counter()
    model.fit([graphs[k] for k in fit.train], y[fit.train])
    guess = np.asarray(model.predict([graphs[k] for k in fit.test]))
    arrays = {
        "seconds": np.array(time.perf_counter() - start),
        "predictions": _checked(guess, y[fit.train], len(fit.test), task),
    }
    if attention := getattr(model, "attention", None):
        arrays |= {f"attention_{k}": np.asarray(attention(graphs[k]), float) for k in fit.examples}
    return arrays


def run_fit(graphs: Sequence[Graph], y: Array, task: str, fit: Fit) -> Arrays:
    """Predictions, seconds, attention and warnings; or ``problem``, if the model cannot run."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", QgtWarning)
        try:
            arrays = _fit(graphs, y, task, fit)
        except Exception as error:  # One model's fault must not cost the others' results.
            if os.environ.get("QGT_DEBUG") and not isinstance(error, QgtError):
                raise
            kind = "" if isinstance(error, QgtError) else f"It failed with {type(error).__name__}: "
            return {"problem": np.array(f"{kind}{error}")}
    notes = [str(w.message) for w in caught if issubclass(w.category, QgtWarning)]
    return arrays | {"notes": np.array(notes, dtype=str)}
