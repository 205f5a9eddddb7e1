"""Stage one: AdamW on the whole network, for one molecule or several in turn."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from qgt_core import Array, Progress
from qgt_mqt.checkpoints import Checkpoint
from qgt_mqt.energy import SectorHamiltonians, dots, energies_and_residuals
from qgt_mqt.molecule import Molecule
from qgt_mqt.network import Transformer
from qgt_mqt.settings import Settings

_BATCH = 8
EPOCH_STEPS = 25
_RATE = 0.01
_PAPER_FEATURES = 16
_WARM_UP = 0.03
_REFERENCE_WEIGHT = 4.0


class Task(nn.Module):
    """One molecule's training geometries and Hamiltonians, with the head that gives its states."""

    def __init__(
        self, numbers: Sequence[int], inputs: Array, hamiltonians: SectorHamiltonians, features: int
    ) -> None:
        super().__init__()
        self.numbers, self.inputs, self.hamiltonians = numbers, inputs, hamiltonians
        sector, diagonals = hamiltonians.sector, hamiltonians.diagonals
        self.weight = nn.Parameter(0.06 * torch.randn(features, sector.size) / math.sqrt(features))
        self.bias = nn.Parameter(torch.zeros(sector.size))
        excitation = (diagonals - diagonals.min(axis=1, keepdims=True)).mean(axis=0)
        self.scales = torch.from_numpy((0.3 + excitation) ** -0.5)
        self.start = torch.zeros_like(self.scales)
        self.start[sector.reference] = _REFERENCE_WEIGHT

    @staticmethod
    def memory(molecule: Molecule, settings: Settings) -> int:
        """About the bytes that a batch's backward pass and the head's optimiser hold."""
        tokens = _BATCH * sum(molecule.numbers) * len(molecule.numbers)
        simulated = 160 * settings.layers << settings.width if settings.preset == "default" else 0
        return tokens * simulated + 64 * settings.feature_count * molecule.determinants

    def forward(self, features: Tensor) -> Tensor:
        """Unnormalised states, in double precision."""
        return self.start + self.scales * (features.float() @ self.weight + self.bias)

    def backpropagate(self, network: Transformer, rng: np.random.Generator) -> float:
        """Add the gradient of the mean energy of one stratified batch. Returns that energy."""
        size = min(_BATCH, len(self.inputs))
        batch = ((np.arange(size) + rng.uniform(size=size)) * len(self.inputs) / size).astype(int)
        states = self(network(torch.from_numpy(self.inputs[batch]).float(), self.numbers))
        values = states.detach().numpy()
        energies, residuals = energies_and_residuals(values, self.hamiltonians.apply(values, batch))
        states.backward(torch.from_numpy(2 * residuals / (size * dots(values, values)[:, None])))
        return float(energies.mean())


def descend(
    network: Transformer,
    tasks: Sequence[Task],
    settings: Settings,
    checkpoint: Checkpoint,
    report: Callable[[int, float], None],
) -> None:
    """Train in place. ``report`` gets each epoch's number and the mean energy of its batches."""
    steps = settings.steps * len(tasks)
    weights = [p for p in nn.ModuleList([network, *tasks]).parameters() if p.requires_grad]
    # AdamW as a function: its state is then plain tensors, and torch's compiler is not imported.
    means, squares = ([torch.zeros_like(p) for p in weights] for _ in range(2))
    counts = [torch.zeros(()) for _ in weights]
    energies = torch.zeros(steps, dtype=torch.float64)
    done = torch.zeros((), dtype=torch.int64)
    tensors = [t.detach() for t in (*weights, *means, *squares, *counts, energies, done)]
    for name, array in (checkpoint.load() or {}).items():
        tensors[int(name)].copy_(torch.from_numpy(array))

    def state() -> dict[str, Array]:
        return {str(k): tensor.numpy() for k, tensor in enumerate(tensors)}

    # Faster steps on wider layers would squeeze the features into fewer dimensions.
    rate = _RATE * min(1, _PAPER_FEATURES / settings.feature_count)
    epoch = EPOCH_STEPS * len(tasks)
    with Progress("network", steps) as progress:
        progress.advance(int(done))
        for step in range(int(done), steps):
            for weight in weights:
                weight.grad = None
            rng = np.random.default_rng([settings.seed, 1, step])
            energies[step] = tasks[step % len(tasks)].backpropagate(network, rng)
            nn.utils.clip_grad_norm_(weights, 1.0)
            used = [k for k, weight in enumerate(weights) if weight.grad is not None]
            ramp = min(1, (step + 1) / (_WARM_UP * steps))
            with torch.no_grad():
                adamw(
                    [weights[k] for k in used],
                    [weight.grad for weight in weights if weight.grad is not None],
                    [means[k] for k in used],
                    [squares[k] for k in used],
                    [],
                    [counts[k] for k in used],
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.99,
                    lr=rate * ramp * (1 + math.cos(math.pi * step / steps)) / 2,
                    weight_decay=0.001,
                    eps=1e-8,
                    maximize=False,
                )
            done += 1
            checkpoint.save(state, now=step + 1 == steps)
            progress.advance()
            if (step + 1) % epoch == 0 or step + 1 == steps:
                report(step // epoch + 1, float(energies[step - step % epoch : step + 1].mean()))
