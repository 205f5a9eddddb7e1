"""The light cone of some qubits, in a form that does not depend on their numbering."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from qgt_core.gate_evolver.product_formulas import commuting_groups
from qgt_core.graph import Array, Graph
from qgt_core.interfaces.hamiltonian import Hamiltonian, PauliSum
from qgt_core.program.hamiltonians import GraphHamiltonian
from qgt_core.program.programs import Program
from qgt_core.program.steps import Angle, Evolve, Gate, Param, Reset, Step

_DIAGONAL_GATES = {"z", "rz", "rzz", "phase"}
_TARGET, _FIXED_ANGLE = "", -1


class Part(NamedTuple):
    """A gate, a Pauli term or an edge.

    ``label`` is (name, parameter, scale, offset) for a gate, and otherwise (coefficient,). Each of
    the sorted ``legs`` is a qubit and its role: an axis, a control's value, or "" for the rest.
    """

    label: tuple[Any, ...]
    legs: tuple[tuple[int, str], ...]

    def renumbered(self, numbers: Sequence[int] | dict[int, int]) -> "Part":
        return Part(self.label, tuple(sorted([(numbers[q], role) for q, role in self.legs])))


class Evolution(NamedTuple):
    """How a layer's parts act: for ``time``, and if they are edges, with these (xy, zz)."""

    time: Angle
    strengths: tuple[float, float] | None


Layer = tuple[Evolution | None, tuple[Part, ...]]
"""An evolution and its terms or edges; or None, and gates that commute."""


class Cone(NamedTuple):
    """Layers on ``n_qubits`` qubits, of which the first ``measured`` are measured."""

    n_qubits: int
    measured: int
    layers: tuple[Layer, ...]

    def program(self, parameters: Array) -> Program:
        """The cone as a program with the parameters of the one that it was cut from."""
        steps: list[Step] = []
        for evolution, parts in self.layers:
            if evolution is None:
                steps += map(_gate, parts)
            else:
                operator = _operator(self.n_qubits, parts, evolution.strengths)
                steps.append(Evolve(operator, evolution.time))
        return Program(self.n_qubits, steps, parameters)


def _gate_part(step: Gate | Reset) -> Part:
    if isinstance(step, Reset):
        return Part(("reset", _FIXED_ANGLE, 0.0, 0.0), ((step.qubit, _TARGET),))
    angle = step.angle if isinstance(step.angle, Param) else Param(_FIXED_ANGLE, 0.0, step.angle)
    # Every gate with two targets is symmetric in them.
    legs = [(q, _TARGET) for q in step.qubits] + [(q, f"{v:d}") for q, v in step.controls.items()]
    return Part((step.name, angle.index, angle.scale, angle.offset), tuple(sorted(legs)))


def _gate(part: Part) -> Gate | Reset:
    name, parameter, scale, offset = part.label
    targets = tuple(q for q, role in part.legs if role == _TARGET)
    if name == "reset":
        return Reset(*targets)
    angle = offset if parameter == _FIXED_ANGLE else Param(parameter, scale, offset)
    return Gate(name, targets, angle, {q: int(role) for q, role in part.legs if role != _TARGET})


def _operator(n: int, parts: Sequence[Part], strengths: tuple[float, float] | None) -> Hamiltonian:
    weights, qubits = [p.label[0] for p in parts], [[q for q, _ in p.legs] for p in parts]
    if strengths is not None:
        return GraphHamiltonian(Graph.from_edges(n, qubits, weights), *strengths)
    words = ["".join(axis for _, axis in part.legs) for part in parts]
    return PauliSum(n, zip(weights, words, qubits, strict=True))


class _Parts:
    """The parts of one layer, found by the qubits that they touch."""

    def __init__(self, parts: Iterable[Part], *, commute: bool) -> None:
        self.commute, self.on = commute, defaultdict[int, list[tuple[int, Part]]](list)
        for position, part in enumerate(parts):
            for qubit, _ in part.legs:
                self.on[qubit].append((position, part))

    @classmethod
    def of(cls, operator: Hamiltonian) -> "_Parts":
        if isinstance(operator, GraphHamiltonian):
            edges = zip(
                operator.graph.edges.tolist(), operator.graph.couplings.tolist(), strict=True
            )
            parts = [Part((w,), ((i, _TARGET), (j, _TARGET))) for (i, j), w in edges]
        else:
            parts = [
                Part((c,), tuple(sorted(zip(qubits, word, strict=True))))
                for c, word, qubits in operator.terms()
            ]
        commute = len(commuting_groups(operator)) == 1
        return cls(parts, commute=commute)

    def seen_from(self, qubits: dict[int, int]) -> list[Part]:
        """The parts that these qubits see. Their other qubits join ``qubits``, numbered in turn.

        Parts that do not commute act all at once, so they pass the search on to each other.
        """
        found, frontier = {}, list(qubits)
        for qubit in frontier:
            for position, part in self.on.get(qubit, ()):
                found[position] = part
                for other, _ in part.legs:
                    if other not in qubits:
                        qubits[other] = len(qubits)
                        if not self.commute:
                            frontier.append(other)
        return list(found.values())


