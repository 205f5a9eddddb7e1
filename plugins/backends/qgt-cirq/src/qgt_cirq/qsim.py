"""The ``qsim`` backend."""

import math
from collections import Counter
from functools import reduce
from itertools import groupby
from operator import attrgetter
from typing import Any

import cirq
import numpy as np
import qsimcirq

from qgt_cirq.circuits import Noise
from qgt_cirq.evolver import CirqEvolver
from qgt_core import Array, Capabilities, CapabilityError
from qgt_core.operations import Circuit, Operation
from qgt_core.runs.resources import thread_count

_THREADED_QUBITS = 16
_ROUNDING = 7e-8
"""A value's error over the square root of the gates for each qubit; 3e-8 to 5e-8 is typical."""


def _options(circuit: Circuit) -> qsimcirq.QSimOptions:
    large = circuit.n_qubits >= _THREADED_QUBITS
    return qsimcirq.QSimOptions(
        cpu_threads=thread_count() if large else 1, max_fused_gate_size=4 if large else 2
    )


def _rounded(matrix: Array, count: int) -> list[list[float]]:
    """``count`` single-precision copies whose running sum follows the exact one.

    A product formula repeats each gate, and the same rounding error every time would add up.
    """
    exact = matrix.ravel().view(float)
    if count == 1:
        return [exact.tolist()]
    step = np.spacing(np.abs(exact).astype(np.float32)).astype(float)
    whole, fraction = np.divmod(exact / step, 1)
    ups = np.diff(np.rint(np.arange(count + 1)[:, None] * fraction), axis=0)
    return ((whole + ups) * step).tolist()


def _compiled(circuit: Circuit) -> Any:
    """qsim's own circuit. Going through Cirq's would take longer than a small simulation."""
    # Gates in a row on the same qubits, such as the two of an XXZ edge, are multiplied here.
    runs = [
        (qubits, controls, tuple((gate.name, gate.angle) for gate in run))
        for (qubits, controls), run in groupby(circuit.gates, attrgetter("qubits", "controls"))
    ]
    matrices = {}
    for run, count in Counter(run for _, _, run in runs).items():
        factors = [Operation(name, (), angle).matrix for name, angle in reversed(run)]
        matrices[run] = iter(_rounded(reduce(np.matmul, factors), count))
    compiled, last = qsimcirq.qsim.Circuit(), circuit.n_qubits - 1
    compiled.num_qubits = circuit.n_qubits
    for time, (qubits, controls, run) in enumerate(runs):
        # qsim counts qubits from the least significant.
        targets, guards = [last - q for q in qubits], [last - q for q in controls]
        qsimcirq.qsim.add_matrix_gate(time, targets, next(matrices[run]), compiled)
        if guards:
            qsimcirq.qsim.control_last_gate(guards, list(controls.values()), compiled)
    return compiled


class QsimEvolver(CirqEvolver):
    """Google's qsim, which has only single precision. It takes the options of ``cirq``.

    With noise it only samples: each shot follows one random trajectory of a state vector.
    """

    def __init__(
        self, noise: Noise = 0.0, tolerance: float | None = None, light_cones: str = "auto"
    ) -> None:
        super().__init__(noise, tolerance, light_cones)
        noisy = bool(self.noise)
        self.capabilities = Capabilities(exact=not noisy, noisy=noisy, precisions=("single",))

    @property
    def uses_sampler(self) -> bool:
        return bool(self.noise)

    def memory(self, n_qubits: int, shots: int | None) -> int:
        return 64 << n_qubits

    def state(self, circuit: Circuit) -> Array:
        rounding = _ROUNDING * math.sqrt(len(circuit.gates) / circuit.n_qubits)
        details = circuit.details
        if details and rounding + details["error_bound"] > details["tolerance"]:
            raise CapabilityError(
                f"qsim has only single precision. Over the {len(circuit.gates):,} gates of this "
                f"product formula its rounding may reach {rounding:.1e}, too much for a tolerance "
                f"of {details['tolerance']:g}. Raise the tolerance option, or use cirq."
            )
        start, rest = circuit.after_preparation()
        initial = 0 if start is None else start.astype(np.complex64).view(np.float32)
        job = _options(rest).as_dict() | {"c": _compiled(rest), "s": 0}
        return qsimcirq.qsim.qsim_simulate_fullstate(job, initial).view(np.complex64)

    def sample(self, circuit: Circuit, shots: int, seed: int) -> Array:
        measured = self.native(circuit)
        measured += cirq.Moment(cirq.measure(cirq.LineQubit.range(circuit.n_qubits), key="bits"))
        simulator = qsimcirq.QSimSimulator(_options(circuit), seed=seed)
        return simulator.run(measured, repetitions=shots).measurements["bits"]
