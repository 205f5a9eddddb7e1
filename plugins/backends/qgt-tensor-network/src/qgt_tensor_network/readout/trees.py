"""Values as if the network had no loops (belief propagation).

A word's qubits are joined by shortest paths into a tree. The tree is contracted exactly, from its
leaves to its root, and all that lies beyond each other bond is replaced by diag(lambda).
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from qgt_core import Array
from qgt_core.states import PAULI
from qgt_tensor_network.network import Site, Word

_Branch = tuple[int, str, tuple["_Branch", ...]]
"""A qubit, its letter or "", and the branches that hang from it."""


def parents_towards(
    sites: dict[int, Site], root: int, avoided: int | None = None
) -> dict[int, int | None]:
    """The next qubit on a shortest path to ``root``, for each qubit that has one.

    No path uses the bond between ``root`` and ``avoided``.
    """
    parents: dict[int, int | None] = {root: None}
    queue = [root]
    for qubit in queue:
        for neighbour in sites[qubit].neighbours:
            if neighbour not in parents and (qubit, neighbour) != (root, avoided):
                parents[neighbour] = qubit
                queue.append(neighbour)
    return parents


def tree_of(sites: dict[int, Site], qubits: Sequence[int]) -> tuple[int, dict[int, int | None]]:
    """The root from which shortest paths join the qubits with the fewest bonds, and its parents."""

    def size(root: int) -> int:
        parents, reached = parents_towards(sites, root), set()
        for qubit in qubits:
            while (parent := parents.get(qubit)) is not None and qubit not in reached:
                reached.add(qubit)
                qubit = parent
        return len(reached)

    root = min(qubits, key=size) if len(qubits) > 2 else qubits[0]
    return root, parents_towards(sites, root)


def _branch(qubit: int, children: dict[int, set[int]], letters: dict[int, str]) -> _Branch:
    below = tuple(_branch(child, children, letters) for child in sorted(children[qubit]))
    return qubit, letters.get(qubit, ""), below


def _times(tensor: Array, axis: int, matrix: Array) -> Array:
    """sum_a tensor[..., a, ...] matrix[a, b], with b in the place of a."""
    return np.moveaxis(np.tensordot(tensor, matrix.astype(tensor.dtype), (axis, 0)), -1, axis)


def tree_values(sites: dict[int, Site], words: Sequence[Word]) -> Array:
    """The value of each word."""

    @cache
    def message(branch: _Branch, parent: int | None) -> Array:
        """What the branch contributes on its bond to ``parent``; at the root, a number."""
        qubit, letter, below = branch
        tensor, neighbours, values = sites[qubit]
        incoming = {child[0]: message(child, qubit) for child in below}
        plain = [
            np.ones(1, own.dtype) if other in incoming or other == parent else own
            for other, own in zip(neighbours, values, strict=True)
        ]
        ket = tensor * math.prod(np.ix_(*plain))
        for other, matrix in incoming.items():
            ket = _times(ket, 1 + neighbours.index(other), matrix)
        if letter:
            ket = _times(ket, 0, PAULI[letter].T)
        kept = () if parent is None else (1 + neighbours.index(parent),)
        summed = [axis for axis in range(tensor.ndim) if axis not in kept]
        return np.tensordot(ket, tensor.conj(), (summed, summed))

    tree = cache(lambda qubits: tree_of(sites, qubits))

    def value(letters: dict[int, str]) -> float:
        if not letters:
            return 1.0
        qubits, children = tuple(letters), defaultdict(set)
        root, parents = tree(qubits if len(qubits) > 2 else qubits[:1])
        for qubit in letters.keys() & parents.keys():
            while (parent := parents[qubit]) is not None:
                children[parent].add(qubit)
                qubit = parent
        measured, norm = (message(_branch(root, children, own), None) for own in (letters, {}))
        elsewhere = {qubit: letter for qubit, letter in letters.items() if qubit not in parents}
        return float((measured / norm).real) * value(elsewhere)

    return np.array([value(dict(zip(qubits, word, strict=True))) for word, qubits in words])
