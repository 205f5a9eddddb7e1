"""Stage two: with the encoder frozen, minimise the mean energy over the linear head."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from qgt_core import Array, Progress
from qgt_core.runs.checkpoints import Checkpoint
from qgt_mqt.chemistry.hamiltonians import (
    SectorHamiltonian,
    apply_each,
    dots,
    energies_and_residuals,
)
from qgt_mqt.network.encoder import with_constant

_CUT = 1e-9  # Combinations of features that vary less than this are left out.
_ROUND = 10
_TOLERANCE = 1e-8  # Hartree of mean energy, gained in one round.


def _best_step(states: Array, residuals: Array, moves: Array, shifted: Array) -> float:
    """The step that minimises the summed energy of ``states + step * moves``.

    ``residuals`` and ``shifted`` are (H - E) times the states and the moves. Each energy is a
    ratio of quadratics in the step, so trying steps costs no further product with H.
    """
    slope, curve = dots(moves, residuals), dots(moves, shifted)
    norm, cross, length = dots(states, states), dots(states, moves), dots(moves, moves)
    guess = -(slope / norm).sum() / np.abs(curve / norm).sum()
    for spread in (16.0, 1.2, 1.01):
        steps = guess * spread ** np.linspace(-1, 1, 33)[:, None]
        gains = steps * (2 * slope + steps * curve) / (norm + steps * (2 * cross + steps * length))
        guess = steps[gains.sum(axis=1).argmin(), 0]
    return float(guess)


def fit_head(
    features: Array,
    states: Array,
    hamiltonians: Sequence[SectorHamiltonian],
    steps: int,
    checkpoint: Checkpoint,
    report: Callable[[int, float], None],
) -> tuple[Array, Array]:
    """Preconditioned conjugate gradients, from the head that comes closest to ``states``.

    ``report`` gets each round's number and mean energy. Returns the whitening and the head.
    The states are ``with_constant(features) @ whitening @ head``.
    """
    inputs = with_constant(features)
    scales = np.maximum(np.linalg.norm(inputs, axis=0), 1e-300)
    basis, sizes, turn = np.linalg.svd(inputs / scales, full_matrices=False)
    kept = sizes > _CUT * sizes[0]
    basis, whitening = basis[:, kept], (turn[kept] / scales).T / sizes[kept]

    head = basis.T @ (states / np.linalg.norm(states, axis=1, keepdims=True))
    saved = checkpoint.load() or _search_from(head)
    with Progress("head", steps) as progress:
        progress.advance(int(saved["done"]))
        while progress.done < steps:
            count, before = min(_ROUND, steps - progress.done), saved["energy"]
            saved = _round(saved, basis, hamiltonians, count)
            progress.advance(count, f"{saved['energy']:.8f} Ha")
            report(math.ceil(progress.done / _ROUND), float(saved["energy"]))
            if before - saved["energy"] < _TOLERANCE:
                break
            checkpoint.save(saved.copy)
    return whitening, saved["head"]


def _search_from(head: Array) -> dict[str, Array]:
    return {
        "head": head,
        "direction": np.zeros_like(head),
        "gradient": np.zeros_like(head),
        "slope": np.array(np.inf),
        "energy": np.array(np.inf),
        "done": np.array(0),
    }


def _round(
    saved: dict[str, Array], basis: Array, hamiltonians: Sequence[SectorHamiltonian], count: int
) -> dict[str, Array]:
    """``count`` steps from a saved state of the search, and the state after them."""
    head, direction, previous, slope = (
        saved[k] for k in ("head", "direction", "gradient", "slope")
    )
    states = basis @ head
    products = apply_each(hamiltonians, states)
    stiffness = np.array([hamiltonian.stiffness for hamiltonian in hamiltonians])
    for _ in range(count):
        energies, residuals = energies_and_residuals(states, products)
        norms = dots(states, states)[:, None]
        gradient = basis.T @ (residuals / norms)
        downhill = -basis.T @ (basis @ gradient * norms / stiffness)
        if -np.vdot(downhill, gradient) < 1e-20:
            break
        memory = max(0.0, np.vdot(downhill, previous - gradient) / slope)
        direction, previous = downhill + memory * direction, gradient
        slope = np.asarray(-np.vdot(downhill, gradient))
        moves = basis @ direction
        moved = apply_each(hamiltonians, moves)
        step = _best_step(states, residuals, moves, moved - energies[:, None] * moves)
        head, states, products = (
            head + step * direction,
            states + step * moves,
            products + step * moved,
        )
    return {
        "head": head,
        "direction": direction,
        "gradient": previous,
        "slope": slope,
        "energy": np.asarray(energies_and_residuals(states, products)[0].mean()),
        "done": saved["done"] + count,
    }
