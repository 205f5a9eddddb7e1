"""Active orbitals that minimise the energy (CASSCF).

The energy has several local minima in the orbitals, and which is lowest can change along a bond.
``minimise`` finds one from a start, ``starts`` proposes starts, ``survey`` searches the training
range for the lowest, and ``space`` keeps what was found as the starts for any other geometry.
"""
