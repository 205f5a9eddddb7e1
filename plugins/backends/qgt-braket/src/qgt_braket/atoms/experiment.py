"""The six schedules that measure one state, and how far their outcome is from that state's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qgt_braket.atoms.limits import Limits, Ramps, delivered
from qgt_braket.atoms.pulses.readout import blocks, readout_shapes
from qgt_braket.atoms.pulses.schedule import SPACING_OPTION, Schedule
from qgt_braket.atoms.pulses.shapes import RAMP, Shape, compensated, plain
from qgt_braket.atoms.register.layout import Layout
from qgt_braket.atoms.rydberg import Rydberg
from qgt_core import Array, CapabilityError, Correlators, execute, ising

ERROR_ATOMS = 10


def _chain(shapes: Sequence[Shape], pauses: Sequence[float]) -> tuple[Array, Array, Array]:
    """Times, Rabi frequencies and phases of the shapes in turn, with the pauses between them."""
    times, rabi = [0.0], [0.0]
    phases: list[float] = []
    for shape, pause in zip(shapes, (0.0, *pauses), strict=True):
        if pause:
            times, rabi, phases = [*times, times[-1] + pause], [*rabi, 0.0], [*phases, shape.phase]
        times += (times[-1] + shape.times[1:]).tolist()
        rabi += shape.rabi[1:].tolist()
        phases += (shape.phase + np.pi * (shape.rabi[1:] + shape.rabi[:-1] < 0)).tolist()
    # The phase must start at 0. Turning all pulses about z changes nothing between two Z bases.
    return np.array(times), np.abs(rabi), np.array([*phases, phases[-1]]) - phases[0]


@dataclass(frozen=True, eq=False)
class Experiment:
    """One row of angles on one layout.

    ``scheme`` is "native" for the rydberg state. "local" and "echo" approximate the Ising state:
    they remove each atom's Z field by local detuning, or by a half turn in the middle of a wait.
    The schedules make up for what the device loses in its ``ramps``.
    """

    layout: Layout
    angles: Array
    scheme: str
    limits: Limits
    ramps: Ramps = ()

    @cached_property
    def _preparation(self) -> tuple[list[Shape], list[float], float]:
        """Pulses, the times from the middle of each to that of the next, and the last mixer."""
        shapes, waits, last = [], [], float(self.angles[-1])
        for theta, t in self.angles[:-1].reshape(-1, 2).tolist():
            wait = 4 * t / self.layout.strength
            if self.scheme == "native":
                shapes.append(plain(2 * theta))
            else:  # Flipping every qubit commutes with the Ising layers, so it can wait.
                rest = math.remainder(theta, math.pi / 2)
                shapes.append(compensated(2 * rest))
                last += theta - rest
            if self.scheme == "echo":
                shapes.append(plain(math.pi))
                last -= math.pi / 2
            waits += [wait / 2] * 2 if self.scheme == "echo" else [wait]
        return shapes, waits, last

    def _pause(self, wait: float, driven: float) -> float:
        """The part of a wait without drive, which must be no time or a whole interval."""
        pause = round(wait - driven, 3)
        if wait < 0 or (self.scheme == "native" and pause < RAMP):
            least = math.ceil(25 * (driven + RAMP) * self.layout.strength) / 100
            raise CapabilityError(
                f"The atom device cannot run {self.layout.graph}: its pulses leave no room for so "
                f"short a wait. At {self.layout.spacing:g} um each t must be {least:g} or more. "
                f"Use a longer t, or a larger spacing {SPACING_OPTION}."
            )
        return 0.0 if pause < RAMP / 2 else max(pause, RAMP)

    @property
    def last_mixer(self) -> float:
        """The angle by which the measured blocks are still to be turned."""
        return self._preparation[2]

    @cached_property
    def schedules(self) -> list[Schedule]:
        """One for each axis, rounded and checked."""
        prepared, waits, _ = self._preparation
        fields = self.layout.strength * self.layout.couplings.sum(axis=1) / 2
        detuning, shift = fields.mean(), 0.0
        if self.scheme == "local":  # A device shifts single atoms in one direction only.
            upward = self.limits.local is not None and self.limits.local[0] >= 0
            detuning = fields.min() if upward else fields.max()
            shift = np.ptp(fields) * (1 if upward else -1)
        pattern = np.abs((fields - detuning) / shift).round(4) if shift else 0 * fields
        schedules = []
        for readout in readout_shapes():
            shapes = [
                shape.corrected(delivered(self.ramps, RAMP)) for shape in (*prepared, readout)
            ]
            pauses = [
                self._pause(wait, (shapes[k].duration + shapes[k + 1].duration) / 2)
                for k, wait in enumerate(waits)
            ]
            times, rabi, phase = _chain(shapes, pauses)
            local = np.pad(np.full(len(times) - 2, shift), 1)
            schedule = Schedule(
                self.layout.sites, times, rabi, phase, np.full(len(times), detuning), local, pattern
            )
            schedules.append(schedule.fitted(self.limits, str(self.layout.graph)))
        return schedules

    def expected(self) -> Array:
        """What endless noiseless shots would give: qgt's own integration of the schedules."""
        programs = [schedule.as_driven(self.ramps).program() for schedule in self.schedules]
        results = execute(programs, Correlators(), backend="numpy")
        return blocks(np.array([r.values[..., 2, 2] for r in results]), self.last_mixer)

    def error(self) -> float:
        """The largest difference between :meth:`expected` and the state that was asked for.

        Beyond ERROR_ATOMS atoms it is an estimate, made on that many at the densest place.
        """
        layout = self.layout.patch(ERROR_ATOMS)
        hamiltonian = Rydberg(layout) if self.scheme == "native" else ising(layout.graph)
        (wanted,) = execute([hamiltonian.layered(self.angles)], Correlators(), backend="numpy")
        got = replace(self, layout=layout).expected()
        return float(np.abs(got - (wanted.values + wanted.values.swapaxes(2, 3)) / 2).max())
