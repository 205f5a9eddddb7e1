"""A second estimate for molecules, from the training molecules that resemble them.

On a few thousand molecules a network and a kernel make different mistakes, so their mean beats
both. This is ridge regression with Tanimoto's kernel,

    k(a, b) = a . b / (a . a + b . b - a . b),

on a molecule's counts of neighbourhoods and its descriptors. It is classical, and the same for the
quantum presets and their controls.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qgt_core import Array
from qgt_gtqc.inputs.encoding import Tables
from qgt_gtqc.inputs.neighbourhoods import neighbourhood_names

MOST_MOLECULES = 8000
_BINS = 2048
_DESCRIPTOR_LENGTH = 1.0  # Beside counts of length 1.
_ROWS_AT_ONCE = 1024


def _counts(tables: Tables) -> Array:
    """(molecules, _BINS) counts of atoms and neighbourhoods, folded by their names."""
    assert tables.edges is not None
    nodes = tables.nodes
    names = (neighbourhood_names(nodes, tables.edges) % np.uint64(_BINS)).astype(np.int64)
    first_cell = _BINS * np.repeat(np.arange(len(nodes.starts) - 1), np.diff(nodes.starts))
    bins = np.column_stack([nodes.labels % _BINS, names])
    cells, found = np.unique(first_cell[:, None] + bins, return_counts=True)
    counts = np.zeros((len(nodes.starts) - 1, _BINS), np.uint8)
    counts.ravel()[cells] = found.clip(max=255)
    return counts


def _vectors(counts: Array, descriptors: Array) -> Tensor:
    logs = torch.nn.functional.normalize(torch.from_numpy(counts).float().log1p_())
    scale = _DESCRIPTOR_LENGTH / descriptors.shape[1] ** 0.5
    return torch.cat([logs, scale * torch.from_numpy(descriptors)], dim=1)


def _tanimoto(rows: Tensor, columns: Tensor) -> Tensor:
    shared = rows @ columns.T
    return shared.div_((rows.square().sum(1)[:, None] - shared).add_(columns.square().sum(1)))


def _chances_of_keeping(deviations: Array) -> Array:
    """They add up to MOST_MOLECULES, and favour unusual targets, such as a rare class."""
    interest = deviations + deviations.mean() / 4 + 1e-12
    chances = np.ones(len(interest))
    if len(interest) > MOST_MOLECULES:
        chances = interest
        for _ in range(20):
            chances = np.minimum(1, chances * MOST_MOLECULES / chances.sum())
    return chances


@dataclass(frozen=True)
class Similarity:
    """The kept training molecules, their coefficients, and this estimate's share of the result."""

    counts: Array
    descriptors: Array
    coefficients: Array
    mean: Array
    share: Array

    @classmethod
    def fit(
        cls, tables: Tables, train: Array, goals: Array, known: Array, ridge: float, seed: int
    ) -> Self:
        """Learn the (molecules, outputs) ``goals`` of the rows ``train``, where they are known."""
        assert tables.descriptors is not None
        mean = (goals * known)[train].sum(axis=0) / known[train].sum(axis=0).clip(min=1)
        centred = ((goals - mean) * known)[train].astype(np.float32)
        chances = _chances_of_keeping(np.abs(centred).mean(axis=1))
        kept = np.random.default_rng(seed).random(len(train)) < chances
        counts, descriptors = _counts(tables)[train[kept]], tables.descriptors[train[kept]]
        vectors = _vectors(counts, descriptors)
        kernel = _tanimoto(vectors, vectors)
        # A molecule that stands for others that were left out is fitted the more closely.
        kernel.diagonal().add_(torch.from_numpy(ridge * chances[kept].clip(min=0.1)))
        factor = torch.linalg.cholesky(kernel)
        coefficients = torch.cholesky_solve(torch.from_numpy(centred[kept]), factor).numpy()
        return cls(counts, descriptors, coefficients, mean, np.array(0.0))

    def estimates(self, tables: Tables) -> Array:
        """(molecules, outputs), on the scale of the goals."""
        assert tables.descriptors is not None
        counts, kept = _counts(tables), _vectors(self.counts, self.descriptors)
        cuts = np.arange(_ROWS_AT_ONCE, len(counts), _ROWS_AT_ONCE)
        chunks = zip(np.split(counts, cuts), np.split(tables.descriptors, cuts), strict=True)
        parts = [_tanimoto(_vectors(*chunk), kept).numpy() @ self.coefficients for chunk in chunks]
        return np.concatenate(parts) + self.mean
