"""A node's chemistry, or any other categories of it and its edges, as a few nested codes.

Each node gets four codes, and each code says more than the one before:

    1. its label                                        carbon
    2. and its categories                               aromatic, neutral, one hydrogen, in a ring
    3. and the kinds of its edges                       two aromatic bonds
    4. and the label at the far end of each of them     to a carbon and to a nitrogen

Two nodes' inner product is the share of codes on which they agree. A code is a 64-bit hash, so it
needs no vocabulary and ignores the order of nodes. Run folders hold codes: never change the hash.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Graph, InputError

FIELDS = ("node_labels", "node_categories", "edge_labels", "edge_categories")
_ROUNDS_FOR_KEYS = 3


def scramble(key: Any) -> Any:
    """The finaliser of SplitMix64, for uint64: nearby keys give unrelated bits."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


def _joined(first: Array, second: Array) -> Array:
    return np.asarray(scramble(scramble(first + np.uint64(1)) + second))


def _holders(graphs: Sequence[Graph], field: str) -> Sequence[Graph]:
    """The graphs that have any node or edge to describe."""
    return [graph for graph in graphs if len(graph.edges)] if "edge" in field else graphs


def _width(values: Array | None) -> int:
    return 0 if values is None else 1 if values.ndim == 1 else values.shape[1]


def form_of(graphs: Sequence[Graph]) -> tuple[int, ...]:
    """How many columns the graphs have in each of FIELDS."""
    return tuple(
        max((_width(getattr(g, f)) for g in _holders(graphs, f)), default=0) for f in FIELDS
    )


def _hashed(graphs: Sequence[Graph], field: str, width: int, count: int) -> Array:
    """One number for each node or edge. The label 6 equals the label "6"."""
    codes, holders = np.zeros(count, np.uint64), _holders(graphs, field)
    if not width or not holders:
        return codes
    for graph in holders:
        if (own := _width(getattr(graph, field))) != width:
            raise InputError(
                f"The kernel expects {width} column(s) of {field.replace('_', ' ')}, but {graph} "
                f"has {own}. Read all graphs from one kind of file, or set features to labels."
            )
    values = np.concatenate([getattr(graph, field) for graph in holders])
    if values.ndim == 1:
        distinct, which = np.unique(values, return_inverse=True)
        texts = (text.encode(errors="surrogatepass") for text in distinct.astype(str))
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
        return np.frombuffer(digests, "<u8")[which]
    for column in values.T:
        codes = _joined(codes, column.astype(np.uint64))
    return codes


def edge_ends(graphs: Sequence[Graph]) -> tuple[Array, Array]:
    """Both directions of every edge, with the nodes of all graphs numbered end to end."""
    starts = np.cumsum([0, *(graph.n for graph in graphs)])
    shifts = np.repeat(starts[:-1], [len(graph.edges) for graph in graphs])
    i, j = np.concatenate([graph.edges for graph in graphs]).T + shifts
    return np.concatenate([i, j]), np.concatenate([j, i])


def _with_edges(codes: Array, near: Array, seen: Array) -> Array:
    """Each node's code, joined with the multiset of what it sees along its edges."""
    sums = np.zeros(len(codes), np.uint64)
    np.add.at(sums, near, seen)
    return _joined(codes, sums)


def category_codes(graphs: Sequence[Graph], form: Sequence[int]) -> Array:
    """The (nodes, 4) codes, from the FIELDS that have a width in ``form``."""
    near, far = edge_ends(graphs)
    nodes, edges = sum(graph.n for graph in graphs), len(near) // 2
    parts = zip(FIELDS, form, (nodes, nodes, edges, edges), strict=True)
    label, categories, edge_label, edge_categories = (_hashed(graphs, *part) for part in parts)
    kinds, described = np.tile(_joined(edge_label, edge_categories), 2), _joined(label, categories)
    bonded = _with_edges(described, near, kinds)
    placed = _with_edges(bonded, near, _joined(kinds, label[far]))
    return np.stack([label, described, bonded, placed], axis=1)


def surroundings(graphs: Sequence[Graph], codes: Array) -> Array:
    """For each node, a hash of the codes within a few edges of it."""
    (near, far), keys = edge_ends(graphs), codes[:, -1]
    for _ in range(_ROUNDS_FOR_KEYS):
        keys = _with_edges(keys, near, keys[far])
    return keys
