"""The checks. Each fails by raising AssertionError."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from qgt_core.conformance.reference import expected, expected_gradient
from qgt_core.conformance.trial import TOLERANCE, Trial, require, sampling_bound
from qgt_core.execution.jobs import gradients
from qgt_core.graph import Array, Graph
from qgt_core.interfaces.observable import Observable
from qgt_core.program.circuits import prepare
from qgt_core.program.correlators import Correlators
from qgt_core.program.hamiltonians import PauliSum
from qgt_core.program.observables import Expectation, Probabilities
from qgt_core.program.programs import Program
from qgt_core.program.steps import (
    FIXED_GATES,
    ROTATION_GENERATORS,
    Evolve,
    Gate,
    Param,
    Pulse,
    Reset,
    Step,
)
from qgt_core.shift_rules.rules import shift_rule, spectra

Check = Callable[[Trial], None]
CHECKS: dict[str, Check] = {}
"""Every check by name, in the order in which they run."""

_PAIRS = Correlators()
_ANGLES = (0.55, 0.7, 0.3)
_EDGE = Graph.from_edges(2, [(0, 1)])
_LOPSIDED = Graph.from_edges(4, [(1, 2), (2, 3)], [1.0, 0.8])
_PATH = Graph.from_edges(4, [(0, 1), (1, 2), (2, 3)])
_WEIGHTED = Graph.from_edges(5, [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4)], [0.7, -1.1, 0.4, 1.3, 1])
_ENERGY = Expectation(PauliSum(2, [(2.0, "", ()), (0.7, "YZ", (0, 1)), (-1.0, "X", (1,))]))


def _check(function: Check) -> Check:
    CHECKS[function.__name__.replace("_", "-")] = function
    return function


def _uniform(n: int, block: Array) -> Array:
    """Correlators with the same block for every pair."""
    return np.where(np.eye(n, dtype=bool)[..., None, None], np.eye(3), block)


def _every_gate() -> Program:
    """Each gate alone and under 0- and 1-controls, with parameters that several gates share."""
    steps: list[Step] = [Gate("ry", (q,), 0.5 + 0.4 * q) for q in range(4)]
    gates = itertools.product(
        (FIXED_GATES | ROTATION_GENERATORS).items(), ({}, {3: 1}, {3: 0, 2: 1})
    )
    for k, ((name, matrix), controls) in enumerate(gates):
        qubits = [(k + q) % 4 for q in (1, 0)][: len(matrix) // 2]
        angle = 0.0 if name in FIXED_GATES else Param(k % 2, 1 - k % 3 * 0.75, 0.1 * k)
        steps.append(
            Gate(name, tuple(qubits), angle, {(k + q) % 4: v for q, v in controls.items()})
        )
    return Program(4, steps, [0.4, -0.9])


@_check
def product_state(trial: Trial) -> None:
    """Without edges every spin points along (0, -sin 2a, cos 2a), where a sums the mixers."""
    spin = np.array([0.0, -math.sin(1.1), math.cos(1.1)])
    for n, angles in ((1, [0.55]), (3, [0.35, 0.5, 0.2])):
        for name, program in trial.graph_states(Graph.from_edges(n, []), angles).items():
            trial.agrees(f"{name}, {n} nodes", program, _PAIRS, _uniform(n, np.outer(spin, spin)))


@_check
def one_edge(trial: Trial) -> None:
    """Two spins along -Y keep <YY> = 1 and gain <XZ> = sin 2st, which is odd in time.

    XX + YY + ZZ leaves their state alone, so s is the weight of ZZ less that of XX + YY.
    """
    for name, program in trial.graph_states(_EDGE, [math.pi / 4, 0.4, 0.0]).items():
        block = None
        if strength := {"ising": 1.0, "xy": -1.0, "xxz": -0.5}.get(name):
            xz = math.sin(2 * strength * 0.4)
            block = _uniform(2, np.array([[0, 0, xz], [0, 1, 0], [xz, 0, 0]]))
        trial.agrees(name, program, _PAIRS, block)


@_check
def isolated_nodes(trial: Trial) -> None:
    """An isolated first, middle or last node keeps its row and column."""
    for where, edge in (("first", (1, 2)), ("middle", (0, 2)), ("last", (0, 1))):
        for name, program in trial.graph_states(Graph.from_edges(3, [edge]), _ANGLES).items():
            trial.agrees(f"{name}, {where} node isolated", program, _PAIRS)


@_check
def overlapping_edges(trial: Trial) -> None:
    """XY edges that share a node do not commute, so one gate for each edge is a wrong answer."""
    for name, program in trial.graph_states(_PATH, _ANGLES).items():
        trial.agrees(name, program, _PAIRS)


@_check
def weights_and_depth(trial: Trial) -> None:
    """Real weights of both signs, two layers and a negative time."""
    trial.needs("gate" in trial.able.steps or "pulse" not in trial.able.steps, "negative weights")
    for name, program in trial.graph_states(_WEIGHTED, [0.3, 0.5, -0.8, -0.3, 0.2]).items():
        trial.agrees(name, program, _PAIRS)


@_check
def relabelling(trial: Trial) -> None:
    """Renumbering the nodes only permutes the values."""
    trial.needs(not trial.able.noisy, "a backend without noise")
    order = np.array([3, 0, 2, 1])
    moved = trial.graph_states(_LOPSIDED.relabel(order), _ANGLES)
    for name, program in trial.graph_states(_LOPSIDED, _ANGLES).items():
        before, after = trial.run([program, moved[name]], _PAIRS)
        bound = trial.bound(before, _PAIRS) + trial.bound(after, _PAIRS)
        trial.close(name, after.values, before.values[order][:, order], bound)


@_check
def batches_and_sweeps(trial: Trial) -> None:
    """Programs of different sizes, with several rows of angles, come back in order."""
    trial.needs(not trial.able.noisy, "a backend without noise")
    programs = [
        next(iter(trial.graph_states(graph, angles).values()))
        for graph, angles in ((_LOPSIDED, [_ANGLES, (0.9, 0.3, -0.4)]), (_EDGE, _ANGLES))
    ]
    for program, result in zip(programs, trial.run(programs, _PAIRS), strict=True):
        wanted = trial.visible(expected(program, _PAIRS), _PAIRS)
        trial.close(str(program), result.values, wanted, trial.bound(result, _PAIRS))


@_check
def single_precision(trial: Trial) -> None:
    trial.needs("single" in trial.able.precisions, "single precision")
    for name, program in trial.graph_states(_LOPSIDED, _ANGLES).items():
        trial.agrees(name, program, _PAIRS, precision="single")


@_check
def qubit_order(trial: Trial) -> None:
    """Qubit 0 is the most significant."""
    program = Program(3, [Gate("x", (0,)), Gate("z", (1,)), Gate("z", (2,))])
    trial.agrees("x on qubit 0", program, Probabilities((0, 1, 2)), np.eye(8)[0b100])
    trial.agrees("outcomes of qubits 2, 0", program, Probabilities((2, 0)), np.eye(4)[0b01])


@_check
def idle_qubits(trial: Trial) -> None:
    """A qubit that no gate touches keeps its place in the register."""
    for busy in range(3):
        program, wanted = Program(3, [Gate("x", (busy,))]), np.eye(8)[0b100 >> busy]
        trial.agrees(f"x on qubit {busy} alone", program, Probabilities((0, 1, 2)), wanted)


@_check
def pauli_sum(trial: Trial) -> None:
    """A Pauli sum keeps its constant."""
    program = Program(3, [Gate("rx", (0,), 0.9), Gate("ry", (1,), 0.5)])
    value = 2 - 0.7 * math.sin(0.9) * math.cos(0.5) - math.sin(0.5)
    trial.agrees("2 + 0.7 YZ - IX", program, _ENERGY, value)


@_check
def gates(trial: Trial) -> None:
    """Every gate, with and without controls, and a prepared state."""
    trial.agrees("every gate", _every_gate(), _PAIRS)
    vector = np.cos(np.arange(32.0) ** 2)
    vector /= np.linalg.norm(vector)
    program = Program(5, [*prepare(vector, range(5)), Gate("h", (4,))])
    sums = vector.reshape(-1, 2) @ [[1, 1], [1, -1]]
    trial.agrees("a prepared state", program, Probabilities(range(5)), sums.ravel() ** 2 / 2)


@_check
def reset(trial: Trial) -> None:
    """Resetting half of a Bell pair leaves the other half mixed."""
    bell = [Gate("h", (0,)), Gate("x", (1,), controls={0: 1})]
    program = Program(2, [*bell, Reset(0), Gate("h", (1,))])
    trial.agrees("a Bell pair", program, Probabilities((0, 1)), [0.5, 0.5, 0, 0])


@_check
def any_hamiltonian(trial: Trial) -> None:
    """Evolution under Pauli words that do not commute."""
    terms = [(0.8, "XYZ", (2, 0, 1)), (-0.5, "Z", (0,)), (0.6, "ZX", (2, 1)), (1.0, "", ())]
    steps: list[Step] = [Gate("ry", (0,), 0.8), Evolve(PauliSum(3, terms), 0.9)]
    trial.agrees("a Pauli sum", Program(3, steps), _PAIRS)


@_check
def pulses(trial: Trial) -> None:
    drive, coupling = PauliSum(2, [(1.0, "X", (0,))]), PauliSum(2, [(1.0, "ZY", (0, 1))])
    pulse = Pulse(0.8, ((drive, 0.0, 2.0), (coupling, 1.5, 0.5)))
    trial.agrees("two ramps", Program(2, [Gate("h", (1,)), pulse]), _PAIRS)


@_check
def shots(trial: Trial) -> None:
    """Samples lie within Hoeffding's bound, and scatter as their standard errors say."""
    trial.needs(trial.able.shots, "shots")
    for name, program in trial.graph_states(_LOPSIDED, _ANGLES).items():
        result = trial.agrees(name, program, _PAIRS, sampled=True)
        errors, truth = result.errors, trial.visible(expected(program, _PAIRS), _PAIRS)
        if errors is None or errors.shape != truth.shape:
            raise AssertionError(f"{name}: each sampled value needs a standard error")
        uncertain = np.triu(np.ones((4, 4), dtype=bool), 1)[..., None, None] & (abs(truth) < 0.9)
        require(errors[uncertain].min() > 0, f"{name}: a sampled value has no standard error")
        scores = (result.values - truth)[uncertain] / errors[uncertain]
        scatter = math.sqrt(np.mean(scores**2))
        bias = np.max(result.details.get("pulse_error", 0.0)) / errors[uncertain].min()
        require(
            0.4 < scatter < 2 + bias,
            f"{name}: values scatter by {scatter:.2g} standard errors, where 1 is right",
        )
    program = _every_gate()
    if trial.accepts(program, _ENERGY):
        trial.agrees("a Pauli sum", program, _ENERGY, sampled=True)
        trial.agrees("probabilities", program, Probabilities((3, 1)), sampled=True)


