"""Backends that run gates: lowering to gates, product formulas and sampling."""

from qgt_core.gate_evolver.evolver import GateEvolver, checked_noise
from qgt_core.gate_evolver.lowering import Lowering, Tally
from qgt_core.gate_evolver.product_formulas import commuting_groups, rotations
from qgt_core.gate_evolver.sampling import sample_state

__all__ = [
    "GateEvolver",
    "Lowering",
    "Tally",
    "checked_noise",
    "commuting_groups",
    "rotations",
    "sample_state",
]
