"""From a data set to an untrained model. Every statistic comes from the training part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import qgt_data
from qgt_core import Array, Backend, Graph, InputError, choose_backend
from qgt_data import Dataset, Split
from qgt_gtqc.inputs.classical import CLASSICAL
from qgt_gtqc.inputs.encoding import Coders, Inputs, molecule_descriptors
from qgt_gtqc.inputs.targets import LARGEST_TARGET, composition, target_coder_type
from qgt_gtqc.model import GraphModel
from qgt_gtqc.quantum.amplitudes import TIMES
from qgt_gtqc.quantum.angles import time_unit
from qgt_gtqc.settings import ResolvedSettings, Settings
from qgt_gtqc.stored import Description
from qgt_gtqc.training.devices import choose_device


@dataclass(frozen=True)
class Examples:
    """Targets for items (graphs, or nodes), each item's graph, and the split of the items."""

    y: Array
    graph_of: Array
    split: Split

    def graphs(self, items: Array) -> Array:
        return np.unique(self.graph_of[items])


def examples_of(
    data: Dataset, split: Split | str | None, seed: int, validation: float, test: float
) -> Examples:
    graph_of = np.arange(len(data))
    if data.node_targets is None:
        y = data.require_targets()
    else:
        graph_of = np.repeat(graph_of, [graph.n for graph in data])
        y = np.concatenate(data.node_targets)
    if len(y) != len(graph_of):
        raise InputError(f"There are {len(y)} targets, but {len(graph_of)} are needed.")
    if data.task == "regression" or y.ndim == 2:
        y = y.reshape(len(y), -1).astype(float)
        if len(bad := np.flatnonzero((np.abs(y) > LARGEST_TARGET).any(axis=1))):
            raise InputError(
                f"A target of {data.graphs[graph_of[bad[0]]]} is too large. Rescale it."
            )
    if not isinstance(split, Split):
        split = qgt_data.choose_split(data, split, seed=seed, validation=validation, test=test)
    return Examples(y, graph_of, split)


def _channels(settings: ResolvedSettings) -> int:
    if settings.pairs == "correlators":
        return 9 * (settings.heads or 1) * (settings.layers if settings.recipe.as_published else 1)
    counts = {kind: count for kind, (_, count) in CLASSICAL.items()}
    return (counts | {"amplitudes": 2 * TIMES, "aggregator": 1})[settings.pairs]


def _describe(
    data: Dataset, graphs: Sequence[Graph], settings: ResolvedSettings, backend: Backend
) -> Description:
    extended, nodes = not settings.recipe.as_published, sum(graph.n for graph in graphs)
    in_space = all(g.positions is not None and g.weights is not None for g in graphs)
    sees_six = backend is not None and not choose_backend(backend).capabilities.all_correlators
    return Description(
        task=str(data.task),
        per_node=data.node_targets is not None,
        target_names=data.target_names,
        pairs=settings.pairs,
        channels=_channels(settings),
        symmetric=sees_six and settings.pairs == "correlators",
        distances=extended and in_space,
        summaries=extended,
        pooling=0.5 if extended and data.task == "classification" else 0.0,
        mean_nodes=nodes / len(graphs),
        mean_degree=2 * sum(len(graph.edges) for graph in graphs) / nodes,
        time_unit=time_unit(graphs),
    )


def untrained_model(
    data: Dataset, examples: Examples, settings: Settings, backend: Backend, device: str | None
) -> tuple[GraphModel, Inputs]:
    """A calibrated model, and all of the data made ready for it."""
    target_device, train_items = choose_device(device), examples.split.train
    indices = examples.graphs(train_items)
    seen = [data.graphs[k] for k in indices]
    resolved = settings.resolved(str(data.task), len(seen))
    about = _describe(data, seen, resolved, backend)
    descriptors = None
    if resolved.descriptors and not about.per_node and all(g.smiles for g in data.graphs):
        descriptors = molecule_descriptors(data.graphs)
    # Edges that only say how far apart two atoms are add nothing to the distances of all pairs.
    bonded = not about.distances or any(graph.edge_labels is not None for graph in seen)
    coders = Coders.fit(
        seen,
        None if descriptors is None else descriptors[indices],
        edges=about.summaries and bonded and about.mean_degree > 0,
        categories=about.summaries,
    )
    tables = coders.encode(data.graphs, warn=False, descriptors=descriptors, trained_on=indices)
    design = composition(tables.nodes, len(coders.nodes.node_labels), per_node=about.per_node)
    coder_type = target_coder_type(about.task, several=examples.y.ndim == 2)
    target_coder = coder_type.fit(examples.y[train_items], design[train_items])
    model = GraphModel(resolved, about, coders, target_coder, backend).to(target_device)
    inputs = model.prepare(data.graphs, tables=tables)
    inputs.pairs.check()
    if resolved.train_angles == "frozen":
        inputs.pairs.prefetch(examples.graphs(np.concatenate(examples.split)))
    model.calibrate(inputs, indices)
    return model, inputs
