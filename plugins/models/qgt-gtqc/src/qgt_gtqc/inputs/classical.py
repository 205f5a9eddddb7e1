"""Classical pair features, the controls for the quantum ones. Each has shape (n, n, channels).

The first channel is always the weighted adjacency matrix A.
"""

from collections.abc import Callable

import numpy as np

from qgt_core import Array, Graph, TooLargeError

MAX_PATHS = 2_000_000


def couplings(graph: Graph, channels: int, unit: float) -> Array:
    """A alone, for message passing."""
    return graph.adjacency().astype(np.float32)[..., None]


def random_walks(graph: Graph, channels: int, unit: float) -> Array:
    """The chance that a random walk from i is at j after 1, 2, ... steps."""
    adjacency = graph.adjacency().astype(np.float32)
    step = np.abs(adjacency)
    step /= np.maximum(step.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    powers = [adjacency, step]
    while len(powers) < channels:
        powers.append(powers[-1] @ step)
    return np.stack(powers, axis=-1)


def polynomials(graph: Graph, channels: int, unit: float) -> Array:
    """Chebyshev polynomials T_2, T_3, ... of A / r, of which exp(-itA) is a linear combination.

    r is 3 / ``unit``, which bounds the spectrum of molecules, or the spectral radius if larger.
    """
    adjacency = graph.adjacency()
    radius = 3 / unit
    if np.abs(adjacency).sum(axis=1).max() > radius:
        radius = max(radius, np.abs(np.linalg.eigvalsh(adjacency)).max())
    terms = [np.eye(graph.n), adjacency / radius]
    while len(terms) <= channels:
        terms.append(2 * terms[1] @ terms[-1] - terms[-2])
    return np.stack([adjacency, *terms[2:]], axis=-1, dtype=np.float32)


def paths(graph: Graph, channels: int, unit: float) -> Array:
    """log(1 + the count of simple paths of 2, 3, ... edges); on the diagonal, of cycles."""
    n, linked = graph.n, graph.adjacency(weighted=False) > 0
    counts = np.zeros((n * n, channels), np.float32)
    found = np.argwhere(linked)
    for channel in range(1, channels):
        if graph.degrees[found[:, -1]].sum() > MAX_PATHS or len(found) * n > 100 * MAX_PATHS:
            raise TooLargeError(f"{graph} has too many paths to count. Try --preset polynomials.")
        which, following = np.nonzero(linked[found[:, -1]])
        found = np.column_stack([found[which], following])
        fresh = found[:, :-1] != following[:, None]
        simple = fresh.all(axis=1)
        counted = found[simple if channel == 1 else fresh[:, 1:].all(axis=1)]
        counts[:, channel] = np.bincount(counted[:, 0] * n + counted[:, -1], minlength=n * n)
        found = found[simple]
    features = np.log1p(counts).reshape(n, n, channels)
    features[..., 0] = graph.adjacency()
    return features


CLASSICAL: dict[str, tuple[Callable[[Graph, int, float], Array], int]] = {
    "couplings": (couplings, 1),
    "walks": (random_walks, 16),
    "polynomials": (polynomials, 16),
    "paths": (paths, 8),
}
"""Each kind's function of a graph, a count of channels and the time unit; and that count."""
