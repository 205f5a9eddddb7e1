"""The graph neural tangent kernel written plainly: one pair at a time, by Kronecker products.

The tests hold qgt-graphqntk to it, and the benchmark times it. Each graph's own variances and
attention matrices are computed once, outside the loop over pairs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


def relu(s, q, q_other, slope=1.0):
    size = np.sqrt(np.outer(q, q_other))
    r = np.clip(slope * np.divide(s, size, out=np.zeros_like(s), where=size > 0), -1, 1)
    k0 = 1 - np.arccos(r) / np.pi
    return size * (r * k0 + np.sqrt(1 - r**2) / np.pi), k0 * (size > 0)


@dataclass
class PlainKernel:
    blocks: int = 3
    mlp_layers: int = 2
    scale: str = "uniform"
    jumping_knowledge: bool = True
    attention: str | None = None
    aggregator: object = None
    roots: bool = False

    def describe(self, graph, features):
        """A graph's features, aggregation matrix and notes from a run against itself."""
        mix = graph.adjacency(weighted=self.scale == "weighted") + np.eye(graph.n)
        if self.aggregator is not None:
            mix = self.aggregator.matrix(graph)
        elif self.scale == "degree":
            mix /= mix.sum(axis=1, keepdims=True)
        described = features, sparse.coo_array(mix), {}
        self.pair(described, described)
        return described

    def _aggregate(self, both, z, first):
        if not self.roots:
            return (both @ z.ravel()).reshape(z.shape)
        counts = both.sum(axis=1)
        p = (1 + z) / 2 if first else np.maximum(z, 0)
        a = (both @ np.sqrt(p).ravel() / counts) ** 2
        return (counts * (2 * a - 1 if first else a)).reshape(z.shape)

    def _read(self, t):
        return np.sqrt(np.maximum(t, 0)).sum() ** 2 / t.size if self.roots else t.sum()

    def pair(self, left, right):
        (x, mix, notes), (x_other, mix_other, notes_other) = left, right

        def own(key, value):
            return notes.setdefault(key, value), notes_other[key]

        both = sparse.kron(mix, mix_other, format="coo")
        s = t = y = x @ x_other.T
        total = self._read(t)
        for block in range(self.blocks):
            s = self._aggregate(both, s, block == 0)
            t = self._aggregate(both, t, False) if block else s
            q = own(("q", block), s.diagonal())
            attends = self.attention and block < self.blocks - 1
            if attends and self.attention == "released":
                y = self._aggregate(both, y, False) if block else s
                for _ in range(self.mlp_layers):
                    y, _ = relu(y, *own(("y", block), y.diagonal()), slope=2.0)
            for _ in range(self.mlp_layers):
                s, k0 = relu(s, *q)
                t = t * k0 + s
            total += self._read(t)
            if attends and self.attention == "released":
                b, b_other = own(("b", block), y)
                y = b @ y @ b_other.T
                t = 2 * y + 2 * b @ t @ b_other.T
            elif attends and self.attention == "matrix":
                b, b_other = own(("b", block), s)
                s = b @ s @ b_other.T
                t = 2 * s + b @ t @ b_other.T
            elif attends:
                w = np.outer(*q)
                t = 2 * s * (w if self.attention == "diagonal" else 1) + w * t
                s = w * s
        return total if self.jumping_knowledge else self._read(t)

    def gram(self, graphs, features):
        described = [self.describe(g, x) for g, x in zip(graphs, features, strict=True)]
        return np.array([[self.pair(a, b) for b in described] for a in described])


def one_hot(labels):
    """A feature matrix for each array of labels."""
    distinct = np.unique(np.concatenate(labels))
    return [(row[:, None] == distinct).astype(float) for row in labels]
