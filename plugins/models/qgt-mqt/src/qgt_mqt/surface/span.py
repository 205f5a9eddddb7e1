"""The lowest levels within the span of a few fixed states.

    H_ab(R) = constant(R) delta_ab + sum W_PQ(R) <a|E_P E_Q|b>

The states do not move with the geometry R, so the last factor is a table that is computed once.
With it, a call's cost does not grow with the determinants, and forces need no derivative of a
state. Each level is an upper bound on the exact one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import eigh

from qgt_core import Array
from qgt_mqt.chemistry.densities import triangle
from qgt_mqt.chemistry.hamiltonians import Levels, SectorHamiltonian, new_directions
from qgt_mqt.chemistry.sector import Sector

_TABLE_BYTES = 256e6  # Beyond this, states are left out of the table and H is applied to them.
_TABLE_WORK = 4e9
_BLOCK_BYTES = 400e6


@dataclass(frozen=True)
class Span:
    """A :class:`Solver`.

    Attributes:
        states: Orthonormal rows.
        table: A row for each pair a >= b of the first ``tabled`` states, over the pairs P >= Q.
    """

    sector: Sector
    states: Array
    table: Array

    @classmethod
    def of(cls, sector: Sector, vectors: Array) -> "Span":
        """The span of these rows, with no table yet."""
        columns = sector.pairs * (sector.pairs + 1) // 2
        return cls(sector, np.zeros((0, sector.size)), np.zeros((0, columns))).including(vectors)

    def __len__(self) -> int:
        return len(self.states)

    @property
    def tabled(self) -> int:
        return int(np.sqrt(2 * len(self.table)))

    def arrays(self) -> dict[str, Array]:
        """What to store. A table that takes under a quarter of a second to compute is left out."""
        dear = (len(self) * self.sector.pairs) ** 2 * self.sector.size > _TABLE_WORK
        return {"span.states": self.states, "span.table": self.table if dear else self.table[:0]}

    @classmethod
    def from_arrays(cls, sector: Sector, arrays: Mapping[str, Array]) -> "Span":
        return cls(sector, arrays["span.states"], arrays["span.table"]).with_table()

    def including(self, vectors: Array) -> Self:
        return replace(self, states=np.vstack([self.states, new_directions(self.states, vectors)]))

    def with_table(self) -> Self:
        """The same span, with the table filled in."""
        pairs, size, rows = self.sector.pairs, self.sector.size, [self.table]
        last = min(len(self), int(np.sqrt(2 * _TABLE_BYTES / 8 / self.table.shape[1])))
        at_once, (lower, _) = max(1, int(_BLOCK_BYTES / (8 * pairs * size))), triangle(pairs)
        for first in range(self.tabled, last, at_once):
            stop = min(first + at_once, last)
            block = np.empty((stop - first, pairs, size))
            for a in range(first, stop):
                block[a - first] = self.sector.excited(self.states[a])
            found = np.empty((stop - first, stop, self.table.shape[1]))
            for b in range(stop):
                later = max(0, b - first)
                excited = block[later] if b >= first else self.sector.excited(self.states[b])
                products = (block[later:].reshape(-1, size) @ excited.T).reshape(-1, pairs, pairs)
                found[later:, b] = (products + products.swapaxes(1, 2))[:, lower[0], lower[1]] / 2
            rows += [found[a - first, : a + 1] for a in range(first, stop)]
        return replace(self, table=np.concatenate(rows))

    def matrix(self, hamiltonian: SectorHamiltonian) -> Array:
        """The lower triangle of H_ab."""
        tabled, found = self.tabled, np.zeros((len(self), len(self)))
        lower, counts = triangle(self.sector.pairs)
        found[triangle(tabled)[0]] = self.table @ (hamiltonian.couplings[lower] * counts)
        found[range(tabled), range(tabled)] += hamiltonian.constant
        found[tabled:] = hamiltonian.apply(self.states[tabled:]) @ self.states.T
        return found

    def lowest(self, hamiltonian: SectorHamiltonian, count: int, residual: float = 0.0) -> Levels:
        energies, vectors = eigh(
            self.matrix(hamiltonian), subset_by_index=(0, count - 1), check_finite=False
        )
        return Levels(energies, vectors.T @ self.states)

    def pair_density(self, state: Array) -> Array:
        if self.tabled < len(self):
            return self.sector.pair_density(state)
        weights, ((a, b), counts) = self.states @ state, triangle(len(self))
        return (weights[a] * weights[b] * counts) @ self.table

    def afresh(self) -> Self:
        return self
