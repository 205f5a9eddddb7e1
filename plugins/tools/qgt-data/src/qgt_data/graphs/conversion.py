"""Whatever holds graphs in Python, as a Dataset."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError
from qgt_data.chemistry.molecules import ATOM_CATEGORIES, from_rdkit, from_smiles
from qgt_data.dataset import Dataset, Task
from qgt_data.graphs.tensors import as_array, dgl_graphs, pyg_graphs, warn_counts
from qgt_data.labels.arrays import splits_of_masks, targets_of_array
from qgt_data.loading import load
from qgt_data.readers.networks.attributes import add_network
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Records, make_uniform

_MASKS = ("train_mask", "val_mask", "test_mask")
_DGL_NODE_INPUTS = ("feat", "x", "attr", "h", "node_attr", "node_labels")
_DGL_EDGE_INPUTS = ("feat", "edge_attr", "e", "attr", "edge_labels")


@dataclass
class _Gathered:
    """Graphs, and the targets and masks that the user's objects carry."""

    graphs: list[Graph] = field(default_factory=list)
    targets: list[Array] = field(default_factory=list)
    masks: list[Any] = field(default_factory=list)
    node_names: list[Array] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)
    own_codes: bool = False


def _library(item: Any) -> str | None:
    modules = {kind.__module__.partition(".")[0] for kind in type(item).__mro__}
    if "torch_geometric" in modules and hasattr(item, "stores"):
        return "torch_geometric"
    if "dgl" in modules and hasattr(item, "ndata"):
        return "dgl"
    return next(iter(modules & {"networkx", "rdkit"}), None)


def _add_dgl(found: _Gathered, graph: Any, labelled: bool) -> None:
    """DGL fixes no names, so these are the ones that its own data sets use."""
    names = {
        "features": next((name for name in _DGL_NODE_INPUTS if name in graph.ndata), None),
        "node_labels": "label" if labelled and "label" in graph.ndata else None,
        "edge_features": next((name for name in _DGL_EDGE_INPUTS if name in graph.edata), None),
        "weights": next((name for name in ("weight", "w") if name in graph.edata), None),
    }
    found.graphs += dgl_graphs(graph, found.notes, **names)
    for name in {*graph.ndata, *graph.edata} - {*names.values(), *_MASKS, "label", "_ID"}:
        found.notes[f"{{:,}} DGL graph(s) have {name!a}, which is not used. See from_dgl."] += 1
    if not labelled and "label" in graph.ndata:
        found.targets.append(as_array(graph.ndata["label"]))
    found.masks = [graph.ndata.get(name) for name in _MASKS]


def _add(found: _Gathered, item: Any, labelled: bool) -> None:
    library = _library(item)
    found.own_codes |= library in ("torch_geometric", "dgl")
    if isinstance(item, Graph):
        found.graphs.append(item)
    elif isinstance(item, tuple | list) and len(item) == 2 and np.ndim(item[1]) < 2:
        _add(found, item[0], True)
        found.targets.append(as_array(item[1]).reshape(1, -1))
    elif isinstance(item, str):
        try:
            found.graphs.append(from_smiles(item))
        except InputError as error:
            raise InputError(f"Item {len(found.graphs)}: {error}") from None
    elif library == "rdkit":
        found.graphs.append(from_rdkit(item))
    elif library == "networkx":
        records, name = Records(), item.graph.get("name") or None
        add_network(records, item, name, f"NetworkX graph {len(found.graphs)}", Reading())
        found.graphs += records.graphs
        found.node_names += records.node_names
        found.notes.update(records.counts)
    elif library == "torch_geometric":
        found.graphs += (graphs := pyg_graphs(item, found.notes))
        if getattr(item, "y", None) is not None:
            y = np.atleast_1d(as_array(item.y))
            found.targets.append(y if len(y) in (len(graphs), item.num_nodes) else y[None])
        found.masks = [getattr(item, name, None) for name in _MASKS]
    elif library == "dgl":
        _add_dgl(found, item, labelled)
    else:
        raise InputError(
            "Expected a qgt Graph, a SMILES or a graph of NetworkX, PyG, DGL or RDKit, but item "
            f"{len(found.graphs)} is {type(item).__name__}."
        )


