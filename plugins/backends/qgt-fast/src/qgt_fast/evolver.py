"""The ``fast`` backend."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qgt_core import (
    REAL_TYPES,
    Array,
    Capabilities,
    CapabilityError,
    Cost,
    InputError,
    Observable,
    Program,
    Result,
    StateEvolver,
)
from qgt_core.gate_evolver import checked_noise
from qgt_fast.planning.choice import choose
from qgt_fast.planning.method import Method, Settings
from qgt_fast.state_vector.devices import Device
from qgt_fast.walks.amplitudes import amplitudes

_CHECKED_EARLY = 22  # Smaller programs are checked as they run, a whole batch at a time.
_SAMPLING = ("auto", "state", "emulated")


def _checked_device(device: str) -> str:
    if device != "cpu":
        if not re.fullmatch(r"torch|cuda(:\d+)?", device):
            raise InputError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}.')
        try:
            from qgt_fast.state_vector.gpu import check_device
        except ImportError as error:
            raise CapabilityError(
                f"device={device!r} needs torch ({error}). Run pip install torch."
            ) from None
        check_device(device)
    return device


class FastEvolver(StateEvolver):
    """Any program, exactly and with gradients: by formula, light cones or state vector.

    Args:
        device: Where state vectors live: "cpu", "cuda" or "cuda:N". "torch" runs the GPU's code
            on the CPU, for testing. The other methods always use the CPU.
        noise: The chance of an X, Y or Z error on each qubit that a gate touches.
        sampling: Where shots come from. "state" samples the whole state. "emulated" adds each
            Pauli word's own noise to its exact value, at any size. "auto" emulates only above
            20 qubits, and only where exact values need no whole state.
        tolerance: The error allowed in integrating pulses; by default 1e-7, or 1e-6 in single
            precision. With noise, that of the product formulas, as on the gate backends.
        max_hours: Light cones that would take longer on one core, for one program, are refused.
    """

    cacheable = True
    capabilities = Capabilities(
        steps=frozenset({"evolve", "gate", "reset", "pulse"}),
        gradients=True,
        precisions=("double", "single"),
        devices=("cpu", "cuda"),
    )

    def __init__(
        self,
        device: str = "cpu",
        noise: float = 0.0,
        sampling: str = "auto",
        tolerance: float | None = None,
        max_hours: float = 0.25,
    ) -> None:
        self.device, self.noise = _checked_device(str(device)), checked_noise(noise)
        if sampling not in _SAMPLING:
            raise InputError(f"sampling must be one of {', '.join(_SAMPLING)}, not {sampling!r}.")
        if tolerance is not None and not (isinstance(tolerance, float) and 1e-13 <= tolerance < 1):
            raise InputError(
                f"tolerance must be a number from 1e-13 to below 1, not {tolerance!r}."
            )
        if not (isinstance(max_hours, int | float) and max_hours > 0):
            raise InputError(f"max_hours must be a positive number, not {max_hours!r}.")
        self.sampling, self.tolerance, self.max_hours = sampling, tolerance, max_hours
        if self.noise:
            steps = self.capabilities.steps - {"pulse"}
            self.capabilities = replace(self.capabilities, noisy=True, steps=steps)

    def _settings(self, precision: str, shots: int | None) -> Settings:
        device, seconds = Device(self.device, REAL_TYPES[precision]), 3600 * self.max_hours
        return Settings(device, self.noise, self.tolerance, self.sampling, seconds, shots)

    def _alone(self, program: Program, observable: Observable, shots: int | None) -> Method:
        """The precision is not known yet, so this takes the one that needs less."""
        settings = self._settings("single", shots)
        return choose(program, observable, settings)([program], observable, settings)

    def cost(self, program: Program, observable: Observable, shots: int | None) -> Cost:
        return Cost(float(self._alone(program, observable, shots).seconds()))

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        if self.noise:
            super().check(program, observable, shots)
        if program.n_qubits > _CHECKED_EARLY:
            self._alone(program, observable, shots).check()

    def _methods(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        settings: Settings,
        *,
        gradient: bool,
    ) -> Iterator[tuple[list[int], Method]]:
        """Each method with the places of its programs. All are checked before the first runs."""
        groups = defaultdict(list)
        for k, (program, observable) in enumerate(zip(programs, observables, strict=True)):
            kind = choose(program, observable, settings)
            groups[kind, id(observable), id(program.parameters), kind.key(program)].append(k)
        methods = []
        for (kind, *_), members in groups.items():
            methods.append(kind([programs[k] for k in members], observables[members[0]], settings))
            methods[-1].check(gradient=gradient)
        return zip(groups.values(), methods, strict=True)

    def run(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        results: list[Any] = [None] * len(programs)
        rng: Any = np.random.default_rng(seed) if shots else None
        settings = self._settings(precision, shots)
        for members, method in self._methods(programs, observables, settings, gradient=False):
            for k, result in zip(members, method.run(rng), strict=True):
                if programs[k].parameters.ndim == 1:
                    result.values = result.values[0, ...]
                    result.errors = None if result.errors is None else result.errors[0, ...]
                results[k] = result
        return results

    def vjp(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        cotangents: Sequence[Array],
        *,
        precision: str,
    ) -> list[Array]:
        results: list[Any] = [None] * len(programs)
        settings = self._settings(precision, None)
        for members, method in self._methods(programs, observables, settings, gradient=True):
            shape = programs[members[0]].parameters.shape
            weights = [cotangents[k] if len(shape) == 2 else cotangents[k][None] for k in members]
            for k, slopes in zip(members, method.gradients(weights), strict=True):
                results[k] = slopes.reshape(shape)
        return results

    def walk_amplitudes(
        self,
        matrices: Sequence[Array],
        times: Array,
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        if self.noise or (shots and self.sampling == "state"):
            raise NotImplementedError  # Core then runs them as ordinary programs.
        return amplitudes(matrices, times, shots, seed, REAL_TYPES[precision])
