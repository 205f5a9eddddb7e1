"""The PennyLane backend of qgt."""

from qgt_pennylane.evolver import PennyLaneEvolver
from qgt_pennylane.operators import to_operators

__all__ = ["PennyLaneEvolver", "to_operators"]
