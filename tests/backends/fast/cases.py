"""What the tests of the fast backend share."""

import numpy as np

from qgt_core import Correlators, Graph, execute, gradients


def angles(depth, heads=2):
    return np.random.default_rng(depth).uniform(-1, 1, (heads, 2 * depth + 1))


def weights_for(values):
    return [np.random.default_rng(k).normal(size=v.shape) for k, v in enumerate(values)]


def agrees(programs, observable=None, *, backend="fast", precision="double", tolerance=None):
    """Compare values and gradients with those of numpy, which shares no code with fast."""
    observable = observable or Correlators()
    tolerance = tolerance or (1e-11 if precision == "double" else 5e-6)
    options = {"backend": backend, "precision": precision}
    results = execute(programs, observable, **options)
    wanted = [r.values for r in execute(programs, observable, backend="numpy")]
    for result, values in zip(results, wanted, strict=True):
        np.testing.assert_allclose(result.values, values, atol=tolerance, rtol=0)
    weights = weights_for(wanted)
    np.testing.assert_allclose(
        gradients(programs, observable, weights, **options),
        gradients(programs, observable, weights, backend="numpy"),
        atol=50 * tolerance,
        rtol=0,
    )
    return results


def union(*graphs, seed=0):
    """The graphs side by side, with their nodes shuffled together."""
    firsts = np.cumsum([0, *(graph.n for graph in graphs)])
    edges = np.concatenate([g.edges + first for g, first in zip(graphs, firsts, strict=False)])
    whole = Graph.from_edges(int(firsts[-1]), edges, np.concatenate([g.couplings for g in graphs]))
    return whole.relabel(np.random.default_rng(seed).permutation(whole.n))


def ring(n, chords=(), weighted=False):
    edges = [*((q, (q + 1) % n) for q in range(n)), *chords]
    weights = np.random.default_rng(n).uniform(-1.5, 1.5, len(edges)) if weighted else None
    return Graph.from_edges(n, edges, weights)
