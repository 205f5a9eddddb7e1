"""The ``rydberg`` Hamiltonian: the graph state that neutral atoms make natively."""

from functools import cached_property

import numpy as np

from qgt_braket.atoms.operators import AtomEnergy, Drive
from qgt_braket.atoms.pulses.shapes import plain
from qgt_braket.atoms.register.layout import SPACING, Layout, lay_out
from qgt_core import Array, Evolve, Graph, Mixer, Param, Program, Pulse, Step, checked_angles


class Rydberg(AtomEnergy):
    """The sum over pairs of C6 / r^6 n_i n_j, less ``detuning`` times the sum of n_i, in rad/us.

    The detuning cancels the mean of the Z fields that n_i n_j holds besides ZZ / 4.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, interactions = layout, layout.strength * layout.couplings
        self.detuning = float(interactions.sum(axis=1).mean() / 2)
        super().__init__(interactions - self.detuning * np.eye(layout.graph.n))

    def layered(self, angles: Array) -> "RydbergProgram":
        return RydbergProgram(self, angles)

    def __str__(self) -> str:
        return str(self.layout.graph)


class RydbergProgram(Program):
    """The state for angles (theta_0, t_1, theta_1, ..., t_p, theta_p).

    Each theta but the last is a 0.25 us pulse of area 2 theta, with the interactions on. Each t
    is the time 4 t / V from the middle of one pulse to the middle of the next, or to the
    measurement. The last theta only turns the axes of measurement, so it is exact.
    """

    def __init__(self, hamiltonian: Rydberg, angles: Array) -> None:
        self.hamiltonian = hamiltonian
        self.n_qubits = hamiltonian.n_qubits
        self.parameters = checked_angles(angles)

    @property
    def depth(self) -> int:
        """p, the number of waits."""
        return self.parameters.shape[-1] // 2

    @cached_property
    def steps(self) -> tuple[Step, ...]:  # type: ignore[override]
        atoms, drive, shape = self.hamiltonian, Drive(self.n_qubits), plain(2.0)
        steps: list[Step] = []
        for layer in range(self.depth):
            rabi = [Param(2 * layer, height) for height in shape.rabi.tolist()]
            for k, duration in enumerate(np.diff(shape.times).tolist()):
                steps.append(Pulse(duration, ((drive, rabi[k], rabi[k + 1]), (atoms, 1.0, 1.0))))
            driven = shape.duration / (2 if layer == self.depth - 1 else 1)
            steps.append(Evolve(atoms, Param(2 * layer + 1, 4 / atoms.layout.strength, -driven)))
        return (*steps, Evolve(Mixer(self.n_qubits), Param(2 * self.depth)))

    def __str__(self) -> str:
        return f"{self.hamiltonian} at depth {self.depth}"


def rydberg(
    graph: Graph, anisotropy: float = 0.5, spacing: float = SPACING, format_1: bool = False
) -> Rydberg:
    """The graph's atoms, an edge of weight 1 being ``spacing`` um. ``anisotropy`` is not read."""
    return Rydberg(lay_out(graph, spacing, format_1=format_1))
