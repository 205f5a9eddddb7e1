"""Quantum walks on graphs: occupations of k particles, and amplitudes of one."""

from qgt_core.walks.amplitudes import amplitude_programs, walk_amplitudes, walk_hamiltonian
from qgt_core.walks.estimates import estimate_amplitudes
from qgt_core.walks.particles import (
    Occupations,
    WalkProgram,
    frequencies,
    placement_ranks,
    placements,
    walk_programs,
)

__all__ = [
    "Occupations",
    "WalkProgram",
    "amplitude_programs",
    "estimate_amplitudes",
    "frequencies",
    "placement_ranks",
    "placements",
    "walk_amplitudes",
    "walk_hamiltonian",
    "walk_programs",
]
