"""From shots to the six correlators that global pulses can show.

Every atom is measured along the same axis m, which gives m . C[i, j] . m. That depends only on
the symmetric part of the block, and six axes determine it. Those of an icosahedron spread the
sampling error evenly, and need only one size of turn.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_braket.atoms.pulses.shapes import Shape, compensated
from qgt_core import Array

_TILTS = np.array([0.0] + [np.arctan(2)] * 5)
_PHASES = np.array([0, 0, 1, 2, 3, 4]) * 2 * np.pi / 5
AXES = len(_TILTS)


def readout_shapes() -> list[Shape]:
    """For each axis, the pulse that turns it to z."""
    pairs = zip(_TILTS.tolist(), _PHASES.tolist(), strict=True)
    return [compensated(tilt)._replace(phase=phase) for tilt, phase in pairs]


def _solver(theta: float) -> Array:
    """(6, 3, 3): what each axis adds to a block, after a last mixer exp(-i theta sum X)."""
    x, y, z = -np.sin(_TILTS) * np.sin(_PHASES), np.sin(_TILTS) * np.cos(_PHASES), np.cos(_TILTS)
    turned = (y + 1j * z) * np.exp(2j * theta)
    axes = np.column_stack([x, turned.real, turned.imag])
    return np.linalg.pinv(np.einsum("ka,kb->kab", axes, axes).reshape(AXES, 9)).T.reshape(-1, 3, 3)


def blocks(products: Array, theta: float) -> Array:
    """The symmetric (n, n, 3, 3) correlators, from the (6, n, n) means of Z_i Z_j."""
    values = np.einsum("kij,kab->ijab", products, _solver(theta))
    values[np.diag_indices(len(values))] = np.eye(3)
    return (values + values.swapaxes(2, 3)) / 2


def estimate(samples: Sequence[Array], theta: float) -> tuple[Array, Array]:
    """Values and standard errors from a (shots, n) array of bits for each axis."""
    spins = [1.0 - 2.0 * bits for bits in samples]
    products = np.array([s.T @ s / len(s) for s in spins])
    counts = np.array([max(len(s) - 1, 1) for s in spins])[:, None, None]
    variances = np.einsum("kij,kab->ijab", (1 - products**2) / counts, _solver(theta) ** 2)
    return blocks(products, theta), np.sqrt(variances)


def sound_shots(result: Any, n: int) -> Array:
    """The (shots, n) bits, 1 for excited, of the shots that succeeded with every atom present.

    A shot with an empty site measured another graph, and would read as an excited atom.
    """
    kept = [
        shot.post_sequence
        for shot in result.measurements or ()
        if shot.status == "Success"
        and np.shape(shot.pre_sequence) == np.shape(shot.post_sequence) == (n,)
        and shot.pre_sequence.all()
    ]
    return 1 - np.array(kept, dtype=np.uint8).reshape(-1, n)
