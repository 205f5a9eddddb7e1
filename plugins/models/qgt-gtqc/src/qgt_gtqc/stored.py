"""A model's description and its run folder, and how folders of format 1 read in today's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qgt_gtqc.inputs.descriptors import DescriptorCoder
from qgt_gtqc.inputs.edges import EdgeCoder
from qgt_gtqc.inputs.encoding import Coders
from qgt_gtqc.inputs.neighbourhoods import NeighbourhoodCounts
from qgt_gtqc.inputs.nodes import NodeCoder
from qgt_gtqc.inputs.targets import TargetCoder, target_coder_type
from qgt_gtqc.nn.similarity import Similarity

WEIGHTS = "weights.safetensors"
_FORMAT_1_HAMILTONIANS = {"rydberg": "rydberg:format_1=true"}
_CODERS: dict[str, Any] = {
    "nodes": NodeCoder,
    "edges": EdgeCoder,
    "neighbourhoods": NeighbourhoodCounts,
    "descriptors": DescriptorCoder,
}


@dataclass(frozen=True)
class Description:
    """What a model took from its training data, apart from arrays.

    Attributes:
        pairs, channels: The kind of pair features, and how many of them a pair has.
        symmetric: The backend saw only the symmetric part of each 3 x 3 block of correlators.
        distances: The graphs are molecules in space, whose pairs also get their distances.
        summaries, pooling, mean_nodes, mean_degree: See :class:`qgt_gtqc.nn.shapes.Sizes`.
    """

    task: str
    per_node: bool
    target_names: Sequence[str]
    pairs: str
    symmetric: bool
    mean_nodes: float
    time_unit: float
    channels: int
    distances: bool = False
    summaries: bool = False
    pooling: float = 0.0
    mean_degree: float = 1.0


def write_arrays(folder: Path, **parts: Any) -> None:
    """An npz file for each dataclass of arrays that is not None."""
    for name, part in parts.items():
        if part is not None:
            np.savez_compressed(folder / f"{name}.npz", allow_pickle=False, **vars(part))


def _arrays(folder: Path, name: str) -> dict[str, Any]:
    with np.load(folder / f"{name}.npz") as arrays:
        return dict(arrays)


def read_coders(folder: Path, record: Mapping[str, Any]) -> tuple[Coders, TargetCoder]:
    listed = record.get("files", ["nodes.npz"])
    used = {name: kind for name, kind in _CODERS.items() if f"{name}.npz" in listed}
    targets = _arrays(folder, "targets")
    target_kind = target_coder_type(record["description"]["task"], several="shares" in targets)
    return Coders(**{n: kind(**_arrays(folder, n)) for n, kind in used.items()}), target_kind(
        **targets
    )


def read_similarity(folder: Path, record: Mapping[str, Any]) -> Similarity | None:
    there = "similarity.npz" in record.get("files", ())
    return Similarity(**_arrays(folder, "similarity")) if there else None


def upgraded(record: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A record's settings and description. A network of format 1 is today's with parts left out."""
    settings, about = dict(record["settings"]), dict(record["description"])
    if record["format_version"] > 1:
        return settings, about
    settings |= {"pair_noise": 0.0, "dropout": 0.0, "descriptors": False, "mixed_precision": False}
    if about["pairs"] == "correlators":
        name = settings["hamiltonian"]
        settings["hamiltonian"] = _FORMAT_1_HAMILTONIANS.get(name, name)
        states = settings["heads"] * (settings["layers"] if settings["preset"] == "paper" else 1)
        return settings, about | {"channels": 9 * states}
    settings |= dict.fromkeys(("heads", "hamiltonian", "anisotropy", "depth"))
    if about["pairs"] == "radial":
        about |= {"pairs": "couplings", "distances": True}
    return settings, about | {"channels": 9 if about["pairs"] == "walks" else 1}
