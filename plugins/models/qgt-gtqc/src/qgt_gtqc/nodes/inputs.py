"""From graphs to the tensors that the networks of a large graph read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, diags_array, hstack
from torch import Tensor

from qgt_core import Array, Graph
from qgt_gtqc.inputs.columns import (
    UNKNOWN,
    commonest,
    indicators,
    joined,
    label_codes,
    mean_and_scale,
    required,
    seen_categories,
)
from qgt_gtqc.inputs.edges import EdgeCoder, edge_table
from qgt_gtqc.inputs.nodes import MAX_EDGE_LABELS
from qgt_gtqc.nodes.sparse import Pattern, SparseMatrix
from qgt_gtqc.nodes.structure import Structure

MOST_PLAIN_COLUMNS = 64
"""A wider table that is mostly zeros is a bag of words. A narrower one also gets its ranks."""
_QUANTILES = np.linspace(0, 1, 129)
_COMPONENTS = 8
_LEAST_SPREAD = 1e-3
_RIDGE = 1e-2
_SAMPLE = 100_000


@dataclass(eq=False)
class Inputs:
    """Graphs side by side, as one.

    Attributes:
        numbers: (n, d) standardised features, with those of the ``structure`` last.
        continuous: (d,) 1 for a column that has more than two values, and so can take noise.
        words: (n, words) rows of unit length, from sparse features, labels and categories.
        edges: Each edge in both directions.
        strengths: The size of each such entry's weight.
        pairs: (entries, channels) what attention reads.
        methods: The backend, method and precision of each measurement so far.
    """

    graphs: Sequence[Graph]
    numbers: Tensor
    continuous: Tensor
    words: SparseMatrix
    edges: Pattern
    strengths: Tensor
    pairs: Tensor
    structure: int = 0
    methods: frozenset[tuple[str, str, str]] = frozenset()


def _whitening(table: Array) -> Array:
    """The mean, beside a matrix that gives the leading components at about unit variance."""
    sample = table[:: 1 + len(table) // _SAMPLE].astype(float)
    if not len(sample):
        sample = np.zeros((1, table.shape[1]))
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + _LEAST_SPREAD
    standard = (sample - mean) / spread
    variances, axes = np.linalg.eigh(standard.T @ standard / len(sample))
    leading = (axes / np.sqrt(variances + _RIDGE))[:, ::-1][:, :_COMPONENTS]
    return np.column_stack([mean, leading / spread[:, None]]).astype(np.float32)


def _ranks(column: Array, quantiles: Array) -> Array:
    """Where each value falls among the quantiles, at mean 0 and variance 1. Ties share a rank."""
    values, group = np.unique(quantiles, return_inverse=True)
    middles = np.bincount(group, _QUANTILES) / np.bincount(group)
    return (np.interp(column, values, middles) - 0.5) * 12**0.5


@dataclass
class InputCoder:
    """The statistics of the training graphs' inputs. No target enters them."""

    arrays: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def fit(cls, graphs: Sequence[Graph]) -> Self:
        features, labels, kinds = (
            joined(graphs, name) for name in ("features", "node_labels", "edge_labels")
        )
        table = np.zeros((1, 0)) if features is None else features
        wide = table.shape[1] > MOST_PLAIN_COLUMNS
        is_bag = wide and 2 * np.count_nonzero(table) < table.size
        plain = table[:, :0] if is_bag else table
        continuous = ((plain > plain.min(axis=0)) & (plain < plain.max(axis=0))).any(axis=0)
        ranked = np.flatnonzero(continuous & (not wide))
        mean, scale = mean_and_scale(plain)
        arrays = {
            "columns": np.array(table.shape[1]),
            "mean": mean,
            "scale": scale,
            "continuous": continuous,
            "ranked": ranked,
            "quantiles": np.quantile(plain[:, ranked], _QUANTILES, axis=0).T,
            "node_labels": np.unique([] if labels is None else labels),
            "categories": seen_categories(joined(graphs, "node_categories")),
            "edge_labels": commonest(
                np.empty(0) if kinds is None else kinds, MAX_EDGE_LABELS, "edge labels"
            ),
        }
        return cls(arrays | {f"edge {k}": v for k, v in vars(EdgeCoder.fit(graphs)).items()})

    def _whitened(self, name: str, table: Array) -> Array:
        """The first table of each name, which is of the training graphs, sets its statistics."""
        if name not in self.arrays:
            self.arrays[name] = _whitening(table)
        mean, matrix = self.arrays[name][:, 0], self.arrays[name][:, 1:]
        return (table.astype(np.float32, copy=False) - mean) @ matrix

    def _features(self, graphs: Sequence[Graph], n: int) -> tuple[Array, coo_array]:
        """Nodes' own numbers, and their words."""
        kept, columns = self.arrays, int(self.arrays["columns"])
        given = columns or any(graph.features is not None for graph in graphs)
        table = required(graphs, "features", columns) if given else np.zeros((n, 0))
        plain, bag = np.split(table, [len(kept["mean"])], axis=1)
        ranks = map(_ranks, plain.T[kept["ranked"]], kept["quantiles"])
        numbers = np.column_stack([(plain - kept["mean"]) / kept["scale"], *ranks])
        parts = [csr_array(bag)]
        if len(known := kept["node_labels"]):
            codes = label_codes(required(graphs, "node_labels"), known, "node", warn=True)
            seen = np.flatnonzero(codes != UNKNOWN)
            parts.append(csr_array((np.ones(len(seen)), (seen, codes[seen] - 1)), (n, len(known))))
        if len(kept["categories"]):
            parts.append(csr_array(indicators(graphs, "node", kept["categories"], warn=True) * 1.0))
        words = hstack(parts, format="csr")
        lengths = np.sqrt(words.multiply(words).sum(axis=1))
        return numbers, (diags_array(1 / np.where(lengths > 0, lengths, 1)) @ words).tocoo()

    def encode(
        self, graphs: Sequence[Graph], structures: Sequence[Structure], device: torch.device
    ) -> Inputs:
        """Without ``structures``, edges give only their weights."""

        def tensor(array: Array) -> Tensor:
            return torch.as_tensor(array, dtype=torch.float32, device=device)

        kept, n = self.arrays, sum(graph.n for graph in graphs)
        numbers, words = self._features(graphs, n)
        continuous = np.append(kept["continuous"], np.ones(len(kept["ranked"])))
        coder = EdgeCoder(**_named(kept, "edge ")) if structures else None
        table = edge_table(graphs, kept["edge_labels"], coder, warn=True)
        edges = Pattern.of_pairs(n, table.ends, loops=False, device=device)
        weights = np.abs(np.concatenate([graph.couplings for graph in graphs]))
        pairs, own = np.tile(table.features, (2, 1)), np.zeros((n, 0))
        if structures:
            seen = np.concatenate(
                [s.forward for s in structures] + [s.backward for s in structures]
            )
            owners = table.ends.T.ravel()
            shares = 1 / np.bincount(owners).astype(np.float32)[owners]
            mean = csr_array((shares, (owners, np.arange(len(owners)))), (n, len(owners)))
            around = np.hstack([np.concatenate([s.nodes for s in structures]), mean @ seen])
            own = np.hstack([self._whitened("node structure", around), mean @ pairs])
            pairs = np.hstack([self._whitened("pair structure", seen), pairs])
        vocabulary = Pattern(words.row, words.col, words.shape, device)
        return Inputs(
            graphs,
            tensor(np.hstack([numbers, own])),
            tensor(np.append(continuous, np.ones(own.shape[1]))),
            SparseMatrix(vocabulary, tensor(words.data)[vocabulary.order]),
            edges,
            tensor(np.tile(weights / (weights.mean() if weights.any() else 1), 2))[edges.order],
            tensor(pairs).index_select(0, edges.order),
            own.shape[1],
            frozenset().union(*(structure.methods for structure in structures)),
        )


def _named(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
