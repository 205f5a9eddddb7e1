"""A Program: backend-neutral steps, applied to the all-zero state, and their parameters."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from qgt_core.errors import InputError
from qgt_core.graph import Array, real_array
from qgt_core.program.steps import (
    LARGEST_ANGLE,
    Evolve,
    Gate,
    Hamiltonian,
    Param,
    Pulse,
    Reset,
    Step,
)


def checked_parameters(name: str, values: ArrayLike) -> Array:
    """A read-only float64 copy of shape (P,) or (rows, P)."""
    parameters = real_array(name, values)
    if parameters.ndim not in (1, 2) or (parameters.ndim == 2 and not len(parameters)):
        raise InputError(f"{name} must have shape (P,) or (rows, P), not {parameters.shape}.")
    if not (np.abs(parameters) <= LARGEST_ANGLE).all():
        raise InputError(f"{name} must be finite, and at most {LARGEST_ANGLE:g} in size.")
    parameters.flags.writeable = False
    return parameters


def _qubits(step: Step) -> Iterable[int]:
    if isinstance(step, Gate):
        return (*step.qubits, *step.controls)
    if isinstance(step, Reset):
        return (step.qubit,)
    if isinstance(step, Pulse):
        return [hamiltonian.n_qubits - 1 for hamiltonian, _, _ in step.ramps]
    return (step.hamiltonian.n_qubits - 1,)


class Program:
    """Steps on ``n_qubits`` qubits.

    ``parameters`` has shape (P,), or (rows, P) for a sweep: the program then runs once for each
    row, and its values gain a leading axis. Attention heads and shift rules are sweeps.
    """

    def __init__(self, n_qubits: int, steps: Iterable[Step], parameters: ArrayLike = ()) -> None:
        self.n_qubits = n_qubits
        self.steps = tuple(steps)
        self.parameters = checked_parameters("parameters", parameters)
        for step in self.steps:
            if not all(0 <= qubit < n_qubits for qubit in _qubits(step)):
                raise InputError(f"{step} acts outside qubits 0..{n_qubits - 1}.")
            angle = getattr(step, "angle", None)
            if isinstance(angle, Param) and not 0 <= angle.index < self.parameters.shape[-1]:
                raise InputError(f"{step} needs more than {self.parameters.shape[-1]} parameters.")

    @property
    def rows(self) -> Array:
        """The parameters as (rows, P), sweep or not."""
        return self.parameters if self.parameters.ndim == 2 else self.parameters[None]

    @property
    def sweep_shape(self) -> tuple[int, ...]:
        """The leading axes of this program's values: () or (rows,)."""
        return self.parameters.shape[:-1]

    @property
    def needs(self) -> frozenset[str]:
        """The kinds of step used, among "gate", "evolve", "pulse" and "reset"."""
        return frozenset(type(step).__name__.lower() for step in self.steps)

    def canonical(self) -> "Program":
        """The same program, in a form whose type a backend may trust. Backends get this form.

        A subclass of a built-in program may have other steps, so it is rebuilt from them.
        """
        return self

    def without_resets(self) -> "Program":
        """The same program with each reset as a swap with a fresh qubit, added at the end."""
        if "reset" not in self.needs:
            return self
        n, steps = self.n_qubits, []
        for step in self.steps:
            if isinstance(step, Reset):
                step, n = Gate("swap", (step.qubit, n)), n + 1
            steps.append(step)
        return Program(n, steps, self.parameters)

    def __str__(self) -> str:
        return f"a program on {self.n_qubits} qubits"


class LayeredProgram(Program):
    """The graph state of GTQC, for angles (theta_0, t_1, theta_1, ..., t_p, theta_p).

    In that order it applies exp(-i theta sum X) and exp(-i t H). A backend can read
    ``hamiltonian`` and ``depth`` and ignore the steps, which are built only on demand.
    ``angles`` must come from :func:`checked_angles`, and is shared, not copied.
    """

    needs = frozenset({"evolve"})

    def __init__(self, hamiltonian: Hamiltonian, angles: Array) -> None:
        self.hamiltonian = hamiltonian.canonical()
        self.n_qubits = hamiltonian.n_qubits
        self.parameters = angles

    @property
    def depth(self) -> int:
        """p, the number of evolutions under the Hamiltonian."""
        return self.parameters.shape[-1] // 2

    @cached_property
    def steps(self) -> tuple[Step, ...]:  # type: ignore[override]
        layers = (self.hamiltonian.mixer(), self.hamiltonian)
        return tuple(Evolve(layers[k % 2], Param(k)) for k in range(2 * self.depth + 1))

    def canonical(self) -> Program:
        if type(self) is LayeredProgram:
            return self
        return Program(self.n_qubits, self.steps, self.parameters)

    def __str__(self) -> str:
        return f"{self.hamiltonian} at depth {self.depth}"


def checked_angles(angles: ArrayLike) -> Array:
    """Angles of shape (2p + 1,), or (heads, 2p + 1), as a read-only float64 array."""
    checked = checked_parameters("angles", angles)
    if checked.shape[-1] % 2 == 0:
        raise InputError(
            "angles must be theta_0, t_1, theta_1, ..., t_p, theta_p: an odd number of values, "
            f"not {checked.shape[-1]}."
        )
    return checked
