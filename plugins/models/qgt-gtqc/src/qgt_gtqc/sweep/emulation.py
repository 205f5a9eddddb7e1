"""Backends that stand in for a device: one that notes a model's job, and one that misreads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qgt_core import (
    Array,
    Capabilities,
    Correlators,
    Estimate,
    Observable,
    Program,
    Result,
    StateEvolver,
    estimate,
    execute,
)
from qgt_core.walks import estimate_amplitudes, walk_amplitudes


class Misreading(StateEvolver):
    """The best local backend, with each measured bit wrong with probability ``noise``.

    A product of k bits then shrinks by s = (1 - 2 noise)^k, and its mean over the shots gains the
    variance (1 - s^2) / shots. Like a device, this backend gets a job whole, so that graphs share
    the shots of their light cones. With ``all_correlators`` false it sees what atoms see.
    """

    def __init__(self, noise: float = 0.0, *, all_correlators: bool = True) -> None:
        steps = frozenset({"evolve", "gate", "reset", "pulse"})
        self.noise = noise
        self.capabilities = Capabilities(steps, local=False, all_correlators=all_correlators)

    def _misread(self, result: Result, bits: Any, shots: int | None, normal: Array) -> Result:
        shrink = (1 - 2 * self.noise) ** bits
        spread = np.sqrt((1 - shrink**2) / (shots or np.inf))
        return replace(result, values=(shrink * result.values + spread * normal).clip(-1, 1))

    def run(
        self, programs: Sequence[Program], observables: Sequence[Observable], **options: Any
    ) -> list[Result]:
        rng, results = np.random.default_rng([options["seed"] or 0, 1]), []
        clean = execute(programs, observables, **options)
        for program, observable, result in zip(programs, observables, clean, strict=True):
            n, normal = program.n_qubits, rng.standard_normal(result.values.shape)
            if isinstance(observable, Correlators):
                bits = 2 * (1 - np.eye(n))[..., None, None]
                normal = (normal + normal.swapaxes(-1, -2).swapaxes(-3, -4)) / np.sqrt(2)
            else:
                bits = np.array([len(support) for support in observable.supports(n) or ()])
            results.append(result := self._misread(result, bits, options["shots"], normal))
            if not self.capabilities.all_correlators:
                result.values = (result.values + result.values.swapaxes(-1, -2)) / 2
        return results

    def walk_amplitudes(
        self, matrices: Sequence[Array], times: Array, **options: Any
    ) -> list[Result]:
        rng = np.random.default_rng([options["seed"] or 0, 1])
        return [
            self._misread(result, 1, options["shots"], rng.standard_normal(result.values.shape))
            for result in walk_amplitudes(matrices, times, **options)
        ]


class Recording(Misreading):
    """Gives exact values, and keeps what it was asked for so that it can be priced."""

    def __init__(self) -> None:
        super().__init__()
        self.programs: list[Program] = []
        self.walks: list[tuple[Sequence[Array], Array]] = []

    def run(
        self, programs: Sequence[Program], observables: Sequence[Observable], **options: Any
    ) -> list[Result]:
        self.programs += programs
        return execute(programs, observables, **options)

    def walk_amplitudes(
        self, matrices: Sequence[Array], times: Array, **options: Any
    ) -> list[Result]:
        self.walks.append((matrices, times))
        return walk_amplitudes(matrices, times, **options)

    def estimates(self, device: StateEvolver, shots: int) -> list[Estimate]:
        """What the recorded calls would take on the device."""
        job: dict[str, Any] = {"backend": device, "shots": shots}
        found = [estimate_amplitudes(*walk, **job) for walk in self.walks]
        return found + ([estimate(self.programs, Correlators(), **job)] if self.programs else [])
