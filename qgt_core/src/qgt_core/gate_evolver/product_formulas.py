"""exp(-i t H) as a product of gates: the formulas, and how far each is from the exact evolution."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from qgt_core.graph import Array
from qgt_core.interfaces.hamiltonian import Hamiltonian, Mixer, PauliTerm
from qgt_core.operations import Operation, turn_to_z
from qgt_core.program.hamiltonians import GraphHamiltonian, PauliSum
from qgt_core.states import apply_matrix, pauli_action

Group = list[PauliTerm]
"""Terms that commute. The word ``HOP`` stands for XX + YY."""

HOP = "+-"
_NATIVE = {HOP: "rxy"} | {word: f"r{word.lower()}" for word in ("X", "Y", "Z", "XX", "YY", "ZZ")}


def _palindrome(*outer: float) -> tuple[float, ...]:
    return (*outer, 1 - 2 * sum(outer), *reversed(outer))


STAGES = {
    2: _palindrome(),
    4: _palindrome(*[1 / (4 - 4 ** (1 / 3))] * 2),
    6: _palindrome(
        0.39216144400731414, 0.33259913678935944, -0.70624617255763936, 0.08221359629355080
    ),
    8: _palindrome(
        *(0.13020248308889008, 0.56116298177510838, -0.38947496264484729, 0.15884190655515560),
        *(-0.39590389413323758, 0.18453964097831571, 0.25837438768632205, 0.29501172360931030),
    ),
}
"""For each order, the lengths of the second-order sweeps that make up one step.

Order 4 is Suzuki's. Orders 6 and 8 are Kahan and Li's, with 9 and 17 sweeps where Suzuki's
recursion needs 25 and 125.
"""

# Typical error of one step, over (strength x time)**(order + 1). Only a first guess rests on it.
_TYPICAL = {2: 8e-3, 4: 1e-4, 6: 1.5e-5, 8: 5e-8}
_PHASE_PER_SERIES = 100


def commuting_groups(hamiltonian: Hamiltonian) -> list[Group]:
    """The terms in few groups; for a graph, an edge colouring. One group needs no formula."""
    if isinstance(hamiltonian, Mixer) or hamiltonian.diagonal:
        return [[term for term in hamiltonian.terms() if term.word]]
    colour = _edge_colours if isinstance(hamiltonian, GraphHamiltonian) else _commuting_terms
    groups = sorted(colour(hamiltonian), key=len, reverse=True)  # type: ignore[arg-type]
    # Sweeps share the groups at their two ends, so the largest go there.
    return [*groups[:1], *groups[2:], *groups[1:2]] or [[]]


def _edge_colours(hamiltonian: GraphHamiltonian) -> Iterable[Group]:
    groups: dict[int, Group] = defaultdict(list)
    taken: dict[int, set[int]] = defaultdict(set)
    graph, strengths = hamiltonian.graph, ((HOP, hamiltonian.xy), ("ZZ", hamiltonian.zz))
    for (i, j), w in zip(graph.edges.tolist(), graph.couplings.tolist(), strict=True):
        used = taken[i] | taken[j]
        colour = min(set(range(len(used) + 1)) - used)
        taken[i].add(colour)
        taken[j].add(colour)
        groups[colour] += [PauliTerm(w * s, word, (i, j)) for word, s in strengths if s]
    return groups.values()


def _commuting_terms(hamiltonian: Hamiltonian) -> Iterable[Group]:
    groups: list[tuple[Group, dict[int, list[tuple[int, int]]]]] = []
    for term in hamiltonian.terms():
        x, z, _ = pauli_action(hamiltonian.n_qubits, term.qubits, term.word)
        for members, masks_on in groups:  # noqa: B007
            met = (mask for qubit in term.qubits for mask in masks_on[qubit])
            if not any((x & other_z ^ z & other_x).bit_count() % 2 for other_x, other_z in met):
                break
        else:
            members, masks_on = [], defaultdict(list)
            groups.append((members, masks_on))
        members.append(term)
        for qubit in term.qubits:
            masks_on[qubit].append((x, z))
    return [[term for term in members if term.word] for members, _ in groups]


def rotations(group: Group, time: float, parameter: int | None, slope: float) -> list[Operation]:
    """The gates of exp(-i time sum(group)), where ``slope`` is the derivative of the time."""
    gates = []
    for coefficient, word, qubits in group:
        angle, rate = 2 * coefficient * time, 2 * coefficient * slope
        if word in _NATIVE:
            gates.append(Operation(_NATIVE[word], qubits, angle, {}, parameter, rate))
            continue
        gather = [gate for a, q in zip(word, qubits, strict=True) for gate in turn_to_z(a, q)]
        gather += [Operation("x", qubits[-1:], controls={q: 1}) for q in qubits[:-1]]
        gates += [*gather, Operation("rz", qubits[-1:], angle, {}, parameter, rate)]
        gates += [gate._replace(angle=-gate.angle) for gate in reversed(gather)]
    return gates


class Formula(NamedTuple):
    """``steps`` equal steps of the product formula of this order."""

    order: int
    steps: int

    @property
    def sweeps(self) -> int:
        return len(STAGES[self.order]) * self.steps

    def schedule(self, groups: int) -> Iterator[tuple[int, float]]:
        """Each group's turn, as its index and its share of the whole time."""
        last, carried = groups - 1, 0.0
        for stage in STAGES[self.order] * self.steps:
            half = stage / self.steps / 2
            yield 0, carried + half
            yield from ((k, half) for k in range(1, last))
            yield last, 2 * half
            yield from ((k, half) for k in range(last - 1, 0, -1))
            carried = half
        yield 0, carried


