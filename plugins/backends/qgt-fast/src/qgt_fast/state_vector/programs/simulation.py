"""Any program and observable on a state vector, with the rows of a sweep as one batch."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from qgt_core import Array, Correlators, Observable, Program, Spins
from qgt_core.gate_evolver import sample_state
from qgt_fast import blocks
from qgt_fast.pauli_sums import PauliSums
from qgt_fast.state_vector import layers
from qgt_fast.state_vector.devices import FEWEST_QUBITS, Device
from qgt_fast.state_vector.programs.lowering import Lowered
from qgt_fast.state_vector.programs.stages import Context, Couplings, Evolution, Series, pauli_gates
from qgt_fast.state_vector.register import ADD, OVERLAP, Register, State

_KEPT_DIAGONALS = 4


class Simulation:
    """One program, ready to run for one observable."""

    def __init__(
        self, program: Program, observable: Observable, device: Device, tolerance: float
    ) -> None:
        self.program, self.observable, self.device = program, observable, device
        self.lowered, self.n = Lowered(program, tolerance), program.n_qubits
        self.bits = max(self.lowered.n, FEWEST_QUBITS)
        self.two_point = isinstance(observable, Correlators | Spins)

    @cached_property
    def sums(self) -> PauliSums | None:
        """The observable's Pauli words, if it has some and is not read from all correlators."""
        terms = None if self.two_point else self.observable.terms(self.n)
        return None if terms is None else PauliSums(terms)

    def planes(self, *, gradient: bool) -> int:
        """How many real arrays of a state's length it takes on the device."""
        stages = self.lowered.stages
        couplings = {stage.operator for stage in stages if isinstance(stage, Evolution)}
        spreads = any(c.xy for c in couplings) or any(isinstance(s, Series) for s in stages)
        return (5 + spreads if gradient else 2) + min(len(couplings), _KEPT_DIAGONALS) + 4 * spreads

    def _each_batch(
        self,
        finish: Callable[[Context, State, slice], None],
        *,
        gradient: bool = False,
        in_order: bool = False,
    ) -> None:
        """Call ``finish(context, final state, rows)`` for some rows of the sweep at a time."""
        angles = self.lowered.angles.values(self.program.rows)

        def run(rows: slice, workers: int) -> None:
            @lru_cache(_KEPT_DIAGONALS)
            def register_of(own: Couplings) -> Register:
                matrices = np.repeat(own.matrix[None], rows.stop - rows.start, axis=0)
                return self.device.register(matrices, own.xy, own.zz, workers)

            idle = np.zeros((rows.stop - rows.start, self.bits, self.bits))
            context = Context(self.device.register(idle, 0, 0, workers), register_of, angles[rows])
            state = context.register.weigh(None, np.eye(1, self.bits + 1, dtype=complex))
            for stage in self.lowered.stages:
                stage.run(context, state)
            finish(context, state, rows)

        planes = self.planes(gradient=gradient)
        self.device.in_batches(len(angles), self.bits, planes, run, in_order=in_order)

    def _for_core(self, register: Register, state: State) -> Array:
        """(rows, 2**n, r) amplitudes. The last axis holds the padding and the reset qubits."""
        split = register.to_numpy(state).reshape(
            register.items, -1, 1 << self.n, 1 << self.lowered.n - self.n
        )
        return split.swapaxes(1, 2).reshape(register.items, 1 << self.n, -1)

    def _from_core(self, register: Register, amplitudes: Array) -> State:
        split = amplitudes.reshape(register.items, 1 << self.n, -1, 1 << self.lowered.n - self.n)
        return register.from_numpy(split.swapaxes(1, 2).reshape(register.items, -1))

    def _own_bits(self) -> Array:
        return self.lowered.n - 1 - np.arange(self.n)

    def values(self) -> Array:
        """The exact values, with a leading axis of rows."""
        found = np.empty((len(self.program.rows), *self.observable.shape(self.n)))
        sums, own = self.sums, self._own_bits()

        def finish(context: Context, state: State, rows: slice) -> None:
            register = context.register
            if self.two_point:
                pairs, spins = layers.measure_state(register, state)
                found[rows] = blocks.chosen(
                    self.observable, pairs[:, own[:, None], own], spins[:, own]
                )
            elif sums is not None:
                listed = pauli_gates(self.lowered.n, sums.words, OVERLAP, np.ones((1, 1)))
                found[rows] = sums.values(register.gates(listed, state, state)).reshape(
                    found[rows].shape
                )
            else:
                found[rows] = [
                    self.observable.from_state(s) for s in self._for_core(register, state)
                ]

        self._each_batch(finish)
        return found

    def samples(self, shots: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Values and standard errors from simulated measurements."""
        drawn: list[tuple[Array, Array]] = []

        def finish(context: Context, state: State, rows: slice) -> None:
            states = self._for_core(context.register, state)
            drawn.extend(sample_state(own, self.observable, shots, rng) for own in states)

        self._each_batch(finish, in_order=True)
        values, errors = zip(*drawn, strict=True)
        return np.array(values), np.array(errors)

    def _adjoint(self, register: Register, state: State, cotangent: Array) -> State:
        if self.two_point:
            own, items = self._own_bits(), register.items
            pairs, spins = (
                np.zeros((items, self.bits, self.bits, 3, 3)),
                np.zeros((items, self.bits, 3)),
            )
            pairs[:, own[:, None], own], spins[:, own] = blocks.unchosen(
                self.observable, cotangent, self.n
            )
            return layers.adjoint_of(register, state, pairs, spins)
        if self.sums is not None:
            adjoint, weights = register.zeros(), self.sums.pull_back(cotangent)
            register.gates(
                pauli_gates(self.lowered.n, self.sums.words, ADD, weights), state, adjoint
            )
            return adjoint
        each = zip(self._for_core(register, state), cotangent, strict=True)
        return self._from_core(register, np.array([self.observable.apply(*own) for own in each]))

    def gradient(self, cotangent: Array) -> Array:
        """The (rows, P) gradient of sum(cotangent * values)."""
        lowered = self.lowered
        slopes = np.zeros((len(cotangent), len(lowered.angles.constants)))

        def finish(context: Context, state: State, rows: slice) -> None:
            adjoint = self._adjoint(context.register, state, cotangent[rows])
            for stage in reversed(lowered.stages[lowered.constant_stages :]):
                stage.undo(context, state, adjoint, slopes[rows])

        if lowered.constant_stages is not None:
            self._each_batch(finish, gradient=True)
        return lowered.angles.pull_back(slopes, self.program.rows.shape[1])
