"""The ``braket-ahs`` backend: neutral atoms, on Braket's local analog simulator or on Aquila."""

import copy
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from qgt_braket.atoms.experiment import ERROR_ATOMS, Experiment
from qgt_braket.atoms.limits import AQUILA, AQUILA_RAMPS, Limits, Ramps, reported_ramps
from qgt_braket.atoms.pulses.readout import AXES, estimate, sound_shots
from qgt_braket.atoms.pulses.schedule import Schedule
from qgt_braket.atoms.register.layout import SPACING, checked_spacing, lay_out
from qgt_braket.atoms.rydberg import RydbergProgram
from qgt_braket.atoms.simulators.braket_ahs import LOCAL_ATOMS, simulate
from qgt_braket.atoms.simulators.noise import AtomNoise
from qgt_braket.aws.device import PaidDevice
from qgt_braket.aws.offers import PUBLISHED, device_arn
from qgt_braket.aws.service import Task
from qgt_core import (
    Array,
    Capabilities,
    CapabilityError,
    Correlators,
    Cost,
    GraphHamiltonian,
    InputError,
    LayeredProgram,
    Observable,
    Program,
    Progress,
    QgtWarning,
    Resources,
    Result,
    StateEvolver,
)
from qgt_core.runs.files import to_json
from qgt_core.runs.resources import require_memory

_BYTES_PER_SHOT = 2000  # The SDK makes several objects of each.
_UNAVAILABLE = (
    "XY-YX, XZ-ZX and YZ-ZY cannot be measured with global pulses. Each block holds its "
    "symmetric part, (C + C^T) / 2."
)


def _details(sweep: Sequence[Experiment]) -> dict[str, Any]:
    return {
        "layout": sweep[0].layout.summary(),
        "scheme": sweep[0].scheme,
        "duration_us": round(max(float(e.schedules[0].times[-1]) for e in sweep), 6),
        "pulse_error": max(experiment.error() for experiment in sweep),
        "pulse_error_atoms": min(sweep[0].layout.graph.n, ERROR_ATOMS),
        "unavailable": _UNAVAILABLE,
    }


def _warn_of_pulse_error(
    programs: Sequence[Program], details: Sequence[dict[str, Any]], shots: int
) -> None:
    """Always for an approximation; for the native state, if the shots could show the error."""
    noted = [
        (facts["pulse_error"], k)
        for k, facts in enumerate(details)
        if facts["scheme"] != "native" or facts["pulse_error"] > 1 / math.sqrt(shots)
    ]
    if noted:
        error, k = max(noted)
        state = "rydberg" if details[k]["scheme"] == "native" else "Ising"
        patch = f" (estimated on {ERROR_ATOMS} atoms)" if programs[k].n_qubits > ERROR_ATOMS else ""
        warnings.warn(
            f"Before any noise, the pulses miss the {state} state's correlators by up to "
            f"{error:.3f}{patch}, on {programs[k]}.",
            QgtWarning,
            stacklevel=3,
        )


