"""Braket's local analog simulator, made repeatable and given a step size that suits the job."""

import math
import warnings
from dataclasses import replace

import numpy as np

from qgt_braket.atoms.pulses.readout import sound_shots
from qgt_braket.atoms.pulses.schedule import Schedule
from qgt_core import Array

LOCAL_ATOMS = 16
_SPARSE_FROM = 10
_DENSE_IS_SLOWER_FROM = 8
_FAR = 1000.0


def _steps(schedule: Schedule, shots: int) -> int:
    """Enough steps to keep the simulator's error below a tenth of the standard error.

    It holds the fields constant over a step, which costs up to about 30 step^2 in a probability.
    """
    rates = (schedule.interactions, schedule.detuning, schedule.local, schedule.rabi)
    fastest = max(np.abs(rate).max() for rate in (*rates, 1.0))
    step = min(math.sqrt(0.1 / math.sqrt(shots) / 30), 0.01, 0.2 / fastest)
    return math.ceil(schedule.times[-1] / step) + 1


def _with_bystanders(schedule: Schedule) -> Schedule:
    """Atoms too far away to matter, which tip the simulator from dense to sparse algebra."""
    n = len(schedule.sites)
    count = _SPARSE_FROM - n if _DENSE_IS_SLOWER_FROM <= n < _SPARSE_FROM else 0
    far = schedule.sites.max(axis=0) + _FAR * np.arange(1, count + 1)[:, None]
    sites, pattern = np.vstack([schedule.sites, far]), np.pad(schedule.pattern, (0, count))
    return replace(schedule, sites=sites, pattern=pattern)


def simulate(schedule: Schedule, shots: int, rng: np.random.Generator, phase_sign: int) -> Array:
    """The (shots, n) bits, in random order."""
    from braket.devices import LocalSimulator

    padded = _with_bystanders(schedule)
    # It draws from numpy's global generator, ignores a seed of its own, and sorts its shots.
    outer = np.random.get_state()  # noqa: NPY002
    np.random.seed(rng.integers(2**32))  # noqa: NPY002
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sites .* bigger than the typical scale")
            task = LocalSimulator("braket_ahs").run(
                padded.native(phase_sign), shots=shots, steps=_steps(schedule, shots)
            )
    finally:
        np.random.set_state(outer)  # noqa: NPY002
    return rng.permutation(sound_shots(task.result(), len(padded.sites))[:, : len(schedule.sites)])
