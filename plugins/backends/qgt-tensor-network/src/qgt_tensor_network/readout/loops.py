"""How far loops move the values that `trees` gives, in a network too wide to contract.

To first order each loop acts alone. So for a word, every shortest loop through one of its qubits is
contracted in turn together with the word's tree, and the changes in the value are added up.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from qgt_core.states import PAULI
from qgt_tensor_network.network import Site, Word
from qgt_tensor_network.readout.trees import parents_towards, tree_of

_Bonds = frozenset[frozenset[int]]

_MOST_WORK = 1e11


def _path(parents: dict[int, int | None], qubit: int) -> Iterable[frozenset[int]]:
    while (parent := parents.get(qubit)) is not None:
        yield frozenset((qubit, parent))
        qubit = parent


def _shortest_loops(sites: dict[int, Site], qubits: Iterable[int]) -> set[_Bonds]:
    """For each bond at these qubits that lies on a loop, the shortest such loop."""
    loops = set()
    for qubit in qubits:
        for first in sites[qubit].neighbours:
            if way_round := list(_path(parents_towards(sites, qubit, first), first)):
                loops.add(frozenset([*way_round, frozenset((qubit, first))]))
    return loops


def girth(sites: dict[int, Site]) -> float:
    """The length of the shortest loop; infinite for a tree."""
    inner = [qubit for qubit, site in sites.items() if len(site.neighbours) > 1]
    return min(map(len, _shortest_loops(sites, inner)), default=math.inf)


def _value(sites: dict[int, Site], bonds: _Bonds, letters: dict[int, str]) -> float:
    """The word's value with ``bonds`` contracted exactly, and diag(lambda) beyond all others."""
    import cotengra

    plain, measured, axes = [], [], []
    for qubit in sorted({*letters, *(q for bond in bonds for q in bond)}):
        tensor, neighbours, values = sites[qubit]
        own = [frozenset((qubit, other)) for other in neighbours]
        roots = [np.ones(1) if b in bonds else np.sqrt(v) for b, v in zip(own, values, strict=True)]
        ket = tensor * math.prod(np.ix_(*roots))
        acted = np.tensordot(PAULI[letters[qubit]], ket, 1) if qubit in letters else ket
        plain += [ket, ket.conj()]
        measured += [acted, ket.conj()]
        for layer in ("ket", "bra"):
            axes.append([qubit, *((b, layer if b in bonds else qubit) for b in own)])
    tree = cotengra.array_contract_tree(
        axes, (), shapes=[t.shape for t in plain], optimize="greedy"
    )
    if tree.contraction_cost() > _MOST_WORK:
        return math.inf
    return float((tree.contract(measured) / tree.contract(plain)).real)


def loop_effect(sites: dict[int, Site], words: Sequence[Word]) -> float:
    """The most that loops move the value of any of these words."""
    worst, shortest = 0.0, girth(sites)
    for word, qubits in words:
        letters, parents = dict(zip(qubits, word, strict=True)), tree_of(sites, qubits)[1]
        tree = frozenset(bond for qubit in qubits for bond in _path(parents, qubit))
        if len(qubits) > 2 and len(tree) > shortest / 2:
            return math.inf  # The word can close a loop itself, which no small correction covers.
        alone = _value(sites, tree, letters)
        loops = _shortest_loops(sites, {*qubits, *(q for bond in tree for q in bond)})
        changes = [abs(_value(sites, tree | loop, letters) - alone) for loop in loops]
        worst = max(worst, float(np.nan_to_num(sum(changes), nan=math.inf, posinf=math.inf)))
    return worst