def _commuting_runs(steps: Iterable[Step]) -> Iterator[Evolve | list[Part]]:
    """The evolutions, and between them runs of gates that share a qubit only where diagonal."""
    run: list[Part] = []
    diagonal_on: dict[int, bool] = {}
    for step in steps:
        if isinstance(step, Evolve):
            yield from (run, step)
            run, diagonal_on = [], {}
            continue
        assert isinstance(step, Gate | Reset)
        part = _gate_part(step)
        own = {q: role != _TARGET or part.label[0] in _DIAGONAL_GATES for q, role in part.legs}
        if any(q in diagonal_on and not (own[q] and diagonal_on[q]) for q in own):
            yield run
            run, diagonal_on = [], {}
        run.append(part)
        diagonal_on |= own
    yield run


class LightCones:
    """The light cones of one program, which must have no pulses."""

    def __init__(self, program: Program) -> None:
        self._layers: list[tuple[Evolution | None, _Parts]] = []
        known: dict[int, _Parts] = {}
        for run in _commuting_runs(program.steps):
            if isinstance(run, Evolve):
                operator = run.hamiltonian
                if id(operator) not in known:
                    known[id(operator)] = _Parts.of(operator)
                edges = isinstance(operator, GraphHamiltonian)
                strengths = (operator.xy, operator.zz) if edges else None
                self._layers.append((Evolution(run.angle, strengths), known[id(operator)]))
            elif run:
                self._layers.append((None, _Parts(run, commute=True)))

    def qubits(self, qubit: int) -> set[int]:
        """The qubits in one qubit's cone. The cone of several is the union of theirs."""
        found = {qubit: 0}
        for _, parts in reversed(self._layers):
            parts.seen_from(found)
        return set(found)

    def cone(self, measured: Sequence[int]) -> tuple[Cone, tuple[int, ...]]:
        """The cone of these qubits, and for each of its first qubits, its place in ``measured``."""
        numbers, layers = {qubit: k for k, qubit in enumerate(measured)}, []
        for evolution, parts in reversed(self._layers):
            if seen := parts.seen_from(numbers):
                layers.append((evolution, tuple([part.renumbered(numbers) for part in seen])))
        return _canonical(Cone(len(numbers), len(measured), tuple(reversed(layers))))


def _ranks(keys: Sequence[Any]) -> list[int]:
    rank = {key: k for k, key in enumerate(sorted(set(keys)))}
    return [rank[key] for key in keys]


@lru_cache(maxsize=4096)
def _canonical(cone: Cone) -> tuple[Cone, tuple[int, ...]]:
    """The cone, renumbered by what each qubit takes part in, and the old numbers of the measured.

    Qubits are ranked by their parts and partners until the ranks settle; then one tie is broken.
    If that tie was no symmetry, two equal cones may get two forms, and both are run.
    """
    n = cone.n_qubits
    ranks = _ranks([q >= cone.measured for q in range(n)])
    while max(ranks) < n - 1:
        views: list[list[Any]] = [[] for _ in range(n)]
        for depth, (_, parts) in enumerate(cone.layers):
            for part in parts:
                ranked = part.renumbered(ranks)
                for qubit, role in part.legs:
                    views[qubit].append((depth, role, ranked))
        refined = _ranks([(ranks[q], *sorted(views[q])) for q in range(n)])
        if refined == ranks:
            first = ranks.index(min(rank for rank in ranks if ranks.count(rank) > 1))
            refined = _ranks([(ranks[q], q != first) for q in range(n)])
        ranks = refined
    layers = tuple(
        (evolution, tuple(sorted(part.renumbered(ranks) for part in parts)))
        for evolution, parts in cone.layers
    )
    return cone._replace(layers=layers), tuple(map(ranks.index, range(cone.measured)))
