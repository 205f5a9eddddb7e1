"""The ``tensor-network`` backend."""

from collections.abc import Sequence

import numpy as np

from qgt_core import (
    Capabilities,
    CapabilityError,
    Cost,
    Gate,
    InputError,
    Observable,
    Program,
    Result,
    StateEvolver,
    TooLargeError,
)
from qgt_core.runs.resources import require_memory
from qgt_tensor_network.gates import MAX_GATE_QUBITS
from qgt_tensor_network.refinement import ToleranceError
from qgt_tensor_network.simulation import Estimate, Simulation, as_one_tensor
from qgt_tensor_network.words import Words

_BYTES_PER_VALUE = 600
_LARGEST_TENSOR_QUBITS = 20
"""Up to here one tensor takes over where the network fails, and serves any observable."""


class TensorNetworkEvolver(StateEvolver):
    """Deep programs on sparse graphs, approximately. ``Result.errors`` estimates each error.

    Args:
        tolerance: The largest estimated error of a value. For a sum of Pauli words it is relative
            to the sum of their coefficients' sizes, where that is above 1.
        max_bond: The bond dimension at which to give up.
        one_tensor: Registers up to this size are held in one tensor, whatever their graph.
    """

    cacheable = True
    capabilities = Capabilities(shots=False, approximate=True)

    def __init__(self, tolerance: float = 1e-3, max_bond: int = 256, one_tensor: int = 16) -> None:
        if not isinstance(tolerance, int | float) or not 1e-7 <= tolerance < 1:
            raise InputError(f"tolerance must be a number from 1e-7 to below 1, not {tolerance!r}.")
        for name, value, least in (("max_bond", max_bond, 16), ("one_tensor", one_tensor, 0)):
            if not isinstance(value, int) or value < least:
                raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
        self.tolerance, self.max_bond = float(tolerance), max_bond
        self.one_tensor = min(one_tensor, _LARGEST_TENSOR_QUBITS)

    def cost(self, program: Program, observable: Observable, shots: int | None) -> Cost:
        return Cost(0.02 * program.n_qubits * len(program.rows))

    def check(self, program: Program, observable: Observable, shots: int | None) -> None:
        super().check(program, observable, shots)
        n = program.n_qubits
        size = int(np.prod(observable.shape(n), dtype=float))
        require_memory(_BYTES_PER_VALUE * size, f"Measuring {program}", "Measure fewer values.")
        if (
            program.without_resets().n_qubits > _LARGEST_TENSOR_QUBITS
            and observable.terms(n) is None
        ):
            raise CapabilityError(
                f"Backend {self.name!r} cannot run {program}: above {_LARGEST_TENSOR_QUBITS} "
                "qubits it measures only observables that list their Pauli `terms`."
            )
        for step in program.steps if "gate" in program.needs else ():
            if isinstance(step, Gate) and len(step.qubits) + len(step.controls) > MAX_GATE_QUBITS:
                raise TooLargeError(
                    f"Backend {self.name!r} runs gates on {MAX_GATE_QUBITS} qubits at most, "
                    f"controls included, and {program} has a wider one. Use the fast backend."
                )

    def run(
        self,
        programs: Sequence[Program],
        observables: Sequence[Observable],
        *,
        shots: int | None,
        seed: int | None,
        precision: str,
    ) -> list[Result]:
        return [self._result(*job) for job in zip(programs, observables, strict=True)]

    def _result(self, program: Program, observable: Observable) -> Result:
        n, shape = program.n_qubits, observable.shape(program.n_qubits)
        words = None if observable.terms(n) is None else Words(observable, n)
        scales = np.ones(shape) if words is None else words.scales
        scale = max(1.0, float(np.max(scales, initial=0)))
        rows = [self._estimate(program, row, observable, words, scale) for row in program.rows]
        whole = program.sweep_shape + shape
        values = np.reshape([row.values for row in rows], whole)
        errors = np.reshape([row.error * scales / scale for row in rows], whole)
        details = max(rows, key=lambda row: row.error).details | {"tolerance": self.tolerance}
        return Result(values, "tensor network", errors, details)

    def _estimate(
        self,
        program: Program,
        row: np.ndarray,
        observable: Observable,
        words: Words | None,
        scale: float,
    ) -> Estimate:
        qubits = program.without_resets().n_qubits
        if words is not None and not words.words:
            return Estimate(words.combined(np.zeros(0)), 0.0, {})
        if words is not None and qubits > self.one_tensor:
            try:
                return Simulation(program, words, self.tolerance, self.max_bond).run(row)
            except ToleranceError:
                if qubits > _LARGEST_TENSOR_QUBITS or not self.one_tensor:
                    raise
        return as_one_tensor(program, row, observable, self.tolerance, scale)
