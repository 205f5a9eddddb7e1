"""Pairing each model with the best classical one, and saying what that shows."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from qgt_compare.results import LEVEL, Comparison, Row
from qgt_compare.running.entrants import Entrant, controls_for
from qgt_compare.scores import METRICS, Scorer, bootstrap_interval, paired_interval
from qgt_core import Array, split_options
from qgt_data.learning import Predictions

Interval = Callable[[Row, Row, float], tuple[float, float]]


def interval_rule(
    scorer: Scorer, metric: str, found: Mapping[str, Sequence[Predictions]]
) -> Interval:
    """``interval(row, reference, level)``: over folds, or over test rows where all share them."""
    splits = scorer.splits
    one_split = all(np.array_equal(split.test, splits[0].test) for split in splits)
    share = float(np.mean([len(s.test) / (len(s.train) + len(s.validation)) for s in splits]))

    @functools.cache
    def resampled(model: str) -> Array:
        return scorer.resampled(metric, found[model])

    def interval(row: Row, reference: Row, level: float) -> tuple[float, float]:
        differences = np.subtract(row.scores, reference.scores)
        if one_split:
            samples = resampled(row.model) - resampled(reference.model)
            return bootstrap_interval(differences, samples, level)
        return paired_interval(differences, share, level)

    return interval


def _withheld(result: Comparison, winners: Sequence[Entrant]) -> str:
    """Why these quantum models are not declared winners, or ""."""
    needed = {name for winner in winners for name in controls_for(winner, result.dataset)}
    ran = {split_options(row.model)[0] for row in result.rows if not row.quantum}
    result.missing_controls = sorted(needed - ran)
    if not needed:
        return "no strong control is installed for this kind of data"
    missing = ", ".join(result.missing_controls)
    return missing and f"these strong controls did not run: {missing}"


def judge(result: Comparison, entrants: Sequence[Entrant], interval: Interval) -> None:
    """Sort the rows, and fill in their differences and the verdict."""
    sign = METRICS[result.metric].sign
    result.rows.sort(key=lambda row: (-round(sign * row.mean, 12), row.quantum))
    best = next((row for row in result.rows if not row.quantum), None)
    quantum = [row for row in result.rows if row.quantum]
    if best is None:
        result.verdict = "No classical model ran, so there is nothing to measure against."
        return
    result.best_classical = best.model
    for row in result.rows:
        if row is not best:
            row.difference, row.interval = row.mean - best.mean, interval(row, best, LEVEL)
    if not quantum:
        result.verdict = f"No quantum model ran. The best classical model is {best.model}."
        return
    # Trying several quantum models must not raise the chance of a false win.
    strict = 1 - (1 - LEVEL) / len(quantum)
    gains = {row.model: sign * np.array(interval(row, best, strict)) for row in quantum}
    winners = [e for e in entrants if e.name in gains and gains[e.name].min() > 0]
    names, against = (
        " and ".join(e.name for e in winners),
        f"the best classical model, {best.model},",
    )
    if winners and (reason := _withheld(result, winners)):
        result.verdict = f"No verdict: {names} scored above {best.model}, but {reason}."
    elif winners:
        result.verdict = f"On this data, {names} beat {against} by more than the noise."
    elif all(gain.max() < 0 for gain in gains.values()):
        result.verdict = f"On this data, {against} beat every quantum model by more than the noise."
    else:
        result.verdict = (
            "On this data, there is no evidence that quantum features help: no quantum model "
            f"beat {against} by more than the noise."
        )