def _cheapest(one_step_errors: dict[int, float], budget: float) -> Formula:
    """The formula with the fewest sweeps, given that errors fall as steps**-order."""
    steps = {p: min((error / budget) ** (1 / p), 1e30) for p, error in one_step_errors.items()}
    formulas = [Formula(order, max(1, math.ceil(count))) for order, count in steps.items()]
    return min(formulas, key=lambda formula: (formula.sweeps, -formula.order))


def likely_formula(hamiltonian: Hamiltonian, time: float, budget: float) -> Formula:
    """A formula that will probably come within ``budget`` of the exact state."""
    squares = np.zeros(hamiltonian.n_qubits)
    for term in hamiltonian.terms():
        squares[list(term.qubits)] += term.coefficient**2
    phases = np.minimum(2 * np.sqrt(squares) * abs(time), 1e15)
    errors = {p: c * float(np.linalg.norm(phases ** (p + 1))) for p, c in _TYPICAL.items()}
    return _cheapest(errors, budget)


def bounded_formula(hamiltonian: Hamiltonian, time: float, budget: float) -> tuple[Formula, float]:
    """A formula that comes within ``budget`` on every state, and the bound on its error.

    A step and the exact evolution share their Taylor series up to the order, and both are
    unitary, so the two remainders bound the difference.
    """
    phase = min(hamiltonian.norm_bound * abs(time), 1e15)
    errors = {
        p: (1 + sum(map(abs, stages)) ** (p + 1)) * phase ** (p + 1) / math.factorial(p + 1)
        for p, stages in STAGES.items()
    }
    formula = _cheapest(errors, budget)
    return formula, errors[formula.order] / formula.steps**formula.order


def evolved(state: Array, hamiltonian: Hamiltonian, time: float) -> Array:
    """exp(-i time H) times the state, by Chebyshev series that are exact to rounding.

    Like the gates, it leaves out the global phase that a constant term would add.
    """
    hamiltonian = PauliSum(hamiltonian.n_qubits, (t for t in hamiltonian.terms() if t.word))
    norm, state = hamiltonian.norm_bound, state.reshape(2**hamiltonian.n_qubits, -1)
    parts = math.ceil(norm * abs(time) / _PHASE_PER_SERIES)
    phase = norm * time / max(parts, 1)
    degree = math.ceil(abs(phase) + 10 * abs(phase) ** (1 / 3) + 5)
    interpolate: Any = np.polynomial.chebyshev.chebinterpolate  # Its stubs refuse arrays.
    series = interpolate(lambda x: np.exp(-1j * phase * x), degree)
    for _ in range(parts):
        before, term = state, hamiltonian.apply(state) / norm
        state = series[0] * before + series[1] * term
        for coefficient in series[2:]:
            before, term = term, 2 / norm * hamiltonian.apply(term) - before
            state += coefficient * term
    return state.ravel()


def rehearsed(state: Array, gates: Iterable[Operation]) -> Array:
    """The state after ``gates``. The two gates that fill a product formula work in place."""
    state = state.copy()
    for gate in gates:
        if gate.controls or gate.name not in ("rxy", "rzz"):
            state = apply_matrix(state, gate.matrix, gate.qubits, gate.controls)
            continue
        i, j = sorted(gate.qubits)
        pair = state.reshape(1 << i, 2, 1 << (j - i - 1), 2, -1)
        up, down = pair[:, 0, :, 1], pair[:, 1, :, 0]
        if gate.name == "rzz":
            state *= np.exp(-0.5j * gate.angle)
            up *= np.exp(1j * gate.angle)
            down *= np.exp(1j * gate.angle)
        else:
            cos, sin = math.cos(gate.angle), -1j * math.sin(gate.angle)
            up[...], down[...] = cos * up + sin * down, cos * down + sin * up
    return state
