"""Values from a network that is narrow enough to be pressed into a chain, loops and all.

The qubits are put in an order that few bonds cross, and absorbed one by one into a matrix product
state

    psi(s_1, ..., s_n) = B_1[s_1] B_2[s_2] ... B_n[s_n],    sum_s B_k[s]^+ B_k[s] = 1.

Each link of the chain stands for all the bonds that cross it, and drops its least likely states.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from qgt_core import Array
from qgt_core.runs.resources import require_memory
from qgt_core.states import PAULI
from qgt_tensor_network.network import Site, Word

_ORDERS_KEPT = 40


def narrow_order(sites: dict[int, Site], widest: float) -> tuple[list[int], float]:
    """An order of the qubits, and the most combinations of bond indices that cross one link.

    A beam search grows the orders with the least sum of those combinations. It ends without
    an order once they all pass ``widest``.
    """
    bits = {
        qubit: dict(
            zip(site.neighbours, (math.log2(len(v)) for v in site.schmidt_values), strict=True)
        )
        for qubit, site in sites.items()
    }
    # For each set of placed qubits: (the sum so far, bits crossing now, the most so far, order).
    beam: dict[frozenset[int], tuple[float, float, float, tuple[int, ...]]]
    beam = {frozenset(): (0.0, 0.0, 0.0, ())}
    for _ in sites:
        grown: dict[frozenset[int], tuple[float, float, float, tuple[int, ...]]] = {}
        for placed, (total, crossing, most, order) in beam.items():
            beside = {to for qubit in placed for to in bits[qubit]} - placed
            for qubit in beside or sites.keys() - placed:
                now = crossing + sum(-b if to in placed else b for to, b in bits[qubit].items())
                entry = (total + 2 ** min(now, 500), now, max(most, now), (*order, qubit))
                key = placed | {qubit}
                grown[key] = min(grown.get(key, entry), entry)
        beam = dict(heapq.nsmallest(_ORDERS_KEPT, grown.items(), key=lambda item: item[1]))
        if min(entry[2] for entry in beam.values()) > math.log2(widest):
            return [], math.inf
    ((_, _, most, order),) = beam.values()
    return list(order), 2 ** min(most, 500)


def least_link(sites: dict[int, Site], order: Sequence[int]) -> float:
    """Roughly the fewest states that the chain's widest link needs: prod (sum lambda)**2."""
    placed, now, most = set(), 1.0, 1.0
    for qubit in order:
        for neighbour, values in zip(*sites[qubit][1:], strict=True):
            now *= float(values.sum()) ** (-2 if neighbour in placed else 2)
        placed.add(qubit)
        most = max(most, now)
    return most


def _likely_columns(matrix: Array, dropped: float) -> tuple[Array, float]:
    """The columns that hold nearly all the weight, and the weight of the others.

    Most combinations of several bonds' indices are very unlikely.
    """
    parts = matrix.view(matrix.real.dtype)
    weights = np.einsum("ij,ij->j", parts, parts).reshape(-1, 2).sum(axis=1, dtype=float)
    order = np.argsort(weights)
    tails = np.append(0, np.cumsum(weights[order])) / weights.sum()
    count = np.count_nonzero(tails[1:] <= dropped)
    return np.sort(order[count:]), float(tails[count])


def _likely_states(matrix: Array, dropped: float, widest: int) -> tuple[Array, float]:
    """Orthonormal columns that span most of the matrix's range, and the weight left out."""
    if matrix.shape[1] < len(matrix):
        vectors, values, _ = linalg.svd(matrix, full_matrices=False, check_finite=False)
        weights = values**2
    else:
        herk = linalg.get_blas_funcs("herk", [matrix])
        gram = herk(1.0, matrix.T, trans=2).conj()
        weights, vectors = linalg.eigh(gram, lower=False, check_finite=False, driver="evd")
        weights, vectors = weights[::-1].clip(0), vectors[:, ::-1]
    tails = np.append(np.cumsum(weights[::-1])[::-1], 0) / weights.sum()
    kept = min(np.count_nonzero(tails > dropped), widest)
    return np.ascontiguousarray(vectors[:, :kept]), float(tails[kept])


