"""exp(-itM) = V diag(exp(-it levels)) V^T, for batches of real symmetric matrices M."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_core import Array, Result
from qgt_core.executors import thread_map
from qgt_core.runs.resources import require_memory, thread_count
from qgt_fast import shot_noise

_BATCH = 2**16  # Entries of the matrices in one call of LAPACK, and of one matrix product.
_WORK_BYTES = 56  # For each entry of a matrix: itself, V, LAPACK's work, and two complex arrays.


def _exponentials(matrices: Array, times: Array, dtype: Any) -> Array:
    """(matrices, times, n, n, 2) real and imaginary parts."""
    count, n = matrices.shape[:2]
    levels, modes = np.linalg.eigh(matrices)
    modes = modes.astype(dtype, copy=False)
    rows, complex_type = modes.swapaxes(1, 2).copy(), np.result_type(dtype, np.complex64)
    phases = np.exp(-1j * times[:, None, None] * levels).astype(complex_type)
    result = np.empty((count, len(times), n, 2 * n), dtype)
    for k, own in enumerate(phases):
        np.matmul(modes, (own[:, :, None] * rows).view(dtype), out=result[:, k])
    return result.reshape(count, len(times), n, n, 2)


def amplitudes(
    matrices: Sequence[Array], times: Array, shots: int | None, seed: int | None, dtype: Any
) -> list[Result]:
    """One result for each matrix. Each part of an amplitude is <X> or <Y> of one qubit."""
    by_size = defaultdict(list)
    for k, matrix in enumerate(matrices):
        by_size[len(matrix)].append(k)
    batches = []
    for n, members in by_size.items():
        step = max(1, _BATCH // max(n, 1) ** 2)
        batches += [members[first : first + step] for first in range(0, len(members), step)]
    largest = max(by_size, default=0)
    require_memory(
        (_WORK_BYTES + 48 * len(times) * bool(shots))
        * largest**2
        * min(thread_count(), len(by_size[largest])),
        f"The walk on {largest:,} nodes",
        "Use a smaller graph.",
    )
    seeds = np.random.SeedSequence(seed).spawn(len(batches))

    def run(batch: int) -> list[Result]:
        exact = _exponentials(np.array([matrices[k] for k in batches[batch]]), times, dtype)
        if shots is None:
            return [Result(values, "eigendecomposition") for values in exact]
        drawn = shot_noise.draw(exact, shots, np.random.default_rng(seeds[batch]))
        return [
            shot_noise.labelled(Result(values, "eigendecomposition", errors))
            for values, errors in zip(*drawn, strict=True)
        ]

    results: list[Any] = [None] * len(matrices)
    for members, found in zip(batches, thread_map(run, range(len(batches))), strict=True):
        for k, result in zip(members, found, strict=True):
            results[k] = result
    return results
