"""Which networks to try on a graph, with which settings, from its training and validation data."""

from typing import Any, NamedTuple

import numpy as np
import torch

from qgt_core import Array, InputError
from qgt_gtqc.nodes.inputs import MOST_PLAIN_COLUMNS, Inputs
from qgt_gtqc.nodes.sparse import SparseMatrix
from qgt_gtqc.settings import ResolvedSettings, Settings, option_name

STATES = 2
_FEWEST_LAYERS, _MOST_LAYERS = 4, 12
_SOURCES = 16
_FEWEST_EDGES_TO_JUDGE = 50
_LEAST_HOMOPHILY = 0.25
_LABELS_FOR_WIDTH = 2000
_ITERATED = {
    "epochs": 240,
    "learning_rate": 0.03,
    "weight_decay": 0.3,
    "dropout": 0.3,
    "input_noise": 0.15,
}
_DIFFUSION = {
    "width": 64,
    "layers": 10,
    "epochs": 400,
    "learning_rate": 0.02,
    "weight_decay": 1e-3,
    "dropout": 0.5,
    "input_noise": 0.0,
}


class Recipe(NamedTuple):
    """``network`` is "iterated", "diffusion" or "paper"."""

    network: str
    settings: ResolvedSettings


def mixing_kind(settings: Settings) -> str:
    """What a preset's network mixes nodes with, on a large graph. Refuses what has no use there."""
    unused = [name for name in ("batch_size", "pair_noise") if getattr(settings, name)]
    unused += [name for name in ("descriptors", "mixed_precision") if getattr(settings, name)]
    if unused:
        raise InputError(f"A large graph has no use for {option_name(unused[0])}. Leave it out.")
    if settings.train_angles not in (None, "frozen") and not settings.recipe.as_published:
        raise InputError("On a large graph, only --preset paper trains its angles.")
    return "sage" if settings.recipe.body == "neighbours" else settings.recipe.body


def resolved(settings: Settings, task: str, **defaults: Any) -> ResolvedSettings:
    """The settings with these defaults. Quantum ones read correlators, which have light cones."""
    if settings.quantum and not settings.recipe.as_published:
        defaults |= {"heads": STATES, "train_angles": "frozen"}
    left_open = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return settings.replace(**left_open).resolved(task, 1)


def homophily(inputs: Inputs, nodes: Array, goals: Array) -> float | None:
    """The correlation of the goals across edges that join two of ``nodes``; None if those are few.

    For classes this is the adjusted homophily of Platonov et al. (2023).
    """
    place = np.full(inputs.edges.shape[0], -1)
    place[nodes] = np.arange(len(nodes))
    first, second = (place[end.cpu().numpy()] for end in (inputs.edges.rows, inputs.edges.columns))
    both = np.flatnonzero((first >= 0) & (second >= 0))
    if len(both) < 2 * _FEWEST_EDGES_TO_JUDGE:
        return None
    both = both[:: 1 + len(both) // 100_000]
    own, other = (goals[end[both]] - goals[first[both]].mean(axis=0) for end in (first, second))
    return float((own * other).sum() / max((own * own).sum(), 1e-30))


def spread_steps(inputs: Inputs) -> int:
    """The steps in which a search from a typical node finds 90% of what it finds in the most."""
    edges, n = inputs.edges, inputs.edges.shape[0]
    reached = inputs.numbers.new_zeros(n, _SOURCES)
    reached[np.linspace(0, n - 1, _SOURCES).astype(int), range(_SOURCES)] = 1
    step, counts = SparseMatrix(edges, torch.ones_like(inputs.strengths)), []
    for _ in range(_MOST_LAYERS):
        reached = (reached + step @ reached).clamp(max=1)
        counts.append(float(reached.sum()))
    return max(_FEWEST_LAYERS, 1 + int(np.searchsorted(counts, 0.9 * counts[-1])))


def recipes(
    settings: Settings, task: str, kind: str, inputs: Inputs, alike: float | None, labels: int
) -> list[Recipe]:
    """The iterated network, and before it diffusion, unless neighbours are known to differ."""
    if kind == "paper":
        return [Recipe("paper", resolved(settings, task))]
    wide = inputs.numbers.shape[1] + inputs.words.pattern.shape[1] > 2 * MOST_PLAIN_COLUMNS
    shape = {
        "width": 96 if wide and labels >= _LABELS_FOR_WIDTH else 48,
        "layers": 2 if kind == "none" else spread_steps(inputs),
    }
    found = [Recipe("iterated", resolved(settings, task, **_ITERATED, **shape))]
    if kind not in ("gat", "gps") and (alike is None or alike >= _LEAST_HOMOPHILY):
        found.insert(0, Recipe("diffusion", resolved(settings, task, **_DIFFUSION)))
    return found