@_check
def seeds(trial: Trial) -> None:
    """On a simulator one seed gives one answer, and another seed another."""
    trial.needs(trial.able.shots and trial.able.local, "shots on this machine")
    program = next(iter(trial.graph_states(_EDGE, _ANGLES).values()))
    first, again, other = (
        trial.run([program], _PAIRS, sampled=True, seed=seed)[0].values for seed in (1, 1, 2)
    )
    require(np.array_equal(first, again), "the same seed gave different values")
    require(not np.array_equal(first, other), "different seeds gave the same values")


def _gradient_agrees(trial: Trial, what: str, program: Program, observable: Observable) -> None:
    trial.needs(trial.accepts(program, observable), f"{', '.join(sorted(program.needs))} steps")
    shape = program.sweep_shape + observable.shape(program.n_qubits)
    weights = trial.visible(np.random.default_rng(0).normal(size=shape), observable)
    weights /= np.linalg.norm(weights)
    (got,) = gradients([program], observable, [weights], backend=trial.backend)
    bound = TOLERANCE * (1 if "double" in trial.able.precisions else 10)
    if trial.able.approximate:  # A derivative magnifies the error that the values state.
        (result,) = trial.run([program], observable)
        fastest = max(spectrum.highest for spectrum in spectra(program, observable))
        bound += fastest * np.sum(np.abs(weights) * trial.bound(result, observable))
    trial.close(what, got, expected_gradient(program, observable, weights), bound)