def _with_targets(data: Dataset, y: Any, task: Task | None, masks: list[Any]) -> Dataset:
    values, sizes = as_array(y), [graph.n for graph in data]
    if values.ndim not in (1, 2) or len(values) not in (len(data), sum(sizes)):
        raise InputError(
            f"y must have a row for each of the {len(data):,} graph(s) or {sum(sizes):,} nodes, "
            f"not shape {values.shape}."
        )
    per_node = len(values) != len(data)
    names = getattr(y, "columns", [y.name] if getattr(y, "name", None) else None)
    targets = targets_of_array(values, task, names, of_nodes=per_node)
    known = None if targets.known.all() else targets.known
    data = replace(data, task=targets.task, target_names=targets.names, target_problem="")
    if not per_node:
        if known is not None and targets.values.ndim == 1:
            raise InputError(f"Graph {np.argmin(known)} has no class in y. Leave it out.")
        return replace(data, targets=targets.values, labelled=known, node_targets=None)
    cuts, splits = np.cumsum(sizes)[:-1], data.node_splits
    if len(data) == 1 and masks and masks[0] is not None:
        splits = splits_of_masks([m if m is None else as_array(m) for m in masks], targets.known)
    return replace(
        data,
        targets=None,
        node_targets=tuple(np.split(targets.values, cuts)),
        node_labelled=None if known is None else tuple(np.split(known, cuts)),
        node_splits=splits,
        target_problem="This learns about whole graphs, and the targets belong to nodes.",
    )


def _conventions(found: _Gathered) -> dict[str, Any]:
    """How to read files for a model of these graphs."""
    first, some = found.graphs[0], found.graphs[:100]
    if found.own_codes:
        return {"own_codes": True}
    width = 0 if first.node_categories is None else first.node_categories.shape[1]
    if first.smiles is None or width != len(ATOM_CATEGORIES):
        return {}
    with_hydrogens = sum(g.node_labels is not None and 1 in g.node_labels for g in some)
    return {"hydrogens": "add" if 2 * with_hydrogens > len(some) else "remove"}


def as_dataset(graphs: Any, y: Any = None, task: Task | None = None) -> Dataset:
    """A Dataset from a path, a PyG or DGL data set or batch, or a list of graphs or SMILES.

    Args:
        graphs: The items may be qgt, NetworkX, PyG or DGL graphs, RDKit molecules or SMILES, or
            (graph, target) pairs.
        y: A row for each graph, or for each node. By default, what the graphs carry.
        task: By default, words and whole numbers of up to 10 values are classes, as are several
            columns of 0 and 1.
    """
    if isinstance(graphs, str | os.PathLike):
        graphs = load(graphs, task=task if y is None else None)  # type: ignore[arg-type]
    found = _Gathered()
    if isinstance(graphs, Dataset):
        data = graphs
        if y is None and task not in (None, data.task) and data.targets is not None:
            relabelled = _with_targets(data, data.targets, task, [])
            return replace(relabelled, target_names=data.target_names)
    else:
        if isinstance(graphs, Graph) or _library(graphs):
            graphs = [graphs]
        elif not isinstance(graphs, Iterable) and not hasattr(graphs, "__getitem__"):
            raise InputError(f"Expected graphs, not {type(graphs).__name__}.")
        items = graphs if isinstance(graphs, Iterable) else (graphs[k] for k in range(len(graphs)))
        for item in items:
            _add(found, item, False)
        if not found.graphs:
            raise InputError("There are no graphs.")
        warn_counts(found.notes)
        named = len(found.node_names) == len(found.graphs)
        if named:
            found.graphs = make_uniform(
                found.graphs, [f"graph {k}" for k in range(len(found.graphs))]
            )
        data = Dataset(
            tuple(found.graphs),
            name=name if isinstance(name := getattr(graphs, "name", ""), str) else "",
            options=_conventions(found),
            target_problem="The graphs have no targets. Pass y.",
            node_names=tuple(found.node_names) if named else None,
        )
        if y is None and found.targets:
            y = np.concatenate([own.reshape(len(own), -1) for own in found.targets])
    return data if y is None else _with_targets(data, y, task, found.masks)
