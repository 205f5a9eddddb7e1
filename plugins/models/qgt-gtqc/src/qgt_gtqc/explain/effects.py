"""How a prediction f changes when parts of the graph are deleted.

    effect of a part P:       f(G) - f(G without P)
    interaction of i and j:   effect of i + effect of j - effect of both

An interaction is 0 if two atoms act apart. It has the sign of their effects if they act only
together, and the other sign if either can stand in for the other. f is the predicted value, or the
log-odds of a class, in which effects do not vanish when a model is sure.
"""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array, Graph, InputError, QgtWarning, TooLargeError
from qgt_data.learning import Predictions, positive_class, predictions_of
from qgt_gtqc.explain.deletion import Subject

MAX_NODES = 1000
PAIRED_ATOMS = 8
_PAIRS_AT_ONCE = 2**19
_LEAST_CHANCE = 1e-15


class Effect(NamedTuple):
    """A part's name, its nodes, and its effect; for a pair, their interaction."""

    name: str
    nodes: list[int]
    effect: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a model predicts what it does for one graph. Each list has its largest effect first.

    Attributes:
        of: The target or class that is explained.
        prediction: Its value, or its probability.
        in_log_odds: Whether effects are log-odds, and not in the target's unit.
        pairs: Among the eight atoms with the largest effects.
    """

    subject: Subject
    of: str
    prediction: float
    in_log_odds: bool
    atoms: list[Effect]
    groups: list[Effect]
    pairs: list[Effect]

    def __repr__(self) -> str:
        leading = ", ".join(f"{atom.name} {atom.effect:+.2g}" for atom in self.atoms[:3])
        return f"<Explanation of {self.of} = {self.prediction:.3g}: {leading}>"

    def as_json(self) -> dict[str, Any]:
        lists = {k: [e._asdict() for e in getattr(self, k)] for k in ("atoms", "groups", "pairs")}
        about = {name: getattr(self, name) for name in ("of", "prediction", "in_log_odds")}
        return {"smiles": self.subject.graph.smiles} | about | lists


def _column(found: Predictions, targets: Sequence[str], of: object) -> tuple[int, str]:
    """Which of the predicted numbers to explain, and what to call it."""
    if found.classes is None:
        count = found.values.reshape(len(found.values), -1).shape[1]
        names = list(targets) or [f"y{k}" if count > 1 else "y" for k in range(count)]
        usual = names[0] if count == 1 else None
    else:
        names = [str(label) for label in found.classes.tolist()]
        usual = positive_class(found.classes) if len(names) == 2 else found.values[0]
        of = None if str(of) not in names and of in targets else of
    if (chosen := usual if of is None else of) is None or str(chosen) not in names:
        raise InputError(f"Say what to explain with --of. The choices: {', '.join(names)}.")
    title = str(chosen) if found.classes is None else f"{(*targets, 'class')[0]} = {chosen}"
    return names.index(str(chosen)), title


def _scale(found: Predictions, column: int) -> Array:
    """f for each graph."""
    if (chances := found.probabilities) is None:
        return found.values.reshape(len(found.values), -1)[:, column].astype(float)
    others = 1 - chances[:, column]
    if found.classes is not None:
        others = np.delete(chances, column, axis=1).sum(axis=1)
    return np.log((chances[:, column] + _LEAST_CHANCE) / (others + _LEAST_CHANCE))


def _ranked(effects: list[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda each: -abs(each.effect))


def explain_prediction(model: Any, graph: Graph, of: object = None) -> Explanation:
    """Explain what a trained model, or a fitted estimator, predicts for a graph.

    ``of`` is a target's name or a class. By default it is the only target, the positive one of two
    classes, or the predicted one of more.
    """
    model = getattr(model, "model_", model)
    if getattr(model, "per_node", False):
        raise InputError("Only predictions for whole graphs are explained, and this is for nodes.")
    if graph.n > MAX_NODES:
        raise TooLargeError(f"At most {MAX_NODES:,} nodes are explained, so not {graph}.")
    whole, subject = predictions_of(model, [graph], model.task), Subject(graph)
    column, title = _column(whole, model.target_names, of)
    (before,), at_once = _scale(whole, column), max(1, _PAIRS_AT_ONCE // graph.n**2)

    def effects(parts: Sequence[tuple[str, list[int]]]) -> list[Effect]:
        """A part that is the whole graph leaves nothing to compare with, and is left out."""
        found = []
        for start in range(0, len(parts), at_once):
            rests = [(part, subject.without(part[1])) for part in parts[start : start + at_once]]
            if left := [(part, rest) for part, rest in rests if rest is not None]:
                with warnings.catch_warnings():  # A fragment may have atoms of an unseen kind.
                    warnings.simplefilter("ignore", QgtWarning)
                    after = predictions_of(model, [rest for _, rest in left], model.task)
                changes = (before - _scale(after, column)).tolist()
                found += [Effect(*p, change) for (p, _), change in zip(left, changes, strict=True)]
        return found

    atoms = _ranked(effects([(subject.name(k), [k]) for k in range(graph.n)]))
    alone = {atom.nodes[0]: atom.effect for atom in atoms[:PAIRED_ATOMS]}
    couples = [list(pair) for pair in itertools.combinations(sorted(alone), 2)]
    pairs = [
        both._replace(effect=sum(alone[k] for k in both.nodes) - both.effect)
        for both in effects([(" and ".join(map(subject.name, pair)), pair) for pair in couples])
    ]
    chances = whole.probabilities
    prediction = float(before if chances is None else chances[0, column])
    groups = _ranked(effects(subject.groups()))
    return Explanation(
        subject, title, prediction, chances is not None, atoms, groups, _ranked(pairs)
    )
