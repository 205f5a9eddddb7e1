"""Walks in the sector of C(n, k) amplitudes, for many starts and times at once.

The sector's Hamiltonian is real and sparse. It is either diagonalised, or applied in a Chebyshev
series to two vectors' worth of starts at a time, whichever is estimated to be quicker.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qgt_core import Array, GraphHamiltonian
from qgt_core.runs.resources import available_memory, require_memory, thread_count
from qgt_core.walks import WalkProgram, placement_ranks, placements
from qgt_fast.chebyshev import check_phase, series
from qgt_fast.native.simd import VECTOR_BYTES, aligned_empty, kernel, lanes, load, splat, store
from qgt_fast.native.threads import spread

_WIDTH = 2 * VECTOR_BYTES // 8
_EPSILON = float(np.finfo(float).eps)
_ALWAYS_DENSE = 200
_DENSE_BLOCK = 2**22


@kernel
def _propagate(
    offsets: Array, columns: Array, entries: Array, terms: Array, work: Array, sums: Array
) -> None:
    """Add terms[t, k] T_k(matrix) work[0] to sums[t, k % 2]: the real and the imaginary part."""
    half, size = lanes(work), work.shape[1]
    for k in range(terms.shape[1]):
        current, other = work[k % 2], work[1 - k % 2]
        factor = 2.0 if k else 1.0
        for row in range(len(offsets) - 1):
            left = right = splat(work, 0)
            for e in range(offsets[row], offsets[row + 1]):
                at = 2 * half * columns[e]
                left += entries[e] * load(current, at)
                right += entries[e] * load(current, at + half)
            at = 2 * half * row
            store(other, at, factor * left - load(other, at))
            store(other, at + half, factor * right - load(other, at + half))
        for time in range(len(terms)):
            target = sums[time, k % 2]
            for at in range(0, size, half):
                store(target, at, load(target, at) + terms[time, k] * load(current, at))


def _hops(hamiltonian: GraphHamiltonian, k: int) -> tuple[Array, Array, Array]:
    """Rows, columns and entries of the sector's matrix, less a constant; the diagonal first."""
    graph = hamiltonian.graph
    sets = placements(graph.n, k)
    ends = np.concatenate([graph.edges, graph.edges[:, ::-1]])
    order = np.argsort(ends[:, 0], kind="stable")
    targets, weights = ends[order, 1], np.tile(graph.couplings, 2)[order]
    degrees = graph.degrees
    firsts = np.cumsum(degrees) - degrees
    parts = []
    for slot in range(k):
        counts = degrees[sets[:, slot]]
        rows = np.repeat(np.arange(len(sets)), counts)
        arcs = np.arange(len(rows)) + (firsts[sets[:, slot]] - np.cumsum(counts) + counts)[rows]
        free = (sets[rows] != targets[arcs, None]).all(axis=1)
        rows, arcs = rows[free], arcs[free]
        moved = sets[rows]
        moved[:, slot] = targets[arcs]
        parts.append((rows, placement_ranks(graph.n, np.sort(moved)), 2 * weights[arcs]))
    rows, columns, hops = (np.concatenate(part) for part in zip(*parts, strict=True))
    # ZZ is -1 on exactly the edges that a particle can hop along, and +1 on the others.
    diagonal, own = -hamiltonian.zz * np.bincount(rows, hops, len(sets)), np.arange(len(sets))
    entries = np.concatenate([diagonal, hamiltonian.xy * hops])
    return np.concatenate([own, rows]), np.concatenate([own, columns]), entries


