"""From a training Gram matrix to predictions: masks, conditioning and the three predictors."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qgt_core import Array, InputError
from qgt_core.runs.resources import require_memory
from qgt_graphqntk.settings import CONDITIONERS, MASKS, PREDICTORS, check_choice

_RANK_TOLERANCE = 1e-10


def _nearest(distances: Array) -> Array:
    """The 2 ln N smallest entries of each row. A row's own term would not change their order."""
    count, keep = distances.shape[1], np.zeros(distances.shape, dtype=bool)
    kept = min(math.ceil(2 * math.log(count)), count - 1)
    np.put_along_axis(keep, np.argpartition(distances, kept, axis=1)[:, :kept], True, axis=1)
    return keep


def sparsify(gram: Array, mask: str | Array, seed: int = 0) -> Array:
    """Keep the diagonal of a training Gram matrix and about 2 ln N entries a row.

    ``mask`` is "random", the paper's; "nearest", each graph's closest ones by kernel distance;
    or a symmetric array of booleans. No label takes part.
    """
    count = len(gram)
    if not isinstance(mask, str):
        keep = np.array(mask, dtype=bool)
    elif mask == "random":
        draws = np.random.default_rng(seed).random((count, count))
        keep = np.triu(draws < 2 * math.log(count) / count, 1)
    else:
        check_choice("mask", mask, MASKS)
        distances = gram.diagonal() - 2 * gram
        np.fill_diagonal(distances, np.inf)
        keep = _nearest(distances)
    return np.where(keep | keep.T | np.eye(count, dtype=bool), gram, 0.0)


def condition(gram: Array, method: str = "gershgorin") -> Array:
    """A better conditioned copy of a training Gram matrix.

    "gershgorin" raises the diagonal until each entry of it is twice the rest of its row: with a
    unit diagonal, the condition number is then at most 3. "released" multiplies the diagonal by
    1 + 0.76 (ln N)^0.9, which guarantees nothing. "psd" drops negative eigenvalues.
    """
    check_choice("conditioner", method, CONDITIONERS)
    if method == "psd":
        values, vectors = np.linalg.eigh(gram)
        return (vectors * np.maximum(values, 0)) @ vectors.T
    diagonal, result = gram.diagonal(), gram.copy()
    if method == "released":
        np.fill_diagonal(result, diagonal * (1 + 0.76 * math.log(len(gram)) ** 0.9))
    else:
        radii = np.abs(gram).sum(axis=1) - np.abs(diagonal)
        np.fill_diagonal(result, diagonal + max(0, (2 * radii - diagonal).max()))
    return result


def _inverse(gram: Array, table: Array, strengths: Array) -> tuple[Array, Array]:
    """Eq. 23, which has no C. Duplicates make the matrix singular, hence the pseudo-inverse."""
    weights = np.linalg.pinv(gram, _RANK_TOLERANCE, hermitian=True) @ table
    return np.stack([weights] * len(strengths)), np.zeros((len(strengths), table.shape[1]))


def _ridge(gram: Array, table: Array, strengths: Array) -> tuple[Array, Array]:
    """Ridge regression with a free intercept, for every C from one eigendecomposition."""
    means, offset = gram.mean(axis=0), table.mean(axis=0)
    values, vectors = np.linalg.eigh(gram - means - (means - means.mean())[:, None])
    divisors = values + np.copysign(1 / strengths[:, None], values)  # Noise makes some negative.
    weights = vectors @ (vectors.T @ (table - offset) / divisors[:, :, None])
    weights -= weights.mean(axis=1, keepdims=True)
    return weights, offset - means @ weights


class Solutions(NamedTuple):
    """Weights (C, training graphs, outputs), biases (C, outputs), and which C converged."""

    weights: Array
    biases: Array
    converged: Array


@dataclass(frozen=True)
class Learner:
    """A predictor, and what is done to its training matrix first.

    Targets are class numbers below ``classes``; or, if that is 0, a (graphs, k) table of values.
    """

    classes: int
    predictor: str = "svm"
    mask: str | None = None
    conditioner: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("predictor", self.predictor, PREDICTORS)
        check_choice("mask", self.mask, (None, *MASKS))
        check_choice("conditioner", self.conditioner, (None, *CONDITIONERS))
        if self.predictor == "svm" and not self.classes:
            raise InputError("The svm predictor only classifies. For regression, use ridge.")

    def solve(self, gram: Array, targets: Array, strengths: Array) -> Solutions:
        """Fit once for each of the increasing values of C."""
        if self.mask is not None:
            gram = sparsify(gram, self.mask, self.seed)
        if self.conditioner is not None:
            gram = condition(gram, self.conditioner)
        if self.predictor == "svm":
            return self._one_against_one(gram, targets, strengths)
        table = 2.0 * np.eye(self.classes)[targets] - 1 if self.classes else targets
        solver = _ridge if self.predictor == "ridge" else _inverse
        return Solutions(*solver(gram, table, strengths), np.ones(len(strengths), bool))

    def _one_against_one(self, gram: Array, codes: Array, strengths: Array) -> Solutions:
        from qgt_graphqntk.svm import svm_path

        shape = (len(strengths), len(gram), math.comb(self.classes, 2))
        require_memory(
            8 * math.prod(shape),
            f"An SVM for {self.classes:,} classes",
            "If the target is a quantity, set the task to regression.",
        )
        found = Solutions(np.zeros(shape), np.zeros(shape[::2]), np.ones(shape[0], bool))
        for k, (first, second) in enumerate(itertools.combinations(range(self.classes), 2)):
            members = np.flatnonzero((codes == first) | (codes == second))
            signs = np.where(codes[members] == first, 1.0, -1.0)
            if abs(signs.sum()) == len(signs):  # A fold can lack a rare class.
                found.biases[:, k] = signs.sum()
                continue
            part = gram if len(members) == len(gram) else block(gram, members, members)
            found.weights[:, members, k], found.biases[:, k], done = svm_path(
                part, signs, strengths
            )
            found.converged[~done] = False
        return found

    def predict(self, kernel: Array, diagonal: Array, weights: Array, biases: Array) -> Array:
        """Predictions (C, graphs, ...) from test-by-training values and the training diagonal."""
        if self.mask == "nearest":
            kernel = kernel * _nearest(diagonal - 2 * kernel)
        scores = np.tensordot(kernel, weights, (1, 1)).swapaxes(0, 1) + biases[:, None]
        if self.predictor == "svm":
            first, second = np.eye(self.classes)[np.array(np.triu_indices(self.classes, 1))]
            scores = (scores > 0) @ first + (scores <= 0) @ second
        return scores.argmax(axis=2) if self.classes else scores


def block(matrix: Array, rows: Array, columns: Array) -> Array:
    """The chosen rows and columns, as a new C-ordered matrix."""
    return matrix.take(rows, axis=0).take(columns, axis=1)
