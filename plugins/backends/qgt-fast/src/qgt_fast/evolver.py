"""The ``fast`` backend."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qgt_core import (
    REAL_TYPES,
    Array,
    Capabilities,
    CapabilityError,
    Cost,
    GraphHamiltonian,
    InputError,
    LayeredProgram,
    Observable,
    Program,
    Result,
    Spins,
    StateEvolver,
)
from qgt_core.walks import Occupations, WalkProgram
from qgt_fast.planning.jobs import ClosedFormJob, Job, WalkJob, job_type
from qgt_fast.walks.amplitudes import amplitudes

_CHECKED_EARLY = 22  # Smaller programs wait for their job's check, which asks for free memory once.


class FastEvolver(StateEvolver):
    """Exact graph states and particle walks, with gradients. It runs no gates.

    Args:
        device: Where state vectors live: "cpu", "cuda" or "cuda:N". "torch" runs the GPU's code
            on the CPU, for testing. The methods that hold no state always use the CPU.
    """

    cacheable = True
    capabilities = Capabilities(
        steps=frozenset({"evolve"}),
        gradients=True,
        precisions=("double", "single"),
        devices=("cpu", "cuda"),
    )

    def __init__(self, device: str = "cpu") -> None:
        self.device = str(device)
        if self.device != "cpu":
            if not re.fullmatch(r"torch|cuda(:\d+)?", self.device):
                raise InputError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}.')
            try:
                from qgt_fast.state_vector.gpu import check_device
            except ImportError as error:
                raise CapabilityError(
                    f"device={device!r} needs torch ({error}). Run pip install torch."
                ) from None
            check_device(self.device)

    def cost(self, program: Program, observable: Observable, shots: int | None) -> Cost:
        if shots is None and isinstance(program, LayeredProgram):
            operator, n = program.hamiltonian, program.n_qubits
            if isinstance(operator, GraphHamiltonian) and operator.diagonal:
                if program.depth < 2 and getattr(observable, "pairs", None) is not None:
                    return Cost(2e-8 * len(program.rows) * len(observable.pairs))
                if program.depth < 2 and isinstance(observable, Spins):
                    return Cost(2e-8 * len(program.rows) * n)
                if program.depth < 2:
                    return Cost(2e-8 * len(program.rows) * n**2)
                cone = min(n, 40, 2 + program.depth * int(operator.graph.degrees.max()))
                return Cost(1e-3 + (program.parameters.size * n << cone) / 2**27)
        return super().cost(program, observable, shots)

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        if isinstance(program, WalkProgram):
            known = (
                isinstance(observable, Occupations) and observable.particles == program.particles
            )
        else:
            known = isinstance(program, LayeredProgram)
        if not (known and isinstance(getattr(program, "hamiltonian", None), GraphHamiltonian)):
            raise CapabilityError(
                f"Backend {self.name!r} cannot run {program}: it runs graph states under Ising, XY "
                "and XXZ Hamiltonians, and the occupations of walks. Use numpy for the rest."
            )
        kind = job_type(program, observable, shots)
        if kind not in (ClosedFormJob, WalkJob) and program.n_qubits > _CHECKED_EARLY:
            # The precision is not known yet, so this refuses only what neither could run.
            kind([program], observable, np.float32, self.device).check()

    def _jobs(
        self,
        programs: Sequence[Any],
        observables: Sequence[Observable],
        shots: int | None,
        precision: str,
        *,
        gradient: bool,
    ) -> Iterator[tuple[list[int], Job]]:
        """The jobs, all checked before the first is handed out, with their programs' places."""
        groups = defaultdict(list)
        for k, (program, observable) in enumerate(zip(programs, observables, strict=True)):
            kind, angles = job_type(program, observable, shots), program.parameters
            groups[kind, id(observable), id(angles), kind.key(program)].append(k)
        jobs = []
        for (kind, *_), members in groups.items():
            own = [programs[k] for k in members]
            jobs.append(kind(own, observables[members[0]], REAL_TYPES[precision], self.device))
            jobs[-1].check(gradient=gradient)
        return zip(groups.values(), jobs, strict=True)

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
        rng = np.random.default_rng(seed) if shots else None
        for members, job in self._jobs(programs, observables, shots, precision, gradient=False):
            for k, result in zip(members, job.run(shots, rng), strict=True):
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
        for members, job in self._jobs(programs, observables, None, precision, gradient=True):
            shape = programs[members[0]].parameters.shape
            weights = [cotangents[k] if len(shape) == 2 else cotangents[k][None] for k in members]
            for k, slopes in zip(members, job.gradients(weights), strict=True):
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
        return amplitudes(matrices, times, shots, seed, REAL_TYPES[precision])