class AtomEvolver(StateEvolver):
    """Samples the six symmetric correlators of the rydberg state, or of a near-Ising state.

    Args:
        device: "local", "aquila" or the ARN of an analog device.
        approximate: Accept the ising Hamiltonian and approximate its state: "local" (by local
            detuning), "echo", or True for the first that the device offers.
        spacing: The length in um of an edge of weight 1, in place of the Hamiltonian's own.
        phase_sign: 1 if the target's drive is cos(phase) X + sin(phase) Y, as on the local
            simulator; -1 if it is as AWS documents for hardware. The default follows ``device``.
        budget, ledger, s3, task_price, retry_failed, session: See :class:`PaidDevice`.
        noise: Simulate Aquila's noise, times this factor; or the fields of an :class:`AtomNoise`.
    """

    cacheable = True
    native_hamiltonian = "rydberg"
    capabilities = Capabilities(
        steps=frozenset({"pulse", "evolve"}),
        exact=False,
        max_qubits=LOCAL_ATOMS,
        all_correlators=False,
    )

    def __init__(
        self,
        device: str = "local",
        approximate: bool | str = False,
        spacing: float | None = None,
        phase_sign: int | None = None,
        budget: float | None = None,
        ledger: str | Path | None = None,
        s3: str | None = None,
        task_price: float | None = None,
        retry_failed: bool = False,
        session: Any = None,
        noise: float | dict[str, float] | AtomNoise = 0.0,
    ) -> None:
        if approximate not in (False, True, "local", "echo"):
            raise InputError(
                f"approximate must be true, false, local or echo, not {approximate!r}."
            )
        if phase_sign not in (None, 1, -1):
            raise InputError(f"phase_sign must be 1 or -1, not {phase_sign!r}.")
        self.approximate, self.remote = approximate, None
        self.spacing = None if spacing is None else checked_spacing(spacing)
        self.noise = AtomNoise.of(noise)
        if arn := device_arn(device):
            if self.noise:
                raise InputError("noise is only simulated. Leave out noise or device.")
            self.remote = PaidDevice(arn, budget, ledger, s3, task_price, retry_failed, session)
            self.capabilities = replace(
                self.capabilities, noisy=True, local=False, paid=True, max_qubits=None
            )
        elif str(device).lower() not in ("local", "braket_ahs"):
            raise InputError(f"device must be local, aquila or a device ARN, not {device!r}.")
        elif self.noise:
            self.capabilities = replace(self.capabilities, noisy=True)
        self.phase_sign = phase_sign or (-1 if self.remote else 1)

    def offline(self) -> Self:
        published = copy.copy(self)
        published.remote = self.remote and self.remote.offline()
        return published

    @property
    def _paradigm(self) -> Any:
        """What AWS says of the device's atoms, or None where Aquila's published figures serve."""
        if self.remote is not None and self.remote.offer.gates is not None:
            raise InputError(f"{self.remote.arn} is no analog device. Use the braket backend.")
        return self.remote and self.remote.offer.paradigm

    @property
    def limits(self) -> Limits:
        """The device's own limits. The local simulator is held to Aquila's published ones."""
        return AQUILA if self._paradigm is None else Limits.of(self._paradigm)

    @property
    def ramps(self) -> Ramps:
        """What the target loses in short ramps. Braket's simulator loses nothing."""
        if self._paradigm is not None:
            return reported_ramps(self._paradigm)
        return AQUILA_RAMPS if self.remote or self.noise else ()

    def experiments(self, program: Program) -> list[Experiment]:
        """The layout and pulses for each row of a graph state's angles."""
        hamiltonian = program.hamiltonian if isinstance(program, LayeredProgram) else None
        if isinstance(program, RydbergProgram):
            layout, scheme = program.hamiltonian.layout, "native"
            if self.spacing not in (None, layout.spacing):
                layout = lay_out(layout.graph, self.spacing)
        elif not (
            isinstance(hamiltonian, GraphHamiltonian) and (hamiltonian.xy, hamiltonian.zz) == (0, 1)
        ):
            raise CapabilityError(
                f"Backend 'braket-ahs' cannot run {program}: atoms make only graph states of the "
                "rydberg Hamiltonian (--hamiltonian rydberg) or, roughly, of ising."
            )
        elif not self.approximate:
            raise CapabilityError(
                f"Backend 'braket-ahs' cannot make the exact Ising state of {program}. Use the "
                "atoms' own state with --hamiltonian rydberg, or accept an approximation, whose "
                "error is reported, with -O approximate=true."
            )
        else:
            layout = lay_out(hamiltonian.graph, self.spacing or SPACING)
            offered = "local" if self.limits.local else "echo"
            scheme = self.approximate if isinstance(self.approximate, str) else offered
        return [Experiment(layout, row, scheme, self.limits, self.ramps) for row in program.rows]

    def native_circuits(self, program: Program) -> list[list[Any]]:
        """For each row of angles, the SDK's analog program for each axis of measurement."""
        experiments = self.experiments(program)
        return [[s.native(self.phase_sign) for s in e.schedules] for e in experiments]

    def draw(self, programs: Sequence[Any]) -> str:
        """One row of :meth:`native_circuits` as the JSON that AWS gets, a program on each line."""
        return "\n".join(program.to_ir().json() for program in programs)

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        experiments = self.experiments(program)
        super().check(program, observable, shots)
        if not isinstance(observable, Correlators):
            raise CapabilityError(f"Backend {self.name!r} measures correlators, and nothing else.")
        assert shots is not None
        require_memory(shots * _BYTES_PER_SHOT, f"Drawing {shots:,} shots", "Ask for fewer.")
        for experiment in experiments:
            _ = experiment.schedules

    def sample(
        self, schedules: Sequence[Schedule], shots: int, seed: int | None = None
    ) -> list[Array]:
        """For each schedule, the (shots, n) bits of its sound shots; 1 is the excited state."""
        fitted = [schedule.fitted(self.limits) for schedule in schedules]
        if self.remote is not None:
            return self.remote.sample([self._task(s) for s in fitted], shots, seed)
        samples, rng = [], np.random.default_rng(seed)
        with Progress("analog simulations", len(fitted)) as progress:
            for schedule in fitted:
                if self.noise is None:
                    samples.append(simulate(schedule, shots, rng, self.phase_sign))
                else:
                    signed = replace(schedule, phase=self.phase_sign * schedule.phase)
                    samples.append(self.noise.sample(signed, shots, rng))
                progress.advance()
        return samples

    def _task(self, schedule: Schedule) -> Task:
        n, text = len(schedule.sites), to_json([vars(schedule), self.phase_sign])
        native, read = schedule.native(self.phase_sign), partial(sound_shots, n=n)
        return Task(native, text, read, (schedule.experimental, n), schedule.experimental)

    def _bill(self, program: Program, shots: int) -> Resources:
        """The price on the device, or else on Aquila."""
        device = self.remote or PaidDevice(PUBLISHED["aquila"].arn).offline()
        return device.resources(program.n_qubits, AXES * len(program.rows), shots)

    def cost(self, program: Program, observable: Observable, shots: int | None) -> Cost:
        """A simulation grows with the states and, under noise, with the shots."""
        n, shots = program.n_qubits, shots or 1
        if self.remote is not None:
            bill = self._bill(program, shots)
            return Cost(bill.tasks, bill.usd or 0.0)
        each = 5e-7 * shots * n * 2**n if self.noise else 0.5 + 2e-3 * 2**n
        return Cost(AXES * len(program.rows) * each)

    def resources(self, program: Program, observable: Observable, shots: int) -> Resources:
        layout, bill = self.experiments(program)[0].layout, self._bill(program, shots)
        details = {"faithful": not any(layout.faults.values()), **layout.summary()}
        bill = bill if self.remote else bill._replace(usd=0.0, source="")
        return bill._replace(details=details)

    def preview(self, program: Program, shots: int) -> dict[str, Any]:
        """A run's details and its price on the device, or on Aquila, without running it."""
        if self.remote is not None:
            self.remote.check_for_sale()
        bill = self._bill(program, shots)
        cost = {"tasks": bill.tasks, "shots": bill.shots, "usd": round(bill.usd or 0.0, 2)}
        return _details(self.experiments(program)) | cost

    def run(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        assert shots is not None
        sweeps = [self.experiments(program) for program in programs]
        details = [_details(sweep) for sweep in sweeps]
        _warn_of_pulse_error(programs, details, shots)
        schedules = [s for sweep in sweeps for experiment in sweep for s in experiment.schedules]
        drawn, results = iter(self.sample(schedules, shots, seed)), []
        for program, observable, sweep, facts in zip(
            programs, observables, sweeps, details, strict=True
        ):
            assert isinstance(observable, Correlators)
            samples = [[next(drawn) for _ in range(AXES)] for _ in sweep]
            rows = [estimate(axes, e.last_mixer) for axes, e in zip(samples, sweep, strict=True)]
            i, j = observable.listed_pairs(program.n_qubits).T
            shape = program.sweep_shape + observable.shape(program.n_qubits)
            values, errors = (
                np.array(part)[:, i, j].reshape(shape) for part in zip(*rows, strict=True)
            )
            facts["dropped_shots"] = sum(shots - len(bits) for axes in samples for bits in axes)
            method = "sampled pulses" + ("" if facts["scheme"] == "native" else ", approximate")
            results.append(Result(values, method, errors, facts))
        if dropped := sum(facts["dropped_shots"] for facts in details):
            message = f"Dropped {dropped:,} of {shots * len(schedules):,} shots as defective."
            warnings.warn(message, QgtWarning, stacklevel=2)
        return results
