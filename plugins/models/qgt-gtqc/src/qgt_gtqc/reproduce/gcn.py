"""The plain GCN of the paper's figure 2, with every seed trained in one batch."""

import itertools
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from qgt_core import Array, Graph
from qgt_core.cache import content_key, source_hash
from qgt_core.runs.folders import MANIFEST, read_run, writing_run

Layer = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Gcn:
    """A network and its training. With no eigenmaps every node gets the same input."""

    eigenmaps: int
    layers: int = 2
    width: int = 20
    epochs: int = 600
    learning_rate: float = 0.01


def _normalised(adjacency: Array) -> Array:
    scale = adjacency.sum(axis=1) ** -0.5
    return scale[:, None] * adjacency * scale


def eigenmaps(graph: Graph, count: int) -> Array:
    """A connected graph's lowest normalised-Laplacian eigenvectors after the first, of RMS 1."""
    vectors = np.linalg.eigh(np.eye(graph.n) - _normalised(graph.adjacency()))[1]
    return vectors[:, 1 : 1 + count] * graph.n**0.5


def mixing_matrix(graph: Graph) -> Tensor:
    """The adjacency matrix with self loops, normalised on both sides."""
    return torch.from_numpy(_normalised(graph.adjacency() + np.eye(graph.n))).float()


def outputs(mixing: Tensor, nodes: Tensor, layers: list[Layer]) -> Tensor:
    """(seeds, nodes, classes), from (seeds, in, out) weights and (seeds, 1, out) biases."""
    for k, (weight, bias) in enumerate(layers):
        nodes = mixing @ ((nodes.relu() if k else nodes) @ weight) + bias
    return nodes


def _initial(sizes: list[int], seeds: int) -> list[Layer]:
    generators, layers = [torch.Generator().manual_seed(seed) for seed in range(seeds)], []
    for shape in itertools.pairwise(sizes):
        drawn = [torch.nn.init.xavier_uniform_(torch.empty(shape), generator=g) for g in generators]
        bias = torch.zeros(seeds, 1, shape[1])
        layers.append((torch.stack(drawn).requires_grad_(), bias.requires_grad_()))
    return layers


def accuracies(graph: Graph, labels: Array, gcn: Gcn, seeds: int) -> list[float]:
    """Each seed's training accuracy after the last epoch. Adam keeps the seeds independent."""
    inputs = eigenmaps(graph, gcn.eigenmaps) if gcn.eigenmaps else np.ones((graph.n, 1))
    nodes, mixing = torch.from_numpy(inputs).float(), mixing_matrix(graph)
    goals = torch.from_numpy(labels).expand(seeds, -1)
    sizes = [inputs.shape[1], *[gcn.width] * (gcn.layers - 1), int(labels.max()) + 1]
    layers = _initial(sizes, seeds)
    optimiser = torch.optim.Adam(itertools.chain(*layers), gcn.learning_rate, fused=True)
    for _ in range(gcn.epochs):
        optimiser.zero_grad()
        (seeds * cross_entropy(outputs(mixing, nodes, layers).mT, goals)).backward()
        optimiser.step()
    return (outputs(mixing, nodes, layers).argmax(dim=-1) == goals).double().mean(dim=1).tolist()


def stored_accuracies(graph: Graph, labels: Array, gcn: Gcn, seeds: int, runs: Path) -> list[float]:
    """:func:`accuracies`, kept under ``runs`` in a folder that is named after the job."""
    key = content_key(graph, labels, asdict(gcn), seeds, source_hash(Gcn))
    folder = runs / f"gcn-{key[:12]}"
    if not (folder / MANIFEST).exists():
        start = time.process_time()
        found = accuracies(graph, labels, gcn, seeds)
        record = {"settings": asdict(gcn), "accuracies": found}
        with writing_run(folder, "gcn", record | {"cpu_seconds": time.process_time() - start}):
            pass
    return list(read_run(folder, "gcn")["accuracies"])
