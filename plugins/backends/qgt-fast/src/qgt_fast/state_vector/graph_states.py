"""All correlators of graph states by state vector, with graphs of one size in one batch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array, Graph
from qgt_fast.blocks import IDENTITY
from qgt_fast.state_vector import layers
from qgt_fast.state_vector.devices import FEWEST_QUBITS, Device
from qgt_fast.state_vector.register import Register


class GraphStates(NamedTuple):
    """Graph states under one kind of Hamiltonian, for (heads, 2p + 1) angles."""

    xy: float
    zz: float
    angles: Array
    device: Device

    def planes(self, *, gradient: bool) -> int:
        """How many real arrays of a state's length it takes."""
        return (10 if self.xy else 6) if gradient else (6 if self.xy else 3)

    def _batches(self, couplings: Array, work: Callable[[Register, Array, slice], None]) -> None:
        """Call ``work(register, angles, items)``; item k is graph k // heads at head k % heads."""
        heads, n = len(self.angles), couplings.shape[1]

        def run(items: slice, workers: int) -> None:
            graph, head = np.divmod(np.arange(items.start, items.stop), heads)
            register = self.device.register(couplings[graph], self.xy, self.zz, workers)
            work(register, self.angles.T.take(head, axis=1), items)

        self.device.in_batches(len(couplings) * heads, n, self.planes(gradient=True), run)

    def _values(self, couplings: Array) -> tuple[Array, Array]:
        n, count = couplings.shape[1], len(couplings) * len(self.angles)
        values, spins = np.empty((count, n, n, 3, 3), self.device.dtype), np.empty((count, n, 3))

        def work(register: Register, angles: Array, items: slice) -> None:
            values[items], spins[items] = layers.measure(register, angles)

        self._batches(couplings, work)
        values.reshape(count, -1, 9)[:, :: n + 1] = IDENTITY
        shape = len(couplings), len(self.angles), n
        return values.reshape(*shape, n, 3, 3), spins.reshape(*shape, 3)

    def values(self, graphs: Sequence[Graph]) -> list[tuple[Array, Array]]:
        """Each graph's (heads, n, n, 3, 3) correlators and (heads, n, 3) spins."""
        results: list[Any] = [None] * len(graphs)
        for members, couplings in _by_size(graphs):
            for k, values, spins in zip(members, *self._values(couplings), strict=True):
                n = graphs[k].n
                results[k] = np.ascontiguousarray(values[:, :n, :n]), spins[:, :n]
        return results

    def _gradients(self, couplings: Array, cotangents: Sequence[tuple[Array, Array]]) -> Array:
        n, (heads, width) = couplings.shape[1], self.angles.shape
        on_values: Array = np.zeros((len(couplings), heads, n, n, 3, 3))
        on_spins: Array = np.zeros((len(couplings), heads, n, 3))
        for k, (pairs, singles) in enumerate(cotangents):
            own = singles.shape[1]
            on_values[k, :, :own, :own], on_spins[k, :, :own] = pairs, singles
        on_values, on_spins = on_values.reshape(-1, n, n, 3, 3), on_spins.reshape(-1, n, 3)
        on_values.reshape(-1, n * n, 9)[:, :: n + 1] = 0
        slopes = np.empty((len(on_values), width))

        def work(register: Register, angles: Array, items: slice) -> None:
            slopes[items] = layers.gradient(register, angles, on_values[items], on_spins[items])

        self._batches(couplings, work)
        return slopes.reshape(-1, heads, width)

    def gradients(
        self, graphs: Sequence[Graph], cotangents: Sequence[tuple[Array, Array]]
    ) -> Array:
        """The (graphs, heads, 2p + 1) gradients, for cotangents shaped like :meth:`values`."""
        slopes = np.empty((len(graphs), *self.angles.shape))
        for members, couplings in _by_size(graphs):
            slopes[members] = self._gradients(couplings, [cotangents[k] for k in members])
        return slopes


def _by_size(graphs: Sequence[Graph]) -> list[tuple[list[int], Array]]:
    """For each size of register, which graphs take it, and their stacked couplings."""
    groups = defaultdict(list)
    for k, graph in enumerate(graphs):
        groups[max(graph.n, FEWEST_QUBITS)].append(k)
    batches = []
    for n, members in groups.items():
        couplings = np.zeros((len(members), n, n))
        for matrix, k in zip(couplings, members, strict=True):
            edges, weights = graphs[k].edges, graphs[k].weights
            matrix[edges[:, 0], edges[:, 1]] = 1.0 if weights is None else weights
        batches.append((members, couplings + couplings.swapaxes(1, 2)))
    return batches