class Walks:
    """Programs that share a Hamiltonian, a number of particles and their times."""

    def __init__(self, programs: Sequence[WalkProgram]) -> None:
        first = programs[0]
        assert isinstance(first.hamiltonian, GraphHamiltonian)
        graph, k = first.hamiltonian.graph, first.particles
        self.size, self.times = math.comb(graph.n, k), first.rows[:, 0]
        self.count = len(programs)
        hops = 2 * len(graph.edges) * math.comb(max(graph.n - 2, 0), k - 1)
        work = 8 * _WIDTH * (2 + 6 * len(self.times)) * min(thread_count(), self.count)
        require_memory(
            (80 + 24 * k) * hops + self.size * (work + 8 * self.count * len(self.times)),
            f"The {self.size:,} amplitudes of {first}",
            "Use fewer particles, or fewer starts and times in one call.",
        )
        self.rows, self.columns, self.entries = _hops(first.hamiltonian, k)
        lengths = np.array([len(program.start) for program in programs])
        self.starts = placement_ranks(graph.n, np.concatenate([p.start for p in programs]))
        self.owners = np.repeat(np.arange(self.count), lengths)
        self.amplitudes = lengths[self.owners] ** -0.5
        diagonal = self.entries[: self.size]
        radii = np.bincount(self.rows, np.abs(self.entries)) - np.abs(diagonal)
        low, high = (diagonal - radii).min(), (diagonal + radii).max()
        self.entries[: self.size] -= (high + low) / 2
        self.norm = float(high - low) / 2 or 1.0
        phase = self.norm * float(np.abs(self.times).max())
        check_phase(phase, graph)
        self.dense = self._dense_is_quicker(phase + 10 * phase ** (1 / 3) + 5)
        state_error = 4 * _EPSILON * (phase + 8) * math.sqrt(self.size + phase)
        self.details = {
            "amplitudes": self.size,
            "solver": "eigendecomposition" if self.dense else "Chebyshev series",
            "error_bound": 2 * state_error,
        }

    def _dense_is_quicker(self, terms: float) -> bool:
        """Compare rough times in nanoseconds."""
        size, times = self.size, len(self.times)
        if size <= _ALWAYS_DENSE:
            return True
        sparse = -(-self.count // _WIDTH) * terms * (0.8 * len(self.rows) + (3 + 2 * times) * size)
        dense = size**2 * (0.09 * size + 40 + 0.05 * self.count * times)
        return dense < sparse and 40 * size**2 < available_memory()

    def _initial(self, first: int, width: int) -> Array:
        """The (size, width) start states from number ``first`` on, padded with zeros."""
        chosen = slice(*np.searchsorted(self.owners, [first, first + width]))
        block = np.zeros((self.size, width))
        block[self.starts[chosen], self.owners[chosen] - first] = self.amplitudes[chosen]
        return block

    def _by_eigenvectors(self) -> Iterator[tuple[slice, Array]]:
        matrix = np.zeros((self.size, self.size))
        matrix[self.rows, self.columns] = self.entries
        energies, modes = np.linalg.eigh(matrix)
        angles = self.times[:, None] * energies
        phases = np.stack([np.cos(angles), -np.sin(angles)], axis=1)[:, :, None]
        width = max(1, _DENSE_BLOCK // phases.size)
        for first in range(0, self.count, width):
            chosen = slice(first, min(first + width, self.count))
            if len(self.starts) == self.count:
                overlaps = modes[self.starts[chosen]]
            else:
                overlaps = self._initial(first, chosen.stop - first).T @ modes
            turned = phases * overlaps
            yield chosen, (turned.reshape(-1, self.size) @ modes.T).reshape(turned.shape)

    def _by_series(self, worker: int, workers: int, sparse: Any) -> Iterator[tuple[slice, Array]]:
        work = aligned_empty((2, self.size * _WIDTH), float)
        sums = aligned_empty((len(self.times), *work.shape), float)
        for first in range(worker * _WIDTH, self.count, workers * _WIDTH):
            work[0], work[1], sums[:] = self._initial(first, _WIDTH).ravel(), 0, 0
            _propagate(*sparse, work, sums)
            used = min(_WIDTH, self.count - first)
            states = sums.reshape(-1, 2, self.size, _WIDTH)[..., :used]
            yield slice(first, first + used), states.swapaxes(2, 3)

    def _matrix(self) -> Any:
        from scipy.sparse import csr_array

        matrix = csr_array((self.entries, (self.rows, self.columns)), (self.size, self.size))
        matrix.eliminate_zeros()
        return matrix

    def _each_block(self, use: Any) -> None:
        """Call ``use(starts, states)``; states are (times, real or imaginary, starts, size)."""
        if self.dense:
            for block in self._by_eigenvectors():
                use(*block)
            return
        matrix, terms = self._matrix(), series(self.norm * self.times, _EPSILON)
        sparse = (
            matrix.indptr.astype(np.uint64),
            matrix.indices.astype(np.uint32),
            matrix.data / self.norm,
            terms.real + terms.imag,
        )
        workers = min(thread_count(), -(-self.count // _WIDTH))
        spread(lambda w: [use(*block) for block in self._by_series(w, workers, sparse)], workers)

    def probabilities(self, dtype: Any) -> Array:
        """(starts, times, size) probabilities of each placement."""
        result = np.empty((self.count, len(self.times), self.size), dtype)

        def use(chosen: slice, states: Array) -> None:
            result[chosen] = (states[:, 0] ** 2 + states[:, 1] ** 2).swapaxes(0, 1)

        self._each_block(use)
        return result

    def gradients(self, cotangents: Array) -> Array:
        """The (starts, times) derivatives by time, since psi' = -i H psi."""
        result, matrix = np.empty((self.count, len(self.times))), self._matrix()

        def use(chosen: slice, states: Array) -> None:
            acted = (states.reshape(-1, self.size) @ matrix).reshape(states.shape)
            rates = 2 * (states[:, 0] * acted[:, 1] - states[:, 1] * acted[:, 0])
            result[chosen] = np.einsum("tsx,stx->st", rates, cotangents[chosen])

        self._each_block(use)
        return result
