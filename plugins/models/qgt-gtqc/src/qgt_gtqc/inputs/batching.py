"""Padded batches of graphs of similar size."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qgt_core import Array
from qgt_gtqc.inputs.nodes import UNKNOWN, NodeTable

MAX_BATCH_PAIRS = 2**17
_BATCHES_PER_POOL = 8


class Batch(NamedTuple):
    """labels and mask (graphs, N), features (graphs, N, d), pairs (graphs, N, N, channels)."""

    labels: Tensor
    features: Tensor
    mask: Tensor
    pairs: Tensor


def _cut(order: Array, sizes: Array, batch_size: int) -> list[Array]:
    """Cut graphs sorted by size into even batches, shorter where they have many pairs."""
    batches = []
    for batch in np.array_split(order, -(-len(order) // batch_size)):
        pieces = -(-len(batch) * sizes[batch[-1]] ** 2 // MAX_BATCH_PAIRS)
        batches += np.array_split(batch, min(pieces, len(batch)))
    return batches


def sorted_batches(indices: Array, sizes: Array) -> list[Array]:
    """Large batches in order of size, for evaluation."""
    return _cut(indices[np.argsort(sizes[indices], kind="stable")], sizes, 128)


def shuffled_batches(
    indices: Array, sizes: Array, batch_size: int, rng: np.random.Generator
) -> list[Array]:
    """Random batches. Sorting within pools of a few batches cuts padding and keeps them varied."""
    batches = []
    pools = -(-len(indices) // (batch_size * _BATCHES_PER_POOL))
    for pool in np.array_split(rng.permutation(indices), pools):
        batches += _cut(pool[np.argsort(sizes[pool], kind="stable")], sizes, batch_size)
    return [batches[k] for k in rng.permutation(len(batches))]


def node_rows(table: NodeTable, indices: Array) -> tuple[Array, Array]:
    """The (graphs, N) rows of these graphs' nodes in the table, and which of them are real."""
    sizes = table.starts[indices + 1] - table.starts[indices]
    mask = np.arange(sizes.max()) < sizes[:, None]
    return (table.starts[indices, None] + np.arange(sizes.max())) * mask, mask


def collate(table: NodeTable, indices: Array, pairs: Tensor, device: torch.device) -> Batch:
    rows, mask = node_rows(table, indices)
    nodes = (torch.from_numpy(array) for array in (table.labels[rows], table.features[rows], mask))
    return Batch(*(tensor.to(device) for tensor in (*nodes, pairs)))


def with_noise(table: NodeTable, strength: float, rng: np.random.Generator) -> NodeTable:
    """One epoch's regularised inputs: Gaussian noise on features, and some labels hidden.

    A label is hidden the more often the rarer it is, which also teaches the unknown label.
    """
    if not strength:
        return table
    noise = strength * rng.standard_normal(table.features.shape, dtype=np.float32)
    chance = np.sqrt(strength) / (1 + np.bincount(table.labels) / 100)
    hidden = rng.random(len(table.labels)) < chance[table.labels]
    labels = np.where(hidden, UNKNOWN, table.labels)
    return NodeTable(labels, table.features + noise, table.starts)
