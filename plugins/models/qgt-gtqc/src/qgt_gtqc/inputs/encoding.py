"""Everything that a model reads from graphs, and what it took from its training graphs to do so."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qgt_core import Array, Graph, InputError
from qgt_data import chemistry
from qgt_gtqc.inputs.batching import Batch, batch_edges, distance_channels, node_rows
from qgt_gtqc.inputs.descriptors import DescriptorCoder
from qgt_gtqc.inputs.edges import EdgeCoder, EdgeTable, edge_table
from qgt_gtqc.inputs.neighbourhoods import RADII, NeighbourhoodCounts
from qgt_gtqc.inputs.nodes import NodeCoder, NodeTable
from qgt_gtqc.inputs.noise import Noise
from qgt_gtqc.inputs.pairs import PairStore

_GRAPHS_FOR_COUNTS = 500


def molecule_descriptors(graphs: Sequence[Graph]) -> Array:
    if other := next((graph for graph in graphs if graph.smiles is None), None):
        raise InputError(f"The model needs molecules from SMILES or SDF, and {other} is none.")
    return chemistry.descriptors(graphs)


@dataclass(frozen=True)
class Tables:
    """The nodes, edges and descriptors of some graphs, where the model reads them."""

    nodes: NodeTable
    edges: EdgeTable | None
    descriptors: Array | None


@dataclass(frozen=True)
class Coders:
    """The statistics of the training graphs. A run folder has an npz file for each that is used."""

    nodes: NodeCoder
    edges: EdgeCoder | None = None
    neighbourhoods: NeighbourhoodCounts | None = None
    descriptors: DescriptorCoder | None = None

    @classmethod
    def fit(
        cls, graphs: Sequence[Graph], descriptors: Array | None, *, edges: bool, categories: bool
    ) -> Self:
        nodes = NodeCoder.fit(graphs, categories=categories)
        counts = None
        if edges and len(graphs) >= _GRAPHS_FOR_COUNTS:  # In fewer, counts are mostly chance.
            bare = edge_table(graphs, nodes.edge_labels, None, warn=False)
            counts = NeighbourhoodCounts.fit(nodes.encode(graphs, bare, warn=False), bare)
        return cls(
            nodes,
            EdgeCoder.fit(graphs) if edges else None,
            counts,
            None if descriptors is None else DescriptorCoder.fit(descriptors),
        )

    @property
    def node_features(self) -> int:
        return self.nodes.feature_count + RADII * (self.neighbourhoods is not None)

    @property
    def edge_features(self) -> int:
        return self.edges.feature_count(len(self.nodes.edge_labels)) if self.edges else 0

    def encode(
        self,
        graphs: Sequence[Graph],
        *,
        warn: bool,
        descriptors: Array | None = None,
        trained_on: Array | None = None,
    ) -> Tables:
        """``descriptors`` may be given if they are at hand. ``trained_on`` is for training only."""
        edges = None
        if self.edges or len(self.nodes.edge_labels):
            edges = edge_table(graphs, self.nodes.edge_labels, self.edges, warn=warn)
        nodes = self.nodes.encode(graphs, edges, warn=warn)
        if self.neighbourhoods is not None and edges is not None:
            counts = self.neighbourhoods.encode(nodes, edges, trained_on)
            nodes = nodes._replace(features=np.hstack([nodes.features, counts]))
        if self.descriptors is None:
            return Tables(nodes, edges, None)
        raw = molecule_descriptors(graphs) if descriptors is None else descriptors
        return Tables(nodes, edges, self.descriptors.encode(raw))


@dataclass(frozen=True)
class Inputs(Tables):
    """Graphs made ready for one model.

    Attributes:
        design: The inputs of the linear fit, a row for each prediction.
        distances: Whether pairs also get Gaussians of their distance.
        estimates: Those of :mod:`qgt_gtqc.nn.similarity`, where the model has them.
    """

    pairs: PairStore
    design: Array
    distances: bool
    estimates: Array | None = None

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.nodes.starts)

    def collate(
        self, indices: Array, pairs: Tensor, device: torch.device, noise: Noise | None = None
    ) -> Batch:
        """These graphs as a batch, with their ``pairs`` from the store."""
        (rows, mask), pairs = node_rows(self.nodes, indices), pairs.to(device)
        arrays = self.nodes.labels[rows], self.nodes.features[rows], mask
        labels, features, present = (torch.from_numpy(array).to(device) for array in arrays)
        if self.distances:
            graphs = [self.pairs.graphs[k] for k in indices]
            pairs = torch.cat([pairs, distance_channels(graphs, mask, device)], dim=-1)
        edges = None
        if self.edges is not None and self.edges.features.shape[1]:
            edges = batch_edges(self.edges, self.nodes, indices, device)
        descriptors, estimates = (
            None if table is None else torch.from_numpy(table[indices]).to(device, torch.float32)
            for table in (self.descriptors, self.estimates)
        )
        return Batch(labels, features, present, pairs, edges, descriptors, noise, estimates)
