"""A model of Aquila's noise, and a simulator that draws it afresh for every shot.

In one shot, atom i stands a little off its site and follows

    H_i = (1 + e_i) rabi (cos(phase) X + sin(phase) Y) / 2 - (detuning + d_i + w_i(t)) n_i,

where e_i and d_i are fixed for the shot, and w_i is white noise that dephases it. Short ramps of
the drive fall short of their area, and the atom is at last misread now and then.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from qgt_braket.atoms.limits import AQUILA_RAMPS, C6
from qgt_braket.atoms.pulses.schedule import Schedule
from qgt_core import Array, InputError
from qgt_core.states import basis_bits

_SAMPLES_PER_STEP = 8
_WEAKEST_FITTED_DRIVE = 5.0
_AMPLITUDES_AT_ONCE = 2**20


@dataclass(frozen=True)
class AtomNoise:
    """The defaults are fitted to shots from Aquila. Spreads are standard deviations.

    Attributes:
        position: The spread of each coordinate of an atom, in um.
        rabi: The relative spread of the Rabi frequency, both of all atoms and of each one.
        detuning: The spread of each atom's detuning, in rad/us.
        rabi_bias, detuning_bias: Errors of calibration in rad/us, the same in every shot. Below
            5 rad/us, the weakest drive that it was fitted to, the first shrinks with the drive.
            The second differs from one experiment to the next, by about 1.
        dephasing: The rate at which a lone atom loses its phase for good, in 1/us.
        false_excited, missed_excited: The chances that a ground and an excited atom are misread.
    """

    position: float = 0.102
    rabi: float = 0.02
    detuning: float = 0.048
    rabi_bias: float = 0.445
    detuning_bias: float = 0.0
    dephasing: float = 0.033
    false_excited: float = 0.008
    missed_excited: float = 0.023

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most = 100 if name.startswith(("detuning", "dephasing", "rabi_bias")) else 0.5
            least = -most if name.endswith("bias") else 0
            if not isinstance(value, int | float) or not least <= value <= most:
                raise InputError(f"noise must have a {name} from {least} to {most}, not {value!r}.")

    @classmethod
    def of(cls, noise: Any) -> "AtomNoise | None":
        """The model that a ``noise`` option asks for: Aquila's times a factor, or given values."""
        names = [field.name for field in fields(cls)]
        if isinstance(noise, cls):
            return noise
        if isinstance(noise, dict) and set(noise) <= set(names):
            return cls(**noise)
        if not isinstance(noise, int | float) or not 0 <= noise <= 2:
            raise InputError(
                "noise must be a factor on Aquila's noise, from 0 to 2, or a JSON object with "
                f"keys among {', '.join(names)}; not {noise!r}."
            )
        return cls(*(noise * value for value in vars(cls()).values())) if noise else None

    def probabilities(self, driven: Schedule, shots: int, rng: np.random.Generator) -> Array:
        """For each shot's own noise, the (shots, 2^n) chances of the states, before misreading."""
        from qgt_braket.atoms.simulators.split_step import evolve

        n, (step, drive, detunings) = len(driven.sites), _stepped(driven, self.rabi_bias)
        sites = driven.sites + rng.normal(0, self.position, (shots, n, 2))
        squares = ((sites[:, :, None] - sites[:, None]) ** 2).sum(axis=3) + np.diag([np.inf] * n)
        common = rng.normal(1, self.rabi, (shots, 1))
        gains = rng.normal(common, self.rabi, (shots, n))
        offsets = rng.normal(self.detuning_bias, self.detuning, (shots, n))
        jitter = math.sqrt(2 * self.dephasing / step)
        return evolve(C6 / squares**3, drive, gains, detunings, offsets, jitter, step, rng)

    def sample(self, schedule: Schedule, shots: int, rng: np.random.Generator) -> Array:
        """The (shots, n) bits as they are read; 1 is the excited state."""
        n, driven, outcomes = len(schedule.sites), schedule.as_driven(AQUILA_RAMPS), []
        at_once = max(1, _AMPLITUDES_AT_ONCE >> n)
        for start in range(0, shots, at_once):
            below = self.probabilities(driven, min(at_once, shots - start), rng).cumsum(axis=1)
            outcomes.append((below[:, :-1] < rng.random((len(below), 1))).sum(axis=1))
        bits = basis_bits(np.concatenate(outcomes), n)
        misread = rng.random(bits.shape) < np.where(bits, self.missed_excited, self.false_excited)
        return bits ^ misread


def _stepped(schedule: Schedule, rabi_bias: float) -> tuple[float, Array, Array]:
    """A time step, and the mean of rabi exp(i phase), and of each atom's detuning, over each one.

    A step is short beside the drive. It need not resolve an interaction so strong that it only
    blocks, as long as its phase stays under half a turn.
    """
    duration, strongest = schedule.times[-1], schedule.interactions.max(initial=1.0)
    count = math.ceil(duration / min(0.005, 3 / strongest))
    times = (np.arange(count * _SAMPLES_PER_STEP) + 0.5) * duration / count / _SAMPLES_PER_STEP
    phase = schedule.phase[np.searchsorted(schedule.times, times) - 1]

    gain = 1 + rabi_bias / np.interp(times, schedule.times, schedule.rabi).clip(
        _WEAKEST_FITTED_DRIVE
    )

    def mean(field: Array, factor: Any = 1.0) -> Array:
        return (np.interp(times, schedule.times, field) * factor).reshape(count, -1).mean(axis=1)

    detunings = mean(schedule.detuning)[:, None] + np.outer(mean(schedule.local), schedule.pattern)
    return duration / count, mean(schedule.rabi, gain * np.exp(1j * phase)), detunings