@_check
def graph_gradients(trial: Trial) -> None:
    """Gradients equal finite differences. A backend that claims its own must have some."""
    trial.needs(trial.able.exact and not trial.able.noisy, "exact values without noise")
    graph = Graph.from_edges(3, [(0, 1), (1, 2)], [1.0, 0.6])
    programs = trial.graph_states(graph, [0.5, 0.3, 0.2])
    for name, program in programs.items():
        _gradient_agrees(trial, name, program, _PAIRS)
    sweep = next(iter(trial.graph_states(graph, [_ANGLES, (0.9, 0.3, -0.4)]).values()))
    _gradient_agrees(trial, "a sweep", sweep, _PAIRS)
    if trial.able.gradients:
        try:
            ones, precision = np.ones((2, 3, 3, 3, 3)), trial.able.precisions[0]
            trial.backend.vjp([sweep], [_PAIRS], [ones], precision=precision)
        except NotImplementedError:
            raise AssertionError("it claims gradients, but vjp is not implemented") from None


@_check
def gate_gradients(trial: Trial) -> None:
    trial.needs(trial.able.exact and not trial.able.noisy, "exact values without noise")
    _gradient_agrees(trial, "a Pauli sum", _every_gate(), _ENERGY)
    _gradient_agrees(trial, "probabilities", _every_gate(), Probabilities((3, 1)))


