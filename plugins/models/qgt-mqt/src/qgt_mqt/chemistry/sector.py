"""The states with the right number of electrons and the right total spin.

E_pq moves an electron of either spin from orbital q to p. For each pair P = (p, q) with p >= q,
let E_P be E_pq + E_qp, or E_pp. A Hamiltonian is then a constant plus sum W_PQ E_P E_Q.
"""

import itertools
from functools import cached_property, lru_cache

import numpy as np
from pyscf import ao2mo
from pyscf.fci import cistring, direct_spin0, direct_spin1
from scipy import sparse

from qgt_core import Array


def _spin_functions(shells: int, twice_spin: int) -> Array:
    """Eigenfunctions of total spin for singly occupied orbitals, coupled one after another.

    Rows are patterns of up and down spins, ascending as binary numbers with the first orbital as
    the lowest bit. Columns are the paths that the running total spin can take.
    """
    steps = np.array([s[::-1] for s in itertools.product((-1, 1), repeat=shells)], dtype=int)
    steps = steps[steps.sum(axis=1) == twice_spin]
    totals = steps.cumsum(axis=1)
    paths = (totals >= 0).all(axis=1)
    functions = np.ones((len(steps), paths.sum()))
    for k in range(shells):  # Clebsch-Gordan coefficients, with all spins doubled.
        up, m = steps[:, k, None], totals[:, k, None]
        s, raised = totals[paths, k], steps[paths, k] > 0
        square = np.where(
            raised, (s + up * m) / np.maximum(2 * s, 1), (s + 2 - up * m) / (2 * s + 4)
        )
        functions *= np.where(raised, 1, -up) * np.sqrt(square.clip(0))
    return functions


class Sector:
    """An orthonormal basis of the states with these electrons and total spin (up - down) / 2.

    Saved models hold amplitudes in this basis, so its order and signs must never change.

    Attributes:
        up, down: For each determinant in PySCF's order, the occupied orbitals as bits.
        signs: The sign that each takes when its electrons are listed orbital by orbital.
        basis: The sparse (determinants, size) matrix of basis states.
        reference: The index of the state that fills the lowest orbitals.
    """

    def __init__(self, orbitals: int, electrons: tuple[int, int]) -> None:
        self.orbitals, self.electrons = orbitals, electrons
        up, down = (cistring.make_strings(range(orbitals), count) for count in electrons)
        self.up, self.down = np.repeat(up, len(down)), np.tile(down, len(up))
        swaps = sum(
            (self.down >> p & 1) * np.bitwise_count(self.up >> p + 1) for p in range(orbitals)
        )
        self.signs = 1.0 - 2.0 * (swaps & 1)
        single = self.up ^ self.down
        shells = np.bitwise_count(single)
        order = np.lexsort((self.up, single, self.up & self.down, shells))
        blocks = []
        for count, determinants in zip(*np.unique(shells, return_counts=True), strict=True):
            functions = _spin_functions(int(count), electrons[0] - electrons[1])
            copies = sparse.eye_array(determinants // len(functions))
            blocks.append(sparse.kron(copies, sparse.coo_array(functions), format="coo"))
        unsigned = sparse.csr_array(sparse.block_diag(blocks))[np.argsort(order)]
        self.basis = sparse.csr_array(sparse.diags_array(self.signs) @ unsigned)
        self.size: int = self.basis.shape[1]
        self.reference = int(self.basis.indices[0])
        self.pairs = orbitals * (orbitals + 1) // 2
        self._transposed = self.basis.T.tocsr()
        self._links = tuple(
            cistring.gen_linkstr_index_trilidx(range(orbitals), count) for count in electrons
        )

    def apply(self, couplings: Array, state: Array) -> Array:
        """sum W_PQ E_P E_Q times a state, for ``couplings`` W."""
        singlet = self.electrons[0] == self.electrons[1]
        solver, links = (direct_spin0, self._links[0]) if singlet else (direct_spin1, self._links)
        vector = self.basis @ state
        product = solver.contract_2e(couplings, vector, self.orbitals, self.electrons, links)
        return self._transposed @ np.asarray(product).ravel()

    def averaged(self, values: Array) -> Array:
        """For each basis state, the mean of a value over its determinants."""
        return self._weights @ values

    @cached_property
    def _weights(self) -> sparse.csr_array:
        return self._transposed.power(2)

    @cached_property
    def _hops(self) -> list[sparse.csr_array]:
        """For each spin, all E_P stacked into one (pairs * strings, strings) matrix."""
        found = []
        for links in self._links:
            pair, _, target, sign = links.reshape(-1, 4).T
            strings = len(links)
            places = pair * strings + target, np.repeat(np.arange(strings), links.shape[1])
            found.append(sparse.csr_array((1.0 * sign, places), (self.pairs * strings, strings)))
        return found

    def _excited(self, state: Array) -> Array:
        """E_P times a state for every P, over determinants: (pairs, determinants)."""
        up, down = self._hops
        vector = (self.basis @ state).reshape(up.shape[1], down.shape[1])
        moved_up = (up @ vector).reshape(self.pairs, *vector.shape)
        singlet = self.electrons[0] == self.electrons[1]  # Its amplitudes are a symmetric matrix.
        moved_down = moved_up if singlet else (down @ vector.T).reshape(self.pairs, -1, len(vector))
        return (moved_up + moved_down.swapaxes(1, 2)).reshape(self.pairs, -1)

    def excited(self, state: Array) -> Array:
        """E_P times a state for every P: (pairs, size)."""
        return (self._transposed @ self._excited(state).T).T

    def pair_density(self, state: Array) -> Array:
        """<E_P E_Q> in a unit state, as a symmetric matrix packed into its lower triangle."""
        excited = self._excited(state)
        return ao2mo.restore(8, excited @ excited.T, self.orbitals)


sector_of = lru_cache(maxsize=8)(Sector)
