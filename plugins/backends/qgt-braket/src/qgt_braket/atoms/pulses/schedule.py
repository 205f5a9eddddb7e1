"""One analog program: rounded to a device's grids, checked against its limits, and exported."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Self

import numpy as np

from qgt_braket.atoms.limits import AQUILA, C6, Limits, Ramps, delivered
from qgt_braket.atoms.operators import AtomEnergy, Drive
from qgt_braket.atoms.register.layout import distances
from qgt_core import Array, CapabilityError, Program, Pulse

if TYPE_CHECKING:
    from braket.ahs import AnalogHamiltonianSimulation

_SLACK = 1e-9  # Values exactly at a limit are legal, whatever binary fractions make of them.
SPACING_OPTION = "(rydberg:spacing=UM, or for ising -O spacing=UM)"
_SMALLER = f"Use a smaller spacing {SPACING_OPTION}"


def _si(values: Array, power: int) -> list[Decimal]:
    """Decimals in SI units, without the binary residue that would put them off the grid."""
    return [Decimal(f"{value + 0.0:.9f}").scaleb(power).normalize() for value in values.tolist()]


@dataclass(frozen=True, eq=False)
class Schedule:
    """Atoms at ``sites`` (um) under fields (rad/us) given at common ``times`` (us).

    H = rabi (cos(phase) X + sin(phase) Y) / 2 - (detuning + local pattern_i) n_i, summed over
    atoms, plus their interactions. The phase holds until the next time; the rest are linear.
    """

    sites: Array
    times: Array
    rabi: Array
    phase: Array
    detuning: Array
    local: Array
    pattern: Array

    @property
    def interactions(self) -> Array:
        """The (n, n) strengths of n_i n_j."""
        return C6 / distances(self.sites) ** 6

    @property
    def experimental(self) -> bool:
        """Whether it needs local detuning, height or close rows, which AWS offers on request."""
        unusual = replace(self, local=0 * self.local)._register_problems(AQUILA)
        return bool(self.local.any() or next(unusual, None))

    def as_driven(self, ramps: Ramps) -> Self:
        """What the atoms feel on a device whose short ramps sag in the middle."""
        if not ramps:
            return self
        times = np.sort(np.concatenate([self.times, (self.times[1:] + self.times[:-1]) / 2]))
        rabi, detuning, local = (
            np.interp(times, self.times, field) for field in (self.rabi, self.detuning, self.local)
        )
        lost = [1 - delivered(ramps, duration) for duration in np.diff(self.times)]
        rabi[1::2] -= lost * np.abs(np.diff(self.rabi))
        phase = np.repeat(self.phase, 2)[:-1]
        return replace(self, times=times, rabi=rabi, phase=phase, detuning=detuning, local=local)

    def fitted(self, limits: Limits = AQUILA, what: str = "the schedule") -> Self:
        """Rounded to the device's grids. Raises CapabilityError if it then breaks a limit."""
        grids = {
            "sites": limits.site_grid,
            "times": limits.time_grid,
            "rabi": limits.rabi_grid,
            "phase": limits.phase_grid,
            "detuning": limits.detuning_grid,
            "local": limits.detuning_grid,
        }
        rounded = replace(
            self, **{key: np.round(getattr(self, key) / step) * step for key, step in grids.items()}
        )
        for problem in (*rounded._register_problems(limits), *rounded._field_problems(limits)):
            raise CapabilityError(f"The atom device cannot run {what}: {problem}.")
        return rounded

    def _register_problems(self, limits: Limits) -> Iterator[str]:
        if len(self.sites) > limits.atoms:
            yield f"it has {len(self.sites)} atoms, and the limit is {limits.atoms}"
        width, height = np.ptp(self.sites, axis=0)
        if width > limits.width + _SLACK or height > limits.height + _SLACK:
            yield (
                f"its atoms span {width:g} x {height:g} um, and the limit is "
                f"{limits.width:g} x {limits.height:g} um. {_SMALLER}"
            )
        apart = distances(self.sites)
        least = max(limits.distance, limits.local_distance if self.local.any() else 0)
        if apart.min() < least - _SLACK:
            i, j = np.unravel_index(apart.argmin(), apart.shape)
            yield (
                f"atoms {i} and {j} are {apart.min():g} um apart, and the limit is "
                f"{least:g} um. Use a larger spacing {SPACING_OPTION} or smaller weights"
            )
        if self.local.any() and (shifted := np.count_nonzero(self.pattern)) > limits.local_atoms:
            yield (
                f"it shifts {shifted} atoms by local detuning, and the limit is "
                f"{limits.local_atoms}. Use approximate=echo"
            )
        gaps = np.diff(np.unique(self.sites[:, 1]))
        if gaps.min(initial=np.inf) < limits.row_gap - _SLACK:
            yield f"two rows are {gaps.min():g} um apart, and the limit is {limits.row_gap:g} um"

    def _field_problems(self, limits: Limits) -> Iterator[str]:
        intervals = np.diff(self.times)
        if self.times[0] != 0 or not len(intervals):
            yield "its times must start at 0 and go on"
            return
        if self.times[-1] > limits.duration + _SLACK:
            yield (
                f"it lasts {self.times[-1]:g} us, and the limit is {limits.duration:g} us. "
                f"{_SMALLER}, shorter times t or fewer layers"
            )
        if intervals.min() < limits.interval - _SLACK:
            yield (
                f"two time points are {intervals.min():g} us apart, and the limit is "
                f"{limits.interval:g} us"
            )
            return
        if self.local.any() and limits.local is None:
            yield "it needs local detuning, which this account is not offered. Use approximate=echo"
        fields = (
            ("Rabi frequency", self.rabi, limits.rabi, limits.rabi_slew, (0, -1)),
            ("detuning", self.detuning, limits.detuning, limits.detuning_slew, ()),
            ("local detuning", self.local, limits.local or (0, 0), limits.local_slew, (0, -1)),
            ("phase", self.phase, limits.phase, np.inf, (0,)),
        )
        for name, values, (low, high), slew, zeros in fields:
            if not (low - _SLACK <= values.min() and values.max() <= high + _SLACK):
                yield (
                    f"its {name} spans {values.min():g} to {values.max():g}, and the limits are "
                    f"{low:g} to {high:g}"
                    + (". Keep each theta within +-pi/2" if values is self.rabi else "")
                )
            if (steepest := np.abs(np.diff(values) / intervals).max()) > slew + _SLACK:
                yield f"its {name} changes by {steepest:g} rad/us^2, and the limit is {slew:g}"
            if values[list(zeros)].any():
                yield f"its {name} must {'start and end' if zeros[1:] else 'start'} at 0"
        if not (self.pattern.min() >= 0 and self.pattern.max() <= 1):
            yield "its pattern of local detuning must lie within 0 to 1"

    def program(self) -> Program:
        """The same pulses as a core Program, which the numpy backend integrates."""
        n = len(self.sites)
        interactions = AtomEnergy(self.interactions)
        uniform, patterned = AtomEnergy(-np.eye(n)), AtomEnergy(-np.diag(self.pattern))
        pulses = []
        for k, duration in enumerate(np.diff(self.times).tolist()):
            fields = (
                (Drive(n, self.phase[k]), self.rabi),
                (uniform, self.detuning),
                (patterned, self.local),
            )
            ramps = [(h, f[k], f[k + 1]) for h, f in fields if f[k] or f[k + 1]]
            pulses.append(Pulse(duration, ((interactions, 1.0, 1.0), *ramps)))
        return Program(n, pulses)

    def native(self, phase_sign: int = 1) -> "AnalogHamiltonianSimulation":
        """The SDK's program. ``phase_sign`` is -1 for a target whose drive has -sin(phase) Y."""
        from braket import ahs

        register, times = ahs.AtomArrangement(), _si(self.times, -6)
        for site in self.sites:
            register.add(tuple(_si(site, -6)))
        terms = ahs.DrivingField.from_lists(
            times, _si(self.rabi, 6), _si(self.detuning, 6), _si(phase_sign * self.phase, 0)
        )
        if self.local.any():
            local = ahs.LocalDetuning.from_lists(times, _si(self.local, 6), _si(self.pattern, 0))
            terms = terms + local
        return ahs.AnalogHamiltonianSimulation(register, terms)
