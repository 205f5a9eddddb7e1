"""A qgt model: logistic regression on the correlators of each graph's quantum state."""

import numpy as np

from qgt_core import correlations
from qgt_data.learning import resumable_epochs


class SpinsModel:
    """Logistic regression on the mean and the mean square of each correlator."""

    quantum = True
    tasks = ("classification",)
    cacheable = True  # It reads no file and no global, so its results may be stored.

    def __init__(self, task, seed, epochs=300, rate=0.5, backend=None, shots=None):
        self.seed, self.epochs, self.rate = seed, epochs, rate
        self.backend, self.shots = backend, shots

    def embeddings(self, graphs):
        job = {"backend": self.backend, "shots": self.shots, "seed": self.seed}
        pairs = [c.reshape(-1, 9) for c in correlations(graphs, [0.6, 0.5, 0.4], **job)]
        return np.array([[*c.mean(axis=0), *(c**2).mean(axis=0)] for c in pairs])

    def _chances(self, x):
        own = self.arrays
        odds = np.exp((x - own["mean"]) / own["scale"] @ own["weights"] + own["bias"])
        return odds / odds.sum(axis=1, keepdims=True)

    def fit(self, graphs, y):
        x, classes = self.embeddings(graphs), np.unique(y)
        own = self.arrays = {"classes": classes, "mean": x.mean(0), "scale": x.std(0) + 1e-3}
        own |= {"weights": np.zeros((18, len(classes))), "bias": np.zeros(len(classes))}
        for _ in resumable_epochs(self, own, self.epochs, x, y, self.rate):
            errors = (self._chances(x) - (y[:, None] == classes)) / len(x)
            own["weights"] -= self.rate * ((x - own["mean"]) / own["scale"]).T @ errors
            own["bias"] -= self.rate * errors.sum(axis=0)
        return self

    def probabilities(self, graphs):
        return self._chances(self.embeddings(graphs))

    def predict(self, graphs):
        return self.arrays["classes"][self.probabilities(graphs).argmax(axis=1)]

    def save(self, folder):
        np.savez(folder / "arrays.npz", **self.arrays)

    def load(self, folder):
        with np.load(folder / "arrays.npz") as arrays:
            self.arrays = dict(arrays)
        return self
