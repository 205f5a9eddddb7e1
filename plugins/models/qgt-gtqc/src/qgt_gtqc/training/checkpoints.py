"""The state of a run between epochs, so that the same command resumes to the same result."""

import json
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from qgt_core.cache import Arrays
from qgt_gtqc.training.optimiser import Optimiser


@dataclass
class RunState:
    """Each finished epoch's metrics, and the weights of the best."""

    history: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best_epoch(self) -> int:
        """The last epoch, from 1, whose validation loss is within a standard error of the lowest.

        On a few graphs the very lowest is mostly luck, and later epochs have settled further.
        """
        losses = np.array([metrics.get("validation_loss", 0.0) for metrics in self.history])
        margin = self.history[losses.argmin()].get("validation_loss_error", 0.0)
        return 1 + int(np.flatnonzero(losses <= losses.min() + margin)[-1])


def packed(state: RunState, model: nn.Module, optimiser: Optimiser) -> Arrays:
    """All that the next epoch needs. Randomness is a function of the epoch, so it is not here."""
    parts = {"model": model.state_dict(), "optimiser": optimiser.tensors(), "best": state.best}
    arrays = {f"{p}:{k}": v.cpu().numpy() for p, part in parts.items() for k, v in part.items()}
    return arrays | {"history": np.array(json.dumps(state.history))}


def restored(arrays: Arrays | None, model: nn.Module, optimiser: Optimiser) -> RunState:
    """Undo :func:`packed`, into the model and the optimiser."""
    if arrays is None:
        return RunState()
    history = json.loads(arrays.pop("history").item())
    parts: dict[str, dict[str, Tensor]] = {"model": {}, "optimiser": {}, "best": {}}
    for key, array in arrays.items():
        part, name = key.split(":")
        parts[part][name] = torch.from_numpy(array)
    model.load_state_dict(parts["model"])
    optimiser.restore(parts["optimiser"])
    return RunState(history, parts["best"])
