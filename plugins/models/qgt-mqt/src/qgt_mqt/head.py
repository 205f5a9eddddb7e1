"""Stage two: with the encoder frozen, minimise the mean energy over the linear head."""

import math
from collections.abc import Callable

import numpy as np

from qgt_core import Array, Progress
from qgt_mqt.checkpoints import Checkpoint
from qgt_mqt.energy import SectorHamiltonians, dots, energies_and_residuals

_CUT = 1e-9  # Combinations of features that vary less than this are left out.
_SHIFT = 0.1  # Hartree; keeps the preconditioner positive.
_ROUND = 10
_RELAXATION_STEPS = 30
_TOLERANCE = 1e-8  # Hartree of mean energy, gained in one round.


def with_constant(features: Array) -> Array:
    """The features and a column of ones."""
    return np.column_stack([features, np.ones(len(features))])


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
    hamiltonians: SectorHamiltonians,
    steps: int,
    checkpoint: Checkpoint,
    report: Callable[[int, float], None],
) -> tuple[Array, Array, bool]:
    """Preconditioned conjugate gradients, from the head that comes closest to ``states``.

    ``report`` gets each round's number and mean energy. Returns the whitening, the head, and
    whether the energy settled. The states are ``with_constant(features) @ whitening @ head``.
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
                return whitening, saved["head"], True
            checkpoint.save(saved.copy)
    return whitening, saved["head"], False


def shortfalls(states: Array, hamiltonians: SectorHamiltonians, rng: np.random.Generator) -> Array:
    """How far each unit state's energy falls when it is relaxed on its own for a few steps.

    This is a lower bound on its error. The variance misses a mixture of two close levels and an
    excited state of another symmetry; the noise lets this search leave both.
    """
    before = energies_and_residuals(states, hamiltonians.apply(states))[0]
    noise = rng.standard_normal(states.shape) / _stiffness(hamiltonians) ** 2
    start = _search_from(states + 0.1 * noise / np.linalg.norm(noise, axis=1, keepdims=True))
    relaxed = _round(start, np.eye(len(states)), hamiltonians, _RELAXATION_STEPS)["head"]
    return (before - energies_and_residuals(relaxed, hamiltonians.apply(relaxed))[0]).clip(0)


def _search_from(head: Array) -> dict[str, Array]:
    return {
        "head": head,
        "direction": np.zeros_like(head),
        "gradient": np.zeros_like(head),
        "slope": np.array(np.inf),
        "energy": np.array(np.inf),
        "done": np.array(0),
    }


def _stiffness(hamiltonians: SectorHamiltonians) -> Array:
    diagonals = hamiltonians.diagonals
    return diagonals - diagonals.min(axis=1, keepdims=True) + _SHIFT


def _round(
    saved: dict[str, Array], basis: Array, hamiltonians: SectorHamiltonians, count: int
) -> dict[str, Array]:
    """``count`` steps from a saved state of the search, and the state after them."""
    head, direction, previous, slope = (
        saved[k] for k in ("head", "direction", "gradient", "slope")
    )
    states = basis @ head
    products, stiffness = hamiltonians.apply(states), _stiffness(hamiltonians)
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
        moved = hamiltonians.apply(moves)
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
