"""The state-vector method: what fits, and how states are batched across cores or on a GPU."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qgt_core import Array, Graph, Observable
from qgt_core.gate_evolver import sample_state
from qgt_core.runs.resources import available_memory, require_memory, thread_count
from qgt_fast.blocks import IDENTITY
from qgt_fast.native.threads import drain
from qgt_fast.state_vector import layers
from qgt_fast.state_vector.register import Register

FEWEST_QUBITS = 7
"""Smaller graphs are padded with idle qubits, to fill the kernels' vectors."""

_CPU_BATCH = 2**15  # Amplitudes, as are the next three.
_GPU_BATCH = 2**22
_PER_THREAD = 2**16
_MOST_UNSHARED = 2**18
_TORCH_PLANES = 8  # Real arrays as long as the state, which torch takes as temporaries.
_OBSERVABLE_BYTES = 96  # For each amplitude, of the copies that core's observables make.


@dataclass(frozen=True)
class Vectors:
    """Runs graphs under one kind of Hamiltonian, for (heads, 2p + 1) angles."""

    xy: float
    zz: float
    angles: Array
    dtype: Any
    device: str

    def memory(self, n: int, *, gradient: bool = False) -> int:
        """The bytes that one state of n qubits takes, with its scratch."""
        planes = (10 if self.xy else 6) if gradient else (6 if self.xy else 3)
        planes += 0 if self.device == "cpu" else _TORCH_PLANES
        return planes * np.dtype(self.dtype).itemsize << n

    def require(self, n: int, what: str, way_out: str, *, gradient: bool = False) -> None:
        """Refuse a state that does not fit the device."""
        need = self.memory(n, gradient=gradient)
        if self.device.startswith("cuda"):
            from qgt_fast.state_vector.gpu import require_device_memory

            require_device_memory(self.device, need, what, way_out)
        else:
            require_memory(need, what, way_out)

    def _register(self, couplings: Array, workers: int) -> Register:
        if self.device == "cpu":
            from qgt_fast.state_vector.cpu import CpuRegister

            return CpuRegister(couplings, self.xy, self.zz, self.dtype, workers)
        from qgt_fast.state_vector.gpu import TorchRegister

        return TorchRegister(couplings, self.xy, self.zz, self.dtype, self.device)

    def _batches(self, couplings: Array, work: Callable[[Register, Array, slice], None]) -> None:
        """Call ``work(register, angles, items)``; item k is graph k // heads at head k % heads."""
        heads, n = len(self.angles), couplings.shape[1]
        count, on_cpu = len(couplings) * heads, self.device == "cpu"
        batch = min(max(_CPU_BATCH, count << n >> 4), 4 * _CPU_BATCH) if on_cpu else _GPU_BATCH
        step = max(1, batch >> n)
        threads = thread_count() if on_cpu and count << n > _CPU_BATCH else 1
        outer, inner = threads, 1
        if 1 << n > _MOST_UNSHARED or (
            1 << n > _PER_THREAD
            and (count < threads or threads * self.memory(n, gradient=True) > available_memory())
        ):
            outer, inner = 1, min(threads, (1 << n) // _PER_THREAD)

        def run(start: int) -> None:
            graph, head = np.divmod(np.arange(start, min(start + step, count)), heads)
            register = self._register(couplings[graph], inner)
            work(register, self.angles.T.take(head, axis=1), slice(start, start + step))

        drain(run, range(0, count, step), outer)

    def _values(self, couplings: Array) -> tuple[Array, Array]:
        n, count = couplings.shape[1], len(couplings) * len(self.angles)
        values, spins = np.empty((count, n, n, 3, 3), self.dtype), np.empty((count, n, 3))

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

    def _final(self, graph: Graph, head: int) -> tuple[Register, Array, Any, Array]:
        """One head's state, also as core's observables take it: the padding is not measured."""
        ((_, couplings),) = _by_size([graph])
        n = graph.n
        couplings[0, :n, :n] = couplings[0, :n, :n][::-1, ::-1].copy()  # Node 0 is the top bit.
        register = self._register(couplings, min(thread_count(), 1 + (1 << n) // _MOST_UNSHARED))
        angles = self.angles[head, :, None].copy()
        state = layers.final_state(register, angles)
        return register, angles, state, register.to_numpy(state).reshape(-1, 1 << n).T

    def observe(
        self, graph: Graph, observable: Observable, shots: int | None, rng: np.random.Generator
    ) -> tuple[Array, Array | None]:
        """Any observable's values for each head, and with ``shots`` their standard errors."""
        states = (self._final(graph, head)[3] for head in range(len(self.angles)))
        if shots is None:
            return np.array([observable.from_state(state) for state in states]), None
        values, errors = zip(
            *(sample_state(s, observable, shots, rng) for s in states), strict=True
        )
        return np.array(values), np.array(errors)

    def observed_gradient(self, graph: Graph, observable: Observable, cotangent: Array) -> Array:
        """The (heads, 2p + 1) gradient of any observable."""
        slopes = []
        for head, weights in enumerate(cotangent):
            register, angles, state, amplitudes = self._final(graph, head)
            adjoint = register.from_numpy(observable.apply(amplitudes, weights).T.reshape(1, -1))
            slopes.append(layers.state_gradient(register, angles, state, adjoint)[0])
        return np.array(slopes)


def require_whole_state(n: int, what: str, way_out: str) -> None:
    """Refuse a state too large to hand to core's observables or its sampler."""
    require_memory(_OBSERVABLE_BYTES << n, what, way_out)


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
