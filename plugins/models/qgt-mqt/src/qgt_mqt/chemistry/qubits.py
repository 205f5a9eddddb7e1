"""Hamiltonians and states on qubits.

Spin orbital 2p is orbital p with spin up and 2p + 1 with spin down, as in PennyLane. A mapping is
a binary matrix: qubit j holds the parity of the spin orbitals in row j.
"""

from functools import cached_property

import numpy as np
from pyscf import ao2mo

from qgt_core import Array, Hamiltonian, InputError, PauliTerm, TooLargeError
from qgt_core.runs.resources import require_memory
from qgt_core.states import basis_bits
from qgt_mqt.chemistry.integrals import Integrals
from qgt_mqt.chemistry.sector import Sector
from qgt_mqt.settings import MAPPINGS

MAX_QUBITS = 30
_NEGLIGIBLE = 1e-13  # Hartree; the rounding noise of integrals that vanish by symmetry.

Words = tuple[Array, Array, Array]
"""(c, x, z) stands for the terms c X^x Z^z, where x and z are bit masks of qubits."""


def _encoding(mapping: str, n: int) -> Array:
    if mapping not in MAPPINGS:
        raise InputError(f"mapping must be {' or '.join(MAPPINGS)}, not {mapping!r}.")
    if n > MAX_QUBITS:
        raise TooLargeError(
            f"The molecule needs {n} qubits; at most {MAX_QUBITS} can be exported. Train with an "
            "active space (--active) or a smaller --basis."
        )
    qubit, mode = np.indices((n, n))
    first = qubit if mapping == "jordan-wigner" else qubit & (qubit + 1)
    return ((first <= mode) & (mode <= qubit)).astype(np.int64)


def _masks(rows: Array) -> Array:
    return rows % 2 @ (1 << np.arange(rows.shape[-1])[::-1])


def _product(left: Words, right: Words) -> Words:
    (c1, x1, z1), (c2, x2, z2) = left, right
    return c1 * c2 * (-1.0) ** np.bitwise_count(z1 & x2), x1 ^ x2, z1 ^ z2


def _excitations(encoding: Array) -> Words:
    """E_pq, which moves an electron of either spin from q to p: arrays (orbitals**2, 8)."""
    decoding = np.rint(np.linalg.inv(encoding)).astype(np.int64)
    flips, through = _masks(encoding.T), decoding.cumsum(axis=0)
    strings = np.stack([_masks(through - decoding), _masks(through)], axis=1)
    p, q, spin, i, j = np.indices((len(encoding) // 2,) * 2 + (2, 2, 2))
    create = (np.full(p.shape, 0.5), flips[2 * p + spin], strings[2 * p + spin, i])
    destroy = (0.5 - j, flips[2 * q + spin], strings[2 * q + spin, j])
    c, x, z = (part.reshape(-1, 8) for part in _product(create, destroy))
    return c, x, z


class MolecularHamiltonian(Hamiltonian):
    """The electronic Hamiltonian in Hartree, nuclear repulsion included.

    It acts on states with any number of electrons, so its lowest eigenvalue may belong to
    another charge or spin than the molecule's.
    """

    def __init__(self, integrals: Integrals, mapping: str = "jordan-wigner") -> None:
        self.integrals, self.mapping = integrals, mapping
        self._encoding = _encoding(mapping, 2 * len(integrals.one_body))

    @property
    def n_qubits(self) -> int:
        return len(self._encoding)

    @property
    def conserves_number(self) -> bool:
        return self.mapping == "jordan-wigner"

    def terms(self) -> tuple[PauliTerm, ...]:
        return self._terms

    def _words(self) -> Words:
        """H = constant + sum (h_pq - sum_r (pr|rq) / 2) E_pq + sum (pq|rs) E_pq E_rs / 2."""
        constant, one_body, packed = self.integrals
        two_body = ao2mo.restore(1, packed, len(one_body))
        c, x, z = _excitations(self._encoding)
        single = (one_body - np.einsum("prrq->pq", two_body) / 2).reshape(-1, 1) * c
        left = np.s_[:, None, :, None]
        cc, xx, zz = _product((c[left], x[left], z[left]), (c[:, None], x[:, None], z[:, None]))
        cc *= two_body.reshape(len(c), len(c), 1, 1) / 2
        n = self.n_qubits
        keys = np.concatenate([[0], (x << n | z).ravel(), (xx << n | zz).ravel()])
        distinct, index = np.unique(keys, return_inverse=True)
        sums = np.bincount(index, np.concatenate([[constant], single.ravel(), cc.ravel()]))
        return sums, distinct >> n, distinct % (1 << n)

    @cached_property
    def _terms(self) -> tuple[PauliTerm, ...]:
        c, x, z = self._words()
        c = c * np.array([1, 0, -1, 0])[np.bitwise_count(x & z) % 4]  # XZ = -iY
        kept = np.abs(c) > _NEGLIGIBLE
        letters = basis_bits(x[kept], self.n_qubits) + 2 * basis_bits(z[kept], self.n_qubits)
        return tuple(
            PauliTerm(
                coefficient,
                "".join("IXZY"[letter] for letter in row if letter),
                tuple(qubit for qubit, letter in enumerate(row) if letter),
            )
            for coefficient, row in zip(c[kept].tolist(), letters.tolist(), strict=True)
        )

    def __str__(self) -> str:
        return f"a molecule on {self.n_qubits} qubits"


def qubit_amplitudes(sector: Sector, state: Array, mapping: str) -> tuple[Array, Array]:
    """The basis states that a state of the sector can occupy, ascending, and its amplitudes."""
    encoding = _encoding(mapping, 2 * sector.orbitals)
    strings = np.stack([sector.up, sector.down], axis=1)
    occupied = strings[:, None] >> np.arange(sector.orbitals)[:, None] & 1
    indices = _masks(occupied.reshape(len(strings), -1) @ encoding.T)
    order = np.argsort(indices)
    return indices[order], (sector.signs * (sector.basis @ state))[order]


def qubit_state(sector: Sector, state: Array, mapping: str) -> Array:
    """A state of the sector as a real vector of 2**qubits amplitudes."""
    indices, amplitudes = qubit_amplitudes(sector, state, mapping)
    n = 2 * sector.orbitals
    require_memory(8 << n, f"A state of {n} qubits", "`qgt mqt export` writes it sparsely.")
    vector = np.zeros(1 << n)
    vector[indices] = amplitudes
    return vector
