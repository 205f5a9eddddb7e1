"""The ``fast`` backend."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from qgt_core import (
    Array,
    Capabilities,
    CapabilityError,
    Correlators,
    GraphHamiltonian,
    LayeredProgram,
    Observable,
    Program,
    Result,
    StateEvolver,
)
from qgt_core.evolver import REAL_TYPES


def _groups(programs: Sequence[Any]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, program in enumerate(programs):
        groups[id(program.parameters)].append(index)
    return list(groups.values())


class FastEvolver(StateEvolver):
    """Exact correlators of graph states."""

    capabilities = Capabilities(
        steps=frozenset({"evolve"}), shots=False, gradients=True, precisions=("double", "single")
    )

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        super().check(program, observable, shots)
        if not (
            isinstance(program, LayeredProgram)
            and isinstance(observable, Correlators)
            and isinstance(program.hamiltonian, GraphHamiltonian)
            and (program.hamiltonian.xy, program.hamiltonian.zz, program.depth) == (0, 1, 1)
        ):
            raise CapabilityError(f"Backend {self.name!r} cannot run {program}.")

    def run(
        self,
        programs: Sequence[Any],
        observables: Sequence[Observable],
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        from qgt_fast import closed_form

        results: list[Any] = [None] * len(programs)
        for group in _groups(programs):
            first, graphs = programs[group[0]], [programs[k].hamiltonian.graph for k in group]
            found = closed_form.values(graphs, first.rows, REAL_TYPES[precision])
            for k, values in zip(group, found, strict=True):
                results[k] = Result(values if first.sweep_shape else values[0], "closed form")
        return results

    def vjp(
        self,
        programs: Sequence[Any],
        observables: Sequence[Observable],
        cotangents: Sequence[Array],
        *,
        precision: str,
    ) -> list[Array]:
        from qgt_fast import closed_form

        results: list[Any] = [None] * len(programs)
        for group in _groups(programs):
            first, graphs = programs[group[0]], [programs[k].hamiltonian.graph for k in group]
            weights = [cotangents[k] for k in group]
            found = closed_form.gradients(graphs, first.rows, weights, REAL_TYPES[precision])
            for k, slopes in zip(group, found, strict=True):
                results[k] = slopes.reshape(first.parameters.shape)
        return results
