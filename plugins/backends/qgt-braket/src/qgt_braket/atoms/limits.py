"""What a neutral-atom device accepts. Units throughout: um, us, rad and rad/us."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

C6 = 5.42e6
"""Two excited atoms r um apart interact with strength C6 / r^6."""


@dataclass(frozen=True)
class Limits:
    """The defaults are Aquila's published limits. A ``grid`` is what values are rounded to."""

    atoms: int = 256
    width: float = 75.0
    height: float = 76.0
    distance: float = 4.0
    row_gap: float = 4.0
    site_grid: float = 0.01
    duration: float = 4.0
    interval: float = 0.05
    time_grid: float = 0.001
    rabi: tuple[float, float] = (0.0, 15.8)
    rabi_slew: float = 400.0
    rabi_grid: float = 4e-4
    detuning: tuple[float, float] = (-125.0, 125.0)
    detuning_slew: float = 6000.0
    detuning_grid: float = 2e-7
    phase: tuple[float, float] = (-99.0, 99.0)
    phase_grid: float = 5e-7
    local: tuple[float, float] | None = (-125.0, 0.0)
    local_slew: float = 1256.6
    local_distance: float = 5.0
    local_atoms: int = 200

    @classmethod
    def of(cls, paradigm: Any) -> Self:
        """The limits that a device reports in ``properties.paradigm``, which are in SI units."""
        area, geometry = paradigm.lattice.area, paradigm.lattice.geometry
        drive, local = paradigm.rydberg.rydbergGlobal, paradigm.rydberg.rydbergLocal

        def scaled(value: Any, power: int) -> float:
            return float(value.scaleb(6 * power))

        def rates(pair: Any) -> tuple[float, float]:
            return scaled(pair[0], -1), scaled(pair[1], -1)

        return cls(
            atoms=geometry.numberSitesMax,
            width=scaled(area.width, 1),
            height=scaled(area.height, 1),
            distance=scaled(geometry.spacingRadialMin, 1),
            row_gap=scaled(geometry.spacingVerticalMin, 1),
            site_grid=scaled(geometry.positionResolution, 1),
            duration=scaled(drive.timeMax, 1),
            interval=scaled(drive.timeDeltaMin, 1),
            time_grid=scaled(drive.timeResolution, 1),
            rabi=rates(drive.rabiFrequencyRange),
            rabi_slew=scaled(drive.rabiFrequencySlewRateMax, -2),
            rabi_grid=scaled(drive.rabiFrequencyResolution, -1),
            detuning=rates(drive.detuningRange),
            detuning_slew=scaled(drive.detuningSlewRateMax, -2),
            detuning_grid=scaled(drive.detuningResolution, -1),
            phase=(float(drive.phaseRange[0]), float(drive.phaseRange[1])),
            phase_grid=float(drive.phaseResolution),
            local=rates(local.detuningRange) if local else None,
            local_slew=scaled(local.detuningSlewRateMax, -2) if local else 0.0,
            local_distance=scaled(local.spacingRadialMin, 1) if local else 0.0,
            local_atoms=int(local.numberLocalDetuningSitesMax if local else 0) or cls.local_atoms,
        )


AQUILA = Limits()

Ramps = tuple[tuple[float, float], ...]
"""Ramp times, each with the share of its area that such a ramp of the Rabi frequency delivers."""
AQUILA_RAMPS: Ramps = ((0.05, 0.92), (0.075, 0.97), (0.1, 1.0))


def reported_ramps(paradigm: Any) -> Ramps:
    """The ramp correction that a device reports."""
    points = paradigm.performance.rydberg.rydbergGlobal.rabiAmplitudeRampCorrection
    return tuple(sorted((float(p.rampTime.scaleb(6)), float(p.rabiCorrection)) for p in points))


def delivered(ramps: Ramps, duration: float) -> float:
    """The share of its area that a ramp of this duration delivers."""
    times, shares = np.transpose(ramps or [(0.0, 1.0)])
    return float(np.interp(duration, times, shares))
