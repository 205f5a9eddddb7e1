"""Padded batches of graphs of similar size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qgt_core import Array, Graph
from qgt_gtqc.inputs.edges import EdgeTable
from qgt_gtqc.inputs.nodes import NodeTable
from qgt_gtqc.inputs.noise import Noise

MAX_BATCH_PAIRS = 2**17
RADII = torch.linspace(0.8, 6.0, 27)
_PAIRS_WORTH_A_PASS = 2**14  # One more pass through the network takes as long as so many pairs.
_BATCHES_PER_POOL = 8
# Products in bfloat16 are compiled for each shape, so shapes should be few.
GRAPH_MULTIPLE = 8
_EDGE_MULTIPLE = 256


class Ends(NamedTuple):
    """One end of each directed edge, as a row of the (graphs N) padded nodes.

    The edges that end at node k are ``order[offsets[k] : offsets[k + 1]]``. Padding is not listed.
    """

    nodes: Tensor
    order: Tensor
    offsets: Tensor


class Edges(NamedTuple):
    """Each edge in both directions, then padding. ``cells`` are rows of the flattened pairs."""

    receivers: Ends
    senders: Ends
    cells: Tensor
    features: Tensor


class Batch(NamedTuple):
    """labels and mask (graphs, N), features (graphs, N, d), pairs (graphs, N, N, channels).

    ``descriptors`` is (graphs, k), and ``estimates`` (graphs, outputs) from similar molecules.
    ``noise`` is there in training only.
    """

    labels: Tensor
    features: Tensor
    mask: Tensor
    pairs: Tensor
    edges: Edges | None = None
    descriptors: Tensor | None = None
    noise: Noise | None = None
    estimates: Tensor | None = None


def padded_together(indices: Array, sizes: Array) -> list[Array]:
    """Cut graphs sorted by size into groups, where padding them together would waste more time
    than another pass takes, or would take too much memory."""
    pairs, count = sizes[indices] ** 2, len(indices)
    step = GRAPH_MULTIPLE if count > GRAPH_MULTIPLE else 1
    cuts = np.arange(step, count, step)
    saved = cuts * (pairs[-1] - pairs[cuts - 1])
    if count == 1 or (saved.max() < _PAIRS_WORTH_A_PASS and count * pairs[-1] <= MAX_BATCH_PAIRS):
        return [indices]
    cut = cuts[saved.argmax() if saved.max() >= _PAIRS_WORTH_A_PASS else (len(cuts) - 1) // 2]
    return padded_together(indices[:cut], sizes) + padded_together(indices[cut:], sizes)


def _by_size(indices: Array, sizes: Array, batch_size: int) -> list[Array]:
    order = indices[np.argsort(sizes[indices], kind="stable")]
    return np.split(order, np.arange(batch_size, len(order) - batch_size // 2, batch_size))


def sorted_batches(indices: Array, sizes: Array) -> list[Array]:
    """Batches in order of size, for evaluation."""
    return [g for batch in _by_size(indices, sizes, 64) for g in padded_together(batch, sizes)]


def shuffled_batches(
    indices: Array, sizes: Array, batch_size: int, rng: np.random.Generator
) -> list[Array]:
    """Random batches. Sorting within pools of a few batches cuts padding and keeps them varied."""
    pool_size = batch_size * _BATCHES_PER_POOL
    cuts = np.arange(pool_size, len(indices) - batch_size, pool_size)
    pools = np.split(rng.permutation(indices), cuts)
    batches = [batch for pool in pools for batch in _by_size(pool, sizes, batch_size)]
    return [batches[k] for k in rng.permutation(len(batches))]


def node_rows(table: NodeTable, indices: Array) -> tuple[Array, Array]:
    """The (graphs, N) rows of these graphs' nodes in the table, and which of them are real."""
    sizes = table.starts[indices + 1] - table.starts[indices]
    mask = np.arange(sizes.max()) < sizes[:, None]
    return (table.starts[indices, None] + np.arange(sizes.max())) * mask, mask


def edge_rows(table: EdgeTable, nodes: NodeTable, indices: Array) -> tuple[Array, Array]:
    """The rows of these graphs' edges in the table, and for each its (graph in the batch, i, j)."""
    counts = table.starts[indices + 1] - table.starts[indices]
    graph = np.repeat(np.arange(len(indices)), counts)
    rows = np.arange(len(graph)) + (table.starts[indices] - counts.cumsum() + counts)[graph]
    return rows, np.column_stack([graph, table.ends[rows] - nodes.starts[indices][graph, None]])


def batch_edges(table: EdgeTable, nodes: NodeTable, indices: Array, device: torch.device) -> Edges:
    rows, places = edge_rows(table, nodes, indices)
    n = (nodes.starts[indices + 1] - nodes.starts[indices]).max()
    graph, i, j = np.concatenate([places, places[:, [0, 2, 1]]]).T

    def padded(array: Array) -> Tensor:
        whole = np.zeros((len(array) + -len(array) % _EDGE_MULTIPLE, *array.shape[1:]), array.dtype)
        whole[: len(array)] = array
        return torch.from_numpy(whole).to(device)

    def ends(rows: Array) -> Ends:
        counts = np.bincount(rows, minlength=len(indices) * n)
        lists = np.argsort(rows, kind="stable"), counts.cumsum() - counts
        return Ends(padded(rows), *(torch.from_numpy(array).to(device) for array in lists))

    cells, features = (graph * n + i) * n + j, table.features[np.tile(rows, 2)]
    return Edges(ends(graph * n + i), ends(graph * n + j), padded(cells), padded(features))


def distance_channels(graphs: Sequence[Graph], mask: Array, device: torch.device) -> Tensor:
    """Gaussians of each pair's distance, centred every 0.2 from 0.8 to 6 Angstrom."""
    positions = np.concatenate([graph.positions for graph in graphs])
    points = torch.zeros((*mask.shape, positions.shape[1]), dtype=torch.float64)
    points[torch.from_numpy(mask)] = torch.from_numpy(positions)
    distances = torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist").float()
    offsets = (distances.to(device)[..., None] - RADII.to(device)).div_(RADII[1] - RADII[0])
    return offsets.square_().clamp_(max=50).mul_(-0.5).exp_()
