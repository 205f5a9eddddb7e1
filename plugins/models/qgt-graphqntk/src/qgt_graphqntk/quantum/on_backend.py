"""The quantum algorithm's sums, with every probability taken from a circuit on a backend."""

import itertools

import numpy as np

from qgt_core import Array, Probabilities, choose_backend, execute
from qgt_graphqntk.circuits import aggregation, amplitude_estimation, cumulative, inner_product
from qgt_graphqntk.kernel.features import comparable, one_hot
from qgt_graphqntk.kernel.native.strips import fill_strips, to_dense
from qgt_graphqntk.quantum.amplitude import median_cdf, uniform
from qgt_graphqntk.quantum.emulation import EmulatedSum, MeasuredPlan
from qgt_graphqntk.settings import Quantum


class BackendSum(EmulatedSum):
    """Takes the same draws as the emulation, so a correct backend gives the same kernel."""

    def __init__(self, quantum: Quantum) -> None:
        super().__init__(quantum)
        self.backend = choose_backend(quantum.backend)
        self._answers: dict[bytes, Array] = {}

    def _inner_products(self, left: Array, right: Array) -> Array:
        if left.dtype.kind != "f":
            left, right = np.split(one_hot(np.concatenate(comparable(left, right))), [len(left)])
        (x, rows), (y, columns) = (np.unique(v, axis=0, return_inverse=True) for v in (left, right))
        found = [[inner_product(a, b).probability(self.backend) for b in y] for a in x]
        return np.array(found)[np.ix_(rows.ravel(), columns.ravel())]

    def _outcomes(self, p: Array, weights: Array, other: Array) -> Array:
        """The distribution of a sum's circuit. Only the nodes that take part get an index."""
        p, weights, other = p[weights > 0][:, other > 0], weights[weights > 0], other[other > 0]
        key = np.concatenate([p.shape, p.ravel(), weights, other]).tobytes()
        if key not in self._answers:
            circuit = aggregation(p, weights, other, self.quantum.aggregation)
            program, measured = circuit.program, Probabilities(circuit.flags)
            if self.quantum.bits is not None:
                program, measured = amplitude_estimation(circuit, self.quantum.bits)
            self._answers[key] = execute([program], measured, backend=self.backend)[0].values
        return self._answers[key]

    def _estimate(self, outcomes: Array, key: np.uint64) -> float:
        if self.quantum.bits is None:
            return float(outcomes[0])
        estimates, chances = cumulative(outcomes)
        medians = [median_cdf(chance, self.quantum.runs) for chance in chances]
        return float(estimates[np.searchsorted(medians, uniform(key))])

    def apply(
        self, left: MeasuredPlan, values: Array, right: MeasuredPlan, name: tuple[str, int]
    ) -> Array:
        offsets, spans = self.encoding(left, values, right)
        if left.inputs is not None and right.inputs is not None:
            p = self._inner_products(left.inputs, right.inputs)
        else:
            pairs = np.ix_(
                *(np.repeat(np.arange(len(s.starts) - 1), np.diff(s.starts)) for s in (left, right))
            )
            entries = to_dense(values)[: len(left.shares), : len(right.shares)]
            entries = entries * np.outer(left.shares, right.shares) - offsets[pairs]
            p = entries / np.where(spans > 0, spans, 1)[pairs]
        p, rows, columns = np.clip(p, 0, 1), left.means.toarray(), right.means.toarray()
        keys = self.stage_keys(left, name)[:, None] + self.stage_keys(right, name)
        found = np.zeros(keys.shape)
        for u, v in itertools.product(np.flatnonzero(rows.any(1)), np.flatnonzero(columns.any(1))):
            found[u, v] = self._estimate(self._outcomes(p, rows[u], columns[v]), keys[u, v])
        pairs = np.ix_(left.owners, right.owners)
        result = self.space.strips((name[0], name[1] % 2), len(columns), len(rows))
        fill_strips(result, (offsets[pairs] + spans[pairs] * found).T)
        return result
