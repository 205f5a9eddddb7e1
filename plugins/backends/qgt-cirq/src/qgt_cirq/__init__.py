"""The Cirq and qsim backends of qgt."""

from qgt_cirq.circuits import to_cirq
from qgt_cirq.evolver import CirqEvolver
from qgt_cirq.qsim import QsimEvolver

__all__ = ["CirqEvolver", "QsimEvolver", "to_cirq"]
