"""What a backend is handed for a job, and the way back from its results to the job's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qgt_core.execution.light_cones.cones import Cone
from qgt_core.execution.light_cones.factors import Polynomial, Words
from qgt_core.execution.light_cones.splits import Split, needed_split, optional_split
from qgt_core.graph import Array
from qgt_core.interfaces.observable import Observable
from qgt_core.interfaces.state_evolver import Result, StateEvolver
from qgt_core.program.programs import Program


class Workload:
    """The programs of a job that run whole, and the distinct light cones of all the others.

    Attributes:
        programs, observables: What the backend runs.
        sources: For each program of the job, the indices of the above that it needs.
        splits: For each program of the job, its cones, or None if it runs whole.
    """

    def __init__(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        splits: Sequence[Split | None],
    ) -> None:
        self._job, self.splits = list(zip(programs, observables, strict=True)), splits
        self.programs, self.observables = list[Program](), list[Any]()
        self.sources: list[list[int]] = []
        known: dict[tuple[Cone, tuple[int, ...], bytes], int] = {}
        for (program, observable), split in zip(self._job, splits, strict=True):
            if split is None:
                self.sources.append([self._add(program, observable)])
                continue
            self.sources.append([])
            for cone, words in split.cones.items():
                key = (cone, program.parameters.shape, program.parameters.tobytes())
                if key not in known:
                    known[key] = self._add(cone.program(program.parameters), Words([], 1.0))
                shared = self.observables[known[key]]
                shared.words = sorted({*shared.words, *words})
                shared.norm_bound = max(shared.norm_bound, split.factors.norm_bound)
                self.sources[-1].append(known[key])

    def _add(self, program: Program, observable: Observable) -> int:
        self.programs.append(program)
        self.observables.append(observable)
        return len(self.programs) - 1

    @property
    def cones(self) -> set[int]:
        """The indices of the programs that are light cones."""
        both = zip(self.sources, self.splits, strict=True)
        return {index for sources, split in both if split for index in sources}

    def cost(self, backend: StateEvolver, shots: int | None) -> tuple[float, float]:
        """USD and seconds."""
        job = zip(self.programs, self.observables, strict=True)
        costs = [backend.cost(program, observable, shots) for program, observable in job]
        return round(sum(cost.usd for cost in costs), 6), sum(cost.seconds for cost in costs)

    def _polynomial(self, k: int) -> Polynomial:
        """Program k's values in terms of x = 1, then the words of each of its sources in turn."""
        split, place, count = self.splits[k], {}, 1
        assert split is not None
        for cone, source in zip(split.cones, self.sources[k], strict=True):
            words = self.observables[source].words
            place[cone], count = {w: count + i for i, w in enumerate(words)}, count + len(words)
        moved = [0]
        for cone, words in split.words:
            moved += map(place[cone].__getitem__, words)
        polynomial = split.factors.polynomial()
        return polynomial._replace(factors=np.array(moved)[polynomial.factors])

    def _rows(self, k: int, first: float, arrays: Sequence[Any]) -> Array:
        """x for each row of program k's parameters, from an array for each of its sources."""
        rows = len(self._job[k][0].rows)
        return np.hstack([np.full((rows, 1), first), *(a.reshape(rows, -1) for a in arrays)])

    def results(self, results: Sequence[Result]) -> Iterator[Result]:
        """The job's results, from those of :attr:`programs`."""
        for k, (program, observable) in enumerate(self._job):
            own = [results[source] for source in self.sources[k]]
            if self.splits[k] is None:
                yield own[0]
                continue
            shape = program.sweep_shape + observable.shape(program.n_qubits)
            polynomial, x = self._polynomial(k), self._rows(k, 1.0, [r.values for r in own])
            values, errors = np.reshape([*map(polynomial.values, x)], shape), None
            if own[0].errors is not None:
                spread = self._rows(k, 0.0, [result.errors for result in own])
                errors = np.reshape([*map(polynomial.errors, x, spread)], shape)
            longest = max(own, key=lambda result: result.details.get("gates", 0))
            sizes = [self.programs[source].n_qubits for source in self.sources[k]]
            details = longest.details | {"light_cones": len(own), "largest_cone": max(sizes)}
            for key, join in (("error_bound", max), ("circuits", sum), ("missing_shots", sum)):
                if key in details:
                    details[key] = join(result.details.get(key, 0) for result in own)
            yield Result(values, f"light cones, {longest.method}", errors, details)

    def pull_back(
        self, cotangents: Sequence[Array], values: dict[int, Array]
    ) -> Iterator[tuple[int, int, Array]]:
        """(program of the job, source, cotangent of that source), given the cones' ``values``."""
        for k, (sources, cotangent) in enumerate(zip(self.sources, cotangents, strict=True)):
            if self.splits[k] is None:
                yield k, sources[0], cotangent
                continue
            x = self._rows(k, 1.0, [values[source] for source in sources])
            weights = cotangent.reshape(len(x), -1)
            pulled = np.array([*map(self._polynomial(k).pull_back, x, weights)])[:, 1:]
            for source in sources:
                own, pulled = np.split(pulled, [values[source].shape[-1]], axis=1)
                yield k, source, own.reshape(values[source].shape)


def plan_workload(
    backend: StateEvolver,
    programs: Sequence[Program],
    observables: Sequence[Observable],
    shots: int | None,
) -> Workload:
    """The cheaper way to run a job that :func:`choose_backend` has accepted."""
    if backend.light_cones == "never":
        return Workload(programs, observables, [None] * len(programs))
    jobs = [(backend, p, o, shots) for p, o in zip(programs, observables, strict=True)]
    needed = [needed_split(*job) for job in jobs]
    splits = [split or optional_split(*job) for split, job in zip(needed, jobs, strict=True)]
    workload, able = Workload(programs, observables, splits), backend.capabilities
    if backend.light_cones == "auto" and (able.paid or not able.local) and splits != needed:
        whole = Workload(programs, observables, needed)
        workload = min(whole, workload, key=lambda choice: choice.cost(backend, shots))
    for cone in workload.cones:
        backend.check(workload.programs[cone], workload.observables[cone], shots)
    return workload
