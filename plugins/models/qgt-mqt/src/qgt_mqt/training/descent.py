"""Stage one: AdamW on the whole network, for one molecule or several in turn."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Progress
from qgt_core.runs.checkpoints import Checkpoint
from qgt_mqt.chemistry.hamiltonians import (
    SectorHamiltonian,
    apply_each,
    dots,
    energies_and_residuals,
)
from qgt_mqt.chemistry.molecule import Molecule
from qgt_mqt.network.encoder import with_constant
from qgt_mqt.network.transformer import Transformer
from qgt_mqt.settings import Settings

_BATCH = 8
EPOCH_STEPS = 25
_RATE = 0.01
_PAPER_FEATURES = 16
_WARM_UP = 0.03
_REFERENCE_WEIGHT = 4.0


class Task:
    """One molecule's training geometries and Hamiltonians, with the head that gives its states."""

    def __init__(
        self,
        numbers: Sequence[int],
        inputs: Array,
        hamiltonians: Sequence[SectorHamiltonian],
        settings: Settings,
    ) -> None:
        self.numbers, self.inputs, self.hamiltonians = numbers, inputs, hamiltonians
        sector, features = hamiltonians[0].sector, settings.feature_count
        rng = np.random.default_rng([settings.seed, 3])
        self.head = rng.normal(0, 0.06 / math.sqrt(features), (features + 1, sector.size))
        self.head[-1] = 0
        self.scales = (0.3 + np.mean([h.excitations for h in hamiltonians], axis=0)) ** -0.5
        self.start = _REFERENCE_WEIGHT * (np.arange(sector.size) == sector.reference)

    @staticmethod
    def memory(molecule: Molecule, settings: Settings) -> int:
        """About the bytes that a batch's backward pass and the head's optimiser hold."""
        tokens = _BATCH * sum(molecule.numbers) * len(molecule.numbers)
        simulated = 160 * settings.layers << settings.width if settings.preset == "default" else 0
        return tokens * simulated + 64 * settings.feature_count * molecule.determinants

    def states(self, features: Array) -> Array:
        """Unnormalised states."""
        return self.start + self.scales * (with_constant(features) @ self.head)

    def gradients(
        self, network: Transformer, rng: np.random.Generator
    ) -> tuple[float, Array, Array]:
        """One stratified batch's mean energy, and its gradients by the network and by the head."""
        import torch

        size = min(_BATCH, len(self.inputs))
        batch = ((np.arange(size) + rng.uniform(size=size)) * len(self.inputs) / size).astype(int)
        weights: dict[str, Any] = {
            name: torch.tensor(array, dtype=torch.float32, requires_grad=True)
            for name, array in network.weights.items()
        }
        inputs = torch.tensor(self.inputs[batch], dtype=torch.float32)
        tracked = Transformer(network.settings, weights)(inputs, self.numbers)
        features = tracked.detach().numpy()
        states = self.states(features)
        products = apply_each([self.hamiltonians[k] for k in batch], states)
        energies, residuals = energies_and_residuals(states, products)
        by_output = self.scales * 2 * residuals / (size * dots(states, states)[:, None])
        # A product, since torch takes half a second to import its check of explicit cotangents.
        change = (tracked * torch.from_numpy(by_output @ self.head[:-1].T)).sum()
        slopes = torch.autograd.grad(change, list(weights.values()), materialize_grads=True)
        by_network = np.concatenate([slope.numpy().ravel() for slope in slopes])
        return float(energies.mean()), by_network, with_constant(features).T @ by_output


def _as_one_vector(network: Transformer, tasks: Sequence[Task]) -> tuple[Array, Array]:
    """Make all weights views of one vector. Returns it, and where each head starts and ends."""
    arrays = [*network.weights.values(), *(task.head for task in tasks)]
    vector, ends = np.concatenate([a.ravel() for a in arrays]), np.cumsum([a.size for a in arrays])
    views = iter(p.reshape(a.shape) for p, a in zip(np.split(vector, ends), arrays, strict=False))
    network.weights = {name: next(views) for name in network.weights}
    for task in tasks:
        task.head = next(views)
    return vector, ends[-len(tasks) - 1 :]


def descend(
    network: Transformer,
    tasks: Sequence[Task],
    checkpoint: Checkpoint,
    report: Callable[[int, float], None],
) -> None:
    """Train in place. ``report`` gets each epoch's number and the mean energy of its batches."""
    import torch

    settings, threads = network.settings, torch.get_num_threads()
    steps, epoch = settings.steps * len(tasks), EPOCH_STEPS * len(tasks)
    weights, heads = _as_one_vector(network, tasks)
    saved = checkpoint.load() or {"weights": weights, "moments": np.zeros((2, len(weights)))}
    weights[:], moments, energies = saved["weights"], saved["moments"], [*saved.get("energies", ())]

    def state() -> dict[str, Array]:
        return {"weights": weights, "moments": moments, "energies": np.array(energies)}

    # Faster steps on wider layers would squeeze the features into fewer dimensions.
    top_rate = _RATE * min(1, _PAPER_FEATURES / settings.feature_count)
    decay = np.array([[0.9], [0.99]])
    torch.set_num_threads(1)
    try:
        with Progress("network", steps) as progress:
            progress.advance(len(energies))
            for step in range(len(energies), steps):
                turn, rng = step % len(tasks), np.random.default_rng([settings.seed, 1, step])
                energy, by_network, by_head = tasks[turn].gradients(network, rng)
                gradient = np.zeros_like(weights)
                gradient[: heads[0]] = by_network
                gradient[heads[turn] : heads[turn + 1]] = by_head.ravel()
                gradient /= max(1.0, float(np.linalg.norm(gradient)))

                moments += (1 - decay) * ([gradient, gradient**2] - moments)
                mean, square = moments / (1 - decay ** (step + 1))
                rate = top_rate * min(1, (step + 1) / (_WARM_UP * steps))
                rate *= (1 + math.cos(math.pi * step / steps)) / 2
                weights -= rate * (mean / (np.sqrt(square) + 1e-8) + 0.001 * weights)

                energies.append(energy)
                checkpoint.save(state, now=step + 1 == steps)
                progress.advance()
                if (step + 1) % epoch == 0 or step + 1 == steps:
                    report(step // epoch + 1, float(np.mean(energies[step - step % epoch :])))
    finally:
        torch.set_num_threads(threads)
