"""Random starting angles, drawn where correlators carry the most signal."""

from collections.abc import Sequence

import numpy as np

from qgt_core import Array, Graph


def random_angles(heads: int, depth: int, rng: np.random.Generator) -> Array:
    """(heads, 2 depth + 1) angles: theta_0 in (0.15, 0.65), t in (0.2, 0.8), others to pi / 2.

    Each column has one value in each of ``heads`` equal slices of its range, so heads differ.
    """
    low, high = np.array([(0.15, 0.65), *[(0.2, 0.8), (0, np.pi / 2)] * depth]).T
    slices = rng.permuted(np.tile(np.arange(heads)[:, None], len(low)), axis=0)
    return low + (high - low) * (slices + rng.random(slices.shape)) / heads


def time_unit(graphs: Sequence[Graph]) -> float:
    """The factor on evolution times that makes these graphs act like a chain of unit couplings.

    Strong or many couplings would otherwise dephase every qubit, and weak ones leave no trace.
    It is a power of two, and 1 for ordinary molecules.
    """
    strength = np.mean([graph.couplings @ graph.couplings / graph.n for graph in graphs])
    return float(2.0 ** -np.round(np.log2(strength) / 2)) if strength > 0 else 1.0
