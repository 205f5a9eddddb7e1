"""Backends that run gates: lowering to gates, product formulas and sampling."""

from qgt_core.gate_evolver.evolver import GateEvolver, checked_noise
from qgt_core.gate_evolver.lowering import Lowering
from qgt_core.gate_evolver.sampling import sample_state

__all__ = ["GateEvolver", "Lowering", "checked_noise", "sample_state"]
