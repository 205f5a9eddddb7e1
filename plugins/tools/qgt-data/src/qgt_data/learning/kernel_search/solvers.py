"""Weights and biases for every value of C: by the SVM, by ridge regression or by inversion."""

from typing import NamedTuple

import numpy as np

from qgt_core import Array

_RANK_TOLERANCE = 1e-10
_FEWEST_FOR_CHOLESKY = 1000  # Below this, importing SciPy's costs more than it saves.


class Solutions(NamedTuple):
    """Weights (C, training graphs, outputs), biases (C, outputs), and which C converged."""

    weights: Array
    biases: Array
    converged: Array

    def scores(self, rows: Array) -> Array:
        """(C, new graphs, outputs), from the kernel of new graphs by training graphs."""
        return np.tensordot(rows, self.weights, (1, 1)).swapaxes(0, 1) + self.biases[:, None]


def submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
    """The chosen rows and columns, as a new C-ordered matrix."""
    return matrix.take(rows, axis=0).take(columns, axis=1)


def _cholesky_solve(matrix: Array, penalty: float, table: Array) -> Array | None:
    """(matrix + penalty I)^-1 table, or None if negative eigenvalues come near the penalty."""
    from scipy.linalg import cho_factor, cho_solve

    try:
        for shift in (penalty / 10, penalty):
            shifted = matrix.copy()
            shifted.flat[:: len(matrix) + 1] += shift
            factor = cho_factor(shifted.T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        return None
    return cho_solve(factor, table, check_finite=False)[None]


def _ridge(gram: Array, table: Array, strengths: Array) -> tuple[Array, Array]:
    """w = (K + I / C)^-1 y on the centred kernel and targets, which leaves the bias free."""
    means, offset, weights = gram.mean(axis=0), table.mean(axis=0), None
    centred = gram - means
    centred -= (means - means.mean())[:, None]
    if len(strengths) == 1 and len(gram) >= _FEWEST_FOR_CHOLESKY:
        weights = _cholesky_solve(centred, 1 / strengths[0], table - offset)
    if weights is None:
        values, vectors = np.linalg.eigh(centred)
        divisors = values + np.copysign(1 / strengths[:, None], values)  # Noise makes some < 0.
        weights = vectors @ (vectors.T @ (table - offset) / divisors[:, :, None])
    weights -= weights.mean(axis=1, keepdims=True)
    return weights, offset - means @ weights


def solve(
    predictor: str, gram: Array, wanted: Array, strengths: Array, *, balanced: bool
) -> Solutions:
    """Fit each column of ``wanted`` on the graphs where it is not NaN, for increasing C.

    With ``balanced``, the SVM charges both classes the same in total.
    """
    shape = (len(strengths), *wanted.shape)
    found = Solutions(np.zeros(shape), np.zeros(shape[::2]), np.ones(shape[0], bool))
    known, groups = ~np.isnan(wanted), dict[bytes, list[int]]()
    for output in range(shape[2]):
        groups.setdefault(known[:, output].tobytes(), []).append(output)
    for outputs in groups.values():  # Outputs on the same graphs share a decomposition.
        members = np.flatnonzero(known[:, outputs[0]])
        if not len(members):
            continue
        part = gram if len(members) == len(gram) else submatrix(gram, members, members)
        table, cells = wanted[members][:, outputs], (slice(None), members[:, None], outputs)
        if predictor == "ridge":
            found.weights[cells], found.biases[:, outputs] = _ridge(part, table, strengths)
        elif predictor == "inverse":  # Duplicate graphs make the matrix singular.
            found.weights[cells] = np.linalg.pinv(part, _RANK_TOLERANCE, hermitian=True) @ table
        else:
            from qgt_data.learning.kernel_search.svm import svm_path

            for output, signs in zip(outputs, table.T.copy(), strict=True):
                weights, biases, converged = svm_path(part, signs, strengths, balanced=balanced)
                found.weights[:, members, output], found.biases[:, output] = weights, biases
                found.converged[~converged] = False
    return found
