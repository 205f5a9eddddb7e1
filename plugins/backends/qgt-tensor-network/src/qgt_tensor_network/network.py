"""The state as a network of tensors, evolved by quimb's simple update."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array
from qgt_core.runs.resources import require_memory
from qgt_tensor_network.gates import Unitary

Word = tuple[str, tuple[int, ...]]
"""Letters, and the qubits that they act on in ascending order."""

_COPIES_IN_A_GATE = 6
_NEGLIGIBLE = 1e-10
"""Schmidt values below this, relative to the largest, are rounding noise.

A larger cutoff would be unsafe: on a short loop, values of 1e-6 can move a correlator by 1e-3.
"""


class Site(NamedTuple):
    """A qubit's tensor. Axis 0 is the qubit, and axis k + 1 is its bond to ``neighbours[k]``.

    Each bond's Schmidt values lambda are split evenly: the tensors at its ends hold sqrt(lambda).
    If the network had no loops, all that lies beyond a bond would then act as diag(lambda).
    """

    tensor: Array
    neighbours: list[int]
    schmidt_values: list[Array]

    def above(self, least: float) -> "Site":
        """The site without the Schmidt values below ``least``."""
        values = [own[own >= min(least, own[0])] for own in self.schmidt_values]
        kept = (slice(None), *(slice(len(own)) for own in values))
        return Site(self.tensor[kept], self.neighbours, values)


class Network:
    """Qubits in state 0, with a bond for each pair that ``gates`` will join."""

    def __init__(self, qubits: Iterable[int], gates: Sequence[Unitary]) -> None:
        import quimb.tensor as qtn

        self.qubits = sorted({*qubits, *(q for gate in gates for q in gate.qubits)})
        zero = np.array([1, 0], complex)
        self.state = qtn.TN_from_sites_product_state({q: zero.copy() for q in self.qubits})
        self.cut_at = 0.0
        """The largest Schmidt value at which a bond was cut to chi."""
        self._tensors = {q: self.state[self.state.site_tag(q)] for q in self.qubits}
        self.bonds: dict[int, dict[int, str]] = defaultdict(dict)
        self.schmidt_values: dict[str, Array] = {}
        for i, j in sorted({gate.qubits for gate in gates if len(gate.qubits) == 2}):
            name = self.bonds[i][j] = self.bonds[j][i] = f"{i}-{j}"
            self._tensor(i).new_bond(self._tensor(j), name=name)
            self.schmidt_values[name] = np.ones(1)

    def _tensor(self, qubit: int) -> Any:
        return self._tensors[qubit]

    @property
    def bond_dimension(self) -> int:
        return max(map(len, self.schmidt_values.values()), default=1)

    def apply(self, gates: Iterable[Unitary], chi: int, most_entries: int) -> bool:
        """Apply the gates. A bond keeps its ``chi`` largest Schmidt values.

        Stops and returns False once a tensor has over ``most_entries``.
        """
        waiting: dict[int, Array] = {}  # One-qubit gates ride along with the next two-qubit gate.
        for matrix, qubits in gates:
            if len(qubits) == 1:
                waiting[qubits[0]] = matrix @ waiting.get(qubits[0], np.eye(2))
                continue
            if not waiting.keys().isdisjoint(qubits):
                matrix = matrix @ np.kron(*(waiting.pop(q, np.eye(2)) for q in qubits))
            self._two_qubit_gate(matrix, qubits, chi)
            if max(self._tensor(qubit).size for qubit in qubits) > most_entries:
                return False
        for qubit, matrix in waiting.items():
            self._tensor(qubit).gate_(matrix.astype(complex), self.state.site_ind(qubit))
        return True

    def _two_qubit_gate(self, matrix: Array, qubits: tuple[int, ...], chi: int) -> None:
        name = self.bonds[qubits[0]][qubits[1]]
        growth = min(4.0, chi / len(self.schmidt_values[name]))
        require_memory(
            _COPIES_IN_A_GATE * growth * sum(self._tensor(q).data.nbytes for q in qubits),
            f"A gate on qubits {qubits} at bond dimension {chi}",
            "A tensor grows as the bond dimension to the power of its qubit's degree.",
        )
        self.state.gate_simple_(
            matrix.astype(complex),
            qubits,
            gauges=self.schmidt_values,
            max_bond=chi,
            cutoff=_NEGLIGIBLE,
            cutoff_mode="rel",
        )
        if len(self.schmidt_values[name]) == chi:
            self.cut_at = max(self.cut_at, float(self.schmidt_values[name][-1]))

    def narrowed(self, chi: int) -> "Network":
        """A copy with every bond cut to ``chi``."""
        narrow = object.__new__(Network)
        narrow.__dict__ = self.__dict__ | {
            "state": self.state.isel(dict.fromkeys(self.schmidt_values, slice(chi))).copy(
                deep=True
            ),
            "schmidt_values": {name: own[:chi] for name, own in self.schmidt_values.items()},
        }
        narrow._tensors = {q: narrow.state[narrow.state.site_tag(q)] for q in self.qubits}
        # The cut leaves the Schmidt values out of step with the tensors.
        narrow.state.gauge_all_simple_(max_iterations=12, tol=1e-5, gauges=narrow.schmidt_values)
        return narrow

    def state_vector(self, dtype: Any) -> Array:
        """The whole network, contracted."""
        closed = self.state.copy()
        closed.gauge_simple_insert(self.schmidt_values)
        closed.equalize_norms_(1.0).exponent = 0.0
        axes = [closed.site_ind(qubit) for qubit in self.qubits]
        tree = closed.contraction_tree("greedy", output_inds=axes)
        require_memory(32 * tree.peak_size(), "Contracting the network", "Use the fast backend.")
        vector = closed.astype(dtype).contract(all, output_inds=axes, optimize=tree).data.ravel()
        vector /= np.abs(vector).max()
        return vector / np.sqrt(np.sum(np.abs(vector) ** 2, dtype=float)).astype(vector.real.dtype)

    def sites(self) -> dict[int, Site]:
        """Every qubit's tensor, scaled so that the state's norm is near 1."""
        sites = {}
        for qubit in self.qubits:
            bonds = self.bonds[qubit]
            values = [self.schmidt_values[name] for name in bonds.values()]
            values = [own / np.linalg.norm(own) for own in values]
            tensor = self._tensor(qubit).transpose(self.state.site_ind(qubit), *bonds.values()).data
            roots = math.prod(np.ix_(*map(np.sqrt, values)))
            tensor = tensor * roots
            tensor = tensor / np.linalg.norm(tensor * roots)
            sites[qubit] = Site(np.ascontiguousarray(tensor), list(bonds), values)
        return sites