def as_chain(
    sites: dict[int, Site], order: Sequence[int], dropped: float, widest: int, dtype: Any
) -> tuple[list[Array], float]:
    """The (left link, 2, right link) tensors B, and the most weight that one link dropped.

    A link drops states of total weight ``dropped``, and more if it would be wider than ``widest``.
    """
    rest = np.ones(1, dtype)  # Axis 0 is the last link; the others are the bonds that cross it.
    crossing: list[tuple[int, int]] = []
    chain, worst = [], 0.0
    for qubit in order:
        tensor, neighbours, values = sites[qubit]
        behind = [leg for leg, to in enumerate(neighbours) if (to, qubit) in crossing]
        # With all of lambda on the crossing bonds, the states ahead are close to orthonormal.
        scales = [own ** (-0.5 if leg in behind else 0.5) for leg, own in enumerate(values)]
        tensor = (tensor * math.prod(np.ix_(*scales))).astype(dtype)
        closed = [1 + crossing.index((neighbours[leg], qubit)) for leg in behind]
        size = rest.nbytes * tensor.size / math.prod(len(values[leg]) for leg in behind) ** 2
        require_memory(4 * size, "Measuring the network", "Raise the backend's tolerance option.")
        joined = np.tensordot(rest, tensor, (closed, [1 + leg for leg in behind]))
        joined = np.moveaxis(joined, rest.ndim - len(closed), 1)
        crossing = [bond for bond in crossing if bond[1] != qubit]
        crossing += [(qubit, to) for leg, to in enumerate(neighbours) if leg not in behind]
        matrix = np.ascontiguousarray(joined).reshape(2 * len(joined), -1)
        used, ignored = _likely_columns(matrix, dropped / 4)
        columns = matrix.take(used, axis=1)
        states, lost = _likely_states(columns, dropped - ignored, widest)
        chain.append(states.reshape(len(joined), 2, -1))
        kept = states.conj().T @ columns
        rest = np.zeros((len(kept), matrix.shape[1]), dtype)
        rest[:, used] = kept / np.linalg.norm(kept)
        rest, worst = rest.reshape(-1, *joined.shape[2:]), max(worst, lost + ignored)
    return chain, worst


def _acted(tensor: Array, letter: str) -> Array:
    return PAULI[letter].astype(tensor.dtype) @ tensor if letter else tensor


def _passed(ket: Array, bra: Array, matrices: Array) -> Array:
    """sum_s ket[s] R bra[s]^+ for each R of a stack: what the link one to the left then sees."""
    half = ket.reshape(-1, ket.shape[2]) @ matrices
    return half.reshape(len(matrices), len(ket), -1) @ bra.reshape(len(bra), -1).conj().T


def chain_values(chain: list[Array], order: Sequence[int], words: Sequence[Word]) -> Array:
    """The value of each word, from one sweep from right to left.

    The sweep carries a matrix for each distinct ending of a word that is still open. A word is
    closed at its leftmost letter, since all that lies further left contracts to the identity.
    """
    place = {qubit: k for k, qubit in enumerate(order)}
    closing: dict[int, dict[str, list[tuple[int, Any]]]] = defaultdict(lambda: defaultdict(list))
    opening: dict[int, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
    needed_until: dict[Any, int] = {(): 0}
    for index, (word, qubits) in enumerate(words):
        ending: tuple[Any, ...] = ()
        *inner, last = sorted(zip((place[q] for q in qubits), word, strict=True), reverse=True)
        for (at, letter), following in zip(inner, [*inner, last][1:], strict=True):
            opening[at][letter].add(ending)
            ending = (at, letter, ending)
            needed_until[ending] = min(needed_until.get(ending, at), following[0])
        closing[last[0]][last[1]].append((index, ending))
    endings: list[Any] = [()]
    values, matrices = np.zeros(len(words)), np.ones((1, 1, 1), chain[0].dtype)
    for at in reversed(range(len(chain))):
        tensor, row = chain[at], {ending: k for k, ending in enumerate(endings)}
        columns = tensor.reshape(-1, tensor.shape[2])
        for letter, members in closing[at].items():
            closer = _acted(tensor, letter).reshape(columns.shape).T @ columns.conj()
            found = (matrices.reshape(len(matrices), -1) @ closer.ravel()).real
            values[[index for index, _ in members]] = found[[row[own] for _, own in members]]
        groups = {"": [ending for ending in endings if needed_until[ending] < at]}
        groups |= {letter: list(own) for letter, own in opening[at].items()}
        count = sum(map(len, groups.values()))
        need = 6 * count * matrices.itemsize * max(tensor.shape) ** 2
        require_memory(need, "Measuring the network", "Measure fewer values at a time.")
        if count:
            parts = [
                _passed(_acted(tensor, letter), tensor, matrices[[row[e] for e in own]])
                for letter, own in groups.items()
            ]
            matrices = np.concatenate(parts)
        endings = [(at, letter, e) if letter else e for letter, own in groups.items() for e in own]
    return values
