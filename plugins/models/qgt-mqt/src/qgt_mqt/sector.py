"""The states with the right number of electrons and the right total spin."""

import itertools
from functools import lru_cache

import numpy as np
from pyscf.fci import cistring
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


sector_of = lru_cache(maxsize=8)(Sector)
