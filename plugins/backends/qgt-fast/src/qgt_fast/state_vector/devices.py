"""Where states live: what fits there, and how a batch is cut up for its threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qgt_core import Array
from qgt_core.executors import thread_map
from qgt_core.runs.resources import available_memory, require_memory, thread_count
from qgt_fast.state_vector.register import Register

FEWEST_QUBITS = 7
"""Smaller registers are padded with idle qubits, to fill the kernels' vectors."""

_CPU_BATCH = 2**15  # Amplitudes, as are the next three.
_GPU_BATCH = 2**22
_PER_THREAD = 2**16
_MOST_UNSHARED = 2**18
_TORCH_PLANES = 8  # What torch takes as temporaries.


class Device(NamedTuple):
    """A device, "cpu", "torch" or "cuda:N", and the real type of its amplitudes."""

    name: str
    dtype: Any

    def memory(self, n: int, planes: int) -> int:
        """The bytes of so many real arrays of 2**n numbers, with the device's temporaries."""
        planes += 0 if self.name == "cpu" else _TORCH_PLANES
        return planes * np.dtype(self.dtype).itemsize << n

    def require(self, size: int, what: str, way_out: str) -> None:
        """Refuse what does not fit the device's own memory."""
        if self.name.startswith("cuda"):
            from qgt_fast.state_vector.gpu import require_device_memory

            require_device_memory(self.name, size, what, way_out)
        else:
            require_memory(size, what, way_out)

    def register(self, couplings: Array, xy: float, zz: float, workers: int) -> Register:
        """A register for (items, n, n) couplings, on which ``workers`` threads share each state."""
        if self.name == "cpu":
            from qgt_fast.state_vector.cpu.register import CpuRegister

            return CpuRegister(couplings, xy, zz, self.dtype, workers)
        from qgt_fast.state_vector.gpu import TorchRegister

        return TorchRegister(couplings, xy, zz, self.dtype, self.name)

    def in_batches(
        self,
        count: int,
        n: int,
        planes: int,
        work: Callable[[slice, int], None],
        *,
        in_order: bool = False,
    ) -> None:
        """Call ``work(items, workers)`` for ``count`` states of n qubits, some at a time.

        Threads take a batch of small states each, or all share one large state.
        """
        on_cpu = self.name == "cpu"
        batch = min(max(_CPU_BATCH, count << n >> 4), 4 * _CPU_BATCH) if on_cpu else _GPU_BATCH
        step = max(1, batch >> n)
        batches = [slice(first, min(first + step, count)) for first in range(0, count, step)]
        if not on_cpu:
            from qgt_fast.state_vector.gpu import full_precision

            with full_precision(self.name):
                for items in batches:
                    work(items, 1)
            return
        if count << n <= _CPU_BATCH:
            work(slice(0, count), 1)
            return
        outer, inner = thread_count(), 1
        if (
            in_order
            or 1 << n > _MOST_UNSHARED
            or (
                1 << n > _PER_THREAD
                and (count < outer or outer * self.memory(n, planes) > available_memory())
            )
        ):
            outer, inner = 1, max(1, min(outer, (1 << n) // _PER_THREAD))
        for _ in thread_map(lambda items: work(items, inner), batches, outer):
            pass
