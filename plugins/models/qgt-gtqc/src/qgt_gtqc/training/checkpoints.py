"""Checkpoints in the active cache, so that the same command resumes to the same result."""

import json
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qgt_core.cache import content_key, current_cache, source_hash
from qgt_gtqc.model import GraphModel
from qgt_gtqc.training import ranks
from qgt_gtqc.training.optimiser import Optimiser

SECONDS_BETWEEN = 5.0
_KIND = "checkpoints"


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


class Checkpoints:
    """Saves at the end of an epoch, every few seconds. Randomness is a function of the epoch."""

    def __init__(self, model: GraphModel, optimiser: Optimiser, *job: Any) -> None:
        """``job`` is whatever else decides the result, in a form that ``content_key`` takes."""
        self.model, self.optimiser, self.cache = model, optimiser, current_cache()
        self.saved_at = time.monotonic()
        self.key = ""
        if self.cache.folder is not None:
            first = {name: value.cpu().numpy() for name, value in model.state_dict().items()}
            about = asdict(model.settings), asdict(model.description), source_hash(GraphModel)
            self.key = content_key(about, first, job, ranks.world_size())

    def restore(self) -> RunState:
        """Load the latest checkpoint into the model and optimiser, if there is one."""
        stored = ranks.gather(self.cache.get(_KIND, self.key) if ranks.rank() == 0 else None)[0]
        if stored is None:
            return RunState()
        history = json.loads(stored.pop("history").item())
        parts: dict[str, dict[str, Tensor]] = {"model": {}, "optimiser": {}, "best": {}}
        for key, array in stored.items():
            part, name = key.split(":")
            parts[part][name] = torch.from_numpy(array)
        self.model.load_state_dict(parts["model"])
        self.optimiser.restore(parts["optimiser"])
        return RunState(history, parts["best"])

    def offer(self, state: RunState) -> None:
        """Save, if the last checkpoint is old enough."""
        if ranks.rank() or time.monotonic() - self.saved_at < SECONDS_BETWEEN:
            return
        parts = {
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.tensors(),
            "best": state.best,
        }
        arrays = {f"{p}:{k}": v.cpu().numpy() for p, part in parts.items() for k, v in part.items()}
        self.cache.put(_KIND, self.key, arrays | {"history": np.array(json.dumps(state.history))})
        self.saved_at = time.monotonic()

    def discard(self) -> None:
        self.cache.discard(_KIND, self.key)
