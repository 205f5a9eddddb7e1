"""From a geometry to orbitals, integrals, Hamiltonians and their derivatives, on top of PySCF."""
