"""The state-vector primitives as numba kernels."""

from functools import cache
from typing import Any

import numpy as np

from qgt_core import Array
from qgt_fast.native.buffers import recycled_empty
from qgt_fast.native.threads import spread
from qgt_fast.state_vector.cpu import evolution, gates, readout
from qgt_fast.state_vector.register import ACTION, OVERLAP, Gates, Register

_FIRST_TILE = 14  # Qubits whose amplitudes fit the second-level cache.
_LATER_TILE = 8
_RUN = 9
_NO_SUMS = np.empty((0, 0))


@cache
def _tiles(n: int) -> list[tuple[int, int, int]]:
    """The (run, low, high) of each pass of ``evolution.rotate``."""
    later = [(_RUN, q, min(q + _LATER_TILE, n)) for q in range(_FIRST_TILE, n, _LATER_TILE)]
    return [(0, 0, min(n, _FIRST_TILE)), *later]


class CpuRegister(Register):
    """States are (items, 2, 2**n) arrays, for n of 7 or more. ``workers`` share each kernel."""

    def __init__(self, couplings: Array, xy: float, zz: float, dtype: Any, workers: int) -> None:
        self.workers = workers
        super().__init__(couplings, xy, zz, dtype)

    def _run(self, kernel: Any, *arguments: Any) -> None:
        if self.workers == 1:
            kernel(*arguments, 0, 1)
        else:
            spread(lambda worker: kernel(*arguments, worker, self.workers), self.workers)

    def _sum(self, kernel: Any, shape: tuple[int, ...], *arguments: Any) -> Array:
        sums = np.zeros((self.workers, self.items, *shape))
        self._run(kernel, *arguments, sums)
        return sums[0] if self.workers == 1 else sums.sum(axis=0)

    def _empty(self) -> Array:
        return recycled_empty((self.items, 2, 1 << self.n), self.dtype)

    def _no_diagonal(self) -> Array:
        return np.empty((0, 0), self.dtype)

    def quadratic(self, forms: Array) -> Array:
        table = recycled_empty((self.items, 1 << self.n), self.dtype)
        self._run(evolution.quadratic, forms, table)
        return table

    def weigh(self, state: Array | None, factors: Array) -> Array:
        target = self._empty() if state is None else state
        self._run(evolution.weigh, target, factors, state is None)
        return target

    def mix(self, state: Array, angles: Array) -> None:
        for tile in _tiles(self.n):
            self._run(evolution.rotate, state, angles, *tile)

    def phase(self, state: Array, diagonal: Array, times: Array) -> None:
        self._run(evolution.phase, state, diagonal, times)

    def gates(self, listed: Gates, first: Array, second: Array) -> Array:
        masks, numbers = listed
        if self.workers == 1 or (masks[:, ACTION] == OVERLAP).all():
            return self._sum(gates.run, (len(masks),), masks, numbers, first, second)
        each = [(masks[k : k + 1], numbers[:, k : k + 1].copy()) for k in range(len(masks))]
        return np.hstack([self._sum(gates.run, (1,), *gate, first, second) for gate in each])

    def hop(self, plane: Array, other: Array, result: Array, numbers: Array) -> None:
        energies = self.energies if self.zz else self._no_diagonal()
        self._run(evolution.hop, plane, other, result, self.hops, energies, numbers)

    def moments(self, state: Array) -> Array:
        return self._sum(readout.moments, (2, self.n, self.n), state)

    def add_action(self, adjoint: Array, state: Array, fields: Array, diagonal: Array) -> None:
        self._run(readout.act, state, adjoint, fields, diagonal, _NO_SUMS)

    def mixer_overlap(self, adjoint: Array, state: Array) -> Array:
        fields = -np.eye(self.n)[None]  # -iY is -Z X.
        return self._sum(readout.act, (), state, adjoint, fields, self._no_diagonal())

    def overlap(self, adjoint: Array, state: Array, diagonal: Array | None = None) -> Array:
        weights = self._no_diagonal() if diagonal is None else diagonal
        return self._sum(readout.overlap, (), adjoint, state, weights)

    def plane(self, state: Array, part: int) -> Array:
        new = recycled_empty((self.items, 1 << self.n), self.dtype)
        new[...] = state[:, part]
        return new

    def to_numpy(self, state: Array) -> Array:
        return state[:, 0] + 1j * state[:, 1]

    def from_numpy(self, amplitudes: Array) -> Array:
        state = self._empty()
        state[:, 0], state[:, 1] = amplitudes.real, amplitudes.imag
        return state
