"""The paper's changes to a training Gram matrix: masks and conditioning."""

import math
from dataclasses import dataclass

import numpy as np

from qgt_core import Array
from qgt_data.learning.kernel_search import MatrixFilter
from qgt_graphqntk.settings import CONDITIONERS, MASKS, check_choice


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


@dataclass(frozen=True)
class Masking(MatrixFilter):
    """A mask and a conditioner, applied to the training matrix of every fold."""

    mask: str | None = None
    conditioner: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("mask", self.mask, (None, *MASKS))
        check_choice("conditioner", self.conditioner, (None, *CONDITIONERS))

    def training(self, gram: Array) -> Array:
        if self.mask is not None:
            gram = sparsify(gram, self.mask, self.seed)
        return gram if self.conditioner is None else condition(gram, self.conditioner)

    def rows(self, rows: Array, diagonal: Array) -> Array:
        return rows * _nearest(diagonal - 2 * rows) if self.mask == "nearest" else rows
