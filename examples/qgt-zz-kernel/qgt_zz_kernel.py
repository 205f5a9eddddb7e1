"""A qgt kernel: two graphs are alike if their quantum states have like ZZ correlators."""

import numpy as np

from qgt_core import Kernel, correlations


class HistogramKernel(Kernel):
    """The overlap of two graphs' histograms of ZZ correlators."""

    quantum = True
    cacheable = True  # It reads no file and no global, so its results may be stored.
    variants = ({"time": 0.3}, {"time": 0.6})  # Inner folds choose among these.

    def __init__(self, time=0.3, bins=32, backend=None, shots=None, seed=0):
        self.angles, self.bins = [0.6, time, 0.4], bins
        self.job = {"backend": backend, "shots": shots, "seed": seed}

    def _roots(self, graphs):
        """K(G, H) = sum_b sqrt(p_b(G) p_b(H)), where p_b is the share of pairs in bin b."""
        values = [c[..., 2, 2].clip(-1, 1) for c in correlations(graphs, self.angles, **self.job)]
        return np.sqrt([np.histogram(zz, self.bins, (-1, 1))[0] / zz.size for zz in values])

    def fit(self, graphs, y=None):
        self.known = self._roots(graphs)
        return self

    def transform(self, graphs):
        return self._roots(graphs) @ self.known.T