@_check
def sampled_gradients(trial: Trial) -> None:
    """The shift rule's estimate lies within the bound that its weights and the shots give."""
    trial.needs(trial.able.shots and not trial.able.noisy, "shots without noise")
    trial.needs("gate" in trial.able.steps or "pulse" not in trial.able.steps, "free angles")
    name, program = next(iter(trial.graph_states(_EDGE, [0.5, 0.15, 0.1]).items()))
    weights = np.zeros((2, 2, 3, 3))
    weights[0, 1, 0, 2] = 1
    (got,) = gradients(
        [program], _PAIRS, [weights], backend=trial.backend, shots=trial.shots, seed=0
    )
    rules = [shift_rule(s, trial.shots, "double")[1] for s in spectra(program, _PAIRS)]
    bound = max(math.sqrt(2 * rule @ rule) for rule in rules) * sampling_bound(trial.shots, 3)
    trial.close(name, got, expected_gradient(program, _PAIRS, weights), bound)


@_check
def noise(trial: Trial) -> None:
    """Noisy values are valid, and nearer the ideal than its mirror image in qubits or in time."""
    trial.needs(trial.able.noisy, "a noisy backend")
    program = next(iter(trial.graph_states(_LOPSIDED, _ANGLES).values()))
    (result,) = trial.run([program], _PAIRS)
    values, bound = result.values, trial.bound(result, _PAIRS)
    trial.close("the range -1..1", values, values.clip(-1, 1), bound)
    trial.close("C[j, i] against C[i, j]", values, values.transpose(1, 0, 3, 2), TOLERANCE)
    ideal, odd = trial.visible(expected(program, _PAIRS), _PAIRS), np.array([-1, 1, 1])
    for what, wrong in (("qubits", ideal[::-1, ::-1]), ("time", ideal * np.outer(odd, odd))):
        nearer = np.linalg.norm(values - ideal) < np.linalg.norm(values - wrong)
        require(nearer, f"the values look as if the {what} were reversed")
    if trial.able.exact and trial.able.shots:
        (sampled,) = trial.run([program], _PAIRS, sampled=True)
        bound = trial.bound(sampled, _PAIRS, sampled=True)
        trial.close("samples against exact values", sampled.values, values, bound)
